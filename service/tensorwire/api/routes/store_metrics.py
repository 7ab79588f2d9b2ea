"""The store's gauges. A caller is shown its own space alone."""

import asyncio

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from tensorwire.api.request import ServedRequest
from tensorwire.api.runtime import Runtime
from tensorwire.errors import TensorwireError

# The other metrics must not wait long for a store that is down.
_PATIENCE_S = 1


async def store_metrics(runtime: Runtime, request: ServedRequest) -> bytes:
    if runtime.store is None or not runtime.access.may_read_store(request):
        return b""
    backend, space, registry = runtime.store.backend, request.caller.space, CollectorRegistry()

    def show(name: str, text: str, value: int) -> None:
        Gauge(f"tensorwire_store_{name}", text, ["space"], registry=registry).labels(space).set(
            value
        )

    try:
        listed = await asyncio.wait_for(backend.listing(space), _PATIENCE_S)
    except (TensorwireError, TimeoutError):
        listed = None
    show("up", "Whether the store could be listed.", listed is not None)
    show("limit_bytes", "The most that the space may hold.", backend.quota)
    if listed is not None:
        show("entries", "The entries in the space.", len(listed))
        show("bytes", "The size of those entries.", sum(each.nbytes for each in listed))
    return generate_latest(registry)
