"""The worker pool: shares a fixed number of turns on the CPU among jobs and their chunks."""

import contextlib
import enum
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from tensorwire.core.job import NO_TEAM
from tensorwire.cpu.parallel import team
from tensorwire.engine.helper_processes import HelperProcesses
from tensorwire.engine.program_helpers import ProgramHelpers
from tensorwire.engine.tenants import ANYONE, Tenant
from tensorwire.engine.turns import TIME_SLICE_S, Turn, Turns

Pause: TypeAlias = Callable[[], contextlib.AbstractContextManager[object]]

_SPIN: Any = team.spin


class _Batch:
    """The chunks of one split, which the caller and any workers claim in order."""

    def __init__(self, count: int, task: Callable[[int], object], tenant: Tenant) -> None:
        self.tenant = tenant
        self._task: Callable[[int], object] | None = task
        self._chunks = iter(range(count))
        self._failures: dict[int, BaseException] = {}
        self._workers: list[threading.Lock] = []

    def work(self, go_on: Callable[[], bool]) -> None:
        while not self._failures and go_on():
            index = next(self._chunks, None)
            if index is None or self._task is None:
                return
            try:
                self._task(index)
            except BaseException as error:
                self._failures[index] = error

    def join_in(self, go_on: Callable[[], bool]) -> None:
        busy = threading.Lock()
        with busy:
            self._workers.append(busy)
            self.work(go_on)

    def workers_end_within(self, seconds: float) -> bool:
        """Wait for the chunks under way; -1 is for good. A later worker finds nothing to do."""
        deque(self._chunks, maxlen=0)
        for busy in self._workers:
            if not busy.acquire(timeout=seconds):
                return False
            busy.release()
        return True

    def finish(self) -> None:
        self._task = None
        if self._failures:
            try:
                raise self._failures[min(self._failures)]
            finally:
                self._failures.clear()


class _Notice(enum.Enum):
    JOIN_THE_TEAM = enum.auto()
    STOP = enum.auto()


class _Held(threading.local):
    turn: Turn | None = None
    pause: Pause = contextlib.nullcontext


class Pool:
    """At most `threads` threads compute at once: jobs' own threads first, workers in the gaps."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._lock = threading.Lock()
        self.turns = Turns(threads)
        self.processes = HelperProcesses()
        self.program_helpers = ProgramHelpers()
        self._held = _Held()
        self._idle_workers = threads - 1
        self._inbox: queue.SimpleQueue[_Batch | _Notice] = queue.SimpleQueue()
        self.team = team.new_team(threads)
        self._team_words = self.team.data
        self._team_lock = threading.Lock()
        self._can_spin = False
        self._scratch = np.empty((threads - 1, team.SCRATCH_BYTES), np.uint8)
        self._workers = [
            threading.Thread(
                target=self._serve, args=(number,), name=f"tensorwire-worker-{number}", daemon=True
            )
            for number in range(1, threads)
        ]
        for thread in self._workers:
            thread.start()

    def take_turn(self, tenant: Tenant = ANYONE) -> None:
        self._held.turn = self.turns.take(tenant)

    def end_turn(self) -> None:
        if turn := self._held.turn:
            self._held.turn = None
            self.turns.end(turn)

    def give_way(self, after_s: float = TIME_SLICE_S) -> None:
        """Let a waiting thread go first, if the calling one has had its slice of time."""
        turn = self._held.turn
        if turn and time.monotonic() >= turn.began + after_s:
            with self._held.pause():
                self.turns.give_way(turn)

    @contextlib.contextmanager
    def lending_turn(self, pause: Pause) -> Iterator[None]:
        """Something else computes on the calling thread's turn, and `pause` holds it still."""
        self._held.pause = pause
        try:
            yield
        finally:
            del self._held.pause

    def split(self, count: int, task: Callable[[int], object]) -> None:
        """Run the chunks. The caller works through them too, so this cannot deadlock."""
        batch = _Batch(count, task, turn.tenant if (turn := self._held.turn) else ANYONE)
        with self._lock:
            workers = self.turns.borrow(min(count - 1, self._idle_workers, len(self._workers)))
            self._idle_workers -= workers
        if workers:
            self._recall(workers, batch)
        try:
            batch.work(lambda: True)
        finally:
            if not batch.workers_end_within(TIME_SLICE_S):
                # They may have given way, and need this very turn to go on.
                self.end_turn()
                batch.workers_end_within(-1)
                self.take_turn(batch.tenant)
            batch.finish()

    def parallel_for(
        self, most_threads: int, lead: Callable[..., bool], arguments: tuple[object, ...]
    ) -> bool:
        """As `Job.parallel_for`."""
        if not (workers := self.borrow_workers(most_threads - 1)):
            return lead(NO_TEAM, 1, *arguments)
        try:
            if (asleep := workers - self._team_words[team.SPINNING]) > 0:
                self._wake(asleep)
            return lead(self.team, 1 + workers, *arguments)
        finally:
            self.return_workers(workers)

    def borrow_workers(self, most: int) -> int:
        """If it gets any, the caller leads the team and holds their turns; a spinner has none."""
        if not (self._workers and self._team_lock.acquire(False)):
            return 0
        if not (workers := self.turns.borrow(min(most, self._idle_workers))):
            self._team_lock.release()
        return workers

    def return_workers(self, workers: int) -> None:
        if workers:
            self._team_lock.release()
            self.turns.give_back(workers)

    def _wake(self, workers: int) -> None:
        # A worker that loaded it would hold the compiler's lock after this call has returned.
        _SPIN.compile()
        self._can_spin = True
        # Those that were woken before may still be on their way.
        for _ in range(workers - self._inbox.qsize()):
            self._inbox.put(_Notice.JOIN_THE_TEAM)

    def _recall(self, workers: int, message: _Batch | _Notice) -> None:
        self._count_recalls(workers)
        for _ in range(workers):
            self._inbox.put(message)

    def _count_recalls(self, change: int) -> None:
        with self._lock:
            self._team_words[team.RECALLED] += change

    def _serve(self, number: int) -> None:
        np.seterr(all="ignore")
        while (message := self._inbox.get()) is not _Notice.STOP:
            if isinstance(message, _Batch):
                self._count_recalls(-1)
                self._held.turn = self.turns.adopt(message.tenant)
                message.join_in(lambda: not self.turns.waiting)
                del message
                with self._lock:
                    self._idle_workers += 1
                self.end_turn()
            # After a split too, since a kernel's steps follow one another closely.
            if self._can_spin:
                _SPIN(self.team, number, self._scratch[number - 1])

    def close(self) -> None:
        self.processes.close()
        self.program_helpers.close()
        workers, self._workers = self._workers, []
        self._recall(len(workers), _Notice.STOP)
        for thread in workers:
            thread.join()
