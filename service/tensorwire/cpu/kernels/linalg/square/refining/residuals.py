"""Residuals in twice float64's precision, so that cancellation leaves digits that are right."""

import numpy as np
from numba import float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON
from tensorwire.cpu.kernels.linalg.square.vector_math import subtract_product
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    first_lane,
    lane_count,
    load,
    load_first,
    on_stack,
    splat,
    start_of,
    store,
    sum_lanes,
)

_TERMS_PER_TASK = 1 << 21
# Rows that share each column while it is in the cache.
_LEAST_ROWS = 8
_MOST_LANES = 8


def residual_noise(depth: int) -> float:
    """The error of `precise_residuals` before it rounds, relative to its terms' sizes."""
    return (depth + 2) * EPSILON**2


@inlined
def less_products(target: float, row: Pointer, column: Pointer, depth: int) -> float:
    """`target - row · column`."""
    lanes, zero, partial_sums = lane_count(row), splat(0, row), on_stack(row, _MOST_LANES)
    total, lost, at = zero, zero, 0
    while at + lanes < depth:
        total, lost = subtract_product(total, lost, load(row + at), load(column + at))
        at += lanes
    last_of_row = load_first(row + at, depth - at, zero)
    last_of_column = load_first(column + at, depth - at, zero)
    total, lost = subtract_product(total, lost, last_of_row, last_of_column)

    store(partial_sums, total)
    total, lost = splat(target, row), splat(sum_lanes(lost), row)
    for lane in range(lanes):
        total, lost = subtract_product(total, lost, splat(-partial_sums[lane], row), splat(1, row))
    return float(first_lane(total + lost))


@kernel((writes(float64, 3), reads(float64, 3), reads(float64, 3), int64, int64))
def _subtract_products(out: Array, rows: Array, columns: Array, start: int, stop: int) -> None:
    """`out[:, i, j] -= rows[:, i] · columns[:, j]`, for each `i` in `start:stop`."""
    (count, height, width), depth = out.shape, rows.shape[2]
    for member in range(count):
        for j in range(width):
            column = start_of(columns) + (member * width + j) * depth
            for i in range(start, stop):
                row = start_of(rows) + (member * height + i) * depth
                out[member, i, j] = less_products(out[member, i, j], row, column, depth)


def precise_residuals(job: Job, targets: Array, left: Array, right: Array) -> Array:
    """`targets - left @ right`, for float64 stacks."""
    out = targets.astype(FLOAT64, order="C")
    rows, columns = np.ascontiguousarray(left), np.ascontiguousarray(right.mT)
    job.split_range(
        out.shape[1],
        max(_LEAST_ROWS, _TERMS_PER_TASK // columns.size),
        lambda start, stop: _subtract_products(out, rows, columns, start, stop),
    )
    return out
