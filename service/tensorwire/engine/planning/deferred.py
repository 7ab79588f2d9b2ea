"""Plans the steps that an eager run has deferred.

What the passes make of them is kept for their dtypes and ranks, with their lengths as symbols. A
new length then costs only a layout and a schedule.
"""

import copy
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
from tensorwire.ir.op import Fusable, Primitive, View
from tensorwire.ir.symbols import serves_any_lengths, symbolic, with_lengths
from tensorwire.ir.tracer import STEP_BYTES
from tensorwire.ops.shapes.views import Identity
from tensorwire.passes.fusion.regions import source_axes
from tensorwire.passes.layout import lay_out
from tensorwire.passes.search import searched_nodes


class PlannedGraph(NamedTuple):
    plan: Plan
    input_numbers: list[int]


class _Optimized(NamedTuple):
    graph: Graph
    # What its symbols stand for in that graph.
    lengths: Shape
    # The ops of the steps that it was made from, each an object of its own.
    ops: list[Primitive]


def plan_deferred(
    graph: Graph, arrays: Sequence[Array], limits: Limits, cache: LruCache[Any]
) -> PlannedGraph:
    strides = [None if array.flags.c_contiguous else array.strides for array in arrays]
    wiring = _wiring_of(graph)
    specs = [(node.spec, node.is_stored) for node in graph.inputs]
    ops = [step.op.key for step in graph.steps]
    key = wiring, *specs, *strides, *ops
    if (planned := cache.get(key)) is None:
        are_strided = tuple(map(bool, strides))
        final = _optimize(graph, wiring, are_strided, limits, cache)
        strided = {node: each for node, each in zip(final.inputs, strides, strict=True) if each}
        plan = schedule(lay_out(final, True, strided), limits)
        planned = PlannedGraph(plan, [node.number for node in final.inputs])
        cache.put(key, planned, _bytes_of(graph))
    return planned


def plan_known(
    graph: Graph, arrays: Sequence[Array], limits: Limits, cache: LruCache[Any]
) -> PlannedGraph:
    """For a graph that comes again as the same object, with contiguous arrays."""
    if (planned := cache.get(key := graph.outputs)) is None:
        planned = plan_deferred(graph, arrays, limits, cache)
        cache.put(key, planned, _bytes_of(graph))
    return planned


def _optimize(
    graph: Graph,
    wiring: Hashable,
    are_strided: tuple[bool, ...],
    limits: Limits,
    cache: LruCache[Any],
) -> Graph:
    if searched_nodes(graph, with_sorts=True):
        # What was made of a shorter table may have no search in it.
        return optimized(_without_arrays(graph, are_strided), limits)
    specs, lengths = symbolic(graph)
    key = "any lengths", wiring, are_strided, specs, *map(_as_fusion_sees, graph.steps)
    if known := cache.get(key):
        ops = {id(old): step.op for old, step in zip(known.ops, graph.steps, strict=True)}
        return with_lengths(known.graph, dict(zip(known.lengths, lengths, strict=True)), ops)
    bare = _without_arrays(graph, are_strided)
    final = optimized(bare, limits)
    if serves_any_lengths(final, bare):
        traced = [step.op for step in bare.steps[sum(are_strided) :]]
        cache.put(key, _Optimized(final, lengths, traced), _bytes_of(graph))
    return final


def _as_fusion_sees(step: Step) -> Hashable:
    """Other ops' parameters, which may hold lengths, make no difference to it."""
    if isinstance(step.op, Fusable):
        return step.op.key
    return type(step.op), source_axes(step) if isinstance(step.op, View) else None


def _bytes_of(graph: Graph) -> int:
    return STEP_BYTES * (2 + len(graph.inputs) + len(graph.steps))


def _wiring_of(graph: Graph) -> Hashable:
    """Which step reads which, and where in a text each stands."""
    numbers = {node: number for number, node in enumerate(graph.inputs)}
    steps = []
    for step in graph.steps:
        steps.append((step.origin, *[numbers[node] for node in step.arguments]))
        for node in step.results:
            numbers[node] = len(numbers)
    return len(graph.inputs), tuple(steps), tuple([numbers[node] for node in graph.outputs])


def _without_arrays(graph: Graph, are_strided: Sequence[bool]) -> Graph:
    """A copy, so that a plan keeps none of the request's arrays."""
    inputs = [new_node(node.spec, Origin()) for node in graph.inputs]
    twins, steps = dict(zip(graph.inputs, inputs, strict=True)), []
    for node, twin, is_strided in zip(graph.inputs, inputs, are_strided, strict=True):
        twin.is_stored = node.is_stored
        if is_strided:
            # The passes take an input for contiguous, and know that a view need not be.
            twins[node] = new_node(node.spec, Origin())
            steps.append(Step(Identity(), (twin,), (twins[node],), Origin()))
    for step in graph.steps:
        results = tuple(new_node(node.spec, step.origin) for node in step.results)
        arguments = tuple(twins[node] for node in step.arguments)
        steps.append(Step(copy.copy(step.op), arguments, results, step.origin))
        for node, twin in zip(step.results, results, strict=True):
            twins[node], twin.step = twin, steps[-1]
    return Graph(tuple(inputs), tuple(steps), tuple(twins[node] for node in graph.outputs))
