"""Functions that join, repeat, pick, add or remove elements."""

import math
from typing import Any

from tensorwire.core.dtypes import BOOL, INT64, INTEGERS, DType
from tensorwire.core.shapes import check_rank, check_shape, resolve_axis
from tensorwire.cpu.kernels.copy.scattering import index_out_of_range
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import (
    as_integer,
    as_integers,
    as_operand,
    as_tensor,
    assignable,
    check_casting,
    converted,
    items_of,
    typed,
)
from tensorwire.frontend.numpy.indexing import get_item
from tensorwire.frontend.numpy.library.in_process import call_quickly
from tensorwire.frontend.numpy.library.registry import Family, Ints, Tensors
from tensorwire.frontend.numpy.library.shapes import (
    atleast_1d,
    atleast_2d,
    broadcast_to,
    copy,
    expand_dims,
    flatten,
    reshape,
)
from tensorwire.frontend.numpy.promotion import compute, rearrange, result_type
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.subscripts import plain_slice
from tensorwire.frontend.numpy.tensors import Tensor

family = Family("Joining, repeating and picking")


def _join(op: str, arrays: Tensors, axis: int, dtype: DType | None, casting: str) -> Tensor:
    if dtype is not None or casting != "same_kind":
        dtype = dtype or result_type(arrays)
        for array in arrays:
            check_casting(array.dtype, dtype, casting)
        arrays = [converted(array, dtype) for array in arrays]
    return compute(op, *arrays, axis=axis)


@family.add("concatenate concat")
def concatenate(
    arrays: Tensors,
    /,
    axis: int | None = 0,
    *,
    dtype: DType | None = None,
    casting: str = "same_kind",
) -> Tensor:
    parts = [*map(flatten, arrays)] if axis is None else arrays
    return _join("concat", parts, axis or 0, dtype, casting)


@family.add("stack")
def stack(
    arrays: Tensors, axis: int = 0, *, dtype: DType | None = None, casting: str = "same_kind"
) -> Tensor:
    return _join("stack", arrays, axis, dtype, casting)


@family.add("hstack")
def hstack(tup: Tensors, *, dtype: DType | None = None, casting: str = "same_kind") -> Tensor:
    return _join("concat", [*map(atleast_1d, tup)], int(tup[0].ndim > 1), dtype, casting)


@family.add("vstack row_stack")
def vstack(tup: Tensors, *, dtype: DType | None = None, casting: str = "same_kind") -> Tensor:
    return _join("concat", [*map(atleast_2d, tup)], 0, dtype, casting)


def _blocks(nest: Any, depth: int) -> Tensor:
    """Lists that are `depth` deep. The innermost are joined along the last axis."""
    if isinstance(nest, tuple):
        raise raises(TypeError, "block takes lists, not tuples.")
    if not (bool(nest and depth) if isinstance(nest, list) else depth == 0):
        raise raises(ValueError, "block's lists must nest equally deep, and none may be empty.")
    if not depth:
        return as_tensor(nest)
    parts = [_blocks(item, depth - 1) for item in items_of(nest)]
    rank = max(depth, *(part.ndim for part in parts))
    parts = [expand_dims(x, tuple(range(rank - x.ndim))) for x in parts]
    return concatenate(parts, -depth) if len(parts) > 1 else typed(parts[0])


@family.add("block")
def block(arrays: Any) -> Tensor:
    depth, first = 0, arrays
    while isinstance(first, list):
        check_rank(depth := depth + 1)
        first = first[0] if first else None
    return copy(_blocks(arrays, depth))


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
    if repeats.size != 1 or not repeats.is_readable:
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


def within(indices: Tensor, length: int, mode: str | None) -> Tensor:
    """Indices as the mode 'raise', 'wrap' or 'clip' reads them."""
    if mode not in (None, "raise", "wrap", "clip"):
        raise raises(ValueError, "mode must be 'raise', 'wrap' or 'clip'.")
    indices = _as_indices(indices)
    if mode in (None, "raise") or not length or indices.dtype not in INTEGERS:
        return indices
    indices = converted(indices, INT64)
    if mode == "wrap":
        return elementwise("remainder", indices, length)
    return elementwise("minimum", elementwise("maximum", indices, 0), length - 1)


