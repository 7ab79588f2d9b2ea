"""Making dicts, sets and deques, and calling their methods."""

import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.loops import lists, numbers, rounds, tables
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.containers import DICTS, ENTRIES, FACTORY, VIEWS, is_a
from tensorwire.frontend.loops.expressions import binary, is_tuple
from tensorwire.frontend.loops.translator import Translator, translates
from tensorwire.frontend.loops.types import NONE, Object, Static
from tensorwire.frontend.loops.values import (
    NotCompiledError,
    Tuple,
    Value,
    constant,
    literal,
    tuple_of,
)
from tensorwire.frontend.python.values.containers import Counter, DefaultDict, Deque
from tensorwire.frontend.python.values.items import delete_item
from tensorwire.ir.graph import Node
from tensorwire.ir.tables import NoteChange


def _method(name: str) -> Callable[..., Any]:
    return lambda holder, *args: python.call(python.get_attribute(holder, name), args)


def _items_to_change(t: Translator, queue: Any) -> Any:
    t.add(NoteChange(), [queue.items[0].node])
    return queue.items[0]


def _take_in(t: Translator, container: Tuple, item: Value) -> None:
    """One of the items that `update`, `extend` or the class itself is given."""
    kind, item = container.type.kind, t.settled(item)
    if kind is Deque:
        lists.append(t, _items_to_change(t, container), item)
    elif kind is set:
        tables.put(t, container, item)
    elif kind is Counter:
        count = tables.get(t, container, item)
        tables.put(t, container, item, binary(t, ast.Add, count, literal(1)))
    elif is_tuple(item) and len(item.items) == 2:
        tables.put(t, container, *item.items)
    else:
        raise NotCompiledError("it fills a dict from what are no pairs")


def _take_all(t: Translator, container: Tuple, source: Value) -> None:
    kind = container.type.kind

    def from_one(items: Value) -> None:
        if (kind is set and is_a(items, set)) or (kind is Counter and is_a(items, *DICTS)):
            # Python sizes the set beforehand, which changes its order, and adds up the counts.
            raise NotCompiledError("it merges sets or counts")
        if kind in DICTS and is_a(items, *DICTS):
            items = tuple_of([items], VIEWS["items"])
        rounds.each_item(t, items, functools.partial(_take_in, t, container))

    t.cases(source, from_one)


def _copy_of(t: Translator, table: Any) -> Tuple:
    """A plain dict. It takes the lists whole, with no hashing, unless entries have been removed."""
    parts = table.items[:FACTORY]
    copy: Any = tuple_of([lists.new_like(t, each) for each in parts], dict)
    tables.clear(t, copy)

    def take_lists() -> None:
        for at, (target, source) in enumerate(zip(copy.items, parts, strict=True)):
            width = tables.width_of(t, table) if at == ENTRIES else 0
            lists.fill(t, target, source, constant(0), numbers.length_of(t, source), width)

    is_whole = t.plain("equal", numbers.size_of(t, table), numbers.length_of(t, parts[ENTRIES]))
    t.branch(is_whole, take_lists, lambda: _take_all(t, copy, table))
    return copy  # type: ignore[no-any-return]


def construct(t: Translator, kind: type, node: ast.Call) -> Value:
    if node.keywords or len(node.args) > 1:
        raise NotCompiledError("it makes a dict, a set or a deque in this way")
    source = node.args[0] if node.args else None
    if kind is DefaultDict:
        factory = t.value(source) if source else NONE
        is_class = isinstance(factory, Static) and isinstance(factory.value, type)
        is_function = isinstance(factory, Object) and isinstance(factory.kind, ast.AST)
        if not (is_class or is_function or factory == NONE):
            raise NotCompiledError("it makes a `defaultdict` with this factory")
        return tables.new(t, kind, t.key(node), factory)
    items = t.value(source) if source and not rounds.is_iterator(t, source) else None
    if kind is dict and items and is_a(items, *DICTS):
        return _copy_of(t, items)
    made = tables.new(t, kind, t.key(node))
    if items:
        _take_all(t, made, items)
    elif source:
        rounds.visit_expression(t, source, functools.partial(_take_in, t, made))
    return made


