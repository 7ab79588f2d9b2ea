"""Lowers the ops that are formulas, which can run together as a chain.

A step that runs by itself is a chain of one, which is why fusing changes no bit and no error.
"""

import functools
from collections.abc import Sequence

from tensorwire.core.axes import aligned, own_axes, result_axes
from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.chains.builder import Chain, ChainBuilder, kernel_of
from tensorwire.cpu.chains.chain import ChainInput, Recorder
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.cpu.lowering.table import Rules, lowers
from tensorwire.ir.op import Fusable, Primitive, can_fuse

# Each takes the op, the sequence of its inputs' specs, and what each input holds.
FORMULAS: Rules[Elements] = Rules("formula")
# For a result that is not empty, where the op has no formula for its tensors.
UNFUSED: Rules[Kernel] = Rules("kernel beside its formula")

_CACHED_STEPS = 512
# Each entry counts as one.
_REFUSES: LruCache[bool] = LruCache(_CACHED_STEPS)
_CHAINS: LruCache[Chain] = LruCache(_CACHED_STEPS)


def record(op: Fusable, specs: Sequence[TensorSpec], *values: Elements) -> Elements:
    """Apply an op's formula to what its inputs hold, and give what its result holds."""
    return FORMULAS.find(type(op))(op, specs, *values)


def record_alone(op: Fusable, specs: Sequence[TensorSpec]) -> tuple[Recorder, Elements]:
    recorder = Recorder()
    inputs = [ChainInput(held_as(spec.dtype), number) for number, spec in enumerate(specs)]
    return recorder, record(op, specs, *map(recorder.record, inputs))


def may_refuse(op: Primitive, specs: Sequence[TensorSpec]) -> bool:
    """Whether some values of the inputs are an error."""
    if not (isinstance(op, Fusable) and can_fuse(op, specs)):
        return op.may_fail
    key = op, *[spec.dtype for spec in specs]
    if (refuses := _REFUSES.get(key)) is None:
        refuses = not can_fuse(op, [op.infer(*specs)]) or bool(record_alone(op, specs)[0].checks)
        _REFUSES.put(key, refuses, 1)
    return refuses


@lowers(Fusable)
@functools.lru_cache(_CACHED_STEPS)
def chain_of_one(op: Fusable, *specs: TensorSpec) -> Kernel:
    result = op.infer(*specs)
    if not result.size:
        return Kernel(_fill_nothing)
    if not can_fuse(op, [*specs, result]):
        return UNFUSED.find(type(op))(op, *specs)
    reduced = op.reduced_axes(specs)
    shape = result.shape if reduced is None else specs[0].shape
    inputs = tuple([(spec.dtype, aligned(spec.shape, own_axes(shape))) for spec in specs])
    axes = result_axes(shape, reduced or (), result.shape)
    # A formula never depends on lengths, so a new length needs no new chain.
    key = op, inputs, axes, reduced
    if (chain := _CHAINS.get(key)) is None:
        builder = ChainBuilder(reduced=reduced)
        values = [builder.read(*each) for each in inputs]
        builder.begin_step(result.dtype, axes)
        chain = builder.chain([(record(op, specs, *values), axes)])
        _CHAINS.put(key, chain, 1)
    return kernel_of(chain, shape, steps=1)


def _fill_nothing(*_: object) -> None:
    """An empty result has no element to fill."""
