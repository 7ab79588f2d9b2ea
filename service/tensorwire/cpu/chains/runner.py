"""Runs a phase on arrays of any lengths and strides, with the best program at hand."""

import functools
from typing import Any

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.cpu.chains import driver, nest, tiles
from tensorwire.cpu.chains.frames import Pattern, blank_frame
from tensorwire.cpu.chains.phases import Arrays, Phase, Split
from tensorwire.cpu.chains.program import Program, general_program, specialize
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.cpu.parallel.team import SCRATCH_BYTES

# In additions. A program is specialized once it has done this much in runs of some size,
SPECIALIZE_AFTER = 1 << 22
SMALLEST_SPECIALIZED = 1 << 11
# and a run that is so long that it gains by waiting for its loops waits up to this many seconds.
WORTH_WAITING = 1 << 28
LONGEST_WAIT_S = 0.06

_CACHE_BYTES = 8 << 20
# About what the Python objects take: those of a runner or a program, and of each instruction.
_OBJECT_BYTES, _INSTRUCTION_BYTES = 1024, 200
_RUNNERS: LruCache["Runner"] = LruCache(_CACHE_BYTES)
_PROGRAMS: LruCache[Program] = LruCache(_CACHE_BYTES)
_ARRANGE: Any = nest.arrange
_CHOOSE_TILES: Any = tiles.choose_tiles


def runner_for(phase: Phase) -> "Runner":
    """Equal phases share a runner, and so its programs."""
    if (runner := _RUNNERS.get(phase)) is None:
        runner = Runner(phase)
        _RUNNERS.put(phase, runner, runner.nbytes)
    return runner


class Runner:
    """Any number of threads may use one at once. Making one costs little until it first runs."""

    def __init__(self, phase: Phase) -> None:
        self.phase = phase
        self.blank, self.pattern_words = blank_frame(phase)
        self.nbytes = _OBJECT_BYTES + _INSTRUCTION_BYTES * len(phase.instructions)
        self.nbytes += self.blank.nbytes

    @functools.cached_property
    def split(self) -> Split["Runner"]:
        return Split(self.phase, runner_for)

    def run(self, job: Job, arrays: Arrays) -> bool:
        """Returns whether a check failed, in which case the results mean nothing."""
        frame = self.blank.copy()
        size = _ARRANGE.unchecked(frame, id(arrays))
        if size <= 0:
            return self._run_otherwise(job, arrays, size)
        key = self, frame[self.pattern_words].tobytes()
        may_specialize = size >= SMALLEST_SPECIALIZED
        specialized = COMPILER.get(key) if may_specialize else None
        program = specialized or _PROGRAMS.get(key) or self._general_program(key, frame)
        tasks, work, scratch_bytes = _CHOOSE_TILES.unchecked(frame, program.address)
        if may_specialize and not specialized:
            program = self._count_work(key, frame, program, work)
            tasks, work, scratch_bytes = _CHOOSE_TILES.unchecked(frame, program.address)
        if scratch_bytes > SCRATCH_BYTES:
            job.reserve(scratch_bytes - SCRATCH_BYTES)
        loop = ParallelLoop(driver.run_task.address, program.address, tasks, work)
        return loop.run(job, frame, scratch_bytes)

    def _run_otherwise(self, job: Job, arrays: Arrays, size: int) -> bool:
        if size == nest.MUST_SPLIT:
            return any(part.run(job, own) for part, own in self.split.calls(arrays, job.empty))
        if size == nest.MISMATCHED or any(arrays[each.array].size for each in self.phase.writes):
            shapes = [array.shape for array in arrays]
            raise ValueError(f"A chain with the axes {self.phase.maps} cannot run on {shapes}.")
        return False

    def _general_program(self, key: object, frame: Array) -> Program:
        """Many patterns share one."""
        pattern = Pattern.of(frame[self.pattern_words]).general()
        if (program := _PROGRAMS.get((self, pattern))) is None:
            program = general_program(self.phase, pattern)
            _PROGRAMS.put((self, pattern), program, program.nbytes + self.nbytes)
        _PROGRAMS.put(key, program, program.nbytes + self.nbytes)
        return program

    def _count_work(self, key: object, frame: Array, general: Program, work: int) -> Program:
        """Returns the program to run."""
        general.work_done += work
        if general.work_done < SPECIALIZE_AFTER:
            return general
        general.work_done = 0
        pattern = Pattern.of(frame[self.pattern_words])
        COMPILER.submit(key, functools.partial(specialize, self.phase, pattern))
        return (work >= WORTH_WAITING and COMPILER.wait(key, LONGEST_WAIT_S)) or general
