"""What dicts and sets do with one key."""

import ast
import functools
from collections.abc import Callable, Hashable
from typing import Any

from tensorwire.core.dtypes import FLOAT64, INT64
from tensorwire.frontend import python
from tensorwire.frontend.loops import lists, numbers
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.containers import (
    ENTRIES,
    FACTORY,
    INDEX,
    KEYS,
    VALUES,
    OpenTuple,
    entry_width,
    is_a,
    key_shape,
    key_words,
    list_count,
)
from tensorwire.frontend.loops.translator import Translator, translates
from tensorwire.frontend.loops.types import NONE, PYTHON_INT
from tensorwire.frontend.loops.values import (
    NotCompiledError,
    Number,
    Tuple,
    Value,
    constant,
    literal,
    tuple_of,
    union_of,
)
from tensorwire.frontend.python.values.containers import Counter, DefaultDict, Deque
from tensorwire.frontend.python.values.items import get_item
from tensorwire.ir import tables
from tensorwire.ir.control import Plain
from tensorwire.ir.graph import Node

# Python takes the removed entries out once they outnumber the others by this many.
_MOST_REMOVED = 1024


class _Known(ast.expr):
    """An expression that stands for a value."""

    value: Value


@translates(_Known)
def _known(t: Translator, node: _Known) -> Value:
    return node.value


@functools.lru_cache(256)
def _call_of(factory: Value, place: python.Node) -> ast.Call:
    """Every pass must get the same node, since it names the lists that the call makes."""
    function = ast.copy_location(_Known(), place)
    function.value = factory
    return ast.copy_location(ast.Call(function, [], []), place)


def new(t: Translator, kind: type, site: Hashable, factory: Value = NONE) -> Tuple:
    """An empty table or deque."""
    parts: list[Value] = [lists.new_list(t, (site, at)) for at in range(list_count(kind))]
    made = tuple_of([*parts, factory] if kind is DefaultDict else parts, kind)
    if kind is not Deque:
        clear(t, made)
    return made


def _to_change(t: Translator, table: Any) -> list[Node]:
    t.changed_lists.add(table.items[ENTRIES].type)
    return [table.items[ENTRIES].node, table.items[INDEX].node]


def clear(t: Translator, table: Any) -> None:
    t.add(tables.ClearTable(), _to_change(t, table))
    for column in table.items[KEYS:FACTORY]:
        lists.resize(t, column, constant(0))


def width_of(t: Translator, table: Any) -> int:
    return entry_width(t.types, table.items[KEYS].type)


def _word(t: Translator, number: Value, dtype: Any) -> Number:
    node = numbers.converted(t, number, dtype)
    if dtype == FLOAT64:
        # Python finds a NaN if it is the very object. The sum makes the two zeros one.
        t.fail_if(t.plain("is_nan", node), RESTART)
        node = t.make(Plain(operation="view"), [t.plain("add", node, 0)], INT64)
    return Number(PYTHON_INT, node)


def _as_key(t: Translator, table: Any, key: Value) -> Value:
    """An `OpenTuple` is taken to be as long as the table's keys."""
    if not is_a(key, OpenTuple):
        return key
    if not isinstance(shape := key_shape(t.types.items_of(table.items[KEYS].type)), tuple):
        raise NotCompiledError("the length of a key is not known beforehand")
    items: Any = key.items[0]
    t.fail_if(t.negation(t.plain("equal", numbers.length_of(t, items), len(shape))), RESTART)
    return tuple_of(lists.load(t, items, constant(at)) for at in range(len(shape)))


def _words_of(t: Translator, table: Any, key: Value) -> list[Node]:
    """Equal keys have the same words, whatever their types."""
    key = _as_key(t, table, key)
    own = [kind for kind in union_of(key) if kind != NONE] or [NONE]
    shape: Any = key_shape([*own, *t.types.items_of(table.items[KEYS].type)])

    def item(value: Value, at: int) -> Value:
        return t.cases(value, lambda one: one.items[at])  # type: ignore[no-any-return]

    return [_word(t, *each).node for each in key_words(key, shape, item)]


def _find(t: Translator, table: Any, words: list[Node]) -> Node:
    if not t.types.items_of(table.items[KEYS].type):
        return constant(-1)
    parts = [each.node for each in table.items[:KEYS]]
    return t.make(tables.FindEntry(width=1 + len(words)), [*parts, *words], INT64)


def _is_found(t: Translator, position: Node) -> Node:
    if position.constant is not None:
        return numbers.truth(t, literal(False))
    return t.plain("less_equal", constant(0), position)


def has(t: Translator, table: Tuple, key: Value) -> Node:
    return _is_found(t, _find(t, table, _words_of(t, table, key)))


def look_up(
    t: Translator,
    table: Tuple,
    key: Value,
    if_found: Callable[[Node], Any],
    otherwise: Callable[[], Any],
) -> Any:
    """`if_found` takes the entry's position."""
    position = _find(t, table, _words_of(t, table, key))
    return t.branch(_is_found(t, position), lambda: if_found(position), otherwise)


def value_at(t: Translator, table: Any, position: Node) -> Value:
    return lists.load(t, table.items[VALUES], position)


def put(t: Translator, table: Any, key: Value, value: Value | None = None) -> None:
    """A set takes no value. A key that is there already keeps its type."""
    key, value = _as_key(t, table, key), value and t.settled(value)
    lists.admit(t, table.items[KEYS], union_of(key))
    words = _words_of(t, table, key)

    def add() -> None:
        t.add(tables.AddEntry(width=width_of(t, table)), [*_to_change(t, table), *words])
        lists.append(t, table.items[KEYS], key)
        if value:
            lists.append(t, table.items[VALUES], value)

    def replace() -> None:
        if value:
            lists.store(t, table.items[VALUES], position, value)

    position = _find(t, table, words)
    t.branch(_is_found(t, position), replace, add)


def on_missing(action: Callable[[Any, Any], Any], table: Tuple, key: Value) -> Work:
    """An empty table gives the same error, and takes no time to hand over."""
    kind = dict if table.type.kind is DefaultDict else table.type.kind
    return Work(lambda key: action(kind(), key), [key])


def get(t: Translator, table: Tuple, key: Value) -> Value:
    def missing() -> Value:
        if table.type.kind is Counter:
            return literal(0)
        if table.type.kind is not DefaultDict or table.items[FACTORY] == NONE:
            t.fail(on_missing(get_item, table, key))
        put(t, table, key, made := t.value(_call_of(table.items[FACTORY], t.node)))
        return made

    return look_up(t, table, key, functools.partial(value_at, t, table), missing)  # type: ignore[no-any-return]


def remove_at(t: Translator, table: Tuple, position: Node) -> None:
    entries, _ = _to_change(t, table)
    t.add(tables.RemoveEntry(width=width_of(t, table)), [entries, position])
    limit = t.plain("add", numbers.size_of(t, table), _MOST_REMOVED)

    def compact() -> None:
        t.call("compact", Work(operands=[table], compacts=True), (NONE,))

    is_due = t.plain("less", limit, t.make(tables.CountRemoved(), [entries], INT64))
    t.branch(is_due, compact, lambda: None)
