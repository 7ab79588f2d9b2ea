"""Functions that join, repeat, pick or surround elements."""

from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, DType
from tensorwire.core.shapes import resolve_axis
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    as_integers,
    as_real,
    as_tensor,
    converted,
    is_readable,
    items_of,
    refuse_lost_kind,
    typed,
)
from tensorwire.frontend.numpy.library.registry import Family, Ints, Tensors
from tensorwire.frontend.numpy.library.shapes import (
    atleast_1d,
    atleast_2d,
    broadcast_to,
    copy,
    expand_dims,
    flatten,
)
from tensorwire.frontend.numpy.promotion import compute, rearrange
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ops.scalars import is_fraction

family = Family("Joining, repeating and picking")


def _join(op: str, arrays: Tensors, axis: int, dtype: DType | None) -> Tensor:
    if dtype is not None:
        for array in arrays:
            refuse_lost_kind(array.dtype, dtype)
        arrays = [converted(array, dtype) for array in arrays]
    return compute(op, *arrays, axis=axis)


@family.add("concatenate concat")
def concatenate(arrays: Tensors, /, axis: int | None = 0, *, dtype: DType | None = None) -> Tensor:
    return _join("concat", [*map(flatten, arrays)] if axis is None else arrays, axis or 0, dtype)


@family.add("stack")
def stack(arrays: Tensors, axis: int = 0, *, dtype: DType | None = None) -> Tensor:
    return _join("stack", arrays, axis, dtype)


@family.add("hstack")
def hstack(tup: Tensors) -> Tensor:
    return concatenate([*map(atleast_1d, tup)], int(tup[0].ndim > 1))


@family.add("vstack")
def vstack(tup: Tensors) -> Tensor:
    return concatenate([*map(atleast_2d, tup)])


@family.add("column_stack")
def column_stack(tup: Tensors) -> Tensor:
    return concatenate([x if x.ndim > 1 else expand_dims(atleast_1d(x), (1,)) for x in tup], 1)


@family.add("dstack")
def dstack(tup: Tensors) -> Tensor:
    return concatenate([x if x.ndim > 2 else expand_dims(atleast_2d(x), (2,)) for x in tup], 2)


@family.add("append")
def append(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    return concatenate([arr, values], axis)


@family.add("tile")
def tile(A: Tensor, reps: Ints) -> Tensor:  # noqa: N803
    return rearrange("tile", A, repeats=reps)


@family.add("repeat")
def repeat(a: Tensor, repeats: Tensor, axis: int | None = None) -> Tensor:
    a = flatten(a) if axis is None or not a.ndim else a
    axis = resolve_axis(axis or 0, a.ndim)
    if repeats.size != 1 or not is_readable(repeats):
        return rearrange("repeat", a, _as_indices(repeats), axis=axis)
    # One known count needs no look at data, so a plan can give the result's length.
    (count,) = as_integers(flatten(repeats), "repeat's repeats")
    before, after = a.shape[: axis + 1], a.shape[axis + 1 :]
    copies = broadcast_to(expand_dims(a, (axis + 1,)), (*before, count, *after))
    return copy(rearrange("reshape", copies, shape=(*before[:-1], before[-1] * count, *after)))


@family.add("roll")
def roll(a: Tensor, shift: Ints, axis: Ints | None = None) -> Tensor:
    if axis is None and a.ndim:
        return rearrange("roll", a, shift=(sum(shift) % max(a.size, 1),))
    axis = axis or ()
    if len(shift) != len(axis) and axis and 1 not in (len(shift), len(axis)):
        raise invalid_program("roll needs one shift, or one for each axis.")
    totals = [0] * a.ndim
    for index in range(max(len(shift), len(axis)) if shift and axis else 0):
        totals[resolve_axis(axis[index % len(axis)], a.ndim)] += shift[index % len(shift)]
    shifts = tuple(total % max(length, 1) for total, length in zip(totals, a.shape, strict=True))
    return rearrange("roll", a, shift=shifts, axes=tuple(range(a.ndim))) if a.ndim else copy(a)


def _as_indices(indices: Tensor) -> Tensor:
    return converted(indices, INT64) if indices.dtype == BOOL or not indices.size else indices


@family.add("take")
def take(a: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    return rearrange("gather", flatten(a) if axis is None else a, _as_indices(indices), axis=axis)


@family.add("take_along_axis")
def take_along_axis(arr: Tensor, indices: Tensor, axis: int | None = -1) -> Tensor:
    source = flatten(arr) if axis is None else arr
    return rearrange("take_along_axis", source, indices, axis=axis or 0)


def _widths(given: Any, rank: int) -> list[list[int]]:
    """Before and after, from one number, one pair, or a number or a pair for each axis."""
    rows = items_of(given) if as_tensor(given).ndim > 1 else [given]
    table = [as_integers(row, "pad's pad_width") for row in rows]
    if len(table) not in (1, rank) or len(table[0]) not in (1, 2):
        raise invalid_program("pad's pad_width is a number, a pair, or a pair for each axis.")
    return list(np.broadcast_to(np.array(table, object), (rank, 2)).T.tolist())


@family.add("pad")
def pad(
    array: Tensor, pad_width: Any, mode: str = "constant", *, constant_values: Any = None
) -> Tensor:
    before, after = _widths(pad_width, array.ndim)
    if constant_values is None:
        return compute("pad", array, before=before, after=after, mode=mode)
    if mode != "constant" or isinstance(constant_values, SEQUENCES):
        raise invalid_program("pad takes one number as constant_values, in the mode 'constant'.")
    value = as_real(constant_values, "pad's constant_values")
    source = converted(array, FLOAT64) if array.untyped and is_fraction(value) else typed(array)
    return compute("pad", source, before=before, after=after, value=value)
