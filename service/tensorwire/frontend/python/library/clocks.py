"""`time`, for timers around a computation. `sleep` moves the run's clocks on, and does not wait."""

import math
import re
import time
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.exceptions import ask, failure
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import invalid_program

# A finer clock would let one request time the processor's caches, which others share.
_TICK_NS = 100_000
# No two readings are equal, so that a program may divide by their difference.
_LEAST_STEP_NS = 1_000
_NS = 10**9
_LONGEST_SLEEP_S = 2**33
# C's own codes take a width, which could be vast.
_USUAL_FORMAT = re.compile(r"([^%]|%[aAbBcdDFHIjmMpSTwxXyY%]){0,200}")


class _Clock:
    """One run's."""

    def __init__(self) -> None:
        self.started_ns, self.slept_ns = time.monotonic_ns(), 0
        self._last: dict[object, int] = {}

    def read(self, source: Callable[[], int], origin: int = 0) -> int:
        ask(current().host.before_clock)
        ticked = (source() - origin) // _TICK_NS * _TICK_NS
        self._last[source] = max(ticked, self._last.get(source, 0) + _LEAST_STEP_NS)
        return self._last[source]


def _busy_ns() -> int:
    clock = current().state(_Clock)
    return clock.read(time.monotonic_ns, clock.started_ns)


def _elapsed_ns() -> int:
    return _busy_ns() + current().state(_Clock).slept_ns


def _time_ns() -> int:
    clock = current().state(_Clock)
    return clock.read(time.time_ns) + clock.slept_ns


def _seconds(read: Callable[[], int]) -> Callable[[], float]:
    return lambda: read() / _NS


def _sleep(seconds: Any, /) -> None:
    if not 0 <= math.fsum([seconds]) < _LONGEST_SLEEP_S:
        raise failure(ValueError, "sleep length must be non-negative")
    current().state(_Clock).slept_ns += round(float(seconds) * _NS)


def _formatted(format: Any, /) -> Any:
    """A program's time zone is UTC."""
    if not isinstance(format, str):
        raise failure(TypeError, "strftime() argument 1 must be str")
    if not _USUAL_FORMAT.fullmatch(format):
        raise invalid_program("strftime takes a short format of the usual codes here.")
    return time.strftime(format, time.gmtime(_time_ns() // _NS))


_CLOCKS = {
    "time": _time_ns,
    **dict.fromkeys(("monotonic", "perf_counter"), _elapsed_ns),
    **dict.fromkeys(("process_time", "thread_time"), _busy_ns),
}
define_module(
    "time",
    ctime=lambda: time.asctime(time.gmtime(_time_ns() // _NS)),
    sleep=_sleep,
    strftime=_formatted,
    **{name: _seconds(read) for name, read in _CLOCKS.items()},
    **{f"{name}_ns": read for name, read in _CLOCKS.items()},
)
define_module("timeit", default_timer=_seconds(_elapsed_ns))
