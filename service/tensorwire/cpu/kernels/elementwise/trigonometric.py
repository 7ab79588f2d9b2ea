"""Sines, cosines and their inverses."""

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
    uniform,
    where,
)
from tensorwire.cpu.kernels.elementwise.polynomials import (
    nearest_whole,
    polynomial,
    subtract_multiple,
)

_UNARY = uniform(NATIVE_FLOATS, 1)
_HALF_PI = {
    FLOAT32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    FLOAT64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}
# Larger angles need more digits of pi, which C's library has.
_LARGEST_ANGLE = {FLOAT32: 2.0**16, FLOAT64: 2.0**32}

# fmt: off
# In powers of x^2: (sin(x) / x - 1) / x^2 and (cos(x) - 1) / x^2, for |x| <= pi / 4.
_SIN = {
    FLOAT32: (-0.16666654, 0.0083320895, -0.00019505146),
    FLOAT64: (
        -0.16666666666666632, 0.008333333333322309, -0.00019841269829722226,
        2.755731366158057e-06, -2.5050753254685984e-08, 1.5896507335251037e-10,
    ),
}
_COS = {
    FLOAT32: (-0.5, 0.04166662, -0.00138866, 2.4375056e-05),
    FLOAT64: (
        -0.5, 0.041666666666666484, -0.0013888888888863656, 2.4801587284877273e-05,
        -2.755731330437823e-07, 2.0875604138452688e-09, -1.1354294229718026e-11,
    ),
}
# (asin(x) / x - 1) / x^2, for |x| <= 1 / 2.
_ASIN = {
    FLOAT32: (0.16666754, 0.07495243, 0.04547689, 0.024148807, 0.042216334),
    FLOAT64: (
        0.16666666666665383, 0.07500000000342823, 0.044642856823742645, 0.030381959318729702,
        0.022371753849054824, 0.01735976596867794, 0.013884650453455454, 0.012172934257059587,
        0.006512349543388559, 0.019569823099637996, -0.016287707595693805, 0.03195464080572229,
    ),
}
# (atan(x) / x - 1) / x^2, for |x| <= 1.
_ATAN = {
    FLOAT32: (
        -0.33333164, 0.19994108, -0.14213961, 0.106779344, -0.07578384, 0.04352718, -0.016564753,
        0.0029704405,
    ),
    FLOAT64: (
        -0.33333333333333093, 0.19999999999955112, -0.14285714282784395, 0.11111111013141482,
        -0.09090907110432421, 0.07692281085347223, -0.06666414178555614, 0.05880587725733278,
        -0.05253784198703844, 0.04723221214369202, -0.0422152935422069, 0.036689695939740495,
        -0.029979502495468588, 0.02207769802069419, -0.013987966892331671, 0.00725838616073332,
        -0.0029167818081351172, 0.0008425800336003276, -0.00015460099726208242,
        1.346963071501471e-05,
    ),
}
# fmt: on


class _Quadrant(NamedTuple):
    """The whole quarter turns in an angle, and what is left of it."""

    quarters: Elements
    rest: Elements
    # sin(rest) = rest + rest^3 * sine_factor, and cos(rest) = 1 + rest^2 * cosine_factor.
    sine_factor: Elements
    cosine_factor: Elements


def _quadrant_of(size: Elements) -> _Quadrant:
    quarters = nearest_whole(size, 2 / math.pi)
    rest = subtract_multiple(size, quarters.real, _HALF_PI[size.dtype])
    square = rest * rest
    return _Quadrant(quarters.low_bits, rest, polynomial(square, _SIN), polynomial(square, _COS))


def _by_quadrant(size: Elements) -> tuple[Elements, Elements, Elements]:
    """The whole quarter turns in an angle, and the sine and cosine of what is left."""
    quarters, rest, sine_factor, cosine_factor = _quadrant_of(size)
    square = rest * rest
    return quarters, fma(sine_factor, square * rest, rest), fma(cosine_factor, square, 1)


def _bit_as_sign(bits: Elements, position: int) -> Elements:
    return bits << (8 * bits.dtype.itemsize - 1 - position)


