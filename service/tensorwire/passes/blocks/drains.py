"""Drains: steps that work along the very axis that is cut, and so take its blocks one by one."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.kernels.streams import Course
from tensorwire.cpu.lowering import (
    Kernel,
    lower_streamed,
)
from tensorwire.ir.graph import Step
from tensorwire.ir.op import Pattern


class Drain(NamedTuple):
    steps: list[Step]
    # Of the blocks that it needs.
    thickness: int
    # What it keeps of all the blocks until the last.
    kept_bytes: int
    # The kernel takes a `Stream` in place of its first input.
    lower: Callable[[], Kernel]


def drain_for(step: Step, following: Step | None, axis: int, thickness: int) -> Drain | None:
    """`step`'s first argument is cut along `axis`, preferably to this thickness. `following` is
    the next step, if nothing else reads this one's result."""
    x = step.arguments[0].spec
    steps, along = [step], step.op.streamed_axes(*_specs(step))
    flattens = step.op.pattern is Pattern.RESHAPE and step.results[0].spec.shape == (x.size,)
    if flattens and following and len(following.arguments) == 1:
        steps.append(following)
        along = following.op.streamed_axes(*_specs(following)) and tuple(range(len(x.shape)))
    if (course := _course(x, along, axis, thickness)) is None:
        return None
    return Drain(steps, *lower_streamed(steps[-1].op, _specs(steps[-1]), course))


def _specs(step: Step) -> list[TensorSpec]:
    return [node.spec for node in step.arguments]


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
