"""Runs a large product or `gather`, and the steps that make it small again, a block at a time.

A group of such steps becomes one step, in the place of its last. Errors must still come as they
would step by step. So each member that may fail leaves a `Checkpoint` in its own place, which does
nothing unless something fails before the group is done. Then it runs the blocks up to its member.
"""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence

from pydantic import SkipValidation

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.copy.gathering import check_indices
from tensorwire.cpu.kernels.streams import Stream
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ops.chains import Fusable
from tensorwire.ops.products.distances import Cdist
from tensorwire.ops.products.matmul import MatrixProduct
from tensorwire.ops.shapes.shaping import Gather
from tensorwire.passes.blocks.blockwise import Blockwise, Scheduler
from tensorwire.passes.blocks.groups import Group, find_groups

# Below the numbers of the graph's nodes, and of the copies that the planner adds.
_FIRST_TOKEN = -(1 << 32)


class InBlocks(Primitive):
    """The steps of a group, as one."""

    kernel: SkipValidation[Kernel]
    # Whether each argument may have any strides.
    strided: SkipValidation[Sequence[bool]]

    def places(self, count: int) -> Iterator[tuple[Input, str]]:  # type: ignore[override]
        return ((Input("x", "", strided=each), "") for each in self.strided)

    def lower(self, *_specs: object) -> Kernel:
        return self.kernel


class Checkpoint(InBlocks):
    """Its result is an empty token, which lives until the group is done."""

    # `(job, *arguments)` raises the member's error, if it has one.
    recheck: SkipValidation[Callable[..., object]]


def cut_into_blocks(
    steps: list[Step], wanted: Collection[Node], threads: int, schedule: Scheduler
) -> list[Step]:
    """Steps that give the `wanted` nodes the same bits, and fail first in the same way."""
    replaced: dict[Step, list[Step]] = {}
    tokens = itertools.count(_FIRST_TOKEN, -1)
    for group in find_groups(steps, wanted, threads):
        replaced |= _replacements(group, tokens, schedule)
    return [each for step in steps for each in replaced.get(step, [step])]


def _replacements(
    group: Group, tokens: Iterator[int], schedule: Scheduler
) -> dict[Step, list[Step]]:
    members, cuts, outputs, drain, _ = group
    arguments = _read_by(members)
    blocks = Blockwise(members, cuts, list(arguments), outputs, schedule)
    work = blocks.plan.work * blocks.count
    kernel = Kernel(blocks.fill, task_bytes=blocks.block_bytes, tasks=blocks.count, work=work)

    replaced: dict[Step, list[Step]] = {
        step: [] for step in (*members, *(drain.steps if drain else ()))
    }
    pending = []
    for step in filter(_may_fail, members):
        pending.append(Node(next(tokens), TensorSpec(BOOL, (0,)), step.origin))
        replaced[step].append(_checkpoint(step, group, pending[-1], kernel, schedule))

    read, strided, last = [*arguments], [*arguments.values()], members[-1]
    if drain:
        last = drain.steps[-1]
        read, strided = [*read, *last.arguments[1:]], strided + [False] * len(last.arguments[1:])
        outputs = list(last.results)
        kernel = _drained(
            drain.lower(), kernel, blocks, cuts[0].thickness, len(outputs), len(arguments)
        )
    fill = functools.partial(_without_tokens, kernel.fill, len(pending))
    op = InBlocks.model_construct(
        kernel=kernel._replace(fill=fill), strided=strided + [True] * len(pending)
    )
    replaced[last].append(Step(op, (*read, *pending), tuple(outputs), last.origin))
    return replaced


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


def _may_fail(step: Step) -> bool:
    if isinstance(step.op, Fusable):
        return step.op.may_refuse([node.spec for node in step.arguments])
    return isinstance(step.op, MatrixProduct | Cdist | Gather)


def _checkpoint(step: Step, group: Group, token: Node, costs: Kernel, schedule: Scheduler) -> Step:
    recheck: Callable[..., object]
    if isinstance(step.op, Gather):
        read, strided = [*step.arguments], [False, False]
        recheck = functools.partial(check_indices, step.op.axis % len(read[0].spec.shape))
    else:
        behind = _members_behind(step, group.members)
        arguments = _read_by(behind)
        read, strided = [*arguments], [*arguments.values()]
        recheck = Blockwise(behind, group.cuts, read, step.results, schedule).raise_first_error
    kernel = costs._replace(work=0)
    op = Checkpoint.model_construct(kernel=kernel, strided=strided, recheck=recheck)
    return Step(op, tuple(read), (token,), step.origin)


def _members_behind(last: Step, members: Sequence[Step]) -> list[Step]:
    needed: set[Step | None] = {last}
    for step in reversed(members):
        if step in needed:
            needed.update(node.step for node in step.arguments)
    return [step for step in members if step in needed]


def _without_tokens(fill: Callable[..., None], count: int, job: Job, *arrays: Array) -> None:
    fill(job, *arrays[: len(arrays) - count])


def _drained(
    drain: Kernel, source: Kernel, blocks: Blockwise, thickness: int, results: int, arguments: int
) -> Kernel:
    """The kernel takes the drain's results, the blocks' arguments, and the drain's others."""

    def fill(job: Job, *arrays: Array) -> None:
        compute = blocks.on(job, arrays[results : results + arguments])

        def block_at(start: int) -> tuple[int, Array]:
            (first,), (block,) = compute(start)
            return first, block

        stream = Stream(block_at, thickness)
        drain.fill(job, *arrays[:results], stream, *arrays[results + arguments :])

    return Kernel(
        fill,
        scratch_bytes=drain.scratch_bytes,
        task_bytes=source.task_bytes + drain.task_bytes,
        tasks=max(source.tasks, drain.tasks),
        work=source.work + drain.work,
    )
