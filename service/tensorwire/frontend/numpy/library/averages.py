"""Reductions that weigh elements, or leave out NaN."""

import math

from tensorwire.core.dtypes import FLOAT32, is_float
from tensorwire.core.shapes import resolve_axis
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import converted, typed
from tensorwire.frontend.numpy.deferred import refused_where
from tensorwire.frontend.numpy.library.elementwise import as_inexact, choose
from tensorwire.frontend.numpy.library.reductions import family, reduce
from tensorwire.frontend.numpy.library.registry import Ints
from tensorwire.frontend.numpy.library.shapes import reshape
from tensorwire.frontend.numpy.promotion import promote_types, result_type
from tensorwire.frontend.numpy.refusals import wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor


@family.add("average")
def average(
    a: Tensor, axis: int | None = None, weights: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    axes = None if axis is None else (resolve_axis(axis, a.ndim),)
    if weights is None:
        return reduce("mean", a, axes, keepdims)
    if weights.shape != a.shape:
        if axes is None or weights.shape != (a.shape[axes[0]],):
            raise wrong_shape("average's weights need the tensor's shape, or its axis's length.")
        weights = reshape(weights, tuple(n if i in axes else 1 for i, n in enumerate(a.shape)))
    dtype = result_type([as_inexact(a), weights])
    # A half type is rounded once, at the end.
    a, weights = (converted(x, promote_types([dtype, FLOAT32])) for x in (a, weights))
    total = reduce("sum", weights, axes, keepdims)
    mean = elementwise(
        "divide", reduce("sum", elementwise("multiply", a, weights), axes, keepdims), total
    )
    detail = "average's weights add up to 0."
    return refused_where(
        elementwise("equal", total, 0), converted(mean, dtype), "DIVISION_BY_ZERO", detail
    )


def _add_extreme(op: str, loser: float) -> None:
    @family.add(f"nan{op}")
    def extreme(a: Tensor, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        if not is_float(a.dtype):
            return reduce(op, a, axis, keepdims)
        missing = elementwise("isnan", a)
        found = reduce(op, choose(missing, loser, typed(a)), axis, keepdims)
        return choose(reduce("all", missing, axis, keepdims), math.nan, found)


_add_extreme("max", -math.inf)
_add_extreme("min", math.inf)
