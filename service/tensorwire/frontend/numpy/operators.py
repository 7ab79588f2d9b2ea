"""The operators where an operand is NumPy's. The interpreter has Python's own."""

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.dtypes import INTEGERS
from tensorwire.frontend import python
from tensorwire.frontend.numpy.arithmetic import elementwise, matmul
from tensorwire.frontend.numpy.classes import is_scalar_class
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    ArrayLike,
    as_dtype,
    as_integer,
    as_operand,
    as_tensor,
    comparands,
    names_a_dtype,
)
from tensorwire.frontend.numpy.deferred import in_python, is_plain, may_ask_type, plain_type
from tensorwire.frontend.numpy.indexing import check_in_place, update_in_place
from tensorwire.frontend.numpy.objects import NamedResults, Number
from tensorwire.frontend.numpy.promotion import cast, compute, is_text_tensor
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.numpy.text import beside_text
from tensorwire.ops.elementwise.table import COMPARISONS
from tensorwire.ops.promotion.rules import kind_rank


class _Operator(NamedTuple):
    symbol: str
    on_numbers: Callable[..., Any]
    op: str


_OPERATORS: dict[type[ast.AST], _Operator] = {
    ast.Add: _Operator("+", operator.add, "add"),
    ast.Sub: _Operator("-", operator.sub, "subtract"),
    ast.Mult: _Operator("*", operator.mul, "multiply"),
    ast.Div: _Operator("/", operator.truediv, "divide"),
    ast.FloorDiv: _Operator("//", operator.floordiv, "floor_divide"),
    ast.Mod: _Operator("%", operator.mod, "remainder"),
    ast.Pow: _Operator("**", operator.pow, "pow"),
    ast.MatMult: _Operator("@", operator.matmul, "matmul"),
    ast.BitAnd: _Operator("&", operator.and_, "bitwise_and"),
    ast.BitOr: _Operator("|", operator.or_, "bitwise_or"),
    ast.BitXor: _Operator("^", operator.xor, "bitwise_xor"),
    ast.LShift: _Operator("<<", operator.lshift, "bitwise_left_shift"),
    ast.RShift: _Operator(">>", operator.rshift, "bitwise_right_shift"),
    ast.Eq: _Operator("==", operator.eq, "equal"),
    ast.NotEq: _Operator("!=", operator.ne, "not_equal"),
    ast.Lt: _Operator("<", operator.lt, "less"),
    ast.LtE: _Operator("<=", operator.le, "less_equal"),
    ast.Gt: _Operator(">", operator.gt, "greater"),
    ast.GtE: _Operator(">=", operator.ge, "greater_equal"),
    ast.USub: _Operator("-", operator.neg, "negative"),
    ast.UAdd: _Operator("+", operator.pos, "positive"),
    ast.Invert: _Operator("~", lambda number: ~+number, "bitwise_invert"),
}
_ARRAY_LIKE = (Tensor, bool, int, float, complex, *SEQUENCES)


def _type_of_power(base: Any, exponent: Any) -> type | None:
    """A negative power of an integer is a float."""
    whole = all(issubclass(plain_type(each), int) for each in (base, exponent))
    asks = whole and isinstance(exponent, Tensor) and may_ask_type(exponent)
    return float if asks and binary(ast.Lt, exponent, 0) else None


def _on_tensors(known: _Operator, *values: Any) -> Any:
    if all(map(is_plain, values)):
        gives = _type_of_power(*values) if known.symbol == "**" else None
        return in_python(known.symbol, known.on_numbers, *values, gives=gives)
    if known.op in COMPARISONS:
        values = comparands(*values)
    return elementwise(known.op, *map(as_operand, values), is_operator=True)


def _repeats(items: Any, count: Any) -> bool:
    """A list times an integer scalar repeats the list, in NumPy too."""
    is_count = isinstance(count, Tensor) and count.scalar and count.dtype in INTEGERS
    return is_count and isinstance(items, list | tuple | str)


def _meets_text(tensor: Any, other: Any) -> bool:
    """One number beside a `str` is left to Python, for tests such as `bins == "auto"`."""
    if not isinstance(tensor, Tensor):
        return False
    if is_text_tensor(tensor):
        return isinstance(other, (*_ARRAY_LIKE, str))
    return isinstance(other, str) and bool(tensor.ndim or (tensor.untyped and not is_plain(tensor)))


