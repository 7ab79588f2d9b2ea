"""Remembers what small JSON requests decoded to, since callers mostly vary only the elements.

A request's outline is all of it but its tensors' elements. Parsing and validating that is most of
a small request's cost. Elements are never kept.
"""

import threading
from collections.abc import Hashable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8, DType
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import Shape
from tensorwire.formats.json.elements import NumberList
from tensorwire.formats.json.kernels import scanner
from tensorwire.formats.json.text import Span, spans_of
from tensorwire.graph.sources import Source

Decoded = TypeVar("Decoded")

MOST_BODY_BYTES = 64 << 10
_MOST_OUTLINE_BYTES = 2048
_CACHE_BYTES = 8 << 20
# About what one outline's Python objects take, at most.
_ITEM_BYTES = 32 << 10


class _Slot(NamedTuple):
    """An input, and the number of the span that holds its elements."""

    name: str
    span: int
    dtype: DType | None
    shape: Shape
    pointer: str


class _ScannerRoom(threading.local):
    def __init__(self) -> None:
        marks = np.empty(2 + MOST_BODY_BYTES // scanner.MARK_SPACING, INT64)
        self.arrays = np.empty(_MOST_OUTLINE_BYTES, UINT8), np.empty(512, INT64), marks


_ROOM = _ScannerRoom()


class KnownOutlines(Generic[Decoded]):
    """Safe to share among threads."""

    def __init__(self) -> None:
        # Which spans hold elements follows from the route and the envelope.
        self._roles: LruCache[list[bool]] = LruCache(_CACHE_BYTES)
        self._decoded: LruCache[tuple[Decoded, list[_Slot]]] = LruCache(_CACHE_BYTES)

    def _scan(self, route: Hashable, body: Array) -> tuple[Hashable, list[Span]] | None:
        """The route with the envelope, and the spans that were lifted out of that."""
        if body.size > MOST_BODY_BYTES:
            return None
        envelope, records, marks = _ROOM.arrays
        outcome, _, size, words = scanner.scan(body, 0, body.size, False, envelope, records, marks)
        if outcome != scanner.DONE:
            return None
        spans = spans_of(body, records[:words].tolist(), marks)
        return (route, envelope[:size].tobytes()), spans

    def recall(
        self, job: Job, route: Hashable, body: Array
    ) -> tuple[Decoded, dict[str, Source]] | None:
        """What a request with this outline decoded to, and this one's inputs."""
        if (found := self._scan(route, body)) is None:
            return None
        envelope, spans = found
        roles = self._roles.get(envelope)
        if roles is None or (known := self._decoded.get(_outline(envelope, spans, roles))) is None:
            return None
        return known[0], {
            name: NumberList(job, spans[number], dtype, shape, pointer)
            for name, number, dtype, shape, pointer in known[1]
        }

    def remember(
        self, route: Hashable, body: Array, decoded: Decoded, inputs: Mapping[str, Source]
    ) -> None:
        """Does nothing unless every input is a span of the body itself."""
        if (found := self._scan(route, body)) is None:
            return
        envelope, spans = found
        numbers = {span.start: number for number, span in enumerate(spans)}
        roles, slots = [False] * len(spans), []
        for name, source in inputs.items():
            span = source.span if isinstance(source, NumberList) else None
            if span is None or span.text is not body or span.start not in numbers:
                return
            roles[numbers[span.start]] = True
            dtype = source.dtype if source.typed else None
            slots.append(_Slot(name, numbers[span.start], dtype, source.shape, source.pointer))
        kept = [
            span for span, holds_elements in zip(spans, roles, strict=True) if not holds_elements
        ]
        if sum(span.stop - span.start for span in kept) <= _MOST_OUTLINE_BYTES:
            self._roles.put(envelope, roles, _ITEM_BYTES)
            self._decoded.put(_outline(envelope, spans, roles), (decoded, slots), _ITEM_BYTES)


def _outline(envelope: Hashable, spans: list[Span], roles: list[bool]) -> Hashable:
    return envelope, *[
        (span.kinds, span.ragged, span.is_string, span.dimensions)
        if holds_elements
        else span.text[span.start : span.stop].tobytes()
        for span, holds_elements in zip(spans, roles, strict=True)
    ]
