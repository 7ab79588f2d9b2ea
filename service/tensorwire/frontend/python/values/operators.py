"""Who carries out an operator: a rule for two plain values, a program's class, or the host."""

import ast
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tensorwire.frontend.python.exceptions import ask, failure
from tensorwire.frontend.python.host import Operator
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.instances import Class, Instance, unwrap
from tensorwire.frontend.python.values.objects import (
    COMPARABLES,
    NUMBERS,
    Alias,
    Method,
    Missing,
    is_foreign,
    type_name,
)

Rule = Callable[[Any, Any], Any]


class Spelling(NamedTuple):
    symbol: str
    function: Callable[..., Any]
    method: str
    # The method of the right operand.
    reflected: str


def _arithmetic(symbol: str, name: str) -> Spelling:
    return Spelling(symbol, getattr(operator, f"__{name}__"), f"__{name}__", f"__r{name}__")


ARITHMETIC: dict[Operator, Spelling] = {
    ast.Add: _arithmetic("+", "add"),
    ast.Sub: _arithmetic("-", "sub"),
    ast.Mult: _arithmetic("*", "mul"),
    ast.Div: _arithmetic("/", "truediv"),
    ast.FloorDiv: _arithmetic("//", "floordiv"),
    ast.Mod: _arithmetic("%", "mod"),
    ast.Pow: _arithmetic("**", "pow"),
    ast.MatMult: _arithmetic("@", "matmul"),
    ast.BitAnd: _arithmetic("&", "and"),
    ast.BitOr: _arithmetic("|", "or"),
    ast.BitXor: _arithmetic("^", "xor"),
    ast.LShift: _arithmetic("<<", "lshift"),
    ast.RShift: _arithmetic(">>", "rshift"),
}
COMPARISONS: dict[Operator, Spelling] = {
    ast.Eq: Spelling("==", operator.eq, "__eq__", "__eq__"),
    ast.NotEq: Spelling("!=", operator.ne, "__ne__", "__ne__"),
    ast.Lt: Spelling("<", operator.lt, "__lt__", "__gt__"),
    ast.LtE: Spelling("<=", operator.le, "__le__", "__ge__"),
    ast.Gt: Spelling(">", operator.gt, "__gt__", "__lt__"),
    ast.GtE: Spelling(">=", operator.ge, "__ge__", "__le__"),
}
UNARY: dict[Operator, Spelling] = {
    ast.USub: Spelling("-", operator.neg, "__neg__", ""),
    ast.UAdd: Spelling("+", operator.pos, "__pos__", ""),
    ast.Invert: Spelling("~", lambda number: ~+number, "__invert__", ""),
}
BINARY = ARITHMETIC | COMPARISONS

# By operator and exact types. A right type of `object` stands for any.
RULES: dict[tuple[Operator, type, type], Rule] = {}
IN_PLACE_RULES: dict[tuple[Operator, type, type], Rule] = {}
# For two values of which one is foreign, where the host need not be asked.
HOST_RULES: dict[tuple[Operator, type, type], Rule] = {}
UNARY_RULES: dict[tuple[Operator, type], Callable[[Any], Any]] = {}


def add_rule(
    op: Operator, lefts: Iterable[type], rights: Iterable[type], rule: Rule, in_place: bool = False
) -> None:
    table = IN_PLACE_RULES if in_place else RULES
    table.update({(op, left, right): rule for left in lefts for right in rights})


def in_place_method(op: Operator) -> str:
    return "__i" + ARITHMETIC[op].method[2:]


def by_rule(op: Operator, left: Any, right: Any, in_place: bool = False) -> Any:
    """What the left type's own method gives, which may be `NotImplemented`."""
    table = IN_PLACE_RULES if in_place else RULES
    if rule := table.get((op, type(left), type(unwrap(right)))):
        return rule(left, unwrap(right))
    rule = table.get((op, type(left), object))
    return rule(left, right) if rule else NotImplemented


def _by_method(receiver: Any, name: str, other: Any) -> Any:
    if isinstance(receiver, Instance) and receiver.has(name):
        return receiver.special(name, other)
    return NotImplemented


