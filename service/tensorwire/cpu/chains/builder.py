"""Builds one kernel from the formulas of a chain of steps, and words its failures."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.axes import AxisMap
from tensorwire.core.dtypes import DTYPE_NAMES, DType
from tensorwire.core.job import Job
from tensorwire.core.overflow import overflow_at
from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.chain import ChainInput, Fault, Recorder
from tensorwire.cpu.chains.failures import find_failure
from tensorwire.cpu.chains.kernel import ChainKernel
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Origin

# In the units of `Kernel.work`, for each step on each element.
_WORK = 4


class _Step(NamedTuple):
    """What an error needs to say of a step."""

    dtype: DType
    axes: AxisMap
    origin: Origin | None


class ChainBuilder:
    """The chain runs over `shape`. Its folds take their terms along `reduced`, slowest first."""

    def __init__(self, shape: Shape, reduced: Shape | None) -> None:
        self._shape, self._reduced = shape, reduced
        self._recorder = Recorder()
        self._inputs: list[AxisMap] = []
        self._steps: list[_Step] = []

    def read(self, dtype: DType, axes: AxisMap) -> Elements:
        """The kernel's next input."""
        self._inputs.append(axes)
        return self._recorder.record(ChainInput(held_as(dtype), len(self._inputs) - 1))

    def begin_step(self, dtype: DType, axes: AxisMap, origin: Origin | None = None) -> None:
        """What is refused from now on is the fault of a step with such a result."""
        self._recorder.step = len(self._steps)
        self._steps.append(_Step(dtype, axes, origin))

    def finish(self, outputs: Sequence[tuple[Elements, AxisMap]]) -> Kernel:
        """Its results may have any strides too."""
        values, maps = zip(*outputs, strict=True)
        maps = (*maps, *self._inputs)
        chain = ChainKernel(self._recorder, values, maps, self._shape, self._reduced)
        return Kernel(
            functools.partial(_fill, chain, self._steps if chain.checks else ()),
            scratch_bytes=chain.carried_bytes,
            task_bytes=chain.task_bytes,
            tasks=chain.most_threads,
            work=_WORK * len(self._steps) * chain.size,
        )


def _fill(chain: ChainKernel, steps: Sequence[_Step], job: Job, *arrays: Array) -> None:
    if chain.run(job, arrays):
        check, index = find_failure(job, chain, arrays, [step.axes for step in steps])
        dtype, _, origin = steps[check.step]
        error = _refusal(check.fault, dtype, index)
        raise origin.blame(error) if origin else error


def _refusal(fault: Fault, dtype: DType, index: list[int]) -> TensorwireError:
    if fault is Fault.OVERFLOW:
        return overflow_at(index, dtype)
    place, name = f" at {index}" if index else "", DTYPE_NAMES[dtype]
    if fault is Fault.DIVISION_BY_ZERO:
        detail = f"The divisor{place} is 0, so {name} has no result; cast to a float dtype first."
        return TensorwireError("DIVISION_BY_ZERO", detail, None, {"index": index})
    detail = (
        f"The exponent{place} is negative, and {name} holds no fraction; cast to a float dtype."
    )
    return TensorwireError("NUMERIC_OVERFLOW", detail, None, {"index": index})
