"""Hyperbolic sines and cosines, and the inverse hyperbolic functions."""

from tensorwire.cpu.codegen.primitives import call_c, fma, rarely, square_root
from tensorwire.cpu.codegen.values import NATIVE_FLOATS, Elements, copy_sign, operation, uniform
from tensorwire.cpu.kernels.elementwise.exponential import (
    NORMAL_RANGE,
    log1p,
    moderate_exp,
    moderate_expm1,
)

_UNARY = uniform(NATIVE_FLOATS, 1)
# Its square fits either dtype.
_LARGEST_SQUARED = 2.0**60


@operation(_UNARY)
def sinh(x: Elements) -> Elements:
    grown = moderate_expm1(abs(x))
    size = (grown + grown / (grown + 1)) * 0.5
    return rarely(abs(x) > NORMAL_RANGE[x.dtype], lambda: call_c("sinh", x), copy_sign(size, x))


@operation(_UNARY)
def cosh(x: Elements) -> Elements:
    grown = moderate_exp(abs(x))
    result = fma(grown, 0.5, 0.5 / grown)
    return rarely(abs(x) > NORMAL_RANGE[x.dtype], lambda: call_c("cosh", x), result)


@operation(_UNARY, cost=32)
def asinh(x: Elements) -> Elements:
    size = log1p(abs(x) + x * x / (square_root(fma(x, x, 1)) + 1))
    return rarely(abs(x) > _LARGEST_SQUARED, lambda: call_c("asinh", x), copy_sign(size, x))


@operation(_UNARY, cost=32)
def acosh(x: Elements) -> Elements:
    above = x - 1
    result = log1p(above + square_root(fma(above, above, above + above)))
    return rarely((x < 1) | (x > _LARGEST_SQUARED), lambda: call_c("acosh", x), result)


@operation(_UNARY, cost=32)
def atanh(x: Elements) -> Elements:
    size = abs(x)
    return copy_sign(log1p((size + size) / (1 - size)) * 0.5, x)
