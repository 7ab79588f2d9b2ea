"""Matrices times vectors, at the speed of memory. The matrix is converted as it is read.

Both layouts sum in one order. Within a run, term `k` goes to partial sum `k % lanes`, and those are
added in halves. Then the runs are added up.
"""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np
from numba import float32, float64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BFLOAT16, BOOL, FLOAT32, FLOAT64, INT64, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.codegen.assembler import CACHE_LINE, Assembler, Variable, stored
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient, widen_bfloat16
from tensorwire.cpu.codegen.values import UINT16, Elements, where
from tensorwire.cpu.codegen.variants import ARGUMENT, PIECE, Writer, at_start, once_worthwhile
from tensorwire.cpu.codegen.vectors import (
    first_lanes,
    fold_lanes,
    multiply_add,
    round_down,
    smaller,
    splat,
)
from tensorwire.cpu.kernels.linalg.products.blocks import add_spans
from tensorwire.cpu.kernels.linalg.products.conversion import converted, is_column_major
from tensorwire.cpu.kernels.linalg.products.tile_loops import is_poisoned, poison_with, spread_rows
from tensorwire.cpu.numba.compiler import kernel, reads, writes
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.cpu.parallel.spans import ALONE

# With 4 lanes or more, no partial sum has over 512 terms.
RUN = 2048
# Rows or columns that are read side by side.
_STREAMS = 4
# A column-major matrix's partial sums stay in the first cache, for this many vectors of rows.
_STRIP_VECTORS = 64
_LEAST_STRIP_VECTORS = 4
_PIECE_ELEMENTS = 1 << 16
# Rows cost nothing to cut, and with smaller pieces the threads end together.
_ROW_PIECE_ELEMENTS = 1 << 14
# A stack of larger matrices is cut into blocks.
_LARGEST_MEMBER = 1 << 20
# Columns of up to so many vectors keep their partial sums in registers.
_SHORT_VECTORS = 2
# In bytes: how far ahead one stream of memory is prefetched, and each of several.
_AHEAD, _AHEAD_IN_EACH = 4096, 512
# One stream runs several rows ahead, and longer rows would leave the first cache before their turn.
_LONGEST_ROW_OF_ONE_STREAM = 3 << 10
# The most sums of single runs that are kept, to be added up afterwards.
_MOST_RUN_SUMS = 1 << 16
# Fewer rows than this may not fill a vector.
FEWEST_SHARED_ROWS = 16


def _sum_in_halves(values: list[Elements]) -> Elements:
    while half := len(values) // 2:
        values = [low + high for low, high in zip(values[:half], values[half:], strict=True)]
    return values[0]


def _load_some(first: Buffer, mask: Elements, dtype: DType) -> Elements:
    """As `Buffer.load`, but the lanes that are not masked are 0, and are not read."""
    if first.dtype == BFLOAT16:
        return widen_bfloat16(first.code.load_some(first.start, UINT16, mask)).convert(dtype)
    return first.code.load_some(first.start, stored(first.dtype), mask).convert(dtype)


def _share(number: Elements, step: Elements, length: Elements) -> tuple[Elements, Elements]:
    """Its start and its length. The last has the odd ones too, and a step of 0 gives one all."""
    first = number * step
    return first, where((step > 0) & (first + step * 2 <= length), step, length - first)


def _piece_of(code: Assembler, out: Buffer, matrices: Buffer, vectors: Buffer) -> list[Buffer]:
    """The argument is how many members a piece has, or else how many rows of a lone matrix.

    If `out` has several rows for a lone matrix, a piece has one run, and a row gets its sums.
    """
    (count, rows, depth), step, piece = matrices.shape, code.integer(ARGUMENT), code.integer(PIECE)
    runs = where(count > 1, 1, out.shape[0])
    number = quotient(piece, runs)
    run, member_step = piece - number * runs, where(count > 1, step, 0)
    member, count = _share(number, member_step, count)
    row, rows = _share(number, step - member_step, rows)
    depth = where(runs > 1, smaller(depth - run * RUN, RUN), depth)
    return [
        out.starting(member + run, row),
        matrices.starting(member, row, run * RUN)._replace(shape=(count, rows, depth)),
        vectors.starting(member, run * RUN),
    ]


