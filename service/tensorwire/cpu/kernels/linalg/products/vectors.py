"""Matrices times vectors, at the speed of memory. The matrix is converted as it is read.

Both layouts sum in one order. Within a run, term `k` goes to partial sum `k % lanes`, and those are
added in halves. Then come the terms that do not fill a vector, and then the runs are added up.
"""

import functools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.emitting import Buffer, Code, Register, Variable
from tensorwire.cpu.codegen.variants import Writer, at_start, once_worthwhile
from tensorwire.cpu.kernels.linalg.products.conversion import converted
from tensorwire.cpu.kernels.linalg.products.tiles import is_poisoned, poison_with, spread_rows
from tensorwire.cpu.numba.simd import VECTOR_BYTES
from tensorwire.cpu.parallel.errands import Errand, Errands

# With 4 lanes or more, no partial sum has over 512 terms.
RUN = 2048
# Rows or columns that are read side by side.
_STREAMS = 4
# A column-major matrix's partial sums stay in the first cache, for this many vectors of rows.
_STRIP_VECTORS = 64
_PIECE_ELEMENTS = 1 << 17
# Fewer rows than this may not fill a vector.
FEWEST_SHARED_ROWS = 16


def _sum_lanes(vector: Register, lanes: int) -> Register:
    while lanes := lanes // 2:
        vector = vector.lanes(list(range(lanes))) + vector.lanes(list(range(lanes, 2 * lanes)))
    return vector


def _sum_in_halves(values: list[Register]) -> Register:
    while half := len(values) // 2:
        values = [low + high for low, high in zip(values[:half], values[half:], strict=True)]
    return values[0]


def _piece_of(code: Code, out: Buffer, matrices: Buffer) -> tuple[Buffer, Buffer]:
    """An errand's argument is how many rows a piece has. The last piece has the odd ones too."""
    (count, rows, depth), step = matrices.shape, code.argument
    first = code.piece * step
    height = step.where((step > 0) & (first + step * 2 <= rows), rows - first)
    return out.starting(0, first), matrices.starting(0, first)._replace(
        shape=(count, height, depth)
    )


def _by_rows(code: Code, out: Buffer, matrices: Buffer, vectors: Buffer, height: int) -> Register:
    out, matrices = _piece_of(code, out, matrices)
    (count, rows, depth), dtype = matrices.shape, out.dtype
    matrices, vectors, lanes = matrices.dense(), vectors.dense(), VECTOR_BYTES // dtype.itemsize
    poison = Variable(code.zeros(dtype, 1))
    for member in code.range(0, count):
        vector = vectors.at(member)
        for numbers in spread_rows(code, rows, height):
            lines = [matrices.at(member, number) for number in numbers]
            totals = [Variable(code.zeros(dtype, 1)) for _ in lines]
            for start in code.range(0, depth, RUN):
                stop = (start + RUN).at_most(depth)
                whole = stop & -lanes
                sums = [Variable(code.zeros(dtype, lanes)) for _ in lines]
                for k in code.range(start, whole, lanes):
                    factor = vector.load(k, lanes=lanes)
                    for line, partial in zip(lines, sums, strict=True):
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
            poison_with(poison, [total.value for total in totals])
    return is_poisoned(poison)


