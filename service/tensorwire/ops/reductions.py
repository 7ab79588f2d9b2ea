"""Ops that reduce along axes, or scale by such a reduction."""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, convert, first_true
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, NUMBERS, REALS, UINT64, DType, is_float
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axes, resolve_axis
from tensorwire.errors import TensorwireError
from tensorwire.graph.op import Input, Kernel, Primitive
from tensorwire.graph.validation import Int, IntList
from tensorwire.kernels.reduce import limbs
from tensorwire.kernels.reduce.sweep import Group, sweep
from tensorwire.ops.rules import (
    example_tensor,
    float_result,
    shape_mismatch,
    tiled_kernel,
)

_MATRIX = example_tensor("float32", [2, 3], [1, 2, 2, 4, 0, 3])
_KEEPDIMS = "Keep each reduced axis, with length 1."
_AXIS = "The axis to work along; may be negative."


def _native(values: Array) -> Array:
    """Half types as float32, for which NumPy has fast loops."""
    return values.astype(FLOAT32) if values.itemsize == 2 and is_float(values.dtype) else values


def _reduced_shape(x: TensorSpec, axes: Shape, keepdims: bool, of_nothing: float | None) -> Shape:
    for axis in axes:
        if of_nothing is None and x.shape[axis] == 0:
            detail = f"Axis {axis} of x, of shape {list(x.shape)}, is empty, so there is no answer."
            raise shape_mismatch(detail, "/x", axis=axis)
    return tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)


def _reduction_kernel(
    x: TensorSpec,
    axes: Shape,
    keepdims: bool,
    reduce: Callable[[Group, Array], int | None],
    of_nothing: float | None,
) -> Kernel:
    """`reduce(group, out)` fills the group's box, and returns the first position that overflows."""
    kept = _reduced_shape(x, axes, True, of_nothing)

    def fill(job: Job, out: Array, x: Array) -> None:
        if not x.size:
            job.copy(out, np.broadcast_to(np.array(of_nothing, out.dtype), out.shape))
            return
        results = out.reshape(kept or 1)

        def task(group: Group) -> None:
            box = tuple(
                p for axis, p in enumerate(group.box[: len(kept)]) if keepdims or axis not in axes
            )
            refuse_overflow(reduce(group, results[group.box]), out, box)

        sweep(job, np.atleast_1d(x), axes, task)

    return tiled_kernel(fill, x.size)


class _Reduction(Primitive):
    inputs: ClassVar[tuple[Input, ...]] = (Input("x", "The tensor.", REALS),)
    example = {"x": _MATRIX, "axes": [1]}
    errors: ClassVar[tuple[str, ...]] = ("INVALID_AXIS", "NUMERIC_OVERFLOW")
    # The result over no elements; None if there is none.
    of_nothing: ClassVar[float | None] = 0

    axes: IntList | None = Field(
        None, description="The axes to reduce; may be negative. Left out: all. Never empty."
    )
    keepdims: bool = Field(False, description=_KEEPDIMS)

    def _axes(self, x: TensorSpec) -> Shape:
        if self.axes == []:
            detail = (
                "axes is empty, on which libraries disagree; name some, or leave it out for all."
            )
            raise TensorwireError("INVALID_AXIS", detail, "/axes")
        return resolve_axes(self.axes or range(len(x.shape)), len(x.shape), "/axes")

    def infer(self, x: TensorSpec) -> TensorSpec:
        shape = _reduced_shape(x, self._axes(x), self.keepdims, self.of_nothing)
        return TensorSpec(self._result_dtype(x.dtype), shape)

    def lower(self, x: TensorSpec) -> Kernel:
        return _reduction_kernel(x, self._axes(x), self.keepdims, self._reduce, self.of_nothing)

    def _result_dtype(self, dtype: DType) -> DType:
        return float_result(dtype)

    def _reduce(self, group: Group, out: Array) -> int | None:
        raise NotImplementedError


def _integer_sums(group: Group) -> tuple[Array, Array]:
    """The exact sums, as high and low halves."""
    if math.prod(group.x.shape[axis] for axis in group.axes) >= limbs.MAX_TERMS:
        detail = f"An integer sum takes fewer than {limbs.MAX_TERMS} terms; split the request."
        raise TensorwireError("LIMIT_EXCEEDED", detail, "/x")
    if group.x.itemsize < 8:
        return limbs.split(group.fold(np.add, np.asarray, INT64))
    high = group.fold(np.add, lambda values: limbs.split(values)[0])
    return high, group.fold(np.add, lambda values: limbs.split(values)[1])


def _write_float_sums(group: Group, out: Array, divisor: int) -> int | None:
    sums = group.fold(np.add, _native, FLOAT64) / divisor
    if group.x.dtype != FLOAT64 or np.isfinite(sums).all():
        return convert(out, sums)
    # Either the input was not finite, or a running total overflowed. Smaller terms tell which.
    scaled = group.fold(np.add, lambda values: values / limbs.HEADROOM) / divisor
    out[...] = np.where(np.isfinite(sums), sums, scaled * limbs.HEADROOM)
    return first_true(np.isinf(out) & np.isfinite(scaled))


class Sum(_Reduction):
    """Add up elements along axes.

    Floats accumulate in `float64`. Integers and `bool` are summed exactly, as `int64` or, if
    unsigned, `uint64`. A sum of finite values that does not fit is refused.
    """

    name = "sum"

    def _result_dtype(self, dtype: DType) -> DType:
        return dtype if is_float(dtype) else UINT64 if dtype.kind == "u" else INT64

    def _reduce(self, group: Group, out: Array) -> int | None:
        if is_float(out.dtype):
            return _write_float_sums(group, out, 1)
        out[...], lost = limbs.join(*_integer_sums(group), out.dtype)
        return first_true(lost)


