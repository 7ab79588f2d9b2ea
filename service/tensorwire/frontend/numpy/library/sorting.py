"""Functions that sort, search and count distinct elements."""

import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import INTEGERS, DType
from tensorwire.core.shapes import check_shape
from tensorwire.frontend.numpy.arithmetic import elementwise, needs_65_bits
from tensorwire.frontend.numpy.conversions import as_tensor, comparands, converted, items_of, typed
from tensorwire.frontend.numpy.library.elementwise import choose, clip
from tensorwire.frontend.numpy.library.joining import take
from tensorwire.frontend.numpy.library.registry import Family, Ints
from tensorwire.frontend.numpy.library.shapes import atleast_1d, flatten, transpose
from tensorwire.frontend.numpy.objects import NamedResults, Operand
from tensorwire.frontend.numpy.promotion import compute, compute_all, in_c_order, step
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result
from tensorwire.ir.op import OPS
from tensorwire.ops.indexing.subscripts import FlatIndex

family = Family("Sorting, searching and sets")
_SORT_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def named_results(op: str, *operands: Operand, **parameters: Any) -> NamedResults:
    return NamedResults(OPS[op].outputs, compute_all(op, *operands, **parameters))


def _order(op: str, a: Tensor, axis: int | None, kind: str | None, descending: bool) -> Tensor:
    """A stable order is a right answer to every kind of sort, and to `stable=False`."""
    if kind not in _SORT_KINDS:
        raise invalid_program(f"{op}'s kind must be one of {', '.join(_SORT_KINDS[1:])}.")
    return compute(op, flatten(a) if axis is None else a, axis=axis, descending=descending)


@family.add("sort")
def sort(
    a: Tensor,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = True,
    descending: bool = False,
) -> Tensor:
    return _order("sort", a, axis, kind, descending)


@family.add("argsort")
def argsort(
    a: Tensor,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    stable: bool | None = True,
    descending: bool = False,
) -> Tensor:
    return _order("argsort", atleast_1d(a), axis, kind, descending)


@family.add("top_k")
def top_k(
    x: Tensor, k: int, axis: int = -1, mode: str = "largest", *, where: Tensor | None = None
) -> NamedResults:
    mask = () if where is None else (where,)
    return named_results("top_k", x, *mask, k=k, axis=axis, mode=mode)


@family.add("searchsorted")
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    a, v = map(as_tensor, comparands(a, v))
    a = a if sorter is None else take(a, sorter)
    if not needs_65_bits(a, v):
        return compute("searchsorted", a, v, side=side)
    near, fits = _nearest_in(v, a.dtype)
    beyond = choose(elementwise("less", v, 0), 0, a.size)
    return choose(fits, compute("searchsorted", typed(a), near, side=side), beyond)


def _nearest_in(x: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """The nearest integers that `dtype` holds, and whether each is the integer itself."""
    limits = np.iinfo(dtype)
    near = clip(x := typed(x), limits.min, limits.max)
    return converted(near, dtype), elementwise("equal", near, x)


@family.add("isin")
def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Tensor:
    if isinstance(element, Tensor) and element.dtype in INTEGERS:
        test_elements = _that_may_match(test_elements, element.dtype)
    element, members = map(as_tensor, comparands(element, test_elements))
    if not needs_65_bits(element, members):
        return compute("isin", element, members, invert=invert)
    near, fits = _nearest_in(element, members.dtype)
    return choose(fits, compute("isin", near, typed(members), invert=invert), invert)


def _that_may_match(members: Any, dtype: DType) -> Any:
    """No one dtype need hold all of a written list's integers."""
    if not isinstance(members, list | tuple):
        return members
    limits = np.iinfo(dtype)
    return [x for x in items_of(members) if type(x) is not int or limits.min <= x <= limits.max]


@family.add("nonzero")
def nonzero(a: Tensor) -> tuple[Tensor, ...]:
    return tuple(items_of(compute("nonzero", a)))


@family.add("flatnonzero")
def flatnonzero(a: Tensor) -> Tensor:
    return nonzero(flatten(a))[0]


@family.add("argwhere")
def argwhere(a: Tensor) -> Tensor:
    return transpose(compute("nonzero", a))


@family.add("where")
def where(condition: Tensor, x: Operand | None = None, y: Operand | None = None, /) -> Any:
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise invalid_program("where takes a condition and two choices, or a condition alone.")
    return new_array(choose(condition, x, y).value, in_c_order(condition, x, y))


@family.add("unravel_index")
def unravel_index(indices: Tensor, shape: Ints) -> tuple[Tensor, ...]:
    lengths = check_shape(shape)
    if not lengths:
        raise invalid_program("unravel_index needs a shape with one axis or more.")
    check = FlatIndex(axes=(0,), lengths=(math.prod(lengths),), from_end=False)
    rest = new_result(step(check, indices)[0])
    places = []
    for length in reversed(lengths):
        places.append(elementwise("remainder", rest, length))
        rest = elementwise("floor_divide", rest, length)
    return tuple(reversed(places))


@family.add("unique")
def unique(
    ar: Tensor,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
) -> Any:
    wanted = (True, return_index, return_inverse, return_counts)
    if sum(wanted) == 1:
        return compute("unique_values", ar, axis=axis, equal_nan=equal_nan)
    results = compute_all("unique_all", ar, axis=axis, equal_nan=equal_nan)
    return tuple(result for result, asked in zip(results, wanted, strict=True) if asked)


def _add_unique(name: str) -> None:
    @family.add(name)
    def distinct(x: Tensor, /) -> Any:
        results = named_results(name, x)
        return results if len(results) > 1 else results[0]


for _name in ("unique_all", "unique_counts", "unique_inverse", "unique_values"):
    _add_unique(_name)
