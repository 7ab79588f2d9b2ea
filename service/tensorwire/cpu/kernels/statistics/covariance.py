"""What comes before and after the matrix product in a covariance."""

import functools

import numpy as np

from tensorwire.core.arrays import Array, as_pairs
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_complex, real_dtype
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box
from tensorwire.cpu.chains.builder import Chain, ChainBuilder
from tensorwire.cpu.chains.chain import fold, term_count
from tensorwire.cpu.kernels.exponents import largest_parts, times_power_of_two
from tensorwire.cpu.kernels.reduce import limbs
from tensorwire.cpu.kernels.reduce.groups import TileGroup, each_group

# Of each variable's largest value: as high as it can be with no sum of squares overflowing.
_SCALED_EXPONENT = 450
# A variable of about this size or nearer to 1 needs no scaling.
_ORDINARY_EXPONENT = 40
# Of subtracting the mean. The second takes away what the rounding of the first mean left.
_ROUNDS = 2


def _subtract_mean(group: TileGroup, count: int) -> None:
    means = group.fold(np.add, np.asarray)
    as_pairs(means)[...] /= count
    for tile in group.tiles:
        group.job.check()
        group.x[tile] -= means


@functools.cache
def _centring(dtype: DType, axis: int) -> Chain:
    """Gives the deviations and each variable's largest size."""
    builder = ChainBuilder(reduced=(axis,))
    x = builder.read(dtype, (0, 1)).convert(FLOAT64)
    (largest,), deviations = fold("greatest", abs(x)), x
    for _ in range(_ROUNDS):
        deviations -= fold("total", deviations)[0] / term_count(x)
    return builder.chain([(deviations, (0, 1)), (largest, (1 - axis,))])


def _fill_ordinary(axis: int, job: Job, out: Array, x: Array) -> bool:
    """Returns whether no variable needed scaling."""
    _centring(x.dtype, axis)(job, out, largest := job.empty((x.shape[1 - axis],), FLOAT64), x)
    return x.dtype != FLOAT64 or bool(abs(np.frexp(largest)[1]).max() <= _ORDINARY_EXPONENT)


def fill_deviations(axis: int, job: Job, out: Array, exponents: Array, x: Array) -> None:
    """Each variable less its mean, in units of 2 to the power of its exponent."""
    count = x.shape[axis]
    exponents[...] = 0
    if x.size and x.dtype in (FLOAT32, FLOAT64) and _fill_ordinary(axis, job, out, x):
        return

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
        for _ in range(_ROUNDS):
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
