"""A queue for each entry, within one process. Like the scheduler, it belongs to no event loop."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future

from tensorwire.store.failures import OutageError, outage


class Turns:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # The first in each queue has the turn.
        self._queues: dict[Hashable, deque[Future[int]]] = {}

    def is_taken(self, key: Hashable) -> bool:
        return key in self._queues

    @contextlib.asynccontextmanager
    async def take(self, key: Hashable, patience_s: float | None = None) -> AsyncIterator[int]:
        """Gives how many turns have come straight before this one, or raises `TimeoutError`.

        If a turn ends in an outage, all who wait are refused at once, and not one after another.
        """
        ticket: Future[int] = Future()
        ticket.set_running_or_notify_cancel()
        with self._lock:
            queue = self._queues.setdefault(key, deque())
            queue.append(ticket)
            if len(queue) == 1:
                ticket.set_result(0)
        try:
            if not ticket.done():
                await asyncio.wait_for(asyncio.wrap_future(ticket), patience_s)
            yield ticket.result()
        except OutageError:
            with self._lock:
                while ticket in queue and len(queue) > 1:
                    queue.pop().set_exception(outage())
            raise
        finally:
            with self._lock:
                if ticket in queue:
                    queue.remove(ticket)
                    if not queue:
                        del self._queues[key]
                    elif ticket.done():
                        queue[0].set_result(ticket.result() + 1)
