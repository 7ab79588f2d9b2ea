"""Lowers what the fusion pass makes."""

import functools
import weakref
from collections.abc import Callable

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import Box, TensorSpec
from tensorwire.cpu.chains.builder import Chain, ChainBuilder, kernel_of
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.lowering.formulas import record
from tensorwire.cpu.lowering.table import lower, lowers
from tensorwire.ir.graph import Graph
from tensorwire.ir.nested import Fused, IntoBox
from tensorwire.ir.op import Fusable

# By a fused step's body, which steps over other lengths share.
_CHAINS: weakref.WeakKeyDictionary[Graph, Chain] = weakref.WeakKeyDictionary()


@lowers(Fused)
def _fused(op: Fused, *_: TensorSpec) -> Kernel:
    if (chain := _CHAINS.get(op.body)) is None:
        chain = _chain_of(op)
        # Its extra inputs would hold lengths.
        if not chain.extra:
            _CHAINS[op.body] = chain
    steps = sum(isinstance(step.op, Fusable) for step in op.body.steps)
    return kernel_of(chain, op.shape, steps)


def _chain_of(op: Fused) -> Chain:
    builder = ChainBuilder(op.shape, op.reduced)
    values = {
        (node, axes): builder.read(node.spec.dtype, axes)
        for node, axes in zip(op.body.inputs, op.input_axes, strict=True)
    }
    outputs = []
    for step, axes in zip(op.body.steps, op.step_axes, strict=True):
        (result,) = step.results
        operands = [values[each] for each in zip(step.arguments, axes.arguments, strict=True)]
        if isinstance(step.op, Fusable):
            builder.begin_step(result.spec.dtype, axes.result, step.origin)
            value = record(step.op, step.specs, *operands)
        else:
            # A view only changes which axes the elements lie along.
            (value,) = operands
        values[result, axes.result] = value
        if result in op.body.outputs:
            outputs.append((value, axes.result))
    return builder.chain_over_shape(outputs)


@lowers(IntoBox)
def _into_box(op: IntoBox, *_: TensorSpec) -> Kernel:
    (chain,) = op.body.steps
    kernel = lower(chain.op, chain.specs)
    return kernel._replace(fill=functools.partial(_fill_box_and_margins, kernel.fill, op.box))


def _fill_box_and_margins(
    fill_box: Callable[..., None], box: Box, job: Job, out: Array, original: Array, *inputs: Array
) -> None:
    fill_box(job, out[box], *inputs)
    for axis, part in enumerate(box):
        for margin in slice(part.start), slice(part.stop, None):
            if (target := out[(*box[:axis], margin)]).size:
                job.copy(target, original[(*box[:axis], margin)])
