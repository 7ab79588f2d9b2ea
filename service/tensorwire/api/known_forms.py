"""Remembers the plans of small JSON requests, since callers mostly vary only the elements.

A request's form is all of it but its tensors' elements. Parsing, validating and planning that is
most of a small request's cost. Elements and results are never kept.
"""

from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

from tensorwire.formats.json_elements import NumberList
from tensorwire.formats.json_text import Span, outline
from tensorwire.sources import Source
from tensorwire.tensor import Array, DType, Shape

Plan = TypeVar("Plan")

_MOST_FORMS = 128
_MOST_FORM_BYTES = 2048


class _Slot(NamedTuple):
    name: str
    span: int
    dtype: DType | None
    shape: Shape
    pointer: str


def _form(body: Array, spans: list[Span], holds_elements: frozenset[int]) -> Hashable:
    return tuple(
        [
            (span.dimensions, span.kinds, span.ragged, span.is_string)
            if index in holds_elements
            else body.data[span.start : span.stop].tobytes()
            for index, span in enumerate(spans)
        ]
    )


class KnownForms(Generic[Plan]):
    """For one thread."""

    def __init__(self) -> None:
        # Which spans hold elements follows from the route and the envelope.
        self._element_spans: dict[Hashable, frozenset[int]] = {}
        self._plans: dict[Hashable, tuple[Plan, list[_Slot]]] = {}

    def recall(self, route: str, body: Array) -> tuple[Plan, dict[str, Source]] | None:
        """The plan of a request of this form, and this request's inputs."""
        if (found := outline(body)) is None:
            return None
        envelope, spans = found
        holds_elements = self._element_spans.get((route, envelope))
        if holds_elements is None:
            return None
        known = self._plans.get((route, envelope, _form(body, spans, holds_elements)))
        if known is None:
            return None
        return known[0], {
            name: NumberList(spans[index], dtype, shape, pointer)
            for name, index, dtype, shape, pointer in known[1]
        }

    def remember(self, route: str, body: Array, inputs: dict[str, Source], plan: Plan) -> None:
        """Does nothing unless every input is a span of the body's outline."""
        if (found := outline(body)) is None:
            return
        envelope, spans = found
        places, slots = {span.start: index for index, span in enumerate(spans)}, []
        for name, source in inputs.items():
            span = source.span if isinstance(source, NumberList) else None
            if span is None or span.text is not body or span.start not in places:
                return
            dtype = source.dtype if source.typed else None
            slots.append(_Slot(name, places[span.start], dtype, source.shape, source.pointer))
        holds_elements = frozenset(slot.span for slot in slots)
        others = (span for index, span in enumerate(spans) if index not in holds_elements)
        if len(envelope) + sum(span.stop - span.start for span in others) > _MOST_FORM_BYTES:
            return
        if len(self._plans) >= _MOST_FORMS:
            self._element_spans.clear()
            self._plans.clear()
        self._element_spans[route, envelope] = holds_elements
        self._plans[route, envelope, _form(body, spans, holds_elements)] = plan, slots
