"""The rules for comparisons, and for expressions that choose."""

import ast
import functools
from collections.abc import Callable, Sequence

from tensorwire.core.dtypes import FLOAT64
from tensorwire.frontend.loops import (
    containers,
    numbers,
    rounds,
    tables,
)
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.expressions import binary, is_tuple, operands_of
from tensorwire.frontend.loops.numbers import NAMES, truth
from tensorwire.frontend.loops.translator import Translator, translates
from tensorwire.frontend.loops.types import (
    NONE,
    PYTHON_BOOL,
    Static,
)
from tensorwire.frontend.loops.values import (
    Array,
    Either,
    Lazy,
    NotCompiledError,
    Number,
    Value,
    literal,
    options_of,
)
from tensorwire.frontend.python.values import operators
from tensorwire.ir.graph import Node


def _contains(t: Translator, items: Value, wanted: Value) -> Node:
    searchable = (*containers.TABLES, containers.VIEWS["keys"])
    if any(containers.is_a(each, *searchable) for each in options_of(items)):
        if isinstance(items, Either):
            return t.cases(items, lambda one: Number(PYTHON_BOOL, _contains(t, one, wanted))).node
        return tables.has(t, containers.behind(items), wanted)
    if None in numbers.dtypes_of(wanted) and not isinstance(wanted, Static):
        raise NotCompiledError("it looks for what is not a number")
    if isinstance(items, Array | Lazy):
        raise NotCompiledError("it searches an array with `in`")

    def matches(item: Value) -> Node:
        found = truth(t, compare(t, ast.Eq, item, wanted))
        if FLOAT64 in numbers.dtypes_of(wanted):
            # Python finds a NaN if it is the very object.
            t.fail_if(truth(t, compare(t, ast.NotEq, wanted, wanted)), RESTART)
        return found

    return rounds.search(t, lambda use: rounds.each_item(t, items, use), matches)


def _compare_tuples(
    t: Translator, op: type[ast.AST], left: Sequence[Value], right: Sequence[Value]
) -> Value:
    """The first items that differ decide."""
    if not (left and right):
        return compare(t, op, literal(len(left)), literal(len(right)))
    a, b = left[0], right[0]
    if any(isinstance(each, Array) for item in (a, b) for each in options_of(item)):
        raise NotCompiledError("it compares tuples that hold arrays")

    def decide() -> Value:
        if FLOAT64 in numbers.dtypes_of(a):
            # Within tuples, a NaN equals itself if it is the very object.
            t.fail_if(truth(t, compare(t, ast.NotEq, a, a)), RESTART)
        return literal(op is ast.NotEq) if op in (ast.Eq, ast.NotEq) else compare(t, op, a, b)

    are_equal = truth(t, compare(t, ast.Eq, a, b))
    return t.branch(are_equal, lambda: _compare_tuples(t, op, left[1:], right[1:]), decide)


def compare(t: Translator, op: type[ast.AST], a: Value, b: Value) -> Value:
    if op in (ast.In, ast.NotIn):
        found = _contains(t, b, a)
        return Number(PYTHON_BOOL, found if op is ast.In else t.negation(found))
    if op not in (ast.Is, ast.IsNot) and all(map(is_tuple, (*options_of(a), *options_of(b)))):
        return t.all_cases([a, b], lambda x, y: _compare_tuples(t, op, x.items, y.items))
    fixed, other = (a, b) if isinstance(a, Static) else (b, a)
    is_text = isinstance(fixed, Static) and isinstance(fixed.value, str)
    if op in (ast.Is, ast.IsNot):
        if fixed != NONE:
            raise NotCompiledError("it uses `is` with something other than None")
    elif not (op in (ast.Eq, ast.NotEq) and is_text):
        return binary(t, op, a, b)
    elif not all(
        each == NONE or isinstance(getattr(each, "value", 0), str) for each in options_of(other)
    ):
        raise NotCompiledError("it compares a string with something else")
    same = t.has_type(other, [fixed])
    return Number(PYTHON_BOOL, same if op in (ast.Is, ast.Eq) else t.negation(same))


@translates(ast.Compare)
def _comparison(t: Translator, node: ast.Compare) -> Value:
    def link(at: int, left: Value, right: Value) -> Value:
        if at + 1 == len(node.ops):
            return compare(t, type(node.ops[at]), left, right)
        result = compare(t, type(node.ops[at]), left, right := t.settled(right))

        def rest() -> Value:
            return link(at + 1, right, t.translate(node.comparators[at + 1]))

        return t.branch(truth(t, result), rest, lambda: result)

    first = node.left, node.comparators[0]
    return link(0, *(operands_of(t, *first) if len(node.ops) == 1 else t.operands(first)))


def _short_circuit(t: Translator, node: ast.BoolOp, evaluate: Callable[[ast.expr], Value]) -> Value:
    def from_operand(at: int) -> Value:
        value = evaluate(node.values[at])
        if at + 1 == len(node.values):
            return value
        arms = [lambda: from_operand(at + 1), lambda: value]
        return t.branch(truth(t, value), *(arms if isinstance(node.op, ast.And) else arms[::-1]))

    if len(node.values) > 32:
        raise NotCompiledError("it is too long")
    return from_operand(0)


@translates(ast.BoolOp)
def _boolean(t: Translator, node: ast.BoolOp) -> Value:
    return _short_circuit(t, node, t.value)


def condition(t: Translator, node: ast.expr) -> Node:
    """The truth of an expression, which has one type whatever types its parts have."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return t.negation(condition(t, node.operand))
    if isinstance(node, ast.BoolOp):
        return truth(
            t, _short_circuit(t, node, lambda each: Number(PYTHON_BOOL, condition(t, each)))
        )
    return truth(t, t.translate(node))


@translates(ast.IfExp)
def _choice(t: Translator, node: ast.IfExp) -> Value:
    test = condition(t, node.test)
    return t.branch(test, lambda: t.translate(node.body), lambda: t.translate(node.orelse))  # type: ignore[no-any-return]


@translates(ast.UnaryOp)
def _unary(t: Translator, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return Number(PYTHON_BOOL, condition(t, node))
    op, value = type(node.op), t.translate(node.operand)
    work = Work(functools.partial(operators.unary, op), [value])
    return numbers.unary(t, NAMES[op], value, work)