def _by_columns(code: Code, out: Buffer, matrices: Buffer, vectors: Buffer) -> Register:
    """The rows fill a vector. The last vector of them may overlap the one before."""
    out, matrices = _piece_of(code, out, matrices)
    (count, rows, depth), dtype = matrices.shape, out.dtype
    matrices, lanes = matrices.dense(1), VECTOR_BYTES // dtype.itemsize
    zero, strip = code.zeros(dtype, lanes), _STRIP_VECTORS * lanes
    # The padding keeps the partial sums of one row out of a single cache set.
    sums, totals = code.room(dtype, lanes, strip + 2 * lanes), code.room(dtype, 1, strip)
    poison = Variable(zero)

    def values(member: Register, row: Register, k: Register) -> Register:
        return matrices.load(member, row.at_most(rows - lanes), k, lanes=lanes, dtype=dtype)

    def factor(member: Register, k: Register) -> Register:
        return vectors.load(member, k).lanes([0] * lanes)

    def add_columns(
        member: Register, first: Register, height: Register, columns: list[Register]
    ) -> None:
        """All belong to one partial sum."""
        partials = sums.at(columns[0] & (lanes - 1))
        factors = [factor(member, k) for k in columns]
        for i in code.range(0, height, lanes):
            total = partials.load(i, lanes=lanes)
            for k, each in zip(columns, factors, strict=True):
                total = values(member, first + i, k).times_plus(each, total)
            partials.store(total, i)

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
                grouped = stop & -(_STREAMS * lanes)
                for group in code.range(start, grouped, _STREAMS * lanes):
                    for k in code.range(group, group + lanes):
                        add_columns(member, first, height, [k + j * lanes for j in range(_STREAMS)])
                for k in code.range(grouped, whole):
                    add_columns(member, first, height, [k])
                for i in code.range(0, height, lanes):
                    partials = [sums.load(lane, i, lanes=lanes) for lane in range(lanes)]
                    run = Variable(_sum_in_halves(partials))
                    for k in code.range(whole, stop):
                        column = values(member, first + i, k)
                        run.value = column.times_plus(factor(member, k), run.value)
                    totals.store(totals.load(0, i, lanes=lanes) + run.value, 0, i)
            for i in code.range(0, height, lanes):
                total = totals.load(0, i, lanes=lanes)
                out.store(total, member, (first + i).at_most(rows - lanes))
                poison_with(poison, [total])
    return is_poisoned(poison)


_WAYS: dict[str, tuple[Writer, dict[str, int]]] = {
    "columns": (_by_columns, {}),
    "rows": (_by_rows, {"height": _STREAMS}),
    "one row": (_by_rows, {"height": 1}),
}
_UNMIXED = {
    (dtype, way): at_start(write, (dtype, 2), (dtype, 3), (dtype, 2), **constants)
    for dtype in (FLOAT32, FLOAT64)
    for way, (write, constants) in _WAYS.items()
}


def multiply(out: Array, matrices: Array, vectors: Array) -> bool:
    """Stacks of one length. `out` has the vectors' dtype, and its rows have no gaps.

    False means that every result is finite.
    """
    _, down, across = matrices.strides
    fills_a_vector = out.shape[1] * out.itemsize >= VECTOR_BYTES
    if across != matrices.itemsize and down == matrices.itemsize and fills_a_vector:
        way = "columns"
    else:
        way = "rows" if out.shape[1] > 1 else "one row"
        matrices, vectors = _with_dense_rows(matrices), _with_dense_rows(vectors)
    arrays, (write, constants) = (out, matrices, vectors), _WAYS[way]
    if matrices.dtype == out.dtype:
        return _UNMIXED[out.dtype, way](*arrays)
    if mixed := once_worthwhile(write, arrays, matrices.size, **constants):
        return mixed(*arrays)
    return multiply(out, converted(matrices, out.dtype), vectors)


def multiply_shared(job: Job, out: Array, matrix: Array, vector: Array) -> bool:
    """As `multiply`, on the job's threads, for stacks of one whose dtypes are the same.

    Returns whether it has done that, and every result is finite.
    """
    _, rows, depth = matrix.shape
    if not vector.strides[1] == out.strides[1] == out.itemsize in matrix.strides[1:]:
        return False
    errands = _errands_for(out.dtype, matrix.strides[2] == out.itemsize, rows, depth)
    return not errands.run(job, np.array([id(out), id(matrix), id(vector)], INT64))


@functools.lru_cache(256)
def _errands_for(dtype: DType, by_rows: bool, rows: int, depth: int) -> Errands:
    least = _STREAMS if by_rows else _STRIP_VECTORS * VECTOR_BYTES // dtype.itemsize
    step = max(1, _PIECE_ELEMENTS // depth // least) * least
    function = _UNMIXED[dtype, "rows" if by_rows else "columns"].address
    return Errands([Errand(function, step, max(1, rows // step), rows * depth)])


def _with_dense_rows(array: Array) -> Array:
    return array if array.strides[-1] == array.itemsize else np.array(array, order="C")
