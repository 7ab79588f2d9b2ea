"""Ops that are formulas, and the building of one kernel from a chain of them.

A step that runs by itself is a chain of one, which is why fusing changes no bit and no error.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, DType, is_complex
from tensorwire.core.job import Job
from tensorwire.core.overflow import overflow_at
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.chains.chain import ChainInput, Fault, Recorder
from tensorwire.cpu.chains.failures import find_failure
from tensorwire.cpu.chains.kernel import AxisMap, ChainKernel
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Origin
from tensorwire.ir.op import Kernel, Primitive

# In the units of `Kernel.work`, for each step on each element.
_WORK = 4


class Fusable(Primitive):
    """An elementwise op, or one that reduces along axes of its only input."""

    def infer(self, *specs: Any, **unused: Any) -> TensorSpec:
        raise NotImplementedError

    def record(self, specs: Sequence[TensorSpec], *values: Any, **unused: Any) -> Elements:
        """Apply the formula to what the inputs hold, and give what the result holds."""
        raise NotImplementedError

    def reduced_axes(self, specs: Sequence[TensorSpec]) -> Shape | None:
        """In ascending order. None for an elementwise op."""
        return None

    def may_refuse(self, specs: Sequence[TensorSpec]) -> bool:
        """Whether some values of its inputs are an error."""
        recorder, _ = record_alone(self, specs)
        return bool(recorder.checks)

    def lower_apart(self, *specs: Any, **unused: Any) -> Kernel:
        """The kernel where a tensor is complex or the input is empty, and the result is not."""
        raise NotImplementedError

    def lower(self, *specs: TensorSpec) -> Kernel:
        result = self.infer(*specs)
        if not result.size:
            return Kernel(_fill_nothing)
        if not can_fuse([*specs, result]):
            return self.lower_apart(*specs)
        reduced = self.reduced_axes(specs)
        shape = result.shape if reduced is None else specs[0].shape
        builder = ChainBuilder(shape, reduced)
        values = [builder.read(spec.dtype, aligned(spec.shape, own_axes(shape))) for spec in specs]
        axes = result_axes(shape, reduced or (), result.shape)
        builder.begin_step(result.dtype, axes)
        return builder.finish([(self.record(specs, *values), axes)])


def record_alone(op: Fusable, specs: Sequence[TensorSpec]) -> tuple[Recorder, Elements]:
    recorder = Recorder()
    inputs = [ChainInput(held_as(spec.dtype), number) for number, spec in enumerate(specs)]
    return recorder, op.record(specs, *map(recorder.record, inputs))


def _fill_nothing(*_: object) -> None:
    """An empty result has no element to fill."""


def can_fuse(specs: Sequence[TensorSpec]) -> bool:
    return all(0 not in shape and not is_complex(dtype) for dtype, shape in specs)


def own_axes(shape: Shape) -> AxisMap:
    return tuple(axis if length > 1 else None for axis, length in enumerate(shape))


def aligned(shape: Shape, axes: AxisMap) -> AxisMap:
    """The axes of a tensor that is broadcast to one with the given `axes`."""
    last = axes[len(axes) - len(shape) :]
    return tuple(axis if length > 1 else None for axis, length in zip(last, shape, strict=True))


def result_axes(shape: Shape, reduced: Shape, result: Shape) -> AxisMap:
    """Which axis of an op's input each of its result's is, whether it drops reduced ones or not."""
    if len(result) == len(shape):
        return own_axes(result)
    return tuple(axis for number, axis in enumerate(own_axes(shape)) if number not in reduced)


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
