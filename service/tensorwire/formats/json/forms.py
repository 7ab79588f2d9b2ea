"""Remembers the plans of small JSON requests, since callers mostly vary only the elements.

A request's form is all of it but its tensors' elements. Parsing, validating and planning that is
most of a small request's cost. Elements and results are never kept.
"""

from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8, DType
from tensorwire.core.shapes import Shape
from tensorwire.formats.json.elements import NumberList
from tensorwire.formats.json.kernels import numbers, scanner
from tensorwire.formats.json.kernels.scanner import DIMENSIONS, KINDS, RAGGED, RANK, START, STOP
from tensorwire.formats.json.kernels.tokens import QUOTE
from tensorwire.formats.json.text import spans_of
from tensorwire.graph.sources import Source

Plan = TypeVar("Plan")

MOST_BODY_BYTES = 64 << 10
_MOST_FORMS = 128
_MOST_FORM_BYTES = 2048


class _Slot(NamedTuple):
    """An array to read, and the number of the span that holds its elements."""

    span: int
    dtype: DType
    shape: Shape
    size: int
    layout: tuple[int, int, int]


class KnownForms(Generic[Plan]):
    """For one thread."""

    def __init__(self) -> None:
        # Which spans hold elements follows from the route and the envelope.
        self._roles: dict[Hashable, list[bool]] = {}
        self._plans: dict[Hashable, tuple[Plan, list[_Slot]]] = {}
        self._envelope, self._records = np.empty(_MOST_FORM_BYTES, UINT8), np.empty(512, INT64)
        self._marks = np.empty(2 + MOST_BODY_BYTES // scanner.MARK_SPACING, INT64)
        self._envelope_view, self._words = self._envelope.data, self._records.data

    def _scan(self, route: str, body: Array) -> tuple[Hashable, list[int]] | None:
        """The route with the envelope, and the scanner's records."""
        if body.size > MOST_BODY_BYTES:
            return None
        outcome, _, size, words = scanner.scan(
            body, 0, body.size, False, self._envelope, self._records, self._marks
        )
        if outcome != scanner.DONE:
            return None
        return (route, self._envelope_view[:size].tobytes()), self._words[:words].tolist()

    def recall(self, route: str, body: Array) -> tuple[Plan, list[Array]] | None:
        """The plan of a request of this form, and the arrays that it wanted, read from this one.

        None too if an element is bad, which is for the usual path to explain.
        """
        found = self._scan(route, body)
        if found is None or (roles := self._roles.get(found[0])) is None:
            return None
        form, starts = _form(*found, body.tobytes(), roles)
        if (known := self._plans.get(form)) is None:
            return None
        arrays = []
        for span, dtype, shape, size, layout in known[1]:
            raw = np.empty(size * layout[1], UINT8)
            if numbers.read_numbers(body, starts[span], raw, 0, size, *layout)[0] != numbers.OK:
                return None
            arrays.append(np.ndarray(shape, dtype, raw))
        return known[0], arrays

    def remember(
        self, route: str, body: Array, plan: Plan, wanted: list[tuple[Source, DType]]
    ) -> None:
        """Does nothing unless every wanted input is a span of the body itself."""
        if (found := self._scan(route, body)) is None:
            return
        outline, words = found
        spans = spans_of(body, words, self._marks)
        starts = [span.start for span in spans]
        lengths = [span.stop - span.start for span in spans]
        roles, slots = [False] * len(starts), []
        for source, dtype in wanted:
            span = source.span if isinstance(source, NumberList) else None
            if span is None or span.text is not body or span.start not in starts:
                return
            number = starts.index(span.start)
            roles[number], lengths[number] = True, 0
            slots.append(_Slot(number, dtype, source.shape, span.count, numbers.LAYOUTS[dtype]))
        if sum(lengths) > _MOST_FORM_BYTES:
            return
        if len(self._plans) >= _MOST_FORMS:
            self._roles.clear()
            self._plans.clear()
        self._roles[outline] = roles
        self._plans[_form(outline, words, body.tobytes(), roles)[0]] = plan, slots


def _form(
    outline: Hashable, words: list[int], text: bytes, roles: list[bool]
) -> tuple[Hashable, list[int]]:
    """Also returns where each span starts."""
    form, starts, at = [outline], [], 0
    for holds_elements in roles:
        start, after = words[at + START], at + DIMENSIONS + words[at + RANK]
        if holds_elements:
            kinds = words[at + KINDS], words[at + RAGGED], text[start] == QUOTE
            form.append((*kinds, *words[at + DIMENSIONS : after]))
        else:
            form.append(text[start : words[at + STOP]])
        starts.append(start)
        at = after
    return tuple(form), starts
