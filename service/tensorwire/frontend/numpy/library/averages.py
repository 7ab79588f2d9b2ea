"""Means and spreads, which may weigh elements or leave some out."""

import math
from typing import Any

from tensorwire.core.dtypes import FLOAT32, DType, is_complex, real_dtype, wide_dtype
from tensorwire.core.shapes import resolve_axes
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import as_tensor, converted
from tensorwire.frontend.numpy.deferred import refused_where
from tensorwire.frontend.numpy.layouts import permuted
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.elementwise import as_inexact, choose
from tensorwire.frontend.numpy.library.reductions import family, kept_by, reduce, reduce_in
from tensorwire.frontend.numpy.library.registry import Ints
from tensorwire.frontend.numpy.library.shapes import broadcast_to, reshape
from tensorwire.frontend.numpy.promotion import result_type
from tensorwire.frontend.numpy.refusals import invalid_program, wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor, new_result
from tensorwire.ops.promotion.rules import kind_rank, promote_types


@family.add("average")
def average(
    a: Tensor,
    axis: Ints | None = None,
    weights: Tensor | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    axes = None if axis is None else tuple(resolve_axes(axis, a.ndim, "/axis"))
    if weights is None:
        mean = reduce("mean", a, axes, keepdims)
        total = as_tensor(a.size / max(mean.size, 1), mean.dtype)
    else:
        mean, total = _weighted(a, axes, weights, keepdims)
    return (mean, new_result(broadcast_to(total, mean.shape).value)) if returned else mean


def _weighted(
    a: Tensor, axes: Ints | None, weights: Tensor, keepdims: bool
) -> tuple[Tensor, Tensor]:
    """The mean, and the sum of the weights."""
    if weights.shape != a.shape:
        if axes is None or weights.shape != tuple(a.shape[axis] for axis in axes):
            raise wrong_shape("average's weights need the tensor's shape, or its axes' lengths.")
        weights = permuted(weights, sorted(range(len(axes)), key=axes.__getitem__))
        weights = reshape(weights, tuple(n if i in axes else 1 for i, n in enumerate(a.shape)))
    dtype = result_type([as_inexact(a), weights])
    # A half type is rounded once, at the end.
    a, weights = (converted(x, promote_types([dtype, FLOAT32])) for x in (a, weights))
    total = reduce("sum", weights, axes, keepdims)
    mean = elementwise(
        "divide", reduce("sum", elementwise("multiply", a, weights), axes, keepdims), total
    )
    detail = "average's weights add up to 0."
    is_zero = elementwise("equal", total, 0)
    mean = refused_where(is_zero, converted(mean, dtype), "DIVISION_BY_ZERO", detail)
    return mean, converted(total, dtype)


def _counted(a: Tensor, where: Any, skips_nan: bool) -> Tensor | None:
    """Which elements count. None if all do."""
    kept = kept_by(where, a)
    if not skips_nan or a.dtype.kind in "biu":
        return kept
    is_number = elementwise("equal", a, a)
    return is_number if kept is None else elementwise("logical_and", kept, is_number)


def _mean_of(
    a: Tensor, counted: Tensor, axis: Ints | None, keepdims: bool, ddof: float = 0
) -> Tensor:
    count = elementwise("subtract", reduce("count_nonzero", counted, axis, keepdims), ddof)
    total = reduce("sum", choose(counted, a, 0), axis, keepdims)
    return elementwise("divide", total, elementwise("maximum", count, 0))


def _widened(a: Tensor, dtype: DType | None) -> tuple[Tensor, DType]:
    """The tensor in double precision, and the dtype that its mean has."""
    if dtype is not None and dtype.kind in "biu":
        raise NotTakenError
    a = as_inexact(converted(a, dtype) if dtype else a)
    return converted(a, wide_dtype(a.dtype)), a.dtype


def _add_mean(name: str) -> None:
    @family.add(name)
    def mean(
        a: Tensor,
        axis: Ints | None = None,
        dtype: DType | None = None,
        *,
        keepdims: bool = False,
        where: Any = True,
    ) -> Tensor:
        if where is True or (counted := _counted(a, where, name == "nanmean")) is None:
            return reduce_in(dtype, name, a, axis, keepdims)
        wide, dtype = _widened(a, dtype)
        return converted(_mean_of(wide, counted, axis, keepdims), dtype)


def _add_spread(name: str) -> None:
    op = name.removeprefix("nan")

    @family.add(name)
    def spread(
        a: Tensor,
        axis: Ints | None = None,
        dtype: DType | None = None,
        *,
        ddof: float | None = None,
        correction: float | None = None,
        keepdims: bool = False,
        where: Any = True,
        mean: Tensor | None = None,
    ) -> Tensor:
        if ddof and correction is not None:
            raise invalid_program("ddof and correction are the same thing; keep one.")
        ddof, counted = ddof or correction, _counted(a, where, name != op)
        if counted is None and mean is None:
            return reduce_in(dtype, op, a, axis, keepdims, correction=ddof)
        counted = broadcast_to(as_tensor(True), a.shape) if counted is None else counted
        if (dtype and is_complex(dtype)) or (
            mean is not None and kind_rank(mean.dtype) > max(kind_rank(a.dtype), 2)
        ):
            raise NotTakenError
        wide, dtype = _widened(a, dtype)
        centre = _mean_of(wide, counted, axis, True) if mean is None else mean
        squares = elementwise("square", elementwise("abs", elementwise("subtract", wide, centre)))
        result = _mean_of(squares, counted, axis, keepdims, ddof or 0)
        if name != op and a.dtype.kind not in "biu":
            enough = elementwise(
                "greater", reduce("count_nonzero", counted, axis, keepdims), ddof or 0
            )
            result = choose(enough, result, math.nan)
        return converted(elementwise("sqrt", result) if op == "std" else result, real_dtype(dtype))


for _name in ("mean", "nanmean"):
    _add_mean(_name)
for _name in ("var", "std", "nanvar", "nanstd"):
    _add_spread(_name)
