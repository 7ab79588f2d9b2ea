"""A queue for each entry, within one process. Like the scheduler, it belongs to no event loop."""

import asyncio
import bisect
import contextlib
import threading
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from typing import NamedTuple

from tensorwire.store.failures import OutageError, outage


class _Ticket(NamedTuple):
    # A tenant has one ticket in each round, so that its crowd keeps another waiting for one turn.
    round: int
    tenant: Hashable
    granted: Future[int]


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The first in each queue has the turn.
        self._queues: dict[Hashable, list[_Ticket]] = {}

    def is_taken(self, key: Hashable) -> bool:
        return key in self._queues

    @contextlib.asynccontextmanager
    async def take(
        self, key: Hashable, patience_s: float | None = None, tenant: Hashable = None
    ) -> AsyncIterator[int]:
        """Gives how many turns have come straight before this one, or raises `TimeoutError`.

        If a turn ends in an outage, all who wait are refused at once, and not one after another.
        """
        granted: Future[int] = Future()
        granted.set_running_or_notify_cancel()
        with self._lock:
            queue = self._queues.setdefault(key, [])
            later_rounds = (each.round + 1 for each in reversed(queue) if each.tenant == tenant)
            ticket = _Ticket(next(later_rounds, queue[0].round if queue else 0), tenant, granted)
            bisect.insort(queue, ticket, key=lambda each: each.round)
            if len(queue) == 1:
                granted.set_result(0)
        try:
            if not granted.done():
                await asyncio.wait_for(asyncio.wrap_future(granted), patience_s)
            yield granted.result()
        except OutageError:
            with self._lock:
                while ticket in queue and len(queue) > 1:
                    queue.pop().granted.set_exception(outage())
            raise
        finally:
            with self._lock:
                if ticket in queue:
                    queue.remove(ticket)
                    if not queue:
                        del self._queues[key]
                    elif granted.done():
                        queue[0].granted.set_result(granted.result() + 1)
