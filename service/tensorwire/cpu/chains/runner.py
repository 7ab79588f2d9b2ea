"""Runs a phase on arrays of any lengths and strides, with the best program at hand."""

import functools
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains import driver, launch
from tensorwire.cpu.chains.frames import Pattern, blank_frame
from tensorwire.cpu.chains.phases import Arrays, Phase, Split, witness_for
from tensorwire.cpu.chains.program import Program, general_program, specialize
from tensorwire.cpu.chains.tables import Status
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.cpu.parallel.team import SCRATCH_BYTES

# In additions. A program is specialized once it has done this much, if its runs have some size,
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
_LAUNCH: Any = launch.launch
_ANY_WORK = 2**62
_DONE, _UNFINISHED = Status.DONE.value, (Status.TILED.value, Status.ARRANGED.value)


class Tiling(NamedTuple):
    """What `launch` returns."""

    status: int
    tasks: int
    work: int
    scratch_bytes: int


def tile(frame: Array, arrays: Arrays, program: Program | None) -> Tiling:
    """Arrange a frame and, given a program that suits it, choose its tiles. Nothing runs."""
    address = program.address if program else 0
    return Tiling(*_LAUNCH.unchecked(frame, id(arrays), address, frame[:0], 0, 0))


def runner_for(phase: Phase) -> "Runner":
    """Equal phases share a runner, and so its programs."""
    if (runner := _RUNNERS.get(phase)) is None:
        runner = Runner(phase)
        _RUNNERS.put(phase, runner, runner.nbytes)
    return runner


class Runner:
    """Any number of threads may use one at once."""

    def __init__(self, phase: Phase) -> None:
        self.phase, self.blank = phase, blank_frame(phase)
        self.nbytes = _OBJECT_BYTES + _INSTRUCTION_BYTES * len(phase.instructions)
        self.nbytes += self.blank.words.nbytes
        # The last program and its pattern. It is held weakly, since the caches bound their memory.
        self._last: tuple[Callable[[], Program | None], Array] = lambda: None, self.blank.words[:0]

    @functools.cached_property
    def split(self) -> Split["Runner"]:
        return Split(self.phase, runner_for)

    @functools.cached_property
    def witness(self) -> tuple["Runner", bool] | None:
        witness = witness_for(self.phase)
        return (runner_for(witness.phase), witness.proves) if witness else None

    def run(self, job: Job, arrays: Arrays) -> bool:
        """Returns whether a check failed, in which case the results mean nothing."""
        frame, (held, pattern) = self.blank.words.copy(), self._last
        # `launch` stops short if the pattern has changed, or if it is time to specialize.
        address = work_left = 0
        if program := held():
            address = program.address
            work_left = (
                _ANY_WORK if program.is_specialized else SPECIALIZE_AFTER - program.work_done
            )
        status, tasks, work, scratch_bytes = _LAUNCH.unchecked(
            frame, id(arrays), address, pattern, work_left, driver.run_task.address
        )
        if status == _DONE and program:
            program.work_done += work
            return False
        if status not in _UNFINISHED:
            return self._conclude(job, arrays, frame, status)
        if not program or status == Status.ARRANGED or work >= work_left:
            program = self.find_program(frame, arrays)
            self._last = weakref.ref(program), frame[self.blank.pattern]
            _, tasks, work, scratch_bytes = tile(frame, arrays, program)
        program.work_done += work
        if scratch_bytes > SCRATCH_BYTES:
            job.reserve(scratch_bytes - SCRATCH_BYTES)
        loop = ParallelLoop(driver.run_task.address, program.address, tasks, work)
        return loop.run(job, frame, scratch_bytes)

    def _conclude(self, job: Job, arrays: Arrays, frame: Array, status: int) -> bool:
        if status == Status.MUST_SPLIT and self.witness:
            seeker, proves = self.witness
            arrays[self.phase.writes[0].array][...] = seeker.run(job, arrays) == proves
            return False
        if status == Status.MUST_SPLIT:
            lengths = frame[self.blank.lengths].tolist()
            return any(
                each.run(job, own) for each, own in self.split.calls(arrays, lengths, job.empty)
            )
        lacks_terms = status == Status.EMPTY and any(arrays[n].size for _, n in self.phase.writes)
        if lacks_terms or status == Status.MISMATCHED:
            shapes = [array.shape for array in arrays]
            raise ValueError(f"A chain with the axes {self.phase.maps} cannot run on {shapes}.")
        return status == Status.CHECK_FAILED

    def phases(
        self, arrays: Arrays, empty: Callable[[Shape, DType], Array]
    ) -> Iterator[tuple["Runner", Arrays, Array]]:
        """Those that a run is split into, each with its arrays and its arranged frame."""
        frame = self.blank.words.copy()
        status = tile(frame, arrays, None).status
        if status == Status.MUST_SPLIT:
            for each, own in self.split.calls(arrays, frame[self.blank.lengths].tolist(), empty):
                yield from each.phases(own, empty)
        elif status == Status.ARRANGED:
            yield self, arrays, frame

    def may_specialize(self, frame: Array) -> bool:
        return math.prod(frame[self.blank.lengths].tolist()) >= SMALLEST_SPECIALIZED

    def find_program(self, frame: Array, arrays: Arrays) -> Program:
        words = frame[self.blank.pattern]
        key = self, words.tobytes()
        may_specialize = self.may_specialize(frame)
        specialized: Program | None = COMPILER.get(key) if may_specialize else None
        if specialized:
            return specialized
        if (general := _PROGRAMS.get(key)) is None:
            general = self._general_program(Pattern.of(words).general())
            _PROGRAMS.put(key, general, general.nbytes + self.nbytes)
        work = tile(frame, arrays, general).work
        if general.work_done + work < SPECIALIZE_AFTER:
            return general
        general.work_done = 0
        if not may_specialize:
            return general
        COMPILER.submit(key, functools.partial(specialize, self.phase, Pattern.of(words)))
        return (work >= WORTH_WAITING and COMPILER.wait(key, LONGEST_WAIT_S)) or general

    def _general_program(self, pattern: Pattern) -> Program:
        """Phases that differ only in their axes share one."""
        key = self.phase.instructions, self.phase.writes, self.phase.checks, pattern
        if (program := _PROGRAMS.get(key)) is None:
            program = general_program(self.phase, pattern)
            _PROGRAMS.put(key, program, program.nbytes + self.nbytes)
        return program
