"""Exponentials, logarithms and the functions built on them."""

import math

import numpy as np

from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.cpu.codegen.primitives import call_c, fma, rarely
from tensorwire.cpu.codegen.values import (
    INT32,
    NATIVE_FLOATS,
    Elements,
    copy_sign,
    operation,
    signed_twin,
    uniform,
    where,
)
from tensorwire.cpu.kernels.elementwise.polynomials import (
    at_least,
    at_most,
    nearest_whole,
    polynomial,
    subtract_multiple,
)

_UNARY = uniform(NATIVE_FLOATS, 1)
LN2 = {
    FLOAT32: (0.6931471824645996, -1.9046542121259336e-09),
    FLOAT64: (0.6931471805599453, 2.3190468138462996e-17),
}
# The first part is so short that its product with any exponent is exact.
_LOG10_OF_2 = {
    FLOAT32: (0.3010292053222656, 7.903417155702137e-07),
    FLOAT64: (0.30102999566361177, 3.694239077158931e-13),
}
# Within this, exp(x) is a normal number; below the negative of the next, it rounds to 0.
NORMAL_RANGE = {FLOAT32: 86.0, FLOAT64: 707.0}
_WHOLE_RANGE = {FLOAT32: 104.0, FLOAT64: 746.0}

# fmt: off
# (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
_EXP = {
    FLOAT32: (0.49999997, 0.16666543, 0.041667204, 0.008366592, 0.001388228),
    FLOAT64: (
        0.5, 0.16666666666666677, 0.041666666666666505, 0.008333333333321594,
        0.0013888888888963181, 0.00019841269886237237, 2.4801587171316955e-05,
        2.755724407753013e-06, 2.7557403372649734e-07, 2.510908994183027e-08,
        2.0875199262307606e-09,
    ),
}
# (2 atanh(s) / s - 2) / s^2 in powers of s^2, for |s| <= 3 - 2 sqrt(2).
_LOG = {
    FLOAT32: (0.66666776, 0.39977524, 0.2987217),
    FLOAT64: (
        0.6666666666666735, 0.3999999999941364, 0.2857142874260005, 0.22222198552432362,
        0.1818356537395969, 0.15314024165269027, 0.14796211829487188,
    ),
}
# erf(x) / x - 1 in powers of x^2, for |x| <= 1.
_ERF = {
    FLOAT32: (
        0.12837917, -0.37612626, 0.112836, -0.026854439, 0.0051895245, -0.0008020747, 7.888803e-05,
    ),
    FLOAT64: (
        0.12837916709551256, -0.3761263890318355, 0.11283791670945247, -0.02686617064327512,
        0.00522397760741496, -0.0008548325989310841, 0.00012055295309549849,
        -1.4924744463519067e-05, 1.6447515329462983e-06, -1.6209158742422235e-07,
        1.3722905217203325e-08, -7.801061736541036e-10,
    ),
}
# The fourth root of 1 - erf(1 + t), from 0 to where erf rounds to 1.
_ERF_TAIL_LENGTH = {FLOAT32: 3.0, FLOAT64: 5.0}
_ERF_TAIL = {
    FLOAT32: (
        0.6297695, -0.41548634, 0.0043347185, 0.050763007, -0.0036257184, -0.005612736,
        0.0014044015, -2.6171479e-06, -2.1916043e-05,
    ),
    FLOAT64: (
        0.6297695139034098, -0.41548532216163103, 0.004315721726759163, 0.0508905494260415,
        -0.004030979494414115, -0.004930829754914943, 0.0007767949404719785,
        0.00029611585665140797, -7.340455840825272e-05, -9.498803822571799e-06,
        3.6212120646774255e-06, 2.683638019395544e-07, -1.418172239177445e-07,
        -6.202590957373015e-09, 1.89475140009638e-09, 2.3917067547435107e-09,
        -9.802227802179984e-10, 1.7734512640065907e-10, -1.7923213327158464e-11,
        9.92416261548352e-13, -2.364947277300888e-14,
    ),
}
# fmt: on


def whole_doublings(x: Elements, extra: int = 0) -> tuple[Elements, Elements]:
    """The whole `k` that is nearest to x / ln(2), and 2^(k + extra) if that is a normal number."""
    info = np.finfo(x.dtype)
    k = nearest_whole(x, 1 / math.log(2), bias=info.maxexp - 1 + extra)
    return k.real, (k.low_bits << info.nmant).view(x.dtype)


def _small_expm1(r: Elements) -> Elements:
    return fma(polynomial(r, _EXP), r * r, r)


def _split_exp(
    x: Elements, extra: int = 0, correction: Elements | None = None
) -> tuple[Elements, Elements]:
    """2^(k + extra) and `q`, such that exp(x + correction) = 2^k (1 + q)."""
    k, scale = whole_doublings(x, extra)
    r = subtract_multiple(x, k, LN2[x.dtype])
    return scale, _small_expm1(r if correction is None else r + correction)


