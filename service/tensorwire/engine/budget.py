"""One memory budget for all requests in flight.

A request's share grows in stages, as it learns what it needs. Requests that already hold a share
go before new ones, and when all of them wait on each other the youngest is refused, so one always
gets through.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from tensorwire.engine.planning.limits import memory_exceeded
from tensorwire.errors import TensorwireError

# How long a request waits for memory, and how many may.
MAX_WAIT_S = 2.0
MAX_WAITING = 256
_SMALL_BYTES = 4 << 20


def overloaded() -> TensorwireError:
    return TensorwireError("OVERLOADED", "The service is full just now; try again in a second.")


class Share:
    __slots__ = ("granted", "nbytes", "wanted")

    def __init__(self) -> None:
        self.nbytes = 0
        self.wanted = 0
        self.granted: Future[bool] | None = None


class Budget:
    """`on_growth` is told the bytes left, so that buffers kept for reuse can make way."""

    def __init__(self, total: int, on_growth: Callable[[int], None]) -> None:
        self.total = total
        self.reserved = 0
        # Large requests leave this much to small ones, unless one alone needs it.
        self.headroom = total // 16
        self._on_growth = on_growth
        self._small = min(_SMALL_BYTES, self.headroom // 2)
        self._lock = threading.Lock()
        self._large: dict[Share, None] = {}
        self._queue: list[Share] = []

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def _fits(self, share: Share, nbytes: int) -> bool:
        alone = len(self._large) == (share in self._large)
        limit = self.total if nbytes <= self._small or alone else self.total - self.headroom
        return self.reserved - share.nbytes + nbytes <= limit

    def _set(self, share: Share, nbytes: int) -> None:
        self.reserved += nbytes - share.nbytes
        share.nbytes = nbytes
        if nbytes > self._small:
            self._large[share] = None
        elif self._large:
            self._large.pop(share, None)

    def _may_overtake(self, share: Share, nbytes: int) -> bool:
        return share in self._large or nbytes <= self.headroom // 2

    def try_grow(self, share: Share, nbytes: int) -> bool:
        """Grow a share to `nbytes`, if that needs no wait."""
        if nbytes <= share.nbytes:
            return True
        if nbytes > self.total:
            raise memory_exceeded(nbytes, self.total)
        with self._lock:
            if (self._queue and not self._may_overtake(share, nbytes)) or not self._fits(
                share, nbytes
            ):
                return False
            self._set(share, nbytes)
        self._on_growth(self.total - self.reserved)
        return True

    def enqueue(self, share: Share, nbytes: int) -> Future[bool]:
        """Wait to grow; the future says whether the share did. `leave_queue` must follow."""
        with self._lock:
            if len(self._queue) >= MAX_WAITING:
                raise overloaded()
            share.wanted = nbytes
            granted = share.granted = Future()
            granted.set_running_or_notify_cancel()
            self._queue.append(share)
            self._serve_queue()
        return granted

    def leave_queue(self, share: Share) -> None:
        """Raise unless the share got what it wanted."""
        with self._lock:
            if share.granted:
                self._answer(share, False)
                self._serve_queue()
        if share.nbytes < share.wanted:
            raise overloaded()
        self._on_growth(self.total - self.reserved)

    def shrink(self, share: Share, nbytes: int) -> None:
        with self._lock:
            if share.granted:
                self._answer(share, False)
            self._set(share, min(nbytes, share.nbytes))
            if self._queue:
                self._serve_queue()

    def _answer(self, share: Share, verdict: bool) -> None:
        self._queue.remove(share)
        granted, share.granted = share.granted, None
        if granted:
            granted.set_result(verdict)

    def _serve_queue(self) -> None:
        holders = [share for share in self._large if share.granted]
        blocked = False
        for share in holders + [share for share in self._queue if share not in self._large]:
            in_turn = not blocked or self._may_overtake(share, share.wanted)
            if in_turn and self._fits(share, share.wanted):
                self._set(share, share.wanted)
                self._answer(share, True)
            else:
                blocked = True
        if len(self._large) > 1 and all(share.granted for share in self._large):
            self._answer(next(reversed(self._large)), False)
