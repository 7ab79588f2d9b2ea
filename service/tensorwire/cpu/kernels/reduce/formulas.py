"""The formulas of the reductions.

Each takes its terms, with halves already widened, and gives what a tensor of the result's dtype
holds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT8, UINT64, DType
from tensorwire.cpu.chains.chain import Fault, fold, refuse
from tensorwire.cpu.codegen.values import INT32, Elements, is_finite, is_nan, where
from tensorwire.cpu.kernels.elementwise.casts import cast, round_to
from tensorwire.cpu.kernels.elementwise.exponential import exp, exp_below, log1p
from tensorwire.cpu.kernels.elementwise.floats import is_infinite
from tensorwire.cpu.kernels.reduce.folds import ORDERED_DTYPES, SQUARES_UNIT, scaled_product
from tensorwire.cpu.kernels.reduce.limbs import HEADROOM


class Request(NamedTuple):
    """What a formula must know besides the terms."""

    dtype: DType
    terms: int
    correction: float = 0


def _foldable(x: Elements) -> Elements:
    """In a dtype that holds it exactly and has folds."""
    if x.dtype in ORDERED_DTYPES:
        return x
    return x.convert(UINT8 if x.dtype == BOOL else INT32 if x.dtype.itemsize < 4 else INT64)


def _count(marks: Elements) -> Elements:
    return fold("total", marks)[0]


def _small_total(x: Elements) -> Elements:
    """Of bool, or integers of fewer than 64 bits."""
    return fold("total", x if x.dtype == BOOL else _foldable(x))[0]


def _integer_total(x: Elements) -> tuple[Elements, Elements]:
    """Exactly `high * 2^32 + low`, with 0 <= low < 2^32."""
    if x.dtype.itemsize < 8:
        total = _small_total(x)
        return total >> 32, total & 0xFFFFFFFF
    high, low = fold("total_of_halves", x)
    return high + (low >> 32), low & 0xFFFFFFFF


def _ratio(x: Elements, divisor: Elements | int) -> tuple[Elements, Elements]:
    """The total over a divisor as float64, and a value that is finite if all the terms are."""
    if x.dtype.kind != "f":
        high, low = _integer_total(x)
        ratio = (high.convert(FLOAT64) * 2.0**32 + low.convert(FLOAT64)) / divisor
        return ratio, ratio
    if x.dtype == FLOAT32:
        ratio = fold("total", x)[0] / divisor
        return ratio, ratio
    total, scaled = fold("total_with_headroom", x)
    return where(is_finite(total), total / divisor, scaled / divisor * HEADROOM), scaled


def _fitted(result: Elements, witness: Elements, dtype: DType) -> Elements:
    """Round a float64, which has overflowed if it is infinite where `witness` is finite."""
    if dtype == FLOAT64:
        refuse(is_infinite(result) & is_finite(witness), Fault.OVERFLOW)
    return cast(result, dtype)


def total(x: Elements, request: Request) -> Elements:
    if x.dtype == FLOAT32:
        return cast(fold("total", x)[0], request.dtype)
    if x.dtype == FLOAT64:
        return _fitted(*_ratio(x, 1), request.dtype)
    if x.dtype.itemsize < 8:
        return _small_total(x).view(request.dtype)
    high, low = _integer_total(x)
    cast(high, np.dtype(f"{x.dtype.kind}4"))
    return (high << 32 | low).view(request.dtype)


def mean(x: Elements, request: Request) -> Elements:
    return round_to(_ratio(x, request.terms)[0], request.dtype)


def total_of_numbers(x: Elements, request: Request) -> Elements:
    return total(where(is_nan(x), 0, x) if x.dtype.kind == "f" else x, request)


def mean_of_numbers(x: Elements, request: Request) -> Elements:
    if x.dtype.kind != "f":
        return mean(x, request)
    count = request.terms - _count(is_nan(x)).convert(FLOAT64)
    return round_to(_ratio(where(is_nan(x), 0, x), count)[0], request.dtype)


def _power_of_two(exponent: Elements) -> Elements:
    return ((exponent + 1023) << 52).view(FLOAT64)


def _clamp(x: Elements, limit: int) -> Elements:
    return x.apply("maximum", -limit).apply("minimum", limit)


def product(x: Elements, request: Request) -> Elements:
    fraction, exponent = scaled_product(x.convert(FLOAT64))
    # In two steps, of which the first is exact, since one power of two cannot reach far enough.
    first = _clamp(exponent, 1000)
    real = fraction * _power_of_two(first) * _power_of_two(_clamp(exponent - first, 1000))
    if x.dtype.kind == "f":
        return _fitted(real, fraction, request.dtype)
    wrapped = fold("wrapped_product", x.convert(INT64))[0].view(request.dtype)
    # A product that wrapped is off by the dtype's whole range, which even a float can see.
    refuse(abs(real - wrapped.convert(FLOAT64)) > 2.0**62, Fault.OVERFLOW)
    return wrapped


def extreme(name: str) -> Callable[[Elements, Request], Elements]:
    def formula(x: Elements, request: Request) -> Elements:
        (best,) = fold(name, _foldable(x))
        return round_to(best, request.dtype) if x.dtype.kind == "f" else best.convert(x.dtype)

    return formula


def position_of(name: str) -> Callable[[Elements, Request], Elements]:
    return lambda x, _: fold(f"position_of_{name}", _foldable(x))[1]


def any_true(x: Elements, _: Request) -> Elements:
    return fold("any", x.convert(BOOL))[0].convert(BOOL)


def all_true(x: Elements, _: Request) -> Elements:
    return fold("all", x.convert(BOOL))[0].convert(BOOL)


def count_true(x: Elements, _: Request) -> Elements:
    return _count(x.convert(BOOL))


def _real(x: Elements) -> Elements:
    """Integers as floats: exactly, unless they have 64 bits."""
    return x if x.dtype.kind == "f" else x.convert(FLOAT32 if x.dtype.itemsize <= 2 else FLOAT64)


def _unit_of(x: Elements) -> Elements:
    """A power of two near the largest term, in which no square that matters over- or underflows."""
    exponent = (fold("greatest", abs(x))[0].view(INT64) >> 52) - 1023
    return _power_of_two(_clamp(exponent, 1022))


class _Squares(NamedTuple):
    """A sum of squares, which is `scaled * unit^2`."""

    scaled: Elements
    unit: Elements | float


def _squares(x: Elements) -> _Squares:
    if x.dtype == FLOAT32:
        return _Squares(fold("squares", x, 0)[0], 1)
    small, middling, large = fold("squares_by_size", x)
    is_small, is_large = middling < 2.0**-800, middling > 2.0**800
    unit = where(is_small, 1 / SQUARES_UNIT, where(is_large, SQUARES_UNIT, middling.like(1)))
    return _Squares(where(is_small, small, where(is_large, large, middling)), unit)


def _variance(x: Elements, request: Request) -> _Squares:
    if x.dtype in (INT64, UINT64):
        # Distances from the least are exact even where the terms themselves would round.
        x = (x - fold("least", x)[0]).view(UINT64)
    x, freedom = _real(x), max(request.terms - request.correction, 0)
    centre = _ratio(x, request.terms)[0]
    if x.dtype == FLOAT32:
        return _Squares(fold("squares", x, centre)[0] / freedom, 1)
    unit = _unit_of(x)
    squares, drift = fold("scaled_squares", x, centre / unit, 1 / unit)
    # The centre was rounded, which added this much to the squares.
    excess = drift * (drift / request.terms)
    return _Squares((squares - excess).apply("maximum", 0) / freedom, unit)


def variance(x: Elements, request: Request) -> Elements:
    scaled, unit = _variance(x, request)
    return _fitted(scaled * unit * unit, scaled, request.dtype)


def deviation(x: Elements, request: Request) -> Elements:
    scaled, unit = _variance(x, request)
    return _fitted(scaled.apply("sqrt") * unit, scaled, request.dtype)


def length(x: Elements, request: Request) -> Elements:
    scaled, unit = _squares(_real(x))
    return _fitted(scaled.apply("sqrt") * unit, scaled, request.dtype)


def unit_vectors(x: Elements, request: Request) -> Elements:
    x = _real(x)
    scaled, unit = _squares(x)
    divisor = where(scaled.equals(0), 1, scaled.apply("sqrt"))
    if request.dtype == FLOAT64:
        return x.convert(FLOAT64) * (1 / unit) / divisor
    return round_to(x.convert(FLOAT64) * (1 / divisor), request.dtype)


class _Scores(NamedTuple):
    peak: Elements
    # Each score less the peak, and the exponential of that.
    below: Elements
    weights: Elements


def _scores(x: Elements) -> _Scores:
    if x.dtype.kind == "f":
        (peak,) = fold("greatest", x)
        return _Scores(peak, x - peak, exp_below(x, peak))
    x = x if x.dtype == UINT64 else x.convert(INT64)
    (peak,) = fold("greatest", x)
    # Unsigned, the distance from the peak is exact even where the scores would round.
    below = 0 - (peak - x).view(UINT64).convert(FLOAT64)
    return _Scores(peak, below, exp(below))


def _log_of_weights(scores: _Scores) -> Elements:
    """The peak's own weight of 1 is kept out of the sum, where it would swamp small ones."""
    at_peak = scores.below.equals(0)
    (others,) = fold("total", where(at_peak, 0, scores.weights))
    return log1p(others + (_count(at_peak) - 1).convert(FLOAT64))


def softmax(x: Elements, request: Request) -> Elements:
    weights = _scores(x).weights
    (whole,) = fold("total", weights)
    shares = weights / whole if weights.dtype == FLOAT64 else weights * (1 / whole).convert(FLOAT32)
    return round_to(shares, request.dtype)


def log_softmax(x: Elements, request: Request) -> Elements:
    scores = _scores(x)
    logarithm = _log_of_weights(scores).convert(scores.below.dtype)
    return round_to(scores.below - logarithm, request.dtype)


def logsumexp(x: Elements, request: Request) -> Elements:
    scores = _scores(x)
    peak = scores.peak.convert(FLOAT64)
    return round_to(where(is_finite(peak), peak + _log_of_weights(scores), peak), request.dtype)
