"""The float functions that are a few other operations."""

from collections.abc import Callable

import numpy as np

from tensorwire.core.dtypes import FLOAT64, DType
from tensorwire.cpu.codegen.primitives import call_c, fma, rarely, square_root
from tensorwire.cpu.codegen.values import (
    NATIVE_FLOATS,
    Elements,
    copy_sign,
    is_finite,
    is_nan,
    operation,
    signed_twin,
    uniform,
    where,
)
from tensorwire.cpu.kernels.elementwise import exponential
from tensorwire.cpu.kernels.elementwise.casts import HALVES, round_to, widen

_HALF_SIGN = 0x8000

# No intermediate overflows unless the result does, and each is within 3 units in the last place.
FIXED_POWERS: dict[float, Callable[[Elements], Elements]] = {
    -1: lambda x: 1 / x,
    0.5: lambda x: x.apply("sqrt"),
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
}


@operation(uniform(NATIVE_FLOATS, 2))
def hypot(a: Elements, b: Elements) -> Elements:
    square, info = fma(a, a, b * b), np.finfo(a.dtype)
    is_normal = (square > float(info.smallest_normal / info.eps)) & (square < np.inf)
    is_usual = is_normal | (a.equals(0) & b.equals(0))
    return rarely(~is_usual, lambda: call_c("hypot", a, b), square_root(square))


@operation(uniform(NATIVE_FLOATS, 2))
def fmod(a: Elements, b: Elements) -> Elements:
    """Exact. Unless the quotient is vast, rounding makes it too large by 1 at most."""
    times = (abs(a) / abs(b)).apply("trunc")
    left_over = fma(-times, abs(b), abs(a))
    left_over = copy_sign(where(left_over < 0, left_over + abs(b), left_over), a)
    is_usual = (times < 2.0 ** np.finfo(a.dtype).nmant) & is_finite(b)
    return rarely(~is_usual, lambda: call_c("fmod", a, b), left_over)


def logaddexp(a: Elements, b: Elements) -> Elements:
    x, y = a.convert(FLOAT64), b.convert(FLOAT64)
    peak = x.apply("maximum", y)
    smaller = where(x.equals(y), 1, exponential.exp_below(x.apply("minimum", y), peak))
    return (peak + exponential.log1p(smaller)).convert(a.dtype)


def is_infinite(x: Elements) -> Elements:
    return abs(x).equals(np.inf)


def sign(x: Elements) -> Elements:
    return where(x > 0, 1, where(x < 0, -1, where(is_nan(x), x, 0)))


def fmax(a: Elements, b: Elements) -> Elements:
    return where((a > b) | is_nan(b), a, b)


def fmin(a: Elements, b: Elements) -> Elements:
    return where((a < b) | is_nan(b), a, b)


def _rounded_up(left_over: Elements, b: Elements) -> Elements:
    """Where a quotient that was rounded toward 0 is above the exact one."""
    return ((left_over < 0) & (b > 0)) | ((left_over > 0) & (b < 0))


def remainder(a: Elements, b: Elements) -> Elements:
    left_over = fmod(a, b)
    return copy_sign(where(_rounded_up(left_over, b), left_over + b, left_over), b)


def floor_divide(a: Elements, b: Elements) -> Elements:
    """As in Python and NumPy, it comes from the exact remainder, so that the two agree."""
    left_over = fmod(a, b)
    nearly_whole = (a - left_over) / b - _rounded_up(left_over, b).convert(a.dtype)
    below = nearly_whole.apply("floor")
    whole = below + (nearly_whole - below > 0.5).convert(a.dtype)
    return where(b.equals(0), a / b, copy_sign(whole, a / b))


def next_after(a: Elements, b: Elements, dtype: DType) -> Elements:
    """Takes and gives what tensors of `dtype` hold, since a step in float32 is none in a half."""
    x, y = widen(a, dtype), widen(b, dtype)
    bits = a.view(signed_twin(dtype))
    outward = (y > x) ^ (x < 0)
    least_toward_b = (b.view(bits.dtype) & np.iinfo(bits.dtype).min) | 1
    stepped = where(x.equals(0), least_toward_b, where(outward, bits + 1, bits - 1)).view(a.dtype)
    return where(is_nan(x) | is_nan(y), round_to(x + y, dtype), where(x.equals(y), b, stepped))


# These change or read only the sign bit, even of a NaN, and so work on what a tensor holds.


def negative(x: Elements, dtype: DType) -> Elements:
    return x ^ _HALF_SIGN if dtype in HALVES else -x


def absolute(x: Elements, dtype: DType) -> Elements:
    return x & (_HALF_SIGN - 1) if dtype in HALVES else abs(x)


def with_sign_of(a: Elements, b: Elements, dtype: DType) -> Elements:
    return absolute(a, dtype) | (b & _HALF_SIGN) if dtype in HALVES else copy_sign(a, b)


def sign_bit(x: Elements, dtype: DType) -> Elements:
    return x.view(signed_twin(dtype)) < 0
