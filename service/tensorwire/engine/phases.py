"""Where a request's time goes."""

import time
from typing import NamedTuple

PHASE_NAMES = ("queue", "decode", "compute", "encode")
# `COMPUTE` includes planning. Time in `UNTIMED` is the client's, as it sends and reads.
QUEUE, DECODE, COMPUTE, ENCODE, UNTIMED = range(5)
_MOST_INTERVALS = 32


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

    def add(self, phase: int, seconds: float) -> None:
        """For time that passed before the stopwatch was made."""
        self._seconds[phase] += seconds

    def be_in(self, phase: int) -> None:
        if phase != self._current:
            self.enter(phase)

    def milliseconds(self) -> tuple[float, float, float, float]:
        """In the order of `PHASE_NAMES`."""
        queue, decode, compute, encode, _ = self._seconds
        return queue * 1e3, decode * 1e3, compute * 1e3, encode * 1e3


class Interval(NamedTuple):
    phase: int
    start: float
    end: float


class LineTime(NamedTuple):
    """From the first run's start to the last one's end, and the time in the runs themselves."""

    start: float
    end: float
    seconds: float
    runs: int


class Timeline(Phases):
    """It also notes when each phase ran, and each line of a program, for a trace."""

    __slots__ = ("intervals", "lines")

    def __init__(self) -> None:
        super().__init__()
        self.intervals: list[Interval] = []
        # By the lines that ran as one.
        self.lines: dict[tuple[int, ...], LineTime] = {}

    def enter(self, phase: int) -> int:
        start, intervals = self._since, self.intervals
        if (ended := super().enter(phase)) == UNTIMED:
            return ended
        last = intervals[-1] if intervals else None
        # A long reply is encoded in many turns, with waits between them.
        is_replying = last and last.phase == ENCODE and ended == QUEUE
        if last and last.phase == ended:
            intervals[-1] = last._replace(end=self._since)
        elif not is_replying:
            self._add(Interval(ended, start, self._since))
        return ended

    def _add(self, new: Interval) -> None:
        """Once there are many, the phase's last interval is stretched over the new one."""
        intervals = self.intervals
        alike = [index for index, each in enumerate(intervals) if each.phase == new.phase]
        if len(intervals) < _MOST_INTERVALS or not alike:
            intervals.append(new)
        else:
            intervals[alike[-1]] = intervals[alike[-1]]._replace(end=new.end)

    def note_lines(self, lines: tuple[int, ...], start: float, end: float) -> None:
        before = self.lines.get(lines) or LineTime(start, end, 0, 0)
        self.lines[lines] = LineTime(
            before.start, end, before.seconds + end - start, before.runs + 1
        )
