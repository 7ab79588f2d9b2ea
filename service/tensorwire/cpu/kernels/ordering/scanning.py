"""Keeps the best few floats of each row, in one pass over it."""

import numpy as np
from numba import float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    lane_count,
    load,
    load_first,
    mask_bits,
    splat,
    start_of,
    trailing_zeros,
)


@inlined
def _lower_bound(row: Pointer, length: int, k: int, sign: float) -> float:
    """The worst of the last `k`. Without it, every element of a rising row would be taken in."""
    bound = np.inf
    for position in range(length - k, length):
        score = row[position] * sign
        if score != score:
            return -np.inf
        bound = score if score < bound else bound
    return bound


@inlined
def _insert(scores: Pointer, places: Pointer, last: int, score: float, position: int) -> None:
    """Put a score in order, behind its equals, in place of the one at `last`."""
    while last and scores[last - 1] < score:
        scores[last], places[last] = scores[last - 1], places[last - 1]
        last -= 1
    scores[last], places[last] = score, position


@inlined
def _scan_row(
    scores: Pointer, places: Pointer, k: int, row: Pointer, length: int, sign: float
) -> int:
    """Keep the best `k` numbers times `sign`. Returns how many there were, since NaN is none."""
    lanes, signs, nans = lane_count(row), splat(sign, row), splat(np.nan, row)
    bound, worst, kept = splat(_lower_bound(row, length, k, sign), row), nans, 0
    for first in range(0, length, lanes):
        at, rest = row + first, length - first
        vector = (load(at) if rest >= lanes else load_first(at, rest, nans)) * signs
        hopeful = mask_bits(vector >= bound) & ~mask_bits(vector <= worst)
        while hopeful:
            lane = trailing_zeros(hopeful)
            _insert(scores, places, kept if kept < k else k - 1, at[lane] * sign, first + lane)
            kept += 1
            if kept >= k:
                worst = splat(scores[k - 1], row)
            hopeful &= (hopeful - 1) & ~mask_bits(vector <= worst)
    return kept


@kernel(*[(writes(kind, 2), writes(int64, 2), reads(kind, 2), kind) for kind in (float32, float64)])
def scan_rows(values: Array, indices: Array, x: Array, sign: float) -> None:
    """`sign` is 1 for the largest and -1 for the smallest. NaN fills any places that are left."""
    length, k = x.shape[1], indices.shape[1]
    for number in range(len(x)):
        row = start_of(x) + number * length
        scores, places = start_of(values) + number * k, start_of(indices) + number * k
        kept, position = _scan_row(scores, places, k, row, length, sign), 0
        while kept < k:
            places[kept] = position
            kept += row[position] != row[position]
            position += 1
        for rank in range(k):
            scores[rank] = row[places[rank]]
