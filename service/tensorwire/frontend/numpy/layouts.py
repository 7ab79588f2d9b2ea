"""How an array's elements lie in memory, as far as a program can tell or choose that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.addresses import start_address
from tensorwire.core.arrays import Array, phantom
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ops.indexing.subscripts import look_through
from tensorwire.ops.shapes.views import Transpose


class Layout(NamedTuple):
    # It has the tensor's shape and strides, and must never be read.
    array: Array
    # In bytes, from the start of the memory that its views share.
    offset: int


def layout_of(x: Tensor) -> Layout:
    """The layout here. It is NumPy's too, if `x.cell.c_order` is set."""
    if not x.size:
        return Layout(np.empty(x.shape, x.dtype), 0)
    seen = look_through(x.lenses, whole := phantom(*x.cell.value.spec))
    return Layout(seen, start_address(seen) - start_address(whole))


def overlaps_itself(x: Tensor) -> bool:
    """Whether two of its elements may be one in memory."""
    array, extent = layout_of(x).array, x.dtype.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < extent and x.size:
            return True
        extent += stride * (length - 1)
    return False


def checked_order(order: str | None, choices: str = "CFAK") -> str:
    """None stands for the first choice."""
    letter = choices[0] if order is None else order.upper()
    if letter not in list(choices):
        raise raises(ValueError, f"order must be one of {', '.join(map(repr, choices))}.")
    return letter


def unknown_layout(what: str) -> Exception:
    return invalid_program(
        f"{what} depends on how NumPy would lay this array out in memory, which is not known "
        "here. Give order='C' or order='F', or take a .copy()."
    )


def _is_fortran(x: Tensor) -> bool | None:
    return x.has_layout(lambda array: array.flags.fnc)


def axes_in(order: str, x: Tensor) -> list[int]:
    """The axes, from the slowest to the fastest, by which `x` is read in an order."""
    axes = list(range(x.ndim))
    if order in "AK" and sum(length > 1 for length in x.shape) > 1 and x.size:
        strides = [abs(stride) for stride in layout_of(x).array.strides]
        is_broadcast = any(n > 1 and not stride for n, stride in zip(x.shape, strides, strict=True))
        if not x.cell.c_order or (order == "K" and is_broadcast):
            raise unknown_layout(f"order='{order}'")
        if order == "K":
            return sorted(axes, key=lambda axis: -strides[axis])
        order = "F" if _is_fortran(x) else "C"
    return axes[::-1] if order == "F" else axes


def permuted(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x if list(axes) == sorted(axes) else x.view(Transpose(perm=list(axes)))


def in_order(made: Tensor, order: str, like: Tensor | None = None) -> Tensor:
    """Lay out a new array. The orders 'A' and 'K' follow the array that it is `like`."""
    if order == "A" and like is not None and (is_fortran := _is_fortran(like)) is not None:
        order = "F" if is_fortran else "C"
    if made.ndim < 2 or order in "AK":
        return made
    axes = axes_in(order, made)
    arranged = permuted(made.copied_to(permuted(made, axes).value, c_order=True), axes)
    arranged.base = None
    return arranged


def with_order(x: Tensor, order: str) -> Tensor:
    """`x` itself if it is contiguous in the order 'C' or 'F', and otherwise a copy that is."""
    if order in "AK" or not x.size:
        return x
    is_so = x.has_layout(lambda array: array.flags["C" if order == "C" else "F"])
    if is_so:
        return x
    copied = in_order(x.copied_to(x.value, c_order=True), order)
    if is_so is None:
        x.cell.may_alias(copied.cell)
        copied.locked = x.locked
    return copied