def moderate_exp(x: Elements) -> Elements:
    scale, q = _split_exp(x)
    return fma(q, scale, scale)


def _exp_of_negative(x: Elements, correction: Elements | None = None) -> Elements:
    # Scaled up and then down, so that a subnormal result is rounded only once.
    scale, q = _split_exp(x, 64, correction)
    return where(x < -_WHOLE_RANGE[x.dtype], 0, fma(q, scale, scale) * 2.0**-64)


@operation(_UNARY)
def exp(x: Elements) -> Elements:
    def near_the_ends() -> Elements:
        scale, q = _split_exp(x, -64)
        large = where(x > _WHOLE_RANGE[x.dtype], np.inf, fma(q, scale, scale) * 2.0**64)
        return where(x < 0, _exp_of_negative(x), large)

    return rarely(abs(x) > NORMAL_RANGE[x.dtype], near_the_ends, moderate_exp(x))


@operation(_UNARY)
def exp2(x: Elements) -> Elements:
    k, scale = whole_doublings(x * math.log(2))
    result = fma(_small_expm1((x - k) * math.log(2)), scale, scale)
    return rarely(abs(x) > NORMAL_RANGE[x.dtype] / math.log(2), lambda: call_c("exp2", x), result)


@operation(uniform(NATIVE_FLOATS, 2))
def exp_below(x: Elements, peak: Elements) -> Elements:
    """exp(x - peak) for x <= peak, making up for the rounding of the difference."""
    difference = x - peak
    from_peak = difference - x
    lost = (x - (difference - from_peak)) - (peak + from_peak)
    return _exp_of_negative(difference, lost)


def moderate_expm1(x: Elements) -> Elements:
    scale, q = _split_exp(x)
    return fma(q, scale, scale - 1)


@operation(_UNARY)
def expm1(x: Elements) -> Elements:
    limit = NORMAL_RANGE[x.dtype]
    moderate = copy_sign(moderate_expm1(at_least(x, -limit)), x)
    return rarely(x > limit, lambda: call_c("expm1", x), moderate)


@operation(_UNARY)
def tanh(x: Elements) -> Elements:
    size = at_most(abs(x), 20)
    grown = moderate_expm1(size + size)
    return copy_sign(grown / (grown + 2), x)


@operation(_UNARY)
def sigmoid(x: Elements) -> Elements:
    small = _exp_of_negative(copy_sign(x, -1))
    return where(x < 0, small, 1) / (small + 1)


@operation(_UNARY)
def erf(x: Elements) -> Elements:
    size = abs(x)
    near = fma(polynomial(x * x, _ERF), size, size)
    root = polynomial(at_most(size - 1, _ERF_TAIL_LENGTH[x.dtype]), _ERF_TAIL)
    square = root * root
    return copy_sign(where(size < 1, near, fma(-square, square, 1)), x)


def split_near_one(x: Elements) -> list[Elements]:
    """`k` and `m`, where the normal number x is 2^k m, and m is from sqrt(1/2) to sqrt(2)."""
    info, bits = np.finfo(x.dtype), signed_twin(x.dtype)
    root_half = int(np.array(math.sqrt(0.5), x.dtype).view(bits))
    above = x.view(bits) - root_half
    m = ((above & (2**info.nmant - 1)) + root_half).view(x.dtype)
    return [(above >> info.nmant).convert(INT32).convert(x.dtype), m]


def _split_log(x: Elements) -> tuple[Elements, Elements]:
    """`k` and log(m), where x = 2^k m and m is near 1."""
    info = np.finfo(x.dtype)

    def split_unusual() -> list[Elements]:
        subnormal = x < float(info.smallest_normal)
        k, m = split_near_one(where(subnormal, x * 2.0**64, x))
        k = where(subnormal, k - 64, k)
        # The logarithms of 0, of infinity and of what has none all travel in `k`.
        return [
            where(x > 0, where(x < np.inf, k, x), where(x.equals(0), x.like(-np.inf), np.nan)),
            m,
        ]

    usual = (x >= float(info.smallest_normal)) & (x < np.inf)
    k, m = x.builder.when(x.builder.any_lane(~usual), split_unusual, split_near_one(x))
    f = m - 1
    s = f / (m + 1)
    square = s * s
    return k, fma(s, fma(square, polynomial(square, _LOG), -f), f)


@operation(_UNARY)
def log(x: Elements) -> Elements:
    k, rest = _split_log(x)
    return fma(k, LN2[x.dtype][0], rest)


@operation(_UNARY)
def log2(x: Elements) -> Elements:
    k, rest = _split_log(x)
    return fma(rest, 1 / math.log(2), k)


@operation(_UNARY)
def log10(x: Elements) -> Elements:
    (k, rest), (high, low) = _split_log(x), _LOG10_OF_2[x.dtype]
    return fma(k, high, fma(rest, 1 / math.log(10), k * low))


@operation(_UNARY)
def log1p(x: Elements) -> Elements:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    return copy_sign(log(rounded) + where(abs(lost) < 1, lost, 0), x)
