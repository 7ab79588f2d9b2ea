"""The operators: Python's own on plain values, and NumPy's as soon as one operand is a tensor."""

import ast
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.dtypes import INTEGERS
from tensorwire.frontend.numpy import constants
from tensorwire.frontend.numpy.arithmetic import elementwise, matmul
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    as_dtype,
    as_integer,
    as_operand,
    as_tensor,
    comparands,
    extend,
    iterate,
    truth,
)
from tensorwire.frontend.numpy.deferred import in_python, is_plain, may_ask_type, plain_type
from tensorwire.frontend.numpy.indexing import check_in_place, update_in_place
from tensorwire.frontend.numpy.objects import Function, describe
from tensorwire.frontend.numpy.promotion import cast, kind_rank
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ops.elementwise.table import COMPARISONS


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


def _type_of_power(base: Any, exponent: Any) -> type | None:
    """A negative power of an integer is a float."""
    whole = all(issubclass(plain_type(each), int) for each in (base, exponent))
    asks = whole and isinstance(exponent, Tensor) and may_ask_type(exponent)
    return float if asks and truth(compare(ast.Lt, exponent, 0)) else None


def _on_tensors(known: _Operator, *values: Any) -> Any:
    if all(map(is_plain, values)):
        gives = _type_of_power(*values) if known.symbol == "**" else None
        return in_python(known.symbol, known.on_numbers, *values, gives=gives)
    if any(map(is_plain, values)) and any(isinstance(each, SEQUENCES) for each in values):
        raise invalid_program(
            f"Python's `{known.symbol}` does not go through a list; write np.array([...])."
        )
    if known.op in COMPARISONS:
        values = comparands(*values)
    operands = [*map(as_operand, values)]
    # NumPy's operator takes this shortcut, which shows in the dtype that booleans give.
    squares = known.symbol == "**" and type(operands[1]) is int and operands[1] == 2
    return elementwise("square", operands[0]) if squares else elementwise(known.op, *operands)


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
    """`target += value`. Returns what the target's name is then bound to.

    A tensor does not extend a list: NumPy's `+` is asked first.
    """
    if isinstance(target, list) and kind is ast.Add and not isinstance(value, Tensor):
        extend(target, value)
        return target
    result = binary(kind, target, value)
    if isinstance(target, Tensor) and target.rebinds:
        return _rebound(target, result)
    if isinstance(target, Tensor) and not target.scalar:
        update_in_place(target, result)
    elif isinstance(target, list) and isinstance(result, list):
        session().changes += 1
        target[:] = result
    else:
        return result
    return target


def _rebound(target: Tensor, result: Tensor) -> Tensor:
    """A new tensor, which keeps the dtype wherever an array that is changed in place would."""
    session().rebound.setdefault(target, session().tracer.origin)
    if result.ndim:
        return result
    keeps_dtype = kind_rank(result.dtype) <= kind_rank(target.dtype)
    return target.copied_to(cast(result, target.dtype if keeps_dtype else result.dtype), True)


def updated_part(kind: type[ast.AST], part: Tensor, value: Any) -> Any:
    """What `x[index] += value` assigns. It is written then, and not through the view too."""
    result = binary(kind, part, value)
    if not part.scalar:
        check_in_place(part, result)
    return result


def unary(kind: type[ast.AST], value: Any) -> Any:
    if kind is ast.Not:
        return not truth(value)
    known = _OPERATORS[kind]
    if isinstance(value, Tensor):
        return _on_tensors(known, value)
    return constants.on_numbers(known.symbol, known.on_numbers, value)


def _are_equal(left: Any, right: Any) -> bool:
    session().note_choice(left, right)
    if isinstance(left, Tensor) or isinstance(right, Tensor):
        return truth(compare(ast.Eq, left, right))
    for kind in (list, tuple):
        if isinstance(left, kind) and isinstance(right, kind):
            return len(left) == len(right) and all(map(_are_same_item, left, right))
    for dtype, other in ((left, right), (right, left)):
        if isinstance(dtype, np.dtype):
            named = isinstance(other, np.dtype | str) or (
                isinstance(other, Function) and other.dtype
            )
            return bool(named) and dtype == as_dtype(other, "What a dtype is compared with")
    if isinstance(left, slice) and isinstance(right, slice):
        return _are_equal(*[(each.start, each.stop, each.step) for each in (left, right)])
    return bool(left == right)


def _are_same_item(left: Any, right: Any) -> bool:
    """Within a list, an object equals itself, even if it is NaN."""
    session().spend()
    return left is right or _are_equal(left, right)


def _are_identical(left: Any, right: Any) -> bool:
    if any(each is None or each is ... for each in (left, right)):
        return left is right
    if not all(is_plain(each) and plain_type(each) is bool for each in (left, right)):
        raise invalid_program("`is` compares only with None here; use == for values.")
    return truth(left) == truth(right)


def compare(kind: type[ast.AST], left: Any, right: Any) -> Any:
    if kind in (ast.Is, ast.IsNot):
        return _are_identical(left, right) == (kind is ast.Is)
    if kind in (ast.In, ast.NotIn):
        if isinstance(left, str) and isinstance(right, str):
            session().spend(len(right) // 64)
            return (left in right) == (kind is ast.In)
        if isinstance(right, Tensor | str):
            raise invalid_program(
                f"`in` cannot search {describe(right)}; for tensors, use np.isin."
            )
        return any(_are_same_item(left, item) for item in iterate(right)) == (kind is ast.In)
    known = _OPERATORS[kind]
    if isinstance(left, Tensor) or isinstance(right, Tensor):
        return _on_tensors(known, left, right)
    if kind in (ast.Eq, ast.NotEq):
        return _are_equal(left, right) == (kind is ast.Eq)
    return constants.fold(known.symbol, known.on_numbers, left, right)
