"""Differences, integrals, polynomials and packed bits."""

import math
from typing import Any

from tensorwire.core.dtypes import BOOL, INT64, UINT8, is_float
from tensorwire.core.shapes import resolve_axis
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import as_tensor, converted
from tensorwire.frontend.numpy.indexing import get_item
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.elementwise import as_inexact
from tensorwire.frontend.numpy.library.in_process import call_quickly
from tensorwire.frontend.numpy.library.joining import concatenate
from tensorwire.frontend.numpy.library.reductions import diff, family, reduce
from tensorwire.frontend.numpy.library.registry import Ints
from tensorwire.frontend.numpy.library.shapes import (
    broadcast_to,
    expand_dims,
    flatten,
    flip,
)
from tensorwire.frontend.numpy.library.sorting import flatnonzero
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.promotion import compute, in_c_order, result_type, step
from tensorwire.frontend.numpy.refusals import raises, wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.ops.ordering.searching import PackedBits
from tensorwire.ops.promotion.rules import promote_types

# A longer polynomial is left to NumPy, since each coefficient takes two steps here.
_MOST_COEFFICIENTS = 64
_TRIMMED_ENDS = {"fb": (True, True), "bf": (True, True), "f": (True, False), "b": (False, True)}


def _slopes_along(f: Tensor, axis: int, spacing: float) -> Tensor:
    def slopes(later: slice, earlier: slice, steps: int) -> Tensor:
        ends = (get_item(f, (*[slice(None)] * axis, part)) for part in (later, earlier))
        return elementwise("divide", elementwise("subtract", *ends), steps * spacing)

    first, last = slopes(slice(1, 2), slice(1), 1), slopes(slice(-1, None), slice(-2, -1), 1)
    return concatenate([first, slopes(slice(2, None), slice(-2), 2), last], axis)


@family.add("gradient")
def gradient(f: Tensor, *varargs: Operand, axis: Ints | None = None, edge_order: int = 1) -> Any:
    f = f if f.dtype == BOOL else as_inexact(f)
    axes = range(f.ndim) if axis is None else [each for each in axis if -f.ndim <= each < f.ndim]
    is_plain = is_float(f.dtype) and edge_order == 1 and min(f.shape, default=0) > 2
    is_even = len(varargs) <= 1 and all(type(each) is float for each in varargs)
    if is_plain and is_even and (axis is None or len(axis) == len(axes) == 1) and in_c_order(f):
        spacing: Any = varargs[0] if varargs else 1.0
        found = tuple(_slopes_along(f, each % f.ndim, spacing) for each in axes)
        return found if len(found) > 1 else found[0]
    spacings = (
        as_inexact(x) if isinstance(x, Tensor) and not x.python_number else x for x in varargs
    )
    return call_quickly(
        "gradient", f.size * (f.ndim + 2), f, *spacings, axis=axis, edge_order=edge_order
    )


@family.add("ediff1d")
def ediff1d(ary: Tensor, to_end: Tensor | None = None, to_begin: Tensor | None = None) -> Tensor:
    ary = flatten(ary)
    steps = elementwise("subtract", get_item(ary, slice(1, None)), get_item(ary, slice(-1)))
    parts = [flatten(each) for each in (to_begin, steps, to_end) if each is not None]
    dtype = result_type(parts) if ary.untyped else ary.dtype
    return concatenate(parts, dtype=dtype) if len(parts) > 1 else steps


@family.add("trapezoid")
def trapezoid(y: Tensor, x: Tensor | None = None, dx: Operand = 1.0, axis: int = -1) -> Tensor:
    if y.dtype == BOOL or (x is not None and x.dtype == BOOL):
        raise NotTakenError
    axis = resolve_axis(axis, y.ndim) - y.ndim
    if x is not None:
        dx = diff(as_inexact(x) if x.dtype.kind == "u" else x, axis=-1 if x.ndim == 1 else axis)
        dx = expand_dims(dx, tuple(range(1, -axis))) if x.ndim == 1 else dx
        dx = converted(dx, result_type([y, x, 2.0]))
    # Halved in the end, so integers give floats, in which nothing overflows.
    dtype = result_type([y, dx, 2.0])
    y, rest = converted(y, dtype), [slice(None)] * (-1 - axis)
    ends = (get_item(y, (..., part, *rest)) for part in (slice(1, None), slice(-1)))
    areas = elementwise("multiply", as_tensor(dx, dtype), elementwise("add", *ends))
    return reduce("sum", elementwise("divide", areas, 2.0), (axis,), False)


