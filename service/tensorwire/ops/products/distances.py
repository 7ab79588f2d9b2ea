"""Distances between points."""

from collections.abc import Sequence

from tensorwire.core.axes import AxisMap, aligned, own_axes
from tensorwire.core.dtypes import COMPLEXES, NUMBERS
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Input, Untyped, example_tensor
from tensorwire.ops.products.blocks import Contraction
from tensorwire.ops.promotion.rules import real_result
from tensorwire.ops.shape_rules import both_shapes, broadcast, shape_mismatch


class Cdist(Contraction):
    """Measure the Euclidean distance from each point of `a` to each point of `b`.

    The result has shape `[..., m, n]`, and batch axes broadcast. It is summed from the differences,
    so near points far from the origin lose no digits. Integers give `float64`.
    """

    name = "cdist"
    inputs = (
        Input("a", "Points, of shape `[..., m, k]`.", NUMBERS + COMPLEXES, strided=True),
        Input("b", "Points, of shape `[..., n, k]`.", NUMBERS + COMPLEXES, strided=True),
    )
    example = {
        "a": example_tensor("float32", [2, 2], [0, 0, 3, 0]),
        "b": example_tensor("float32", [1, 2], [3, 4]),
    }
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")
    untyped = Untyped.FACTOR

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        for field, points in ("a", a), ("b", b):
            if len(points.shape) < 2:
                detail = (
                    f"{both_shapes(self.name, a, b)}; each needs a row for each point, even for "
                    "one point."
                )
                raise shape_mismatch(detail, f"/{field}", got=list(points.shape))
        if a.shape[-1] != b.shape[-1]:
            detail = (
                f"{both_shapes(self.name, a, b)}; their points must have equally many coordinates."
            )
            raise shape_mismatch(detail, "/b", expected=a.shape[-1], got=b.shape[-1])
        batch = broadcast(self.name, a.shape[:-2], b.shape[:-2], "batch shapes")
        return TensorSpec(real_result(a.dtype), (*batch, a.shape[-2], b.shape[-2]))

    def axis_rule(self, result: TensorSpec, a: TensorSpec, b: TensorSpec) -> Sequence[AxisMap]:
        *batch, rows, columns = own_axes(result.shape)
        left, right = (aligned(each.shape[:-2], tuple(batch)) for each in (a, b))
        return (*left, rows, None), (*right, columns, None)
