"""In an eager run, reads and changes parts of a small array at hand by NumPy's own indexing.

Whatever is unusual, an error included, is left to `indexing`, and nothing has been changed then.
"""

import math
import sys
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, is_text
from tensorwire.core.shapes import MAX_RANK, Shape
from tensorwire.frontend.numpy import scalars
from tensorwire.frontend.numpy.subscripts import in_range
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.ir.eager import LARGE, EagerTracer, note_rearranged
from tensorwire.ops.indexing.picking import Gather
from tensorwire.ops.indexing.subscripts import Subscript

INDEX_TYPES = frozenset({int, np.int64, np.int32, np.uint8, np.uint32, scalars.LooseInt})
# Numbers that came with no dtype, and suggest one of these, can surely be read as that.
SURE_DTYPES = frozenset({BOOL, INT64, FLOAT64})
_BOUND_TYPES = INDEX_TYPES | {type(None)}
_MOST_LISTED = 256
_WHOLE = slice(None)
_GATHER = Gather()


def at_hand(x: Any) -> Array | None:
    """The elements of an array of numbers, if they need no computing.

    If it came with no dtype they have the one that they suggest, and may meet only that.
    """
    if type(x) is not Tensor or x.scalar or x.cell.stale_since:
        return None
    whole = x.cell.value
    if whole.node.step or is_text(dtype := whole.node.spec.dtype):
        return None
    if whole.untyped and dtype not in SURE_DTYPES:
        return None
    if (array := x.value.node.array) is None:  # type: ignore[attr-defined]
        array = x.array()
    return array if array.size else None


def new_small_array(eager: EagerTracer, array: Array, c_order: bool = True) -> Tensor:
    """A tensor of what NumPy has just computed."""
    eager.runner.claim(array.nbytes)
    eager.effort += 1
    return new_array(eager.adopt(np.asarray(array, order="C")), c_order)


def _plain_items(index: Any, shape: Shape) -> tuple[Any, ...] | None:
    """As `Subscript` takes them, for integers, slices and None that leave some elements."""
    given = index if type(index) is tuple else (index,)
    if len(given) + len(shape) > MAX_RANK:
        return None
    items: list[Any] = []
    lengths = iter(shape)
    for item in given:
        if item is None:
            items.append(None)
        elif (length := next(lengths, None)) is None:
            return None
        elif type(item) in INDEX_TYPES and -length <= int(item) < length:
            items.append(int(item))
        elif type(item) is slice and _takes_some(item, length):
            items.append(in_range(range(length)[item]))
        else:
            return None
    items += [_WHOLE for _ in lengths]
    return None if all(type(item) is int for item in items) else tuple(items)


def _takes_some(span: slice, length: int) -> bool:
    is_plain = _BOUND_TYPES.issuperset(map(type, (span.start, span.stop, span.step)))
    return is_plain and span.step != 0 and bool(range(length)[span])


def _listed(positions: list[Any]) -> Array | None:
    is_plain = 0 < len(positions) <= _MOST_LISTED and INDEX_TYPES.issuperset(map(type, positions))
    are_small = is_plain and all(abs(int(each)) <= sys.maxsize for each in positions)
    return np.array(positions, INT64) if are_small else None


def _picks(index: Any, array: Array) -> Array | None:
    """A mask or positions along the first axes, which pick few elements."""
    if (picks := _listed(index) if type(index) is list else at_hand(index)) is None:
        return None
    if not (picks.ndim and array.ndim):
        return None
    if picks.dtype == BOOL:
        return picks if array.size < LARGE else None
    is_few = picks.size * math.prod(array.shape[1:]) < LARGE and picks.ndim + array.ndim <= MAX_RANK
    return picks if picks.dtype == INT64 and is_few else None


def _positions(index: Any, array: Array) -> tuple[Any, ...] | None:
    """What picks few elements: `[rows]`, `[rows, :]`, `[rows, 1]` or `[rows, columns]`."""
    given = index if type(index) is tuple else (index,)
    if not 0 < len(given) <= array.ndim:
        return None
    if all(map(_is_whole, given[1:])):
        return None if (picks := _picks(given[0], array)) is None else (picks, *given[1:])
    if len(given) < array.ndim or INDEX_TYPES.issuperset(map(type, given)):
        return None
    positions = [
        _along_one_axis(item, length) for item, length in zip(given, array.shape, strict=True)
    ]
    return None if any(each is None for each in positions) else tuple(positions)


def _is_whole(item: Any) -> bool:
    return type(item) is slice and item.start is item.stop is item.step is None


def _along_one_axis(item: Any, length: int) -> Any:
    """An integer, or a vector of positions or booleans. NumPy checks only those that it uses."""
    if type(item) in INDEX_TYPES:
        return int(item) if -length <= int(item) < length else None
    picks = at_hand(item)
    is_vector = picks is not None and picks.ndim == 1 and picks.size < LARGE
    return picks if is_vector and picks.dtype in (BOOL, INT64) else None  # type: ignore[union-attr]


def get_item(eager: EagerTracer, x: Tensor, index: Any) -> Tensor | None:
    if (array := at_hand(x)) is None:
        return None
    if (items := _plain_items(index, array.shape)) is not None:
        return x.view(Subscript(items=items))
    if (positions := _positions(index, array)) is None:
        return None
    try:
        elements = array[positions]
    except IndexError:
        return None
    picker = index[0] if type(index) is tuple else index
    c_order = x.in_c_order and (type(picker) is not Tensor or picker.in_c_order)
    picked = new_small_array(eager, elements, c_order)
    source, value = x.value, picked.cell.value
    value.untyped = source.untyped
    note_rearranged(value.node, _GATHER, (source.node,))
    return picked


def _values_for(target: Array, value: Any) -> Any:
    """None unless they need no converting. They share no memory with the target."""
    if type(value) is not Tensor:
        return value if scalars.goes_straight_into(value, target.dtype) else None
    if value.dtype != target.dtype or value.size >= LARGE or (values := at_hand(value)) is None:
        return None
    return values.copy() if np.may_share_memory(values, target) else values


def set_item(eager: EagerTracer, x: Tensor, index: Any, value: Any) -> bool:
    """Only for an array that has a buffer of its own already."""
    if x.locked or x.untyped or not x.cell.owns_buffer or (array := at_hand(x)) is None:
        return False
    if (items := _plain_items(index, array.shape)) is not None:
        where, is_small = items, array[items].size < LARGE
    elif (picks := _picks(index, array)) is not None:
        where, is_small = (picks.copy(),), True
    else:
        return False
    if not is_small or (values := _values_for(array, value)) is None:
        return False
    try:
        x.writable()[where] = values  # type: ignore[index]
    except (IndexError, TypeError, ValueError):
        return False
    eager.effort += 1
    return True
