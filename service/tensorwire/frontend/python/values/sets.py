"""Sets, in an order that is the same on every run.

A set keeps Python's own order for as long as that depends on no address and no random seed. Once
it takes a string or the like, the run notes the order in which its items came, and goes by that.
"""

import ast
import functools
import operator
import weakref
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.run import allocate, current
from tensorwire.frontend.python.values.containers import DICTS, ITEM_VIEWS, KEY_VIEWS, Deque
from tensorwire.frontend.python.values.hashing import checked_key, has_stable_hash
from tensorwire.frontend.python.values.instances import unwrap
from tensorwire.frontend.python.values.iteration import collect, polled
from tensorwire.frontend.python.values.objects import (
    CONSTRUCTORS,
    NUMBERS,
    add_methods,
)
from tensorwire.frontend.python.values.operators import add_rule

SETS = (set, frozenset)
SET_VIEWS = (*KEY_VIEWS, *ITEM_VIEWS)
_BYTES_PER_ITEM = 48
_NATIVE_SIZE = 1 << 11


def _order_of(items: Any) -> dict[Any, None] | None:
    entry = current().set_orders.get(id(items))
    return entry[1] if entry else None


def _keep_order(items: Any, order: dict[Any, None]) -> dict[Any, None]:
    orders, address = current().set_orders, id(items)
    orders[address] = weakref.ref(items, lambda _: orders.pop(address, None)), order
    return order


def _is_simple(items: Any) -> bool:
    """Whether Python's own operation on it is quick, and gives a stable order."""
    if type(items) not in SETS or len(items) > _NATIVE_SIZE or _order_of(items) is not None:
        return False
    current().charge(len(items) * _BYTES_PER_ITEM)
    return NUMBERS.issuperset(map(type, items))


def add(items: set[Any], item: Any, /) -> None:
    order = _order_of(items)
    if type(item) is not int:
        checked_key(item)
        if order is None and not has_stable_hash(item):
            order = _keep_order(items, dict.fromkeys(polled(items)))
    items.add(item)
    if order is not None:
        order[item] = None


def _lookup_key(item: Any) -> Any:
    return checked_key(make_frozen(item) if type(item) is set else item)


def has(items: Any, item: Any, /) -> bool:
    return _lookup_key(item) in items


def _discard(items: set[Any], item: Any, /) -> None:
    items.discard(key := _lookup_key(item))
    if order := _order_of(items):
        order.pop(key, None)


def _remove(items: set[Any], item: Any, /) -> None:
    if not has(items, item):
        raise failure(KeyError, item)
    _discard(items, item)


def _pop(items: set[Any], /) -> Any:
    if not (order := _order_of(items)):
        return items.pop()
    item = order.popitem()[0]
    items.discard(item)
    return item


def _clear(items: set[Any], /) -> None:
    items.clear()
    current().set_orders.pop(id(items), None)


def update(items: set[Any], /, *others: Any) -> None:
    for other in others:
        if _is_simple(other) and _order_of(items) is None:
            items.update(other)
        elif other is not items:
            for item in polled(other):
                add(items, item)


def make_set(iterable: Any = (), /) -> set[Any]:
    items: set[Any] = set()
    update(items, iterable)
    return items


def _frozen(items: set[Any], arrival: Any) -> frozenset[Any]:
    frozen: frozenset[Any] = allocate(len(items) * _BYTES_PER_ITEM, frozenset, arrival)
    if (order := _order_of(items)) is not None:
        _keep_order(frozen, order)
    return frozen


def make_frozen(iterable: Any = (), /) -> frozenset[Any]:
    if type(iterable) is frozenset:
        return iterable
    arrival = iterable if type(iterable) in SETS else collect(iterable)
    items = make_set(arrival)
    return _frozen(items, arrival if len(arrival) <= _NATIVE_SIZE else polled(arrival))


def _as_set(value: Any) -> Any:
    return unwrap(value) if type(unwrap(value)) in SETS else make_set(value)


def _kept(items: Any, keeps: Callable[[Any], bool]) -> set[Any]:
    kept: set[Any] = set()
    for item in polled(items):
        if keeps(item):
            add(kept, item)
    return kept


