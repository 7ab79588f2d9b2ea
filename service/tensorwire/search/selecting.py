"""Selects from the candidates' scores, with the results that a selection from all would give."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.ordering.keys import native
from tensorwire.cpu.lowering import lower
from tensorwire.ir.op import Primitive
from tensorwire.ir.tracer import infer_all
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


def bars_of(selection: Selection, scores: Array, picked: Array | None) -> Array:
    """For each query, what `k` of the scores reach, as the formula has it: the largest is best."""
    by_query = scores.swapaxes(selection.axis, -1).reshape(-1, scores.shape[selection.axis])
    ranked: Array = np.fmax(by_query.astype(FLOAT64) * (1 if selection.largest else -1), -np.inf)
    if picked is not None:
        ranked[:, ~picked] = -np.inf
    ranked.partition(-selection.k)
    return ranked[:, -selection.k]


@functools.lru_cache(512)
def _lowered(op: Primitive, *specs: TensorSpec) -> tuple[Kernel, Sequence[TensorSpec]]:
    """The number of candidates varies, but not by much."""
    return lower(op, specs), infer_all(op, specs)


def _apply(job: Job, op: Primitive, *arrays: Array) -> list[Array]:
    kernel, result_specs = _lowered(op, *[TensorSpec(each.dtype, each.shape) for each in arrays])
    results = [np.empty(shape, dtype) for dtype, shape in result_specs]
    kernel.fill(job, *results, *map(np.ascontiguousarray, arrays))
    return results


def select(
    job: Job, selection: Selection, length: int, rows: Array, scores: Array, picked: Array | None
) -> list[Array]:
    """`rows` are in order, so ties fall as they would among all `length` rows."""
    op, axis, k, largest = selection
    if isinstance(op, Locating):
        # NumPy's rules are the op's, whose chain would be planned again for each number of rows.
        locate = np.argmax if largest else np.argmin
        return [np.array(rows[locate(native(scores), axis, keepdims=op.keepdims)], order="C")]
    if isinstance(op, Argsort):
        ranks = np.arange(k) if largest == op.descending else np.arange(-k, 0)
        return [spread(rows[_apply(job, op, scores)[0].take(ranks, axis)], ranks, axis, length)]
    values, best = _apply(job, op, scores) if picked is None else _apply(job, op, scores, picked)
    return [values, rows.take(best)]
