"""Runs a native parallel loop for a job, in slices between which it looks at the deadline."""

from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.job import Job
from tensorwire.cpu.parallel import team

# In additions: what a thread does in one slice.
SLICE_WORK = 1 << 24
# A slice is no longer for more threads than this, since it may find none of them free.
_MOST_SHARES = 8
_LEAD: Any = team.lead
_NO_SCRATCH = np.empty(0, UINT8)


class ParallelLoop(NamedTuple):
    """Calls the C function `(frame, task, argument, scratch, is_first)` once for each task.

    That returns 1 to end the loop early. Each thread has its own scratch, whose contents last from
    one task to the next, unless `is_first` is 1. The caller keeps the function in memory.
    """

    function: int
    argument: int
    tasks: int
    # Of all the tasks, in additions.
    work: int

    def run(self, job: Job, frame: Array, scratch_bytes: int = 0) -> bool:
        """`frame` is int64. Returns whether a task ended the loop early."""
        function, argument, tasks, work = self
        scratch = np.empty(scratch_bytes, UINT8) if scratch_bytes else _NO_SCRATCH
        lead = _LEAD.unchecked
        most_threads = tasks if scratch_bytes <= team.SCRATCH_BYTES else 1
        if work <= SLICE_WORK:
            return job.parallel_for(
                most_threads, lead, function, argument, 0, tasks, frame, scratch
            )
        slice_work = SLICE_WORK * min(job.threads, most_threads, _MOST_SHARES)
        # The slices are alike, and threads end each together if it has as many tasks for each.
        step = job.threads * -(-tasks // (job.threads * max(1, round(work / slice_work))))
        for first in range(0, tasks, step):
            if step < tasks:
                job.check()
            stop = min(tasks, first + step)
            threads = min(most_threads, stop - first)
            if job.parallel_for(threads, lead, function, argument, first, stop, frame, scratch):
                return True
        return False
