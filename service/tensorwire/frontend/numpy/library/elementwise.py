"""Functions of each element, or each pair of elements."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core.dtypes import (
    BOOL,
    FLOAT64,
    INTEGERS,
    float_info,
    is_complex,
    is_float,
    is_text,
)
from tensorwire.frontend.numpy.arithmetic import as_mask, elementwise
from tensorwire.frontend.numpy.conversions import as_real, as_tensor, converted, typed
from tensorwire.frontend.numpy.deferred import in_python, is_plain, plain_type
from tensorwire.frontend.numpy.float_errors import check_float_errors
from tensorwire.frontend.numpy.indexing import write_out
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.registry import MODULES, Implementation
from tensorwire.frontend.numpy.library.ufuncs import add_ufunc, family, loop_dtypes
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.operators import binary
from tensorwire.frontend.numpy.promotion import cast, compute, in_c_order, result_type, step
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_result
from tensorwire.ops.elementwise.numpy_ufuncs import NumpyUfunc
from tensorwire.ops.promotion.rules import float_result
from tensorwire.ops.shapes.views import ComplexPart, Reinterpret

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


def _ufunc(names: str) -> Callable[[Implementation], Implementation]:
    """For a formula that takes tensors, and no Python numbers."""

    def register(formula: Implementation) -> Implementation:
        add_ufunc(names, lambda *operands: formula(*map(as_tensor, operands)))
        return formula

    return register


for _names in f"{_UNARY},{_BINARY}".split(","):
    _op = _names.split()[0]
    add_ufunc(_names, functools.partial(elementwise, _op), None if hasattr(np, _op) else np.cbrt)


def _in_numpys_loop(name: str, *operands: Operand) -> Any:
    real = getattr(np, name)
    if session().raises_float_errors:
        check_float_errors(name, operands)
    dtype = result_type(operands[:1] if name == "ldexp" else operands)
    dtype = dtype if name in ("bitwise_count", "gcd") else float_result(dtype)
    exponents = [as_tensor(each).dtype for each in operands[1:] if name == "ldexp"]
    dtypes = loop_dtypes(real, [*[dtype] * (real.nin - len(exponents)), *exponents])
    op = NumpyUfunc(ufunc=name, result_dtypes=tuple(each.name for each in dtypes[real.nin :]))
    inputs = map(new_result, map(cast, operands, dtypes))
    results = tuple(new_result(each, in_c_order(*operands)) for each in step(op, *inputs))
    return results if real.nout > 1 else results[0]


for _op in "bitwise_count float_power frexp heaviside ldexp logaddexp2 modf spacing".split():  # noqa: SIM905
    add_ufunc(_op, functools.partial(_in_numpys_loop, _op))


def _gcd(x1: Operand, x2: Operand) -> Tensor:
    # It is negative only where it has wrapped, which `abs` refuses.
    return elementwise("abs", _in_numpys_loop("gcd", x1, x2))


def _lcm(x1: Operand, x2: Operand) -> Tensor:
    share = elementwise("floor_divide", x1, elementwise("maximum", _gcd(x1, x2), 1))
    return elementwise("abs", elementwise("multiply", share, x2))


add_ufunc("gcd", _gcd)
add_ufunc("lcm", _lcm)


def as_inexact(x: Tensor) -> Tensor:
    return x if is_float(x.dtype) or is_complex(x.dtype) else converted(x, FLOAT64)


def _part(name: str, z: Tensor) -> Tensor:
    if z.untyped or not z.ndim:
        return z.view_or_copy(elementwise(name, z).value)
    return z.view_or_copy(step(ComplexPart(imaginary=name == "imag"), z)[0])


@family.add("real")
def real(x: Tensor, /) -> Tensor:
    return _part("real", x) if is_complex(x.dtype) else x


@family.add("imag")
def imag(x: Tensor, /) -> Tensor:
    if is_complex(x.dtype):
        return _part("imag", x)
    if is_text(x.dtype):
        raise invalid_program("Text has no imaginary part.")
    zeros = compute("full", shape=x.shape, fill_value=False, dtype="bool")
    zeros = converted(zeros, x.dtype)
    zeros.locked = True
    return zeros


@_ufunc("reciprocal")
def reciprocal(x: Tensor, /) -> Tensor:
    if x.dtype == BOOL or x.dtype in INTEGERS:
        raise invalid_program("NumPy's reciprocal of an integer drops the fraction; write 1 / x.")
    return elementwise("reciprocal", x)


@_ufunc("fabs")
def fabs(x: Tensor, /) -> Tensor:
    return elementwise("copysign", as_inexact(x), 1)


@_ufunc("rint")
def rint(x: Tensor, /) -> Tensor:
    return elementwise("round", as_inexact(x))


@family.add("angle")
def angle(z: Tensor, deg: bool = False) -> Tensor:
    radians = elementwise("atan2", imag(z), real(z))
    return rad2deg(radians) if deg else radians


@_ufunc("deg2rad radians")
def deg2rad(x: Tensor, /) -> Tensor:
    return elementwise("multiply", as_inexact(x), math.pi / 180)


@_ufunc("rad2deg degrees")
def rad2deg(x: Tensor, /) -> Tensor:
    return elementwise("multiply", as_inexact(x), 180 / math.pi)


def divide_with_remainder(x1: Operand, x2: Operand, /) -> tuple[Tensor, Tensor]:
    return elementwise("floor_divide", x1, x2), elementwise("remainder", x1, x2)


add_ufunc("divmod", divide_with_remainder)


@family.add("fix")
def fix(x: Tensor) -> Tensor:
    return elementwise("trunc", x)


def _add_infinity_test(name: str, infinity: float) -> None:
    @family.add(name)
    def is_infinity(x: Tensor) -> Tensor:
        if is_complex(x.dtype):
            raise raises(TypeError, f"{name} takes no complex numbers.")
        return elementwise("equal", as_inexact(x), infinity)


_add_infinity_test("isposinf", math.inf)
_add_infinity_test("isneginf", -math.inf)


@family.add("isreal")
def isreal(x: Tensor) -> Tensor:
    return elementwise("equal", imag(x), 0)


@family.add("iscomplex")
def iscomplex(x: Tensor) -> Tensor:
    return elementwise("not_equal", imag(x), 0)


@family.add("real_if_close")
def real_if_close(a: Tensor, tol: float = 100) -> Tensor:
    if not is_complex(a.dtype):
        return a
    limit = tol * float(np.finfo(a.dtype).eps) if tol > 1 else tol
    is_close = compute("all", elementwise("less", elementwise("abs", imag(a)), limit))
    return real(a) if is_close else a


@family.add("sinc")
def sinc(x: Tensor) -> Tensor:
    angles = elementwise("multiply", math.pi, typed(as_inexact(x)))
    ratios = elementwise(
        "sin", angles := choose(angles, angles, float_info(angles.dtype).eps.item())
    )
    return elementwise("divide", ratios, angles)


MOST_DECIMALS = 308


def decimal_scale(decimals: int) -> float:
    """NumPy multiplies out its power of ten, which past 1e22 may not be the nearest float."""
    return math.prod([10.0] * abs(decimals))


@family.add("round around")
def round_to(a: Tensor, decimals: int = 0) -> Tensor:
    if a.dtype in INTEGERS and decimals >= 0:
        return a.view_or_copy(typed(a).value) if a.ndim else typed(a)
    if not decimals:
        return rint(a)
    if abs(decimals) > MOST_DECIMALS:
        raise invalid_program(f"round's decimals must be from -{MOST_DECIMALS} to {MOST_DECIMALS}.")
    if is_complex(a.dtype):
        # Complex division rounds twice, and spreads one part's NaN to the other.
        parts = [round_to(elementwise(name, typed(a)), decimals) for name in ("real", "imag")]
        (joined,) = step(Reinterpret(dtype=a.dtype.name), compute("stack", *parts, axis=-1))
        return new_result(compute("reshape", new_result(joined), shape=a.shape).value, a.in_c_order)
    # NumPy's own method, which is not exact: 2.675 has no float, and rounds as its neighbour does.
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scale = decimal_scale(decimals)
    scaled = elementwise(there, as_inexact(a), scale)
    rounded = elementwise(back, elementwise("round", scaled), scale)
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
    **options: Any,
) -> Tensor:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise invalid_program("clip is given one bound under two names; keep one.")
    low = _within_range(a, min if a_min is None else a_min, lower=True)
    high = _within_range(a, max if a_max is None else a_max, lower=False)
    bounds = [(op, x) for op, x in (("maximum", low), ("minimum", high)) if x is not None]
    result = converted(a, result_type([a, *(bound for _, bound in bounds)]))
    for name, bound in bounds:
        result = elementwise(name, result, bound)
    if out is None and not options:
        return result
    # This changes no element, and takes every option of a ufunc.
    written: Tensor = MODULES["numpy"]["maximum"].call([result, result], options | {"out": out})
    return written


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
    x: Tensor,
    copy: bool | None = True,
    nan: Operand = 0.0,
    posinf: Operand | None = None,
    neginf: Operand | None = None,
) -> Tensor:
    if x.dtype == BOOL or x.dtype in INTEGERS:
        return converted(x, x.dtype) if copy else x
    fillers = {"nan": nan, "posinf": posinf, "neginf": neginf}
    if any(isinstance(each, Tensor) and each.ndim for each in fillers.values()):
        raise NotTakenError
    numbers = {key: as_real(each, key) for key, each in fillers.items() if each is not None}
    result = compute("nan_to_num", x, **numbers)
    return result if copy or x.scalar or not x.ndim else write_out(x, result)
