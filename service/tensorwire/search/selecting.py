"""Selects from the candidates' scores, with the results that a selection from all would give."""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.ordering.keys import native
from tensorwire.ir.op import Primitive
from tensorwire.ops.ordering.sorting import Argsort
from tensorwire.ops.reductions.rows import Locating


class Selection(NamedTuple):
    """A `TopK`, an `argmax` or `argmin`, or an `Argsort` of which only one end is read."""

    op: Primitive
    axis: int
    k: int
    largest: bool


def spread(values: Array, places: Array, axis: int, length: int) -> Array:
    """The values at their places along a longer axis, with zeros between."""
    shape = (*values.shape[:axis], length, *values.shape[axis + 1 :])
    whole = np.zeros(shape, values.dtype)
    whole.swapaxes(0, axis)[places] = values.swapaxes(0, axis)
    return whole


def _order(scores: Array, axis: int, descending: bool) -> Array:
    """As the ops have it: equal scores keep their order, and NaN comes last."""
    return (-native(scores) if descending else native(scores)).argsort(axis, stable=True)


def select(
    selection: Selection, length: int, rows: Array, scores: Array, mask: Array | None = None
) -> list[Array]:
    """`rows` are in order, so ties fall as they would among all `length` rows."""
    op, axis, k, largest = selection
    if isinstance(op, Locating):
        locate = np.argmax if largest else np.argmin
        return [np.array(rows[locate(native(scores), axis, keepdims=op.keepdims)], order="C")]
    if isinstance(op, Argsort):
        ranks = np.arange(k) if largest == op.descending else np.arange(-k, 0)
        best = _order(scores, axis, op.descending).take(ranks, axis)
        return [spread(rows[best], ranks, axis, length)]
    if mask is not None:
        rows, scores = rows[mask[rows]], scores.compress(mask[rows], axis)
    best = _order(scores, axis, largest).take(np.arange(k), axis)
    values = scores[best] if scores.ndim == 1 else np.take_along_axis(scores, best, axis)
    return [np.ascontiguousarray(values), rows.take(best)]
