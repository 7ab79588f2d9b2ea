"""Repeats a brief chain in one native call, on arrays that lie as some earlier ones did.

All that a runner works out follows from shapes and strides: the phases, their frames, programs and
tiles. For a plan's step that takes longer than the loops do, so a replay keeps it.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains import driver, launch, runner
from tensorwire.cpu.chains.phases import Arrays
from tensorwire.cpu.chains.program import Program
from tensorwire.cpu.chains.runner import Runner, Tiling
from tensorwire.cpu.chains.tables import CARRIED, Binding, ReplayEntry, StageEntry, Status
from tensorwire.cpu.codegen.assembler import CACHE_LINE
from tensorwire.cpu.parallel.loop import SLICE_WORK
from tensorwire.cpu.parallel.records import Packer
from tensorwire.cpu.parallel.team import SCRATCH_BYTES

# Nothing looks at the deadline meanwhile, so it is no more than a slice for two threads.
_MOST_WORK = 2 * SLICE_WORK
# So that a replay takes about as much memory as the steps of its plan.
_MOST_WORDS = 1024
_PLAY: Any = launch.play
_DONE, _MISMATCHED = Status.DONE.value, Status.MISMATCHED.value


class _Stage(NamedTuple):
    frame: Array
    arrays: Arrays
    program: Program
    tiling: Tiling
    may_specialize: bool


class _Rehearsal:
    """Goes through a chain's phases without running them, and notes whose each array is."""

    def __init__(self, arrays: Arrays) -> None:
        # Views, since an array that comes twice now may be two next time.
        self.arrays = [array.view() for array in arrays]
        self.carried_bytes = 0
        self._offsets: dict[int, int] = {}

    def _carry(self, shape: Shape, dtype: DType) -> Array:
        array = np.empty(shape, dtype)
        self._offsets[array.ctypes.data] = self.carried_bytes
        self.carried_bytes += -(-array.nbytes // CACHE_LINE) * CACHE_LINE
        return array

    def stages(self, whole: Runner, arrays: Arrays) -> Iterator[_Stage]:
        for each, own, frame in whole.phases(arrays, self._carry):
            program = each.find_program(frame, own)
            tiling = runner.tile(frame, own, program)
            yield _Stage(frame, own, program, tiling, each.may_specialize(frame))

    def binding(self, array: Array) -> Binding:
        """One that is neither given nor carried is a constant, and joins the arrays."""
        numbers = {id(each): number for number, each in enumerate(self.arrays)}
        if id(array) in numbers:
            return Binding(numbers[id(array)])
        if array.ctypes.data in self._offsets:
            return Binding(CARRIED, self._offsets[array.ctypes.data])
        self.arrays.append(array)
        return Binding(len(self.arrays) - 1)

    def words(self, stages: Sequence[_Stage]) -> Array:
        packer, entries, bindings = Packer(ReplayEntry), [], list[Binding]()
        for frame, arrays, program, tiling, _ in stages:
            first_word = packer.add([frame.tolist()])
            entries.append(StageEntry(first_word, program.address, tiling.tasks, len(bindings)))
            bindings += map(self.binding, arrays)
        geometry = [(each.ndim, *each.shape, *each.strides) for each in self.arrays]
        header = ReplayEntry(
            stage_count=len(stages),
            carried_bytes=self.carried_bytes,
            geometry=packer.add([[len(geometry)], *geometry]),
            stages=packer.add(entries),
            bindings=packer.add(bindings),
        )
        return packer.finish(header)


class Replay(NamedTuple):
    """It holds none of the arrays that it was made from. Threads may share it."""

    words: Array
    # These follow the caller's arrays.
    constants: Arrays
    # Held weakly, as a runner holds them. With each is the work that counts towards a better one.
    programs: list[tuple[Callable[[], Program | None], int]]
    most_threads: int
    workspace_bytes: int
    # As a `Witness` has it, if the one stage is that.
    proves: bool | None

    def run(self, job: Job, arrays: Arrays) -> bool:
        """Returns whether it filled the results. If not, they are left to the runner."""
        words, constants, programs, most_threads, workspace_bytes, proves = self
        in_use = []
        for held, work in programs:
            if (program := held()) is None:
                return False
            if work:
                program.work_done += work
                if program.work_done >= runner.SPECIALIZE_AFTER:
                    return False
            in_use.append(program)
        arrays += constants
        workspace = np.empty(workspace_bytes, UINT8)
        status: int = job.parallel_for(
            most_threads, _PLAY.unchecked, words, id(arrays), workspace, driver.run_task.address
        )
        if proves is None or status == _MISMATCHED:
            return status == _DONE
        arrays[0][...] = (status != _DONE) == proves
        return True


def record(whole: Runner, arrays: Arrays) -> Replay | None:
    """For arrays on which the runner has just succeeded. None if the chain is not brief."""
    rehearsal, proves = _Rehearsal(arrays), None
    given = tuple(rehearsal.arrays)
    if whole.witness:
        whole, proves = whole.witness
    stages = list(rehearsal.stages(whole, given))
    if not stages:
        return None
    _, tasks, works, scratch_bytes = zip(*[stage.tiling for stage in stages], strict=True)
    words = rehearsal.words(stages)
    if sum(works) > _MOST_WORK or max(scratch_bytes) > SCRATCH_BYTES or len(words) > _MOST_WORDS:
        return None
    programs: list[tuple[Callable[[], Program | None], int]] = [
        (weakref.ref(program), tiling.work if may_specialize and not program.is_specialized else 0)
        for _, _, program, tiling, may_specialize in stages
    ]
    workspace_bytes = CACHE_LINE + rehearsal.carried_bytes + words.nbytes + max(scratch_bytes)
    constants = tuple(rehearsal.arrays[len(arrays) :])
    return Replay(words, constants, programs, max(tasks), workspace_bytes, proves)
