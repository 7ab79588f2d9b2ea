"""The op that stands for a search of a stored matrix."""

from collections.abc import Hashable, Iterator

from tensorwire.ir.graph import Graph, Node
from tensorwire.ir.nested import Blocks, Cut, Nested
from tensorwire.ir.op import Input
from tensorwire.passes.blocks.bodies import blocks_of
from tensorwire.passes.blocks.paths import Axes, Path
from tensorwire.passes.search.scores import Query
from tensorwire.search.formula import Formula
from tensorwire.search.selecting import Selection

_DENSE = Input("x", "")


class Search(Nested):
    """Scores the rows of a matrix and selects the best. The body is the whole scan.

    Its arguments are the body's inputs, and then checkpoints' tokens. Its results are the body's
    outputs: those of the selection, and then scores that are read only where they were selected.
    Those, and a sorted order, are right only in the places that the graph reads.
    """

    body: Graph
    matrix: Node
    query: Query
    # What the formula's columns and scalars are read from, and whether each is a column.
    operands: tuple[tuple[Node, bool], ...]
    formula: Formula
    selection: Selection
    # For each step before the selection, the axis of its result along which the rows lie.
    row_axes: tuple[int, ...]
    # Equal for searches that score rows alike, whatever the length of their matrices.
    scoring_key: Hashable

    @property
    def scoring(self) -> Axes:
        return dict(zip(self.body.steps[:-1], self.row_axes, strict=True))

    @property
    def scored(self) -> tuple[Node, ...]:
        """The scores that are selected from, and then those that are results."""
        selector = self.body.steps[-1]
        return selector.arguments[0], *self.body.outputs[len(selector.results) :]

    def blocks(self, rows: int) -> Blocks:
        """The scoring of so many rows."""
        path = Path(self.scoring, Cut(self.matrix.spec.shape[0], rows))
        return blocks_of([*self.scoring], [path], self.body.inputs, self.scored)

    def places(self, count: int) -> Iterator[tuple[Input, str]]:  # type: ignore[override]
        return ((_DENSE, "") for _ in range(count))

    def heading(self) -> str:
        return "on the rows that a sketch leaves"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        yield "", self.body