def _with_pythons_own(kind: type[ast.AST], left: Any, right: Any) -> Any:
    """Where an operand is no array, number or list of them."""
    if kind in (ast.Eq, ast.NotEq):
        return _equals(left, right, kind is ast.Eq)
    is_ordering = _OPERATORS[kind].op in COMPARISONS
    if is_ordering and any(
        isinstance(x, np.dtype) and not is_scalar_class(x) for x in (left, right)
    ):
        return _OPERATORS[kind].on_numbers(as_dtype(left, "A dtype"), as_dtype(right, "A dtype"))
    return NotImplemented


def _equals(left: Any, right: Any, wanted: bool) -> Any:
    for one, other in ((left, right), (right, left)):
        if isinstance(one, np.dtype) and not is_scalar_class(one):
            return (names_a_dtype(other) and one == as_dtype(other, "A dtype")) == wanted
        if isinstance(one, Tensor) and one.ndim:
            # NumPy compares each element with the object.
            return compute("full", shape=one.shape, fill_value=not wanted, dtype="bool")
    return are_identical(left, right) == wanted


def binary(kind: type[ast.AST], left: Any, right: Any) -> Any:
    """Arithmetic or a comparison. It gives `NotImplemented` as Python's methods do."""
    known = _OPERATORS[kind]
    left, right = (x.as_array() if isinstance(x, ArrayLike) else x for x in (left, right))
    if not (isinstance(left, Tensor) or isinstance(right, Tensor)):
        if isinstance(left, NamedResults) or isinstance(right, NamedResults):
            plain = (tuple(x) if isinstance(x, NamedResults) else x for x in (left, right))
            return python.binary(kind, *plain)
        if isinstance(left, Number) and isinstance(right, Number):
            return python.binary(kind, left, right)
        return _with_pythons_own(kind, left, right)
    for items, count in ((left, right), (right, left)):
        if kind is ast.Mult and _repeats(items, count):
            return python.binary(kind, items, as_integer(count, "A list's factor"))
    if _meets_text(left, right) or _meets_text(right, left):
        return elementwise(known.op, *(as_tensor(beside_text(each)) for each in (left, right)))
    if not (isinstance(left, _ARRAY_LIKE) and isinstance(right, _ARRAY_LIKE)):
        return _with_pythons_own(kind, left, right)
    if any(map(is_plain, (left, right))) and any(isinstance(x, SEQUENCES) for x in (left, right)):
        return _with_pythons_own(kind, left, right)
    if kind is ast.MatMult:
        return matmul(as_tensor(left), as_tensor(right))
    return _on_tensors(known, left, right)


def in_place(kind: type[ast.AST], target: Tensor, value: Any) -> Any:
    """`target += value`. Returns what the target's name is then bound to."""
    result = binary(kind, target, value)
    if target.scalar or not isinstance(result, Tensor):
        return result
    if target.rebinds:
        return _rebound(target, result)
    update_in_place(target, result)
    return target


def _rebound(target: Tensor, result: Tensor) -> Tensor:
    """A new tensor, which keeps the dtype wherever an array that is changed in place would."""
    session().rebound.setdefault(target.cell, session().tracer.origin)
    if result.ndim:
        return result
    keeps_dtype = kind_rank(result.dtype) <= kind_rank(target.dtype)
    return target.copied_to(cast(result, target.dtype if keeps_dtype else result.dtype), True)


def updated_part(kind: type[ast.AST], part: Tensor, value: Any) -> Any:
    """What `x[index] += value` assigns. It is written then, and not through the view too."""
    result = binary(kind, part, value)
    if result is NotImplemented:
        return python.binary(kind, part, value)
    if not part.scalar:
        check_in_place(part, result)
    return result


def unary(kind: type[ast.AST], value: Any) -> Any:
    if not isinstance(value, Tensor):
        raise python.failure(TypeError, f"bad operand type for unary {_OPERATORS[kind].symbol}")
    return _on_tensors(_OPERATORS[kind], value)


def are_identical(left: Any, right: Any) -> bool:
    if all(is_plain(each) and plain_type(each) is bool for each in (left, right)):
        return bool(left) == bool(right)
    if isinstance(left, np.dtype) and isinstance(right, np.dtype):
        return bool(left == right) and is_scalar_class(left) == is_scalar_class(right)
    return left is right


# By the names of their special methods, such as `__add__`.
BY_METHOD = {
    f"__{known.on_numbers.__name__.rstrip('_')}__": kind
    for kind, known in _OPERATORS.items()
    if kind is not ast.Invert
} | {"__invert__": ast.Invert}
