"""The worker pool: shares a fixed number of turns on the CPU among jobs and their chunks."""

import queue
import threading
from collections import deque
from collections.abc import Callable

import numpy as np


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


class Pool:
    """At most `threads` threads compute at once: jobs' own threads first, helpers in the gaps."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._lock = threading.Lock()
        self._free_turns = threads
        self._waiting: deque[threading.Lock] = deque()
        self._batches: queue.SimpleQueue[_Batch | None] = queue.SimpleQueue()
        self._helpers = [
            threading.Thread(target=self._serve, name=f"tensorwire-helper-{number}", daemon=True)
            for number in range(threads - 1)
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
        for _ in range(helpers):
            self._batches.put(batch)
        try:
            batch.work(lambda: True)
        finally:
            batch.finish()

    def _serve(self) -> None:
        np.seterr(all="ignore")
        while batch := self._batches.get():
            batch.help(lambda: not self._waiting)
            del batch
            self.end_turn()

    def close(self) -> None:
        helpers, self._helpers = self._helpers, []
        for _ in helpers:
            self._batches.put(None)
        for thread in helpers:
            thread.join()
