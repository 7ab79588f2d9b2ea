"""The segment ops: rows of `x` are grouped by an id each, and every group is reduced."""

import functools
import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, convert, first_true
from tensorwire.core.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    NUMBERS,
    UINT64,
    DType,
    is_float,
)
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError
from tensorwire.graph.validation import Int
from tensorwire.kernels.reduce import limbs
from tensorwire.kernels.segments import folding as segments
from tensorwire.kernels.segments.folding import Ids, Terms
from tensorwire.kernels.segments.loops import MAX, MIN, SUM
from tensorwire.ops.base import (
    Input,
    Op,
    Operand,
    Plan,
    example_tensor,
    float_result,
    refuse_overflow,
    shape_mismatch,
)

_BLOCK = 1 << 16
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
    job.split_range(out.size, _BLOCK, lambda start, stop: task(slice(start, stop)))


class _SegmentOp(Op):
    inputs = (
        Input("x", "The rows, of shape `[n, ...]`.", NUMBERS),
        Input("segment_ids", "Each row's segment, `[n]`, in any order.", INTEGERS, indices=True),
    )
    example = {
        "x": example_tensor("float32", [3, 2], [1, 2, 3, 4, 5, 6]),
        "segment_ids": example_tensor("int64", [3], [0, 0, 1]),
    }
    errors: ClassVar[tuple[str, ...]] = ("SHAPE_MISMATCH", "INVALID_SEGMENT_IDS")
    mode: ClassVar[int]

    num_segments: Int | None = Field(
        None, description="The result's length. Left out: the largest id plus one."
    )
    strict: bool = Field(False, description="Demand that each id equals the last or is one more.")

    def plan(self, x: Operand, segment_ids: Operand) -> Plan:
        if not x.shape or segment_ids.shape != x.shape[:1]:
            detail = (
                f"{self.name} needs x of shape [n, ...] and segment_ids of shape [n], one id to a "
                f"row, but they have {list(x.shape)} and {list(segment_ids.shape)}."
            )
            pointer = "/segment_ids" if x.shape else "/x"
            raise shape_mismatch(detail, pointer, expected=x.shape[:1], got=segment_ids.shape)
        rows, width = x.shape[0], math.prod(x.shape[1:])
        if rows >= limbs.MAX_TERMS:
            detail = f"{self.name} takes fewer than {limbs.MAX_TERMS} rows; split the request."
            raise TensorwireError("LIMIT_EXCEEDED", detail, "/x")
        surveyed, count = None, self.num_segments
        survey_bytes = segments.survey_bytes(rows, segment_ids.dtype)
        if count is None and segment_ids.load:
            given = segment_ids.load()
            segment_ids.job.reserve(survey_bytes)
            surveyed, survey_bytes = self._checked(segment_ids.job, given), 0
            count = surveyed.highest + 1
        if count is None or count < 0:
            detail = "must be 0 or more" if count else "is needed when the ids are not yet at hand"
            raise TensorwireError("INVALID_REQUEST", f"num_segments {detail}.", "/num_segments")
        once, per_task = segments.scratch_bytes(
            rows, width, count, _terms(x.dtype, self.mode).parts
        )
        counts = 0 if self.name == "segment_sum" else segments.scratch_bytes(rows, 1, count, 1)[0]
        return Plan(
            self._result_dtype(x.dtype),
            (count, *x.shape[1:]),
            functools.partial(self._fill, surveyed),
            check_if_empty=lambda job, _, ids: surveyed or self._checked(job, ids),
            scratch_bytes=survey_bytes + once + counts,
            task_bytes=per_task,
            tasks=max(rows, count) * width // _BLOCK + 1,
        )

    def _result_dtype(self, dtype: DType) -> DType:
        return dtype

    def _checked(self, job: Job, given: Array) -> Ids:
        ids = segments.survey(job, given)
        limit = 2**63 if self.num_segments is None else self.num_segments
        if ids.lowest >= 0 and ids.highest < limit and not self.strict:
            return ids

        def find_fault(start: int, stop: int) -> None:
            these = ids.values[start:stop]
            steps = np.diff(these, prepend=ids.values[max(start - 1, 0)])
            faults = (these < 0) | (these >= limit) | (self.strict & ((steps < 0) | (steps > 1)))
            if faults.any():
                raise self._id_error(given, start + int(np.argmax(faults)), limit)

        job.split_range(given.size, 1 << 13, find_fault)
        return ids

    def _id_error(self, ids: Array, position: int, limit: int) -> TensorwireError:
        value = int(ids[position])
        if value < 0:
            rule = "ids must be 0 or more"
        elif value >= limit:
            rule = f"ids must be under num_segments, {limit}"
        else:
            rule = (
                f"with strict, each must equal the one before, {ids[position - 1]}, or be one more"
            )
        detail = f"segment_ids[{position}] is {value}, but {rule}."
        context = {"position": position, "got": value}
        return TensorwireError("INVALID_SEGMENT_IDS", detail, "/segment_ids", context)

    def _fill(self, surveyed: Ids | None, job: Job, out: Array, x: Array, given: Array) -> None:
        rows = x.reshape(len(x), out[0].size)
        self._reduce(job, out, rows, surveyed or self._checked(job, given))

    def _reduce(self, job: Job, out: Array, x: Array, ids: Ids) -> None:
        raise NotImplementedError


