"""Comparing, searching and sorting containers item by item.

Python's own code would follow a nest that shares its parts for an exponential time, unheeding.
"""

import ast
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.host import Operator
from tensorwire.frontend.python.run import POINTER_BYTES, SMALL_BYTES, allocate, current
from tensorwire.frontend.python.values.iteration import ITEMS_PER_TICK, collect, polled
from tensorwire.frontend.python.values.objects import ABSENT, COMPARABLES, call
from tensorwire.frontend.python.values.operators import COMPARISONS, add_rule, binary

REALS = frozenset({bool, int, float})
# Sorting this many numbers natively takes some milliseconds.
_NATIVE_SORT = 1 << 15
_NATIVE_SEARCH = 1 << 12
_SHORT_ROW = 8
_KEY_BYTES = 6 * POINTER_BYTES


def equal(left: Any, right: Any) -> bool:
    """As containers ask it: an object equals itself, even if it is NaN."""
    if left is right:
        return True
    if type(left) in COMPARABLES and type(right) in COMPARABLES:
        return bool(left == right)
    return bool(binary(ast.Eq, left, right))


def less(left: Any, right: Any) -> bool:
    if type(left) in COMPARABLES and type(right) in COMPARABLES:
        return bool(left < right)
    if type(left) is tuple and type(right) is tuple and left and right:
        # Most rows of a heap or a sort differ in a leading number.
        first, second = left[0], right[0]
        are_numbers = type(first) in COMPARABLES and type(second) in COMPARABLES
        if are_numbers and (first < second or second < first):
            return bool(first < second)
    return bool(binary(ast.Lt, left, right))


def are_few_numbers(items: Any, kinds: set[type] | frozenset[type] = REALS) -> bool:
    if len(items) > _NATIVE_SEARCH or not kinds.issuperset(map(type, items)):
        return False
    current().spend(1 + len(items) // ITEMS_PER_TICK)
    return True


def compare_sequences(op: Operator, left: Any, right: Any) -> Any:
    function = COMPARISONS[op].function
    if op in (ast.Eq, ast.NotEq) and len(left) != len(right):
        return op is ast.NotEq
    if are_few_numbers(left, COMPARABLES) and are_few_numbers(right, COMPARABLES):
        return function(left, right)
    for first, second in zip(polled(left), right, strict=False):
        if not equal(first, second):
            return op is ast.NotEq if op in (ast.Eq, ast.NotEq) else binary(op, first, second)
    return function(len(left), len(right))


def dicts_are_equal(left: dict[Any, Any], right: dict[Any, Any]) -> bool:
    if len(left) != len(right):
        return False
    for key, value in polled(dict.items(left)):
        other = dict.get(right, key, ABSENT)
        if other is ABSENT or not equal(value, other):
            return False
    return True


def positions_of(item: Any, items: Any) -> Iterator[int]:
    return (place for place, each in enumerate(polled(items)) if equal(each, item))


def search(items: Any, item: Any) -> bool:
    is_plain = type(item) in COMPARABLES and type(items) in (list, tuple)
    if is_plain and are_few_numbers(items, COMPARABLES):
        return item in items
    return next(positions_of(item, items), None) is not None


class Ordered:
    """A value for native code to sort or bisect."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __lt__(self, other: "Ordered") -> bool:
        run = current()
        run.fuel -= 1
        if run.fuel < 0:
            run.refuel()
        return less(self.value, other.value)


def _is_light(key: Any) -> bool:
    kind = type(key)
    if kind is int:
        return key.bit_length() < SMALL_BYTES  # type: ignore[no-any-return]
    return kind in COMPARABLES or (kind is str and len(key) < SMALL_BYTES)


def _is_light_row(key: Any) -> bool:
    if type(key) in (tuple, list):
        return len(key) <= _SHORT_ROW and all(map(_is_light, key))
    return _is_light(key)


def _suit_a_native_sort(keys: list[Any]) -> bool:
    if len(keys) > _NATIVE_SORT or not all(map(_is_light_row, polled(keys))):
        return False
    # A host's number may meet another type slowly, or with an error that programs do not know.
    rows = [key for key in keys if type(key) in (tuple, list)]
    if (COMPARABLES - REALS).isdisjoint(map(type, itertools.chain(keys, *rows))):
        return True
    return len({*map(type, keys)}) == 1 and len({(*map(type, row),) for row in rows}) <= 1


def _mapped(function: Any, items: Iterable[Any]) -> list[Any]:
    results = []
    for item in polled(items):
        results.append(function(item))
    return results


def in_order(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    """`sorted`."""
    items = collect(iterable)
    keys = items if key is None else _mapped(lambda item: call(key, [item]), items)
    if not _suit_a_native_sort(keys):
        keys = allocate(len(keys) * _KEY_BYTES, _mapped, Ordered, keys)
    # The sort asks for each item's key once, in order.
    items.sort(key=functools.partial(next, iter(keys.copy())), reverse=bool(reverse))
    current().spend(len(items))
    return items


def sort(items: list[Any], /, *, key: Any = None, reverse: Any = False) -> None:
    ordered = in_order(items, key=key, reverse=reverse)
    if len(ordered) != len(items):
        raise failure(ValueError, "list modified during sort")
    items[:] = ordered


def _compare_slices(op: Operator, *pair: slice) -> Any:
    return compare_sequences(op, *[(each.start, each.stop, each.step) for each in pair])


for _op in COMPARISONS:
    for _kind in (list, tuple):
        add_rule(_op, [_kind], [_kind], functools.partial(compare_sequences, _op))
    add_rule(_op, [slice], [slice], functools.partial(_compare_slices, _op))
