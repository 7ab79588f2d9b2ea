"""The worker pool: shares a fixed number of turns on the CPU among jobs and their chunks."""

import enum
import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core.job import NO_BOARD
from tensorwire.cpu.parallel import team

_LINGER: Any = team.spin


class _Batch:
    """The chunks of one split, which the caller and any helpers claim in order."""

    def __init__(self, count: int, task: Callable[[int], object]) -> None:
        self._task: Callable[[int], object] | None = task
        self._chunks = iter(range(count))
        self._failures: dict[int, BaseException] = {}
        self._helpers: list[threading.Lock] = []

    def work(self, go_on: Callable[[], bool]) -> None:
        while not self._failures and go_on():
            index = next(self._chunks, None)
            if index is None or self._task is None:
                return
            try:
                self._task(index)
            except BaseException as error:
                self._failures[index] = error

    def help(self, go_on: Callable[[], bool]) -> None:
        busy = threading.Lock()
        with busy:
            self._helpers.append(busy)
            self.work(go_on)

    def finish(self) -> None:
        """Wait for the chunks under way. A helper that comes later finds nothing to do."""
        deque(self._chunks, maxlen=0)
        for busy in self._helpers:
            with busy:
                pass
        self._task = None
        if self._failures:
            try:
                raise self._failures[min(self._failures)]
            finally:
                self._failures.clear()


class _Notice(enum.Enum):
    LOOK_AT_THE_BOARD = enum.auto()
    STOP = enum.auto()


class Pool:
    """At most `threads` threads compute at once: jobs' own threads first, helpers in the gaps."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._lock = threading.Lock()
        self._free_turns = threads
        self._waiting: deque[threading.Lock] = deque()
        self._inbox: queue.SimpleQueue[_Batch | _Notice] = queue.SimpleQueue()
        self._board = team.new_team(threads)
        self._board_words = self._board.data
        self._board_is_taken = False
        self._scratch = np.empty((threads - 1, team.SCRATCH_BYTES), np.uint8)
        self._helpers = [
            threading.Thread(
                target=self._serve, args=(number,), name=f"tensorwire-helper-{number}", daemon=True
            )
            for number in range(1, threads)
        ]
        for thread in self._helpers:
            thread.start()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def take_turn(self) -> None:
        with self._lock:
            if self._free_turns:
                self._free_turns -= 1
                return
            signal = threading.Lock()
            signal.acquire()
            self._waiting.append(signal)
        signal.acquire()

    def end_turn(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().release()
            else:
                self._free_turns += 1

    def split(self, count: int, task: Callable[[int], object]) -> None:
        """Run the chunks. The caller works through them too, so this cannot deadlock."""
        batch = _Batch(count, task)
        with self._lock:
            helpers = min(self._free_turns, count - 1, len(self._helpers))
            self._free_turns -= helpers
        if helpers:
            self._summon(helpers, batch)
        try:
            batch.work(lambda: True)
        finally:
            batch.finish()

    def with_crew(
        self, most_threads: int, lead: Callable[..., bool], arguments: tuple[object, ...]
    ) -> bool:
        """As `Job.with_crew`. The caller holds its helpers' turns; a lingering one has none."""
        with self._lock:
            helpers = min(self._free_turns, most_threads - 1, len(self._helpers))
            if shares := helpers and not self._board_is_taken:
                self._free_turns -= helpers
                self._board_is_taken = True
        if not shares:
            return lead(NO_BOARD, 1, *arguments)
        try:
            # A helper that loaded it would hold the compiler's lock after this call has returned.
            _LINGER.compile()
            for _ in range(helpers - self._board_words[team.SPINNING]):
                self._inbox.put(_Notice.LOOK_AT_THE_BOARD)
            return lead(self._board, 1 + helpers, *arguments)
        finally:
            self._board_is_taken = False
            for _ in range(helpers):
                self.end_turn()

    def _summon(self, helpers: int, message: _Batch | _Notice) -> None:
        self._count_summons(helpers)
        for _ in range(helpers):
            self._inbox.put(message)

    def _count_summons(self, change: int) -> None:
        with self._lock:
            self._board_words[team.RECALLED] += change

    def _serve(self, number: int) -> None:
        np.seterr(all="ignore")
        while (message := self._inbox.get()) is not _Notice.STOP:
            if isinstance(message, _Batch):
                self._count_summons(-1)
                message.help(lambda: not self._waiting)
                del message
                self.end_turn()
            else:
                _LINGER(self._board, number, self._scratch[number - 1])

    def close(self) -> None:
        helpers, self._helpers = self._helpers, []
        self._summon(len(helpers), _Notice.STOP)
        for thread in helpers:
            thread.join()