def _row_counts(job: Job, out: Array, ids: Ids) -> Callable[[slice], Array]:
    """A function from a block of `out`'s elements to the number of rows in their segments."""
    ones = np.broadcast_to(np.int64(1), (ids.values.size, 1))
    counts = segments.fold(job, SUM, ones, ids, len(out), Terms(INT64, np.array)).reshape(-1)
    return lambda block: counts[np.arange(block.start, block.stop) // out[0].size]


def _add_up(
    job: Job, out: Array, x: Array, ids: Ids, counts: Callable[[slice], Array] | None
) -> None:
    """Write each segment's sum, or its mean if `counts` is given."""
    flat, terms = out.reshape(-1), _terms(x.dtype, SUM)
    totals: Array = segments.fold(job, SUM, x, ids, len(out), terms).reshape(flat.size, terms.parts)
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
    totals = segments.fold(job, SUM, x, ids, len(out), scaled).reshape(-1)

    def repair(block: slice) -> None:
        redone = totals[block] / (np.maximum(counts(block), 1) if counts else 1) * limbs.HEADROOM
        np.copyto(flat[block], redone, where=~np.isfinite(flat[block]))
        lost = np.isinf(flat[block]) & np.isfinite(totals[block])
        refuse(first_true(lost), block)

    _each_block(job, out, repair)


class SegmentSum(_SegmentOp):
    """Add up the rows that share a segment id.

    Ids may be in any order and leave gaps; an empty segment is 0. The result has the dtype of `x`.
    Floats accumulate in `float64`, and NaN and infinity propagate. Integer sums are exact. A sum of
    finite values that does not fit the dtype is refused.
    """

    name = "segment_sum"
    mode = SUM
    errors = (*_SegmentOp.errors, "NUMERIC_OVERFLOW")

    def _reduce(self, job: Job, out: Array, x: Array, ids: Ids) -> None:
        _add_up(job, out, x, ids, None)


class SegmentMean(_SegmentOp):
    """Average the rows that share a segment id.

    Ids are as in `segment_sum`, and an empty segment is 0. Integers give `float64`.
    """

    name = "segment_mean"
    mode = SUM

    def _result_dtype(self, dtype: DType) -> DType:
        return float_result(dtype)

    def _reduce(self, job: Job, out: Array, x: Array, ids: Ids) -> None:
        _add_up(job, out, x, ids, _row_counts(job, out, ids))


class _SegmentExtreme(_SegmentOp):
    def _reduce(self, job: Job, out: Array, x: Array, ids: Ids) -> None:
        flat, counts = out.reshape(-1), _row_counts(job, out, ids)
        extremes = segments.fold(job, self.mode, x, ids, len(out), _terms(x.dtype, self.mode))

        def finish(block: slice) -> None:
            values = extremes.reshape(-1)[block]
            values = values ^ _SIGN_BIT if x.dtype == UINT64 else values
            flat[block] = np.where(counts(block) > 0, values, 0)

        _each_block(job, out, finish)


class SegmentMin(_SegmentExtreme):
    """Take the least of the rows that share a segment id, element by element.

    Ids are as in `segment_sum`, an empty segment is 0, and NaN propagates.
    """

    name = "segment_min"
    mode = MIN


class SegmentMax(_SegmentExtreme):
    """Take the greatest of the rows that share a segment id, element by element.

    Ids are as in `segment_sum`, an empty segment is 0, and NaN propagates.
    """

    name = "segment_max"
    mode = MAX
