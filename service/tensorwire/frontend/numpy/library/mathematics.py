"""The `math` module."""

import ast
import functools
import math
from typing import Any

from tensorwire.frontend.numpy import operators
from tensorwire.frontend.numpy.conversions import as_number, is_given, iterate
from tensorwire.frontend.numpy.deferred import in_python
from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor

family = Family("The math module")
# None of these can take long, or give an integer of more than 1,024 bits.
_FUNCTIONS = (
    math.acos, math.asin, math.atan, math.atan2, math.ceil, math.cos, math.cosh, math.degrees,
    math.erf, math.exp, math.fabs, math.floor, math.gamma, math.hypot, math.isfinite, math.isinf,
    math.isnan, math.lgamma, math.log, math.log10, math.log1p, math.log2, math.pow, math.radians,
    math.sin, math.sinh, math.sqrt, math.tan, math.tanh, math.trunc,
)  # fmt: skip
_GIVES: dict[Any, type] = dict.fromkeys((math.ceil, math.floor, math.trunc), int)
_GIVES |= dict.fromkeys((math.isfinite, math.isinf, math.isnan), bool)


def _is_deferred(number: Any) -> bool:
    """An item of a short list is read at once, since it can decide a size only so."""
    return isinstance(number, Tensor) and (not is_given(number) or session().is_known(number.value))


def _add(function: Any) -> None:
    name = f"math.{function.__name__}"

    @family.add(name)
    def on_any_numbers(*numbers: Any) -> Any:
        if any(isinstance(each, Tensor) and each.ndim for each in numbers):
            raise invalid_program(f"{name} takes single numbers; use NumPy's function instead.")
        operands = [each if _is_deferred(each) else as_number(each, name) for each in numbers]
        return in_python(name, function, *operands, gives=_GIVES.get(function, float))


for _function in _FUNCTIONS:
    _add(_function)


@family.add("math.prod")
def product(iterable: Any, /) -> Any:
    return functools.reduce(functools.partial(operators.binary, ast.Mult), iterate(iterable), 1)
