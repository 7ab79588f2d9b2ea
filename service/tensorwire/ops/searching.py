"""Ops that find where elements are."""

from tensorwire.core.dtypes import INT64
from tensorwire.core.shapes import TensorSpec
from tensorwire.graph.op import Input, Kernel, Primitive
from tensorwire.graph.tracer import Composite, Tracer, Value
from tensorwire.kernels import positions
from tensorwire.ops.rules import example_tensor, shape_mismatch, tiled_kernel

_TENSOR = (Input("x", "The tensor, of rank 1 or more."),)


class _RunningCounts(Primitive):
    """How many elements are not 0 before each tile, and in all."""

    inputs = _TENSOR
    outputs = ("before", "total")

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        return TensorSpec(INT64, (positions.tile_count(x.size),)), TensorSpec(INT64, ())

    def lower(self, x: TensorSpec) -> Kernel:
        return Kernel(positions.count_by_tile)


class _Positions(Primitive):
    inputs = (*_TENSOR, Input("before", "The running counts.", own_dtype=True))

    count: int

    def infer(self, x: TensorSpec, before: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, (len(x.shape), self.count))

    def lower(self, x: TensorSpec, before: TensorSpec) -> Kernel:
        return tiled_kernel(positions.fill_positions, x.size)


class Nonzero(Composite):
    """Find the positions of the elements that are not 0, in row-major order.

    The result is `int64` of shape `[rank, count]`, with a row for each axis of `x`. NaN is not 0.
    """

    name = "nonzero"
    inputs = _TENSOR
    example = {"x": example_tensor("float32", [2, 3], [1, 0, 0, 0, 5, 6])}
    errors = ("SHAPE_MISMATCH",)

    def trace(self, tracer: Tracer, x: Value) -> Value:
        if not x.shape:
            raise shape_mismatch("nonzero needs a tensor of rank 1 or more, not a scalar.", "/x")
        before, total = tracer.apply_all(_RunningCounts(), x)
        return tracer.apply(_Positions(count=tracer.length(total, x.spec.size)), x, before)
