"""Ops that find where elements are."""

import functools
from typing import Literal

from pydantic import Field

from tensorwire.core.dtypes import BOOL, INT64, REALS
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels import positions
from tensorwire.cpu.kernels.ordering import searching
from tensorwire.cpu.kernels.ordering.keys import native_dtype
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive, Untyped
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import reshaped
from tensorwire.ops.ordering.sorting import Sort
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


def _with_native_copy(kernel: Kernel, haystack: TensorSpec) -> Kernel:
    dtype = native_dtype(haystack.dtype)
    return kernel._replace(scratch_bytes=(dtype != haystack.dtype) * dtype.itemsize * haystack.size)


class Searchsorted(Primitive):
    """Find where each element of `b` belongs in the sorted list `a`.

    The result is `int64`, with the shape of `b`. A list that is not in the order of `sort` is
    refused.
    """

    name = "searchsorted"
    inputs = (
        Input("a", "The list, of rank 1, in rising order.", REALS),
        Input("b", "The elements to look up, in any shape.", REALS),
    )
    untyped = Untyped.COMPARAND
    example = {
        "a": example_tensor("float32", [4], [1, 2, 2, 5]),
        "b": example_tensor("float32", [3], [2, 0, 3.5]),
    }
    errors = ("SHAPE_MISMATCH",)

    side: Literal["left", "right"] = Field(
        "left", description="Whether an element goes before or after those that equal it."
    )

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        if len(a.shape) != 1:
            detail = (
                f"searchsorted needs a list of rank 1 as {operand('a')}, not the shape "
                f"{list(a.shape)}."
            )
            raise shape_mismatch(detail, "/a", expected=1, got=len(a.shape))
        return TensorSpec(INT64, b.shape)

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        kernel = tiled_kernel(functools.partial(searching.search, self.side), a.size + b.size)
        return _with_native_copy(kernel, a)._replace(check_if_empty=searching.check_haystack)


class _Members(Primitive):
    inputs = (Input("a", "The elements to test."), Input("b", "A sorted list."))

    invert: bool

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        return TensorSpec(BOOL, a.shape)

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        fill = functools.partial(searching.mark_members, self.invert)
        return _with_native_copy(tiled_kernel(fill, a.size), b)


class Isin(Composite):
    """Test whether each element of `a` is among those of `b`.

    The result is `bool`, with the shape of `a`. NaN is among nothing.
    """

    name = "isin"
    inputs = (Input("a", "The elements to test."), Input("b", "The set, in any shape and order."))
    untyped = Untyped.COMPARAND
    example = {
        "a": example_tensor("int64", [2, 2], [1, 2, 3, 4]),
        "b": example_tensor("int64", [3], [4, 1, 7]),
    }

    invert: bool = Field(False, description="Test whether it is not.")

    def trace(self, tracer: Tracer, a: Value, b: Value) -> Value:
        members = tracer.apply(Sort(), reshaped(tracer, b, b.spec.size))
        return tracer.apply(_Members(invert=self.invert), a, members)
