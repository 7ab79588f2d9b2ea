"""Runs errands for a job, in rounds between which it looks at the deadline and gives way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8
from tensorwire.core.job import Job
from tensorwire.cpu.parallel import board

# In additions: what a thread does in a round.
_ROUND_WORK = 1 << 24
# A round is no longer for more threads than this, since it may find none of them free.
_MOST_SHARES = 8
_LEAD: Any = board.lead


class Errand(NamedTuple):
    """A C function, as `board` describes it."""

    function: int
    argument: int
    pieces: int
    work: int


class Errands:
    """They are done in order. Their caller keeps their functions and arguments in memory."""

    def __init__(self, errands: Sequence[Errand], scratch_bytes: int = 0) -> None:
        self._errands = errands
        self._scratch_bytes = scratch_bytes
        self._work = sum(errand.work for errand in errands)
        self._table = np.array([(f, argument, 0, stop) for f, argument, stop, _ in errands], INT64)
        fits = scratch_bytes <= board.SCRATCH_BYTES
        self._most_threads = max(errand.pieces for errand in errands) if fits else 1

    def run(self, job: Job, frame: Array) -> bool:
        """`frame` is int64. Returns whether an errand ended the work early."""
        scratch = np.empty(self._scratch_bytes, UINT8)
        round_work = _ROUND_WORK * min(job.threads, self._most_threads, _MOST_SHARES)
        if self._work <= round_work:
            return job.with_crew(self._most_threads, _LEAD.unchecked, self._table, frame, scratch)
        for function, argument, pieces, work in self._errands:
            step = max(job.threads, pieces * round_work // max(work, 1))
            for first in range(0, pieces, step):
                job.check()
                stop = min(pieces, first + step)
                table = np.array([(function, argument, first, stop)], INT64)
                most_threads = min(self._most_threads, stop - first)
                if job.with_crew(most_threads, _LEAD.unchecked, table, frame, scratch):
                    return True
        return False
