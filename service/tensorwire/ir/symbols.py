"""A graph's lengths as symbols, so that what the passes made of one graph serves others like it."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.ir.graph import Graph, Node, Step, new_node
from tensorwire.ir.nested import Fused
from tensorwire.ir.op import Primitive


class Symbolic(NamedTuple):
    """Axes of one length share a symbol. The lengths 0 and 1 stay as they are."""

    # Every node's spec, in symbols, and each symbol's order of magnitude, which passes go by.
    specs: Hashable
    # What each symbol stands for in this graph.
    lengths: Shape


def symbolic(graph: Graph) -> Symbolic:
    symbols = {0: 0, 1: 1}
    nodes = [*graph.inputs, *[node for step in graph.steps for node in step.results]]
    specs = [
        (dtype, *[symbols.setdefault(length, len(symbols)) for length in shape])
        for dtype, shape in [node.spec for node in nodes]
    ]
    return Symbolic((*specs, *map(int.bit_length, symbols)), tuple(symbols))


def serves_any_lengths(optimized: Graph, original: Graph) -> bool:
    """Whether the passes have only fused. Any other op that they make may hold lengths."""
    ops = {id(step.op) for step in original.steps}
    return all(isinstance(step.op, Fused) or id(step.op) in ops for step in optimized.steps)


def with_lengths(graph: Graph, lengths: Mapping[int, int], ops: Mapping[int, Primitive]) -> Graph:
    """A copy with other lengths, and with the `ops` that take the place of those with some ids.

    A fused step keeps its body, of which no length is ever used.
    """

    def resized(shape: Shape) -> Shape:
        return tuple([lengths[length] for length in shape])

    def twin(node: Node) -> Node:
        twins[node] = new_node(TensorSpec(node.spec.dtype, resized(node.spec.shape)), node.origin)
        return twins[node]

    twins: dict[Node, Node] = {}
    inputs, steps = tuple(map(twin, graph.inputs)), []
    for step in graph.steps:
        op = (
            step.op.over(resized(step.op.shape))
            if isinstance(step.op, Fused)
            else ops.get(id(step.op), step.op)
        )
        arguments = tuple([twins[node] for node in step.arguments])
        steps.append(Step(op, arguments, tuple(map(twin, step.results)), step.origin))
    return Graph(inputs, tuple(steps), tuple([twins[node] for node in graph.outputs]))
