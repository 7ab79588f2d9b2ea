"""Takes jobs from event loops to threads, under the budget and the deadline.

Small jobs have a thread to themselves, so they never wait behind large ones, and it serves keys
round robin. The scheduler belongs to no event loop: a test client makes one for each request.
"""

import asyncio
import contextlib
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np

from tensorwire.core.arrays import quietly
from tensorwire.engine import IDLE_BUFFER_S, Engine
from tensorwire.engine.budget import Budget, overloaded
from tensorwire.engine.convoys import Convoys, Paused
from tensorwire.engine.executor import Executor
from tensorwire.engine.outcomes import Outcome, Task, outcome_in_turn, outcome_of, settle
from tensorwire.engine.phases import QUEUE
from tensorwire.engine.runners import Runners
from tensorwire.engine.served_job import NotSmallError, ServedJob
from tensorwire.engine.tenants import ANYONE, Tenant

Result = TypeVar("Result")

_LEAST_RUNNERS = 16
_BATCH_JOBS, _BATCH_S = 16, 0.005
# The heap's free memory goes back to the system once large jobs have paused for this long.
_IDLE_HEAP_S = 2


def _ignore_float_warnings() -> None:
    np.seterr(all="ignore")


def _round_robin(arrivals: queue.SimpleQueue[deque[Task]]) -> Iterator[deque[Task]]:
    """Each batch is one key's, and comes again until it has been emptied.

    The key that was served last goes to the back. A batch that arrives empty is the last.
    """
    lines: dict[bytes, deque[deque[Task]]] = {}
    served, is_open = b"", True
    while True:
        while is_open and not (lines and arrivals.empty()):
            if is_open := bool(batch := arrivals.get()):
                lines.setdefault(batch[0][0].tenant.key, deque()).append(batch)
        if not lines:
            return
        if served in lines:
            lines[served] = lines.pop(served)
        served, line = next(iter(lines.items()))
        yield line[0]
        if not line[0]:
            line.popleft()
        if not line:
            del lines[served]


def _run_some(batch: deque[Task]) -> list[tuple[asyncio.Future[Outcome], Outcome]]:
    """Jobs that only seemed small take long, so the rest of their batch waits for other keys."""
    outcomes, until = [], time.monotonic() + _BATCH_S
    while True:
        job, work, future = batch.popleft()
        outcomes.append((future, outcome_of(job, work)))
        if not batch or time.monotonic() > until:
            return outcomes


async def _until_done(
    job: ServedJob, counted: set[ServedJob], outcome: asyncio.Future[Outcome]
) -> Outcome:
    counted.add(job)
    try:
        return await outcome
    finally:
        counted.discard(job)


