"""A tensor whose elements are a JSON list."""

import math
import re

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import (
    BOOL,
    DTYPE_NAMES,
    FLOAT64,
    INT64,
    UINT8,
    UINT64,
    DType,
    is_complex,
    is_text,
    real_dtype,
)
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, check_rank
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.json.kernels import numbers
from tensorwire.formats.json.kernels.tokens import BOOLEAN, INTEGER, LONG_INTEGER
from tensorwire.formats.json.strings import read_strings
from tensorwire.formats.json.text import Span
from tensorwire.request.sources import ArraySource, Probe, Source, label_of, out_of_range

_OPENS_WITH_STRING = re.compile(rb'[\s\[]*+"')
_TOKEN = re.compile(r'"[^"]*"?|[^\s,\]}]*')
# About a millisecond.
_MOST_PARTS_TO_A_TASK = 16


def _inferred_dtype(span: Span) -> DType | None:
    if not span.count:
        return None
    if span.kinds == BOOLEAN:
        return BOOL
    return FLOAT64 if span.kinds & ~(BOOLEAN | INTEGER | LONG_INTEGER) else INT64


def _ragged(span: Span, pointer: str) -> TensorwireError:
    got, expected = (
        "a single value" if length < 0 else f"a list of {length}"
        for length in (span.count, span.kinds)
    )
    got = "a list" if span.kinds < 0 <= span.count else got
    index = list(span.dimensions)
    detail = (
        f"{label_of(pointer)}{index} is {got} where {expected} is expected; make it rectangular."
    )
    return TensorwireError("INVALID_TENSOR", detail, pointer, {"index": index})


def _fits(span: Span, written: Shape) -> bool:
    if len(span.dimensions) <= 1:
        return span.count == math.prod(written)
    # Nesting cannot show the axes after an empty one.
    return span.dimensions == (written if span.count else written[: len(span.dimensions)])


def _shape_of_pairs(span: Span, pointer: str) -> Shape:
    """Of complex elements: two numbers each, interleaved if flat and a last axis if nested."""
    if not span.count:
        return span.dimensions
    if len(span.dimensions) == 1 and span.count % 2 == 0:
        return (span.count // 2,)
    if span.dimensions[-1:] == (2,):
        return span.dimensions[:-1]
    detail = (
        f"{label_of(pointer)} is complex, but its data has the shape {list(span.dimensions)}. "
        "Write each element as two numbers, real then imaginary: [[1, 0], [0, 1]] is 1 and i."
    )
    raise TensorwireError("INVALID_TENSOR", detail, pointer)


def _cuts(span: Span, threads: int) -> list[list[int]]:
    """Marks, with the list's two ends, that give each thread equally many long tasks.

    Each task needs the GIL to start, so short ones would stand still while a reply is written.
    """
    marks = [[span.start, 0], *span.marks, [span.stop, span.count]]
    parts = len(marks) - 1
    tasks = min(parts, threads * math.ceil(parts / (threads * _MOST_PARTS_TO_A_TASK)))
    return [marks[number * parts // tasks] for number in range(tasks + 1)]


class NumberList(Source):
    has_data = True
    null_advice = 'write a missing value as "NaN"'
    _text: ArraySource | None = None
    _peeked: Array | None = None

    def __init__(
        self, job: Job, span: Span, dtype: DType | None, shape: Shape | None, pointer: str
    ) -> None:
        if span.ragged:
            raise _ragged(span, pointer)
        self.span, self._job = span, job
        self._in_pairs = dtype is not None and is_complex(dtype)
        check_rank(len(span.dimensions) - self._in_pairs, pointer)
        if shape is None:
            shape = _shape_of_pairs(span, pointer) if self._in_pairs else span.dimensions
        typed = dtype is not None
        super().__init__(dtype if typed else _inferred_dtype(span), shape, pointer, typed)
        if not _fits(span, (*shape, 2) if self._in_pairs else shape):
            raise self._disagreement()
        if not typed and self.dtype == INT64 and span.kinds & LONG_INTEGER:
            self.dtype = next((d for d in (INT64, UINT64) if Probe(d)(job, self)), FLOAT64)

    def _disagreement(self) -> TensorwireError:
        span, expected = self.span, 2 * self.size if self._in_pairs else self.size
        nested = len(span.dimensions) > 1
        found = f"is nested as {list(span.dimensions)}" if nested else f"has {span.count}"
        things = "numbers in pairs of real and imaginary" if self._in_pairs else "elements"
        detail = (
            f"{self.label} has shape {list(self.shape)}, or {expected} {things}, but its data "
            f"{found}; make them agree."
        )
        context = {"expected": expected, "got": span.count}
        return TensorwireError("INVALID_TENSOR", detail, self.pointer, context)

    @property
    def may_be_text(self) -> bool:
        """Judged by the first element."""
        written = self.span.text.data[self.span.start : self.span.stop]
        return not self.typed and bool(not self.size or _OPENS_WITH_STRING.match(written))

    def as_json(self) -> bytes:
        """Digit for digit."""
        return self.span.text[self.span.start : self.span.stop].tobytes()

    def as_text(self) -> Source:
        if self.typed and not is_text(self.spec.dtype):
            return super().as_text()
        if self._text is None:
            self._text = ArraySource(read_strings(self._job, self.span, self), self.pointer)
        return self._text

    def peek(self, job: Job, dtype: DType) -> Array:
        self._peeked = self.load(job, dtype)
        return self._peeked

    def load(self, job: Job, dtype: DType) -> Array:
        peeked, self._peeked = self._peeked, None
        if peeked is not None and peeked.dtype == dtype:
            return peeked
        del peeked
        if is_text(dtype):
            return self.as_text().load(job, dtype).astype(dtype)
        span, part = self.span, real_dtype(dtype)
        raw = job.empty((self.size * dtype.itemsize,), UINT8)
        marks = _cuts(span, job.threads)
        # Real numbers beside a complex tensor.
        widened = is_complex(dtype) and not self._in_pairs

        def task(index: int) -> None:
            (at, start), (_, stop) = marks[index : index + 2]
            room = raw[start * (dtype if widened else part).itemsize :]
            outcome, number, at = numbers.read_numbers(
                span.text, at, room, 0, stop - start, *numbers.LAYOUTS[part]
            )
            if outcome != numbers.OK:
                position = (start + number) // 2 if self._in_pairs else start + number
                raise self._refusal(dtype, outcome, position, at)
            if widened:
                raw.view(dtype)[start:stop] = room.view(part)[: stop - start].copy()

        job.split(len(marks) - 1, task)
        return np.ndarray(self.shape, dtype, raw)

    def _refusal(self, dtype: DType, outcome: int, element: int, at: int) -> TensorwireError:
        text = self.span.text[at : at + 64].tobytes().decode(errors="replace")
        shown = quote(_TOKEN.findall(text)[0], 40)[1:-1]
        name = DTYPE_NAMES[dtype] + (
            "" if self.typed else ", taken from the values and other inputs"
        )
        problem = {
            numbers.NOT_A_NUMBER: f"is {shown}, which is not a number",
            numbers.NOT_WHOLE: f"is {shown}, which is not a whole number, but the dtype is {name}",
            numbers.OUT_OF_RANGE: out_of_range(shown, dtype, self.typed),
            numbers.BOOLEAN_AMONG_NUMBERS: f"is {shown}, a boolean, but the dtype is {name}",
        }[outcome]
        if shown == "null":
            problem += f"; {self.null_advice}"
        elif outcome == numbers.NOT_A_NUMBER and not self.typed:
            problem += "; text needs the dtype string"
        return self.bad_element(element, problem)
