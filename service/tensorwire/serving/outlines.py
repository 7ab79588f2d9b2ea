"""What is cached for requests that differ only in their tensors' elements."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tensorwire.core.dtypes import is_float
from tensorwire.engine.executor import Execution
from tensorwire.engine.planning.plan import Plan
from tensorwire.engine.served_job import SMALL_WORK
from tensorwire.ir.tracer import Recipe
from tensorwire.request.sources import Source
from tensorwire.serving.store_session import PinnedEntry, StoreSession
from tensorwire.serving.work import Writer
from tensorwire.store.entry import StoredTensor

# An outline is brief while nearly all of its requests take less than this time and memory. A quick
# one scores 1, and a slow one, which may only have been interrupted, costs `_SLOW_COST`.
_BRIEF_S = 0.001
_BRIEF_BYTES = 1 << 20
_BRIEF_SCORE, _MOST_SCORE, _SLOW_COST = 8, 32, 4
# A search is brief by its work, since it may share its time. One pass then takes up to about 4 ms.
BRIEF_SEARCH_WORK = 1e9


class PinnedPlan(NamedTuple):
    """A plan that serves a whole outline, while its entries stay as they are."""

    # Its `loads` are only the request's own inputs.
    plan: Plan
    entries: list[PinnedEntry]
    # The nodes of untyped floats. With a 0 among them, which may be an underflow, it may not serve.
    narrowed: list[int]


@dataclass(slots=True)
class CachedOutline:
    """What requests with one outline decode to, but for their inputs."""

    recipe: Recipe
    write: Writer
    writes_text: bool
    pinned: PinnedPlan | None = None
    # Whether its last request had too much work to be small, and whether that was a search.
    is_large: bool = False
    is_search: bool = False
    # The entry's own program, if that is what it ran. That may change under the same outline.
    stored_program: str = ""
    _score: int = 0

    @property
    def is_brief(self) -> bool:
        return self._score >= _BRIEF_SCORE

    @property
    def is_brief_search(self) -> bool:
        return self.is_search and self.is_brief

    def note_search(self, was_brief: bool) -> None:
        self.note_time(0 if was_brief else math.inf)

    def note_time(self, seconds: float) -> None:
        if seconds >= _BRIEF_S:
            self._score = max(0, self._score - _SLOW_COST)
        elif self._score < _MOST_SCORE:
            self._score += 1

    def pin(
        self, execution: Execution, inputs: Mapping[str, Source], store: StoreSession | None
    ) -> None:
        """Keep a plan that does not depend on data, if its requests are brief."""
        if not ((plan := execution.plan) and self.is_brief):
            return
        # The outline may have been brief with another program, or with smaller tensors.
        if not plan.main_search and (plan.peak_bytes > _BRIEF_BYTES or plan.work > SMALL_WORK):
            return
        if (fitting := execution.assumed_to_fit()) is None:
            return
        entries, own = store.pin_entries() if store else {}, []
        for load in plan.loads:
            if isinstance(source := inputs[load.input], StoredTensor):
                entries[source.entry].tensors[load.number] = source.name
            else:
                own.append(load)
        narrowed = [
            each.number for each in own if each.input in fitting and is_float(each.spec.dtype)
        ]
        self.pinned = PinnedPlan(plan._replace(loads=own), [*entries.values()], narrowed)
