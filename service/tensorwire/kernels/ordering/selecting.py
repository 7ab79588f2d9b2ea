"""Finds the best few elements of each row.

Where they are few for the row's length, one pass compares whole vectors with the worst that is
kept so far, and seldom finds a better one. Otherwise the row is sorted.
"""

import numpy as np
from numba import float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.kernels.copy.gathering import pick_along_axis
from tensorwire.kernels.jit.compiler import inlined, kernel, reads, writes
from tensorwire.kernels.jit.simd import (
    Pointer,
    lane_count,
    load,
    load_first,
    mask_bits,
    splat,
    start_of,
    trailing_zeros,
)
from tensorwire.kernels.ordering.permutations import order_block
from tensorwire.kernels.ordering.rows import split_blocks

# For each element of a long row: its position, and copies of the pieces' best.
LONG_ROW_BYTES = 16
# A longer row is scanned in pieces, whose best are then compared.
_PIECE = 1 << 19


@inlined
def _lower_bound(row: Pointer, length: int, k: int, sign: float) -> float:
    """The worst of the last `k`. Without it, every element of a rising row would be taken in."""
    bound = np.inf
    for position in range(length - k, length):
        score = row[position] * sign
        bound = min(bound, score) if score == score else -np.inf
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
        rest = length - first
        vector = (
            load(row + first) if rest >= lanes else load_first(row + first, rest, nans)
        ) * signs
        hopeful = mask_bits(vector >= bound) & ~mask_bits(vector <= worst)
        while hopeful:
            position = first + trailing_zeros(hopeful)
            _insert(scores, places, min(kept, k - 1), row[position] * sign, position)
            kept += 1
            if kept >= k:
                worst = splat(scores[k - 1], row)
            hopeful &= (hopeful - 1) & ~mask_bits(vector <= worst)
    return kept


@kernel(*[(writes(kind, 2), writes(int64, 2), reads(kind, 2), kind) for kind in (float32, float64)])
def scan_rows(values: Array, indices: Array, x: Array, sign: float) -> None:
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


def _scan_pays(length: int, k: int) -> bool:
    return k * k <= 2 * min(length, _PIECE)


def _as_floats(x: Array) -> Array | None:
    """The same numbers in a dtype that can be scanned, if there is one."""
    if is_float(x.dtype) or x.itemsize < 4:
        return x.astype(FLOAT64 if x.itemsize == 8 else FLOAT32, copy=False)
    return x.astype(FLOAT64) if x.itemsize == 4 or -(2**53) <= x.min() <= x.max() <= 2**53 else None


def _select(largest: bool, job: Job, values: Array, indices: Array, x: Array) -> None:
    k = indices.shape[1]
    floats = _as_floats(x) if _scan_pays(x.shape[1], k) else None
    if floats is None:
        order = np.empty(x.shape, INT64)
        order_block(job, order, x, largest)
        indices[...] = order[:, :k]
    else:
        scores = values if floats is x else np.empty(values.shape, floats.dtype)
        scan_rows(scores, indices, floats, floats.dtype.type(1 if largest else -1))
    if floats is not x:
        pick_along_axis(1, job, values, x, indices)


def _select_in_pieces(largest: bool, job: Job, values: Array, indices: Array, x: Array) -> None:
    """For one long row. Equal candidates stay in the order of their positions."""
    length, k = x.shape[1], indices.shape[1]
    count = -(-length // _PIECE)
    best, places = np.empty((count, k), x.dtype), np.empty((count, k), INT64)

    def task(number: int) -> None:
        start, stop = length * number // count, length * (number + 1) // count
        _select(largest, job, best[number, None], places[number, None], x[:, start:stop])
        places[number] += start

    job.split(count, task)
    _select(largest, job, values, indices, best.reshape(1, -1))
    indices[...] = places.reshape(-1)[indices]


def top_k(largest: bool, job: Job, values: Array, indices: Array, x: Array) -> None:
    in_pieces = x.shape[1] > _PIECE and 16 * indices.shape[1] <= TILE_ELEMENTS
    select = _select_in_pieces if in_pieces else _select
    split_blocks(job, x, lambda rows: select(largest, job, values[rows], indices[rows], x[rows]))
