"""What shows an array's memory: strides, flags, views of its bytes, and whether two share any."""

import re
from typing import Any

import numpy as np

from tensorwire.core.arrays import can_reshape
from tensorwire.core.dtypes import BOOL, FLOAT64, UINT8, DType, is_complex, is_text, real_dtype
from tensorwire.core.shapes import check_shape
from tensorwire.frontend.numpy.arithmetic import as_mask, elementwise
from tensorwire.frontend.numpy.classes import NDARRAY
from tensorwire.frontend.numpy.conversions import as_dtype, as_tensor, items_of, typed
from tensorwire.frontend.numpy.deferred import refused_where
from tensorwire.frontend.numpy.indexing import get_item, overwrite, set_item
from tensorwire.frontend.numpy.layouts import (
    axes_in,
    checked_order,
    in_order,
    layout_of,
    overlaps_itself,
    permuted,
    with_order,
)
from tensorwire.frontend.numpy.library.creation import arange, asarray, full
from tensorwire.frontend.numpy.library.joining import stack
from tensorwire.frontend.numpy.library.registry import Ints
from tensorwire.frontend.numpy.library.shapes import copy, family, flatten, ravel, reshape
from tensorwire.frontend.numpy.objects import Namespace, describe
from tensorwire.frontend.numpy.promotion import compute, make
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result
from tensorwire.ops.indexing.subscripts import Strided
from tensorwire.ops.shapes.views import Reinterpret

_FLAG_LETTERS = {
    "C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable", "A": "aligned",
    "X": "writebackifcopy", "B": "behaved", "CA": "carray", "FA": "farray",
}  # fmt: skip


def strides_of(x: Tensor) -> tuple[int, ...]:
    return layout_of(x).array.strides


def base_of(x: Tensor) -> Tensor | None:
    if x.base is None and len(x.cell.aliases or ()) > 1:
        raise invalid_program("Whether NumPy would make this array a view is not known here.")
    return x.base


def setflags(x: Tensor, write: bool | None = None, align: Any = None, uic: Any = None) -> None:
    if (align is not None and not align) or uic:
        raise invalid_program("Only the flag `write` can be changed here.")
    if write and x.locked and (overlaps_itself(x) or (x.base is not None and x.base.locked)):
        raise invalid_program("This view cannot be made writeable; change a .copy() of it.")
    x.locked = x.locked if write is None else not write


class Flags(Namespace):
    def __init__(self, x: Tensor) -> None:
        self.name, self._x = "an array's flags", x

    @property
    def members(self) -> dict[str, bool]:  # type: ignore[override]
        x, real = self._x, layout_of(self._x).array.flags
        c, f, writeable = real.c_contiguous, real.f_contiguous, not (x.locked or x.scalar)
        return {
            "c_contiguous": c, "f_contiguous": f, "owndata": x.base is None,
            "writeable": writeable, "aligned": True, "writebackifcopy": False, "contiguous": c,
            "fortran": f, "fnc": f and not c, "forc": f or c, "behaved": writeable,
            "carray": writeable and c, "farray": writeable and f and not c,
        }  # fmt: skip

    def _member_for(self, key: Any) -> str:
        name = _FLAG_LETTERS.get(key, key.lower()) if isinstance(key, str) else ""
        if name not in self.members:
            raise raises(KeyError, "There is no such flag.")
        return name

    def item(self, name: Any) -> bool:
        return self.members[self._member_for(name)]

    def set_item(self, name: Any, value: Any) -> None:
        if not self.set_member(self._member_for(name), value):
            raise invalid_program("Only the flag WRITEABLE can be changed here.")

    def set_member(self, name: str, value: Any) -> bool:
        if name == "writeable":
            setflags(self._x, bool(value))
        return name == "writeable"

    def __repr__(self) -> str:
        shown = [*_FLAG_LETTERS.values()][:6]
        return "".join(f"  {name.upper()} : {self.members[name]}\n" for name in shown)


