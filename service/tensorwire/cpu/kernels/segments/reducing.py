"""From the totals that folding gives to each segment op's result, in any dtype."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, convert, first_true
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_float
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.reduce import limbs
from tensorwire.cpu.kernels.segments import folding
from tensorwire.cpu.kernels.segments.folding import Ids, Rows, Terms
from tensorwire.cpu.kernels.segments.ids import checked_ids
from tensorwire.cpu.kernels.segments.loops import MAX, MIN, SUM
from tensorwire.cpu.kernels.streams import Stream, StreamedRows

Fold: TypeAlias = Literal["sum", "mean", "min", "max"]

_MODES = {"sum": SUM, "mean": SUM, "min": MIN, "max": MAX}
_BLOCK = 1 << 16
# Fewer results are finished before another thread would be of use.
_LEAST_SHARED = 4 * _BLOCK
_SIGN_BIT = np.int64(-(2**63))


def _halves(values: Array) -> Array:
    return np.stack(limbs.split(values), axis=-1).reshape(len(values), -1)


def _terms(dtype: DType, mode: int) -> Terms:
    if dtype in (FLOAT32, FLOAT64):
        return Terms(FLOAT64)
    if is_float(dtype):
        return Terms(FLOAT64, lambda values: values.astype(FLOAT32))
    if dtype.itemsize == 8 and mode == SUM:
        return Terms(INT64, _halves, parts=2)
    if dtype == UINT64:
        return Terms(INT64, lambda values: values.view(INT64) ^ _SIGN_BIT)
    return Terms(INT64, lambda values: values.astype(INT64, copy=False))


def _each_block(job: Job, out: Array, task: Callable[[slice], object]) -> None:
    sharer = job if out.size > _LEAST_SHARED else Job()
    sharer.split_range(out.size, _BLOCK, lambda start, stop: task(slice(start, stop)))


def _row_counts(job: Job, out: Array, ids: Ids) -> Callable[[slice], Array]:
    """A function from a block of `out`'s elements to the number of rows in their segments."""
    ones = np.broadcast_to(np.int64(1), (ids.values.size, 1))
    counts = folding.fold(job, SUM, ones, ids, len(out), Terms(INT64, np.array)).reshape(-1)
    return lambda block: counts[np.arange(block.start, block.stop) // out[0].size]


def _add_up(
    job: Job, out: Array, x: Rows, ids: Ids, counts: Callable[[slice], Array] | None
) -> None:
    """Write each segment's sum, or its mean if `counts` is given."""
    flat, terms = out.reshape(-1), _terms(x.dtype, SUM)
    totals: Array = folding.fold(job, SUM, x, ids, len(out), terms).reshape(flat.size, terms.parts)
    non_finite: list[slice] = []

    def refuse(position: int | None, block: slice) -> None:
        refuse_overflow(None if position is None else block.start + position, out)

    def finish(block: slice) -> None:
        sums = totals[block, 0]
        if counts:
            sums = limbs.to_float(sums, totals[block, 1]) if terms.parts == 2 else sums
            assign(flat[block], sums / np.maximum(counts(block), 1))
        elif terms.parts == 2:
            flat[block], lost = limbs.join(sums, totals[block, 1], out.dtype)
            refuse(first_true(lost), block)
        else:
            refuse(convert(flat[block], sums), block)
        if x.dtype == FLOAT64 and not np.isfinite(sums).all():
            non_finite.append(block)

    _each_block(job, out, finish)
    if not non_finite:
        return
    # Either the input was not finite, or a running total overflowed. Smaller terms tell which.
    totals = np.empty(0)
    scaled = Terms(FLOAT64, lambda values: values / limbs.HEADROOM)
    totals = folding.fold(job, SUM, x, ids, len(out), scaled).reshape(-1)

    def repair(block: slice) -> None:
        redone = totals[block] / (np.maximum(counts(block), 1) if counts else 1) * limbs.HEADROOM
        np.copyto(flat[block], redone, where=~np.isfinite(flat[block]))
        lost = np.isinf(flat[block]) & np.isfinite(totals[block])
        refuse(first_true(lost), block)

    _each_block(job, out, repair)


def _take_extremes(job: Job, mode: int, out: Array, x: Rows, ids: Ids) -> None:
    flat, counts = out.reshape(-1), _row_counts(job, out, ids)
    extremes = folding.fold(job, mode, x, ids, len(out), _terms(x.dtype, mode))

    def finish(block: slice) -> None:
        values = extremes.reshape(-1)[block]
        values = values ^ _SIGN_BIT if x.dtype == UINT64 else values
        flat[block] = np.where(counts(block) > 0, values, 0)

    _each_block(job, out, finish)


def choose_kernel(
    fold: Fold, count: int, strict: bool, x: TensorSpec, ids: TensorSpec, streamed: bool
) -> Kernel:
    """If `streamed`, the kernel takes a `Stream` of the rows."""
    rows, width, dtype, mode = x.shape[0], math.prod(x.shape[1:]), x.dtype, _MODES[fold]

    def fill(job: Job, out: Array, source: Array | Stream, given: Array) -> None:
        ids = checked_ids(job, given, count, strict)
        x = (
            StreamedRows(job, source, (rows, width), dtype)
            if isinstance(source, Stream)
            else source.reshape(rows, width)
        )
        if mode == SUM:
            _add_up(job, out, x, ids, _row_counts(job, out, ids) if fold == "mean" else None)
        else:
            _take_extremes(job, mode, out, x, ids)

    once, per_task = folding.scratch_bytes(rows, width, count, _terms(x.dtype, mode).parts)
    if streamed:
        per_task += min(rows, folding.block_rows(width, False)) * width * dtype.itemsize
    counts = 0 if fold == "sum" else folding.scratch_bytes(rows, 1, count, 1)[0]
    return Kernel(
        fill,
        check_if_empty=lambda job, _, given: checked_ids(job, given, count, strict),
        scratch_bytes=folding.survey_bytes(rows, ids.dtype) + once + counts,
        task_bytes=per_task,
        tasks=max(rows, count) * width // _BLOCK + 1,
    )
