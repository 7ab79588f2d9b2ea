"""Functions that give the same elements another shape or order. Most give views, as NumPy's do."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core.arrays import can_reshape
from tensorwire.core.shapes import Shape, check_rank, check_shape, resolve_axes, resolve_axis
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.conversions import SEQUENCES, as_integer, items_of
from tensorwire.frontend.numpy.indexing import get_item
from tensorwire.frontend.numpy.layouts import (
    axes_in,
    checked_order,
    in_order,
    overlaps_itself,
    permuted,
)
from tensorwire.frontend.numpy.library.registry import Family, Ints
from tensorwire.frontend.numpy.promotion import make
from tensorwire.frontend.numpy.refusals import invalid_program, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array, shown_lengths
from tensorwire.ops.indexing.subscripts import Subscript, Windows
from tensorwire.ops.shapes.views import Transpose

family = Family("Shapes and views")
_WHOLE = slice(None)
# About what the objects behind one view take.
_PART_BYTES = 1 << 10


@family.add("shape")
def shape_of(a: Tensor) -> Shape:
    return shown_lengths(a.shape)


@family.add("ndim")
def rank_of(a: Tensor) -> int:
    return a.ndim


@family.add("size")
def size_of(a: Tensor, axis: Ints | None = None) -> int:
    axes = range(a.ndim) if axis is None else resolve_axes(axis, a.ndim, "/axis")
    size: int = shown_lengths((math.prod(a.shape[each] for each in axes),))[0]
    return size


@family.add("copy")
def copy_keeping_order(a: Tensor, order: str | None = "K") -> Tensor:
    made = a.copied_to(a.value, a.in_c_order) if a.ndim else new_array(a.value)
    return in_order(made, checked_order(order, "KCFA"), a)


def copy(a: Tensor) -> Tensor:
    """In C order, as the method gives it. Values never change, so this takes no step."""
    return new_array(a.value)


@family.add("reshape")
def reshape(
    a: Tensor, /, shape: Ints, order: str | None = "C", *, copy: bool | None = None
) -> Tensor:
    order = checked_order(order, "CFA")
    if order == "F" or (order == "A" and axes_in(order, a) != list(range(a.ndim))):
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    view = a.view(make("reshape", shape=shape))
    shares = a.has_layout(lambda layout: can_reshape(layout, view.shape))
    if copy is False and not shares and a.size:
        raise invalid_program("This reshape may need a copy; remove copy=False.")
    if (a.scalar or a.rebinds) and not (view.ndim or (a.rebinds and copy)):
        return a
    if copy or shares is False:
        return new_array(view.value)
    return view if shares else a.view_or_copy(view.value)


def flatten(a: Tensor, order: str | None = "C") -> Tensor:
    if order != "C":
        a = permuted(a, axes_in(checked_order(order), a))
    flat = new_array(a.view(make("reshape", shape=(a.size,))).value)
    flat.label = a.label
    return flat


@family.add("ravel")
def ravel(a: Tensor, order: str | None = "C") -> Tensor:
    a = permuted(a, axes_in(checked_order(order), a))
    contiguous = a.has_layout(lambda layout: layout.flags.c_contiguous)
    return flatten(a) if contiguous is False else reshape(a, (a.size,))


@family.add("transpose permute_dims")
def transpose(a: Tensor, /, axes: Ints | None = None) -> Tensor:
    if axes == () and a.ndim:
        raise TensorwireError("INVALID_AXIS", "transpose's axes is empty; name every axis once.")
    return a.view(Transpose(perm=(axes and list(axes)) or None)) if a.ndim or axes else a


@family.add("swapaxes")
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    perm, (first, second) = list(range(a.ndim)), (resolve_axis(x, a.ndim) for x in (axis1, axis2))
    perm[first], perm[second] = second, first
    return transpose(a, tuple(perm))


@family.add("matrix_transpose linalg.matrix_transpose")
def matrix_transpose(x: Tensor, /) -> Tensor:
    if x.ndim < 2:
        raise wrong_shape(f"A matrix transpose needs two axes or more, not {list(x.shape)}.")
    return swapaxes(x, -1, -2)


@family.add("moveaxis")
def moveaxis(a: Tensor, source: Ints, destination: Ints) -> Tensor:
    origins = resolve_axes(source, a.ndim, "/source")
    places = resolve_axes(destination, a.ndim, "/destination")
    if len(origins) != len(places):
        raise invalid_program("moveaxis needs as many destinations as sources.")
    perm = [axis for axis in range(a.ndim) if axis not in origins]
    for place, axis in sorted(zip(places, origins, strict=True)):
        perm.insert(place, axis)
    return transpose(a, tuple(perm))


@family.add("expand_dims")
def expand_dims(a: Tensor, axis: Ints) -> Tensor:
    check_rank(rank := a.ndim + len(axis))
    added = resolve_axes(axis, rank, "/axis")
    return a.view(Subscript(items=tuple(None if i in added else _WHOLE for i in range(rank))))


@family.add("squeeze")
def squeeze(a: Tensor, axis: Ints | None = None) -> Tensor:
    ones = [i for i, length in enumerate(a.shape) if length == 1]
    dropped = ones if axis is None else resolve_axes(axis, a.ndim, "/axis")
    if not set(dropped) <= set(ones):
        raise wrong_shape(f"squeeze drops only axes of length 1, and the shape is {list(a.shape)}.")
    items = tuple(0 if i in dropped else _WHOLE for i in range(a.ndim))
    return a.view(Subscript(items=items)) if dropped else a


def atleast_1d(a: Tensor, /) -> Tensor:
    return a if a.ndim else expand_dims(a, (0,))


def atleast_2d(a: Tensor, /) -> Tensor:
    return a if a.ndim > 1 else expand_dims(a, tuple(range(2 - a.ndim)))


def atleast_3d(a: Tensor, /) -> Tensor:
    return a if a.ndim > 2 else expand_dims(atleast_2d(a), (2,))


def _add_for_several(raise_rank: Callable[[Tensor], Tensor]) -> None:
    @family.add(raise_rank.__name__)
    def for_several(*arys: Tensor) -> Any:
        return raise_rank(arys[0]) if len(arys) == 1 else tuple(map(raise_rank, arys))


for _function in (atleast_1d, atleast_2d, atleast_3d):
    _add_for_several(_function)


@family.add("rollaxis")
def rollaxis(a: Tensor, axis: int, start: int = 0) -> Tensor:
    axis = resolve_axis(axis, a.ndim)
    start = start if start == a.ndim else resolve_axis(start, a.ndim)
    return moveaxis(a, (axis,), (start - (axis < start),))


@family.add("rot90")
def rot90(m: Tensor, k: int = 1, axes: Ints = (0, 1)) -> Tensor:
    if len(axes := resolve_axes(axes, m.ndim, "/axes")) != 2:
        raise wrong_shape("rot90 turns in the plane of two axes.")
    flipped = flip(m, ((), axes[1:], axes, axes[:1])[k % 4])
    return swapaxes(flipped, *axes) if k % 2 else flipped


@family.add("broadcast_shapes")
def broadcast_shapes(*shapes: Ints) -> Shape:
    try:
        return check_shape(np.broadcast_shapes(*map(check_shape, shapes)))
    except ValueError:
        shown = ", ".join(str(list(shape)) for shape in shapes[:8])
        raise wrong_shape(f"The shapes {shown} do not broadcast.") from None


@family.add("broadcast_to")
def broadcast_to(array: Tensor, shape: Ints) -> Tensor:
    return array.view(make("expand", shape=check_shape(shape)), locked=True)


@family.add("broadcast_arrays")
def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    shape = broadcast_shapes(*(array.shape for array in arrays))
    return tuple(array if array.shape == shape else broadcast_to(array, shape) for array in arrays)


@family.add("flip")
def flip(m: Tensor, axis: Ints | None = None) -> Tensor:
    axes = range(m.ndim) if axis is None else resolve_axes(axis, m.ndim, "/axis")
    return get_item(m, tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim)))


@family.add("flipud")
def flipud(m: Tensor) -> Tensor:
    return flip(m, (0,))


@family.add("fliplr")
def fliplr(m: Tensor) -> Tensor:
    return flip(m, (1,))


@family.add("diagonal")
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return a.view(make("diagonal", offset=offset, axis1=axis1, axis2=axis2), locked=True)


@family.add("sliding_window_view lib.stride_tricks.sliding_window_view")
def sliding_window_view(
    x: Tensor,
    window_shape: Ints,
    axis: Ints | None = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Tensor:
    axes = tuple(range(x.ndim)) if axis is None else [resolve_axis(each, x.ndim) for each in axis]
    if len(set(axes)) < len(axes) == len(window_shape):
        for length, each in zip(window_shape, axes, strict=True):
            x = sliding_window_view(x, (length,), (each,))
        return x
    windows = x.view(Windows(lengths=window_shape, axes=tuple(axes)))
    windows.locked |= not writeable or overlaps_itself(windows)
    return windows


@family.add("unstack")
def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    rows = moveaxis(x, (axis,), (0,))
    return tuple(rows.row(index) for index in range(rows.shape[0]))


def _cuts(given: Any, length: int, even: bool) -> list[Any]:
    if isinstance(given, SEQUENCES) or (isinstance(given, Tensor) and given.ndim):
        return [0, *items_of(given), length]
    count = as_integer(given, "The number of parts")
    if count <= 0 or (even and length % count):
        raise wrong_shape(f"An axis of length {length} cannot be split into that many equal parts.")
    session().run.charge(_PART_BYTES * count)
    size, longer = divmod(length, count)
    return [part * size + min(part, longer) for part in range(count + 1)]


def _parts(x: Tensor, given: Any, axis: int, even: bool) -> list[Tensor]:
    axis = resolve_axis(axis, x.ndim)
    bounds = itertools.pairwise(_cuts(given, x.shape[axis], even))
    return [get_item(x, (*[_WHOLE] * axis, slice(*pair))) for pair in bounds]


@family.add("split")
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return _parts(ary, indices_or_sections, axis, even=True)


@family.add("array_split")
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    return _parts(ary, indices_or_sections, axis, even=False)


@family.add("hsplit")
def hsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, int(ary.ndim > 1))


@family.add("vsplit")
def vsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    if ary.ndim < 2:
        raise wrong_shape("vsplit needs two axes or more; for a vector, use split.")
    return split(ary, indices_or_sections)


@family.add("dsplit")
def dsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    if ary.ndim < 3:
        raise wrong_shape("dsplit needs three axes or more.")
    return split(ary, indices_or_sections, 2)
