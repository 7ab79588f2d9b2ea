"""Scales stacks by powers of two, which changes no digit."""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType, real_dtype, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import LARGEST_COLUMN_SCALE
from tensorwire.cpu.kernels.linalg.square.stacks import map_strips, sizes_of, sums_of_squares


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


def equilibrate(job: Job, matrices: Array, dtype: DType | None = None) -> Scaled:
    """A copy with the largest entry of each row, then column, in [1, 2).

    It is float64 or complex128, unless `dtype` is given. A scale past that one's range spoils it.
    """
    scaled = job.empty(matrices.shape, dtype or wide_dtype(matrices.dtype))
    row_scales, real = np.empty((*matrices.shape[:2], 1)), real_dtype(scaled.dtype)

    def scale_rows(rows: slice) -> Array:
        strip = scaled[:, rows]
        strip[...] = matrices[:, rows]
        sizes = sizes_of(strip)
        row_scales[:, rows] = unit_scales(sizes.max(axis=2, keepdims=True))
        scales = row_scales[:, rows].astype(real)
        strip *= scales
        sizes *= scales
        return np.asarray(sizes.max(axis=1, keepdims=True))

    def scale_columns(rows: slice) -> Array:
        if changes_columns:
            scaled[:, rows] *= column_scales.astype(real)
        return sums_of_squares(scaled[:, rows])

    column_scales = unit_scales(map_strips(job, scaled, scale_rows).max(axis=0))
    changes_columns = (column_scales != 1).any()
    norms = np.sqrt(sum(map_strips(job, scaled, scale_columns)))
    return Scaled(scaled, row_scales, column_scales.mT, norms)
