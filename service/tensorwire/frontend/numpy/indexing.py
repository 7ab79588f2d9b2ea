"""Reads and changes parts of a tensor: `x[index]`, `x[index] = values` and `x += y`."""

import math
from collections.abc import Sequence
from typing import Any

from tensorwire.core.dtypes import BOOL, INT64, DType, is_text
from tensorwire.core.shapes import Shape
from tensorwire.frontend.numpy.conversions import (
    as_operand,
    assignable,
    check_casting,
    converted,
    refuse_lost_kind,
)
from tensorwire.frontend.numpy.objects import Number, Operand
from tensorwire.frontend.numpy.promotion import cast, in_c_order, make, result_type, value_of
from tensorwire.frontend.numpy.refusals import raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.subscripts import Index, flat_positions, read_index
from tensorwire.frontend.numpy.tensors import Tensor, new_result
from tensorwire.ir.tracer import Value
from tensorwire.ops.indexing.subscripts import Assign, Lens, Scatter, ScatterWith
from tensorwire.ops.ordering.searching import can_pick, pick
from tensorwire.ops.promotion.rules import kind_rank
from tensorwire.ops.shapes.views import Transpose


def _reshaped(value: Value, shape: Sequence[int]) -> Value:
    same = value.shape == tuple(shape)
    return value if same else session().apply(make("reshape", shape=list(shape)), value)


def _transposed(value: Value, perm: list[int]) -> Value:
    return value if perm == sorted(perm) else session().apply(Transpose(perm=perm), value)


def _other_axes(index: Index, rank: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in index.picked_axes]


def _is_one_mask(index: Index) -> bool:
    return len(index.pickers) == 1 and index.pickers[0].tensor.dtype == BOOL


def get_item(x: Tensor, given: Any) -> Tensor:
    index = read_index(given, x.shape)
    if index.pickers and all(item == slice(None) for item in index.view.items):
        session().count_step()
        part = x
    else:
        part = x.view(index.view)
    if not index.pickers:
        return new_result(part.value) if index.gives_scalar and not part.ndim else part
    others, place = _other_axes(index, part.ndim), index.place
    if not others and _is_one_mask(index) and not x.untyped and can_pick(part.value.spec):
        mask = index.pickers[0].tensor
        vectors = (_reshaped(each, [part.size]) for each in (part.value, cast(mask, BOOL)))
        return new_result(pick(session().tracer, *vectors), True)
    lengths = [part.shape[axis] for axis in others]
    lengths.insert(place, math.prod(part.shape[axis] for axis in index.picked_axes))
    turned = _transposed(part.value, [*others[:place], *index.picked_axes, *others[place:]])
    positions = flat_positions(index, part.shape, checked=False)
    picked = session().apply(make("gather", axis=place), _reshaped(turned, lengths), positions)
    picked.untyped = x.untyped
    # NumPy puts the picked axes first in memory.
    c_order = index.picked_axes[0] == 0 and in_c_order(part, *(p.tensor for p in index.pickers))
    # To NumPy, a computed integer is a plain one, and gives a view.
    may_be_view = picked.shape or not index.gives_scalar
    if may_be_view and all(picker.tensor.scalar for picker in index.pickers):
        return x.view_or_copy(picked)
    return new_result(picked, c_order)


def _check_changeable(x: Tensor) -> None:
    if x.scalar:
        raise raises(TypeError, "A scalar has no items to assign; bind its name to a new value.")
    if x.locked:
        raise raises(ValueError, "This array is read-only; change a .copy() of it.")


def _give_dtype(x: Tensor, values: Operand) -> DType:
    """An untyped input takes a dtype when it is first changed: one that suits the new values."""
    if x.untyped or x.cell.widens:
        # Unlike whole numbers, booleans cannot have been meant as anything else.
        higher = 0 < kind_rank(x.dtype) < kind_rank(value_of(values).dtype)
        whole = Tensor(x.cell)
        x.cell.value = cast(whole, result_type([whole, values]) if higher else x.dtype)
    return x.dtype


def _fitted(x: Tensor, given: Any, shape: Shape | None) -> Value:
    """New elements for `x`, in its dtype, checked to broadcast to `shape`."""
    if is_text(x.dtype):
        value = assignable(given, x.dtype).value
        # It grows wider for them, so that none is cut short.
        if value.dtype != x.dtype:
            x.cell.value = cast(Tensor(x.cell), value.dtype)
    else:
        values = as_operand(given)
        dtype = _give_dtype(x, values)
        value = cast(values, dtype) if isinstance(values, int) else assignable(given, dtype).value
    if shape is None:
        return value
    extra = max(0, len(value.shape) - len(shape))
    pairs = zip(reversed(value.shape), reversed(shape), strict=False)
    if math.prod(value.shape[:extra]) != 1 or any(n not in (1, length) for n, length in pairs):
        raise wrong_shape(
            f"Values of shape {list(value.shape)} cannot be assigned to a part of shape "
            f"{list(shape)}."
        )
    return _reshaped(value, value.shape[extra:])


