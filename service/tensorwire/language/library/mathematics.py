"""The `math` module, for numbers that are known before a program runs."""

import ast
import functools
import math
from typing import Any

from tensorwire.language import operators
from tensorwire.language.constants import on_numbers
from tensorwire.language.conversions import as_real, is_readable, iterate
from tensorwire.language.library.registry import Family
from tensorwire.language.refusals import invalid_program
from tensorwire.language.tensors import Tensor

family = Family("The math module")
# None of these can take long, or give an integer of more than 1,024 bits.
_FUNCTIONS = (
    math.acos, math.asin, math.atan, math.atan2, math.ceil, math.cos, math.cosh, math.degrees,
    math.erf, math.exp, math.fabs, math.floor, math.gamma, math.hypot, math.isfinite, math.isinf,
    math.isnan, math.lgamma, math.log, math.log10, math.log1p, math.log2, math.pow, math.radians,
    math.sin, math.sinh, math.sqrt, math.tan, math.tanh, math.trunc,
)  # fmt: skip


def _add(function: Any) -> None:
    name = f"math.{function.__name__}"

    @family.add(name)
    def on_known_numbers(*numbers: Any) -> Any:
        if any(
            isinstance(each, Tensor) and not (each.size == 1 and is_readable(each))
            for each in numbers
        ):
            raise invalid_program(f"{name} takes only known numbers; use NumPy's function instead.")
        return on_numbers(
            name, function, *(as_real(each, f"{name}'s argument") for each in numbers)
        )


for _function in _FUNCTIONS:
    _add(_function)


@family.add("math.prod")
def product(iterable: Any, /) -> Any:
    return functools.reduce(functools.partial(operators.binary, ast.Mult), iterate(iterable), 1)
