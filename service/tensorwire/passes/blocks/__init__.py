"""Runs a large product or `gather`, and the steps that make it small again, a block at a time.

A group of such steps becomes one `InBlocks` step, in the place of its last. Errors must still come
as they would step by step, so each member that may fail leaves a `Checkpoint` in its own place.
"""

from collections.abc import Callable, Sequence

from tensorwire.core.dtypes import BOOL
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.lowering import may_refuse
from tensorwire.ir.graph import Graph, Node, Step, new_node
from tensorwire.ir.nested import Checkpoint, InBlocks
from tensorwire.ir.op import Pattern
from tensorwire.passes.blocks.bodies import blocks_of
from tensorwire.passes.blocks.groups import Group, find_groups
from tensorwire.passes.blocks.paths import Capacity
from tensorwire.passes.fusion import fuse

_TOKEN = TensorSpec(BOOL, (0,))


def cut_into_blocks(graph: Graph, capacity: Capacity, check_job: Callable[[], None]) -> Graph:
    replaced: dict[Step, list[Step]] = {}
    for group in find_groups(graph, capacity, check_job):
        replaced |= _replacements(group)
    return graph.with_steps(new for step in graph.steps for new in replaced.get(step, [step]))


def _replacements(group: Group) -> dict[Step, list[Step]]:
    """The steps that take the place of each of the group's."""
    steps = [*group.members, *(group.consumer.graph.steps if group.consumer else ())]
    checkpoints = {
        step: checkpoint_for(step, group)
        for step in group.members
        if may_refuse(step.op, step.specs)
    }
    replaced = {step: [checkpoints[step]] if step in checkpoints else [] for step in steps}
    tokens = [checkpoint.results[0] for checkpoint in checkpoints.values()]
    replaced[steps[-1]].append(_in_blocks(group, steps[-1], tokens))
    return replaced


def _in_blocks(group: Group, last: Step, tokens: Sequence[Node]) -> Step:
    strided = _read_by(group.members)
    blocks = blocks_of(group.members, group.paths, list(strided), group.outputs)
    consumed = last.arguments[1:] if group.consumer else ()
    op = InBlocks(
        strided=(*strided.values(), *[False] * len(consumed), *[True] * len(tokens)),
        blocks=blocks._replace(body=fuse(blocks.body)),
        consumer=group.consumer,
        tokens=len(tokens),
    )
    results = last.results if group.consumer else tuple(group.outputs)
    return Step(op, (*strided, *consumed, *tokens), results, last.origin)


def checkpoint_for(step: Step, group: Group) -> Step:
    if step.op.pattern is Pattern.GATHER:
        # Only its indices can be refused, and they are whole.
        arguments = step.arguments
        op = Checkpoint(strided=(False, False), check=step)
    else:
        members = _members_behind(step, group.members)
        strided = _read_by(members)
        arguments = tuple(strided)
        blocks = blocks_of(members, group.paths, arguments, step.results)
        op = Checkpoint(strided=tuple(strided.values()), check=blocks)
    return Step(op, arguments, (new_node(_TOKEN, step.origin),), step.origin)


def _read_by(members: Sequence[Step]) -> dict[Node, bool]:
    """What the steps read and do not make, and whether each of those may have any strides."""
    made = {node for step in members for node in step.results}
    strided: dict[Node, bool] = {}
    for step in members:
        places = step.op.places(len(step.arguments))
        for node, (input_, _) in zip(step.arguments, places, strict=True):
            if node not in made:
                strided[node] = strided.get(node, True) and input_.strided
    return strided


def _members_behind(last: Step, members: Sequence[Step]) -> list[Step]:
    needed: set[Step | None] = {last}
    for step in reversed(members):
        if step in needed:
            needed.update(node.step for node in step.arguments)
    return [step for step in members if step in needed]
