"""Lowers a graph that has been laid out, frees each array after its last use, and adds up costs."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tensorwire.core.dtypes import BOOL
from tensorwire.cpu.chains.builder import Chain
from tensorwire.cpu.lowering import Kernel, lower
from tensorwire.engine.planning import actions
from tensorwire.engine.planning.blocks import lower_checkpoint, lower_in_blocks
from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.planning.plan import Action, Load, MainSearch, Plan, Run
from tensorwire.engine.planning.search import SearchRunner
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.nested import Checkpoint, Copied, InBlocks, InPlace, innermost_steps
from tensorwire.ir.op import View
from tensorwire.passes import optimize
from tensorwire.passes.layout import lay_out
from tensorwire.passes.search.step import Search

# In the units of `Kernel.work`, for each byte that a step reads or writes.
_WORK_PER_BYTE = 2
_NO_KERNEL = Kernel(actions.do_nothing)


class Lowered(NamedTuple):
    # `run(job, *arguments)` returns the results.
    run: Run
    kernel: Kernel = _NO_KERNEL
    recheck: Callable[..., object] | None = None
    search: SearchRunner | None = None


def lower_step(step: Step, limits: Limits) -> Lowered:
    op, specs = step.op, [node.spec for node in step.results]
    if isinstance(op, View):
        return Lowered(functools.partial(actions.look, op, specs[0]))
    if isinstance(op, Copied):
        return Lowered(functools.partial(actions.copy_view, op.view, specs[0]))
    if isinstance(op, InPlace):
        kernel = lower(op.op, step.specs)
        return Lowered(functools.partial(actions.overwrite, kernel), kernel)
    if isinstance(op, Checkpoint):
        recheck = lower_checkpoint(op, functools.partial(_plan_block, limits))
        return Lowered(functools.partial(actions.check_only, _NO_KERNEL, specs), recheck=recheck)
    if isinstance(op, Search):
        planners = (
            functools.partial(each, limits.for_later()) for each in (_plan_block, _plan_whole_scan)
        )
        search = SearchRunner(op, *planners)
        return Lowered(search.run, search.costs, search=search)
    if isinstance(op, InBlocks):
        kernel = lower_in_blocks(op, functools.partial(_plan_block, limits))
    else:
        kernel = lower(op, step.specs)
    if not any(spec.size for spec in specs):
        return Lowered(functools.partial(actions.check_only, kernel, specs), kernel)
    if op.overwrites:
        return Lowered(functools.partial(actions.overwrite_copy, kernel), kernel)
    if kernel.make:
        return Lowered(kernel.make, kernel)
    if len(specs) == 1:
        return Lowered(functools.partial(actions.compute_one, kernel, specs[0]), kernel)
    return Lowered(functools.partial(actions.compute, kernel, specs), kernel)


def _plan_block(limits: Limits, graph: Graph) -> Plan:
    return schedule(lay_out(graph, returns=False), limits.for_block())


def _plan_whole_scan(limits: Limits, graph: Graph) -> Plan:
    graph = optimize(graph, limits.capacity, limits.check_job)
    return schedule(lay_out(graph, returns=True), limits)


class _Lifetimes:
    """By the position of a step: the nodes that it is the last to read, and the bytes freed."""

    def __init__(self, graph: Graph) -> None:
        last_read: dict[Node, int] = {}
        owners: dict[Node, Node] = {}
        for position, step in enumerate(graph.steps):
            last_read |= dict.fromkeys((*step.results, *step.arguments), position)
            if isinstance(step.op, View):
                owners[step.results[0]] = owners.get(step.arguments[0], step.arguments[0])
        last_read |= dict.fromkeys(graph.outputs, len(graph.steps))

        self.dead: defaultdict[int, list[int]] = defaultdict(list)
        # Memory lives for as long as any view of it.
        last_use: dict[Node, int] = {}
        for node, position in last_read.items():
            self.dead[position].append(node.number)
            owner = owners.get(node, node)
            last_use[owner] = max(position, last_use.get(owner, 0))
        self.freed_bytes: defaultdict[int, int] = defaultdict(int)
        for node in last_use.keys() - graph.inputs:
            self.freed_bytes[last_use[node]] += node.spec.nbytes


def costs_of(step: Step, kernel: Kernel, threads: int) -> tuple[int, int, float]:
    """The bytes of the step's results, the most that it adds to memory, and its work."""
    if isinstance(step.op, View):
        return 0, 0, 0
    made = sum(node.spec.nbytes for node in step.results)
    reused = made if isinstance(step.op, InPlace) else 0
    scratch = kernel.scratch_bytes + kernel.task_bytes * min(kernel.tasks, threads)
    touched = made + sum(node.spec.nbytes for node in step.arguments) - 2 * reused
    return made, made - reused + scratch, kernel.work + _WORK_PER_BYTE * touched


def _read_as_truths(graph: Graph, kernels: Sequence[Kernel]) -> frozenset[int]:
    """As `Plan.read_as_truths`. `kernels` are those of the steps."""
    masks = {node for node in graph.inputs if node.spec.dtype == BOOL}
    if not masks:
        return frozenset()
    read_as_bytes = set(graph.outputs)
    for step, kernel in reversed([*zip(graph.steps, kernels, strict=True)]):
        if isinstance(step.op, View):
            (view,) = step.results
            reads_truths = view.spec.dtype == BOOL and view not in read_as_bytes
        else:
            is_chain = isinstance(kernel.fill, Chain) and not step.op.overwrites
            reads_truths = is_chain or kernel.reads_truths
        if not reads_truths:
            read_as_bytes.update(step.arguments)
    return frozenset(_numbers(masks - read_as_bytes))


def schedule(graph: Graph, limits: Limits) -> Plan:
    lifetimes, planned, kernels = _Lifetimes(graph), [], []
    live_bytes = peak_bytes = step_count = 0
    total_work = 0.0
    searches: dict[MainSearch, float] = {}
    for position, step in enumerate(graph.steps):
        limits.check_job()
        try:
            run, kernel, recheck, search = lower_step(step, limits)
            made_bytes, added_bytes, work = costs_of(step, kernel, limits.threads)
            limits.check_memory(live_bytes + added_bytes)
            limits.check_work(work)
        except TensorwireError as error:
            raise step.origin.blame(error) from None
        peak_bytes = max(peak_bytes, live_bytes + added_bytes)
        live_bytes += made_bytes - lifetimes.freed_bytes[position]
        total_work += work
        if search:
            searches[MainSearch(position, search.halves)] = work
        members = list(innermost_steps(step))
        step_count += len(members)
        lines = tuple(sorted({each.origin.line for each in (step, *members)} - {0}))
        arguments, results = _numbers(step.arguments), _numbers(step.results)
        frees = tuple(lifetimes.dead[position])
        planned.append(Action(run, arguments, results, frees, step.origin, recheck, lines))
        kernels.append(kernel)
    inputs = graph.inputs
    return Plan(
        loads=[Load(n.number, n.input, n.spec, n.origin) for n in inputs if n.input is not None],
        constants={node.number: node.constant for node in inputs if node.constant is not None},
        carried=frozenset(node.number for node in inputs if node.step),
        actions=planned,
        step_count=step_count,
        outputs=_numbers(graph.outputs),
        working_bytes=peak_bytes,
        work=total_work,
        has_search=bool(searches),
        main_search=next((each for each, work in searches.items() if 2 * work > total_work), None),
        read_as_truths=_read_as_truths(graph, kernels),
    )


def _numbers(nodes: Iterable[Node]) -> tuple[int, ...]:
    return tuple(node.number for node in nodes)
