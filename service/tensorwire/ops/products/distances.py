"""Distances between points."""

import math
from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import COMPLEXES, NUMBERS, real_dtype
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.linalg.distances import Distances
from tensorwire.cpu.kernels.linalg.products import Sizes
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive, Untyped
from tensorwire.ops.rules import broadcast, example_tensor, float_result, shape_mismatch


class Cdist(Primitive):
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
        shapes = (
            f"cdist: {operand('a')} has shape {list(a.shape)} and {operand('b')} has "
            f"{list(b.shape)}"
        )
        for field, points in ("a", a), ("b", b):
            if len(points.shape) < 2:
                detail = f"{shapes}; each needs a row for each point, even for one point."
                raise shape_mismatch(detail, f"/{field}", got=list(points.shape))
        if a.shape[-1] != b.shape[-1]:
            detail = f"{shapes}; their points must have equally many coordinates."
            raise shape_mismatch(detail, "/b", expected=a.shape[-1], got=b.shape[-1])
        batch = broadcast(self.name, a.shape[:-2], b.shape[:-2], "batch shapes")
        return TensorSpec(real_dtype(float_result(a.dtype)), (*batch, a.shape[-2], b.shape[-2]))

    def _sizes(self, a: TensorSpec, b: TensorSpec) -> Sizes:
        *batch, rows, columns = self.infer(a, b).shape
        return Sizes(math.prod(batch), rows, a.shape[-1], columns)

    def lower(self, a: TensorSpec, b: TensorSpec, wholes: Sequence[TensorSpec] = ()) -> Kernel:
        """`wholes` are the points of a larger table of distances, if this is a part of one."""
        whole = self._sizes(*wholes) if wholes else None
        plan = Distances(self._sizes(a, b), self.infer(a, b).dtype, whole)

        def fill(job: Job, out: Array, a: Array, b: Array) -> None:
            left, right = (np.broadcast_to(x, out.shape[:-2] + x.shape[-2:]) for x in (a, b.mT))
            if lost := plan.fill(job, out, left, right):
                refuse_overflow(int(np.ravel_multi_index(lost, out.shape)), out)

        return Kernel(fill, task_bytes=plan.task_bytes, tasks=plan.tasks, work=plan.work)
