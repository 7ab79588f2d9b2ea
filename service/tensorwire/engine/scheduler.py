"""Takes jobs from event loops to worker threads, under the budget and the deadline.

Small jobs have a thread to themselves, so they never wait behind large ones. The scheduler belongs
to no event loop: a test client makes a new one for each request.
"""

import asyncio
import concurrent.futures
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tensorwire.engine import Engine
from tensorwire.engine.budget import MAX_WAITING, Budget, overloaded
from tensorwire.engine.executor import Executor
from tensorwire.engine.phases import QUEUE, UNTIMED
from tensorwire.engine.served_job import ClientGoneError, NotSmallError, ServedJob
from tensorwire.errors import TensorwireError

Result = TypeVar("Result")

_LEAST_RUNNERS = 16
_BATCH_JOBS = 16
_Outcome: TypeAlias = tuple[Any, BaseException | None]
_Errand: TypeAlias = tuple[ServedJob, Callable[[], Any], asyncio.Future[_Outcome]]


def _outcome(job: ServedJob, work: Callable[[], Any]) -> _Outcome:
    try:
        return work(), None
    except (TensorwireError, ClientGoneError, NotSmallError) as error:
        # A traceback would keep its frames' arrays alive after their memory is given back.
        error.__context__ = error.__cause__ = None
        return None, error.with_traceback(None)
    except Exception as error:
        return None, error
    finally:
        job.phases.enter(UNTIMED)


def _outcome_in_turn(job: ServedJob, work: Callable[[], Any]) -> _Outcome:
    with job:
        return _outcome(job, work)


def _ignore_float_warnings() -> None:
    np.seterr(all="ignore")


def _settle(outcomes: list[tuple[asyncio.Future[_Outcome], _Outcome]]) -> None:
    for future, outcome in outcomes:
        if not future.cancelled():
            future.set_result(outcome)


async def _until_done(
    job: ServedJob, counted: set[ServedJob], outcome: asyncio.Future[_Outcome]
) -> _Outcome:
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
        self._runner_count = max(_LEAST_RUNNERS, 4 * engine.pool.threads)
        self._runners = concurrent.futures.ThreadPoolExecutor(
            self._runner_count, "tensorwire-runner", _ignore_float_warnings
        )
        self._large_jobs: set[ServedJob] = set()
        self._small_jobs: set[ServedJob] = set()
        # Small jobs cross to their thread and back in batches: a crossing costs more than a job.
        self._gathered: dict[asyncio.AbstractEventLoop, list[_Errand]] = {}
        self._batches: queue.SimpleQueue[list[_Errand]] = queue.SimpleQueue()
        threading.Thread(target=self._serve_small, name="tensorwire-small", daemon=True).start()

    @property
    def queue_depth(self) -> int:
        """Requests that wait for memory, for a thread or for a turn on the CPU."""
        unstarted = max(0, len(self._large_jobs) - self._runner_count) + len(self._small_jobs)
        return self.budget.waiting + unstarted + self.engine.pool.waiting

    def new_job(self, client_gone: Callable[[], bool]) -> ServedJob:
        engine = self.engine
        return ServedJob(
            engine.pool, engine.buffers, self.budget, self.limits.deadline_s, client_gone
        )

    @property
    def has_large_jobs(self) -> bool:
        return bool(self._large_jobs)

    async def run(
        self, job: ServedJob, work: Callable[[], Result], refusable: bool = True
    ) -> Result:
        """Run `work` on a worker thread. If the job is `small`, `work` may be started twice."""
        if job.small:
            claimed = job.claimed
            result, error = await _until_done(job, self._small_jobs, self._gather(job, work))
            if isinstance(error, NotSmallError):
                job.restart_as_large(claimed)
        if not job.small:
            if refusable and len(self._large_jobs) >= self._runner_count + MAX_WAITING:
                raise overloaded()
            job.phases.enter(QUEUE)
            running = asyncio.wrap_future(self._runners.submit(_outcome_in_turn, job, work))
            result, error = await _until_done(job, self._large_jobs, running)
        if error:
            raise error
        return result  # type: ignore[no-any-return]

    def _gather(self, job: ServedJob, work: Callable[[], Any]) -> asyncio.Future[_Outcome]:
        job.phases.enter(QUEUE)
        loop = asyncio.get_running_loop()
        if loop not in self._gathered:
            self._gathered[loop] = []
            loop.call_soon(self._send_small, loop)
        future = loop.create_future()
        self._gathered[loop].append((job, work, future))
        return future

    def _send_small(self, loop: asyncio.AbstractEventLoop) -> None:
        errands = self._gathered.pop(loop)
        for start in range(0, len(errands), _BATCH_JOBS):
            self._batches.put(errands[start : start + _BATCH_JOBS])

    def _serve_small(self) -> None:
        _ignore_float_warnings()
        while batch := self._batches.get():
            outcomes = [(future, _outcome(job, work)) for job, work, future in batch]
            # The loop may have closed.
            with contextlib.suppress(RuntimeError):
                outcomes[0][0].get_loop().call_soon_threadsafe(_settle, outcomes)
            del batch, outcomes

    def close(self) -> None:
        self._batches.put([])
        self._runners.shutdown()
