"""Scales stacks by powers of two, which changes no digit."""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, DType, real_dtype, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import LARGEST_COLUMN_SCALE
from tensorwire.cpu.kernels.linalg.square.stacks import map_strips
from tensorwire.cpu.numba.compiler import kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    first_lane,
    lane_count,
    larger,
    largest_lane,
    load_first,
    splat,
    start_of,
    unit_scale,
)

# For the largest binade. It is subnormal, and `unit_scale` gives 0 in its place.
_SMALLEST_SCALE = 2.0**-1023


class Scaled(NamedTuple):
    """`matrices` is the given stack times both scales, which are shaped as columns."""

    matrices: Array
    row_scales: Array
    column_scales: Array
    norms: Array

    def largest_column_scales(self) -> Array:
        """Infinite where the scaled matrix may have lost digits that matter."""
        largest = self.column_scales.max(axis=(1, 2))
        return np.where(largest <= LARGEST_COLUMN_SCALE, largest, np.inf)


def unit_scales(sizes: Array) -> Array:
    """The powers of two that bring each size into [1, 2), or as near as float64 allows."""
    return np.asarray(np.ldexp(1.0, np.minimum(1 - np.frexp(sizes)[1], 1023)))


# The dtypes of a matrix's parts, and of its scaled copy's. Any other is converted first.
_KINDS = (float32, float32), (float32, float64), (float64, float64)


@kernel(
    *[
        (writes(float64, 3), writes(float64, 2), reads(t, 3), int64, int64)
        for t in (float32, float64)
    ]
)
def _measure_rows(scales: Array, sizes: Array, matrices: Array, start: int, stop: int) -> None:
    """Find the rows' scales, and raise `sizes` to each column's largest entry, once so scaled."""
    count, rows, columns = matrices.shape
    zero = splat(0, scales)
    for member in range(count):
        for i in range(start, stop):
            row, largest = start_of(matrices) + (member * rows + i) * columns, zero
            for j in range(0, columns, lane_count(scales)):
                largest = larger(abs(load_first(row + j, columns - j, zero)), largest)
            scale = first_lane(unit_scale(splat(largest_lane(largest), scales)))
            scales[member, i, 0] = scale = max(scale, _SMALLEST_SCALE)
            for j in range(columns):
                sizes[member, j] = max(sizes[member, j], abs(row[j] * scale))


@kernel(
    *[
        (
            writes(to, 3),
            writes(float64, 2),
            reads(t, 3),
            reads(float64, 3),
            reads(float64, 2),
            int64,
            int64,
        )
        for t, to in _KINDS
    ]
)
def _scale_rows(
    scaled: Array,
    squares: Array,
    matrices: Array,
    row_scales: Array,
    column_scales: Array,
    start: int,
    stop: int,
) -> None:
    """Also adds up the squares in each column."""
    count, _, columns = matrices.shape
    for member in range(count):
        for i in range(start, stop):
            scale = row_scales[member, i, 0]
            for j in range(columns):
                scaled[member, i, j] = value = (
                    matrices[member, i, j] * scale * column_scales[member, j]
                )
                squares[member, j] += value * value


def equilibrate(job: Job, matrices: Array, dtype: DType | None = None) -> Scaled:
    """A copy with the largest entry of each row, then column, in [1, 2).

    It is float64 or complex128, unless the matrices are float32 and `dtype` asks for that.
    """
    scaled = job.empty(matrices.shape, dtype or wide_dtype(matrices.dtype))
    given = np.ascontiguousarray(matrices, FLOAT32 if matrices.dtype == FLOAT32 else scaled.dtype)
    # A complex entry counts as two columns, which share a scale.
    parts, scaled_parts = (each.view(real_dtype(each.dtype)) for each in (given, scaled))
    (count, rows, columns), width = matrices.shape, parts.shape[2]
    row_scales = np.empty((count, rows, 1))

    def measure(strip: slice) -> Array:
        sizes = np.zeros((count, width))
        _measure_rows(row_scales, sizes, parts, strip.start, strip.stop)
        return sizes.reshape(count, columns, -1)

    def scale(strip: slice) -> Array:
        squares = np.zeros((count, width))
        _scale_rows(scaled_parts, squares, parts, row_scales, part_scales, strip.start, strip.stop)
        return np.asarray(squares.sum(axis=1))

    column_scales = unit_scales(map_strips(job, scaled, measure).max(axis=(0, 3)))
    part_scales = column_scales.repeat(width // columns, axis=1)
    norms = np.sqrt(sum(map_strips(job, scaled, scale)))
    return Scaled(scaled, row_scales, column_scales[..., None], norms)