def _union(left: Any, right: Any) -> set[Any]:
    items = make_set(left)
    update(items, right)
    return items


def _intersection(left: Any, right: Any) -> set[Any]:
    if type(right) in SETS and len(right) > len(left):
        left, right = right, left
    return _kept(right, functools.partial(has, left))


def _difference(left: Any, right: Any) -> set[Any]:
    right = _as_set(right)
    return _kept(left, lambda item: item not in right)


def _symmetric_difference(left: Any, right: Any) -> set[Any]:
    right = _as_set(right)
    return _union(_difference(right, left), _difference(left, right))


def _combined(name: str, first: Any, /, *others: Any) -> Any:
    """`first.name(*others)`."""
    is_frozen = type(first) is frozenset
    if type(first) not in SETS:
        first = make_set(first)
    if len(others) == 1 and _is_simple(first) and _is_simple(others[0]):
        return getattr(first, name)(others[0])
    items = first if others else make_set(first)
    for other in others:
        items = _COMBINATIONS[name][1](items, other)
    return _frozen(items, polled(items)) if is_frozen else items


def _combine_in_place(name: str, items: set[Any], /, *others: Any) -> None:
    if name == "union":
        update(items, *others)
    elif name == "difference":
        for other in others:
            for item in polled(collect(other)):
                _discard(items, item)
    else:
        result = _combined(name, items, *others)
        _clear(items)
        update(items, result)


def _in_place(name: str, items: set[Any], other: Any) -> set[Any]:
    _combine_in_place(name, items, other)
    return items


def is_subset(left: Any, right: Any, /) -> bool:
    right = _as_set(right)
    return len(left) <= len(right) and all(has(right, item) for item in polled(left))


def _are_disjoint(left: Any, right: Any, /) -> bool:
    left = _as_set(left)
    return not any(has(left, item) for item in polled(right))


def _compare(sizes: Callable[[int, int], bool], left: Any, right: Any) -> bool:
    if not sizes(len(left), len(right)):
        return False
    return is_subset(left, right) if len(left) <= len(right) else is_subset(right, left)


def _copy(items: Any, /) -> Any:
    return items if type(items) is frozenset else make_set(items)


_COMBINATIONS: dict[str, tuple[type[ast.AST], Callable[[Any, Any], set[Any]]]] = {
    "union": (ast.BitOr, _union),
    "intersection": (ast.BitAnd, _intersection),
    "difference": (ast.Sub, _difference),
    "symmetric_difference": (ast.BitXor, _symmetric_difference),
}
_SET_LIKE = (*SETS, *SET_VIEWS)
for _name, (_op, _) in _COMBINATIONS.items():
    _combine = functools.partial(_combined, _name)
    add_methods(SETS, **{_name: _combine})
    add_rule(_op, _SET_LIKE, _SET_LIKE, _combine)
    add_rule(_op, SET_VIEWS, [object], _combine)
    add_rule(_op, [list, tuple, range, str, bytes, Deque, *DICTS], SET_VIEWS, _combine)
    add_rule(_op, [set], SETS, functools.partial(_in_place, _name), in_place=True)
    _updater = "update" if _name == "union" else f"{_name}_update"
    add_methods([set], **{_updater: functools.partial(_combine_in_place, _name)})
for _op, _sizes in [
    (ast.Eq, operator.eq),
    (ast.Lt, operator.lt),
    (ast.LtE, operator.le),
    (ast.Gt, operator.gt),
    (ast.GtE, operator.ge),
]:
    add_rule(_op, _SET_LIKE, _SET_LIKE, functools.partial(_compare, _sizes))
add_rule(ast.NotEq, _SET_LIKE, _SET_LIKE, lambda a, b: not _compare(operator.eq, a, b))
add_methods(SETS, copy=_copy, issubset=is_subset)
add_methods(SETS, issuperset=lambda items, other, /: is_subset(_as_set(other), items))
add_methods(_SET_LIKE, isdisjoint=_are_disjoint)
add_methods([set], add=add, discard=_discard, remove=_remove, pop=_pop, clear=_clear)
CONSTRUCTORS.update({set: make_set, frozenset: make_frozen})
