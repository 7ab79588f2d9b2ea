"""A routine: a chain, ready to run on arrays of certain strides."""

from collections.abc import Callable, Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8
from tensorwire.core.job import Job
from tensorwire.cpu.chains import library
from tensorwire.cpu.chains.caching import advise
from tensorwire.cpu.chains.chunk_rows import with_chunks_as_rows
from tensorwire.cpu.chains.launch import Launch
from tensorwire.cpu.chains.library import Loop
from tensorwire.cpu.chains.schedule import Schedule
from tensorwire.cpu.chains.sweeps import Cutter, Sweep
from tensorwire.cpu.parallel.errands import Errands

# What a launch's Python objects take, beyond its tables.
_LAUNCH_BYTES = 2048


class Routine:
    """`supply` gets every loop that a tailored routine needs, and returns a way to find each."""

    def __init__(
        self, whole: Sweep, supply: Callable[[set[Loop]], Callable[[Loop], int]] | None = None
    ) -> None:
        cutter = Cutter()
        sweeps = list(cutter.cut(whole))
        if supply:
            sweeps = [part for each in sweeps for part in with_chunks_as_rows(each)]
        parts = [(Schedule(each, bool(supply)), each.by_chunks) for each in sweeps]
        for schedule, _ in parts if supply else ():
            advise(schedule)
        loops = {call.loop for schedule, _ in parts for call in schedule.calls}
        # Holding this keeps the code in memory.
        self._address_of = supply(loops) if supply else library.address_of
        self._launches = [Launch(*part, self._address_of) for part in parts]
        self.carried_bytes = cutter.carried_bytes
        self.scratch_bytes = max(launch.scratch_bytes for launch in self._launches)
        self._errands = Errands([launch.errand for launch in self._launches], self.scratch_bytes)
        self.work = sum(launch.errand.work for launch in self._launches)
        self.nbytes = sum(_LAUNCH_BYTES + launch.nbytes for launch in self._launches)
        self.work_done = 0

    def run(self, job: Job, arrays: Sequence[Array]) -> bool:
        """Returns whether a check failed, in which case the results mean nothing."""
        carried = job.empty((self.carried_bytes,), UINT8) if self.carried_bytes else None
        # The driver finds each array's elements from its `id`; `ctypes` would take far longer.
        frame = np.array([0, id(carried) if self.carried_bytes else 0, *map(id, arrays)], INT64)
        return self._errands.run(job, frame)