@translates(ast.Dict)
def _dict(t: Translator, node: ast.Dict) -> Value:
    pairs: list[Any] = [each for pair in zip(node.keys, node.values, strict=True) for each in pair]
    if None in pairs:
        raise NotCompiledError("it unpacks a dict with `**`")
    made, parts = tables.new(t, dict, t.key(node)), [*map(t.settled, t.operands(pairs))]
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        tables.put(t, made, key, value)
    return made


@translates(ast.Set)
def _set(t: Translator, node: ast.Set) -> Value:
    if len(node.elts) > 2 and all(isinstance(each, ast.Constant) for each in node.elts):
        raise NotCompiledError("it spells out a set of constants, which has an order of its own")
    made = tables.new(t, set, t.key(node))
    for item in t.operands(node.elts):
        _take_in(t, made, item)
    return made


@translates(ast.DictComp, ast.SetComp)
def _comprehension(t: Translator, node: ast.DictComp | ast.SetComp) -> Value:
    made = tables.new(t, dict if isinstance(node, ast.DictComp) else set, t.key(node))
    rounds.comprehend(t, node, functools.partial(_take_in, t, made))
    return made


def _remove(t: Translator, table: Tuple, key: Value, action: Any = None) -> None:
    """`action` raises the error for a missing key. Without one, that is none."""
    tables.look_up(
        t,
        table,
        key,
        functools.partial(tables.remove_at, t, table),
        lambda: action and t.fail(tables.on_missing(action, table, key)),
    )


@translates(ast.Delete)
def _delete(t: Translator, node: ast.Delete) -> None:
    def from_one(table: Value, key: Value) -> None:
        if not is_a(table, *DICTS):
            raise NotCompiledError("it deletes an item of what is no dict")
        _remove(t, table, key, None if is_a(table, Counter) else delete_item)

    for target in node.targets:
        if not isinstance(target, ast.Subscript):
            raise NotCompiledError("it deletes what is no item")
        holder, key = map(t.settled, t.operands([target.value, target.slice]))
        t.node = target
        t.cases(holder, functools.partial(from_one, key=key))


def _of_dict(t: Translator, table: Tuple, name: str, args: Sequence[Value]) -> Any:
    value_at = functools.partial(tables.value_at, t, table)
    default = args[1] if len(args) > 1 else NONE

    def take(position: Node) -> Value:
        value = value_at(position)
        tables.remove_at(t, table, position)
        return value

    def add_default() -> Value:
        tables.put(t, table, args[0], default)
        return default

    match name, args:
        case "keys" | "values" | "items", []:
            return tuple_of([table], VIEWS[name])
        case "get", [key] | [key, _]:
            return tables.look_up(t, table, key, value_at, lambda: default)
        case "setdefault", [key] | [key, _]:
            return tables.look_up(t, table, key, value_at, add_default)
        case "pop", [key, _]:
            return tables.look_up(t, table, key, take, lambda: default)
        case "pop", [key]:
            work = tables.on_missing(_method(name), table, key)
            return tables.look_up(t, table, key, take, lambda: t.fail(work))
        case "copy", [] if table.type.kind is dict:
            return _copy_of(t, table)
    return None


def _pop_from(t: Translator, queue: Tuple, name: str) -> Value:
    t.fail_if(t.negation(numbers.truth(t, queue)), Work(_method(name), [queue]))
    return lists.pop(t, _items_to_change(t, queue), literal(0) if name == "popleft" else None)


def call_method(t: Translator, holder: Tuple, name: str, args: Sequence[Value]) -> Value:
    kind, args = holder.type.kind, [*map(t.settled, args)]
    if kind in DICTS and (result := _of_dict(t, holder, name, args)):
        return result  # type: ignore[no-any-return]
    match "deque" if kind is Deque else "set" if kind is set else "dict", name, args:
        case ("set", "add", [item]) | ("deque", "append", [item]):
            _take_in(t, holder, item)
        case ("set" | "dict", "update", [items]) | ("deque", "extend", [items]):
            _take_all(t, holder, items)
        case "set", "discard" | "remove", [item]:
            _remove(t, holder, item, _method(name) if name == "remove" else None)
        case "set" | "dict", "clear", []:
            tables.clear(t, holder)
        case "deque", "clear", []:
            lists.resize(t, _items_to_change(t, holder), constant(0))
        case "deque", "pop" | "popleft", []:
            return _pop_from(t, holder, name)
        case _:
            raise NotCompiledError(f"it calls `{name[:48]}` of a dict, a set or a deque")
    return NONE
