"""Holds each key to its `rate` and `concurrency`. A server's workers count in one shared file."""

import contextlib
import fcntl
import math
import mmap
import os
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from tensorwire.errors import TensorwireError
from tensorwire.keys import Caller

_SECOND_NS = 10**9
_WORD_BYTES = 8
# The byte of the file that is locked around each change. Those after it stand for the workers.
_MUTEX = 0


def _refusal(limit: str, allowed: int, wait_s: int) -> TensorwireError:
    detail = f"This key may have {allowed:,} {limit}; try again in {wait_s} s."
    return TensorwireError("RATE_LIMITED", detail, None, {"limit": allowed, "retry_after": wait_s})


class KeyLimits:
    """A key has a row of words: when its allowance is whole again, and each worker's requests."""

    def __init__(self, callers: Mapping[bytes, Caller], workers: int, folder: Path | None) -> None:
        limited = sorted(key for key, each in callers.items() if each.rate or each.concurrency)
        # A worker may start before the one that it replaces has gone.
        self._width = 1 + 2 * workers
        self._rows = {key: number * self._width for number, key in enumerate(limited)}
        self._callers = callers
        self._lock = threading.Lock()
        self._file: int | None = None
        self._column = 1
        nbytes = len(limited) * self._width * _WORD_BYTES
        self._words = memoryview(bytearray(nbytes)).cast("q")
        if folder and limited:
            self._file = os.open(folder / "key-limits", os.O_RDWR | os.O_CREAT, 0o600)
            os.ftruncate(self._file, nbytes)
            self._words = memoryview(mmap.mmap(self._file, nbytes)).cast("q")
            self._take_column(self._file)

    def _take_column(self, file: int) -> None:
        """The system frees a dead worker's lock, and its successor forgets its requests."""
        for column in range(1, self._width):
            with contextlib.suppress(BlockingIOError, PermissionError):
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, column)
                self._column = column
                for row in self._rows.values():
                    self._words[row + column] = 0
                return

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            if self._file is None:
                yield
                return
            fcntl.lockf(self._file, fcntl.LOCK_EX, 1, _MUTEX)
            try:
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, _MUTEX)

    def admit(self, key: bytes) -> "Admission | None":
        """Raises if the key is past a limit, which then costs it nothing. None if it has none."""
        if (row := self._rows.get(key)) is None:
            return None
        caller, words = self._callers[key], self._words
        cost_ns = _SECOND_NS // caller.rate if caller.rate else 0
        with self._locked():
            if caller.concurrency and sum(words[row + 1 : row + self._width]) >= caller.concurrency:
                raise _refusal("requests at once", caller.concurrency, 1)
            now = time.monotonic_ns()
            whole_at = max(words[row], now) + cost_ns
            if (wait_ns := whole_at - now - _SECOND_NS) > 0:
                raise _refusal("requests a second", caller.rate, math.ceil(wait_ns / _SECOND_NS))
            words[row] = whole_at
            words[row + self._column] += 1
        return Admission(self, row, cost_ns)

    def release(self, row: int, refund_ns: int) -> None:
        with self._locked():
            self._words[row] -= refund_ns
            self._words[row + self._column] -= 1


class Admission:
    """One request's place. Only the first call to end it counts."""

    def __init__(self, limits: KeyLimits, row: int, cost_ns: int) -> None:
        self._limits: KeyLimits | None = limits
        self._row, self._cost_ns = row, cost_ns

    def end(self, refunded: bool = False) -> None:
        if limits := self._limits:
            self._limits = None
            limits.release(self._row, self._cost_ns * refunded)
