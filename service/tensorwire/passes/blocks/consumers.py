"""Consumers: steps that work along the very axis that is cut, and take its blocks one by one."""

import math

from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.kernels.streams import Course
from tensorwire.cpu.lowering import Streamed, lower_streamed
from tensorwire.ir.graph import Step, graph_of
from tensorwire.ir.nested import Consumer
from tensorwire.ir.op import Pattern


def consumer_for(step: Step, following: Step | None, axis: int, thickness: int) -> Consumer | None:
    """`step`'s first argument is cut along `axis`, preferably to this thickness. `following` is
    the next step, if nothing else reads this one's result."""
    flat = (step.arguments[0].spec.size,)
    flattens = step.op.pattern is Pattern.RESHAPE and step.results[0].spec.shape == flat
    steps = (
        [step, following] if flattens and following and len(following.arguments) == 1 else [step]
    )
    consumer = Consumer(graph_of(steps, steps[-1].results), axis, thickness)
    return consumer if _course_of(consumer) else None


def stream_of(consumer: Consumer) -> Streamed:
    last, course = consumer.graph.steps[-1], _course_of(consumer)
    assert course
    return lower_streamed(last.op, last.specs, course)


def _course_of(consumer: Consumer) -> Course | None:
    first, *flattened = consumer.graph.steps
    x, last = first.specs[0], consumer.graph.steps[-1]
    along = last.op.streamed_axes(*last.specs)
    if flattened and along:
        along = tuple(range(len(x.shape)))
    return _course(x, along, consumer.axis, consumer.offered_thickness)


def _course(x: TensorSpec, along: Shape, axis: int, thickness: int) -> Course | None:
    """Blocks give the terms in order if the axes lie side by side, and the first is the cut one."""
    if axis not in along:
        return None
    before, after = x.shape[:axis], x.shape[along[-1] + 1 :]
    inner = math.prod(x.shape[axis + 1 : along[-1] + 1])
    if inner * x.shape[axis] != math.prod(x.shape[each] for each in along):
        return None
    if math.prod(x.shape[each] for each in along if each < axis) > 1:
        return None
    return Course(x.dtype, math.prod(before), x.shape[axis], inner, math.prod(after), thickness)
