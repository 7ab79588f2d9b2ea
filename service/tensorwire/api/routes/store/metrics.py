"""The store's gauges. A caller is shown its own space alone, unless its key has `all-metrics`."""

import asyncio

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from tensorwire.api.request import ServedRequest
from tensorwire.api.runtime import Runtime
from tensorwire.errors import TensorwireError
from tensorwire.store.listings import Lister, Listing

# The other metrics must not wait long for a store that is down.
_PATIENCE_S = 1


async def _listing(lister: Lister, space: str) -> Listing | None:
    try:
        return await asyncio.wait_for(lister.listing(space), _PATIENCE_S)
    except (TensorwireError, TimeoutError):
        return None


async def store_metrics(runtime: Runtime, request: ServedRequest) -> bytes:
    if runtime.store is None or not runtime.access.may_read_store(request):
        return b""
    backend, caller, registry = runtime.store.backend, request.caller, CollectorRegistry()
    spaces = sorted(runtime.settings.spaces) if caller.all_metrics else [caller.space]

    def gauge(name: str, text: str) -> Gauge:
        return Gauge(f"tensorwire_store_{name}", text, ["space"], registry=registry)

    up = gauge("up", "Whether the store could be listed.")
    limit = gauge("limit_bytes", "The most that the space may hold.")
    entries = gauge("entries", "The entries in the space.")
    size = gauge("bytes", "The size of their files, which the limit bounds.")
    listings = await asyncio.gather(*[_listing(runtime.store.lister, space) for space in spaces])
    for space, listed in zip(spaces, listings, strict=True):
        up.labels(space).set(listed is not None)
        limit.labels(space).set(backend.quota)
        if listed is not None:
            entries.labels(space).set(len(listed.heads))
            size.labels(space).set(listed.nbytes)
    return generate_latest(registry)
