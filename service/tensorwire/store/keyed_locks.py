"""A fair lock for each key, within one process. Like the scheduler, it belongs to no event loop."""

import asyncio
import bisect
import contextlib
import threading
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from typing import Any, NamedTuple

from tensorwire.store.failures import OutageError, outage


class _Ticket(NamedTuple):
    # A tenant has one ticket in each round, so its crowd keeps another waiting for only one holder.
    round: int
    tenant: Hashable
    # False if the holder met an outage.
    granted: Future[bool]


class KeyedLocks:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The first in each queue is the holder.
        self._queues: dict[Hashable, list[_Ticket]] = {}

    def is_held(self, key: Hashable) -> bool:
        return key in self._queues

    def is_awaited(self, key: Hashable) -> bool:
        return len(self._queues.get(key, ())) > 1

    @contextlib.asynccontextmanager
    async def hold(
        self,
        key: Hashable,
        patience_s: float | None = None,
        tenant: Hashable = None,
        unless: Future[Any] | None = None,
    ) -> AsyncIterator[None]:
        """Raises `TimeoutError` once its patience has run out, or `unless` is done.

        If a holder meets an outage, all who wait are refused at once, and not one after another.
        """
        ticket = self._join(key, tenant)
        try:
            if not ticket.granted.done():
                ends = [asyncio.wrap_future(each) for each in (ticket.granted, unless) if each]
                await asyncio.wait(ends, timeout=patience_s, return_when=asyncio.FIRST_COMPLETED)
            if not ticket.granted.done():
                raise TimeoutError
            if not ticket.granted.result():
                raise outage()
            yield
        except OutageError:
            with self._lock:
                queue = self._queues.get(key, [])
                while ticket in queue and len(queue) > 1:
                    queue.pop().granted.set_result(False)
            raise
        finally:
            self._leave(key, ticket)

    def _join(self, key: Hashable, tenant: Hashable) -> _Ticket:
        with self._lock:
            queue = self._queues.setdefault(key, [])
            later_rounds = (each.round + 1 for each in reversed(queue) if each.tenant == tenant)
            ticket = _Ticket(next(later_rounds, queue[0].round if queue else 0), tenant, Future())
            bisect.insort(queue, ticket, key=lambda each: each.round)
            if len(queue) == 1:
                ticket.granted.set_result(True)
        return ticket

    def _leave(self, key: Hashable, ticket: _Ticket) -> None:
        with self._lock:
            if ticket in (queue := self._queues.get(key, [])):
                queue.remove(ticket)
                if not queue:
                    del self._queues[key]
                elif ticket.granted.done():
                    queue[0].granted.set_result(True)
