"""One memory budget for all requests in flight.

A request's share grows in stages, as its body arrives and as it learns what it needs. Those that
must wait are served in order of arrival, and light ones may pass while they leave room for the
first in line. When all large requests wait on each other the youngest is refused, so one always
gets through.

Keys share it fairly. The key that holds least is served first, and may pass a richer one's line.
Where that is not enough, the shares of a richer tenant are revoked.
"""

import bisect
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from operator import attrgetter

from tensorwire.engine.planning.limits import memory_exceeded
from tensorwire.engine.shares import Share, choose_victims
from tensorwire.engine.tenants import Tenant, may_join
from tensorwire.errors import TensorwireError

# How many requests may wait for memory, before a tenant is held to an equal part of the places.
MAX_WAITING = 256
_SMALL_BYTES = 4 << 20
# A share of up to this never waits behind another.
_TINY_BYTES = 256 << 10
# How long a small request and a large one wait for memory to come free, before they take it.
_SMALL_GRACE_S, _LARGE_GRACE_S = 0.1, 0.4
# How long a client has to take its reply, before the share may be revoked.
_REPLY_S = 1.0
_BY_ARRIVAL = attrgetter("arrival")


def overloaded() -> TensorwireError:
    return TensorwireError("OVERLOADED", "The service is full just now; try again in a second.")


def _eventual_size(share: Share) -> int:
    return max(share.needed + share.spare, 2 * share.body_bytes)


