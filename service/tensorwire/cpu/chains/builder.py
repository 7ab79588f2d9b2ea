"""Builds one kernel from the formulas of a chain of steps."""

import dataclasses
import math
from collections.abc import Sequence

from tensorwire.core.arrays import Array, phantom
from tensorwire.core.axes import AxisMap
from tensorwire.core.dtypes import BOOL, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.chain import ChainInput, Check, Folded, Recorder
from tensorwire.cpu.chains.failures import ChainStep, find_failure
from tensorwire.cpu.chains.phases import Arrays, Phase, Write
from tensorwire.cpu.chains.replays import Replay, record
from tensorwire.cpu.chains.runner import Runner, runner_for
from tensorwire.cpu.chains.tiles import SMALLEST_TASK
from tensorwire.cpu.codegen.folding import CHUNK_TERMS
from tensorwire.cpu.codegen.loops import MOST_LANES
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.cpu.parallel.team import SCRATCH_BYTES
from tensorwire.ir.graph import Origin

# In the units of `Kernel.work`, for each step on each element.
_WORK = 4
# A bound on scratch: its tables, an element at the longest step, and the elements that pad a tile.
_TABLE_BYTES, _ELEMENT_BYTES, _PADDING = 2048, 32, 128
_RESULT_BYTES = 8
# Making a replay takes as long as a few small runs, and it may not serve.
_RUNS_BEFORE_REPLAY, _RUNS_BETWEEN_TRIES = 4, 16


@dataclasses.dataclass(slots=True)
class Chain:
    """Call it as `chain(job, *outputs, *inputs)`, on arrays of any lengths and strides.

    The arrays must have the dtypes that it was built for, and no output may overlap another array.
    An input is broadcast wherever it has length 1. Other lengths that disagree raise `ValueError`,
    as does a reduction of no terms. A result's bits depend on neither strides nor other results.
    """

    runner: Runner
    checks: Sequence[Check]
    steps: Sequence[ChainStep]
    # Inputs that follow the caller's.
    extra: Arrays = ()
    replay: Replay | None = None
    # By the runner, since the chain was made or its replay last served.
    runs: int = 0

    def __call__(self, job: Job, *arrays: Array) -> None:
        arrays += self.extra
        if replay := self.replay:
            if replay.run(job, arrays):
                self.runs = 0
                return
            self.replay = None
        if self.runner.run(job, arrays):
            raise find_failure(job, self.runner.phase, arrays, self.checks, self.steps)
        self.runs += 1
        if self.runs % _RUNS_BETWEEN_TRIES == _RUNS_BEFORE_REPLAY:
            self.replay = record(self.runner, arrays)


class ChainBuilder:
    """The chain's folds take their terms along `reduced`, slowest first.

    `chain` gives one for any shape. `finish` gives a plan's kernel, which runs over `shape`.
    """

    def __init__(self, shape: Shape = (), reduced: Shape | None = None) -> None:
        self._shape, self._reduced = shape, reduced
        self._recorder = Recorder()
        self._inputs: list[AxisMap] = []
        self._steps: list[ChainStep] = []

    def read(self, dtype: DType, axes: AxisMap) -> Elements:
        """The next input. Where `axes` has None, it must have length 1."""
        self._inputs.append(axes)
        return self._recorder.record(ChainInput(held_as(dtype), len(self._inputs) - 1))

    def begin_step(self, dtype: DType, axes: AxisMap, origin: Origin | None = None) -> None:
        """What is refused from now on is the fault of a step with such a result."""
        self._recorder.step = len(self._steps)
        self._steps.append(ChainStep(dtype, axes, origin))

    def chain(self, outputs: Sequence[tuple[Elements, AxisMap]]) -> Chain:
        """Each output has every axis that is not reduced."""
        maps, checks = (*[axes for _, axes in outputs], *self._inputs), self._recorder.checks
        named = {axis for axes in maps for axis in axes if axis is not None}
        phase = Phase(
            instructions=tuple(
                ChainInput(each.dtype, len(outputs) + each.array)
                if isinstance(each, ChainInput)
                else each
                for each in self._recorder.instructions
            ),
            writes=tuple(Write(value.handle, array) for array, (value, _) in enumerate(outputs)),
            checks=tuple(check.value for check in checks),
            maps=maps,
            kept=tuple(sorted(named.difference(self._reduced or ()))),
            reduced=self._reduced,
        )
        return Chain(runner_for(phase), checks, self._steps if checks else ())

    def chain_over_shape(self, outputs: Sequence[tuple[Elements, AxisMap]]) -> Chain:
        shape, extra = self._shape, list[Array]()
        # A broadcast in the chain may make an axis that no array has. A phantom gives its length.
        named = {axis for axes in (*self._inputs, *[each for _, each in outputs]) for axis in axes}
        if unnamed := tuple(axis for axis, n in enumerate(shape) if n > 1 and axis not in named):
            self._inputs.append(unnamed)
            extra.append(phantom(BOOL, [shape[axis] for axis in unnamed]))
        chain = self.chain(outputs)
        chain.extra = tuple(extra)
        return chain

    def finish(self, outputs: Sequence[tuple[Elements, AxisMap]]) -> Kernel:
        """Its results may have any strides too."""
        return kernel_of(self.chain_over_shape(outputs), self._shape, len(self._steps))


def kernel_of(chain: Chain, shape: Shape, steps: int) -> Kernel:
    """A chain of so many steps, with its costs when it runs over `shape`."""
    phase = chain.runner.phase
    size, terms = math.prod(shape), math.prod([shape[axis] for axis in phase.reduced or ()])
    return Kernel(
        # Other shapes may share the chain, but not its replay.
        Chain(chain.runner, chain.checks, chain.steps, chain.extra),
        scratch_bytes=carried_bytes(phase, size // terms, terms),
        task_bytes=task_bytes(phase, size),
        tasks=1 + size // SMALLEST_TASK,
        work=_WORK * steps * size,
    )


def task_bytes(phase: Phase, size: int) -> int:
    """A thread's scratch. A run that needs more than `SCRATCH_BYTES` reserves the rest."""
    most = _TABLE_BYTES + len(phase.instructions) * _ELEMENT_BYTES * (size + _PADDING)
    return min(SCRATCH_BYTES, most)


def carried_bytes(phase: Phase, results: int, terms: int) -> int:
    """The most that phases pass to one another, if this one is split."""
    if terms * MOST_LANES <= CHUNK_TERMS:
        return 0
    parts = sum(isinstance(each, Folded) for each in phase.instructions)
    # Combining the chunks may take phases that carry a little of their own.
    chunks = 1 if terms <= CHUNK_TERMS else 2 * (terms // CHUNK_TERMS) + 2
    return _RESULT_BYTES * parts * chunks * results
