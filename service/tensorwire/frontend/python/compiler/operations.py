"""Operators, items and attributes. Each closure does plain numbers and lists itself, for speed."""

import ast
import functools
from collections.abc import Callable
from typing import Any, TypeGuard

from tensorwire.frontend.python.compiler.builder import (
    CONDITIONS,
    Builder,
    Closure,
    Slots,
    compiles,
    truth,
    unbound,
)
from tensorwire.frontend.python.compiler.scopes import RUN
from tensorwire.frontend.python.host import Node, Operator
from tensorwire.frontend.python.source import operands_of
from tensorwire.frontend.python.values import operators
from tensorwire.frontend.python.values.arithmetic import LARGE, LARGE_BITS
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.comparison import REALS
from tensorwire.frontend.python.values.instances import Instance
from tensorwire.frontend.python.values.items import contains, get_item
from tensorwire.frontend.python.values.objects import ABSENT

Apply = Callable[[Any, Any], Any]
_INDEXED = frozenset({list, tuple, str})
_SIMPLE_KEYS = frozenset({int, str, float})
_NO_TYPES: frozenset[type] = frozenset()
# A longer sum is walked by a loop, since its tree is as deep as it is long.
_LONG_CHAIN = 8


def _general(node: Node, left: ast.expr, right: ast.expr, apply: Apply) -> Callable[..., Any]:
    def general(frame: Slots, first: Any, second: Any) -> Any:
        if first is ABSENT or second is ABSENT:
            raise unbound(frame, left if first is ABSENT else right)
        frame[RUN].node = node
        return apply(first, second)

    return general


def _is_cheap(op: Operator, right: ast.expr) -> bool:
    """Whether the operator on two bounded numbers can be done first, and checked afterwards."""
    if op is ast.Pow:
        exponent = right.value if isinstance(right, ast.Constant) else None
        return type(exponent) is float or exponent == 2
    return op is not ast.LShift


def arithmetic(builder: Builder, node: ast.BinOp | ast.AugAssign, into: int = 0) -> Closure:
    """With a slot to go `into`, it is a statement that stores the result there."""
    op, (left, right) = type(node.op), operands_of(node)
    (left_slot, left_of), (right_slot, right_of) = builder.operand(left), builder.operand(right)
    function = operators.ARITHMETIC[op].function if _is_cheap(op, right) else None
    apply = operators.in_place if isinstance(node, ast.AugAssign) else operators.binary
    general = _general(node, left, right, functools.partial(apply, op))

    def compute(frame: Slots) -> Any:
        first = frame[left_slot] if left_of is None else left_of(frame)
        second = frame[right_slot] if right_of is None else right_of(frame)
        kind, other = type(first), type(second)
        if (kind is float or kind is int) and (other is kind or other in REALS) and function:
            try:
                result = function(first, second)
            except Exception:
                # The general way raises it again, with its place.
                result = LARGE
            if type(result) is int and result.bit_length() > LARGE_BITS:
                result = general(frame, first, second)
        else:
            result = general(frame, first, second)
        if not into:
            return result
        frame[into] = result
        return None

    return compute


def is_short(node: ast.expr) -> TypeGuard[ast.BinOp]:
    """Whether it is arithmetic that `arithmetic` may compile."""
    return isinstance(node, ast.BinOp) and len(_chain_of(node)) < _LONG_CHAIN


def _chain_of(node: ast.BinOp) -> list[ast.BinOp]:
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    return chain


@compiles(ast.BinOp)
def _binary(builder: Builder, node: ast.BinOp) -> Closure:
    if is_short(node):
        return arithmetic(builder, node)
    chain = _chain_of(node)
    start = builder.compile(chain[-1].left)
    links = [(link, type(link.op), builder.compile(link.right)) for link in reversed(chain)]

    def compute(frame: Slots) -> Any:
        value = start(frame)
        for link, op, right_of in links:
            right = right_of(frame)
            frame[RUN].node = link
            value = operators.binary(op, value, right)
        return value

    return compute


def _comparer(op: Operator) -> Apply:
    if op in (ast.Is, ast.IsNot):
        return lambda left, right: operators.identical(left, right) == (op is ast.Is)
    if op in (ast.In, ast.NotIn):
        return lambda item, holder: contains(holder, item) == (op is ast.In)
    return lambda left, right: operators.binary(op, left, right)


def _chained(builder: Builder, node: ast.Compare) -> Closure:
    start = builder.compile(node.left)
    links = [
        (operators.COMPARISONS.get(type(op)), _comparer(type(op)), builder.compile(right))
        for op, right in zip(node.ops, node.comparators, strict=True)
    ]

    def compare(frame: Slots) -> Any:
        left, result = start(frame), True
        for spelling, apply, right_of in links:
            if result is not True and not truth(frame, node, result):
                break
            right = right_of(frame)
            if spelling and type(left) in REALS and type(right) in REALS:
                result = spelling.function(left, right)
            else:
                frame[RUN].node = node
                result = apply(left, right)
            left = right
        return result

    return compare