def overwrite(part: Tensor, given: Any) -> None:
    """Change every element of a tensor, which may be a view."""
    _check_changeable(part)
    session().count_step()
    values, cell = _fitted(part, given, part.shape), part.cell
    if not part.size:
        return
    # A transpose keeps the size too, but not the order.
    in_order = not part.lenses or _takes_all_in_order(part)
    if in_order and values.shape == part.shape:
        cell.change(session().tracer.handle(_reshaped(values, cell.value.shape).node))
    else:
        cell.change_part(Assign(lenses=part.lenses), part.size, values)


def _takes_all_in_order(part: Tensor) -> bool:
    if part.size != part.cell.value.spec.size:
        return False
    return bool(part.has_layout(lambda array: array.flags.c_contiguous))


def _choose_by_mask(part: Tensor, index: Index, given: Any) -> bool:
    """`x[mask] = number` needs no positions, and so no length that depends on data."""
    (mask, _, axes), *more = index.pickers
    is_number = isinstance(given, Number) or (isinstance(given, Tensor) and not given.ndim)
    picks_rows = part.cell.prefers_positions and axes == range(1) and part.ndim > 1
    if more or mask.dtype != BOOL or not is_number or picks_rows:
        return False
    condition = _reshaped(cast(mask, BOOL), mask.shape + (1,) * (part.ndim - axes.stop))
    number = _fitted(part, given, None)
    overwrite(part, new_result(session().apply(make("where"), condition, number, part.value)))
    return True


def set_item(x: Tensor, given_index: Any, given: Any) -> None:
    _check_changeable(x)
    index = read_index(given_index, x.shape)
    part = x.view(index.view)
    if not index.pickers:
        overwrite(part, given)
    elif not _choose_by_mask(part, index, given):
        _scatter(part, index, given)


def combine_at(x: Tensor, given_index: Any, given: Any, ufunc: str) -> bool:
    """A ufunc's `at`. False, with nothing done, for an index in which no position can repeat."""
    _check_changeable(x)
    index = read_index(given_index, x.shape)
    if index.pickers:
        _scatter(x.view(index.view), index, given, ufunc)
    return bool(index.pickers)


def _scatter(part: Tensor, index: Index, given: Any, ufunc: str | None = None) -> None:
    session().count_step()
    is_checked_later = ufunc and all(each.tensor.dtype == INT64 for each in index.pickers)
    positions = flat_positions(index, part.shape, checked=not (is_checked_later and part.size))
    others, place, count = _other_axes(index, part.ndim), index.place, len(positions.shape)
    lengths = [part.shape[axis] for axis in others]
    shape = (*lengths[:place], *positions.shape, *lengths[place:])
    is_empty = isinstance(given, Tensor) and not (given.size or math.prod(shape))
    values = _fitted(part, given, None if is_empty else shape)
    if not math.prod(shape):
        return
    values = session().apply(make("expand", shape=shape), values)
    picked = range(place, place + count)
    values = _transposed(values, [*picked, *(a for a in range(len(shape)) if a not in picked)])
    perm = [*index.picked_axes, *others]
    turn = Lens(Transpose(perm=perm), tuple(part.shape[axis] for axis in perm))
    where: Any = {"lenses": (*part.lenses, turn), "axes": len(index.picked_axes)}
    op = (
        ScatterWith(ufunc=ufunc, **where)
        if ufunc
        else Scatter(**where, is_distinct=_is_one_mask(index))
    )
    part.cell.change_part(op, values.spec.size, values, positions)


def check_in_place(x: Tensor, result: Tensor) -> None:
    """Refuse the `x += y` that NumPy refuses, given `x + y`."""
    if result.shape != x.shape:
        raise wrong_shape(
            f"A result of shape {list(result.shape)} cannot be written in place into a tensor of "
            f"shape {list(x.shape)}; write x = x + y in place of x += y."
        )
    if x.dtype == BOOL and result.dtype != BOOL and not x.untyped:
        raise raises(TypeError, "Numbers cannot be written in place into bool; write x = x + y.")
    if result.size and not (x.untyped or x.cell.widens):
        refuse_lost_kind(result.dtype, x.dtype)


def update_in_place(x: Tensor, result: Tensor) -> None:
    """The end of `x += y`, given `x + y`."""
    check_in_place(x, result)
    if x.untyped and not x.lenses:
        x.cell.value = cast(x, result.dtype)
    overwrite(x, result)


def as_out(out: Any) -> Tensor:
    if not isinstance(out, Tensor) or out.scalar:
        raise raises(TypeError, "out must be a tensor that can change; or assign the result.")
    return out


def write_out(out: Tensor, result: Tensor, casting: str = "same_kind") -> Tensor:
    """What a function does with its `out`, given a result of that shape."""
    if not (out.untyped or out.cell.widens):
        check_casting(result.dtype, out.dtype, casting)
    if casting == "unsafe" or kind_rank(result.dtype) < kind_rank(out.dtype):
        result = converted(result, out.dtype)
    update_in_place(out, result)
    return out