class Budget:
    """`on_growth` is told the bytes left, so that buffers kept for reuse can make way."""

    def __init__(self, total: int, on_growth: Callable[[int], None]) -> None:
        self.total = total
        self.reserved = 0
        # Large requests leave this much to small ones, unless one alone needs it.
        self.headroom = total // 16
        self._on_growth = on_growth
        self._small = min(_SMALL_BYTES, self.headroom // 2)
        self._light = self.headroom // 2
        self._lock = threading.Lock()
        self._holders: set[Share] = set()
        self._large: set[Share] = set()
        # Connections have one request each, so they count together and go in order of arrival.
        self._held_by_key: dict[bytes, int] = defaultdict(int)
        self._queue: list[Share] = []
        # Of those that wait for memory which no stalled client holds.
        self._first_in_line: Share | None = None
        self._largest_in_line: Share | None = None
        # Shares that only a client can free, and from when each counts as stalled.
        self._stalls_at: dict[Share, float] = {}

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def try_grow(self, share: Share, nbytes: int) -> bool:
        """Grow a share to `nbytes`, if that needs no wait."""
        if nbytes <= share.nbytes:
            return True
        if nbytes > self.total:
            raise memory_exceeded(nbytes, self.total)
        with self._lock:
            if (
                share.closed
                or (self._first_in_line and not self._may_pass(self._first_in_line, share, nbytes))
                or (share.upload_bytes and not self._can_finish(share))
                or not self._fits(share, nbytes)
            ):
                return False
            self._set(share, nbytes)
        self._on_growth(self.total - self.reserved)
        return True

    def enqueue(self, share: Share, nbytes: int, spare: int = 0) -> Future[bool]:
        """Wait to grow; the future says whether the share did. `leave_queue` must follow."""
        with self._lock:
            if share.closed or share.revoked_at or not self._has_place_for(share.tenant):
                raise overloaded()
            share.needed, share.spare = nbytes, spare
            granted = share.granted = Future()
            granted.set_running_or_notify_cancel()
            bisect.insort(self._queue, share, key=_BY_ARRIVAL)
            self._serve_queue()
        return granted

    def turn_is_coming(self, share: Share) -> bool:
        """Whether a waiting share should wait on: it is the first in line, or the largest."""
        with self._lock:
            self._serve_queue()
            return share in (self._first_in_line, self._largest_in_line) or not share.granted

    def grace_s(self, share: Share) -> float:
        """How long a share should have waited before `make_room` is called for it."""
        return _SMALL_GRACE_S if _eventual_size(share) <= self._small else _LARGE_GRACE_S

    def make_room(self, share: Share) -> None:
        """Revoke richer tenants' shares, if they can meet a waiting one's fair claim."""
        with self._lock:
            victims = self._victims_for(share) if share.granted else []
            for victim in victims:
                share.has_priority, victim.revoked_at = True, time.monotonic()
                if victim.granted:
                    self._answer(victim, False)
            if victims:
                self._serve_queue()
        for victim in victims:
            if wake := victim.on_revoked:
                wake()

    def protect(self, share: Share) -> None:
        """Its request's work is done. Only a client that is slow over the reply loses it now."""
        with self._lock:
            share.revoked_at, share.revocable_from = 0.0, time.monotonic() + _REPLY_S

    def leave_queue(self, share: Share) -> None:
        """Raise unless the share got what it wanted."""
        with self._lock:
            if share.granted:
                self._answer(share, False)
                self._serve_queue()
        if share.nbytes < share.needed:
            raise overloaded()
        self._on_growth(self.total - self.reserved)

    def shrink(self, share: Share, nbytes: int) -> None:
        with self._lock:
            self._set(share, min(nbytes, share.nbytes))
            if self._queue:
                self._serve_queue()

    def close(self, share: Share) -> None:
        """Take a share back for good: the thread of a cancelled request may still ask for more."""
        with self._lock:
            share.closed = True
            if share.granted:
                self._answer(share, False)
            self._set(share, 0)
            self._stalls_at.pop(share, None)
            if self._queue:
                self._serve_queue()

    def announce(self, share: Share, body_bytes: int) -> None:
        share.body_bytes = body_bytes

    def depend_on_client(self, share: Share, grace_s: float, upload_bytes: int = 0) -> None:
        """Note that the share's client sets its pace, and counts as stalled after `grace_s`."""
        with self._lock:
            self._stalls_at[share] = time.monotonic() + grace_s
            share.upload_bytes = upload_bytes

    def depend_on_server(self, share: Share) -> None:
        with self._lock:
            self._stalls_at.pop(share, None)
            share.upload_bytes = 0

    def count(self, change: int) -> None:
        """Count memory that is bounded elsewhere and cannot wait."""
        with self._lock:
            self.reserved += change
            if change < 0 and self._queue:
                self._serve_queue()

    def _has_place_for(self, tenant: Tenant) -> bool:
        places = Counter(share.tenant for share in self._queue)
        return may_join(MAX_WAITING, len(self._queue), places[tenant], len(places))

    def _rank(self, share: Share) -> tuple[bool, int, int]:
        return not share.has_priority, self._held_by_key[share.tenant.key], share.arrival

    def _claim(self, share: Share, nbytes: int) -> int:
        """What its tenant would hold, with this share at `nbytes` or at its likely size."""
        key = share.tenant.key
        others = self._held_by_key[key] - share.nbytes if key else 0
        return others + max(nbytes, 2 * share.body_bytes)

    def _victims_for(self, share: Share) -> list[Share]:
        """A key may claim up to half of the budget, and a connection a small request's room."""
        wanted = max(share.wanted, share.upload_bytes)
        claim = self._claim(share, wanted)
        if claim > (self.total // 2 if share.tenant.key else self._small):
            return []
        limit = self.total - self.headroom * (wanted > self._small)
        missing = self.reserved - share.nbytes + wanted - limit
        return choose_victims(self._holders, self._held_by_key, share.tenant, claim, missing)

    def _stalled_bytes(self) -> int:
        now = time.monotonic()
        return sum(
            share.nbytes
            for share, moment in self._stalls_at.items()
            if moment <= now and not share.granted
        )

    def _fits(self, share: Share, nbytes: int) -> bool:
        alone = len(self._large) == (share in self._large)
        limit = self.total if nbytes <= self._small or alone else self.total - self.headroom
        return self.reserved - share.nbytes + nbytes <= limit

    def _can_finish(self, share: Share) -> bool:
        """The banker's rule: a slow upload grows only if it could end before the other slow ones.

        So the one that grew last can always go on, and they cannot block one another for good.
        """
        others = sum(each.nbytes for each in self._large if each.upload_bytes and each is not share)
        return not others or others + share.upload_bytes <= self.total - self.headroom

    def _goes_before(self, first: Share, share: Share, nbytes: int) -> bool:
        if share.tenant.key == first.tenant.key:
            return share.arrival < first.arrival
        return self._claim(share, nbytes) <= min(self.total // 2, self._claim(first, first.wanted))

    def _may_pass(self, first: Share, share: Share, nbytes: int) -> bool:
        if share.has_priority or nbytes <= min(_TINY_BYTES, self._small):
            return True
        if not first.has_priority and self._goes_before(first, share, nbytes):
            return True
        if nbytes > self._light:
            return False
        heavy = sum(each.nbytes for each in self._large if each.nbytes > self._light)
        room = self.total - self.headroom - first.wanted
        if nbytes <= self._small:
            room = max(room, self.headroom)
        return self.reserved - heavy - share.nbytes + nbytes <= room

    def _set(self, share: Share, nbytes: int) -> None:
        self.reserved += nbytes - share.nbytes
        self._held_by_key[share.tenant.key] += nbytes - share.nbytes
        share.nbytes = nbytes
        (self._holders.add if nbytes else self._holders.discard)(share)
        if nbytes > self._small:
            self._large.add(share)
        elif self._large:
            self._large.discard(share)

    def _answer(self, share: Share, verdict: bool) -> None:
        self._queue.remove(share)
        if share is self._first_in_line:
            self._first_in_line = next(iter(self._queue), None)
        if verdict:
            self._set(share, share.wanted)
        granted, share.granted, share.has_priority = share.granted, None, False
        if granted:
            granted.set_result(verdict)

    def _serve_queue(self) -> None:
        line: list[Share] = []
        stalled = self._stalled_bytes()
        within_reach = self.total - stalled - self.headroom * (stalled > self._small)
        # What the others in the queue hold will not be freed by waiting either.
        unheld = self.total - self.headroom - stalled - sum(each.nbytes for each in self._queue)
        for share in sorted(self._queue, key=self._rank):
            share.wanted = max(share.needed, min(share.needed + share.spare, unheld + share.nbytes))
            # An upload that waits for another upload keeps nobody else waiting.
            if share.upload_bytes and not self._can_finish(share):
                continue
            in_turn = not line or self._may_pass(line[0], share, share.wanted)
            if in_turn and self._fits(share, share.wanted):
                self._answer(share, True)
            elif share.wanted <= within_reach:
                line.append(share)
        self._first_in_line = line[0] if line else None
        self._largest_in_line = max(line, key=_eventual_size, default=None)
        if self._large and all(share.granted for share in self._large):
            self._break_deadlock()

    def _break_deadlock(self) -> None:
        """No large share will end by itself. Let one go on out of turn, or refuse the last."""
        holders = sorted(self._large, key=self._rank)
        able = next((share for share in holders if self._fits(share, share.wanted)), None)
        if able:
            self._answer(able, True)
        elif len(holders) > 1:
            self._answer(holders[-1], False)
