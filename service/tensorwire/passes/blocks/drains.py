"""Drains: steps that work along the very axis that is cut, and so take its blocks one by one."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.chains.streaming import StreamedChain
from tensorwire.cpu.codegen.fold_loops import CHUNK_TERMS
from tensorwire.cpu.kernels.ordering.streaming import StreamedTopK
from tensorwire.cpu.kernels.streams import Course
from tensorwire.ir.graph import Step
from tensorwire.ir.op import Kernel
from tensorwire.ops.chains import can_fuse, record_alone
from tensorwire.ops.ordering.sorting import TopK
from tensorwire.ops.reductions.basic import Reducing
from tensorwire.ops.reductions.segments import FoldSegments
from tensorwire.ops.shapes.views import Reshape

# A block of `top_k` has at least this many elements for each that it keeps.
_LEAST_THINNING = 16
# The segment ops share unsorted rows among up to eight sets of totals, each of some blocks.
_LEAST_SEGMENT_BLOCKS = 32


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
    if isinstance(step.op, FoldSegments):
        return _segments(step, step.op, thickness) if axis == 0 else None
    steps, along = [step], _worked_along(step)
    if isinstance(step.op, Reshape) and following and step.results[0].spec.shape == (x.size,):
        steps.append(following)
        along = _worked_along(following) and tuple(range(len(x.shape)))
    if (course := _course(x, along, axis, thickness)) is None:
        return None
    last = steps[-1]
    if isinstance(last.op, TopK):
        return _top_k(steps, last.op, course)
    assert isinstance(last.op, Reducing)
    return _reduction(steps, last.op, course)


def _worked_along(step: Step) -> Shape:
    """The axes that a reduction or `top_k` shortens. None of them, for any other step."""
    x, result = step.arguments[0].spec, step.results[0].spec
    if not 0 < result.size < x.size:
        return ()
    if isinstance(step.op, TopK):
        return (step.op.axis % len(x.shape),)
    is_formula = isinstance(step.op, Reducing) and can_fuse([x, result])
    return step.op.reduced_axes([x]) if isinstance(step.op, Reducing) and is_formula else ()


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


def _segments(step: Step, op: FoldSegments, thickness: int) -> Drain | None:
    x, ids = (node.spec for node in step.arguments)
    if not step.results[0].spec.size:
        return None
    thickness = max(1, min(thickness, x.shape[0] // _LEAST_SEGMENT_BLOCKS))
    return Drain([step], thickness, 0, lambda: op.lower(x, ids, streamed=True))


def _top_k(steps: list[Step], op: TopK, course: Course) -> Drain:
    least = -(-_LEAST_THINNING * op.k // course.inner)
    course = course._replace(thickness=max(course.thickness, least))
    streamed = StreamedTopK(op.mode == "largest", op.k, course)
    return Drain(steps, course.thickness, streamed.kept_bytes, streamed.kernel)


def _reduction(steps: list[Step], op: Reducing, course: Course) -> Drain:
    """A piece is whole chunks of terms. It may start within a row, so its block has one more."""
    piece = max(1, course.thickness * course.inner // CHUNK_TERMS) * CHUNK_TERMS
    course = course._replace(thickness=-(-(piece - 1) // course.inner) + 1)
    x, result = steps[-1].arguments[0].spec, steps[-1].results[0].spec

    def lower() -> Kernel:
        return StreamedChain(*record_alone(op, [x]), result.dtype, course, piece).kernel()

    chunks = course.terms // CHUNK_TERMS + 1
    return Drain(steps, course.thickness, 16 * chunks * result.size, lower)
