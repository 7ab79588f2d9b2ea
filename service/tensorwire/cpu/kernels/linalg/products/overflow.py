"""Redoes the elements of a product that are not finite, in case only a partial sum overflowed."""

import functools
from fractions import Fraction

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import FLOAT64, DType, float_info
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.products import tiles
from tensorwire.cpu.kernels.linalg.products.blocks import (
    Index,
    Sizes,
    add_spans,
    depth_slices,
    pending_sums,
    sizes_of,
    small_block,
    split_blocks,
)

# Times this, no two factors overflow any sum. What underflows instead is below 2^-500 of a sum
# that overflowed. Narrower dtypes need no scaling, once they are widened.
_FLOAT64_SCALE = 2.0**-550
_SMALLEST = float(np.finfo(FLOAT64).smallest_subnormal)
# Well over the error of a float64 sum, as a share of its terms' sizes.
_DOUBT = 1e-11
_EXACT_TERMS_AT_ONCE = 1024
# Fixed, so that a part of a product is redone as the whole would be.
_SPAN = 512


def task_bytes(whole: Sizes, dtype: DType) -> int:
    block = small_block(whole)._replace(depth=min(whole.depth, _SPAN))
    elements = 3 * block.factor_elements + (5 + pending_sums(whole, block)) * block.result_elements
    return elements * _wide(dtype).itemsize


def _wide(dtype: DType) -> DType:
    return np.dtype("complex128") if dtype.kind == "c" else FLOAT64


def _scaled(values: Array, dtype: DType, scale: float) -> Array:
    """What is not 0 stays so, since it may meet an infinity."""
    wide = values.astype(dtype, order="C")
    if scale != 1:
        parts = wide.view(FLOAT64)
        least = np.sign(parts)
        least *= _SMALLEST
        parts *= scale
        np.copyto(parts, least, where=parts == 0)
    return wide


def _exact_sum(job: Job, *factors: tuple[Array, Array]) -> float:
    """The sum of the dot products of some pairs of real vectors, rounded once."""
    total = Fraction(0)
    for row, column in factors:
        for a, b in depth_slices(job, row, column[:, None], _EXACT_TERMS_AT_ONCE):
            pairs = zip(a.astype(FLOAT64).tolist(), b[:, 0].astype(FLOAT64).tolist(), strict=True)
            total += sum(Fraction(x) * Fraction(y) for x, y in pairs)
    try:
        return float(total)
    except OverflowError:
        return np.inf


def _exact_element(job: Job, row: Array, column: Array, dtype: DType) -> complex:
    if dtype.kind != "c":
        return _exact_sum(job, (row, column))
    real = _exact_sum(job, (row.real, column.real), (-row.imag, column.imag))
    return complex(real, _exact_sum(job, (row.real, column.imag), (row.imag, column.real)))


def _redo(job: Job, out: Array, left: Array, right: Array) -> Index | None:
    lost = ~np.isfinite(out)
    if not lost.any():
        return None
    wide = _wide(out.dtype)
    scale = _FLOAT64_SCALE if out.dtype == wide else 1.0

    def add_terms(target: Array, a: Array, b: Array) -> bool:
        return tiles.multiply(target, _scaled(a, wide, scale), _scaled(b, wide, scale))

    def add_sizes(target: Array, a: Array, b: Array) -> bool:
        return tiles.multiply(target, abs(_scaled(a, wide, scale)), abs(_scaled(b, wide, scale)))

    sums, rounded = np.empty(out.shape, wide), np.empty(out.shape, out.dtype)
    add_spans(job, _SPAN, add_terms, sums, left, right)
    assign(rounded, (sums.view(FLOAT64) / scale / scale).view(wide))
    np.copyto(out, rounded, where=lost)
    # These sums are finite exactly where the factors are.
    lost &= np.isfinite(sums) & ~np.isfinite(rounded)
    if not lost.any():
        return None

    # Terms that cancel may leave a rounding error that is itself too large for the dtype.
    sizes, largest = np.empty(out.shape), float(float_info(out.dtype).max) * scale * scale
    add_spans(job, _SPAN, add_sizes, sizes, left, right)
    surely_lost = np.maximum(abs(sums.real), abs(sums.imag)) - _DOUBT * sizes > largest
    for member, row, column in np.argwhere(lost).tolist():
        index = member, row, column
        if not surely_lost[index]:
            exact = _exact_element(job, left[member, row], right[member, :, column], wide)
            assign(out[member, row, column, ...], np.array(exact))
        if not np.isfinite(out[index]):
            return index
    return None


def redo(job: Job, out: Array, left: Array, right: Array) -> Index | None:
    """Returns the first index at which finite factors give a result that does not fit."""
    block = small_block(sizes_of(out, left))
    return split_blocks(job, block, functools.partial(_redo, job), out, left, right)
