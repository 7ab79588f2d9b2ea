"""Floats that neither overflow nor underflow: each has an int64 exponent beside it."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.exponents import largest_parts, times_power_of_two
from tensorwire.cpu.kernels.linalg.chains.links import term_boxes
from tensorwire.cpu.kernels.linalg.products import Product
from tensorwire.cpu.kernels.linalg.products.blocks import sizes_of

# Two such exponents still add up in int64. Zero has the lowest, so that it never sets a scale.
_HIGHEST = 2**60
# Within this range of exponents, the products of two factors' elements are normal numbers.
_NARROW_RANGE = 480
_TERMS_AT_ONCE = 1 << 14


def pack(values: Array, exponents: Array | int = 0) -> Array:
    packed = np.empty(values.shape, [("fraction", values.dtype), ("exponent", INT64)])
    own = np.frexp(largest_parts(values))[1].astype(INT64)
    packed["fraction"] = times_power_of_two(values, -own)
    total = np.clip(own + exponents, -_HIGHEST, _HIGHEST)
    packed["exponent"] = np.where(values == 0, -_HIGHEST, total)
    return packed


def _common_scale(packed: Array) -> tuple[Array, Array] | None:
    """Plain floats and one exponent for each matrix, if that loses nothing."""
    fractions, exponents = packed["fraction"], packed["exponent"]
    top = exponents.max(axis=(1, 2), keepdims=True)
    if ((exponents < top - _NARROW_RANGE) & (fractions != 0)).any():
        return None
    return times_power_of_two(fractions, exponents - top), top


def _total(fractions: Array, exponents: Array) -> Array:
    """The sums along the last axis."""
    exponents = np.where(fractions == 0, -2 * _HIGHEST, exponents)
    top = exponents.max(axis=-1)
    return pack(times_power_of_two(fractions, exponents - top[..., None]).sum(axis=-1), top)


def multiply(job: Job, left: Array, right: Array) -> Array:
    sums = np.zeros((*left.shape[:2], right.shape[2]), left["fraction"].dtype)
    first, second = _common_scale(left), _common_scale(right)
    if first and second:
        Product(sizes_of(sums, left), sums.dtype).fill(job, sums, first[0], second[0])
        return pack(sums, first[1] + second[1])
    out = pack(sums)
    for members, rows, columns, depth in term_boxes(job, left, right, _TERMS_AT_ONCE):
        a, b = left[members, rows, None, depth], right.mT[members, None, columns, depth]
        part = _total(a["fraction"] * b["fraction"], a["exponent"] + b["exponent"])
        both = np.stack([out[members, rows, columns], part], axis=-1)
        out[members, rows, columns] = _total(both["fraction"], both["exponent"])
    return out
