"""A job with a share of the memory budget, a deadline, and a client that may leave."""

import asyncio
import concurrent.futures
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from tensorwire.engine.budget import Budget, overloaded
from tensorwire.engine.buffers import BufferPool
from tensorwire.engine.phases import COMPUTE, DECODE, QUEUE, Phases
from tensorwire.engine.planning.limits import check_work
from tensorwire.engine.pool import Pool
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.engine.shares import Share, Wake
from tensorwire.engine.tenants import Tenant
from tensorwire.errors import TensorwireError

Result = TypeVar("Result")

# What any request takes beyond its tensors: headers, Python objects, the parser's usual room.
REQUEST_BYTES = 32 << 10
# A request is small if its body, its result and its work (about a millisecond) all are.
SMALL_BYTES = 64 << 10
SMALL_WORK = 2e7
# A job that seemed small is moved to the large ones once it has run for about twice this.
_SMALL_S = 0.005
# How long a request waits for memory. The first in line and the largest wait on, or large jobs
# would never see enough free, but for less than the 30 s in which proxies expect a body taken.
_WAIT_S = 2.0
_FIRST_IN_LINE_WAIT_S = 20.0
_RECHECK_S = 0.25
# A client that has kept a share waiting for this long is not expected to free it soon.
_STALLED_S = 1.0
# The most that encoding holds, which leaves a small request's share small, and what one byte of
# a small result may become.
_ENCODING_BYTES = 7 << 19
_TEXT_PER_BYTE = 48


class ClientGoneError(ConnectionError):
    """Nobody is left to answer."""


class NotSmallError(Exception):
    """A request with a small body asks for much; it starts again among the large ones."""


def _always() -> bool:
    return True


