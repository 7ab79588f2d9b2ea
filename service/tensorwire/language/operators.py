"""The operators: Python's own on plain values, and NumPy's as soon as one operand is a tensor."""

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.dtypes import BOOL, INT64, INTEGERS
from tensorwire.language import constants
from tensorwire.language.arithmetic import elementwise, matmul
from tensorwire.language.conversions import (
    SEQUENCES,
    as_dtype,
    as_integer,
    as_operand,
    as_tensor,
    items_of,
    iterate,
    truth,
)
from tensorwire.language.indexing import update_in_place
from tensorwire.language.objects import Function, Number, Operand, describe
from tensorwire.language.promotion import cast
from tensorwire.language.refusals import invalid_program
from tensorwire.language.session import session
from tensorwire.language.tensors import Tensor, python_number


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
    ast.Invert: _Operator("~", operator.invert, "bitwise_invert"),
}
# What keeps two of Python's booleans boolean.
_LOGICAL = ("&", "|", "^")


def is_python_number(value: Any) -> bool:
    return value.python_number if isinstance(value, Tensor) else isinstance(value, Number)


def _on_tensors(known: _Operator, *values: Any) -> Tensor:
    operands = [*map(as_operand, values)]
    if not all(map(is_python_number, operands)):
        # NumPy's operator takes this shortcut, which shows in the dtype that booleans give.
        squares = known.symbol == "**" and type(operands[1]) is int and operands[1] == 2
        return elementwise("square", operands[0]) if squares else elementwise(known.op, *operands)
    if known.symbol not in _LOGICAL:
        operands = [*map(_counted, operands)]
    return python_number(elementwise(known.op, *operands).value)


def _counted(number: Operand) -> Operand:
    """In Python's arithmetic, True is 1."""
    if isinstance(number, Tensor):
        return python_number(cast(number, INT64)) if number.dtype == BOOL else number
    return +number


def _repeat_count(value: Any, other: Any) -> Any:
    """A list times an integer scalar repeats the list, in NumPy too."""
    counts = isinstance(value, Tensor) and value.scalar and value.dtype in INTEGERS
    return (
        as_integer(value, "A list's factor") if counts and isinstance(other, SEQUENCES) else value
    )


def binary(kind: type[ast.AST], left: Any, right: Any) -> Any:
    known = _OPERATORS[kind]
    if kind is ast.Mult:
        left, right = _repeat_count(left, right), _repeat_count(right, left)
    if not (isinstance(left, Tensor) or isinstance(right, Tensor)):
        return constants.fold(known.symbol, known.on_numbers, left, right)
    if kind is ast.MatMult:
        return matmul(as_tensor(left), as_tensor(right))
    return _on_tensors(known, left, right)


def in_place(kind: type[ast.AST], target: Any, value: Any) -> Any:
    """`target += value`. Returns what the target's name is then bound to."""
    if isinstance(target, list) and kind is ast.Add:
        target += items_of(value)
        return target
    result = binary(kind, target, value)
    if isinstance(target, Tensor) and not target.scalar:
        update_in_place(target, result)
    elif isinstance(target, list) and isinstance(result, list):
        target[:] = result
    else:
        return result
    return target


def unary(kind: type[ast.AST], value: Any) -> Any:
    if kind is ast.Not:
        return not truth(value)
    known = _OPERATORS[kind]
    if isinstance(value, Tensor):
        return _on_tensors(known, value)
    number = int(value) if isinstance(value, bool) else value
    return constants.on_numbers(known.symbol, known.on_numbers, number)


def _are_equal(left: Any, right: Any) -> bool:
    session().spend()
    if isinstance(left, Tensor) or isinstance(right, Tensor):
        return left is right or truth(compare(ast.Eq, left, right))
    for kind in (list, tuple):
        if isinstance(left, kind) and isinstance(right, kind):
            return len(left) == len(right) and all(map(_are_equal, left, right))
    for dtype, other in ((left, right), (right, left)):
        if isinstance(dtype, np.dtype):
            named = isinstance(other, np.dtype | str) or (
                isinstance(other, Function) and other.dtype
            )
            return bool(named) and dtype == as_dtype(other, "What a dtype is compared with")
    if isinstance(left, slice) and isinstance(right, slice):
        return _are_equal(*[(each.start, each.stop, each.step) for each in (left, right)])
    return bool(left == right)


def _are_identical(left: Any, right: Any) -> bool:
    if not any(each is None or each is ... for each in (left, right)):
        both_tensors = isinstance(left, Tensor) and isinstance(right, Tensor)
        if both_tensors or not (isinstance(left, bool) and isinstance(right, bool)):
            raise invalid_program("`is` compares only with None here; use == for values.")
    return left is right


def compare(kind: type[ast.AST], left: Any, right: Any) -> Any:
    if kind in (ast.Is, ast.IsNot):
        return _are_identical(left, right) == (kind is ast.Is)
    if kind in (ast.In, ast.NotIn):
        if isinstance(right, Tensor | str):
            raise invalid_program(
                f"`in` cannot search {describe(right)}; for tensors, use np.isin."
            )
        return any(_are_equal(left, item) for item in iterate(right)) == (kind is ast.In)
    known = _OPERATORS[kind]
    if isinstance(left, Tensor) or isinstance(right, Tensor):
        return _on_tensors(known, left, right)
    if kind in (ast.Eq, ast.NotEq):
        return _are_equal(left, right) == (kind is ast.Eq)
    return constants.fold(known.symbol, known.on_numbers, left, right)
