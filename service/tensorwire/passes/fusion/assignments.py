"""Lets a chain write straight into the part of a tensor that it is assigned to.

In `u[1:-1, 1:-1] = f(u)` the chain reads what it replaces, so it cannot write in place. It writes
into a new tensor instead, and only the margins are copied.
"""

from collections import Counter

from tensorwire.core.shapes import Box
from tensorwire.ir.graph import Graph, Step
from tensorwire.ir.nested import Fused, IntoBox
from tensorwire.ir.op import Fusable, can_fuse


def fuse_assignments(graph: Graph) -> Graph:
    reads = Counter([*graph.outputs, *(node for step in graph.steps for node in step.arguments)])
    merged: list[Step] = []
    for step in graph.steps:
        box = _box_of(step)
        if box and merged and _only_feeds(merged[-1], step) and reads[step.arguments[1]] == 1:
            merged[-1] = _writing_into(box, merged[-1], step)
        else:
            merged.append(step)
    return graph.with_steps(merged)


def _box_of(step: Step) -> Box | None:
    """For an assignment that replaces a box of at least half of a tensor's elements."""
    if not step.op.overwrites:
        return None
    target, *values = step.specs
    box = step.op.written_box(target, *values)
    return box if box and 2 * values[0].size >= target.size else None


def _only_feeds(chain: Step, assignment: Step) -> bool:
    specs = [node.spec for node in (*chain.arguments, *chain.results)]
    is_chain = isinstance(chain.op, Fused | Fusable) and can_fuse(chain.op, specs)
    return is_chain and chain.results == assignment.arguments[1:]


def _writing_into(box: Box, chain: Step, assignment: Step) -> Step:
    op = IntoBox(body=Graph(chain.arguments, (chain,), chain.results), box=box)
    return Step(op, (assignment.arguments[0], *chain.arguments), assignment.results, chain.origin)