class Scheduler:
    def __init__(self, engine: Engine, deadline_s: float) -> None:
        self.engine = engine
        self.limits = engine.limits._replace(deadline_s=deadline_s)
        self.executor = Executor(self.limits)
        self.budget = Budget(engine.limits.memory_bytes, engine.buffers.make_way)
        # More threads than turns: they share the CPU in slices, so no job waits out a long one.
        self._runners = Runners(
            max(_LEAST_RUNNERS, 4 * engine.pool.threads), _ignore_float_warnings
        )
        self._convoys = Convoys(self._runners)
        self._release_heap_at = math.inf
        self._large_jobs: set[ServedJob] = set()
        # Those among them that are in a convoy, and are known to be brief.
        self._brief_searches: set[ServedJob] = set()
        self._small_jobs: set[ServedJob] = set()
        self._last_polled: set[ServedJob] = set()
        # Small jobs cross to their thread and back in batches: a crossing costs more than a job.
        self._gathered: dict[tuple[asyncio.AbstractEventLoop, bytes], list[Task]] = {}
        self._batches: queue.SimpleQueue[deque[Task]] = queue.SimpleQueue()
        threading.Thread(target=self._serve_small, name="tensorwire-small", daemon=True).start()

    @property
    def queue_depth(self) -> int:
        """Requests that wait for memory, for a thread or for a turn on the CPU."""
        unstarted = self._runners.unstarted + self._convoys.waiting + len(self._small_jobs)
        return self.budget.waiting + unstarted + self.engine.pool.turns.waiting

    def new_job(self, client_gone: Callable[[], bool], tenant: Tenant = ANYONE) -> ServedJob:
        engine = self.engine
        return ServedJob(
            engine.pool, engine.buffers, self.budget, self.limits.deadline_s, client_gone, tenant
        )

    @property
    def has_large_jobs(self) -> bool:
        return bool(self._large_jobs)

    @property
    def has_more_than_brief_searches(self) -> bool:
        return len(self._large_jobs) > len(self._brief_searches)

    def poll_long_jobs(self) -> bool:
        """Whether a job that was under way at the last poll still is."""
        before, self._last_polled = self._last_polled, self._large_jobs.copy()
        return not before.isdisjoint(self._last_polled)

    async def run(
        self,
        job: ServedJob,
        work: Callable[[], Result | Paused],
        refusable: bool = True,
        convoy: Hashable = None,
        small_stays_here: bool = False,
    ) -> Result:
        """Run `work` on another thread. If the job is `small`, `work` may be started twice.

        A search goes with those that name the same `convoy`, and may pause if it `has_company`.
        A small job that stays here, on the event loop, must `expect` any long work.
        """
        if job.small:
            claimed = job.claimed
            if small_stays_here:
                result, error = quietly(outcome_of, job, work)
            else:
                result, error = await _until_done(job, self._small_jobs, self._gather(job, work))
            if isinstance(error, NotSmallError):
                job.restart_as_large(claimed)
        if not job.small:
            result, error = Paused(work), None
            if job.is_search and convoy is not None:
                result, error = await self._run_in_convoy(job, work, convoy)
            if isinstance(result, Paused):
                result, error = await self._run_large(job, result.resume, refusable)
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    async def _run_in_convoy(
        self, job: ServedJob, work: Callable[[], Any], name: Hashable
    ) -> Outcome:
        job.phases.enter(QUEUE)
        if job.seems_brief:
            self._brief_searches.add(job)
        try:
            return await _until_done(job, self._large_jobs, self._convoys.join(name, job, work))
        finally:
            self._brief_searches.discard(job)
            self._release_heap_at = time.monotonic() + _IDLE_HEAP_S

    async def _run_large(self, job: ServedJob, work: Callable[[], Any], refusable: bool) -> Outcome:
        job.phases.enter(QUEUE)
        future = self._runners.submit(job.tenant, lambda: outcome_in_turn(job, work), refusable)
        # One that has started cannot be cancelled, and stops at its next check.
        replaced = job.wake_if_revoked(future.cancel)
        try:
            return await _until_done(job, self._large_jobs, asyncio.wrap_future(future))
        except asyncio.CancelledError:
            if (request := asyncio.current_task()) and not request.cancelling():
                raise overloaded() from None
            raise
        finally:
            job.wake_if_revoked(replaced)
            self._release_heap_at = time.monotonic() + _IDLE_HEAP_S

    def free_idle_memory(self) -> None:
        """To be called a few times a second."""
        buffers = self.engine.buffers
        buffers.trim(self.budget.total - self.budget.reserved, IDLE_BUFFER_S)
        if time.monotonic() > self._release_heap_at:
            self._release_heap_at = math.inf
            buffers.release_heap()

    def _gather(self, job: ServedJob, work: Callable[[], Any]) -> asyncio.Future[Outcome]:
        job.phases.enter(QUEUE)
        loop = asyncio.get_running_loop()
        line = loop, job.tenant.key
        if line not in self._gathered:
            self._gathered[line] = []
            loop.call_soon(self._send_small, line)
        future = loop.create_future()
        self._gathered[line].append((job, work, future))
        return future

    def _send_small(self, line: tuple[asyncio.AbstractEventLoop, bytes]) -> None:
        tasks = self._gathered.pop(line)
        for start in range(0, len(tasks), _BATCH_JOBS):
            self._batches.put(deque(tasks[start : start + _BATCH_JOBS]))

    def _serve_small(self) -> None:
        _ignore_float_warnings()
        for batch in _round_robin(self._batches):
            outcomes = _run_some(batch)
            # The loop may have closed.
            with contextlib.suppress(RuntimeError):
                outcomes[0][0].get_loop().call_soon_threadsafe(settle, outcomes)
            del outcomes

    def close(self) -> None:
        self._batches.put(deque())
        self._runners.close()
