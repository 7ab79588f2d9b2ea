"""Parses JSON, leaving whatever may be a tensor's elements as spans of the text."""

import codecs
import json
import threading
from typing import Any

import numpy as np
import orjson

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.job import Job
from tensorwire.core.shapes import MAX_RANK
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.json import mistakes
from tensorwire.formats.json.kernels import scanner
from tensorwire.formats.json.kernels.tokens import INTEGER, OPEN_LIST, QUOTE
from tensorwire.request.fields import read_decimal, unique
from tensorwire.request.limits import MAX_STEPS, MAX_TENSORS

# The envelope's bytes and the records' words: for most requests, and at the limits.
_USUAL_ROOM = (4 << 10, 1 << 9)
_MOST_ROOM = (4 << 20, 1 << 19)
# What a byte of envelope may take once it is Python objects.
_OBJECT_BYTES = 40
IN_NUMBERS = b"0123456789+-.eE"


class Span:
    """A list, long string or number that is still text. See `scanner` for the record's fields."""

    __slots__ = ("count", "dimensions", "kinds", "marks", "ragged", "start", "stop", "text")

    def __init__(self, text: Array, record: list[int], marks: Array) -> None:
        self.text = text
        self.start, self.stop, self.count, self.kinds, self.ragged, first, last, _, *rest = record
        self.dimensions = tuple(rest)
        self.marks: list[list[int]] = (
            marks[2 * first : 2 * last].reshape(-1, 2).tolist() if last > first else []
        )

    @property
    def is_list(self) -> bool:
        return self.text.data[self.start] == OPEN_LIST

    @property
    def is_string(self) -> bool:
        return self.text.data[self.start] == QUOTE

    def in_words(self) -> str:
        """The start of the text, as it was written but on one line."""
        written = self.text[self.start : min(self.stop, self.start + 256)].tobytes()
        return quote(" ".join(written.decode(errors="replace").split()), 256)[1:-1]

    def to_python(self, job: Job) -> Any:
        raw = self.text.data[self.start : self.stop]
        # orjson reads integers past 64 bits as floats, but none is as short as this.
        if len(raw) < 20 and self.kinds == INTEGER and not self.ragged:
            return orjson.loads(raw)
        if len(raw) > _MOST_ROOM[0]:
            raise _too_much_structure()
        if len(raw) > 256:
            job.reserve(4 * len(raw) + 64 * self.count)
        # Python refuses to read very long integers, and no parameter needs one.
        return json.loads(
            decode_utf8(raw),
            parse_int=lambda s: int(s) if len(s) < 40 else float(s),
            parse_float=read_decimal,
        )


def decode_utf8(raw: memoryview) -> str:
    try:
        return str(raw, "utf-8")
    except UnicodeDecodeError:
        raise TensorwireError("MALFORMED_BODY", "The JSON is not UTF-8; send it as that.") from None


def _too_much_structure() -> TensorwireError:
    detail = (
        f"Apart from its tensors' elements, the JSON is too large. A request may have "
        f"{MAX_TENSORS} tensors and {MAX_STEPS} steps, and data holds numbers, not objects. "
        "(In JavaScript, pass a typed array through Array.from.)"
    )
    return TensorwireError("LIMIT_EXCEEDED", detail)


def _line_and_column(text: Array, position: int) -> tuple[int, int]:
    line = column = 1
    first = _after_bom(text)
    for start in range(first, position, 1 << 18):
        piece = text[start : min(position, start + (1 << 18))]
        if (breaks := np.flatnonzero(piece == ord("\n"))).size:
            line, column, piece = line + breaks.size, 1, piece[breaks[-1] + 1 :]
        column += int(np.count_nonzero(piece & 0xC0 != 0x80))
    return line, column


