"""Matrices times vectors, at the speed of memory. The matrix is converted as it is read.

Both layouts sum in one order. Within a run, term `k` goes to partial sum `k % lanes`, and those are
added in halves. Then come the terms that do not fill a vector, and then the runs are added up.
"""

import functools
import math
import operator

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.variants import ARGUMENT, PIECE, Writer, at_start, once_worthwhile
from tensorwire.cpu.codegen.vectors import fold_lanes, multiply_add, round_down, smaller, splat
from tensorwire.cpu.kernels.linalg.products.conversion import converted, is_column_major
from tensorwire.cpu.kernels.linalg.products.tile_loops import is_poisoned, poison_with, spread_rows
from tensorwire.cpu.parallel.loop import ParallelLoop

# With 4 lanes or more, no partial sum has over 512 terms.
RUN = 2048
# Rows or columns that are read side by side.
_STREAMS = 4
# A column-major matrix's partial sums stay in the first cache, for this many vectors of rows.
_STRIP_VECTORS = 64
_LEAST_STRIP_VECTORS = 4
_PIECE_ELEMENTS = 1 << 17
# Fewer rows than this may not fill a vector.
FEWEST_SHARED_ROWS = 16


def _sum_in_halves(values: list[Elements]) -> Elements:
    while half := len(values) // 2:
        values = [low + high for low, high in zip(values[:half], values[half:], strict=True)]
    return values[0]


def _piece_of(code: Assembler, out: Buffer, matrices: Buffer) -> tuple[Buffer, Buffer]:
    """The argument is how many rows a piece has. The last piece has the odd ones too."""
    (count, rows, depth), step = matrices.shape, code.integer(ARGUMENT)
    first = code.integer(PIECE) * step
    height = where((step > 0) & (first + step * 2 <= rows), step, rows - first)
    return out.starting(0, first), matrices.starting(0, first)._replace(
        shape=(count, height, depth)
    )


def fill_by_rows(
    code: Assembler, out: Buffer, matrices: Buffer, vectors: Buffer, height: int = _STREAMS
) -> Elements:
    (count, rows, depth), dtype = matrices.shape, out.dtype
    matrices, vectors, lanes = matrices.dense(), vectors.dense(), VECTOR_BYTES // dtype.itemsize
    poison = Variable(code.literal(0, dtype, 1))
    for member in code.range(0, count):
        vector = vectors.at(member)
        for numbers in spread_rows(code, rows, height):
            lines = [matrices.at(member, number) for number in numbers]
            totals = [Variable(code.literal(0, dtype, 1)) for _ in lines]
            for start in code.range(0, depth, RUN):
                stop = smaller(start + RUN, depth)
                whole = round_down(stop, lanes)
                sums = [Variable(code.literal(0, dtype, lanes)) for _ in lines]
                for k in code.range(start, whole, lanes):
                    factor = vector.load(k, lanes=lanes)
                    for line, partial in zip(lines, sums, strict=True):
                        values = line.load(k, lanes=lanes, dtype=dtype)
                        partial.value = multiply_add(values, factor, partial.value)
                sums = [Variable(fold_lanes(partial.value, operator.add)) for partial in sums]
                for k in code.range(whole, stop):
                    for line, partial in zip(lines, sums, strict=True):
                        value = line.load(k, dtype=dtype)
                        partial.value = multiply_add(value, vector.load(k), partial.value)
                for total, partial in zip(totals, sums, strict=True):
                    total.value += partial.value
            for number, total in zip(numbers, totals, strict=True):
                out.store(total.value, member, number)
            poison_with(poison, [total.value for total in totals])
    return is_poisoned(poison)


