"""Powers and cube roots. Where the exact result is a float, as for `10.0 ** 3`, they give it."""

import math
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.cpu.codegen.primitives import call_c, fma, rarely
from tensorwire.cpu.codegen.values import (
    NATIVE_FLOATS,
    Elements,
    copy_sign,
    operation,
    signed_twin,
    uniform,
    where,
)
from tensorwire.cpu.kernels.elementwise.exponential import (
    LN2,
    NORMAL_RANGE,
    split_near_one,
    whole_doublings,
)
from tensorwire.cpu.kernels.elementwise.polynomials import polynomial

# The first part is so short that its product with any exponent is exact.
_SHORT_LN2 = {
    FLOAT32: (0.693145751953125, 1.4286068203094173e-06),
    FLOAT64: (0.6931471803691238, 1.9082149292705877e-10),
}
_TWO_THIRDS = {
    FLOAT32: (0.6666666865348816, -1.9868214925130207e-08),
    FLOAT64: (0.6666666666666666, 3.700743415417188e-17),
}
# Taylor's series of 2 atanh(s) from s^5 on, in powers of s^2, and of exp(r) from r^2 on.
_ATANH_TAIL = {
    FLOAT32: [2 / n for n in range(5, 15, 2)],
    FLOAT64: [2 / n for n in range(5, 27, 2)],
}
_EXP_TAIL = {
    FLOAT32: [1 / math.factorial(n) for n in range(2, 9)],
    FLOAT64: [1 / math.factorial(n) for n in range(2, 15)],
}
# Keeps a line through the bits of a float within 3.5% of its inverse cube root.
_ROOT_OFFSET = 0.045
# Its cube brings either end of either dtype well within the range.
_ROOT_SCALE = 2.0**40


class _Pair(NamedTuple):
    """A number in twice the precision, as the sum of two floats."""

    high: Elements
    low: Elements


def _sum(larger: Elements, smaller: Elements) -> _Pair:
    high = larger + smaller
    return _Pair(high, smaller - (high - larger))


def _product(a: Elements, b: Elements) -> _Pair:
    high = a * b
    return _Pair(high, fma(a, b, -high))


def _times(a: _Pair, factor: Elements) -> _Pair:
    high, low = _product(a.high, factor)
    return _Pair(high, fma(a.low, factor, low))


def _long_log(x: Elements) -> _Pair:
    """Of a normal number, with the 10 or so spare bits that an exponent can magnify."""
    k, m = split_near_one(x)
    # log(m) = 2 atanh(s), for s = (m - 1) / (m + 1).
    below, above = m - 1, _sum(m.like(1), m)
    inverse = 1 / above.high
    s = below * inverse
    s_error = fma(-s, above.low, fma(-s, above.high, below)) * inverse
    square = _product(s, s)
    cube = _times(square, s)
    two_thirds, two_thirds_error = _TWO_THIRDS[x.dtype]
    cubic = _times(cube, x.like(two_thirds))
    slope = fma(fma(square.high, square.high, square.high), 2, 2)
    tail = fma(square.high, polynomial(square.high, _ATANH_TAIL), two_thirds_error)
    tail = fma(cube.high, tail, fma(s_error, slope, cubic.low))

    ln2, ln2_rest = _SHORT_LN2[x.dtype]
    linear = _sum(k * ln2, s + s)
    both = _sum(linear.high, cubic.high)
    return _sum(both.high, fma(k, ln2_rest, tail) + (linear.low + both.low))


def _long_exp(x: _Pair) -> Elements:
    """For a result that is a normal number."""
    k, scale = whole_doublings(x.high)
    ln2, ln2_rest = LN2[k.dtype]
    r, r_error = fma(k, -ln2, x.high), fma(k, -ln2_rest, x.low)
    linear, tail = _sum(r.like(1), r), polynomial(r, _EXP_TAIL) * (r * r)
    return (linear.high + (fma(r_error, linear.high + tail, linear.low) + tail)) * scale


def _is_whole(x: Elements) -> Elements:
    return x.apply("rint").equals(x)


@operation(uniform(NATIVE_FLOATS, 2), cost=64)
def power(base: Elements, exponent: Elements) -> Elements:
    size = abs(base)
    logarithm = _times(_long_log(size), exponent)
    result = _long_exp(logarithm)
    result = where((base < 0) & ~_is_whole(exponent * 0.5), -result, result)
    is_normal = (size >= float(np.finfo(base.dtype).smallest_normal)) & (size < np.inf)
    is_real = (base > 0) | _is_whole(exponent)
    is_usual = is_normal & is_real & (abs(logarithm.high) < NORMAL_RANGE[base.dtype])
    vanishes = base.view(signed_twin(base.dtype)).equals(0) & (exponent > 0)
    result = where(vanishes, 0, result)
    return rarely(~(is_usual | vanishes), lambda: call_c("pow", base, exponent), result)


def _moderate_cbrt(size: Elements) -> Elements:
    """From the inverse root, whose iteration needs no division."""
    dtype, info, bits = size.dtype, np.finfo(size.dtype), signed_twin(size.dtype)
    intercept = 4 / 3 * (info.maxexp - 1 - _ROOT_OFFSET) * 2.0**info.nmant
    inverse = fma(size.view(bits).convert(dtype), -1 / 3, intercept).convert(bits).view(dtype)
    for _ in range(2):
        error = fma(-(size * inverse), inverse * inverse, 1)
        inverse = fma(inverse * error, fma(error, 2 / 9, 1 / 3), inverse)
    root = size * inverse * inverse
    cube = _times(_product(root, root), root)
    return fma(size - cube.high - cube.low, inverse * inverse * (1 / 3), root)


@operation(uniform(NATIVE_FLOATS, 1), cost=32)
def cbrt(x: Elements) -> Elements:
    size, info = abs(x), np.finfo(x.dtype)
    # Near the ends of the range, the cube would overflow or lose its low part.
    is_tiny = (size > 0) & (size < float(info.smallest_normal / info.eps))
    is_vast = size > float(info.max) / 2

    def rescaled() -> Elements:
        # C's `cbrt` would miss some exact roots.
        scale = where(is_tiny, x.like(_ROOT_SCALE), 1 / _ROOT_SCALE)
        return where(size < np.inf, _moderate_cbrt(size * (scale * scale * scale)) / scale, size)

    return copy_sign(rarely(is_tiny | is_vast, rescaled, _moderate_cbrt(size)), x)
