"""Python's lists, whose items are of any types that variables may have."""

from collections.abc import Sequence
from typing import Any

from tensorwire.core.dtypes import UINT64
from tensorwire.frontend import python
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.flow import Flow
from tensorwire.frontend.loops.numbers import as_integer, length_of
from tensorwire.frontend.loops.types import NONE, PYTHON_INT, Key, ListType
from tensorwire.frontend.loops.values import (
    List,
    NotCompiledError,
    Number,
    Tuple,
    Value,
    assemble,
    closures_in,
    constant,
    known,
    union_of,
    unknown_shape,
)
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.items import get_item, set_item
from tensorwire.ir import memory
from tensorwire.ir.control import LIST
from tensorwire.ir.graph import Node

_MOST_TYPES = 8


def _width(t: Flow, items: List) -> int:
    return max(1, t.types.offsets(t.types.items_of(items.type))[1])


def admit(t: Flow, items: List, types: Any) -> None:
    t.has_learnt |= t.types.admit(items.type, types)
    t.changed_lists.add(items.type)
    if len(t.types.items_of(items.type)) > _MOST_TYPES:
        raise NotCompiledError("a list holds too many types")


def new_list(t: Flow, family: Any, items: Sequence[Value] = ()) -> List:
    made = List(ListType(family), t.make(memory.NewList(), [], LIST))
    if items:
        resize(t, made, constant(len(items)))
    for position, item in enumerate(items):
        store(t, made, constant(position), item)
    return made


def resize(t: Flow, items: List, length: Node) -> None:
    t.changed_lists.add(items.type)
    t.add(memory.Resize(width=_width(t, items)), [items.node, length])


def load(t: Flow, items: List, position: Node) -> Value:
    """The position is in range."""
    if not (union := t.types.items_of(items.type)):
        t.fail()
    offsets, width = t.types.offsets(union)

    def part(key: Key) -> Node:
        op = memory.GetItem(width=width, offset=offsets[key])
        return t.make(op, [items.node, position], key[1], unknown_shape(key[2]))

    return assemble(t.types, union, part, items.type)


def store(t: Flow, items: List, position: Node, value: Value) -> None:
    value = t.settled(value)
    if closures_in(value):
        raise NotCompiledError("it keeps a function in a list or a dict")
    admit(t, items, union_of(value))
    offsets, width = t.types.offsets(t.types.items_of(items.type))

    def put(key: Key, node: Node) -> None:
        if key in offsets:
            t.add(memory.SetItem(width=width, offset=offsets[key]), [items.node, position, node])

    t.store(items.type, value, put)


def append(t: Flow, items: List, value: Value) -> None:
    length = length_of(t, items)
    resize(t, items, t.plain("add", length, 1))
    store(t, items, length, value)


def _move(t: Flow, target: List, to: Node, source: List, start: Node, count: Node) -> None:
    op = memory.MoveItems(width=_width(t, target))
    t.add(op, [target.node, to, source.node, start, count])


def _position(t: Flow, items: List, index: Value, work: Work) -> tuple[Node, Node]:
    """Counted from the start, and the list's length."""
    given, length = as_integer(t, index, takes_bool=True), length_of(t, items)
    position = t.select(t.plain("less", given, 0), t.plain("add", given, length), given)
    t.fail_if(t.plain("less_equal", t.convert(length, UINT64), t.convert(position, UINT64)), work)
    return position, length


def _clamped(t: Flow, bound: Value, length: Node) -> Node:
    given = as_integer(t, bound)
    from_end = t.plain("maximum", t.plain("add", given, length), 0)
    return t.select(t.plain("less", given, 0), from_end, t.plain("minimum", given, length))


def new_like(t: Flow, items: List) -> List:
    """An empty one of the same family, so that its items lie in the same way."""
    return List(items.type, t.make(memory.NewList(), [], LIST))


def fill(t: Flow, target: List, source: List, first: Node, count: Node, width: int = 0) -> None:
    """With some of another's items. A table's entries have no types, so they need a `width`."""
    width = width or _width(t, target)
    t.changed_lists.add(target.type)
    t.add(memory.Resize(width=width), [target.node, count])
    t.add(memory.MoveItems(width=width), [target.node, constant(0), source.node, first, count])


def copy_of(t: Flow, items: List, start: Value = NONE, stop: Value = NONE) -> List:
    length = length_of(t, items)
    first = constant(0) if start == NONE else _clamped(t, start, length)
    last = length if stop == NONE else _clamped(t, stop, length)
    count = t.plain("maximum", t.plain("subtract", last, first), 0)
    fill(t, copy := new_like(t, items), items, first, count)
    return copy


def get(t: Flow, items: List, index: Value, deque: Value | None = None) -> Value:
    """The items may be those of a deque, which an error then speaks of."""
    if isinstance(index, Tuple) and index.type.kind is slice and index.items[2] == NONE:
        return copy_of(t, items, *index.items[:2])
    return load(t, items, _position(t, items, index, Work(get_item, [deque or items, index]))[0])


def put(t: Flow, items: List, index: Value, value: Value) -> None:
    store(t, items, _position(t, items, index, Work(set_item, [items, index, NONE]))[0], value)


def _pop(items: list[Any], *index: Any) -> Any:
    return python.call(get_attribute(items, "pop"), index)


def pop(t: Flow, items: List, index: Value | None = None) -> Value:
    work = Work(_pop, [items] if index is None else [items, index])
    position, length = _position(t, items, index or Number(PYTHON_INT, constant(-1)), work)
    item, shorter = load(t, items, position), t.plain("subtract", length, 1)
    if index is not None and known(index) == 0:
        t.changed_lists.add(items.type)
        t.add(memory.DropFirst(width=_width(t, items)), [items.node])
        return item
    if index is not None:
        following = t.plain("add", position, 1)
        _move(t, items, position, items, following, t.plain("subtract", shorter, position))
    resize(t, items, shorter)
    return item


def insert(t: Flow, items: List, index: Value, value: Value) -> None:
    length = length_of(t, items)
    position = _clamped(t, index, length)
    resize(t, items, t.plain("add", length, 1))
    count = t.plain("subtract", length, position)
    _move(t, items, t.plain("add", position, 1), items, position, count)
    store(t, items, position, value)
