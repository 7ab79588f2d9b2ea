"""`matrix @ x` and `y @ matrix` in one pass over the matrix, each summed in the order of `vectors`.

A task has the rows of one run whose terms go to one partial sum of `y @ matrix`. It multiplies a
group of them with `x`, while it adds up the group before, which is still in the cache. So `y` may
be the first product itself.
"""

import math
import operator

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.variants import PIECE, load_now
from tensorwire.cpu.codegen.vectors import (
    ceil_divide,
    first_lanes,
    fold_lanes,
    multiply_add,
    round_down,
    smaller,
    splat,
)
from tensorwire.cpu.kernels.linalg.products.blocks import Sizes
from tensorwire.cpu.kernels.linalg.products.floats import float_product
from tensorwire.cpu.kernels.linalg.products.vectors import RUN
from tensorwire.cpu.parallel.loop import ParallelLoop

_GROUP_ROWS = 4
_BYTES_AHEAD = 1024
# A smaller matrix is read from the cache the second time.
SMALLEST_BYTES = 8 << 20
# A shorter row is no stream, and two groups of longer ones do not stay in a core's cache.
_LEAST_ROW_BYTES, _MOST_ROW_BYTES = 2 << 10, 128 << 10
_LEAST_ROWS = 256


def suits(matrix: TensorSpec) -> bool:
    rows, columns = matrix.shape
    has_good_rows = _LEAST_ROW_BYTES <= columns * matrix.dtype.itemsize <= _MOST_ROW_BYTES
    return has_good_rows and rows >= _LEAST_ROWS and matrix.nbytes >= SMALLEST_BYTES


def scratch_bytes(matrix: TensorSpec) -> int:
    """The partial sums, and as much again for adding them up."""
    return 2 * math.ceil(matrix.shape[0] / RUN) * matrix.shape[1] * VECTOR_BYTES


def _additions(first: int, stop: int, span: int) -> list[tuple[int, int]]:
    """Which run's sum is added to which, in turn. The spans go in pairs, as in `add_spans`."""
    if stop - first <= span:
        return [(run, first) for run in range(first + 1, stop)]
    middle = first + math.ceil((stop - first) / span) // 2 * span
    return [*_additions(first, middle, span), *_additions(middle, stop, span), (middle, first)]


def _additions_for(sizes: Sizes, dtype: DType) -> list[tuple[int, int]]:
    span = float_product(sizes, dtype).block.depth
    return _additions(0, math.ceil(sizes.depth / RUN), math.ceil(span / RUN))


def _fill_task(
    code: Assembler,
    by_rows: Buffer,
    partial_sums: Buffer,
    matrix: Buffer,
    x: Buffer,
    y: Buffer,
    additions: Buffer,
) -> None:
    (rows, columns), dtype = matrix.shape, matrix.dtype
    lanes, task = VECTOR_BYTES // dtype.itemsize, code.integer(PIECE)
    matrix, x, sums = matrix.dense(), x.dense(), partial_sums.at(task).dense()
    top = quotient(task, lanes) * RUN
    first, stop, step = top + (task & (lanes - 1)), smaller(top + RUN, rows), _GROUP_ROWS * lanes
    run_sums = scratch(code, dtype, _MOST_ROW_BYTES // dtype.itemsize // RUN, _GROUP_ROWS)

    def is_own(row: Elements) -> Elements:
        return (row >= first) & (row < stop)

    def add_terms(k: Elements, mask: Elements | None) -> None:
        def load(line: Buffer) -> Elements:
            return (
                code.load_some(line.at(k).start, dtype, mask) if mask else line.load(k, lanes=lanes)
            )

        factor, total = load(x), load(sums)
        for line, dot in zip(lines, dots, strict=True):
            code.prefetch(line.at(k).start, ahead=_BYTES_AHEAD)
            dot.value = multiply_add(load(line), factor, dot.value)
        for line, weight in zip(earlier_lines, weights, strict=True):
            total = multiply_add(load(line), weight, total)
        if mask:
            code.store_some(sums.at(k).start, total, mask)
        else:
            sums.store(total, k)

    # A row that is not the task's own is replaced by its first, with a weight of 0.
    for group in code.range(first, where(first < stop, stop + step, first), step):
        numbers = [group + lanes * each for each in range(_GROUP_ROWS)]
        own, earlier = (
            [where(is_own(n - back), n - back, first) for n in numbers] for back in (0, step)
        )
        lines, earlier_lines = [*map(matrix.at, own)], [*map(matrix.at, earlier)]
        weights = [
            splat(where(is_own(number - step), y.load(row), 0), lanes)
            for number, row in zip(numbers, earlier, strict=True)
        ]
        for run in code.range(0, ceil_divide(columns, RUN)):
            end = smaller((run + 1) * RUN, columns)
            whole = round_down(end, lanes)
            dots = [Variable(code.literal(0, dtype, lanes)) for _ in lines]
            for k in code.range(run * RUN, whole, lanes):
                add_terms(k, None)
            with code.if_(whole < end):
                add_terms(whole, first_lanes(end - whole, lanes))
            for place, dot in enumerate(dots):
                run_sums.store(fold_lanes(dot.value, operator.add) + 0, run, place)
        for turn in code.range(0, additions.shape[0]):
            source, target = (run_sums.at(additions.load(turn, end)) for end in (0, 1))
            target.store(target.load(lanes=_GROUP_ROWS) + source.load(lanes=_GROUP_ROWS))
        for place, row in enumerate(own):
            by_rows.store(run_sums.load(0, place), row)


def fill(job: Job, by_rows: Array, by_columns: Array, matrix: Array, x: Array, y: Array) -> bool:
    """Returns whether it could, and every result is finite."""
    if not (matrix.strides[1] == x.strides[0] == matrix.itemsize):
        return False
    (rows, columns), dtype = matrix.shape, matrix.dtype
    runs, lanes = math.ceil(rows / RUN), VECTOR_BYTES // dtype.itemsize
    partial_sums = job.empty((runs * lanes, columns), dtype)
    partial_sums[...] = 0
    additions = np.array(_additions_for(Sizes(1, rows, columns, 1), dtype), INT64).reshape(-1, 2)
    arrays = by_rows, partial_sums, matrix, x, y, additions
    kernel = load_now(_fill_task, arrays, {})
    loop = ParallelLoop(kernel.address, 0, len(partial_sums), 2 * matrix.size)
    loop.run(job, np.array([*map(id, arrays)], INT64))
    sums = partial_sums.reshape(runs, lanes, columns)
    while half := sums.shape[1] // 2:
        sums = sums[:, :half] + sums[:, half:]
    sums += 0
    for source, target in _additions_for(Sizes(1, 1, rows, columns), dtype):
        sums[target] += sums[source]
    by_columns[...] = sums[0, 0]
    return bool(np.isfinite(by_rows).all() and np.isfinite(by_columns).all())
