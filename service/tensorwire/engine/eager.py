"""Computes for an eager tracer: one step at once, or the steps that were deferred as one plan."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import TensorSpec
from tensorwire.engine.buffers import SMALLEST_POOLED
from tensorwire.engine.planning.deferred import PlannedGraph, plan_deferred, plan_known
from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.planning.schedule import Lowered, costs_of, lower_step
from tensorwire.ir.eager import LARGE, EagerTracer
from tensorwire.ir.graph import Graph, Node, Origin, Step, new_node
from tensorwire.ir.op import Pattern, Primitive
from tensorwire.ir.tracer import STEP_BYTES, Value, check_dtypes, infer_all
from tensorwire.ops.shapes.views import Identity, Transpose
from tensorwire.passes.search import may_be_sketched, searched_nodes
from tensorwire.request.sources import Source

STEP_CACHE_BYTES = 4 << 20
# Memory is claimed this far ahead, so that most steps need not ask the budget.
_CLAIM_AHEAD_BYTES = 64 << 10
# Less work than this is not worth telling the job about.
_NOTABLE_WORK = 1e6


class _LoweredAlone(NamedTuple):
    lowered: Lowered
    # The positions of the arguments that must be C-contiguous.
    dense: tuple[int, ...]
    scratch_bytes: int
    result_bytes: int
    work: float


class PreparedStep:
    """An op for arguments of certain specs. It is lowered only if it is ever run alone."""

    def __init__(self, op: Primitive, specs: tuple[TensorSpec, ...]) -> None:
        check_dtypes(op, specs)
        self._op, self._specs = op, specs
        self.results = () if op.changes_nothing(*specs) else infer_all(op, specs)
        # A gather touches only part of its first argument.
        touched = specs[1:] if op.pattern is Pattern.GATHER else specs
        self.is_large = any(spec.size >= LARGE for spec in (*touched, *self.results))
        self._alone: _LoweredAlone | None = None

    def alone(self, limits: Limits) -> _LoweredAlone:
        if self._alone is None:
            arguments, results = (
                tuple([new_node(spec, Origin()) for spec in specs])
                for specs in (self._specs, self.results)
            )
            step = Step(self._op, arguments, results, Origin())
            lowered = lower_step(step, limits)
            result_bytes, added_bytes, work = costs_of(step, lowered.kernel, limits.threads)
            limits.check_work(work)
            places = enumerate(self._op.places(len(arguments)))
            dense = tuple(position for position, (input_, _) in places if not input_.strided)
            scratch_bytes = added_bytes - result_bytes
            self._alone = _LoweredAlone(lowered, dense, scratch_bytes, result_bytes, work)
        return self._alone


class EagerRunner:
    """For one request. The caches are the executor's."""

    def __init__(
        self, job: Job, limits: Limits, steps: LruCache[PreparedStep], plans: LruCache[Any]
    ) -> None:
        self._job, self._limits, self._steps, self._plans = job, limits, steps, plans
        self.live_bytes = self.claimed = 0
        self.budget_bytes = limits.memory_bytes

    def claim(self, nbytes: int) -> None:
        """Make sure of room for this much beside what is live."""
        if (needed := self.live_bytes + nbytes) > self.claimed:
            self._limits.check_memory(needed)
            wanted = min(needed + _CLAIM_AHEAD_BYTES, self._limits.memory_bytes)
            self._job.reserve(wanted - self.claimed)
            self.claimed = wanted

    def prepare(self, op: Primitive, specs: tuple[TensorSpec, ...]) -> PreparedStep:
        key = op.key, specs
        if (prepared := self._steps.get(key)) is None:
            prepared = PreparedStep(op, specs)
            self._steps.put(key, prepared, 2 * STEP_BYTES)
        return prepared

    def _arguments(self, alone: _LoweredAlone, arrays: list[Array], first: int) -> list[Array]:
        """`arrays` are the step's arguments from number `first` on."""
        for position in alone.dense:
            if position >= first and not arrays[position - first].flags.c_contiguous:
                arrays[position - first] = self.copy(arrays[position - first])
        return arrays

    def run_step(self, prepared: PreparedStep, arrays: Sequence[Array]) -> list[Array]:
        alone = prepared.alone(self._limits)
        if alone.work > _NOTABLE_WORK:
            self._job.expect(alone.work, 0)
        self.claim(alone.result_bytes + alone.scratch_bytes)
        return alone.lowered.run(self._job, *self._arguments(alone, list(arrays), 0))

    def overwrite(self, prepared: PreparedStep, target: Array, arrays: Sequence[Array]) -> None:
        alone = prepared.alone(self._limits)
        self.claim(alone.scratch_bytes)
        alone.lowered.kernel.fill(self._job, target, *self._arguments(alone, list(arrays), 1))

    def run_graph(self, graph: Graph, arrays: Sequence[Array]) -> list[Array]:
        if (whole := _from_stored_matrices(graph)) is not graph:
            inputs: Sequence[Any] = whole.inputs
            graph, arrays = whole, [node.array for node in inputs]
        return self._run_plan(plan_deferred(graph, arrays, self._limits, self._plans), arrays)

    def run_known_graph(self, graph: Graph, arrays: Sequence[Array]) -> list[Array]:
        dense = [array if array.flags.c_contiguous else self.copy(array) for array in arrays]
        return self._run_plan(plan_known(graph, dense, self._limits, self._plans), dense)

    def _run_plan(self, planned: PlannedGraph, arrays: Sequence[Array]) -> list[Array]:
        plan, input_numbers = planned
        self._job.expect(plan.work, 0)
        self.claim(plan.working_bytes)
        return plan.run(self._job, dict(zip(input_numbers, arrays, strict=True)))

    def searched_nodes(self, graph: Graph) -> set[Node]:
        return searched_nodes(_from_stored_matrices(graph), with_sorts=True)

    def copy(self, array: Array) -> Array:
        self.claim(array.nbytes)
        if array.nbytes < SMALLEST_POOLED:
            return array.copy()
        out = self._job.empty(array.shape, array.dtype)
        self._job.copy(out, array)
        return out

    def load(self, source: Source, spec: TensorSpec) -> Array:
        if source.in_place:
            return source.load(self._job, spec.dtype)
        self.claim(spec.nbytes)
        self._job.begin_decoding()
        array = source.load(self._job, spec.dtype)
        self._job.begin_computing()
        return array

    def results(self, tracer: EagerTracer, outputs: Mapping[str, Value]) -> dict[str, Array]:
        """Each has memory of its own."""
        nodes: list[Any] = [value.node for value in outputs.values()]
        self._job.expect(0, self._limits.check_results(nodes))
        tracer.compute_last(nodes)
        arrays, taken = {}, set()
        for (name, value), node in zip(outputs.items(), nodes, strict=True):
            is_own = node.base is None and node.input is None and node not in taken
            own = value if is_own else tracer.private_copy(value)
            arrays[name] = tracer.read(own)
            taken |= {node, own.node}
        return arrays


def _from_stored_matrices(graph: Graph) -> Graph:
    """Views are made at once, but a search must see which matrix a transpose is of."""
    inputs: list[Any] = list(graph.inputs)
    views = []
    for place, node in enumerate(inputs):
        if (base := node.base) and may_be_sketched(base) and node.spec.dtype == base.spec.dtype:
            for op, whole in ((Identity(), base.array), (Transpose(), base.array.T)):
                if (node.array.shape, node.array.strides) == (whole.shape, whole.strides):
                    views.append(Step(op, (base,), (node,), Origin()))
                    inputs[place] = base
    if not views:
        return graph
    return Graph(tuple(dict.fromkeys(inputs)), (*views, *graph.steps), graph.outputs)
