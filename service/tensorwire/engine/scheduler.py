"""Takes requests from the event loop to worker threads, under the budget and the deadline.

Small requests have a thread to themselves, so they never wait behind large ones.
"""

import asyncio
import concurrent.futures
import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tensorwire.engine import Engine
from tensorwire.engine.budget import MAX_WAIT_S, MAX_WAITING, Budget, Share, overloaded
from tensorwire.engine.executor import Executor
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.errors import TensorwireError

Result = TypeVar("Result")

# What any request takes beyond its tensors: headers, Python objects, the parser's usual room.
REQUEST_BYTES = 32 << 10
# A request is small if its body, its result and its work (about a millisecond) all are.
SMALL_BYTES = 64 << 10
_SMALL_WORK = 2e7
_LEAST_RUNNERS = 16
_BATCH_JOBS = 16
# A job that seemed small is moved to the large ones once it has run for about twice this.
_SMALL_S = 0.005
# A small job's work, or later its outcome, and the future that awaits it.
_Errand: TypeAlias = tuple[Any, asyncio.Future[Any]]


class ClientGoneError(Exception):
    """Nobody is left to answer."""


class _NotSmallError(Exception):
    """A request with a small body asks for much; it starts again among the large ones."""


class ServedJob(PooledJob):
    """A job with a share of the memory budget, a deadline, and a client that may leave."""

    def __init__(self, scheduler: "Scheduler", client_gone: Callable[[], bool]) -> None:
        super().__init__(scheduler.engine.pool, scheduler.engine.buffers)
        self._budget = scheduler.budget
        self._share = Share()
        self._client_gone = client_gone
        self._deadline_s = scheduler.limits.deadline_s
        self.deadline = math.inf
        # What the request uses. Its share may be more, taken early for the result to come.
        self.claimed = 0
        self.small = False
        self.queued_s = self._watched_from = self._small_until = 0.0

    def start_clock(self) -> None:
        now = time.monotonic()
        self.deadline, self._watched_from = now + self._deadline_s, now + _SMALL_S

    def check(self) -> None:
        now = time.monotonic()
        if now > self.deadline:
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
                    raise _NotSmallError
        elif self._client_gone():
            raise ClientGoneError
        else:
            super().check()

    def expect(self, work: float, result_bytes: int) -> None:
        if work > _SMALL_WORK or result_bytes > SMALL_BYTES:
            self.needs_a_turn()

    def needs_a_turn(self) -> None:
        """Called once the plan shows that the work is not small."""
        if self.small:
            raise _NotSmallError

    async def admit(self, nbytes: int, spare: int = 0) -> None:
        """On the event loop: claim `nbytes` more, and `spare` too as far as the budget goes."""
        self.claimed += nbytes
        most = self._budget.total - self._budget.headroom
        wanted = max(self.claimed, min(self.claimed + spare, most))
        if not self._budget.try_grow(self._share, wanted):
            began = time.monotonic()
            granted = asyncio.wrap_future(self._budget.enqueue(self._share, wanted))
            await asyncio.wait([granted], timeout=MAX_WAIT_S)
            self.queued_s += time.monotonic() - began
            self._budget.leave_queue(self._share)

    def reserve(self, nbytes: int) -> None:
        self.claimed += nbytes
        if self._budget.try_grow(self._share, self.claimed):
            return
        self.needs_a_turn()
        began = time.monotonic()
        granted = self._budget.enqueue(self._share, self.claimed)
        self.__exit__()
        with contextlib.suppress(TimeoutError):
            granted.result(min(MAX_WAIT_S, self.deadline - began))
        self.__enter__()
        self.queued_s += time.monotonic() - began
        self._budget.leave_queue(self._share)

    def keep_only(self, nbytes: int) -> None:
        self.claimed = min(self.claimed, nbytes)
        self._budget.shrink(self._share, self.claimed)


def _outcome(work: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    try:
        return work(), None
    except (TensorwireError, ClientGoneError, _NotSmallError) as error:
        # A traceback would keep its frames' arrays alive after their memory is given back.
        error.__context__ = error.__cause__ = None
        return None, error.with_traceback(None)
    except Exception as error:
        return None, error


def _ignore_float_warnings() -> None:
    np.seterr(all="ignore")


class Scheduler:
    def __init__(self, engine: Engine, deadline_s: float) -> None:
        self.engine = engine
        self.limits = engine.limits._replace(deadline_s=deadline_s)
        self.executor = Executor(self.limits)
        self._loop = asyncio.get_running_loop()
        self.budget = Budget(engine.limits.memory_bytes, engine.buffers.make_way)
        # More threads than turns: they share the CPU in slices, so no job waits out a long one.
        self._runner_count = max(_LEAST_RUNNERS, 4 * engine.pool.threads)
        self._runners = concurrent.futures.ThreadPoolExecutor(
            self._runner_count, "tensorwire-runner", _ignore_float_warnings
        )
        self._running = 0
        # Small jobs cross to their thread and back in batches: a crossing costs more than a job.
        self._small: queue.SimpleQueue[list[_Errand]] = queue.SimpleQueue()
        self._gathered: list[_Errand] = []
        self._small_waiting = 0
        threading.Thread(target=self._serve_small, name="tensorwire-small", daemon=True).start()

    @property
    def queue_depth(self) -> int:
        """Requests that wait for memory, for a thread or for a turn on the CPU."""
        unstarted = max(0, self._running - self._runner_count) + self._small_waiting
        return self.budget.waiting + unstarted + self.engine.pool.waiting

    def _send_small(self) -> None:
        batch, self._gathered = self._gathered, []
        self._small_waiting += len(batch)
        for start in range(0, len(batch), _BATCH_JOBS):
            self._small.put(batch[start : start + _BATCH_JOBS])

    def _serve_small(self) -> None:
        _ignore_float_warnings()
        while batch := self._small.get():
            batch = [(_outcome(work), future) for work, future in batch]
            self._loop.call_soon_threadsafe(self._settle_small, batch)
            del batch

    def _settle_small(self, outcomes: list[_Errand]) -> None:
        self._small_waiting -= len(outcomes)
        for outcome, future in outcomes:
            if not future.cancelled():
                future.set_result(outcome)

    async def run(
        self, job: ServedJob, work: Callable[[], Result], refusable: bool = True
    ) -> Result:
        """Run `work` on a worker thread. If the job is `small`, `work` may be started twice."""
        if job.small:
            claimed, future = job.claimed, self._loop.create_future()
            if not self._gathered:
                self._loop.call_soon(self._send_small)
            self._gathered.append((work, future))
            result, error = await future
            if isinstance(error, _NotSmallError):
                job.small, job.claimed = False, claimed
        if not job.small:
            if refusable and self._running >= self._runner_count + MAX_WAITING:
                raise overloaded()

            def in_turn() -> Result:
                with job:
                    return work()

            self._running += 1
            try:
                result, error = await self._loop.run_in_executor(self._runners, _outcome, in_turn)
            finally:
                self._running -= 1
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        self._small.put([])
        self._runners.shutdown()
