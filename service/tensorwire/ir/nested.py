"""The ops that passes make, which hold the steps that they stand for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorwire.core.axes import AxisMap
from tensorwire.core.shapes import Box, Shape, TensorSpec
from tensorwire.ir.graph import Graph, Step
from tensorwire.ir.op import Input, Primitive, View
from tensorwire.request.fields import TENSOR_LIST


class Nested(Primitive):
    """An op that holds graphs."""

    inputs = (Input(TENSOR_LIST, "What its graphs read.", own_dtype=True, strided=True),)

    def axes_through(self, *specs: TensorSpec) -> None:
        return None

    def heading(self) -> str:
        """What a printed graph calls it."""
        raise NotImplementedError

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        """Each with the word that leads it in print, if there is one."""
        raise NotImplementedError


def innermost_steps(step: Step) -> Iterator[Step]:
    if isinstance(step.op, Nested):
        for _, graph in step.op.graphs():
            for inner in graph.steps:
                yield from innermost_steps(inner)
    else:
        yield step


class StepAxes(NamedTuple):
    """Which of a chain's axes each axis of a step's tensors is."""

    result: AxisMap
    arguments: tuple[AxisMap, ...]


class Fused(Nested):
    """Elementwise steps, reductions and views that make one pass over `shape`.

    A tensor is an input once for each way in which its axes are read.
    """

    body: Graph
    shape: Shape
    # The axes that its reductions share, if it has any.
    reduced: Shape | None
    input_axes: tuple[AxisMap, ...]
    step_axes: tuple[StepAxes, ...]

    def over(self, shape: Shape) -> "Fused":
        fields: dict[str, Any] = {name: getattr(self, name) for name in self.parameters}
        return Fused(**{**fields, "shape": shape})

    def heading(self) -> str:
        reducing = f", reducing axes {list(self.reduced)}" if self.reduced else ""
        return f"fused over {list(self.shape)}{reducing}"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        yield "", self.body


class IntoBox(Nested):
    """Its first argument, with a box of it replaced by what the body's one step computes."""

    body: Graph
    box: Box

    def heading(self) -> str:
        return f"into [{', '.join(f'{part.start}:{part.stop}' for part in self.box)}]"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        yield "", self.body


class ProductPair(Nested):
    """`m @ x` and `y @ m`, from `m`, `x` and `y`. Without `y`, the first result stands for it."""

    body: Graph

    def heading(self) -> str:
        return "in one pass over the matrix"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        yield "", self.body


class Cut(NamedTuple):
    """An axis of this length, taken in blocks of this thickness."""

    length: int
    thickness: int


class BlockInput(NamedTuple):
    """How a block reads one of the step's arguments."""

    argument: int
    # Its axis for each cut. None where every block reads all of it.
    axes: AxisMap
    # Whether the part must be C-contiguous.
    dense: bool


class Blocks(NamedTuple):
    """A graph with the shapes of one block, and where the blocks lie in the whole tensors."""

    body: Graph
    cuts: tuple[Cut, ...]
    inputs: tuple[BlockInput, ...]
    # Each output's axis for each cut.
    output_axes: tuple[Shape, ...]


class _OverBlocks(Nested):
    # Whether each argument may have any strides.
    strided: tuple[bool, ...]

    def places(self, count: int) -> Iterator[tuple[Input, str]]:  # type: ignore[override]
        return ((Input("x", "", strided=each), "") for each in self.strided)


class Consumer(NamedTuple):
    """Steps that work along the very axis that is cut, and so take its blocks as a stream."""

    graph: Graph
    axis: int
    # Of the blocks that would suit their producer, from which the consumer chose its own.
    offered_thickness: int


class InBlocks(_OverBlocks):
    """Runs a graph on one block after another.

    Its arguments are those of the blocks, the consumer's others, and then the checkpoints' tokens.
    """

    blocks: Blocks
    consumer: Consumer | None
    tokens: int

    def heading(self) -> str:
        cuts = (f"{cut.thickness} of {cut.length}" for cut in self.blocks.cuts)
        return f"in blocks of {' by '.join(cuts)}"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        yield "", self.blocks.body
        if self.consumer:
            yield "streamed into", self.consumer.graph


class Checkpoint(_OverBlocks):
    """Holds the place of a step that was put off, so that errors keep their order.

    It runs only if something fails while its result, an empty token, is still unread.
    """

    # The step itself if it can be checked whole, or else the blocks that lead up to it.
    check: Step | Blocks

    def heading(self) -> str:
        return "checkpoint"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        return iter(())


class Copied(Primitive):
    """A view that is copied to memory of its own."""

    view: View


class InPlace(Primitive):
    """An op that overwrites its first argument's memory, which nothing else needs any more."""

    op: Primitive
