"""Iterators. No native loop gets one that it could drain without the clock being read."""

import itertools
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from tensorwire.frontend.python.exceptions import catchable, failure, for_host
from tensorwire.frontend.python.run import POINTER_BYTES, SMALL_BYTES, allocate, current
from tensorwire.frontend.python.values.instances import Instance
from tensorwire.frontend.python.values.objects import Missing, Own, is_foreign, type_name

_BATCH = 256
# Native code copies this many items of a list in a few milliseconds.
PIECE = 1 << 18
# Native code takes about this many items of a plain sequence in a tick.
ITEMS_PER_TICK = 16


class Stream(Own):
    """A real iterator, as a program holds it.

    Each step is a Python call, so Python's recursion limit stops a chain of these that would
    overflow the C stack. `item_bytes` is the size of each new item, if that may be large.
    """

    __slots__ = ("item_bytes", "iterator")
    kind_name = "iterator"

    def __init__(self, iterator: Iterator[Any], item_bytes: int = 0) -> None:
        self.iterator = iterator
        self.item_bytes = item_bytes if item_bytes >= SMALL_BYTES else 0

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        run = current()
        run.fuel -= 1
        if run.fuel < 0:
            run.refuel()
        if self.item_bytes:
            run.charge(self.item_bytes)
        try:
            return next(self.iterator)
        except StopIteration:
            raise
        except Exception as error:
            catchable(error)
            raise


def integer_bytes(*numbers: Any) -> int:
    return max((each.bit_length() for each in numbers if isinstance(each, int)), default=0) // 8


def iterate(value: Any) -> Any:
    """A real iterator, each step of which is short."""
    kind = type(value)
    if kind is list or kind is tuple:
        return iter(value)
    if kind is range:
        if value.start.bit_length() + value.stop.bit_length() < SMALL_BYTES:
            return iter(value)
        return Stream(iter(value), integer_bytes(value.start, value.stop))
    if kind is set or kind is frozenset:
        order = current().set_orders.get(id(value))
        return iter(order[1] if order else value)
    if isinstance(value, type) or not (hasattr(kind, "__iter__") or is_foreign(value)):
        raise failure(TypeError, f"'{type_name(value)}' object is not iterable")
    return for_host(iter, value)


def _batches(items: Iterator[Any]) -> Iterator[Iterator[Any]]:
    run = current()
    for first in items:
        run.spend(ITEMS_PER_TICK)
        yield itertools.chain((first,), itertools.islice(items, ITEMS_PER_TICK - 1))


def polled(value: Any) -> Any:
    """An iterator that reads the clock, for a loop that does not."""
    if type(value) in (list, tuple) and len(value) <= ITEMS_PER_TICK:
        current().spend()
        return iter(value)
    items = iterate(value)
    if isinstance(items, Instance):
        return Stream(items)
    if isinstance(items, Own):
        return items
    return itertools.chain.from_iterable(_batches(items))


def watched(value: Any) -> Any:
    """For a native iterator to draw on, which may live long and skip many items in one step."""
    items = iterate(value)
    return items if isinstance(items, Own) else Stream(items)


def backwards(sequence: Any, /) -> Any:
    if isinstance(sequence, Instance):
        if sequence.has("__reversed__"):
            return sequence.special("__reversed__")
        places = range(len(sequence) - 1, -1, -1)
        return Stream(sequence.special("__getitem__", place) for place in places)
    is_range = type(sequence) is range
    nbytes = integer_bytes(sequence.start, sequence.stop) if is_range else 0
    return Stream(reversed(sequence), nbytes)


def copy_in_pieces(items: list[Any], source: Any, places: range | None = None) -> list[Any]:
    """Append a list's or a tuple's items, with a look at the clock after each piece."""
    places = range(len(source)) if places is None else places
    for first in range(0, len(places), PIECE):
        some = places[first : first + PIECE]
        items += source[some.start : some.stop if some.stop >= 0 else None : some.step]
        current().refuel()
    return items


def _copied(source: Any) -> list[Any]:
    return list(source) if len(source) <= PIECE else copy_in_pieces([], source)


def extend(items: list[Any], value: Any) -> None:
    if type(value) in (list, tuple):
        if len(value) * POINTER_BYTES >= SMALL_BYTES:
            current().charge(len(value) * POINTER_BYTES)
        if len(value) > PIECE:
            copy_in_pieces(items, value)
        else:
            items += value
        return
    run, rest = current(), iterate(value)
    while True:
        before = len(items)
        items += itertools.islice(rest, _BATCH)
        if len(items) - before < _BATCH:
            return run.spend(1 + (len(items) - before) // ITEMS_PER_TICK)
        run.spend(_BATCH // ITEMS_PER_TICK)
        run.charge(_BATCH * POINTER_BYTES)


def collect(value: Any = (), /) -> list[Any]:
    """A new list of the items."""
    if type(value) in (list, tuple):
        return allocate(len(value) * POINTER_BYTES, _copied, value)
    items: list[Any] = []
    extend(items, value)
    return items


def as_tuple(value: Any = (), /) -> tuple[Any, ...]:
    if type(value) is tuple:
        return value
    items = value if type(value) is list else collect(value)
    return allocate(len(items) * POINTER_BYTES, tuple, items)


def unpack(value: Any, count: int) -> list[Any]:
    if isinstance(value, Missing) and value.takes_changes:
        return [value[place] for place in range(count)]  # type: ignore[index]
    items = list(itertools.islice(iterate(value), count + 1))
    if len(items) > count:
        raise failure(ValueError, f"too many values to unpack (expected {count})")
    if len(items) < count:
        got = f"expected {count}, got {len(items)}"
        raise failure(ValueError, f"not enough values to unpack ({got})")
    return items


class Cursor(NamedTuple):
    """What an iterator draws on.

    - "sequence": `source` is a range, list or tuple, and the next item is at `position`.
    - "reversed": the same, but the position falls.
    - "enumerate": `source` is a cursor, and `position` the next count.
    - "zip" and "strict zip": `source` is a tuple of cursors.
    - "other": `source` is the iterator itself, which may be a foreign one.
    """

    kind: Literal["sequence", "reversed", "enumerate", "zip", "strict zip", "other"]
    source: Any
    position: int = 0


_FORWARD = {type(iter(each)) for each in ([0], (0,), range(0), range(1 << 64))}
_BACKWARD = (type(reversed([0])), reversed)


def see_through(iterator: Any) -> Cursor:
    """It takes nothing from the iterator."""
    while type(iterator) is Stream:
        iterator = iterator.iterator
    kind = type(iterator)
    if kind not in _FORWARD and kind not in (*_BACKWARD, enumerate, zip):
        return Cursor("other", iterator)
    _, parts, *state = iterator.__reduce__()
    if kind is enumerate:
        return Cursor("enumerate", see_through(parts[0]), parts[1])
    if kind is zip:
        if len({id(part) for part in parts}) < len(parts):
            return Cursor("other", iterator)
        return Cursor("strict zip" if state else "zip", tuple(map(see_through, parts)))
    if type(parts[0]) not in (range, list, tuple):
        return Cursor("other", iterator)
    if kind in _FORWARD:
        return Cursor("sequence", parts[0], (state and state[0]) or 0)
    return Cursor("reversed", parts[0], state[0] if state else -1)


def advance(iterator: Iterator[Any], rounds: int) -> None:
    """Drop the items of rounds that the host ran, where the program may go on to the rest."""
    for _ in polled(Stream(itertools.islice(iterator, rounds))):
        pass
