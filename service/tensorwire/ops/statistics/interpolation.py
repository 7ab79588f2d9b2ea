"""Ops that find values between known ones: quantiles, and points on a line."""

import math
from typing import ClassVar, Literal

import numpy as np

from tensorwire.core.dtypes import FLOAT64, NUMBERS, REALS, is_float, wide_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import reshaped
from tensorwire.ops.ordering.sorting import Sort
from tensorwire.ops.promotion.rules import float_result
from tensorwire.ops.scalars import exact_scalar
from tensorwire.ops.shape_rules import axes_or_all, shape_mismatch
from tensorwire.ops.shapes.views import Transpose
from tensorwire.request.validation import Ints, Number

Method = Literal["linear", "lower", "higher", "nearest", "midpoint"]

_PICKING_METHODS = ("lower", "higher", "nearest")
# Selecting takes two passes and some calls for each quantile, so for more a sort is quicker.
_MOST_SELECTED, _ELEMENTS_FOR_EACH = 8, 1 << 16
_X = Input("x", "The tensor.", REALS)
_Q = Input("q", "The fractions, from 0 to 1, in any shape.", NUMBERS, own_dtype=True)
_MATRIX = example_tensor("float32", [2, 4], [7, 1, 3, 5, 2, 8, 2, 4])


class SortedQuantiles(Primitive):
    inputs = (_X, _Q)

    method: Method

    def infer(self, rows: TensorSpec, q: TensorSpec) -> TensorSpec:
        dtype = rows.dtype if self.method in _PICKING_METHODS else float_result(rows.dtype)
        if not (rows.shape[1] or is_float(dtype)):
            raise shape_mismatch(
                f"{operand('x')} is empty, so it has no {self.method} element to give.", "/x"
            )
        return TensorSpec(dtype, (q.size, rows.shape[0]))


class SelectedQuantiles(SortedQuantiles):
    """The same, of rows that are not sorted."""


class _OrderStatistic(Composite):
    errors: ClassVar[tuple[str, ...]] = ("INVALID_AXIS",)

    axes: Ints | None = parameter(
        "The axes to reduce; may be negative. Left out: all. Never empty.", default=None
    )
    keepdims: bool = parameter("Keep each reduced axis, with length 1.", default=False)

    def _quantiles(self, tracer: Tracer, x: Value, q: Value, method: Method) -> Value:
        reduced = sorted(axes_or_all(self.axes, len(x.shape)))
        kept = [axis for axis in range(len(x.shape)) if axis not in reduced]
        moved = tracer.apply(Transpose(perm=[*kept, *reduced]), x)
        outer, inner = moved.shape[: len(kept)], moved.shape[len(kept) :]
        rows = reshaped(tracer, moved, math.prod(outer), math.prod(inner))
        fractions = reshaped(tracer, q, count := q.spec.size)
        if count <= _MOST_SELECTED and rows.shape[1] >= count * _ELEMENTS_FOR_EACH:
            found = tracer.apply(SelectedQuantiles(method=method), rows, fractions)
        else:
            rows = tracer.apply(Sort(), rows)
            found = tracer.apply(SortedQuantiles(method=method), rows, fractions)
        if self.keepdims:
            outer = tuple(1 if axis in reduced else n for axis, n in enumerate(x.shape))
        return reshaped(tracer, found, *q.shape, *outer)


class Quantile(_OrderStatistic):
    """Find the values below which given fractions of the elements lie.

    The result's first axes are those of `q`. `lower`, `higher` and `nearest` give elements of `x`;
    with the other methods, integers give `float64`. An exact position gives that element, even
    beside infinity. NaN propagates.
    """

    name = "quantile"
    inputs = (_X, _Q)
    example = {"x": _MATRIX, "q": example_tensor("float64", [2], [0.25, 0.5]), "axes": [1]}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH")

    method: Method = parameter("What to give between two elements, as in NumPy.", default="linear")

    def trace(self, tracer: Tracer, x: Value, q: Value) -> Value:
        return self._quantiles(tracer, x, q, self.method)


class Median(_OrderStatistic):
    """Find the middle element along axes, or the mean of the middle two.

    Integers and `bool` give `float64`. NaN propagates, and the median of no elements is NaN.
    """

    name = "median"
    inputs = (_X,)
    example = {"x": _MATRIX, "axes": [1]}

    def trace(self, tracer: Tracer, x: Value) -> Value:
        return self._quantiles(tracer, x, tracer.constant(np.array(0.5)), "linear")


class Interp(Primitive):
    """Read values off the straight lines between given points.

    The result has the shape of `x`, and is `float64`, or `complex128` if `fp` is complex. `xp` must
    never fall; where it repeats a value, the line steps there.
    """

    name = "interp"
    inputs = (
        Input("x", "Where to read, in any shape.", REALS),
        Input("xp", "Where the points are, of rank 1, in rising order.", REALS, own_dtype=True),
        Input("fp", "The value at each point.", own_dtype=True),
    )
    example = {
        "x": example_tensor("float64", [3], [0.5, 2, 9]),
        "xp": example_tensor("float64", [3], [0, 1, 3]),
        "fp": example_tensor("float64", [3], [0, 10, 20]),
    }
    errors = ("SHAPE_MISMATCH",)

    left: Number | None = parameter("The value before `xp`. Left out: `fp`'s first.", default=None)
    right: Number | None = parameter("The value after `xp`. Left out: `fp`'s last.", default=None)

    def infer(self, x: TensorSpec, xp: TensorSpec, fp: TensorSpec) -> TensorSpec:
        if len(xp.shape) != 1 or not xp.size or fp.shape != xp.shape:
            detail = (
                f"interp needs {operand('xp')} and {operand('fp')} to be lists of one length, "
                f"with a point or more, but they have the shapes {list(xp.shape)} and "
                f"{list(fp.shape)}."
            )
            raise shape_mismatch(detail, "/xp", expected=xp.shape, got=fp.shape)
        self.ends()
        return TensorSpec(wide_dtype(fp.dtype), x.shape)

    def ends(self) -> tuple[float | None, ...]:
        return tuple(
            None if end is None else float(exact_scalar(end, FLOAT64, name))
            for name, end in (("left", self.left), ("right", self.right))
        )
