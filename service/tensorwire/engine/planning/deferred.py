"""Plans the steps that an eager run has deferred.

What the passes make of them is kept for their dtypes and ranks, with their lengths as symbols. A
new length then costs only a layout and a schedule.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import Shape
from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.planning.plan import Plan
from tensorwire.engine.planning.planner import optimized
from tensorwire.engine.planning.schedule import schedule
from tensorwire.ir.graph import Graph, Origin, Step, new_node
from tensorwire.ir.symbols import serves_any_lengths, symbolic, with_lengths
from tensorwire.ir.tracer import STEP_BYTES
from tensorwire.ops.shapes.views import Identity
from tensorwire.passes.layout import lay_out


class PlannedGraph(NamedTuple):
    plan: Plan
    input_numbers: list[int]


class _Optimized(NamedTuple):
    graph: Graph
    # What its symbols stand for in that graph.
    lengths: Shape


def plan_deferred(
    graph: Graph, arrays: Sequence[Array], limits: Limits, cache: LruCache[Any]
) -> PlannedGraph:
    strides = [None if array.flags.c_contiguous else array.strides for array in arrays]
    structure = _structure_of(graph)
    key = structure, *[node.spec.shape for node in graph.inputs], *strides
    if (planned := cache.get(key)) is None:
        are_strided = tuple(map(bool, strides))
        final = _optimize(graph, structure, are_strided, limits, cache)
        strided = {node: each for node, each in zip(final.inputs, strides, strict=True) if each}
        plan = schedule(lay_out(final, True, strided), limits)
        planned = PlannedGraph(plan, [node.number for node in final.inputs])
        cache.put(key, planned, _bytes_of(graph))
    return planned


def _optimize(
    graph: Graph,
    structure: Hashable,
    are_strided: tuple[bool, ...],
    limits: Limits,
    cache: LruCache[Any],
) -> Graph:
    shapes, lengths = symbolic(graph)
    key = "any lengths", structure, are_strided, shapes
    if known := cache.get(key):
        return with_lengths(known.graph, dict(zip(known.lengths, lengths, strict=True)))
    copy = _without_arrays(graph, are_strided)
    final = optimized(copy, limits)
    if serves_any_lengths(final, copy):
        cache.put(key, _Optimized(final, lengths), _bytes_of(graph))
    return final


def _bytes_of(graph: Graph) -> int:
    return STEP_BYTES * (2 + len(graph.inputs) + len(graph.steps))


def _structure_of(graph: Graph) -> Hashable:
    """Equal for graphs that do the same to the same dtypes, at the same places in a text."""
    numbers = {node: number for number, node in enumerate(graph.inputs)}
    steps = []
    for step in graph.steps:
        steps.append((step.op.key, step.origin, *[numbers[node] for node in step.arguments]))
        for node in step.results:
            numbers[node] = len(numbers)
    dtypes = tuple([node.spec.dtype for node in graph.inputs])
    return dtypes, tuple(steps), tuple([numbers[node] for node in graph.outputs])


def _without_arrays(graph: Graph, are_strided: Sequence[bool]) -> Graph:
    """A copy, so that a plan keeps none of the request's arrays."""
    inputs = [new_node(node.spec, Origin()) for node in graph.inputs]
    twins, steps = dict(zip(graph.inputs, inputs, strict=True)), []
    for node, twin, is_strided in zip(graph.inputs, inputs, are_strided, strict=True):
        if is_strided:
            # The passes take an input for contiguous, and know that a view need not be.
            twins[node] = new_node(node.spec, Origin())
            steps.append(Step(Identity(), (twin,), (twins[node],), Origin()))
    for step in graph.steps:
        results = tuple(new_node(node.spec, step.origin) for node in step.results)
        arguments = tuple(twins[node] for node in step.arguments)
        steps.append(Step(step.op, arguments, results, step.origin))
        for node, twin in zip(step.results, results, strict=True):
            twins[node], twin.step = twin, steps[-1]
    return Graph(tuple(inputs), tuple(steps), tuple(twins[node] for node in graph.outputs))
