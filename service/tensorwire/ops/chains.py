"""Ops that are formulas, which can run together as a chain.

A step that runs by itself is a chain of one, which is why fusing changes no bit and no error.
"""

from collections.abc import Sequence
from typing import Any

from tensorwire.core.axes import aligned, own_axes, result_axes
from tensorwire.core.dtypes import is_complex
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.chains.builder import ChainBuilder
from tensorwire.cpu.chains.chain import ChainInput, Recorder
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.ir.op import Kernel, Primitive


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
