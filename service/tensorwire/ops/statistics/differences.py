"""Differences between neighbours."""

import functools
import math

from pydantic import Field

from tensorwire.core.dtypes import INTEGERS, NUMBERS
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.cpu.kernels.statistics.differences import fill_differences, tile_shape
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import apply_named
from tensorwire.ops.rules import check_at_least, example_tensor
from tensorwire.ops.shapes.views import Slice
from tensorwire.request.validation import Int

_TENSOR = (Input("x", "The tensor, of rank 1 or more.", strided=True),)


class _Differences(Primitive):
    inputs = _TENSOR

    order: int
    axis: int

    def infer(self, x: TensorSpec) -> TensorSpec:
        length = max(x.shape[self.axis] - self.order, 0)
        return TensorSpec(x.dtype, (*x.shape[: self.axis], length, *x.shape[self.axis + 1 :]))

    def lower(self, x: TensorSpec) -> Kernel:
        fill, out = functools.partial(fill_differences, self.order, self.axis), self.infer(x)
        if not out.size:
            return Kernel(fill)
        tile = tile_shape(self.order, self.axis, out.shape)
        read = math.prod(tile) // tile[self.axis] * (tile[self.axis] + self.order)
        # An exact integer may grow by a bit with each order.
        element_bytes = 192 + self.order // 3 if x.dtype in INTEGERS else 96
        return Kernel(
            fill,
            task_bytes=read * element_bytes,
            tasks=math.prod(-(-n // step) for n, step in zip(out.shape, tile, strict=True)),
            work=8 * self.order * x.size,
        )


class Diff(Composite):
    """Subtract each element from the next along an axis, `n` times over.

    The axis gets shorter by `n`, and the dtype is kept. For `bool`, the result says where
    neighbours differ. Floats follow IEEE 754. An integer result that does not fit is refused, so
    cast unsigned values that may fall to a signed dtype first.
    """

    name = "diff"
    inputs = _TENSOR
    example = {"x": example_tensor("float32", [4], [1, 4, 9, 16]), "n": 2}
    errors = ("INVALID_AXIS", "NUMERIC_OVERFLOW")

    n: Int = Field(1, description="How many times; 0 or more.")
    axis: Int = Field(-1, description="The axis to work along; may be negative.")

    def trace(self, tracer: Tracer, x: Value) -> Value:
        check_at_least(0, self.n, "/n")
        if not self.n:
            return x
        axis = resolve_axis(self.axis, len(x.shape))
        if self.n > 1 or x.dtype not in NUMBERS:
            return tracer.apply(_Differences(order=self.n, axis=axis), x)
        later, earlier = (
            tracer.apply(Slice(starts=[start], stops=[stop], axes=[axis], steps=None), x)
            for start, stop in ((1, x.shape[axis]), (0, -1))
        )
        return apply_named(tracer, "subtract", later, earlier)
