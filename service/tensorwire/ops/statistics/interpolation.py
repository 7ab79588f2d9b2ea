"""Ops that find values between known ones: quantiles, and points on a line."""

import functools
import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from tensorwire.core.dtypes import COMPLEX128, FLOAT64, NUMBERS, REALS, is_complex, is_float
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.statistics import interpolating
from tensorwire.cpu.kernels.statistics.interpolating import PICKS, Method
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import reshaped
from tensorwire.ops.ordering.sorting import Sort
from tensorwire.ops.rules import (
    axes_or_all,
    example_tensor,
    float_result,
    shape_mismatch,
    tiled_kernel,
)
from tensorwire.ops.scalars import exact_scalar
from tensorwire.ops.shapes.views import Transpose
from tensorwire.request.validation import IntList, Number

_X = Input("x", "The tensor.", REALS)
_Q = Input("q", "The fractions, from 0 to 1, in any shape.", NUMBERS, own_dtype=True)
_MATRIX = example_tensor("float32", [2, 4], [7, 1, 3, 5, 2, 8, 2, 4])


class _SortedQuantiles(Primitive):
    inputs = (_X, _Q)

    method: Method

    def infer(self, rows: TensorSpec, q: TensorSpec) -> TensorSpec:
        dtype = rows.dtype if self.method in PICKS else float_result(rows.dtype)
        if not (rows.shape[1] or is_float(dtype)):
            raise shape_mismatch(
                f"{operand('x')} is empty, so it has no {self.method} element to give.", "/x"
            )
        return TensorSpec(dtype, (q.size, rows.shape[0]))

    def lower(self, rows: TensorSpec, q: TensorSpec) -> Kernel:
        fill = functools.partial(interpolating.pick_quantiles, self.method)
        kernel = tiled_kernel(fill, q.size * max(1, rows.shape[0]))
        return kernel._replace(
            check_if_empty=interpolating.check_fractions, task_bytes=3 * kernel.task_bytes
        )


class _OrderStatistic(Composite):
    errors: ClassVar[tuple[str, ...]] = ("INVALID_AXIS",)

    axes: IntList | None = Field(
        None, description="The axes to reduce; may be negative. Left out: all. Never empty."
    )
    keepdims: bool = Field(False, description="Keep each reduced axis, with length 1.")

    def _quantiles(self, tracer: Tracer, x: Value, q: Value, method: Method) -> Value:
        reduced = sorted(axes_or_all(self.axes, len(x.shape)))
        kept = [axis for axis in range(len(x.shape)) if axis not in reduced]
        moved = tracer.apply(Transpose(perm=[*kept, *reduced]), x)
        outer, inner = moved.shape[: len(kept)], moved.shape[len(kept) :]
        rows = tracer.apply(Sort(), reshaped(tracer, moved, math.prod(outer), math.prod(inner)))
        found = tracer.apply(
            _SortedQuantiles(method=method), rows, reshaped(tracer, q, q.spec.size)
        )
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

    method: Method = Field("linear", description="What to give between two elements, as in NumPy.")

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

    left: Number | None = Field(None, description="The value before `xp`. Left out: `fp`'s first.")
    right: Number | None = Field(None, description="The value after `xp`. Left out: `fp`'s last.")

    def infer(self, x: TensorSpec, xp: TensorSpec, fp: TensorSpec) -> TensorSpec:
        if len(xp.shape) != 1 or not xp.size or fp.shape != xp.shape:
            detail = (
                f"interp needs {operand('xp')} and {operand('fp')} to be lists of one length, "
                f"with a point or more, but they have the shapes {list(xp.shape)} and "
                f"{list(fp.shape)}."
            )
            raise shape_mismatch(detail, "/xp", expected=xp.shape, got=fp.shape)
        self._ends()
        return TensorSpec(COMPLEX128 if is_complex(fp.dtype) else FLOAT64, x.shape)

    def _ends(self) -> tuple[float | None, ...]:
        return tuple(
            None if end is None else float(exact_scalar(end, FLOAT64, name))
            for name, end in (("left", self.left), ("right", self.right))
        )

    def lower(self, x: TensorSpec, xp: TensorSpec, fp: TensorSpec) -> Kernel:
        fill = functools.partial(interpolating.interpolate, self._ends())
        kernel = tiled_kernel(fill, x.size + xp.size)
        return kernel._replace(
            check_if_empty=interpolating.check_points, scratch_bytes=56 * xp.size
        )