@family.add("isfortran")
def isfortran(a: Tensor) -> bool:
    return Flags(a).members["fnc"]


@family.add("require")
def require(a: Any, dtype: DType | None = None, requirements: Any = None) -> Tensor:
    words = items_of(requirements or ())
    if not all(isinstance(each, str) and re.match("(?i)[CFAWOE]", each) for each in words):
        raise raises(KeyError, "A requirement is one of 'C', 'F', 'A', 'W', 'O' and 'E'.")
    if (letters := {each[0].upper() for each in words}) >= {"C", "F"}:
        raise raises(ValueError, "An array cannot be required in both 'C' and 'F' order.")
    order = "F" if "F" in letters else "C" if "C" in letters else "A"
    array = with_order(asarray(a, dtype), order)
    if ("W" in letters and array.locked) or ("O" in letters and base_of(array) is not None):
        return in_order(copy(array), order, array)
    return array


@family.add("lib.stride_tricks.as_strided")
def as_strided(
    x: Tensor,
    shape: Ints | None = None,
    strides: Ints | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Tensor:
    x = copy(x) if x.scalar else x
    (array, offset), size = layout_of(x), x.dtype.itemsize
    shape = x.shape if shape is None else check_shape(shape)
    if strides is None and array.flags.c_contiguous:
        strides = tuple(size * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))
    strides = array.strides if strides is None else strides
    if len(strides) != len(shape):
        raise wrong_shape("as_strided needs a stride for each axis of the shape.")
    strides = tuple(
        each * (n > 1 and 0 not in shape) for n, each in zip(shape, strides, strict=True)
    )
    if any(stride % size for stride in strides):
        raise invalid_program(f"Strides count bytes, and each must be a multiple of {size} here.")
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    first, last = (offset + sum(end(each, 0) for each in reaches) for end in (min, max))
    if 0 not in shape and (first < 0 or last + size > x.cell.value.spec.nbytes or not x.size):
        raise invalid_program(
            f"This view would reach bytes {first} to {last + size - 1}, outside the array's "
            f"{x.cell.value.spec.nbytes}. Check its shape and strides."
        )
    op = Strided(offset=offset // size, shape=shape, strides=tuple(n // size for n in strides))
    view = Tensor(x.cell).view(op)
    view.base = x if x.base is None else x.base
    # Writes to one element by several places would come in no fixed order.
    view.locked = x.locked or not writeable or overlaps_itself(view)
    return view


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    if dtype != BOOL:
        return new_result(typed(x).view(Reinterpret(dtype=dtype.name)).value)
    numbers = _reinterpreted(x, UINT8)
    faulty = compute("any", elementwise("greater", numbers, 1))
    detail = "Only the bytes 0 and 1 can be viewed as bool; use .astype(bool)."
    return refused_where(faulty, as_mask(numbers), "INVALID_PROGRAM", detail)


def view(x: Tensor, dtype: Any = None, type: Any = None) -> Tensor:
    """With another dtype, it cannot be used once the other of the two has been changed."""
    if type is not None and type is not NDARRAY:
        raise invalid_program(f"A view cannot be made as {describe(type)} here.")
    dtype = x.dtype if dtype is None or dtype is NDARRAY else as_dtype(dtype, "view's dtype")
    if dtype == x.dtype:
        return x if x.scalar else get_item(x, ...)
    has_gaps = x.ndim and x.has_layout(lambda a: a.shape[-1] > 1 and a.strides[-1] != a.itemsize)
    if has_gaps and dtype.itemsize != x.dtype.itemsize:
        raise raises(ValueError, "For a dtype of another size, the last axis must be contiguous.")
    seen = _reinterpreted(x, dtype)
    is_dense = bool(x.has_layout(lambda array: array.flags.c_contiguous))
    return seen if x.scalar else x.view_or_copy(seen.value, is_dense)


def tobytes(x: Tensor, order: str | None = "C") -> bytes:
    if is_text(x.dtype):
        raise invalid_program("Text has no bytes to show here; encode each string.")
    order = checked_order(order)
    session().run.charge(x.spec.nbytes)
    return permuted(x, axes_in("C" if order == "K" else order, x)).array().tobytes()


@family.add("frombuffer")
def frombuffer(buffer: Any, dtype: DType | None = None, count: int = -1, offset: int = 0) -> Tensor:
    if isinstance(buffer, bytes):
        buffer = new_array(session().tracer.constant(np.frombuffer(buffer, UINT8)))
        buffer.locked = True
    if not isinstance(buffer, Tensor):
        raise invalid_program(f"frombuffer takes bytes or a tensor, not {describe(buffer)}.")
    dtype, raw = dtype or FLOAT64, view(ravel(buffer), UINT8)
    stop = raw.size if count < 0 else offset + count * dtype.itemsize
    if not 0 <= offset <= stop <= raw.size:
        raise raises(ValueError, "The buffer is smaller than the offset and the count need.")
    return view(get_item(raw, slice(offset, stop)), dtype)


def set_shape(x: Tensor, shape: Ints) -> None:
    reshaped = x.view(make("reshape", shape=shape))
    if not can_reshape(layout_of(x).array, reshaped.shape):
        raise raises(AttributeError, "This shape would need a copy; use reshape.")
    x.become(reshaped)


def resize(x: Tensor, shape: Ints) -> None:
    """In place, with zeros for the new elements."""
    order = "F" if isfortran(x) else "C"
    resized = full((int(np.prod(check_shape(shape))),), 0, x.dtype)
    if resized.size == x.size and layout_of(x).array.flags.forc:
        x.become(reshape(x, shape, order))
        return
    if x.base is not None or x.scalar:
        raise raises(ValueError, "This array does not own its memory; use np.resize.")
    kept = slice(min(x.size, resized.size))
    set_item(resized, kept, get_item(flatten(x, "A"), kept))
    x.become(reshape(resized, shape, order))


def set_part(x: Tensor, name: str, value: Any) -> None:
    """`x.real = value`, or `x.imag = value`."""
    if not is_complex(x.dtype):
        if name == "imag":
            raise raises(TypeError, "A real array has no imaginary part to set.")
        overwrite(x, value)
        return
    parts = {key: new_array(elementwise(key, x).value) for key in ("real", "imag")}
    overwrite(parts[name], value)
    pairs = stack([as_tensor(each, real_dtype(x.dtype)) for each in parts.values()], -1)
    overwrite(x, get_item(_reinterpreted(pairs, x.dtype), (..., 0)))


def _share_a_cell(a: Any, b: Any) -> bool:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor) and a.size and b.size):
        return False
    if a.cell is not b.cell and a.cell in (b.cell.aliases or ()):
        raise invalid_program("Whether NumPy would give these arrays one memory is not known here.")
    return a.cell is b.cell and not a.scalar


def _span(x: Tensor) -> tuple[int, int]:
    array, offset = layout_of(x)
    low, high = np.lib.array_utils.byte_bounds(array)
    return low - array.ctypes.data + offset, high - array.ctypes.data + offset


@family.add("may_share_memory")
def may_share_memory(a: Any, b: Any, /, max_work: int | None = 0) -> bool:
    if max_work:
        return shares_memory(a, b)
    return _share_a_cell(a, b) and _span(a)[0] < _span(b)[1] and _span(b)[0] < _span(a)[1]


@family.add("shares_memory")
def shares_memory(a: Any, b: Any, /, max_work: int | None = -1) -> bool:
    if not may_share_memory(a, b):
        return False
    # The same lenses, on the elements' positions.
    whole = a.cell.value.spec
    positions = reshape(arange(whole.size), whole.shape)
    ours, theirs = (Tensor(copy(positions).cell, x.lenses) for x in (a, b))
    return bool(compute("any", compute("isin", ours, theirs)))
