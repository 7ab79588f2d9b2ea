"""Names, constants, displays and f-strings.

A result that is half made is kept in a variable, where a census of memory finds it.
"""

import ast
from collections.abc import Sequence
from typing import Any

from tensorwire.frontend.python.compiler.builder import (
    Builder,
    Closure,
    Slots,
    compiles,
    is_small,
    refusing,
    unbound,
)
from tensorwire.frontend.python.compiler.scopes import RUN
from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.host import Node
from tensorwire.frontend.python.run import POINTER_BYTES, SMALL_BYTES
from tensorwire.frontend.python.values import sets, text
from tensorwire.frontend.python.values.arithmetic import bounded
from tensorwire.frontend.python.values.items import is_mapping, make_slice, pairs_of, set_item
from tensorwire.frontend.python.values.iteration import extend
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    type_name,
)


@compiles(ast.Name)
def _name(builder: Builder, node: ast.Name) -> Closure:
    return builder.load(node)


@compiles(ast.Constant)
def _constant(builder: Builder, node: ast.Constant) -> Closure:
    value = node.value
    if is_small(value):
        return lambda frame: value

    def large(frame: Slots) -> Any:
        frame[RUN].node = node
        return bounded(value)

    return large


@compiles(ast.NamedExpr)
def _named(builder: Builder, node: ast.NamedExpr) -> Closure:
    value_of, store = builder.compile(node.value), builder.store(node.target.id)

    def assign(frame: Slots) -> Any:
        store(frame, value := value_of(frame))
        return value

    return assign


@compiles(ast.Yield, ast.YieldFrom)
def _stray_yield(builder: Builder, node: ast.expr) -> Closure:
    return refusing(node, "`yield` cannot stand here; give it a line of its own in a function.")


def _few_items(builder: Builder, nodes: Sequence[ast.expr]) -> Closure:
    first_slot, first_of = builder.operand(nodes[0])

    def one(frame: Slots) -> list[Any]:
        first = frame[first_slot] if first_of is None else first_of(frame)
        if first is ABSENT:
            raise unbound(frame, nodes[0])
        return [first]

    if len(nodes) == 1:
        return one
    second_slot, second_of = builder.operand(nodes[1])

    def two(frame: Slots) -> list[Any]:
        first = frame[first_slot] if first_of is None else first_of(frame)
        second = frame[second_slot] if second_of is None else second_of(frame)
        if first is ABSENT or second is ABSENT:
            raise unbound(frame, nodes[first is not ABSENT])
        return [first, second]

    return two


def items_of(builder: Builder, nodes: Sequence[ast.expr]) -> Closure:
    """A closure that gives a new list of the values, with each `*` spread."""
    if len(nodes) in (1, 2) and not any(isinstance(node, ast.Starred) for node in nodes):
        return _few_items(builder, nodes)
    parts = [
        (node, builder.compile(node.value))
        if isinstance(node, ast.Starred)
        else (None, builder.compile(node))
        for node in nodes
    ]
    nbytes = len(parts) * POINTER_BYTES

    def gather(frame: Slots) -> list[Any]:
        items: list[Any] = []
        if nbytes >= SMALL_BYTES:
            frame[RUN].charge(nbytes)
        for starred, value_of in parts:
            value = value_of(frame)
            if starred:
                frame[RUN].node = starred
                extend(items, value)
            else:
                items.append(value)
        return items

    return gather


@compiles(ast.List)
def _list(builder: Builder, node: ast.List) -> Closure:
    return items_of(builder, node.elts)


@compiles(ast.Tuple)
def _tuple(builder: Builder, node: ast.Tuple) -> Closure:
    gather = items_of(builder, node.elts)
    return lambda frame: tuple(gather(frame))


@compiles(ast.Set)
def _set(builder: Builder, node: ast.Set) -> Closure:
    gather = items_of(builder, node.elts)
    # Python keeps these as a frozenset, which shows in their order.
    is_constant = len(node.elts) > 2 and all(isinstance(each, ast.Constant) for each in node.elts)

    def make(frame: Slots) -> Any:
        items = gather(frame)
        frame[RUN].node = node
        return sets.make_set(sets.make_frozen(items) if is_constant else items)

    return make


def pairs_to_spread(frame: Slots, node: Node, mapping: Any) -> Any:
    frame[RUN].node = node
    if not is_mapping(mapping):
        raise failure(TypeError, f"'{type_name(mapping)}' object is not a mapping")
    return pairs_of(mapping)


@compiles(ast.Dict)
def _dict(builder: Builder, node: ast.Dict) -> Closure:
    entries = [
        (key and builder.compile(key), builder.compile(value))
        for key, value in zip(node.keys, node.values, strict=True)
    ]

    def make(frame: Slots) -> Any:
        made: dict[Any, Any] = {}
        for key_of, value_of in entries:
            if key_of:
                key = key_of(frame)
                pairs = [(key, value_of(frame))]
            else:
                pairs = pairs_to_spread(frame, node, value_of(frame))
            frame[RUN].node = node
            for key, value in pairs:
                set_item(made, key, value)
        return made

    return make


@compiles(ast.Slice)
def _slice(builder: Builder, node: ast.Slice) -> Closure:
    absent = ast.copy_location(ast.Constant(None), node)
    gather = items_of(builder, [part or absent for part in (node.lower, node.upper, node.step)])
    return lambda frame: make_slice(*gather(frame))


@compiles(ast.JoinedStr)
def _joined(builder: Builder, node: ast.JoinedStr) -> Closure:
    gather = items_of(builder, node.values)
    return lambda frame: text.joined("", gather(frame))


@compiles(ast.FormattedValue)
def _formatted(builder: Builder, node: ast.FormattedValue) -> Closure:
    value_of = builder.compile(node.value)
    spec_of = node.format_spec and builder.compile(node.format_spec)
    convert = text.CONVERSIONS[chr(node.conversion)] if node.conversion > 0 else None

    def show(frame: Slots) -> Any:
        value = value_of(frame)
        spec = spec_of(frame) if spec_of else ""
        frame[RUN].node = node
        return text.formatted(convert(value) if convert else value, spec)

    return show
