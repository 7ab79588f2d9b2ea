"""Greedy non-maximum suppression: each box in turn is compared with all those kept before it."""

import numpy as np
from numba import float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    lane_count,
    load,
    mask_bits,
    select,
    splat,
    start_of,
)
from tensorwire.errors import TensorwireError, operand

BYTES_PER_BOX = 192
_LANES = VECTOR_BYTES // FLOAT64.itemsize
# Comparisons between two looks at the deadline.
_PAIRS_AT_A_TIME = 1 << 24
_LEFT, _TOP, _RIGHT, _BOTTOM, _AREA = range(5)


@inlined
def _is_suppressed(table: Array, kept: int, box: Array, number: int, threshold: float) -> bool:
    at, step = start_of(table), table.shape[1]
    left, top = splat(box[_LEFT, number], at), splat(box[_TOP, number], at)
    right, bottom = splat(box[_RIGHT, number], at), splat(box[_BOTTOM, number], at)
    for first in range(0, kept, lane_count(at)):
        lefts, tops = load(at + (_LEFT * step + first)), load(at + (_TOP * step + first))
        rights, bottoms = load(at + (_RIGHT * step + first)), load(at + (_BOTTOM * step + first))
        width = select(rights < right, rights, right) - select(lefts > left, lefts, left)
        height = select(bottoms < bottom, bottoms, bottom) - select(tops > top, tops, top)
        meets = (width > 0) & (height > 0)
        if mask_bits(meets):
            shared = width * height
            union = load(at + (_AREA * step + first)) + box[_AREA, number] - shared
            if mask_bits(meets & (shared / union > threshold)):
                return True
    return False


@kernel((writes(int64), writes(float64, 2), int64, reads(float64, 2), int64, int64, float64))
def sift(
    ranks: Array, table: Array, kept: int, boxes: Array, start: int, stop: int, threshold: float
) -> int:
    """Add the boxes that survive to the table, whose unused columns are 0. Returns its length."""
    for number in range(start, stop):
        if not _is_suppressed(table, kept, boxes, number, threshold):
            for field in range(len(boxes)):
                table[field, kept] = boxes[field, number]
            ranks[kept] = number
            kept += 1
    return kept


def _as_columns(boxes: Array) -> Array:
    corners = boxes.T.astype(FLOAT64, order="C")
    largest = np.abs(corners).max()
    if not np.isfinite(largest):
        detail = f"{operand('boxes')} holds NaN or infinity; drop those boxes first."
        raise TensorwireError("NON_FINITE_INPUT", detail, "/boxes")
    # Scaling by a power of two changes no ratio, and keeps areas from overflowing or vanishing.
    corners = np.ldexp(corners, 500 - np.frexp(largest)[1])
    low, high = np.minimum(corners[:2], corners[2:]), np.maximum(corners[:2], corners[2:])
    return np.vstack((low, high, (high - low).prod(axis=0)))


def suppress(threshold: float, job: Job, ranks: Array, count: Array, boxes: Array) -> None:
    """For boxes that come best first: the positions of those that are kept, then zeros."""
    ranks[...] = 0
    start = kept = 0
    if len(boxes):
        columns = _as_columns(boxes)
        table = np.zeros((len(columns), len(boxes) + _LANES))
    while start < len(boxes):
        job.check()
        stop = min(len(boxes), start + 1 + _PAIRS_AT_A_TIME // (kept + 4096))
        kept, start = sift(ranks, table, kept, columns, start, stop, threshold), stop
    count[...] = kept
