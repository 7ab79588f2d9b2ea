import math
from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import ALL_DTYPES, BOOL, DType, parse_dtype
from tensorwire.core.job import Job
from tensorwire.core.overflow import overflow_at
from tensorwire.core.shapes import Shape, TensorSpec, unravel
from tensorwire.cpu.kernels.linalg.products import Product, Sizes
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Kernel, Primitive, Untyped
from tensorwire.ops.rules import broadcast, example_tensor, shape_mismatch

_FACTORS = tuple(dtype for dtype in ALL_DTYPES if dtype != BOOL)


def _as_matrices(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    """The factors' shapes, with one batch shape and with each vector made a matrix."""
    a, b = a if len(a) > 1 else (1, *a), b if len(b) > 1 else (*b, 1)
    batch = broadcast("matmul", a[:-2], b[:-2], "batch shapes")
    return batch + a[-2:], batch + b[-2:]


def _sizes(a: TensorSpec, b: TensorSpec) -> Sizes:
    left, right = _as_matrices(a.shape, b.shape)
    return Sizes(math.prod(left[:-2]), left[-2], left[-1], right[-1])


def _broadcast(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


class MatrixProduct(Primitive):
    def result_dtype(self, a: TensorSpec) -> DType:
        return a.dtype

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        shapes = (
            f"matmul: {operand('a')} has shape {list(a.shape)} and {operand('b')} has "
            f"{list(b.shape)}"
        )
        if not (a.shape and b.shape):
            raise shape_mismatch(
                f"{shapes}; for a scalar, use multiply.", "/b" if a.shape else "/a"
            )
        depth, other_depth = a.shape[-1], b.shape[-2:][0]
        if depth != other_depth:
            detail = (
                f"{shapes}; the first's rows have {depth} elements, but the second's columns have "
                f"{other_depth}."
            )
            raise shape_mismatch(detail, "/b", expected=depth, got=other_depth)
        left, _ = _as_matrices(a.shape, b.shape)
        columns = b.shape[-1:] if len(b.shape) > 1 else ()
        return TensorSpec(self.result_dtype(a), left[:-2] + a.shape[-2:-1] + columns)

    def overflow_in(self, result: TensorSpec, index: list[int]) -> TensorwireError:
        """The refusal of an element of the whole result."""
        return overflow_at(index, result.dtype)

    def lower(self, a: TensorSpec, b: TensorSpec, wholes: Sequence[TensorSpec] = ()) -> Kernel:
        """`wholes` are the factors of a larger product, if this is a part of one."""
        product = Product(_sizes(a, b), self.result_dtype(a), _sizes(*wholes) if wholes else None)
        left, right = _as_matrices(a.shape, b.shape)

        def fill(job: Job, out: Array, a: Array, b: Array) -> None:
            results = out.reshape(*left[:-1], right[-1])
            factors = _broadcast(a, left), _broadcast(b if b.ndim > 1 else b[:, None], right)
            if lost := product.fill(job, results, *factors):
                index = unravel(int(np.ravel_multi_index(lost, results.shape)), out.shape)
                if wholes:
                    raise overflow_at(index, out.dtype)
                raise self.overflow_in(TensorSpec(out.dtype, out.shape), index)

        return Kernel(fill, task_bytes=product.task_bytes, tasks=product.tasks, work=product.work)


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
