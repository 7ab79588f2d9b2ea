"""In an eager run, reads and changes parts of a small array at hand by NumPy's own indexing.

Whatever is unusual, an error included, is left to `indexing`, and nothing has been changed then.
"""

import math
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, INT64, is_text
from tensorwire.core.shapes import MAX_RANK, Shape
from tensorwire.frontend.numpy import scalars
from tensorwire.frontend.numpy.subscripts import in_range
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.ir.eager import LARGE, EagerTracer
from tensorwire.ops.indexing.subscripts import Subscript

INDEX_TYPES = frozenset({int, np.int64, np.int32, np.uint8, np.uint32, scalars.LooseInt})
_BOUND_TYPES = INDEX_TYPES | {type(None)}
_WHOLE = slice(None)


def at_hand(x: Any) -> Array | None:
    """The elements of an array of numbers with a dtype, if they need no computing."""
    if type(x) is not Tensor or x.scalar or x.cell.stale_since:
        return None
    if (whole := x.cell.value).untyped or whole.node.step or is_text(whole.node.spec.dtype):
        return None
    if (array := x.value.node.array) is None:  # type: ignore[attr-defined]
        array = x.array()
    return array if array.size else None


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


def _picks(index: Any, array: Array) -> Array | None:
    """A mask or positions along the first axes, which pick few elements."""
    if (picks := at_hand(index)) is None or not (picks.ndim and array.ndim):
        return None
    if picks.dtype == BOOL:
        return picks if array.size < LARGE else None
    is_few = picks.size * math.prod(array.shape[1:]) < LARGE and picks.ndim + array.ndim <= MAX_RANK
    return picks if picks.dtype == INT64 and is_few else None


def get_item(eager: EagerTracer, x: Tensor, index: Any) -> Tensor | None:
    if (array := at_hand(x)) is None:
        return None
    if (items := _plain_items(index, array.shape)) is not None:
        op = Subscript(items=items)
        return x.seen_through(op, eager.view_of(x.value, op, array[items]))
    if (picks := _picks(index, array)) is None:
        return None
    try:
        picked = np.ascontiguousarray(array[picks])
    except IndexError:
        return None
    eager.runner.claim(picked.nbytes)
    eager.effort += 1
    return new_array(eager.adopt(picked), x.in_c_order and index.in_c_order)


def _values_for(target: Array, value: Any) -> Any:
    """None unless they need no converting. They share no memory with the target."""
    if (values := at_hand(value)) is None:
        return value if scalars.goes_straight_into(value, target.dtype) else None
    if values.dtype != target.dtype or values.size >= LARGE:
        return None
    return values.copy() if np.may_share_memory(values, target) else values


def set_item(eager: EagerTracer, x: Tensor, index: Any, value: Any) -> bool:
    """Only for an array that has a buffer of its own already."""
    if x.locked or not x.cell.owns_buffer or (array := at_hand(x)) is None:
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
