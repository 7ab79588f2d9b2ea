"""Turns the part of a graph that some nodes need into a plan, and checks it against the limits."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.engine.planning import actions
from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.planning.plan import Action, Load, Plan
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.op import Kernel, View
from tensorwire.ops.shapes.views import Identity
from tensorwire.passes.blocks import Checkpoint, cut_into_blocks
from tensorwire.passes.fusion import fuse
from tensorwire.passes.layout import Layout

ANSWER = "answer"
_WORK_PER_BYTE = 2


class Stage(NamedTuple):
    """A plan whose one output is an answer, and the arrays that later plans may want."""

    plan: Plan
    keeps: frozenset[int]


def steps_behind(nodes: Iterable[Node], at_hand: Collection[int]) -> tuple[list[Step], list[Node]]:
    """The steps that make `nodes`, in order, and the leaves that they start from."""
    steps: set[Step] = set()
    leaves: set[Node] = set()
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if node.step is None or node.number in at_hand:
            leaves.add(node)
        elif node.step not in steps:
            steps.add(node.step)
            pending += node.step.arguments
    ordered = sorted(steps, key=lambda step: step.results[0].number)
    return ordered, sorted(leaves, key=lambda node: node.number)


def plan_outputs(outputs: Mapping[str, Node], at_hand: Collection[int], limits: Limits) -> Plan:
    """The plan that ends a request. Each output has memory of its own."""
    result_bytes = limits.check_results(outputs.values())
    steps, leaves = steps_behind(outputs.values(), at_hand)
    returned: dict[Node, str] = {}
    for name, node in outputs.items():
        if node in returned or node.step is None or node.number in at_hand:
            copy = Node(-1 - len(returned), node.spec, node.origin)
            steps.append(Step(Identity(), (node,), (copy,), node.origin))
            returned[copy] = name
        else:
            returned[node] = name
    numbers = {name: node.number for node, name in returned.items()}
    plan = _plan(steps, leaves, (), returned, limits)
    return plan._replace(outputs=numbers, result_bytes=result_bytes)


def plan_stage(
    wanted: Node, held: Collection[Node], at_hand: Collection[int], limits: Limits
) -> Stage:
    """Plan for a node that tracing must read, keeping what the `held` nodes will need of it."""
    steps, leaves = steps_behind([wanted], at_hand)
    # A view is as quickly made again, and would be copied to be kept.
    computed = {n.number for step in steps if not isinstance(step.op, View) for n in step.results}
    _, needed_later = steps_behind(held, {*computed, *at_hand})
    touched = computed | {node.number for node in leaves}
    kept = [node for node in needed_later if node.number in touched]
    plan = _plan(steps, leaves, [wanted, *kept], (), limits)
    return Stage(plan._replace(outputs={ANSWER: wanted.number}), frozenset(_numbers(needed_later)))


def _plan(
    steps: list[Step],
    leaves: Sequence[Node],
    kept: Collection[Node],
    returned: Collection[Node],
    limits: Limits,
) -> Plan:
    step_count = len(steps)
    if limits.fuses:
        for_block = functools.partial(_schedule, returned=(), limits=limits.for_block())
        steps = cut_into_blocks(steps, (*kept, *returned), limits.threads, for_block)
    return _schedule(steps, leaves, kept, returned, limits)._replace(step_count=step_count)


def _schedule(
    steps: list[Step],
    leaves: Sequence[Node],
    kept: Collection[Node],
    returned: Collection[Node],
    limits: Limits,
) -> Plan:
    step_count = len(steps)
    limits.check_job()
    if limits.fuses:
        steps = fuse(steps, (*kept, *returned))
        limits.check_job()
    layout = Layout(steps, kept, returned)
    frees: defaultdict[int, list[int]] = defaultdict(list)
    for node in leaves:
        frees[layout.last_read[node]].append(node.number)
    freed_bytes = [0] * (len(steps) + 1)
    planned = []
    made = set(_numbers(leaves))
    live = peak = 0
    total_work = 0.0
    for position, step in enumerate(steps):
        limits.check_job()
        for node in step.results:
            frees[layout.last_read.get(node, position)].append(node.number)
        owned = [node for node in step.results if node not in layout.owners]
        for node in owned:
            live += node.spec.nbytes
            freed_bytes[layout.last_use.get(node, position)] += node.spec.nbytes
        try:
            run, kernel = _carry_out(step, layout)
            # In place, the result is counted in place of its first argument.
            reused = step.results[0].spec.nbytes if step in layout.in_place else 0
            needed = live - reused + _scratch_bytes(kernel, limits.threads)
            touched = sum(node.spec.nbytes for node in (*owned, *step.arguments)) - 2 * reused
            work = (kernel.work if kernel else 0) + (_WORK_PER_BYTE * touched if owned else 0)
            limits.check_memory(needed)
            limits.check_work(work)
        except TensorwireError as error:
            raise step.origin.blame(error) from None
        peak, total_work, live = max(peak, needed), total_work + work, live - freed_bytes[position]
        arguments, results = _numbers(step.arguments), _numbers(step.results)
        recheck = step.op.recheck if isinstance(step.op, Checkpoint) else None
        lines = _lines_of(step, made)
        made.update(results)
        planned.append(
            Action(run, arguments, results, tuple(frees[position]), step.origin, recheck, lines)
        )
    return Plan(
        loads=[Load(n.number, n.input, n.spec, n.origin) for n in leaves if n.input is not None],
        constants={node.number: node.constant for node in leaves if node.constant is not None},
        carried=frozenset(node.number for node in leaves if node.step),
        actions=planned,
        step_count=step_count,
        outputs={},
        working_bytes=peak,
        result_bytes=0,
        work=total_work,
    )


def _lines_of(step: Step, made: Collection[int]) -> tuple[int, ...]:
    """A fused step's results still lead back through the steps that it stands for."""
    is_as_traced = step.results[0].step is step
    members = [step, *([] if is_as_traced else steps_behind(step.results, made)[0])]
    return tuple(sorted({member.origin.line for member in members} - {0}))


def _numbers(nodes: Iterable[Node]) -> tuple[int, ...]:
    return tuple(node.number for node in nodes)


def _scratch_bytes(kernel: Kernel | None, threads: int) -> int:
    return kernel.scratch_bytes + kernel.task_bytes * min(kernel.tasks, threads) if kernel else 0


def _carry_out(step: Step, layout: Layout) -> tuple[Callable[..., list[Array]], Kernel | None]:
    specs = [node.spec for node in step.results]
    if isinstance(step.op, View):
        way = actions.look if step.results[0] in layout.owners else actions.copy_view
        return functools.partial(way, step.op, specs[0]), None
    kernel = step.op.lower(*[node.spec for node in step.arguments])
    if not any(spec.size for spec in specs):
        return functools.partial(actions.check_only, kernel, specs), kernel
    if step in layout.in_place:
        return functools.partial(actions.overwrite, kernel), kernel
    if step.op.overwrites:
        return functools.partial(actions.overwrite_copy, kernel), kernel
    return functools.partial(actions.compute, kernel, specs), kernel