def _by_classes(op: Operator, left: Any, right: Any) -> Any:
    spelling = BINARY[op]
    attempts = [(left, spelling.method, right), (right, spelling.reflected, left)]
    if isinstance(left, Instance) and isinstance(right, Instance):
        if left.cls is right.cls:
            attempts = attempts if op in COMPARISONS else attempts[:1]
        elif left.cls in right.cls.mro:
            # A subclass goes first if it has something of its own to say.
            methods = [each.cls.merged.get(spelling.reflected) for each in (left, right)]
            if op in COMPARISONS or methods[0] is not methods[1]:
                attempts.reverse()
    for attempt in attempts:
        if (result := _by_method(*attempt)) is not NotImplemented:
            return result
    return NotImplemented


def _is_type(value: Any) -> bool:
    return isinstance(value, type | Class | Alias | Missing)


def union_of(*classes: Any) -> Alias:
    return Alias(*(type(None) if each is None else each for each in classes))


def _by_others(op: Operator, left: Any, right: Any) -> Any:
    if op is ast.BitOr and (_is_type(left) or _is_type(right)):
        return union_of(left, right)
    for each in (left, right):
        if isinstance(each, Missing):
            raise each.refusal()
    if is_foreign(left) or is_foreign(right):
        return ask(current().host.binary, op, left, right)
    return by_rule(op, left, right) if isinstance(right, Instance) else NotImplemented


def binary(op: Operator, left: Any, right: Any) -> Any:
    """Arithmetic, or a comparison other than `is` and `in`."""
    key = op, type(left), type(right)
    if rule := RULES.get(key) or HOST_RULES.get(key) or RULES.get((op, type(left), object)):
        return rule(left, right)
    result = NotImplemented
    if isinstance(left, Instance) or isinstance(right, Instance):
        node = current().node
        result = _by_classes(op, left, right)
        current().node = node
    if result is NotImplemented:
        result = _by_others(op, left, right)
    if result is not NotImplemented:
        return result
    if op in (ast.Eq, ast.NotEq):
        return (left is right or (type(left) is Method and left == right)) == (op is ast.Eq)
    symbol, kinds = BINARY[op].symbol, f"'{type_name(left)}' and '{type_name(right)}'"
    if op in COMPARISONS:
        raise failure(TypeError, f"'{symbol}' not supported between instances of {kinds}")
    raise failure(TypeError, f"unsupported operand type(s) for {symbol}: {kinds}")


def in_place(op: Operator, target: Any, value: Any) -> Any:
    """What the target is bound to after `target += value`."""
    if type(target) in NUMBERS and type(value) in NUMBERS:
        return RULES[op, type(target), type(value)](target, value)
    if type(target) in COMPARABLES and type(value) in COMPARABLES:
        return binary(op, target, value)
    result = NotImplemented
    if isinstance(target, Instance):
        result = _by_method(target, in_place_method(op), value)
    elif is_foreign(target) or (is_foreign(value) and type(target) not in (str, bytes)):
        reflects = isinstance(value, Instance) and value.payload is not unwrap(value)
        if not (reflects and value.has(ARITHMETIC[op].reflected)):
            result = ask(current().host.in_place, op, target, value)
    if result is NotImplemented and type(target) not in NUMBERS:
        result = by_rule(op, target, value, in_place=True)
    return binary(op, target, value) if result is NotImplemented else result


def unary(op: Operator, value: Any) -> Any:
    if rule := UNARY_RULES.get((op, type(value))):
        return rule(value)
    if isinstance(value, Instance) and value.has(UNARY[op].method):
        return value.special(UNARY[op].method)
    if is_foreign(value):
        return ask(current().host.unary, op, value)
    raise failure(TypeError, f"bad operand type for unary {UNARY[op].symbol}: '{type_name(value)}'")


def identical(left: Any, right: Any) -> bool:
    if left is right or left is None or right is None:
        return left is right
    unsettled = [type(each) is bool or is_foreign(each) for each in (left, right)]
    if all(unsettled) and (type(left) is not bool or type(right) is not bool):
        return bool(ask(current().host.identical, left, right))
    return False
