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
from tensorwire.cpu.lowering import lower
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.op import Fusable, can_fuse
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
    specs = [node.spec for node in step.arguments]
    box = step.op.written_box(*specs)
    return box if box and 2 * specs[1].size >= specs[0].size else None


def _only_feeds(chain: Step, assignment: Step) -> bool:
    specs = [node.spec for node in (*chain.arguments, *chain.results)]
    is_chain = isinstance(chain.op, Fused | Fusable) and can_fuse(specs)
    return is_chain and chain.results == assignment.arguments[1:]


def _writing_into(box: Box, chain: Step, assignment: Step) -> Step:
    kernel = lower(chain.op, [node.spec for node in chain.arguments])
    op = Fused(kernel=kernel._replace(fill=functools.partial(_fill, kernel.fill, box)))
    return Step(op, (assignment.arguments[0], *chain.arguments), assignment.results, chain.origin)


def _fill(
    fill_box: Callable[..., None], box: Box, job: Job, out: Array, original: Array, *inputs: Array
) -> None:
    fill_box(job, out[box], *inputs)
    for axis, part in enumerate(box):
        for margin in slice(part.start), slice(part.stop, None):
            if (target := out[(*box[:axis], margin)]).size:
                job.copy(target, original[(*box[:axis], margin)])