def _negated_by(x: Elements, signs: Elements) -> Elements:
    """Negated where the integer `signs` is negative."""
    return (x.view(signs.dtype) ^ (signs & np.iinfo(signs.dtype).min)).view(x.dtype)


def _unless_vast(function: str, x: Elements, result: Elements) -> Elements:
    return rarely(abs(x) > _LARGEST_ANGLE[x.dtype], lambda: call_c(function, x), result)


@operation(_UNARY)
def sin(x: Elements) -> Elements:
    quarters, sine, cosine = _by_quadrant(abs(x))
    size = where(_bit_as_sign(quarters, 0) < 0, cosine, sine)
    signs = _bit_as_sign(quarters, 1) ^ x.view(quarters.dtype)
    return _unless_vast("sin", x, _negated_by(size, signs))


@operation(_UNARY)
def cos(x: Elements) -> Elements:
    quarters, sine, cosine = _by_quadrant(abs(x))
    size = where(_bit_as_sign(quarters, 0) < 0, sine, cosine)
    return _unless_vast("cos", x, _negated_by(size, _bit_as_sign(quarters + 1, 1)))


def _with_error(first: Elements, factor: Elements, other: Elements) -> list[Elements]:
    """`first + factor * other`, of which the first is the larger, and what rounding took off."""
    total = fma(factor, other, first)
    return [total, fma(factor, other, first - total)]


@operation(_UNARY, cost=32)
def tan(x: Elements) -> Elements:
    """The quotient would add up the errors of sine and cosine, so it is corrected for them."""
    quarters, rest, sine_factor, cosine_factor = _quadrant_of(abs(x))
    sine = _with_error(rest, sine_factor, rest * rest * rest)
    cosine = _with_error(x.like(1), cosine_factor, rest * rest)
    signs = _bit_as_sign(quarters, 0)
    top, top_error = (where(signs < 0, *each) for each in zip(cosine, sine, strict=True))
    bottom, bottom_error = (where(signs < 0, *each) for each in zip(sine, cosine, strict=True))
    inverse = 1 / bottom
    size = top * inverse
    size = fma(fma(-size, bottom, top) + fma(-size, bottom_error, top_error), inverse, size)
    return _unless_vast("tan", x, _negated_by(size, signs ^ x.view(signs.dtype)))


def _half_angle(x: Elements) -> tuple[Elements, Elements]:
    """Where |x| <= 1/2, and there asin(|x|); elsewhere half of acos(|x|)."""
    size = abs(x)
    small = size <= 0.5
    square = where(small, x * x, fma(size, -0.5, 0.5))
    root = where(small, size, square.apply("sqrt"))
    return small, fma(polynomial(square, _ASIN), square * root, root)


@operation(_UNARY)
def asin(x: Elements) -> Elements:
    small, angle = _half_angle(x)
    return copy_sign(where(small, angle, fma(angle, -2, math.pi / 2)), x)


@operation(_UNARY)
def acos(x: Elements) -> Elements:
    small, angle = _half_angle(x)
    outer = where(x < 0, fma(angle, -2, math.pi), angle + angle)
    return where(small, math.pi / 2 - copy_sign(angle, x), outer)


def _first_quadrant_angle(rise: Elements, run: Elements) -> Elements:
    steep = rise > run
    ratio = where(steep, run, rise) / where(steep, rise, run)
    square = ratio * ratio
    angle = fma(polynomial(square, _ATAN), square * ratio, ratio)
    return where(steep, math.pi / 2 - angle, angle)


@operation(_UNARY)
def atan(x: Elements) -> Elements:
    return copy_sign(_first_quadrant_angle(abs(x), x.like(1)), x)


@operation(uniform(NATIVE_FLOATS, 2))
def atan2(y: Elements, x: Elements) -> Elements:
    angle = _first_quadrant_angle(abs(y), abs(x))
    result = copy_sign(where(x < 0, math.pi - angle, angle), y)
    # Two zeros or two infinities have no ratio.
    return rarely(~angle.equals(angle), lambda: call_c("atan2", y, x), result)
