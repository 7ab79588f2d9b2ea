"""What lets the express lane run a plan on stored tensors."""

from collections.abc import Mapping
from typing import NamedTuple

from tensorwire.api.request import Headers, ServedRequest
from tensorwire.api.routes.store_visit import Visit
from tensorwire.api.runtime import Runtime
from tensorwire.core.arrays import Array
from tensorwire.engine.planning.plan import Plan
from tensorwire.request.sources import Source
from tensorwire.store.backend import Key
from tensorwire.store.entry import StoredTensor


class _Used(NamedTuple):
    key: Key
    checksum: str
    # The entry's tensors that the plan loads, by the numbers of their nodes.
    tensors: dict[int, str]


class StoredPlan(NamedTuple):
    """A plan that is right while its entries stay as they are. It holds none of their files."""

    # Its `loads` are only the request's own inputs.
    plan: Plan
    entries: list[_Used]
    # What the usual path added to the request: for the reply, and for the metrics.
    headers: Headers
    entry: tuple[str, str] | None

    def fetch(self, runtime: Runtime, request: ServedRequest) -> dict[int, Array] | None:
        """The stored tensors, or None if the request must take the usual path."""
        is_conditional = b"if-match" in request.headers or b"if-none-match" in request.headers
        if is_conditional or runtime.store is None or not runtime.access.may_read_store(request):
            return None
        arrays = {}
        for key, checksum, tensors in self.entries:
            found = runtime.store.backend.at_hand(key)
            if found is None or found.entry.checksum != checksum:
                return None
            for number, name in tensors.items():
                arrays[number] = found.entry.tensors[name]
        request.reply_headers += self.headers
        request.entry = self.entry
        return arrays


def stored_plan(plan: Plan, inputs: Mapping[str, Source], visit: Visit) -> StoredPlan:
    """It must be kept under a key that holds the visit's space."""
    used = {
        name: _Used(visit.key(name), entry.checksum, {})
        for name, entry in visit.entries.items()
        if entry
    }
    own = []
    for load in plan.loads:
        if isinstance(source := inputs[load.input], StoredTensor):
            used[source.entry].tensors[load.number] = source.name
        else:
            own.append(load)
    return StoredPlan(
        plan._replace(loads=own), [*used.values()], visit.reply_headers, visit.request.entry
    )