def _prefetcher(matrices: Buffer, lines: list[Buffer]) -> Callable[[Elements], None]:
    """For a position in neighbouring rows. Memory is fastest when it is asked for in order.

    So where the rows are short and have no gaps between them, this runs through the next ones.
    """
    code, size, pitch = matrices.code, matrices.dtype.itemsize, matrices.strides[1]
    is_one = pitch.equals(matrices.shape[2] * size) & (pitch <= _LONGEST_ROW_OF_ONE_STREAM)
    following = code.advance(lines[0].start, pitch * len(lines) + _AHEAD)
    starts = [
        where(
            is_one,
            code.pointer(code.advance(following, number * CACHE_LINE)),
            code.pointer(code.advance(line.start, _AHEAD_IN_EACH)),
        )
        for number, line in enumerate(lines)
    ]
    stride = where(is_one, code.integer(size * len(lines)), size)

    def prefetch(k: Elements) -> None:
        for start in starts:
            code.prefetch(start, ahead=k * stride)

    return prefetch


def fill_by_rows(
    code: Assembler, out: Buffer, matrices: Buffer, vectors: Buffer, height: int = _STREAMS
) -> Elements:
    (count, rows, depth), dtype = matrices.shape, out.dtype
    matrices, vectors, lanes = matrices.dense(), vectors.dense(), VECTOR_BYTES // dtype.itemsize
    poison = Variable(code.literal(0, dtype, 1))
    for member in code.range(0, count):
        vector = vectors.at(member)
        for numbers in spread_rows(code, rows, height, apart=code.literal(False, BOOL)):
            lines = [matrices.at(member, number) for number in numbers]
            totals = [Variable(code.literal(0, dtype, 1)) for _ in lines]
            prefetch = _prefetcher(matrices, lines)
            for start in code.range(0, depth, RUN):
                stop = smaller(start + RUN, depth)
                whole = round_down(stop, lanes)
                sums = [Variable(code.literal(0, dtype, lanes)) for _ in lines]
                for k in code.range(start, whole, lanes):
                    factor = vector.load(k, lanes=lanes)
                    prefetch(k)
                    if height == 1:
                        code.prefetch(vector.at(k).start, ahead=_AHEAD)
                    for line, partial in zip(lines, sums, strict=True):
                        values = line.load(k, lanes=lanes, dtype=dtype)
                        partial.value = multiply_add(values, factor, partial.value)
                with code.if_(whole < stop):
                    prefetch(whole)
                    within = first_lanes(stop - whole, lanes)
                    factor = _load_some(vector.at(whole), within, dtype)
                    for line, partial in zip(lines, sums, strict=True):
                        values = _load_some(line.at(whole), within, dtype)
                        partial.value = multiply_add(values, factor, partial.value)
                for total, partial in zip(totals, sums, strict=True):
                    total.value += fold_lanes(partial.value, operator.add)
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
    poison, size = Variable(zero), matrices.dtype.itemsize

    def add_columns(
        member: Elements, first: Elements, height: Elements, columns: list[Elements]
    ) -> None:
        """All belong to one partial sum."""
        partials = sums.at(columns[0] & (lanes - 1))
        factors = [splat(vectors.load(member, k), lanes) for k in columns]
        # No pass would move these out of the loop. The next column is read next, and the processor
        # sees no stream in short strips.
        starts = [[matrices.at(member, first, k + step).start for step in (0, 1)] for k in columns]
        last = rows - lanes - first
        for i in code.range(0, height, lanes):
            total, offset = partials.load(i, lanes=lanes), smaller(i, last) * size
            for (start, following), factor in zip(starts, factors, strict=True):
                part = Buffer(code.pointer(code.advance(start, offset)), matrices.dtype, (), ())
                total = multiply_add(part.load(lanes=lanes, dtype=dtype), factor, total)
                code.prefetch(following, ahead=offset)
            partials.store(total, i)

    for member in code.range(0, count):
        for first in code.range(0, rows, strip):
            height = smaller(rows - first, strip)
            for i in code.range(0, height, lanes):
                totals.store(zero, 0, i)
            for start in code.range(0, depth, RUN):
                stop = smaller(start + RUN, depth)
                for i in code.range(0, height, lanes):
                    for lane in range(lanes):
                        sums.store(zero, lane, i)
                grouped = round_down(stop, _STREAMS * lanes)
                for group in code.range(start, grouped, _STREAMS * lanes):
                    for k in code.range(group, group + lanes):
                        add_columns(member, first, height, [k + j * lanes for j in range(_STREAMS)])
                for k in code.range(grouped, stop):
                    add_columns(member, first, height, [k])
                for i in code.range(0, height, lanes):
                    partials = [sums.load(lane, i, lanes=lanes) for lane in range(lanes)]
                    totals.store(totals.load(0, i, lanes=lanes) + _sum_in_halves(partials), 0, i)
            for i in code.range(0, height, lanes):
                total = totals.load(0, i, lanes=lanes)
                out.store(total, member, smaller(first + i, rows - lanes))
                poison_with(poison, [total])
    return is_poisoned(poison)


