"""NumPy's functions that compare `float64` within a tolerance, or round it to some decimals."""

import functools
from collections.abc import Callable
from typing import Any

from tensorwire.core.dtypes import FLOAT64
from tensorwire.frontend.loops import elementwise
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.joining import is_plain
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import Flavor
from tensorwire.frontend.loops.values import Number, Value, known, literal
from tensorwire.frontend.numpy.library.elementwise import MOST_DECIMALS, decimal_scale

_RTOL, _ATOL, _ZERO = literal(1e-5), literal(1e-8), literal(0)


def _is_double(value: Any) -> bool:
    is_number = isinstance(value, Number) and value.type.flavor is not Flavor.LOOSE
    return (is_number or is_plain(value)) and value.type.dtype == FLOAT64


def _apply(t: Translator, work: Work, name: str, *operands: Value) -> Value:
    return elementwise.apply(t, name, operands, work)


def isclose(
    t: Translator, work: Work, a: Value, b: Value, rtol: Value = _RTOL, atol: Value = _ATOL
) -> Value | None:
    tolerances = [literal(0.0) if known(each) == 0 else each for each in (rtol, atol)]
    are_numbers = all(isinstance(each, Number) for each in tolerances)
    if not (is_plain(a) and are_numbers and all(map(_is_double, (a, b, *tolerances)))):
        return None
    (rtol, atol), apply = tolerances, functools.partial(_apply, t, work)
    allowed = apply("add", atol, apply("multiply", rtol, apply("abs", b)))
    near = apply("less_equal", apply("abs", apply("subtract", a, b)), allowed)
    near = apply("logical_and", near, apply("isfinite", b))
    return apply("logical_or", near, apply("equal", a, b))


def _round(t: Translator, work: Work, a: Value, decimals: Value = _ZERO) -> Value | None:
    count, apply = known(decimals), functools.partial(_apply, t, work)
    if not (_is_double(a) and type(count) is int and 0 <= count <= MOST_DECIMALS):
        return None
    if not count:
        return apply("round", a)
    scale = literal(decimal_scale(count))
    return apply("divide", apply("round", apply("multiply", a, scale)), scale)


RULES: dict[str, Callable[..., Value | None]] = {
    "around": _round,
    "isclose": isclose,
    "round": _round,
}
