"""Matrix products."""

from collections.abc import Sequence

from tensorwire.core.axes import AxisMap, aligned, own_axes
from tensorwire.core.dtypes import ALL_DTYPES, BOOL, DType, parse_dtype
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.ir.op import Input, Untyped, example_tensor
from tensorwire.ops.products.blocks import Contraction
from tensorwire.ops.shape_rules import both_shapes, broadcast, shape_mismatch

_FACTORS = tuple(dtype for dtype in ALL_DTYPES if dtype != BOOL)


def as_matrices(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    """The factors' shapes, with one batch shape and with each vector made a matrix."""
    a, b = a if len(a) > 1 else (1, *a), b if len(b) > 1 else (*b, 1)
    batch = broadcast("matmul", a[:-2], b[:-2], "batch shapes")
    return batch + a[-2:], batch + b[-2:]


class MatrixProduct(Contraction):
    def result_dtype(self, a: TensorSpec) -> DType:
        return a.dtype

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        if not (a.shape and b.shape):
            raise shape_mismatch(
                f"{both_shapes('matmul', a, b)}; for a scalar, use multiply.",
                "/b" if a.shape else "/a",
            )
        depth, other_depth = a.shape[-1], b.shape[-2:][0]
        if depth != other_depth:
            detail = (
                f"{both_shapes('matmul', a, b)}; the first's rows have {depth} elements, but the "
                f"second's columns have {other_depth}."
            )
            raise shape_mismatch(detail, "/b", expected=depth, got=other_depth)
        left, _ = as_matrices(a.shape, b.shape)
        columns = b.shape[-1:] if len(b.shape) > 1 else ()
        return TensorSpec(self.result_dtype(a), left[:-2] + a.shape[-2:-1] + columns)

    def axis_rule(self, result: TensorSpec, a: TensorSpec, b: TensorSpec) -> Sequence[AxisMap]:
        """A vector has no axis of rows or of columns, and neither has its product."""
        batch = list(own_axes(result.shape))
        columns = [batch.pop()] if len(b.shape) > 1 else []
        rows = [batch.pop()] if len(a.shape) > 1 else []
        left, right = (aligned(each.shape[:-2], tuple(batch)) for each in (a, b))
        return (*left, *rows, None), (*right, None, *columns)


class Matmul(MatrixProduct):
    """Multiply matrices, or batches of them.

    Batch axes broadcast. A vector counts as one row of `a` or one column of `b`, and that axis is
    dropped from the result. Half types accumulate in `float32`, and integers are exact. A product
    of finite values that does not fit the dtype is refused.
    """

    name = "matmul"
    inputs = (
        Input("a", "Of shape `[..., m, k]` or `[k]`.", _FACTORS, strided=True),
        Input("b", "Of shape `[..., k, n]` or `[k]`.", _FACTORS, strided=True),
    )
    example = {
        "a": example_tensor("float32", [2, 2], [1, 2, 3, 4]),
        "b": example_tensor("float32", [2, 1], [5, 6]),
    }
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")
    untyped = Untyped.FACTOR


class MixedMatmul(MatrixProduct):
    """For programs: factors of any dtypes that NumPy promotes to `dtype`, `bool` included."""

    inputs = tuple(each._replace(dtypes=ALL_DTYPES, own_dtype=True) for each in Matmul.inputs)

    dtype: str

    @classmethod
    def label(cls) -> str:
        return Matmul.name

    def result_dtype(self, a: TensorSpec) -> DType:
        return parse_dtype(self.dtype)
