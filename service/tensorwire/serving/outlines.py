"""What is cached for requests that differ only in their tensors' elements."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tensorwire.core.dtypes import is_float
from tensorwire.engine.executor import Execution
from tensorwire.engine.planning.plan import Plan
from tensorwire.engine.served_job import SMALL_WORK
from tensorwire.ir.tracer import Recipe
from tensorwire.request.sources import Source
from tensorwire.serving.history import BRIEF_BYTES, History
from tensorwire.serving.store_session import PinnedEntry, StoreSession
from tensorwire.serving.work import Writer
from tensorwire.store.entry import StoredTensor


class OutlinePlan(NamedTuple):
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
    history: History
    pinned: OutlinePlan | None = None

    def pin(
        self, execution: Execution, inputs: Mapping[str, Source], store: StoreSession | None
    ) -> None:
        """Keep a plan that does not depend on data, if its requests are brief."""
        if not ((plan := execution.plan) and self.history.is_brief):
            return
        # The outline may have been brief with another program, or with smaller tensors.
        if not plan.main_search and (plan.peak_bytes > BRIEF_BYTES or plan.work > SMALL_WORK):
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
        self.pinned = OutlinePlan(plan._replace(loads=own), [*entries.values()], narrowed)