def _syntax_error(text: Array, position: int) -> TensorwireError:
    line, column = _line_and_column(text, position)
    before = text[max(_after_bom(text), position - mistakes.CONTEXT) : position].tobytes()
    after = text[position : position + mistakes.CONTEXT].tobytes()
    problem = mistakes.explain(before.decode(errors="replace"), after.decode(errors="replace"))
    detail = f"Invalid JSON at line {line}, column {column}: {problem}."
    return TensorwireError("MALFORMED_BODY", detail, None, {"line": line, "column": column})


def _after_bom(text: Array) -> int:
    return 3 if bytes(text.data[:3]) == codecs.BOM_UTF8 else 0


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    return fields if len(fields) == len(pairs) else unique(pairs)


class _Parser(threading.local):
    """A thread's own decoder and room, since making them anew is much of a small request."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        spans = self.spans
        self.decoder = json.JSONDecoder(
            object_pairs_hook=_object, parse_constant=lambda _: spans.pop()
        )
        self.room = np.empty(_USUAL_ROOM[0], UINT8), np.empty(_USUAL_ROOM[1], np.int64)


_PARSER = _Parser()


def spans_of(text: Array, words: list[int], marks: Array) -> list[Span]:
    spans, at = [], 0
    while at < len(words):
        after = at + scanner.DIMENSIONS + words[at + scanner.RANK]
        spans.append(Span(text, words[at:after], marks))
        at = after
    return spans


def _room_for_marks(text_bytes: int) -> Array:
    return np.empty(2 + text_bytes // scanner.MARK_SPACING, np.int64)


def _parse(job: Job, text: Array, start: int, stop: int, open_top: bool) -> Any:
    marks = _room_for_marks(stop - start)
    envelope, records = _PARSER.room
    found = scanner.scan(text, start, stop, open_top, envelope, records, marks)
    if found[0] == scanner.FULL:
        sizes = [min(most, 9 * (stop - start) + 256) for most in _MOST_ROOM]
        job.reserve(sizes[0] + 8 * sizes[1])
        envelope, records = np.empty(sizes[0], UINT8), np.empty(sizes[1], np.int64)
        found = scanner.scan(text, start, stop, open_top, envelope, records, marks)
        job.reserve(_OBJECT_BYTES * (found[2] + found[3]))
    outcome, position, envelope_bytes, record_words = found
    if outcome == scanner.SYNTAX:
        raise _syntax_error(text, position)
    if outcome == scanner.FULL:
        raise _too_much_structure()
    if outcome == scanner.TOO_DEEP:
        detail = f"The JSON is nested too deeply; a tensor has at most {MAX_RANK} axes."
        raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": MAX_RANK})

    try:
        _PARSER.spans += reversed(spans_of(text, records[:record_words].tolist(), marks))
        return _PARSER.decoder.raw_decode(decode_utf8(envelope.data[:envelope_bytes]))[0]
    finally:
        _PARSER.spans.clear()


def parse(job: Job, text: Array) -> Any:
    """The value of a UTF-8 text, with a `Span` for each part that was lifted out."""
    return _parse(job, text, _after_bom(text), text.size, open_top=False)


def parse_string(job: Job, text: str) -> Any:
    return parse(job, np.frombuffer(text.encode(errors="replace"), UINT8))


def are_numbers(listed: str, count: int) -> bool:
    """Whether it is so many numbers, with commas and nothing else between them."""
    raw = listed.encode(errors="replace")
    if raw.translate(None, IN_NUMBERS + b","):
        return False
    text, (envelope, records) = np.frombuffer(b"[%b]" % raw, UINT8), _PARSER.room
    found = scanner.scan(text, 0, text.size, False, envelope, records, _room_for_marks(text.size))
    return bool(found[0] == scanner.DONE and records[scanner.COUNT] == count)


def items_of(job: Job, value: Any) -> Any:
    """A lifted list as a Python list, whose own items may still be spans."""
    if isinstance(value, Span) and value.is_list:
        return _parse(job, value.text, value.start, value.stop, open_top=True)
    return value
