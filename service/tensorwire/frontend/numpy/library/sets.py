"""Distinct elements, and the functions of sets."""

from typing import Any

from tensorwire.frontend.numpy.conversions import (
    converted,
)
from tensorwire.frontend.numpy.indexing import get_item
from tensorwire.frontend.numpy.library.joining import concatenate
from tensorwire.frontend.numpy.library.shapes import (
    flatten,
)
from tensorwire.frontend.numpy.library.sorting import family, isin, named_results, sort
from tensorwire.frontend.numpy.promotion import compute, compute_all, result_type
from tensorwire.frontend.numpy.tensors import Tensor


@family.add("unique")
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    wanted = (True, return_index, return_inverse, return_counts)
    if sum(wanted) == 1:
        return compute("unique_values", ar, axis=axis, equal_nan=equal_nan)
    if not (return_index or return_inverse):
        return tuple(compute_all("unique_counts", ar, axis=axis, equal_nan=equal_nan))
    if not (return_index or return_counts):
        return tuple(compute_all("unique_inverse", ar, axis=axis, equal_nan=equal_nan))
    results = compute_all("unique_all", ar, axis=axis, equal_nan=equal_nan)
    return tuple(result for result, asked in zip(results, wanted, strict=True) if asked)


def _add_unique(name: str) -> None:
    @family.add(name)
    def distinct(x: Tensor, /) -> Any:
        results = named_results(name, x)
        return results if len(results) > 1 else results[0]


for _name in ("unique_all", "unique_counts", "unique_inverse", "unique_values"):
    _add_unique(_name)


@family.add("union1d")
def union1d(ar1: Tensor, ar2: Tensor) -> Any:
    return unique(concatenate([ar1, ar2], None))


@family.add("setdiff1d")
def setdiff1d(ar1: Tensor, ar2: Any, assume_unique: bool = False) -> Tensor:
    values = flatten(ar1) if assume_unique else unique(ar1)
    return get_item(values, isin(values, ar2, invert=True))


@family.add("intersect1d")
def intersect1d(ar1: Tensor, ar2: Tensor, assume_unique: bool = False) -> Tensor:
    values = unique(converted(ar1, result_type([ar1, ar2])) if ar1.untyped else ar1)
    return converted(get_item(values, isin(values, ar2)), result_type([ar1, ar2]))


@family.add("setxor1d")
def setxor1d(ar1: Tensor, ar2: Tensor, assume_unique: bool = False) -> Tensor:
    first, second = (converted(each, result_type([ar1, ar2])) for each in (ar1, ar2))
    return sort(concatenate([setdiff1d(first, second), setdiff1d(second, first)]))
