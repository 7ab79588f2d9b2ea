"""Real NumPy scalars, which an eager run gives a program, and short cuts for their arithmetic.

A short cut takes only cases in which NumPy's scalar gives a kernel's very bits. For any other it
gives None, and the operation takes the usual way, which also words every error.
"""

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    UINT64,
    DType,
    is_complex,
    is_text,
    real_dtype,
)
from tensorwire.errors import TensorwireError
from tensorwire.frontend.python.values.objects import COMPARABLES
from tensorwire.frontend.python.values.operators import HOST_RULES
from tensorwire.ops.promotion.rules import PYTHON_DTYPES, WEAK_TYPES, Weak, common_dtype


def _as_numpys_own(number: Any) -> str:
    return repr(number.dtype.type(number))


class LooseInt(np.int64):
    """An element of a list that came with no dtype. Beside a narrower dtype it takes that."""

    __repr__ = _as_numpys_own


class LooseUnsigned(np.uint64):
    __repr__ = _as_numpys_own


class LooseFloat(np.float64):
    pass


class LooseComplex(np.complex128):
    pass


_LOOSE: dict[type, type] = {
    np.int64: LooseInt,
    np.uint64: LooseUnsigned,
    np.float64: LooseFloat,
    np.complex128: LooseComplex,
}
LOOSE_TYPES = tuple(_LOOSE.values())
_WEAK = WEAK_TYPES | {loose: Weak(np.dtype(kind)) for kind, loose in _LOOSE.items()}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_WHOLE_TYPES = (int, np.integer)
_REAL_TYPES = (*_WHOLE_TYPES, float, np.float32)
# The commonest. They compare with each other, and with Python's numbers, by no rule of ours.
WIDE_TYPES = frozenset({np.int64, np.float64, LooseInt, LooseFloat})
FLOAT_TYPES = frozenset({np.float32, np.float64, LooseFloat})
_LIKE_FLOATS = ({np.float32}, {np.float64}, {np.float64, float})
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
_ON_FLOATS = _ARITHMETIC | {ast.Div: operator.truediv}
_ON_INTEGERS = _ARITHMETIC | {
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
# float32 and float64 hold every integer up to this exactly.
_EXACT_INTEGER = 1 << 24
EXACT_IN_FLOAT64 = 1 << 53
# Python compares this many in about a millisecond.
_MOST_COMPARED = 1 << 15
_SMALLEST_FLOAT32, _LARGEST_FLOAT32 = 1e-37, 1e38

ShortCut = Callable[[Any, Any], Any]


def loose(element: Any) -> Any:
    kind = _LOOSE.get(type(element))
    return kind(element) if kind else element


def number_array(number: Any) -> Any:
    """A Python number in the dtype that NumPy gives it, or float64 for one past 64 bits."""
    dtype = PYTHON_DTYPES[type(number)]
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        dtype = UINT64 if 0 <= number < 2**64 else FLOAT64
    try:
        return np.array(number, dtype)
    except OverflowError:
        detail = "An integer is too large even for float64."
        raise TensorwireError("NUMERIC_OVERFLOW", detail) from None


def _is_ordinary(number: Any, dtype: DType) -> bool:
    """Whether a float dtype takes it with no special rule."""
    if isinstance(number, _WHOLE_TYPES):
        return -_EXACT_INTEGER <= int(number) <= _EXACT_INTEGER
    return dtype == FLOAT64 or not number or _SMALLEST_FLOAT32 < abs(number) < _LARGEST_FLOAT32


def _on_floats(function: ShortCut, dtype: DType) -> ShortCut:
    make, nan = dtype.type, dtype.type("nan")

    def short_cut(left: Any, right: Any) -> Any:
        if not (_is_ordinary(left, dtype) and _is_ordinary(right, dtype)):
            return None
        result = function(make(left), make(right))
        return result if result == result else nan

    return short_cut


def _on_like_floats(function: ShortCut, dtype: DType) -> ShortCut:
    """For operands that need neither checking nor converting."""
    nan = dtype.type("nan")

    def short_cut(left: Any, right: Any) -> Any:
        result = function(left, right)
        return result if result == result else nan

    return short_cut


def _on_integers(function: ShortCut, dtype: DType) -> ShortCut:
    make, least, most = dtype.type, np.iinfo(dtype).min, np.iinfo(dtype).max

    def short_cut(left: Any, right: Any) -> Any:
        left, right = int(left), int(right)
        if not (least <= left <= most and least <= right <= most):
            return None
        try:
            result = function(left, right)
        except ZeroDivisionError:
            return None
        return make(result) if least <= result <= most else None

    return short_cut


def _comparing_integers(function: ShortCut) -> ShortCut:
    return lambda left, right: np.True_ if function(int(left), int(right)) else np.False_


@functools.cache
def short_cut(op: type, left: type, right: type) -> ShortCut | None:
    """For operands of these types."""
    if not all(kind in _WEAK or issubclass(kind, np.number) for kind in (left, right)):
        return None
    dtype = common_dtype(frozenset(_WEAK.get(kind) or np.dtype(kind) for kind in (left, right)))
    if dtype in (FLOAT32, FLOAT64):
        function = _ON_FLOATS.get(op) or _COMPARISONS.get(op)
        on_floats = _on_like_floats if {left, right} in _LIKE_FLOATS else _on_floats
        return function and on_floats(function, dtype)
    if dtype in INTEGERS and op in _COMPARISONS:
        return _comparing_integers(_COMPARISONS[op])
    if dtype in INTEGERS and op in _ON_INTEGERS:
        return _on_integers(_ON_INTEGERS[op], dtype)
    return _on_floats(operator.truediv, FLOAT64) if dtype == INT64 and op is ast.Div else None


def tell_interpreter(as_rule: Callable[[type, ShortCut], ShortCut]) -> None:
    """Let it take the commonest scalars as it does Python's numbers, without asking the host."""
    COMPARABLES.update(WIDE_TYPES)
    own = (*WIDE_TYPES, np.float32)
    for left, right in itertools.product((*own, int, float), repeat=2):
        for op in _COMPARISONS | _ON_FLOATS | _ON_INTEGERS if left in own or right in own else ():
            if quick := short_cut(op, left, right):
                HOST_RULES[op, left, right] = as_rule(op, quick)


def extreme(name: str, items: Sequence[Any]) -> Any:
    """Python's `max` or `min`, in the promoted dtype that the first pair gives to all the rest."""
    if not 2 <= len(items) <= _MOST_COMPARED or WIDE_TYPES.isdisjoint(map(type, items[:2])):
        return None
    if not (kinds := set(map(type, items))) <= WIDE_TYPES | {int, float}:
        return None
    if int in kinds and any(type(x) is int and abs(x) > EXACT_IN_FLOAT64 for x in items):
        return None
    has_floats = any(issubclass(kind, float) for kind in kinds)
    return (np.float64 if has_floats else np.int64)(max(items) if name == "max" else min(items))


def goes_straight_into(value: Any, dtype: DType) -> bool:
    """Whether NumPy's own assignment of a number does just what ours would."""
    kind = type(value)
    if kind is dtype.type or kind is bool or kind is np.bool_:
        return not is_text(dtype)
    if is_complex(dtype):
        parts = (value.real, value.imag) if isinstance(value, complex) else (value,)
        return all(goes_straight_into(part, real_dtype(dtype)) for part in parts)
    if dtype in (FLOAT32, FLOAT64):
        return isinstance(value, _REAL_TYPES) and _is_ordinary(value, dtype)
    return isinstance(value, _WHOLE_TYPES) and dtype in INTEGERS and 0 <= int(value) <= _most(dtype)


@functools.cache
def _most(dtype: DType) -> int:
    return int(np.iinfo(dtype).max)
