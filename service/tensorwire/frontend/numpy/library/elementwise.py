"""Functions of each element, or each pair of elements."""

import ast
import math
import operator
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT64, INTEGERS, is_complex, is_float
from tensorwire.frontend.numpy.arithmetic import as_mask, elementwise
from tensorwire.frontend.numpy.conversions import converted, typed
from tensorwire.frontend.numpy.deferred import in_python, is_plain, plain_type
from tensorwire.frontend.numpy.indexing import update_in_place
from tensorwire.frontend.numpy.library.registry import MODULES, Family, serve
from tensorwire.frontend.numpy.library.shapes import broadcast_to, reshape
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.operators import binary
from tensorwire.frontend.numpy.promotion import compute, result_type
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor

family = Family("Elementwise")

# An op's name, then NumPy's other names for it.
_UNARY = """
    abs absolute, acos arccos, acosh arccosh, asin arcsin, asinh arcsinh, atan arctan,
    atanh arctanh, bitwise_invert invert bitwise_not, cbrt, ceil, conj conjugate, cos, cosh, erf,
    exp, exp2, expm1, floor, isfinite, isinf, isnan, log, log10, log1p, log2, logical_not, negative,
    positive, sigmoid, sign, signbit, sin, sinh, sqrt, square, tan, tanh, trunc
"""
_BINARY = """
    add, atan2 arctan2, bitwise_and, bitwise_left_shift left_shift, bitwise_or,
    bitwise_right_shift right_shift, bitwise_xor, copysign, divide true_divide, equal, floor_divide,
    fmax, fmin, fmod, greater, greater_equal, hypot, less, less_equal, logaddexp, logical_and,
    logical_or, logical_xor, maximum, minimum, multiply, nextafter, not_equal, pow power,
    remainder mod, subtract
"""
# By each of NumPy's names, the op's.
UFUNCS = {
    name: names.split()[0] for names in f"{_UNARY},{_BINARY}".split(",") for name in names.split()
}


def _into(out: Any, result: Tensor) -> Tensor:
    if out is None:
        return result
    if not isinstance(out, Tensor) or out.scalar:
        raise invalid_program("out must be a tensor that can change; or assign the result.")
    update_in_place(out, broadcast_to(result, out.shape))
    return out


def _add_unary(names: str) -> None:
    @family.add(names)
    def function(x: Operand, /, out: Any = None) -> Tensor:
        return _into(out, elementwise(names.split()[0], x))


def _add_binary(names: str) -> None:
    @family.add(names)
    def function(x1: Operand, x2: Operand, /, out: Any = None) -> Tensor:
        return _into(out, elementwise(names.split()[0], x1, x2))

    def outer(a: Tensor, b: Tensor, /) -> Tensor:
        return function(reshape(a, (*a.shape, *[1] * b.ndim)), b)

    for name in names.split():
        MODULES["numpy"][name].members = {"outer": serve("outer", outer)}


for _names in _UNARY.split(","):
    _add_unary(_names)
for _names in _BINARY.split(","):
    _add_binary(_names)


def as_inexact(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) or is_complex(x.dtype) else converted(x, FLOAT64)


@family.add("real")
def real(x: Tensor, /) -> Tensor:
    return x.view_or_copy(elementwise("real", x).value) if is_complex(x.dtype) else x


@family.add("imag")
def imag(x: Tensor, /) -> Tensor:
    if is_complex(x.dtype):
        return x.view_or_copy(elementwise("imag", x).value)
    zeros = compute("full", shape=x.shape, fill_value=False, dtype="bool")
    zeros = converted(zeros, x.dtype)
    zeros.locked = True
    return zeros


@family.add("reciprocal")
def reciprocal(x: Tensor, /) -> Tensor:
    if x.dtype == BOOL or x.dtype in INTEGERS:
        raise invalid_program("NumPy's reciprocal of an integer drops the fraction; write 1 / x.")
    return elementwise("reciprocal", x)