class Mean(_Reduction):
    """Average elements along axes.

    Integers and `bool` give `float64`. The mean of no elements is NaN.
    """

    name = "mean"
    errors = ("INVALID_AXIS",)
    of_nothing = math.nan

    def _reduce(self, group: Group, out: Array) -> int | None:
        count = math.prod(group.x.shape[axis] for axis in group.axes)
        if is_float(group.x.dtype):
            return _write_float_sums(group, out, count)
        return convert(out, limbs.to_float(*_integer_sums(group)) / count)


class _Extreme(_Reduction):
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH")
    of_nothing = None
    function: ClassVar[np.ufunc]

    def _result_dtype(self, dtype: DType) -> DType:
        return dtype

    def _reduce(self, group: Group, out: Array) -> None:
        out[...] = group.fold(self.function, _native)


class Min(_Extreme):
    """Take the least element along axes.

    NaN propagates. An empty axis is refused.
    """

    name = "min"
    function = np.minimum


class Max(_Extreme):
    """Take the greatest element along axes.

    NaN propagates. An empty axis is refused.
    """

    name = "max"
    function = np.maximum


def _lengths(group: Group) -> tuple[Array, Array | float]:
    """Euclidean lengths as (length / unit, unit), where no square over- or underflows."""
    unit: Array | float = 1.0
    if group.x.dtype == FLOAT64:
        unit = np.ldexp(0.5, np.frexp(group.fold(np.maximum, np.abs))[1])
    squares = group.fold(np.add, lambda values: np.square(values.astype(FLOAT64) / unit))
    return np.sqrt(squares), unit


class Norm(_Reduction):
    """Take the Euclidean length along axes.

    Integers give `float64`. Squares neither overflow nor underflow; a length that does not fit the
    dtype is refused.
    """

    name = "norm"
    inputs = (Input("x", "The tensor.", NUMBERS),)

    def _reduce(self, group: Group, out: Array) -> int | None:
        lengths, unit = _lengths(group)
        assign(out, lengths * unit)
        lost = np.isinf(out)
        if lost.any():
            lost &= group.fold(np.logical_and, np.isfinite)
        return first_true(lost)


class Argmax(Primitive):
    """Find the position of the greatest element along an axis.

    The result is `int64`. The first of equal elements wins, and NaN beats any number. An empty axis
    is refused.
    """

    name = "argmax"
    inputs = (Input("x", "The tensor.", REALS),)
    example = {"x": _MATRIX}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH")

    axis: Int = Field(-1, description=_AXIS)
    keepdims: bool = Field(False, description=_KEEPDIMS)

    def infer(self, x: TensorSpec) -> TensorSpec:
        axis = resolve_axis(self.axis, len(x.shape))
        return TensorSpec(INT64, _reduced_shape(x, (axis,), self.keepdims, None))

    def lower(self, x: TensorSpec) -> Kernel:
        axis = self.axis % len(x.shape)

        def reduce(group: Group, out: Array) -> None:
            best = None
            for tile in group.tiles:
                group.job.check()
                values = _native(group.x[tile])
                places = values.argmax(axis, keepdims=True)
                tops = np.take_along_axis(values, places, axis)
                better = np.True_ if best is None else ~(tops <= best) & (best == best)
                np.copyto(out, places + tile[axis].start, where=better)
                best = tops if best is None else np.where(better, tops, best)

        return _reduction_kernel(x, (axis,), self.keepdims, reduce, None)


class _Scaling(Primitive):
    inputs = (Input("x", "The tensor.", NUMBERS),)
    example = {"x": _MATRIX}
    errors = ("INVALID_AXIS",)

    axis: Int = Field(-1, description=_AXIS)

    def infer(self, x: TensorSpec) -> TensorSpec:
        resolve_axis(self.axis, len(x.shape))
        return TensorSpec(float_result(x.dtype), x.shape)

    def lower(self, x: TensorSpec) -> Kernel:
        axes = (self.axis % len(x.shape),)

        def task(group: Group, out: Array) -> None:
            scale = self._scaler(group)
            for tile in group.tiles:
                group.job.check()
                assign(out[tile], scale(group.x[tile]))

        return tiled_kernel(
            lambda job, out, x: sweep(job, x, axes, lambda group: task(group, out)), x.size
        )

    def _scaler(self, group: Group) -> Callable[[Array], Array]:
        """The function from a tile of the group to its results."""
        raise NotImplementedError


class Softmax(_Scaling):
    """Turn scores along an axis into probabilities.

    Integers give `float64`. Large scores do not overflow, and -Infinity gives 0.
    """

    name = "softmax"

    def _scaler(self, group: Group) -> Callable[[Array], Array]:
        peak = group.fold(np.maximum, _native)

        def weights(values: Array) -> Array:
            if is_float(values.dtype):
                return np.asarray(np.exp(_native(values) - peak))
            # Unsigned, the distance from the peak is exact even where the scores would round.
            return np.asarray(np.exp(-1.0 * (peak.astype(UINT64) - values.astype(UINT64))))

        totals = group.fold(np.add, weights, FLOAT64)
        return lambda values: weights(values) / totals


class Normalize(_Scaling):
    """Scale each vector along an axis to unit length.

    Integers give `float64`. A zero vector stays zero.
    """

    name = "normalize"

    def _scaler(self, group: Group) -> Callable[[Array], Array]:
        lengths, unit = _lengths(group)
        lengths[lengths == 0] = 1
        return lambda values: values.astype(FLOAT64) / unit / lengths
