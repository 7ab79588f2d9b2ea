"""Covariances, histograms and interpolation."""

from typing import Any

from tensorwire.core.dtypes import BOOL, UINT8, is_complex
from tensorwire.frontend.numpy.conversions import as_real, as_tensor, converted, items_of
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.elementwise import as_inexact
from tensorwire.frontend.numpy.library.joining import concatenate, stack
from tensorwire.frontend.numpy.library.reductions import bool_as_integer, family, reduce
from tensorwire.frontend.numpy.library.shapes import (
    atleast_2d,
    flatten,
    reshape,
    transpose,
)
from tensorwire.frontend.numpy.promotion import compute, compute_all
from tensorwire.frontend.numpy.refusals import wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor, new_array

# A copy transposes faster than the steps that follow. Fewer values would not repay its own step,
# nor more its memory.
_TRANSPOSED_FIRST = range(1 << 17, 1 << 21)


def _variables(m: Tensor, y: Tensor | None, rowvar: bool) -> Tensor:
    """One to a row."""
    given = [x for x in (m, y) if x is not None]
    rows = [
        atleast_2d(x) if rowvar or x.ndim < 2 else transpose(x) for x in map(bool_as_integer, given)
    ]
    if len(rows) > 1:
        return concatenate(rows)
    (variables,) = rows
    if not variables.keeps_order and variables.size in _TRANSPOSED_FIRST:
        return reshape(flatten(variables), variables.shape)
    return variables


@family.add("cov")
def cov(
    m: Tensor,
    y: Tensor | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Tensor:
    correction = 1 - bias if ddof is None else ddof
    return new_array(compute("cov", _variables(m, y, rowvar), correction=correction).value, False)


@family.add("corrcoef")
def corrcoef(x: Tensor, y: Tensor | None = None, rowvar: bool = True) -> Tensor:
    return compute("corrcoef", _variables(x, y, rowvar))


@family.add("bincount")
def bincount(x: Tensor, /, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    ids = converted(x, UINT8) if x.dtype == BOOL or not x.size else x
    return compute("bincount", ids, *([] if weights is None else [weights]), minlength=minlength)


@family.add("histogram")
def histogram(
    a: Tensor,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Tensor | None = None,
) -> tuple[Tensor, ...]:
    if isinstance(bins, str):
        raise NotTakenError
    ends = [None] * 2 if range is None else [as_real(x, "A range's end") for x in items_of(range)]
    if len(ends) != 2:
        raise wrong_shape("histogram's range must be two numbers.")
    tensors = [bool_as_integer(a), as_tensor(bins), *([] if weights is None else [weights])]
    return tuple(compute_all("histogram", *tensors, min=ends[0], max=ends[1], density=density))


@family.add("histogram_bin_edges")
def histogram_bin_edges(a: Tensor, bins: Any = 10, range: Any = None) -> Tensor:
    # The ends decide the edges, and nothing need be counted.
    ends = [reduce(op, a, None, False) for op in ("min", "max")] if a.size else None
    return histogram(a if ends is None else stack(ends), bins, range)[1]


@family.add("interp")
def interp(
    x: Tensor, xp: Tensor, fp: Tensor, left: float | None = None, right: float | None = None
) -> Tensor:
    if is_complex(fp.dtype):
        raise NotTakenError
    return compute(
        "interp", as_inexact(x), bool_as_integer(xp), bool_as_integer(fp), left=left, right=right
    )
