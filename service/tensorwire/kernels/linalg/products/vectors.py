"""Matrices times vectors, at the speed of memory. The matrix is converted as it is read.

Both layouts sum in one order. Within a run, term `k` goes to partial sum `k % lanes`, and those are
added in halves. Then come the terms that do not fill a vector, and then the runs are added up.
"""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.kernels.jit.simd import VECTOR_BYTES
from tensorwire.kernels.linalg.emitting import Code, Value, Variable, View, emitted

# With 4 lanes or more, no partial sum has over 512 terms.
RUN = 2048
_ROWS_AT_ONCE = 4
_PREFETCH_BYTES = 8192
# A column-major matrix's partial sums stay in the first cache, for this many vectors of rows.
_STRIP_VECTORS = 64


def _sum_lanes(vector: Value, lanes: int) -> Value:
    while lanes := lanes // 2:
        vector = vector.lanes(list(range(lanes))) + vector.lanes(list(range(lanes, 2 * lanes)))
    return vector


def _sum_in_halves(values: list[Value]) -> Value:
    while half := len(values) // 2:
        values = [low + high for low, high in zip(values[:half], values[half:], strict=True)]
    return values[0]


@emitted
def _by_rows(code: Code, out: View, matrices: View, vectors: View, height: int) -> None:
    (count, rows, depth), dtype = matrices.shape, out.dtype
    matrices, vectors, lanes = matrices.dense(), vectors.dense(), VECTOR_BYTES // dtype.itemsize
    # The processor sees a long row coming by itself, but not the next few short ones.
    reach = code.integer(_PREFETCH_BYTES // matrices.dtype.itemsize)
    coming = matrices.starting(0, (reach / depth).at_least(height).where(depth < reach, 0))
    for member in code.range(0, count):
        vector = vectors.at(member)
        for row in code.range(0, rows, height):
            numbers = [(row + i).at_most(rows - 1) for i in range(height)]
            lines = [matrices.at(member, number) for number in numbers]
            later_lines = [coming.at(member, number) for number in numbers]
            totals = [Variable(code.zeros(dtype, 1)) for _ in lines]
            for start in code.range(0, depth, RUN):
                stop = (start + RUN).at_most(depth)
                whole = stop & -lanes
                sums = [Variable(code.zeros(dtype, lanes)) for _ in lines]
                for k in code.range(start, whole, lanes):
                    factor = vector.load(k, lanes=lanes)
                    for line, later, partial in zip(lines, later_lines, sums, strict=True):
                        later.prefetch(k)
                        values = line.load(k, lanes=lanes, dtype=dtype)
                        partial.value = values.times_plus(factor, partial.value)
                sums = [Variable(_sum_lanes(partial.value, lanes)) for partial in sums]
                for k in code.range(whole, stop):
                    for line, partial in zip(lines, sums, strict=True):
                        value = line.load(k, dtype=dtype)
                        partial.value = value.times_plus(vector.load(k), partial.value)
                for total, partial in zip(totals, sums, strict=True):
                    total.value += partial.value
            for number, total in zip(numbers, totals, strict=True):
                out.store(total.value, member, number)


@emitted
def _by_columns(code: Code, out: View, matrices: View, vectors: View) -> None:
    """The rows fill a vector. The last vector of them may overlap the one before."""
    (count, rows, depth), dtype = matrices.shape, out.dtype
    matrices, lanes = matrices.dense(1), VECTOR_BYTES // dtype.itemsize
    zero, strip = code.zeros(dtype, lanes), _STRIP_VECTORS * lanes
    # The padding keeps the partial sums of one row out of a single cache set.
    sums, totals = code.room(dtype, lanes, strip + 2 * lanes), code.room(dtype, 1, strip)

    def add_term(member: Value, row: Value, k: Value, total: Value) -> Value:
        values = matrices.load(member, row.at_most(rows - lanes), k, lanes=lanes, dtype=dtype)
        return values.times_plus(vectors.load(member, k).lanes([0] * lanes), total)

    for member in code.range(0, count):
        for first in code.range(0, rows, strip):
            height = (rows - first).at_most(strip)
            for i in code.range(0, height, lanes):
                totals.store(zero, 0, i)
            for start in code.range(0, depth, RUN):
                stop = (start + RUN).at_most(depth)
                whole = stop & -lanes
                for i in code.range(0, height, lanes):
                    for lane in range(lanes):
                        sums.store(zero, lane, i)
                for k in code.range(start, whole):
                    for i in code.range(0, height, lanes):
                        matrices.prefetch(member, first + i, k + 4)
                        partial = sums.load(k & (lanes - 1), i, lanes=lanes)
                        sums.store(add_term(member, first + i, k, partial), k & (lanes - 1), i)
                for i in code.range(0, height, lanes):
                    partials = [sums.load(lane, i, lanes=lanes) for lane in range(lanes)]
                    run = Variable(_sum_in_halves(partials))
                    for k in code.range(whole, stop):
                        run.value = add_term(member, first + i, k, run.value)
                    totals.store(totals.load(0, i, lanes=lanes) + run.value, 0, i)
            for i in code.range(0, height, lanes):
                out.store(totals.load(0, i, lanes=lanes), member, (first + i).at_most(rows - lanes))


def multiply(out: Array, matrices: Array, vectors: Array) -> None:
    """Stacks of one length. `out` has the vectors' dtype, and its rows have no gaps."""
    _, down, across = matrices.strides
    fills_a_vector = out.shape[1] * out.itemsize >= VECTOR_BYTES
    if across != matrices.itemsize and down == matrices.itemsize and fills_a_vector:
        _by_columns(out, matrices, vectors)
    else:
        height = _ROWS_AT_ONCE if out.shape[1] > 1 else 1
        _by_rows(out, _with_dense_rows(matrices), _with_dense_rows(vectors), height=height)


def _with_dense_rows(array: Array) -> Array:
    return array if array.strides[-1] == array.itemsize else np.array(array, order="C")
