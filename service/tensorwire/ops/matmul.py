import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, NUMBERS, is_float
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import TensorSpec
from tensorwire.graph.op import Input, Kernel, Primitive, Untyped
from tensorwire.kernels.linalg import products
from tensorwire.ops.rules import (
    broadcast,
    example_tensor,
    shape_mismatch,
)


class Matmul(Primitive):
    """Multiply matrices, or batches of them.

    Batch axes broadcast. A vector counts as one row of `a` or one column of `b`, and that axis is
    dropped from the result. Half types accumulate in `float32`, and integers are exact. A product
    of finite values that does not fit the dtype is refused.
    """

    name = "matmul"
    inputs = (
        Input("a", "Of shape `[..., m, k]` or `[k]`.", NUMBERS),
        Input("b", "Of shape `[..., k, n]` or `[k]`.", NUMBERS),
    )
    example = {
        "a": example_tensor("float32", [2, 2], [1, 2, 3, 4]),
        "b": example_tensor("float32", [2, 1], [5, 6]),
    }
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")
    untyped = Untyped.FACTOR

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        shapes = f"matmul: a has shape {list(a.shape)} and b has {list(b.shape)}"
        if not (a.shape and b.shape):
            raise shape_mismatch(
                f"{shapes}; for a scalar, use multiply.", "/b" if a.shape else "/a"
            )
        rows, depth = a.shape[-2:] if len(a.shape) > 1 else (1, *a.shape)
        other_depth, columns = b.shape[-2:] if len(b.shape) > 1 else (*b.shape, 1)
        if depth != other_depth:
            detail = (
                f"{shapes}; a's rows have {depth} elements, but b's columns have {other_depth}."
            )
            raise shape_mismatch(detail, "/b", expected=depth, got=other_depth)
        batch = broadcast("matmul", a.shape[:-2], b.shape[:-2], "batch shapes")
        has_rows, has_columns = len(a.shape) > 1, len(b.shape) > 1
        shape = batch + (rows,) * has_rows + (columns,) * has_columns
        return TensorSpec(a.dtype, shape)

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        has_rows, has_columns = len(a.shape) > 1, len(b.shape) > 1
        rows, columns = a.shape[-2] if has_rows else 1, b.shape[-1] if has_columns else 1
        batch, depth = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-1]
        product = products.float_product if is_float(a.dtype) else products.integer_product

        def fill(job: Job, out: Array, a: Array, b: Array) -> None:
            left = np.broadcast_to(a, (*batch, rows, depth))
            right = np.broadcast_to(b if has_columns else b[:, None], (*batch, depth, columns))
            results = out.reshape(*batch, rows, columns)
            boxes = products.boxes(batch, rows, depth, columns)

            def task(index: int) -> None:
                *members, down, across = box = boxes[index]
                lost = product(job, results[box], left[*members, down], right[*members, :, across])
                refuse_overflow(lost, out, (*members, *[down] * has_rows, *[across] * has_columns))

            job.split(len(boxes), task)

        count = math.prod(batch)
        return Kernel(
            fill,
            task_bytes=products.task_bytes(count, rows, depth, columns, a.dtype),
            tasks=count * (rows // 256 + 1) * (columns // 256 + 1),
            work=count * (rows * depth * columns + 512) * (1 if a.dtype == FLOAT32 else 2),
        )