def _comparison(builder: Builder, node: ast.Compare, as_condition: bool) -> Closure:
    if len(node.ops) > 1:
        chained = _chained(builder, node)
        return (lambda frame: truth(frame, node, chained(frame))) if as_condition else chained
    op, left, right = type(node.ops[0]), node.left, node.comparators[0]
    if op in (ast.Is, ast.IsNot) and isinstance(right, ast.Constant) and right.value is None:
        value_of, wanted = builder.compile(left), op is ast.Is
        return lambda frame: (value_of(frame) is None) is wanted
    (left_slot, left_of), (right_slot, right_of) = builder.operand(left), builder.operand(right)
    general = _general(node, left, right, _comparer(op))
    spelling = operators.COMPARISONS.get(op)
    plain, function = (REALS, spelling.function) if spelling else (_NO_TYPES, contains)

    def compare(frame: Slots) -> Any:
        first = frame[left_slot] if left_of is None else left_of(frame)
        second = frame[right_slot] if right_of is None else right_of(frame)
        kind = type(first)
        if kind in plain and (type(second) is kind or type(second) in plain):
            return function(first, second)
        result = general(frame, first, second)
        return bool(result) if as_condition else result

    return compare


@compiles(ast.Compare)
def _compare(builder: Builder, node: ast.Compare) -> Closure:
    return _comparison(builder, node, as_condition=False)


@compiles(ast.UnaryOp)
def _unary(builder: Builder, node: ast.UnaryOp) -> Closure:
    op = type(node.op)
    if op is ast.Not:
        holds = builder.condition(node.operand)
        return lambda frame: not holds(frame)
    if op is ast.USub and isinstance(node.operand, ast.Constant):
        number = node.operand.value
        if isinstance(number, int | float) and number < LARGE:
            negated = -number
            return lambda frame: negated
    value_of = builder.compile(node.operand)

    def compute(frame: Slots) -> Any:
        value = value_of(frame)
        frame[RUN].node = node
        return operators.unary(op, value)

    return compute


@compiles(ast.BoolOp)
def _either(builder: Builder, node: ast.BoolOp) -> Closure:
    *leading, (_, last) = [(each, builder.compile(each)) for each in node.values]
    stops_at = isinstance(node.op, ast.Or)

    def choose(frame: Slots) -> Any:
        for each, value_of in leading:
            value = value_of(frame)
            if bool(truth(frame, each, value)) is stops_at:
                return value
        return last(frame)

    return choose


def _either_holds(builder: Builder, node: ast.BoolOp) -> Closure:
    def joined(tests: list[Closure]) -> Closure:
        if len(tests) == 1:
            return tests[0]
        first, second = joined(tests[: len(tests) // 2]), joined(tests[len(tests) // 2 :])
        if isinstance(node.op, ast.Or):
            return lambda frame: first(frame) or second(frame)
        return lambda frame: first(frame) and second(frame)

    return joined([builder.condition(each) for each in node.values])


@compiles(ast.IfExp)
def _conditional(builder: Builder, node: ast.IfExp) -> Closure:
    holds = builder.condition(node.test)
    then, otherwise = builder.compile(node.body), builder.compile(node.orelse)
    return lambda frame: then(frame) if holds(frame) else otherwise(frame)


@compiles(ast.Subscript)
def _subscript(builder: Builder, node: ast.Subscript) -> Closure:
    holder_slot, holder_of = builder.operand(node.value)
    index_slot, index_of = builder.operand(node.slice)
    general = _general(node, node.value, node.slice, get_item)

    def look_up(frame: Slots) -> Any:
        holder = frame[holder_slot] if holder_of is None else holder_of(frame)
        index = frame[index_slot] if index_of is None else index_of(frame)
        kind = type(holder)
        if (type(index) is int and kind in _INDEXED) or (
            kind is dict and type(index) in _SIMPLE_KEYS
        ):
            try:
                return holder[index]
            except Exception:
                frame[RUN].node = node
                raise
        return general(frame, holder, index)

    return look_up


@compiles(ast.Attribute)
def _attribute(builder: Builder, node: ast.Attribute) -> Closure:
    (slot, holder_of), name = builder.operand(node.value), builder.private(node.attr)

    def look_up(frame: Slots) -> Any:
        holder = frame[slot] if holder_of is None else holder_of(frame)
        if type(holder) is Instance and name in holder.fields and name not in holder.cls.merged:
            return holder.fields[name]
        if holder is ABSENT:
            raise unbound(frame, node.value)
        frame[RUN].node = node
        return get_attribute(holder, name)

    return look_up


CONDITIONS[ast.Compare] = lambda builder, node: _comparison(builder, node, as_condition=True)
CONDITIONS[ast.BoolOp] = _either_holds
