"""Copies a group's steps with the shapes of one block."""

from collections.abc import Sequence

from tensorwire.core.axes import AxisMap
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.graph import Graph, Node, Step, new_node
from tensorwire.ir.nested import BlockInput, Blocks
from tensorwire.ir.op import Pattern
from tensorwire.ops.products.blocks import ContractionBlock
from tensorwire.passes.blocks.paths import Path, axes_through


def blocks_of(
    members: Sequence[Step],
    paths: Sequence[Path],
    arguments: Sequence[Node],
    outputs: Sequence[Node],
) -> Blocks:
    """`arguments` are what the members read and do not make."""
    inputs: dict[BlockInput, Node] = {}
    parts: dict[Node, Node] = {}
    result_axes: dict[Node, tuple[int, ...]] = {}

    def part_of(node: Node, axes: AxisMap) -> Node:
        thickness = {axis: path.cut.thickness for axis, path in zip(axes, paths, strict=True)}
        shape = tuple(thickness.get(axis, length) for axis, length in enumerate(node.spec.shape))
        return new_node(TensorSpec(node.spec.dtype, shape), node.origin)

    def argument_for(node: Node, axes: AxisMap, dense: bool) -> Node:
        if node in parts:
            return parts[node]
        read = BlockInput(arguments.index(node), axes, dense)
        return inputs.setdefault(read, part_of(node, axes))

    steps = []
    for step in members:
        cut_along = tuple(path.axes[step] for path in paths)
        places = step.op.places(len(step.arguments))
        read = tuple(
            argument_for(node, _axes_that_become(cut_along, through), not input_.strided)
            for node, through, (input_, _) in zip(
                step.arguments, axes_through(step) or (), places, strict=True
            )
        )
        for node in step.results:
            parts[node], result_axes[node] = part_of(node, cut_along), cut_along
        op = step.op
        if op.pattern is Pattern.CONTRACTION:
            op = ContractionBlock(op=op, wholes=tuple(step.specs))
        steps.append(Step(op, read, tuple(parts[node] for node in step.results), step.origin))
    return Blocks(
        Graph(tuple(inputs.values()), tuple(steps), tuple(parts[node] for node in outputs)),
        tuple(path.cut for path in paths),
        tuple(inputs),
        tuple(result_axes[node] for node in outputs),
    )


def _axes_that_become(result_axes: Sequence[int], through: AxisMap) -> AxisMap:
    return tuple(through.index(axis) if axis in through else None for axis in result_axes)
