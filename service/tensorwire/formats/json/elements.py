"""A tensor whose elements are a JSON list of numbers."""

import re

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, FLOAT64, INT64, UINT8, UINT64, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, check_rank
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.json.kernels import numbers
from tensorwire.formats.json.kernels.tokens import BOOLEAN, INTEGER, LONG_INTEGER
from tensorwire.formats.json.text import Span
from tensorwire.graph.sources import Probe, Source, label_of, out_of_range

_TOKEN = re.compile(r'"[^"]*"?|[^\s,\]}]*')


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


def _fits(span: Span, shape: Shape, size: int) -> bool:
    if len(span.dimensions) <= 1:
        return span.count == size
    # Nesting cannot show the axes after an empty one.
    return span.dimensions == (shape if span.count else shape[: len(span.dimensions)])


class NumberList(Source):
    has_data = True

    def __init__(
        self, job: Job, span: Span, dtype: DType | None, shape: Shape | None, pointer: str
    ) -> None:
        if span.ragged:
            raise _ragged(span, pointer)
        check_rank(len(span.dimensions), pointer)
        typed = dtype is not None
        super().__init__(
            dtype if typed else _inferred_dtype(span),
            span.dimensions if shape is None else shape,
            pointer,
            typed,
        )
        self.span = span
        if shape is not None and not _fits(span, shape, self.size):
            nested = len(span.dimensions) > 1
            found = f"is nested as {list(span.dimensions)}" if nested else f"has {span.count}"
            detail = (
                f"{self.label} has shape {list(shape)}, or {self.size} elements, but its data "
                f"{found}; make them agree."
            )
            context = {"expected": self.size, "got": span.count}
            raise TensorwireError("INVALID_TENSOR", detail, pointer, context)
        if not typed and self.dtype == INT64 and span.kinds & LONG_INTEGER:
            self.dtype = next((d for d in (INT64, UINT64) if Probe(d)(job, self)), FLOAT64)

    def load(self, job: Job, dtype: DType) -> Array:
        span = self.span
        flat = job.empty((span.count * dtype.itemsize,), UINT8)
        marks = [[span.start, 0], *span.marks, [span.stop, span.count]]

        def task(index: int) -> None:
            (at, start), (_, stop) = marks[index : index + 2]
            found = numbers.read_numbers(span.text, at, flat, start, stop, *numbers.LAYOUTS[dtype])
            if found[0] != numbers.OK:
                raise self._refusal(dtype, *found)

        job.split(len(marks) - 1, task)
        return np.ndarray(self.shape, dtype, flat)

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
            problem += '; write a missing value as "NaN"'
        return self.bad_element(element, problem)
