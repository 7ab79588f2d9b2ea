"""Where a request's time goes."""

import time

PHASE_NAMES = ("queue", "decode", "compute", "encode")
# Time in `UNTIMED` is the client's: sending the body, and reading the reply.
QUEUE, DECODE, COMPUTE, ENCODE, UNTIMED = range(5)


class Phases:
    """A stopwatch with a dial for each phase, so a request that fails has its times too."""

    __slots__ = ("_current", "_seconds", "_since")

    def __init__(self) -> None:
        self._seconds = [0.0, 0.0, 0.0, 0.0, 0.0]
        self._current = UNTIMED
        self._since = time.perf_counter()

    def enter(self, phase: int) -> int:
        """Returns the phase that this ends."""
        now, ended = time.perf_counter(), self._current
        self._seconds[ended] += now - self._since
        self._current, self._since = phase, now
        return ended

    def milliseconds(self) -> tuple[float, float, float, float]:
        """In the order of `PHASE_NAMES`."""
        queue, decode, compute, encode, _ = self._seconds
        return queue * 1e3, decode * 1e3, compute * 1e3, encode * 1e3