@family.add("unwrap")
def unwrap(
    p: Tensor, discont: float | None = None, axis: int = -1, *, period: float = math.tau
) -> Any:
    if not (is_float(p.dtype) or isinstance(period, float)) or p.dtype.kind == "u":
        raise NotTakenError
    return call_quickly("unwrap", 2 * p.size, as_inexact(p), discont, axis, period=period)


@family.add("polyval")
def polyval(p: Tensor, x: Tensor) -> Tensor:
    if p.ndim != 1 or not 0 < p.size <= _MOST_COEFFICIENTS:
        raise NotTakenError
    dtype = result_type([p, x])
    p, x = converted(p, dtype), converted(x, dtype)
    result = as_tensor(False, dtype)
    for index in range(p.size):
        result = elementwise("add", elementwise("multiply", result, x), p.row(index))
    return result


@family.add("vander")
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:  # noqa: N803
    count = x.size if N is None else N
    if x.ndim != 1 or count < 0:
        raise wrong_shape("vander takes a vector, and a count of columns that is 0 or more.")
    if x.dtype.kind in "fc":
        powers: Tensor = call_quickly("vander", max(x.size, 1) * count, x, count, increasing)
        return powers
    column = expand_dims(converted(x, promote_types([x.dtype, INT64])), (1,))
    factors = broadcast_to(column, (x.size, max(count - 1, 0)))
    powers = compute("cumulative_prod", factors, axis=1, include_initial=count > 0)
    return new_array((powers if increasing else flip(powers, (1,))).value)


@family.add("trim_zeros")
def trim_zeros(filt: Any, trim: str = "fb", axis: Ints | None = None) -> Any:
    if trim.lower() not in _TRIMMED_ENDS:
        raise raises(ValueError, "trim must be 'f', 'b' or 'fb'.")
    (front, back), x = _TRIMMED_ENDS[trim.lower()], as_tensor(filt)
    index = [slice(None)] * x.ndim
    for each in range(x.ndim) if axis is None else (resolve_axis(a, x.ndim) for a in axis):
        others = tuple(other for other in range(x.ndim) if other != each)
        used = flatnonzero(reduce("any", x, others, False))
        first, last = (int(used.row(0)), int(used.row(-1))) if used.size else (0, -1)
        index[each] = slice(first if front else 0, last + 1 if back or not used.size else None)
    return (
        filt[index[0]]
        if isinstance(filt, list | tuple) and x.ndim == 1
        else get_item(x, tuple(index))
    )


@family.add("packbits")
def packbits(a: Tensor, /, axis: int | None = None, bitorder: str = "big") -> Any:
    is_one_line = axis is None or (a.ndim == 1 and axis in (0, -1))
    if a.dtype == BOOL and a.size and is_one_line and bitorder in ("big", "little"):
        return new_array(step(PackedBits(highest_first=bitorder == "big"), flatten(a))[0], True)
    return call_quickly("packbits", a.size // 8, a, axis, bitorder)


@family.add("unpackbits")
def unpackbits(
    a: Tensor, /, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Any:
    a = converted(a, UINT8) if a.untyped else a
    # A count beyond the bits that are there adds zeros to every line.
    lines = (
        1
        if axis is None
        else math.prod(filter(None, a.shape))
        // max((a.shape or (1,))[resolve_axis(axis, a.ndim or 1)], 1)
    )
    return call_quickly(
        "unpackbits", a.size + lines * max(count or 0, 0) // 8, a, axis, count, bitorder
    )
