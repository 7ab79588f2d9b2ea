"""What the formulas of transcendental functions share.

Their coefficients are weighted minimax fits over the stated range, lowest power first, each within
0.4 units in the last place before rounding.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import DType
from tensorwire.cpu.codegen.primitives import fma
from tensorwire.cpu.codegen.values import Elements, signed_twin, where

_LONGEST_CHAIN = 8


def polynomial(x: Elements, table: Mapping[DType, Sequence[float]]) -> Elements:
    coefficients = table[x.dtype]
    if len(coefficients) <= _LONGEST_CHAIN:
        return _horner(x, coefficients)
    # Even and odd powers apart, so that the processor works on both at once.
    square = x * x
    rest = fma(_horner(square, coefficients[2::2]), x, _horner(square, coefficients[1::2]))
    return fma(rest, x, coefficients[0])


def _horner(x: Elements, coefficients: Sequence[float]) -> Elements:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def at_most(x: Elements, limit: float) -> Elements:
    """NaN stays NaN."""
    return where(x > limit, limit, x)


def at_least(x: Elements, limit: float) -> Elements:
    return where(x < limit, limit, x)


class Whole(NamedTuple):
    real: Elements
    # An integer whose low bits are those of the whole number plus the bias.
    low_bits: Elements


def nearest_whole(x: Elements, factor: float, bias: int = 0) -> Whole:
    """`x * factor`, rounded by adding a number so large that it leaves no bits for a fraction."""
    large = 1.5 * 2.0 ** np.finfo(x.dtype).nmant + bias
    shifted = fma(x, factor, large)
    return Whole(shifted - large, shifted.view(signed_twin(x.dtype)))


def subtract_multiple(x: Elements, count: Elements, parts: Sequence[float]) -> Elements:
    """`x - count * sum(parts)`, for a constant that takes several floats to write."""
    for part in parts:
        x = fma(count, -part, x)
    return x
