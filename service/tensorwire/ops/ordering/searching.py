"""Ops that find where elements are."""

from typing import Literal

from tensorwire.core.dtypes import BOOL, INT64, REALS, UINT8
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, Untyped, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import reshaped
from tensorwire.ops.elementwise.casts import Cast
from tensorwire.ops.ordering.sorting import Sort
from tensorwire.ops.shape_rules import shape_mismatch

_TENSOR = (Input("x", "The tensor, of rank 1 or more."),)
_MARKS = (Input("x", "The marks, of rank 1 or more.", (BOOL,)),)
COUNTED_BLOCK = 1 << 13


class RunningCounts(Primitive):
    """How many elements are true before each block, and in all."""

    inputs = _MARKS
    outputs = ("before", "total")

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        return TensorSpec(INT64, (-(-x.size // COUNTED_BLOCK),)), TensorSpec(INT64, ())


class Positions(Primitive):
    inputs = (*_MARKS, Input("before", "The running counts.", own_dtype=True))

    count: int

    def infer(self, x: TensorSpec, before: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, (len(x.shape), self.count))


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
        x = x if x.dtype == BOOL else tracer.apply(Cast(dtype="bool"), x)
        before, total = tracer.apply_all(RunningCounts(), x)
        return tracer.apply(Positions(count=tracer.length(total, x.spec.size)), x, before)


class Picked(Primitive):
    inputs = (
        Input("x", "A vector."),
        Input("marks", "Whether each element is kept.", (BOOL,), own_dtype=True),
        Input("before", "The running counts.", own_dtype=True),
    )

    count: int

    def infer(self, x: TensorSpec, marks: TensorSpec, before: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, (self.count,))


def can_pick(x: TensorSpec) -> bool:
    """Whether `pick` takes such a vector. A short one is as quickly gathered by positions."""
    return x.size >= COUNTED_BLOCK and x.dtype in REALS


def pick(tracer: Tracer, x: Value, marks: Value) -> Value:
    """`x[marks]` of two vectors, with no positions on the way."""
    before, total = tracer.apply_all(RunningCounts(), marks)
    return tracer.apply(Picked(count=tracer.length(total, x.spec.size)), x, marks, before)


class PackedBits(Primitive):
    inputs = _MARKS

    highest_first: bool

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(UINT8, (-(-x.size // 8),))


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

    side: Literal["left", "right"] = parameter(
        "Whether an element goes before or after those that equal it.", default="left"
    )

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        if len(a.shape) != 1:
            detail = (
                f"searchsorted needs a list of rank 1 as {operand('a')}, not the shape "
                f"{list(a.shape)}."
            )
            raise shape_mismatch(detail, "/a", expected=1, got=len(a.shape))
        return TensorSpec(INT64, b.shape)


class Members(Primitive):
    inputs = (Input("a", "The elements to test."), Input("b", "A sorted list."))

    invert: bool

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        return TensorSpec(BOOL, a.shape)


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

    invert: bool = parameter("Test whether it is not.", default=False)

    def trace(self, tracer: Tracer, a: Value, b: Value) -> Value:
        members = tracer.apply(Sort(), reshaped(tracer, b, b.spec.size))
        return tracer.apply(Members(invert=self.invert), a, members)