class ServedJob(PooledJob):
    """Its claim is what the request uses. Its share may be more, taken early for what is to come.

    The coroutines are for the event loop, and `reserve` is for the thread that runs the job.
    """

    small = is_search = False
    # Whether earlier requests like its own were brief.
    seems_brief = False
    # The most that any of its plans has had.
    most_work = 0.0
    # Whether other jobs are waiting for it to pause, in its convoy.
    has_company = False
    # Whether its results will be encoded as text, and the part of its claim that is for that.
    writes_text = False
    encoding_bytes = 0
    _claimed = 0
    _deadline = math.inf
    _watched_from = _small_until = _charged = 0.0

    def __init__(
        self,
        pool: Pool,
        buffers: BufferPool,
        budget: Budget,
        deadline_s: float,
        client_gone: Callable[[], bool],
        tenant: Tenant,
    ) -> None:
        super().__init__(pool, buffers)
        self._budget = budget
        self.tenant = tenant
        self._share = Share(tenant)
        self._deadline_s = deadline_s
        self._client_gone = client_gone
        self.phases = Phases()

    @property
    def claimed(self) -> int:
        return self._claimed

    @property
    def has_much_work(self) -> bool:
        return self.most_work > SMALL_WORK

    def start_clock(self, small: bool, waited_s: float = 0) -> None:
        now = time.monotonic()
        self.small = small
        self.phases.add(QUEUE, waited_s)
        self._deadline, self._watched_from = now - waited_s + self._deadline_s, now + _SMALL_S

    def stop_clock(self) -> None:
        """A reply that has begun is encoded to its end, among the large jobs."""
        self.small, self._deadline = False, math.inf

    def check(self) -> None:
        now = time.monotonic()
        if now > self._deadline:
            detail = (
                f"The request was not done within the deadline of {self._deadline_s:g} s. "
                "Send less at a time, or raise DEADLINE_S."
            )
            raise TensorwireError("DEADLINE_EXCEEDED", detail)
        if self.small:
            # CPU time, so that a busy machine moves nobody. Most jobs end before it is read.
            if now > self._watched_from:
                self._small_until = self._small_until or time.thread_time() + _SMALL_S
                if time.thread_time() > self._small_until:
                    raise NotSmallError
        elif self._client_gone():
            raise ClientGoneError
        elif self._share.revoked_at:
            raise overloaded()
        else:
            super().check()

    def begin_decoding(self) -> None:
        self.phases.be_in(DECODE)

    def begin_computing(self) -> None:
        self.phases.be_in(COMPUTE)

    def charge(self, work: float, purpose: str) -> None:
        self._charged += work
        if self.small and self._charged > SMALL_WORK:
            raise NotSmallError
        check_work(self._charged / self.threads, self._deadline_s, purpose)

    def expect(self, work: float, result_bytes: int) -> None:
        self.most_work = max(self.most_work, work)
        if self.small and (self.has_much_work or result_bytes > SMALL_BYTES):
            raise NotSmallError
        if self.writes_text:
            # It joins the plan's own claim, so that what can never fit is refused without a wait.
            room = min(_ENCODING_BYTES, _TEXT_PER_BYTE * result_bytes)
            self._claimed += room - self.encoding_bytes
            self.encoding_bytes = room

    def expect_search(self) -> None:
        self.is_search = True

    def restart_as_large(self, claimed: int) -> None:
        """Forget what was claimed beyond `claimed`, since the work will claim it again."""
        self.small, self._claimed, self.encoding_bytes, self._charged = False, claimed, 0, 0.0

    async def admit(self, nbytes: int) -> None:
        """Claim `nbytes` more."""
        self._claimed += nbytes
        if not self._budget.try_grow(self._share, self._claimed):
            await self._wait_to_grow(self._claimed)

    async def hold_ahead(self, needed: int, likely: int) -> None:
        """Take a share for `needed` bytes more, and `likely` more as far as the budget goes."""
        least, budget = self._claimed + needed, self._budget
        is_modest = least + likely <= budget.total - budget.headroom
        if not (is_modest and budget.try_grow(self._share, least + likely)):
            await self._wait_to_grow(least, likely)

    def reserve(self, nbytes: int) -> None:
        self._claimed += nbytes
        if nbytes > self._budget.headroom:
            self._buffers.expect_growth(nbytes)
        if self._budget.try_grow(self._share, self._claimed):
            return
        if self.small:
            raise NotSmallError
        granted = self._budget.enqueue(self._share, self._claimed)
        interrupted = self.phases.enter(QUEUE)
        self.__exit__()
        for seconds in self._waits():
            if concurrent.futures.wait([granted], seconds).done:
                break
        self.__enter__()
        self.phases.enter(interrupted)
        self._budget.leave_queue(self._share)

    async def _wait_to_grow(self, nbytes: int, spare: int = 0) -> None:
        granted = asyncio.wrap_future(self._budget.enqueue(self._share, nbytes, spare))
        interrupted = self.phases.enter(QUEUE)
        for seconds in self._waits():
            await asyncio.wait([granted], timeout=seconds)
            if granted.done():
                break
        self.phases.enter(interrupted)
        self._budget.leave_queue(self._share)

    def _waits(self) -> Iterator[float]:
        """How long to wait next, for as long as the share should."""
        began, budget, share = time.monotonic(), self._budget, self._share
        yield max(0.0, min(budget.grace_s(share), self._deadline - began))
        latest = min(began + _FIRST_IN_LINE_WAIT_S, self._deadline)
        while (now := time.monotonic()) < latest:
            if now >= began + _WAIT_S and (self._client_gone() or not budget.turn_is_coming(share)):
                return
            budget.make_room(share)
            yield min(_RECHECK_S, latest - now)

    def wake_if_revoked(self, wake: Wake | None) -> Wake | None:
        """`wake` may be called on any thread, and twice. Returns the one that it replaces."""
        replaced, self._share.on_revoked = self._share.on_revoked, wake
        if wake and self._share.revoked_at:
            wake()
        return replaced

    async def unless_revoked(self, waiting: Awaitable[Result]) -> Result:
        """For a wait on the client, in which the job would not notice a revoked share."""
        loop, is_waiting = asyncio.get_running_loop(), True

        def interrupt() -> None:
            if is_waiting and not timeout.expired():
                timeout.reschedule(0)

        replaced = self.wake_if_revoked(lambda: loop.call_soon_threadsafe(interrupt))
        try:
            async with asyncio.timeout(None) as timeout:
                return await waiting
        except TimeoutError:
            if timeout.expired():
                raise overloaded() from None
            raise
        finally:
            is_waiting = False
            self.wake_if_revoked(replaced)

    def begin_reply(self) -> None:
        """The work is done, and perhaps written to the store, so nothing may refuse it now."""
        self._budget.protect(self._share)

    def release(self, nbytes: int) -> None:
        """Give up part of the claim, but keep the share for what is claimed next."""
        self._claimed -= nbytes

    def keep_only(self, nbytes: int) -> None:
        self._claimed = min(self._claimed, nbytes)
        self._budget.shrink(self._share, self._claimed)

    def end(self) -> None:
        """Give everything back. A cancelled request's thread stops at its next check."""
        self.small, self._client_gone = False, _always
        self._claimed = 0
        self._budget.close(self._share)

    def await_body(self, announced_bytes: int) -> None:
        self._budget.announce(self._share, announced_bytes)
        self.wait_on_client()

    def wait_on_client(self) -> None:
        """From here the client sets the pace, as it sends or reads."""
        self._budget.depend_on_client(self._share, _STALLED_S)

    def wait_on_slow_upload(self, coming: int) -> None:
        """Give back what was held ahead: the `coming` bytes are claimed as they arrive."""
        self._budget.depend_on_client(self._share, 0, self._claimed + coming)
        self._budget.shrink(self._share, self._claimed)

    def stop_waiting_on_client(self) -> None:
        self._budget.depend_on_server(self._share)