def fill_by_columns(code: Assembler, out: Buffer, matrices: Buffer, vectors: Buffer) -> Elements:
    """The rows fill a vector. The last vector of them may overlap the one before."""
    (count, rows, depth), dtype = matrices.shape, out.dtype
    matrices, lanes = matrices.dense(1), VECTOR_BYTES // dtype.itemsize
    zero, strip = code.literal(0, dtype, lanes), _STRIP_VECTORS * lanes
    # The padding keeps the partial sums of one row out of a single cache set.
    sums, totals = scratch(code, dtype, lanes, strip + 2 * lanes), scratch(code, dtype, 1, strip)
    poison = Variable(zero)

    def values(member: Elements, row: Elements, k: Elements) -> Elements:
        return matrices.load(member, smaller(row, rows - lanes), k, lanes=lanes, dtype=dtype)

    def factor(member: Elements, k: Elements) -> Elements:
        return splat(vectors.load(member, k), lanes)

    def add_columns(
        member: Elements, first: Elements, height: Elements, columns: list[Elements]
    ) -> None:
        """All belong to one partial sum."""
        partials = sums.at(columns[0] & (lanes - 1))
        factors = [factor(member, k) for k in columns]
        for i in code.range(0, height, lanes):
            total = partials.load(i, lanes=lanes)
            for k, each in zip(columns, factors, strict=True):
                total = multiply_add(values(member, first + i, k), each, total)
                # The next column is read next, and the processor sees no stream in short strips.
                matrices.prefetch(member, first + i, k + 1)
            partials.store(total, i)

    for member in code.range(0, count):
        for first in code.range(0, rows, strip):
            height = smaller(rows - first, strip)
            for i in code.range(0, height, lanes):
                totals.store(zero, 0, i)
            for start in code.range(0, depth, RUN):
                stop = smaller(start + RUN, depth)
                whole = round_down(stop, lanes)
                for i in code.range(0, height, lanes):
                    for lane in range(lanes):
                        sums.store(zero, lane, i)
                grouped = round_down(stop, _STREAMS * lanes)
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
                        run.value = multiply_add(column, factor(member, k), run.value)
                    totals.store(totals.load(0, i, lanes=lanes) + run.value, 0, i)
            for i in code.range(0, height, lanes):
                total = totals.load(0, i, lanes=lanes)
                out.store(total, member, smaller(first + i, rows - lanes))
                poison_with(poison, [total])
    return is_poisoned(poison)


def _piece_by_rows(
    code: Assembler, out: Buffer, matrices: Buffer, vectors: Buffer, height: int
) -> Elements:
    return fill_by_rows(code, *_piece_of(code, out, matrices), vectors, height)


def _piece_by_columns(code: Assembler, out: Buffer, matrices: Buffer, vectors: Buffer) -> Elements:
    return fill_by_columns(code, *_piece_of(code, out, matrices), vectors)


_WAYS: dict[str, tuple[Writer, dict[str, int]]] = {
    "columns": (_piece_by_columns, {}),
    "rows": (_piece_by_rows, {"height": _STREAMS}),
    "one row": (_piece_by_rows, {"height": 1}),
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
    fills_a_vector = out.shape[1] * out.itemsize >= VECTOR_BYTES
    if is_column_major(matrices) and fills_a_vector:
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
    _, down, across = matrix.strides
    size = out.itemsize
    if out.strides[1] != size or size not in (down, across):
        return False
    vector = _with_dense_rows(vector)
    loop = _loop_for(out.dtype, across == size, rows, depth, job.threads)
    return not loop.run(job, np.array([id(out), id(matrix), id(vector)], INT64))


@functools.lru_cache(256)
def _loop_for(dtype: DType, by_rows: bool, rows: int, depth: int, threads: int) -> ParallelLoop:
    if by_rows:
        step = max(1, _PIECE_ELEMENTS // depth // _STREAMS) * _STREAMS
    else:
        # Pieces are as long as a strip allows, and each thread gets as many as the others.
        lanes = VECTOR_BYTES // dtype.itemsize
        pieces = math.ceil(rows / (_STRIP_VECTORS * lanes * threads)) * threads
        step = max(rows // pieces, _PIECE_ELEMENTS // depth, _LEAST_STRIP_VECTORS * lanes)
    function = _UNMIXED[dtype, "rows" if by_rows else "columns"].address
    return ParallelLoop(function, step, max(1, rows // step), rows * depth)


def _with_dense_rows(array: Array) -> Array:
    return array if array.strides[-1] == array.itemsize else np.array(array, order="C")
