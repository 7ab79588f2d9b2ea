"""Takes the part of a traced graph that some nodes need through the passes, to a plan."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.planning.plan import Plan
from tensorwire.engine.planning.schedule import schedule
from tensorwire.ir.graph import Graph, Node, Step, graph_behind, new_node
from tensorwire.ir.op import View
from tensorwire.ops.shapes.views import Identity
from tensorwire.passes import optimize
from tensorwire.passes.layout import lay_out
from tensorwire.passes.search import find_searches, searched_nodes


class Stage(NamedTuple):
    """A plan whose first output is an answer, and the arrays that later plans may want."""

    plan: Plan
    keeps: frozenset[int]


def optimized(graph: Graph, limits: Limits) -> Graph:
    limits.check_job()
    if not limits.fuses:
        return graph
    return optimize(find_searches(graph), limits.capacity, limits.check_job)


def after_passes(graph: Graph, limits: Limits, returns: bool) -> Graph:
    return lay_out(optimized(graph, limits), returns)


def final_graph(outputs: Collection[Node], at_hand: Collection[int], limits: Limits) -> Graph:
    """What ends a request. An output that is an input, or another output, is copied."""
    graph = graph_behind(outputs, at_hand)
    copies, returned, taken = [], [], set(graph.inputs)
    for node in outputs:
        if node in taken:
            copy = new_node(node.spec, node.origin)
            copies.append(Step(Identity(), (node,), (copy,), node.origin))
        returned.append(copy if node in taken else node)
        taken.add(node)
    graph = Graph(graph.inputs, (*graph.steps, *copies), tuple(returned))
    return after_passes(graph, limits, returns=True)


def plan_outputs(outputs: Mapping[str, Node], at_hand: Collection[int], limits: Limits) -> Plan:
    result_bytes = limits.check_results(outputs.values())
    plan = schedule(final_graph(outputs.values(), at_hand, limits), limits)
    named_outputs = tuple(zip(outputs, plan.outputs, strict=True))
    return plan._replace(named_outputs=named_outputs, result_bytes=result_bytes)


def plan_stage(
    wanted: Node, held: Collection[Node], at_hand: Collection[int], limits: Limits
) -> Stage:
    """Plan for a node that tracing must read, keeping what the `held` nodes will need of it."""
    graph = graph_behind([wanted], at_hand)
    # A view is as quickly made again, and would be copied to be kept.
    steps = [step for step in graph.steps if not isinstance(step.op, View)]
    computed = {node.number for step in steps for node in step.results}
    needed_later = graph_behind(held, {*computed, *at_hand}).inputs
    touched = computed | {node.number for node in graph.inputs}
    spared = searched_nodes(graph, with_sorts=False)
    kept = [node for node in needed_later if node.number in touched and node not in spared]
    graph = after_passes(Graph(graph.inputs, graph.steps, (wanted, *kept)), limits, returns=False)
    return Stage(schedule(graph, limits), frozenset(node.number for node in needed_later))
