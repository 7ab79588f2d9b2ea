"""What comes before and after the matrix product in a covariance."""

import functools

import numpy as np

from tensorwire.core.arrays import Array, as_pairs
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT64, INT64, UINT64, is_complex, real_dtype
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box
from tensorwire.cpu.kernels.exponents import largest_parts, times_power_of_two
from tensorwire.cpu.kernels.reduce import limbs
from tensorwire.cpu.kernels.reduce.groups import TileGroup, each_group

# Of each variable's largest value: as high as it can be with no sum of squares overflowing.
_SCALED_EXPONENT = 450
# A variable of about this size or nearer to 1 needs no scaling.
_ORDINARY_EXPONENT = 40


def _subtract_mean(group: TileGroup, count: int) -> None:
    means = group.fold(np.add, np.asarray)
    as_pairs(means)[...] /= count
    for tile in group.tiles:
        group.job.check()
        group.x[tile] -= means


def fill_deviations(axis: int, job: Job, out: Array, exponents: Array, x: Array) -> None:
    """Each variable less its mean, in units of 2 to the power of its exponent."""
    count = x.shape[axis]
    exponents[...] = 0

    def task(scales_all: bool, group: TileGroup) -> None:
        if x.dtype in (INT64, UINT64):
            # float64 would round these, but not their halves, nor distances that are small.
            pivots = np.rint(group.fold(np.add, np.asarray, FLOAT64) / count)
        elif real_dtype(x.dtype) == FLOAT64:
            largest = np.frexp(group.fold(np.maximum, largest_parts))[1]
            is_scaled = scales_all | (abs(largest) > _ORDINARY_EXPONENT)
            shifts = np.where(is_scaled, _SCALED_EXPONENT - largest, 0)
            np.expand_dims(exponents, axis)[group.box] = -shifts
        for tile in group.tiles:
            job.check()
            if x.dtype in (INT64, UINT64):
                high, low = limbs.split(x[tile])
                out[tile] = (high * 2.0**32 - pivots) + low
            elif real_dtype(x.dtype) == FLOAT64 and shifts.any():
                out[tile] = times_power_of_two(x[tile], shifts)
            else:
                out[tile] = x[tile]
        # The second time takes away what the rounding of the first mean left.
        for _ in range(2):
            _subtract_mean(group._replace(x=out), count)

    if x.size:
        each_group(job, x, (axis,), functools.partial(task, False))
    # Products with a variable that was scaled down could underflow, unless the others go up.
    if (exponents > 0).any():
        each_group(job, x, (axis,), functools.partial(task, True))


def _mirrored(products: Array, box: Box) -> Array:
    """A box of the sums of products, made exactly Hermitian. Real ones are symmetric already."""
    if not is_complex(products.dtype):
        return products[box]
    return np.asarray((products[box] + products.T[box].conj()) * 0.5)


def fill_covariances(
    freedom: float, job: Job, out: Array, products: Array, exponents: Array
) -> None:
    matrix = out.reshape(products.shape)
    fraction, exponent = np.frexp(freedom)
    # Then nothing can overflow.
    is_ordinary = freedom >= 1 and not exponents.any()

    def task(box: Box) -> None:
        sums = _mirrored(products, box)
        if is_ordinary:
            np.divide(sums, freedom, out=matrix[box])
            return
        scaled = sums / fraction
        matrix[box] = times_power_of_two(
            scaled, exponents[box[0], None] + exponents[box[1]] - exponent
        )
        lost = first_true(np.isfinite(scaled) & ~np.isfinite(matrix[box]))
        refuse_overflow(lost, out, box[: out.ndim])

    job.split_tiles(matrix.shape, task)


def fill_correlations(job: Job, out: Array, products: Array) -> None:
    matrix, spreads = out.reshape(products.shape), np.sqrt(products.diagonal().real)

    def task(box: Box) -> None:
        matrix[box] = _mirrored(products, box) / (spreads[box[0], None] * spreads[box[1]])
        parts = as_pairs(matrix[box])
        np.clip(parts, -1, 1, out=parts)

    job.split_tiles(matrix.shape, task)
