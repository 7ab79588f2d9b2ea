"""The iterator of a loop that is under way: as a value for native code, and moved on after it."""

import ast
import contextlib
import gc
import itertools
import operator
import sys
from collections.abc import Iterator
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.numpy.tensors import Rows
from tensorwire.frontend.python.values.grids import Grid, Pairs
from tensorwire.frontend.python.values.iteration import Stream

# By the type of an iterator over a container, its cursor's kind.
_OVER_CONTAINERS: dict[type, str] = {
    type(iter({}.keys())): "keys",
    type(iter({}.values())): "values",
    type(iter({}.items())): "items",
    type(iter(set())): "sequence",
}


def as_value(iterator: Iterator[Any]) -> Any:
    """Nested tuples of a cursor's kind, its source and its position."""
    return _as_value(python.see_through(iterator))


def _as_value(cursor: python.Cursor) -> Any:
    kind, source, position = cursor
    if type(source) is Rows:
        return "sequence", source.tensor, source.position
    if type(source) is Pairs:
        return "pairs", (_as_sequence(source.pools[0]), *source.places(source.position)), 0
    if type(source) is Grid:
        return "grid", tuple(map(_as_sequence, source.pools)), source.position
    if type(source) in _OVER_CONTAINERS and (left := operator.length_hint(source)):
        # An iterator has no other way to tell what it draws on.
        container = next(each for each in gc.get_referents(source) if type(each) is not tuple)
        return _OVER_CONTAINERS[type(source)], container, len(container) - left
    if kind == "enumerate":
        return kind, _as_value(source), position
    if kind in ("zip", "strict zip"):
        return kind, tuple(map(_as_value, source)), 0
    return kind, _as_sequence(source), position


def _as_sequence(source: Any) -> Any:
    """In a list, a tuple's items share one type, however many there are."""
    return list(source) if type(source) is tuple else source


def has_run_out(iterator: Iterator[Any] | None) -> bool:
    """Whether it draws on a container that has no more to give, or whose size has changed."""
    sources = (each for each in _sources(iterator) if type(each) in _OVER_CONTAINERS)
    return not all(map(operator.length_hint, sources))


def is_in_step(iterator: Iterator[Any] | None) -> bool:
    """False if it draws on a container that has lost some items and gained as many."""
    try:
        return all(
            len(each.__reduce__()[1][0]) == operator.length_hint(each)
            for each in _sources(iterator)
            if type(each) in _OVER_CONTAINERS
        )
    except RuntimeError:
        return False


def finish(loop: ast.For, iterator: Iterator[Any], rounds: int, is_exhausted: bool) -> None:
    """The program may hold the iterator, or one that it draws on, and go on with it."""
    # The last round may have changed a dict that it draws on. Only going on is then an error.
    with contextlib.suppress(RuntimeError):
        if is_exhausted or not _keeps_count(iterator) or _is_made_in_place(loop.iter):
            _skip(iterator, rounds)
        else:
            python.advance(iterator, rounds)
    if is_exhausted:
        next(iterator, None)


def _is_made_in_place(node: ast.expr) -> bool:
    is_call = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    return is_call and node.func.id == "enumerate"  # type: ignore[attr-defined]


def _sources(iterator: Any) -> Iterator[Any]:
    """It, and all that it draws on."""
    while type(iterator) is Stream:
        iterator = iterator.iterator
    yield iterator
    if type(iterator) in (enumerate, zip):
        parts = iterator.__reduce__()[1]
        for part in parts if type(iterator) is zip else parts[:1]:
            yield from _sources(part)


def _keeps_count(iterator: Any) -> bool:
    return any(type(each) is enumerate for each in _sources(iterator))


def _skip(iterator: Any, rounds: int) -> None:
    """At once, but an `enumerate` is left with its old count."""
    for source in _sources(iterator):
        if isinstance(source, Rows | Grid):
            source.position += rounds
        elif type(source) in _OVER_CONTAINERS:
            next(itertools.islice(source, rounds, rounds), None)
        elif type(source) not in (enumerate, zip) and rounds:
            cursor = python.see_through(source)
            source.__setstate__(
                cursor.position + (-rounds if cursor.kind == "reversed" else rounds)
            )


def _length_hint(iterator: Any) -> int:
    try:
        return operator.length_hint(iterator, -1)
    except OverflowError:
        # A range may be longer than any length.
        return sys.maxsize


def rounds_left(iterator: Iterator[Any]) -> int | None:
    sources = [each for each in _sources(iterator) if type(each) not in (enumerate, zip)]
    counts = [
        len(each.tensor) - each.position if type(each) is Rows else _length_hint(each)
        for each in sources
    ]
    return min((count for count in counts if count >= 0), default=None)
