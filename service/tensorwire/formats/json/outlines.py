"""Remembers what small JSON requests decoded to, since callers mostly vary only the elements.

A request's outline is all of it but its tensors' elements and the `id` that its caller gave it.
Parsing and validating that is most of a small request's cost. Elements are never kept.
"""

import functools
import math
import re
import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8, DType
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import Shape
from tensorwire.formats.json.base64 import Base64
from tensorwire.formats.json.elements import NumberList
from tensorwire.formats.json.kernels import numbers, scanner
from tensorwire.formats.json.kernels.scanner import DIMENSIONS, KINDS, RAGGED, RANK, START, STOP
from tensorwire.formats.json.kernels.tokens import LONG_INTEGER, QUOTE
from tensorwire.formats.json.text import Span, spans_of
from tensorwire.request.sources import Source

Decoded = TypeVar("Decoded")

MOST_BODY_BYTES = 64 << 10
_MOST_OUTLINE_BYTES = 2048
_CACHE_BYTES = 8 << 20
# About what one outline's Python objects take, at most.
_ITEM_BYTES = 32 << 10
# The scanner leaves short strings in the envelope, from which it has taken all white space.
_SHORT_BASE64 = re.compile(rb'(?<=[{,]"base64":")([A-Za-z0-9+/=]*)(?=")')
_LEADING_ID = re.compile(rb'\{"id":"([\w.:/+=-]*)"')
# numba takes longer to check their arguments' types than they take on a small body.
_SCAN: Any = scanner.scan
_READ_NUMBERS: Any = numbers.read_numbers


