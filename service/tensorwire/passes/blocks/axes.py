"""Which axes of a step can be cut, so that part of its arguments gives that part of its result."""

from collections.abc import Sequence

from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.kernel import AxisMap
from tensorwire.ir.graph import Step
from tensorwire.ir.op import View
from tensorwire.ops.chains import Fusable, aligned, can_fuse, own_axes, result_axes
from tensorwire.ops.ordering.sorting import Argsort, Sort, TopK
from tensorwire.ops.products.distances import Cdist
from tensorwire.ops.products.matmul import MatrixProduct
from tensorwire.ops.shapes.shaping import Gather
from tensorwire.passes.fusion.regions import source_axes


def axes_through(step: Step) -> Sequence[AxisMap] | None:
    """For each axis of each argument, the results' axis that it becomes. That is None for an axis
    which the step needs whole, and the answer is None for a step that cannot be cut at all."""
    op, specs = step.op, [node.spec for node in step.arguments]
    shapes, result = [spec.shape for spec in specs], step.results[0].spec
    if not all(spec.size for spec in (*specs, result)):
        return None
    if isinstance(op, MatrixProduct):
        return _through_product(shapes[0], shapes[1], result.shape)
    if isinstance(op, Cdist):
        *batch, rows, columns = own_axes(result.shape)
        a, b = (aligned(shape[:-2], tuple(batch)) for shape in shapes)
        return (*a, rows, None), (*b, columns, None)
    if isinstance(op, Gather):
        first = op.axis % len(shapes[0])
        return (None,) * len(shapes[0]), own_axes(result.shape)[first : first + len(shapes[1])]
    if isinstance(op, TopK | Sort | Argsort):
        along = op.axis % len(result.shape)
        return [tuple(None if axis == along else axis for axis in own_axes(result.shape))]
    if isinstance(op, View):
        return None if (axes := source_axes(step)) is None else [axes]
    if not (isinstance(op, Fusable) and can_fuse([*specs, result])):
        return None
    if (reduced := op.reduced_axes(specs)) is None:
        return [aligned(shape, own_axes(result.shape)) for shape in shapes]
    sources = result_axes(shapes[0], reduced, result.shape)
    kept = {source: axis for axis, source in enumerate(sources) if source not in reduced}
    return [tuple(map(kept.get, range(len(shapes[0]))))]


def _through_product(a: Shape, b: Shape, result: Shape) -> Sequence[AxisMap]:
    """A vector has no axis of rows or of columns, and neither has its product."""
    batch = list(own_axes(result))
    columns = [batch.pop()] if len(b) > 1 else []
    rows = [batch.pop()] if len(a) > 1 else []
    left, right = (aligned(shape[:-2], tuple(batch)) for shape in (a, b))
    return (*left, *rows, None), (*right, None, *columns)
