"""Functions that sort, search and choose."""

import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INTEGERS, DType, is_complex, is_float
from tensorwire.core.shapes import check_shape
from tensorwire.frontend.numpy.arithmetic import elementwise, needs_65_bits
from tensorwire.frontend.numpy.conversions import (
    as_integer,
    as_operand,
    as_tensor,
    comparands,
    converted,
    items_of,
    typed,
)
from tensorwire.frontend.numpy.layouts import checked_order
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.elementwise import choose, clip
from tensorwire.frontend.numpy.library.in_process import call_quickly
from tensorwire.frontend.numpy.library.joining import take
from tensorwire.frontend.numpy.library.registry import Family, Ints, Tensors
from tensorwire.frontend.numpy.library.shapes import (
    atleast_1d,
    broadcast_shapes,
    flatten,
    flip,
    transpose,
)
from tensorwire.frontend.numpy.objects import NamedResults, Operand
from tensorwire.frontend.numpy.promotion import compute, compute_all, in_c_order, result_type, step
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result
from tensorwire.ir.op import OPS
from tensorwire.ops.indexing.subscripts import FlatIndex
from tensorwire.ops.ordering.sorting import Partition
from tensorwire.passes.search import may_be_sketched

family = Family("Sorting, searching and sets")
_SORT_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")
# More are left to NumPy, since each takes three steps here.
_MOST_KEYS = 16
_PARTED_DTYPES = (*INTEGERS, FLOAT32, FLOAT64)
# A row may be one call of NumPy's, which nothing can interrupt.
_LONGEST_PARTED = 1 << 24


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


@family.add("lexsort")
def lexsort(keys: Tensors, axis: int = -1) -> Tensor:
    shapes = {key.shape for key in keys}
    is_plain = len(shapes) == 1 and keys[0].ndim == 1 and axis in (0, -1)
    if not is_plain or len(keys) > _MOST_KEYS or any(is_complex(key.dtype) for key in keys):
        raise NotTakenError
    order = argsort(keys[0])
    for key in keys[1:]:
        order = take(order, argsort(take(key, order)))
    return order


def _partition(name: str, a: Tensor, kth: Tensor, axis: int | None) -> Any:
    is_usual = a.dtype in _PARTED_DTYPES and not a.untyped and in_c_order(a)
    has_one_rank = not kth.shape and kth.dtype in INTEGERS
    if is_usual and has_one_rank and axis is not None and -a.ndim <= axis < a.ndim:
        length, rank = a.shape[axis], as_integer(kth, "kth")
        if -length <= rank < length <= _LONGEST_PARTED:
            gives_positions = name == "argpartition"
            op = Partition(rank=rank % length, axis=axis % a.ndim, gives_positions=gives_positions)
            return new_array(step(op, a)[0], True)
    return call_quickly(name, a.size * max(kth.size, 1), a, kth, axis)


@family.add("partition")
def partition(a: Tensor, kth: Tensor, axis: int | None = -1) -> Any:
    return _partition("partition", a, kth, axis)


@family.add("argpartition")
def argpartition(a: Tensor, kth: Tensor, axis: int | None = -1) -> Any:
    """A sorted order is a partition too, and a search of a stored matrix finds its ends quickly."""
    is_plain = axis is not None and -a.ndim <= axis < a.ndim and kth.dtype in INTEGERS
    if is_plain and not kth.shape and is_float(a.dtype):
        length = a.shape[axis or 0]
        tables = filter(may_be_sketched, session().tracer.sources.values())
        is_of_a_table = any(table.shape[0] == length for table in tables)
        if is_of_a_table and -length <= as_integer(kth, "kth") < length:
            return argsort(a, axis)
    return _partition("argpartition", a, kth, axis)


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


@family.add("digitize")
def digitize(x: Tensor, bins: Tensor, right: bool = False) -> Tensor:
    if bins.ndim != 1 or not bins.size:
        raise NotTakenError
    falls = elementwise("greater", bins.row(0), bins.row(-1))
    rising = choose(falls, flip(bins), bins)
    rising.cell.value.untyped = bins.untyped
    found = searchsorted(rising, x, "left" if right else "right")
    return choose(falls, elementwise("subtract", bins.size, found), found)


def _nearest_in(x: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """The nearest integers that `dtype` holds, and whether each is the integer itself."""
    limits = np.iinfo(dtype)
    near = clip(x := typed(x), limits.min, limits.max)
    return converted(near, dtype), elementwise("equal", near, x)


@family.add("isin")
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    """`assume_unique` and `kind` only choose among NumPy's methods."""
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
    if not a.ndim:
        raise NotTakenError
    return transpose(compute("nonzero", a))


@family.add("where")
def where(condition: Tensor, x: Operand | None = None, y: Operand | None = None, /) -> Any:
    if x is None and y is None:
        return nonzero(condition)
    if x is None or y is None:
        raise invalid_program("where takes a condition and two choices, or a condition alone.")
    return new_array(choose(condition, x, y).value, in_c_order(condition, x, y))


@family.add("unravel_index")
def unravel_index(indices: Tensor, shape: Ints, order: str | None = "C") -> tuple[Tensor, ...]:
    if checked_order(order, "CF") == "F":
        return unravel_index(indices, shape[::-1])[::-1]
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


@family.add("ravel_multi_index")
def ravel_multi_index(multi_index: Tensors, dims: Ints, *, order: str | None = "C") -> Any:
    size = math.prod(broadcast_shapes(*(each.shape for each in multi_index)))
    return call_quickly(
        "ravel_multi_index", size * len(dims), tuple(multi_index), dims, order=order
    )


@family.add("select")
def select(condlist: Tensors, choicelist: Any, default: Operand = 0) -> Tensor:
    choices = [*map(as_operand, items_of(choicelist))]
    if len(choices) != len(condlist):
        raise wrong_shape("select needs as many choices as conditions.")
    if any(condition.dtype != BOOL for condition in condlist):
        raise raises(TypeError, "select's conditions must be boolean.")
    result = as_tensor(default, dtype := result_type([*choices, default]))
    for condition, choice in zip(reversed(condlist), reversed(choices), strict=True):
        result = choose(condition, as_tensor(choice, dtype), result)
    return new_array(result.value, result.in_c_order)


@family.add("choose")
def choose_by_number(a: Tensor, choices: Any, *, mode: str = "raise") -> Any:
    given = [*map(as_operand, items_of(choices))]
    tensors = tuple(as_tensor(each, result_type(given)) for each in given)
    size = math.prod(broadcast_shapes(a.shape, *(each.shape for each in tensors)))
    return call_quickly("choose", size + sum(x.size for x in tensors), a, tensors, mode=mode)