class _ScannerRoom(threading.local):
    def __init__(self) -> None:
        marks = np.empty(2 + MOST_BODY_BYTES // scanner.MARK_SPACING, INT64)
        envelope, records = np.empty(_MOST_OUTLINE_BYTES, UINT8), np.empty(512, INT64)
        self.arrays = envelope, records, marks
        # NumPy is slow to make these.
        self.views = envelope.data, records.data


_ROOM = _ScannerRoom()


class _Scan:
    """A request, taken apart. It is for the thread that made it, until that makes another."""

    def __init__(self, route: Hashable, body: Array, envelope: bytes, words: list[int]) -> None:
        self.caller_id: str | None = None
        self.short_base64: Sequence[bytes] = ()
        if leading := _LEADING_ID.match(envelope):
            envelope, self.caller_id = envelope[leading.end() :], leading[1].decode()
        if b'"base64":"' in envelope:
            parts = _SHORT_BASE64.split(envelope)
            # No JSON holds this byte.
            envelope, self.short_base64 = b"\0".join(parts[::2]), parts[1::2]
        self.key = route, envelope
        self.body = body
        self._words = words
        # Where each span begins, once `outline` has been called.
        self.starts: list[int] = []

    @functools.cached_property
    def spans(self) -> list[Span]:
        return spans_of(self.body, self._words, _ROOM.arrays[2])

    def base64_text(self, number: int) -> memoryview:
        """The spans are numbered first, and then the short strings."""
        if number >= len(self.spans):
            return memoryview(self.short_base64[number - len(self.spans)])
        span = self.spans[number]
        return self.body.data[span.start + 1 : span.stop - 1]

    def outline(self, holds_elements: list[bool]) -> Hashable:
        """From the scanner's records, since making spans of them takes longer than the scan."""
        text, words, at = self.body.tobytes(), self._words, 0
        parts: list[Hashable] = [self.key]
        for varies in holds_elements:
            start, after = words[at + START], at + DIMENSIONS + words[at + RANK]
            if varies:
                kinds = words[at + KINDS], words[at + RAGGED], text[start] == QUOTE
                parts.append((kinds, *words[at + DIMENSIONS : after]))
            else:
                parts.append(text[start : words[at + STOP]])
            self.starts.append(start)
            at = after
        return tuple(parts)


def _scan(route: Hashable, body: Array) -> _Scan | None:
    if body.size > MOST_BODY_BYTES:
        return None
    outcome, _, size, words = _SCAN.unchecked(body, 0, body.size, False, *_ROOM.arrays)
    if outcome != scanner.DONE:
        return None
    envelope, records = _ROOM.views
    return _Scan(route, body, envelope[:size].tobytes(), records[:words].tolist())


def has_short_outline(body: Array) -> bool:
    return _scan(None, body) is not None


class _ListSlot(NamedTuple):
    """An input, and the number of the part of a scan that holds its elements."""

    number: int
    dtype: DType | None
    shape: Shape
    pointer: str
    null_advice: str

    def source(self, job: Job, scan: _Scan) -> Source:
        source = NumberList(job, scan.spans[self.number], self.dtype, self.shape, self.pointer)
        source.null_advice = self.null_advice
        return source

    def load(self, job: Job, scan: _Scan, dtype: DType) -> Array:
        if layout := numbers.LAYOUTS.get(dtype):
            count, start = math.prod(self.shape), scan.starts[self.number]
            raw = np.empty(count * dtype.itemsize, UINT8)
            if _READ_NUMBERS.unchecked(scan.body, start, raw, 0, count, *layout)[0] == numbers.OK:
                return np.ndarray(self.shape, dtype, raw)
        # Complex numbers, or a bad element to explain.
        return self.source(job, scan).load(job, dtype)


class _Base64Slot(NamedTuple):
    number: int
    dtype: DType
    shape: Shape
    pointer: str

    def source(self, job: Job, scan: _Scan) -> Source:
        return Base64(scan.base64_text(self.number), self.dtype, self.shape, self.pointer)

    def load(self, job: Job, scan: _Scan, dtype: DType) -> Array:
        return self.source(job, scan).load(job, dtype)


_Slot: TypeAlias = _ListSlot | _Base64Slot


def _slot_of(source: Source, scan: _Scan) -> _Slot | None:
    """None unless exactly one part of the scan can be the source's elements."""
    if isinstance(source, NumberList) and not source.is_quoted:
        if source.span.kinds & LONG_INTEGER and not source.typed:
            # Its dtype depends on its values, and so on more than the outline.
            return None
        dtype = source.dtype if source.typed else None
        for number, span in enumerate(scan.spans):
            if span.text is source.span.text and span.start == source.span.start:
                return _ListSlot(number, dtype, source.shape, source.pointer, source.null_advice)
    elif isinstance(source, Base64) and source.dtype is not None:
        is_string = [span.is_string for span in scan.spans] + [True] * len(scan.short_base64)
        strings = [number for number, found in enumerate(is_string) if found]
        alike = [number for number in strings if scan.base64_text(number) == source.text]
        if len(alike) == 1:
            return _Base64Slot(alike[0], source.dtype, source.shape, source.pointer)
    return None


class Recalled(Generic[Decoded]):
    """A request with a known outline: what that decodes to, and this request's own parts."""

    def __init__(self, decoded: Decoded, slots: Mapping[str, _Slot], scan: _Scan) -> None:
        self.decoded = decoded
        self.caller_id = scan.caller_id
        self._slots = slots
        self._scan = scan

    def inputs(self, job: Job) -> dict[str, Source]:
        return {name: slot.source(job, self._scan) for name, slot in self._slots.items()}

    def load(self, job: Job, name: str, dtype: DType) -> Array:
        """As the input's source would, without the cost of making that."""
        return self._slots[name].load(job, self._scan, dtype)


class KnownOutlines(Generic[Decoded]):
    """Safe to share among threads."""

    def __init__(self) -> None:
        # Which spans hold elements follows from the route and the envelope.
        self._roles: LruCache[list[bool]] = LruCache(_CACHE_BYTES)
        self._decoded: LruCache[tuple[Decoded, dict[str, _Slot]]] = LruCache(_CACHE_BYTES)

    def recall(self, route: Hashable, body: Array) -> Recalled[Decoded] | None:
        if (scan := _scan(route, body)) is None or (roles := self._roles.get(scan.key)) is None:
            return None
        known = self._decoded.get(scan.outline(roles))
        return known and Recalled(*known, scan)

    def remember(
        self,
        route: Hashable,
        body: Array,
        decoded: Decoded,
        inputs: Mapping[str, Source],
        caller_id: str | None = None,
    ) -> None:
        """Does nothing unless the inputs and `caller_id` are just what the outline leaves out."""
        if (scan := _scan(route, body)) is None or scan.caller_id != caller_id:
            return
        slots = {name: slot for name, source in inputs.items() if (slot := _slot_of(source, scan))}
        used = {slot.number for slot in slots.values()}
        roles = [number in used for number in range(len(scan.spans))]
        if not len(inputs) == len(used) == sum(roles) + len(scan.short_base64):
            return
        kept = [span for span, varies in zip(scan.spans, roles, strict=True) if not varies]
        if sum(span.stop - span.start for span in kept) <= _MOST_OUTLINE_BYTES:
            self._roles.put(scan.key, roles, _ITEM_BYTES)
            self._decoded.put(scan.outline(roles), (decoded, slots), _ITEM_BYTES)