@family.add("fabs")
def fabs(x: Tensor, /) -> Tensor:
    return elementwise("copysign", as_inexact(x), 1)


@family.add("rint")
def rint(x: Tensor, /) -> Tensor:
    return elementwise("round", as_inexact(x))


@family.add("angle")
def angle(z: Tensor, deg: bool = False) -> Tensor:
    radians = elementwise("atan2", imag(z), real(z))
    return rad2deg(radians) if deg else radians


@family.add("deg2rad radians")
def deg2rad(x: Tensor, /) -> Tensor:
    return elementwise("multiply", as_inexact(x), math.pi / 180)


@family.add("rad2deg degrees")
def rad2deg(x: Tensor, /) -> Tensor:
    return elementwise("multiply", as_inexact(x), 180 / math.pi)


@family.add("divmod")
def divide_with_remainder(x1: Operand, x2: Operand, /) -> tuple[Tensor, Tensor]:
    return elementwise("floor_divide", x1, x2), elementwise("remainder", x1, x2)


@family.add("round around")
def round_to(a: Tensor, decimals: int = 0) -> Tensor:
    if a.dtype in INTEGERS and decimals >= 0:
        return a.view_or_copy(typed(a).value) if a.ndim else typed(a)
    if not decimals:
        return rint(a)
    if abs(decimals) > 308:
        raise invalid_program("round's decimals must be from -308 to 308.")
    # NumPy's own method, which is not exact: 2.675 has no float, and rounds as its neighbour does.
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scaled = elementwise(there, as_inexact(a), 10.0 ** abs(decimals))
    rounded = elementwise(back, elementwise("round", scaled), 10.0 ** abs(decimals))
    return converted(rounded, a.dtype) if a.dtype in INTEGERS else rounded


def _within_range(a: Tensor, bound: Operand | None, lower: bool) -> Any:
    """A Python integer beyond the dtype's range holds nothing back."""
    if not (a.dtype in INTEGERS and is_plain(bound) and plain_type(bound) is int):
        return bound
    limits = np.iinfo(a.dtype)
    inner, end = (max, limits.min) if lower else (min, limits.max)
    return in_python("clip", inner, bound, end)


@family.add("clip")
def clip(
    a: Tensor,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    out: Any = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Tensor:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise invalid_program("clip is given one bound under two names; keep one.")
    low = _within_range(a, min if a_min is None else a_min, lower=True)
    high = _within_range(a, max if a_max is None else a_max, lower=False)
    bounds = [(op, x) for op, x in (("maximum", low), ("minimum", high)) if x is not None]
    result = converted(a, result_type([a, *(bound for _, bound in bounds)]))
    for name, bound in bounds:
        result = elementwise(name, result, bound)
    return _into(out, result)


def choose(condition: Operand, x: Operand, y: Operand) -> Tensor:
    return compute("where", as_mask(condition), x, y)


@family.add("isclose")
def isclose(
    a: Operand, b: Operand, rtol: Operand = 1e-05, atol: Operand = 1e-08, equal_nan: bool = False
) -> Tensor:
    if isinstance(b, Tensor) and not b.python_number:
        size = elementwise("abs", b := as_inexact(b))
    else:
        size = in_python("abs", abs, b := in_python("*", operator.mul, b, 1.0))
    allowed = binary(ast.Add, atol, binary(ast.Mult, rtol, size))
    near = elementwise("less_equal", elementwise("abs", elementwise("subtract", a, b)), allowed)
    near = elementwise("logical_and", near, elementwise("isfinite", b))
    close = elementwise("logical_or", near, elementwise("equal", a, b))
    if not equal_nan:
        return close
    both_nan = elementwise("logical_and", elementwise("isnan", a), elementwise("isnan", b))
    return elementwise("logical_or", close, both_nan)


@family.add("nan_to_num")
def nan_to_num(
    x: Tensor, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    if x.dtype == BOOL or x.dtype in INTEGERS:
        return converted(x, x.dtype)
    return compute("nan_to_num", x, nan=nan, posinf=posinf, neginf=neginf)
