"""Runs the searches that arrive together on one thread, one after another.

With a thread each, they would take the GIL from one another at every kernel, which costs several
times their own work. A job may pause, and goes on when the others have paused too. So all of a
convoy's searches can be announced before the first needs its pass.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from tensorwire.engine.budget import MAX_WAITING
from tensorwire.engine.outcomes import Outcome, Task, outcome_in_turn, settle
from tensorwire.engine.phases import QUEUE
from tensorwire.engine.runners import Runners
from tensorwire.engine.served_job import ServedJob

_MOST_JOBS = 64
# In so many of its rounds, the event loop sends a convoy's replies and reads the requests that
# follow them. The next convoy would only fight it for the GIL. An idle round takes microseconds.
ROUNDS_BETWEEN = 5
# A convoy that takes longer is broken up, so that a slow job holds up no other for long.
PATIENCE_S = 0.25


class Paused(NamedTuple):
    """What a job's work gives if there is more to do."""

    resume: Callable[[], Any]


class _Convoy:
    """Its thread and the event loop both take from its two queues."""

    def __init__(self, tasks: list[Task]) -> None:
        self.left = deque(tasks)
        self.done: deque[tuple[asyncio.Future[Outcome], Outcome]] = deque()
        self.is_broken_up = False

    def step(self) -> bool:
        """False if nothing was left to do."""
        try:
            job, work, future = self.left.popleft()
        except IndexError:
            return False
        job.has_company = bool(self.left)
        result, error = outcome_in_turn(job, work)
        job.has_company = False
        if isinstance(result, Paused) and not self.is_broken_up:
            job.phases.enter(QUEUE)
            self.left.append((job, result.resume, future))
        else:
            self.done.append((future, (result, error)))
        return True


def _emptied(queue: deque[Any]) -> list[Any]:
    taken = []
    with contextlib.suppress(IndexError):
        while True:
            taken.append(queue.popleft())
    return taken


class Convoys:
    """For event loops. A line has one convoy under way at a time, and none waits for company."""

    def __init__(self, runners: Runners) -> None:
        self._runners = runners
        self._lines: dict[Hashable, list[Task]] = {}

    @property
    def waiting(self) -> int:
        return sum(map(len, list(self._lines.values())))

    def join(
        self, name: Hashable, job: ServedJob, work: Callable[[], Any]
    ) -> asyncio.Future[Outcome]:
        """The result is `Paused` if the job is to go on by itself."""
        loop = asyncio.get_running_loop()
        line, future = (loop, job.tenant.key, name), loop.create_future()
        if line not in self._lines:
            self._lines[line] = []
            loop.call_soon(self._send, line)
        if len(self._lines[line]) < MAX_WAITING:
            self._lines[line].append((job, work, future))
        else:
            future.set_result((Paused(work), None))
        return future

    def _send(self, line: Hashable, rounds_first: int = 0) -> None:
        loop = asyncio.get_running_loop()
        if rounds_first:
            loop.call_soon(self._send, line, rounds_first - 1)
            return
        if not (waiting := self._lines[line]):
            del self._lines[line]
            return
        tenant, count = waiting[0][0].tenant, len(waiting)
        convoy, self._lines[line] = _Convoy(waiting[:_MOST_JOBS]), waiting[_MOST_JOBS:]
        timer = loop.call_later(PATIENCE_S, self._break_up, line, convoy)

        def drive() -> None:
            while convoy.step():
                pass
            # The loop may have closed.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(arrive)

        def arrive() -> None:
            timer.cancel()
            settle(_emptied(convoy.done))
            if not convoy.is_broken_up:
                self._send(line, ROUNDS_BETWEEN if count > 1 else 0)

        self._runners.submit(tenant, drive, refusable=False)

    def _break_up(self, line: Hashable, convoy: _Convoy) -> None:
        convoy.is_broken_up = True
        unfinished = [*_emptied(convoy.left), *self._lines.pop(line)]
        settle(_emptied(convoy.done))
        settle([(future, (Paused(work), None)) for _, work, future in unfinished])