def _fill_by_short_columns(
    code: Assembler, out: Buffer, matrices: Buffer, vectors: Buffer
) -> Elements:
    """A vector of rows at a time, which need not be full."""
    (count, rows, depth), dtype = matrices.shape, out.dtype
    matrices, lanes = matrices.dense(1), VECTOR_BYTES // dtype.itemsize
    zero = code.literal(0, dtype, lanes)
    poison = Variable(zero)

    def add_column(total: Variable, k: Elements) -> None:
        column, factor = matrices.at(member, first, k).start, splat(vectors.load(member, k), lanes)
        code.prefetch(column, ahead=_AHEAD)
        total.value = multiply_add(code.load_some(column, dtype, within), factor, total.value)

    for member in code.range(0, count):
        for first in code.range(0, rows, lanes):
            within, total = first_lanes(rows - first, lanes), Variable(zero)
            for start in code.range(0, depth, RUN):
                stop = smaller(start + RUN, depth)
                whole, sums = round_down(stop, lanes), [Variable(zero) for _ in range(lanes)]
                for k in code.range(start, whole, lanes):
                    for lane, partial in enumerate(sums):
                        add_column(partial, k + lane)
                for lane, partial in enumerate(sums):
                    with code.if_(whole + lane < stop):
                        add_column(partial, whole + lane)
                total.value += _sum_in_halves([partial.value for partial in sums])
            code.store_some(out.at(member, first).start, total.value, within)
            poison_with(poison, [total.value])
    return is_poisoned(poison)


_WAYS: dict[str, Writer] = {
    "columns": fill_by_columns,
    "short columns": _fill_by_short_columns,
    "rows": fill_by_rows,
    "one row": functools.partial(fill_by_rows, height=1),
}


def _fill_piece(code: Assembler, *stacks: Buffer, way: str) -> Elements | None:
    return _WAYS[way](code, *_piece_of(code, *stacks))


_UNMIXED = {
    (dtype, way): at_start(_fill_piece, (dtype, 2), (dtype, 3), (dtype, 2), way=way)
    for dtype in (FLOAT32, FLOAT64)
    for way in _WAYS
}


def _way_for(matrices: Array, dtype: DType) -> str:
    rows = matrices.shape[1]
    if rows > 1 and is_column_major(matrices):
        if matrices.dtype == dtype and rows * dtype.itemsize <= _SHORT_VECTORS * VECTOR_BYTES:
            return "short columns"
        if rows * dtype.itemsize >= VECTOR_BYTES:
            return "columns"
    return "rows" if rows > 1 else "one row"


