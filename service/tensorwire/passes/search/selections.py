"""Finds the steps that want only the best few scores, and who else may read those scores."""

from collections.abc import Iterator, Mapping

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ops.indexing.picking import Gather, TakeAlongAxis
from tensorwire.ops.indexing.subscripts import Subscript
from tensorwire.ops.ordering.sorting import Argsort, TopK
from tensorwire.ops.reductions.rows import Locating
from tensorwire.ops.shapes.views import Reshape
from tensorwire.search.selecting import Selection

# The steps whose results have only elements of their first arguments.
_PICKING = (Subscript, Reshape, Gather, TakeAlongAxis)


class Selections:
    def __init__(self, graph: Graph) -> None:
        self.readers, self.wanted = graph.readers(), set(graph.outputs)
        self._makers: Mapping[Node, Step] = {n: s for s in graph.steps for n in s.results}

    def made_by(self, step: Step) -> Selection | None:
        op = step.op
        if not isinstance(op, TopK | Argsort | Locating):
            return None
        shape = step.arguments[0].spec.shape
        axis = op.axis % len(shape)
        if isinstance(op, TopK):
            return Selection(op, axis, op.k, op.mode == "largest")
        if isinstance(op, Locating):
            return Selection(op, axis, 1, op.name == "argmax")
        ranks = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
        read = list(self._parts_read(step.results[0], np.broadcast_to(ranks, shape)))
        if not read or any(2 * part.size > step.results[0].spec.size for part in read):
            return None
        leading = 1 + max(int(part.max(initial=0)) for part in read)
        trailing = shape[axis] - min(int(part.min(initial=shape[axis])) for part in read)
        return Selection(op, axis, min(leading, trailing), (leading <= trailing) == op.descending)

    def _parts_read(self, node: Node, ranks: Array) -> Iterator[Array]:
        """The parts of a sorted order that are needed, where only slices of it are."""
        pending = [(node, ranks)]
        while pending:
            node, ranks = pending.pop()
            steps = self.readers[node]
            pending += [
                (step.results[0], step.op.view(ranks, step.results[0].spec.shape))
                for step in steps
                if isinstance(step.op, Subscript)
            ]
            if node in self.wanted or not all(isinstance(s.op, Subscript) for s in steps):
                yield ranks

    def reads_only_selected(self, reader: Step, axis: int, selector: Step) -> bool:
        """Whether it picks along `axis` of its first argument, at positions that were selected."""
        if not isinstance(reader.op, Gather | TakeAlongAxis):
            return False
        scores, positions = reader.arguments
        while (maker := self._makers.get(positions)) and isinstance(maker.op, _PICKING):
            positions = maker.arguments[0]
        return positions is selector.results[-1] and reader.op.axis % len(scores.spec.shape) == axis
