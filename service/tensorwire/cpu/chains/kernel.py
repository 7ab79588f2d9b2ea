"""The kernel of a chain: binds it to arrays, and runs it on the best loops at hand."""

import hashlib
import math
import pickle
from collections.abc import Sequence
from typing import TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.chain import ChainInput, Folded, Memory, Recorder
from tensorwire.cpu.chains.launch import SMALLEST_SHARED
from tensorwire.cpu.chains.routine import Routine
from tensorwire.cpu.chains.sweeps import FIRST_ARRAY, MOST_TERMS_ACROSS, Sweep
from tensorwire.cpu.chains.tailor import TAILOR
from tensorwire.cpu.codegen.fold_loops import CHUNK_TERMS
from tensorwire.cpu.codegen.values import Elements

# For each axis of a tensor, the chain's axis that it is; None if its length is 1.
AxisMap: TypeAlias = tuple[int | None, ...]

ROUTINE_CACHE_BYTES = 8 << 20
# In operations on elements. A chain is tailored once it has done this much in runs of some size,
TAILOR_AFTER = 1 << 22
SMALLEST_TAILORED = 1 << 11
# and a run that is so long that it gains by waiting for its loops waits up to this many seconds.
WORTH_WAITING = 1 << 28
LONGEST_WAIT_S = 0.06
_MOST_TASK_BYTES = 512 << 10

_ROUTINES: LruCache[Routine] = LruCache(ROUTINE_CACHE_BYTES)


def memory_for(number: int, array: Array, axes: AxisMap, rank: int) -> Memory:
    strides = dict(zip(axes, array.strides, strict=True))
    return Memory(FIRST_ARRAY + number, tuple(strides.get(axis, 0) for axis in range(rank)))


class ChainKernel:
    """Takes its outputs and then its inputs, each with any strides. None of the outputs may overlap
    another array. A result's bits depend on neither the strides nor the other results."""

    def __init__(
        self,
        recorder: Recorder,
        outputs: Sequence[Elements],
        maps: Sequence[AxisMap],
        shape: Shape,
        reduced: Shape | None,
    ) -> None:
        self._terms, self.checks = recorder.terms, tuple(recorder.checks)
        self._outputs = tuple(value.handle for value in outputs)
        self._maps, self._shape, self._reduced = tuple(maps), shape, reduced
        self.size = math.prod(shape)
        checked = [check.term for check in self.checks]
        described = self._terms, checked, self._outputs, self._maps, shape, reduced
        self._key = hashlib.blake2b(pickle.dumps(described), digest_size=24).digest()
        self.task_bytes = min(_MOST_TASK_BYTES, 2048 + 32 * len(self._terms) * (self.size + 128))
        self.carried_bytes = self._most_carried()
        self.most_threads = 1 + self.size // SMALLEST_SHARED

    def _most_carried(self) -> int:
        terms = math.prod(self._shape[axis] for axis in self._reduced or ())
        if terms <= MOST_TERMS_ACROSS:
            return 0
        parts = sum(isinstance(term, Folded) for term in self._terms)
        # Combining the chunks may take sweeps that carry a little of their own.
        chunks = 1 if terms <= CHUNK_TERMS else 2 * (terms // CHUNK_TERMS) + 2
        return 8 * parts * chunks * (self.size // terms)

    def run(self, job: Job, arrays: Sequence[Array]) -> bool:
        """Returns whether a check failed."""
        routine = self._routine_for(arrays)
        if routine.scratch_bytes > self.task_bytes:
            job.reserve((routine.scratch_bytes - self.task_bytes) * job.threads)
        return routine.run(job, arrays)

    def _routine_for(self, arrays: Sequence[Array]) -> Routine:
        key = self._key, *[array.strides for array in arrays]
        large = self.size >= SMALLEST_TAILORED
        if large and (tailored := TAILOR.routines.get(key)):
            return tailored
        if (routine := _ROUTINES.get(key)) is None:
            routine = Routine(self.bind(arrays))
            _ROUTINES.put(key, routine, routine.nbytes)
        routine.work_done += routine.work
        if large and routine.work_done >= TAILOR_AFTER:
            routine.work_done = 0
            ready = TAILOR.order(key, self.bind(arrays))
            if ready and routine.work >= WORTH_WAITING and ready.wait(LONGEST_WAIT_S):
                return TAILOR.routines.get(key) or routine
        return routine

    def bind(self, arrays: Sequence[Array]) -> Sweep:
        pairs = enumerate(zip(arrays, self._maps, strict=True))
        memories = [memory_for(number, *pair, len(self._shape)) for number, pair in pairs]
        read = memories[len(self._outputs) :]
        terms = [
            ChainInput(term.dtype, read[term.source])
            if isinstance(term, ChainInput) and isinstance(term.source, int)
            else term
            for term in self._terms
        ]
        writes = list(zip(self._outputs, memories, strict=False))
        return Sweep(terms, writes, [each.term for each in self.checks], self._shape, self._reduced)