def multiply(out: Array, matrices: Array, vectors: Array) -> bool:
    """Stacks of one length. `out` has the vectors' dtype, and its rows have no gaps.

    False means that every result is finite.
    """
    if "row" in (way := _way_for(matrices, out.dtype)):
        matrices, vectors = _with_dense_rows(matrices), _with_dense_rows(vectors)
    if matrices.dtype == out.dtype:
        return _UNMIXED[out.dtype, way](out, matrices, vectors)
    if mixed := once_worthwhile(_fill_piece, (out, matrices, vectors), matrices.size, way=way):
        return mixed(out, matrices, vectors)
    return multiply(out, converted(matrices, out.dtype), vectors)


def multiply_shared(job: Job, span: int, out: Array, matrices: Array, vectors: Array) -> bool:
    """As `multiply`, on the job's threads, for one dtype. The depth is summed in `span`s.

    Returns whether it has done that, and every result is finite.
    """
    way = _way_for(matrices, out.dtype)
    if "row" in way and matrices.strides[2] != out.itemsize:
        return False
    if "row" in way and vectors.strides[1] != out.itemsize:
        if vectors.size > _PIECE_ELEMENTS:
            return False
        vectors = _with_dense_rows(vectors)
    if not (cut := _cut(out.dtype, way, matrices.shape, span, job.threads)):
        return False
    loop, runs = cut
    sums = np.empty((runs, out.shape[1]), out.dtype) if runs > 1 else out
    if loop.run(job, np.array([id(sums), id(matrices), id(vectors)], INT64)):
        return False
    if runs == 1:
        return True
    terms = sums.T[None]
    may_overflow = add_spans(ALONE, math.ceil(span / RUN), _add_runs, out, terms, terms.mT)
    return not may_overflow or bool(np.isfinite(out).all())


@kernel(*[(writes(x, 2, "A"), reads(x, 3, "A"), reads(x, 3, "A")) for x in (float32, float64)])
def _add_runs(out: Array, sums: Array, _: Array) -> bool:
    """In order. False means that every result is finite."""
    are_finite = True
    for row in range(sums.shape[1]):
        total = sums[0, row, 0]
        for run in range(1, sums.shape[2]):
            total += sums[0, row, run]
        out[0, row] = total
        are_finite &= math.isfinite(total)
    return not are_finite


@functools.lru_cache(256)
def _cut(
    dtype: DType, way: str, shape: Shape, span: int, threads: int
) -> tuple[ParallelLoop, int] | None:
    """The loop, and how many runs it sums apart. None if there would be too many sums."""
    (count, rows, depth), function = shape, _UNMIXED[dtype, way].address
    if count > 1:
        step = max(1, _PIECE_ELEMENTS // (rows * depth))
        if depth > span or rows * depth > _LARGEST_MEMBER:
            return None
        return ParallelLoop(function, step, max(1, count // step), math.prod(shape)), 1
    lanes, runs = VECTOR_BYTES // dtype.itemsize, math.ceil(depth / RUN)
    # Columns are read fastest in whole strips, and rows in whole groups.
    unit = _STREAMS if "row" in way else _STRIP_VECTORS * lanes
    is_deep = rows * depth > _PIECE_ELEMENTS and rows < unit * threads * 2
    if not (is_deep or depth > span):
        runs = 1
    elif runs * rows > _MOST_RUN_SUMS:
        return None
    length = RUN if runs > 1 else depth
    if "row" in way:
        elements = _ROW_PIECE_ELEMENTS if rows * depth > _PIECE_ELEMENTS else _PIECE_ELEMENTS
        step = max(1, elements // length // unit) * unit
    else:
        # Each thread gets as many pieces as the others.
        shares = 1 if runs >= 2 * threads else threads
        pieces = math.ceil(rows / (unit * shares)) * shares
        step = max(rows // pieces, _PIECE_ELEMENTS // length, _LEAST_STRIP_VECTORS * lanes)
    return ParallelLoop(function, step, max(1, rows // step) * runs, rows * depth), runs


def _with_dense_rows(array: Array) -> Array:
    return array if array.strides[-1] == array.itemsize else np.array(array, order="C")
