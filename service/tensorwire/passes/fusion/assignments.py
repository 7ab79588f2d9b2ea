"""Lets a chain write straight into the part of a tensor that it is assigned to.

In `u[1:-1, 1:-1] = f(u)` the chain reads what it replaces, so it cannot write in place. It writes
into a new tensor instead, and only the margins are copied.
"""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import Box
from tensorwire.ir.graph import Node, Step
from tensorwire.ops.chains import Fusable, can_fuse
from tensorwire.ops.indexing.subscripts import Assign, Subscript
from tensorwire.passes.fusion.regions import Fused


def fuse_assignments(steps: Sequence[Step], wanted: Collection[Node]) -> list[Step]:
    reads = Counter([*wanted, *(node for step in steps for node in step.arguments)])
    merged: list[Step] = []
    for step in steps:
        box = _box_of(step)
        if box and merged and _only_feeds(merged[-1], step) and reads[step.arguments[1]] == 1:
            merged[-1] = _writing_into(box, merged[-1], step)
        else:
            merged.append(step)
    return merged


def _box_of(step: Step) -> Box | None:
    """For an assignment that replaces a box of at least half of a tensor's elements."""
    if not (isinstance(step.op, Assign) and len(step.op.lenses) == 1):
        return None
    (view, shape), (target, values) = step.op.lenses[0], step.arguments
    if not isinstance(view, Subscript) or not all(isinstance(each, slice) for each in view.items):
        return None
    ranges = [range(n)[item] for n, item in zip(target.spec.shape, view.items, strict=True)]
    large = shape == values.spec.shape and 2 * values.spec.size >= target.spec.size
    if large and all(each.step == 1 for each in ranges):
        return tuple(slice(each.start, each.stop) for each in ranges)
    return None


def _only_feeds(chain: Step, assignment: Step) -> bool:
    specs = [node.spec for node in (*chain.arguments, *chain.results)]
    is_chain = isinstance(chain.op, Fused | Fusable) and can_fuse(specs)
    return is_chain and chain.results == assignment.arguments[1:]


def _writing_into(box: Box, chain: Step, assignment: Step) -> Step:
    kernel = chain.op.lower(*[node.spec for node in chain.arguments])
    op = Fused.model_construct(
        kernel=kernel._replace(fill=functools.partial(_fill, kernel.fill, box))
    )
    return Step(op, (assignment.arguments[0], *chain.arguments), assignment.results, chain.origin)


def _fill(
    fill_box: Callable[..., None], box: Box, job: Job, out: Array, original: Array, *inputs: Array
) -> None:
    fill_box(job, out[box], *inputs)
    for axis, part in enumerate(box):
        for margin in slice(part.start), slice(part.stop, None):
            if (target := out[(*box[:axis], margin)]).size:
                job.copy(target, original[(*box[:axis], margin)])