@family.add("take")
def take(a: Tensor, indices: Tensor, axis: int | None = None, *, mode: str | None = None) -> Tensor:
    a = flatten(a) if axis is None or not a.ndim else a
    length = a.shape[resolve_axis(axis or 0, a.ndim)]
    return rearrange("gather", a, within(indices, length, mode), axis=axis)


@family.add("compress")
def compress(condition: Tensor, a: Tensor, axis: int | None = None) -> Tensor:
    if condition.ndim != 1:
        raise wrong_shape("compress's condition must be a vector.")
    kept: Tensor = call_quickly("compress", a.size + condition.size, condition, a, axis)
    kept.cell.value.untyped = a.untyped
    return kept


@family.add("extract")
def extract(condition: Tensor, arr: Tensor) -> Tensor:
    return compress(flatten(condition), arr)


@family.add("resize")
def resize(a: Tensor, new_shape: Ints) -> Tensor:
    if min(new_shape, default=0) < 0:
        raise wrong_shape("A shape's lengths must be 0 or more.")
    size = math.prod(check_shape(new_shape))
    flat = flatten(a) if a.size else as_tensor([False], a.dtype)
    repeated = get_item(tile(flat, (-(-size // flat.size),)), slice(size))
    return copy(reshape(repeated, new_shape))


def _along(x: Tensor, axis: int, index: Any) -> Tensor:
    return get_item(x, (*[slice(None)] * axis, index))


def _one_position(obj: Any, length: int, may_be_end: bool) -> int | None:
    """None unless it is one known integer."""
    is_given = isinstance(obj, Tensor) and not obj.ndim and obj.dtype in INTEGERS
    if not (type(obj) is int or (is_given and obj.is_readable)):
        return None
    if not -length <= (position := as_integer(obj, "A position")) < length + may_be_end:
        raise index_out_of_range(max(-(2**64), min(position, 2**64)), 0, length)
    return position + length * (position < 0)


@family.add("delete")
def delete(arr: Tensor, obj: Any, axis: int | None = None) -> Tensor:
    arr = flatten(arr) if axis is None else arr
    length = arr.shape[axis := resolve_axis(axis or 0, arr.ndim)]
    if (position := _one_position(obj, length, may_be_end=False)) is not None:
        parts = [_along(arr, axis, each) for each in (slice(position), slice(position + 1, None))]
        left = concatenate(parts, axis)
    else:
        obj = plain_slice(obj, length) if isinstance(obj, slice) else _as_indices_or_mask(obj)
        left = call_quickly("delete", arr.size + length + getattr(obj, "size", 0), arr, obj, axis)
    left.cell.value.untyped = arr.untyped
    return left


def _as_indices_or_mask(obj: Any) -> Tensor:
    tensor = as_tensor(obj)
    return tensor if tensor.size or tensor.dtype == BOOL else converted(tensor, INT64)


@family.add("insert")
def insert(arr: Tensor, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr = flatten(arr) if axis is None else arr
    length = arr.shape[axis := resolve_axis(axis or 0, arr.ndim)]
    if arr.untyped and arr.dtype != BOOL:
        arr = converted(arr, result_type([arr, as_operand(values)]))
    values = assignable(values, arr.dtype)
    # Text grows wider for them.
    arr = converted(arr, values.dtype)
    if isinstance(obj, slice):
        span = range(length)[plain_slice(obj, length)]
        obj = compute("arange", start=span.start, stop=span.stop, step=span.step)
    obj = obj if type(obj) is int else _as_indices_or_mask(obj)
    across = math.prod(n for each, n in enumerate(arr.shape) if each != axis)
    # At one position, as many may go in as an axis of the values is long.
    count = max(1 if type(obj) is int else obj.size, *values.shape, 1)
    return call_quickly("insert", (length + count) * max(across, 1), arr, obj, values, axis)


@family.add("take_along_axis")
def take_along_axis(arr: Tensor, indices: Tensor, axis: int | None = -1) -> Tensor:
    source = flatten(arr) if axis is None else arr
    return rearrange("take_along_axis", source, indices, axis=axis or 0)
