"""NumPy's functions that put a new array together from parts of others."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tensorwire.frontend.loops import arrays, elementwise, numbers, rounds
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.containers import is_a
from tensorwire.frontend.loops.places import MOST_AXES
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import ArrayType
from tensorwire.frontend.loops.values import (
    Array,
    Lazy,
    Number,
    Value,
    constant,
    known,
    literal,
    tuple_of,
)
from tensorwire.ir.memory import Span, Store

_ZERO = literal(0)


def is_plain(value: Value) -> bool:
    """Whether a copy of its elements has its very type."""
    if not isinstance(value, Array | Lazy):
        return False
    return not (value.type.untyped or value.type.widens)


def _items_of(given: Value) -> Sequence[Value]:
    return given.items if is_a(given, tuple) else ()


def _alike(given: Value) -> Any:
    """The arrays of a tuple, if they have one dtype and rank."""
    items = _items_of(given)
    are_alike = all(is_plain(each) and each.type == items[0].type for each in items)  # type: ignore[union-attr]
    return items if are_alike else ()


def _joined(t: Translator, work: Work, parts: Sequence[Array], axis: int) -> Array:
    first, *others = shapes = [elementwise.lengths_of(t, each.node) for each in parts]
    lengths = [*first]
    for shape in others:
        for at, pair in enumerate(zip(first, shape, strict=True)):
            if at != axis:
                t.fail_if(t.negation(t.plain("equal", *pair)), work)
        lengths[axis] = t.plain("add", lengths[axis], shape[axis])
    whole, start = elementwise.allocate(t, parts[0].type, lengths), constant(0)
    for part, shape in zip(parts, shapes, strict=True):
        stop = t.plain("add", start, shape[axis])
        place = arrays.view(t, whole, [*[Span()] * axis, Span(True, True)], [start, stop], None)
        elementwise.fill(t, place.node, part.node)
        start = stop
    return whole


def axis_of(axis: Value, rank: int) -> int | None:
    number = known(axis)
    return number % rank if type(number) is int and -rank <= number < rank else None


def _concatenate(t: Translator, work: Work, given: Value, /, axis: Value = _ZERO) -> Value | None:
    if not (parts := _alike(given)) or (along := axis_of(axis, parts[0].type.rank)) is None:
        return None
    return _joined(t, work, parts, along)


def _stack(t: Translator, work: Work, given: Value, /, axis: Value = _ZERO) -> Value | None:
    if not (parts := _alike(given)) or (rank := parts[0].type.rank + 1) > MOST_AXES:
        return None
    if (along := axis_of(axis, rank)) is None:
        return None
    raised = [arrays.view(t, each, [*[Span()] * along, None], [], None) for each in parts]
    return _joined(t, work, raised, along)


def _append(t: Translator, work: Work, arr: Any, values: Value) -> Value | None:
    if not (is_plain(arr) and arr.type.rank == 1):
        return None
    if isinstance(number := values, Number) and number.type.dtype == arr.type.dtype:
        values = elementwise.allocate(t, arr.type, [constant(1)])
        t.add(Store(), [values.node, constant(0), number.node])
    return _concatenate(t, work, tuple_of([t.settled(arr), t.settled(values)]))


def _by_rank(
    join_vectors: Callable[..., Value | None],
    vector_axis: int,
    t: Translator,
    work: Work,
    given: Value,
    /,
) -> Value | None:
    """Vectors are joined in a way of their own, and other arrays along their second axis."""
    if (parts := _alike(given)) and parts[0].type.rank == 1:
        return join_vectors(t, work, given, literal(vector_axis))
    return _concatenate(t, work, given, literal(1))


def _vstack(t: Translator, work: Work, given: Value, /) -> Value | None:
    """A vector is one row."""
    parts: Any = _items_of(given)
    if not all(map(is_plain, parts)):
        return None
    rows = [arrays.view(t, x, [None], [], None) if x.type.rank == 1 else x for x in parts]
    return _concatenate(t, work, tuple_of(rows))


def _triangle(
    is_upper: bool, t: Translator, work: Work, m: Any, /, k: Value = _ZERO
) -> Value | None:
    if not (is_plain(m) and m.type.rank == 2 and type(known(k)) is int and abs(known(k)) < 2**31):
        return None
    copy = elementwise.computed(t, Lazy(ArrayType(m.type.dtype, 2), m.node, elementwise.part_of(m)))
    dropped = Span(has_stop=True) if is_upper else Span(has_start=True)

    def clear(row: Any, _: str) -> None:
        edge = t.plain("maximum", t.plain("add", row.node, known(k) + (not is_upper)), 0)
        part = arrays.view(t, copy, [int, dropped], [row.node, edge], None)
        elementwise.fill(t, part.node, constant(0, m.type.dtype))

    rounds.repeat(t, t.key(t.node), rounds.Rounds.upto(t, numbers.length_of(t, copy)), clear)
    return copy


RULES: dict[str, Callable[..., Value | None]] = {
    "append": _append,
    "column_stack": functools.partial(_by_rank, _stack, 1),
    "concat": _concatenate,
    "concatenate": _concatenate,
    "hstack": functools.partial(_by_rank, _concatenate, 0),
    "stack": _stack,
    "tril": functools.partial(_triangle, False),
    "triu": functools.partial(_triangle, True),
    "vstack": _vstack,
}
