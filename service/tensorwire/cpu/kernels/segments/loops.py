"""The inner loops of the segment ops. Ids reach them only after they have been checked."""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import c_function, helper, inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    Vector,
    first_lane,
    lane_count,
    load,
    load_as,
    load_first,
    mask_bits,
    pointer_at,
    prefetch,
    rotate,
    select,
    splat,
    start_of,
    store,
    store_first,
    trailing_zeros,
)
from tensorwire.cpu.parallel.records import reader_of, record_of, words_at

SUM, MIN, MAX = range(3)
# How far ahead the loops prefetch.
_AHEAD_VALUES = 1024
_AHEAD_IDS = 16
_AHEAD_COLUMNS, _TOTALS_IN_A_LINE = 64, 8
# Sorted rows are folded in registers, so many elements of them at a time.
_VALUES_TOGETHER = 512
# More totals than this have mostly left the cache.
_NEAR_TOTALS = 1 << 16
# Only their dtypes count.
_SINGLES, _DOUBLES, _INTEGERS = np.zeros(1, "f4"), np.zeros(1, "f8"), np.zeros(1, "i8")
# The dtypes of terms. Totals are float64 or int64.
TERM_DTYPES = _SINGLES.dtype, _DOUBLES.dtype, _INTEGERS.dtype


class Survey(NamedTuple):
    """The frame of `survey`. From `ids` on, the fields are addresses."""

    length: int
    ids: int
    changes: int
    # For each piece: its lowest id, its highest, and whether any is below the one before.
    findings: int


class SortedRows(NamedTuple):
    """The frame of `fold_sorted`. Pitches count elements. From `x` on, the fields are addresses."""

    mode: int
    # Its position in `TERM_DTYPES`.
    kind: int
    rows: int
    width: int
    pitch: int
    to_pitch: int
    x: int
    ids: int
    changes: int
    totals: int
    # A row for each block's first run, which the block before may share.
    heads: int


_survey_at, _rows_at = reader_of(record_of(Survey)), reader_of(record_of(SortedRows))


@c_function
def survey(frame_address: int, piece: int, step: int, _scratch: int, _is_first: int) -> int:
    """Read `step` ids, a multiple of 64. If they are in order, mark each change with a bit."""
    frame = _survey_at(frame_address, 0)
    at, changes = words_at(frame.ids), words_at(frame.changes)
    lanes, start, stop = lane_count(at), piece * step, min(frame.length, (piece + 1) * step)
    low = high = at[start]
    descends = False
    for first in range(start, stop, 64):
        changed, last = 0, min(first + 64, stop) - 1
        is_whole_word = first + 64 <= stop
        in_order = first > 0 and is_whole_word and not descends
        if in_order:
            descents = load(at + first) < load(at + (first - 1))
            for offset in range(0, 64, lanes):
                prefetch(at + (first + offset + _AHEAD_VALUES))
                these, before = load(at + (first + offset)), load(at + (first + offset - 1))
                changed |= mask_bits(these > before) << offset
                descents = descents | (these < before)
            in_order = not mask_bits(descents)
        if in_order:
            low, high = min(low, at[first]), max(high, at[last])
        else:
            for row in range(max(first, 1), 0 if descends else last + 1):
                changed |= (at[row] != at[row - 1]) << (row - first)
                descends |= at[row] < at[row - 1]
            for row in range(first, last + 1):
                low, high = min(low, at[row]), max(high, at[row])
        changes[first >> 6] = changed
    found = words_at(frame.findings) + 3 * piece
    found[0], found[1], found[2] = low, high, descends
    return 0


@inlined
def _combine(mode: int, first: Vector, second: Vector) -> Vector:
    if mode == SUM:
        return first + second
    wins = second < first if mode == MIN else second > first
    return select(wins | (second != second), second, first)


@inlined
def _end_of_run(
    ids: Pointer, changes: Pointer, rows: int, word: int, pending: int
) -> tuple[int, int, int]:
    """`pending` has the unread bits of `changes[word]`. Returns the end, and those two anew."""
    while not pending and (word + 1) * 64 < rows:
        word += 1
        pending = changes[word]
        ahead = min(word + _AHEAD_IDS, (rows - 1) >> 6)
        prefetch(ids + (ahead * 64 + trailing_zeros(changes[ahead])))
    return min(rows, word * 64 + trailing_zeros(pending)), word, pending & (pending - 1)


@inlined
def _fold_run(mode: int, target: Pointer, source: Pointer, count: int) -> None:
    """Single values of one segment, with the lanes along them."""
    lanes, rest = lane_count(target), splat(0 if mode == SUM else source[0], target)
    even, odd = load_first(target, 1, rest), rest
    while count > 2 * lanes:
        prefetch(source + _AHEAD_VALUES)
        prefetch(source + (_AHEAD_VALUES + lanes))
        even = _combine(mode, even, load_as(source, target))
        odd = _combine(mode, odd, load_as(source + lanes, target))
        source, count = source + 2 * lanes, count - 2 * lanes
    prefetch(source + _AHEAD_VALUES)
    even = _combine(mode, even, load_first(source, count, rest))
    odd = _combine(mode, odd, load_first(source + lanes, count - lanes, rest))
    even = _combine(mode, even, odd)
    if lanes == 8:
        even = _combine(mode, even, rotate(even, 4))
    even = _combine(mode, even, rotate(even, 2))
    target[0] = first_lane(_combine(mode, even, rotate(even, 1)))


@inlined
def _fold_row(mode: int, target: Pointer, source: Pointer, width: int) -> None:
    lanes, column = lane_count(target), 0
    while column + lanes <= width:
        total = _combine(mode, load(target + column), load_as(source + column, target))
        store(target + column, total)
        column += lanes
    while column < width:
        if mode == SUM:
            target[column] += source[column]
        else:
            pair = splat(target[column], target), splat(source[column], target)
            target[column] = first_lane(_combine(mode, pair[0], pair[1]))
        column += 1


@inlined
def _fold_rows(
    mode: int, target: Pointer, source: Pointer, rows: int, width: int, pitch: int, ahead: int
) -> None:
    """Rows of one segment, two vectors of columns at a time, and then the columns that are left.

    What lies `ahead` is prefetched in the order of its addresses, which is much the fastest.
    """
    lanes, column, zero = lane_count(target), 0, splat(0, target)
    soon = source + ahead
    while column + 2 * lanes <= width:
        low, high = load(target + column), load(target + (column + lanes))
        for row in range(rows):
            values = source + (row * pitch + column)
            prefetch(soon)
            prefetch(soon + lanes)
            soon = soon + 2 * lanes
            low = _combine(mode, low, load_as(values, target))
            high = _combine(mode, high, load_as(values + lanes, target))
        store(target + column, low)
        store(target + (column + lanes), high)
        column += 2 * lanes
    while column < width:
        total = load_first(target + column, width - column, zero)
        for row in range(rows):
            values = source + (row * pitch + column)
            prefetch(soon)
            soon = soon + min(lanes, width - column)
            total = _combine(mode, total, load_first(values, width - column, zero))
        store_first(target + column, width - column, total)
        column += lanes


@helper
def _fold_block(frame: SortedRows, block: int, step: int, x_like: Array, like: Array) -> None:
    mode, width, pitch, first = frame.mode, frame.width, frame.pitch, block * step
    x, totals = pointer_at(frame.x, x_like) + first * pitch, pointer_at(frame.totals, like)
    ids, changes = words_at(frame.ids) + first, words_at(frame.changes) + first // 64
    rows = min(step, frame.rows - first)
    target = pointer_at(frame.heads, like) + block * frame.to_pitch
    together, ahead = max(1, _VALUES_TOGETHER // width), (_AHEAD_VALUES // width + 1) * pitch
    row, word, pending = 0, 0, changes[0] & ~1
    while True:
        end, word, pending = _end_of_run(ids, changes, rows, word, pending)
        if width == 1:
            _fold_run(mode, target, x + row, end - row)
            row = end
        while row < end:
            count = min(together, end - row)
            _fold_rows(mode, target, x + row * pitch, count, width, pitch, ahead)
            row += count
        if end == rows:
            return
        target = totals + ids[end] * frame.to_pitch


@c_function
def fold_sorted(frame_address: int, block: int, step: int, _scratch: int, _is_first: int) -> int:
    """A block is `step` rows, a multiple of 64."""
    frame = _rows_at(frame_address, 0)
    if frame.kind == 0:
        _fold_block(frame, block, step, _SINGLES, _DOUBLES)
    elif frame.kind == 1:
        _fold_block(frame, block, step, _DOUBLES, _DOUBLES)
    else:
        _fold_block(frame, block, step, _INTEGERS, _INTEGERS)
    return 0


_PAIRS = ((float32, float64), (float64, float64), (int64, int64))


@kernel(*[(int64, reads(x, 2, "A"), reads(int64), writes(t, 2, "A"), int64) for x, t in _PAIRS])
def scatter(mode: int, x: Array, ids: Array, totals: Array, first_id: int) -> None:
    """Fold each row into `totals[id - first_id]`, in order, skipping ids outside `totals`."""
    rows, width = x.shape
    pitch, to_pitch = x.strides[0] // x.itemsize, totals.strides[0] // totals.itemsize
    source, at, base = start_of(x), start_of(ids), start_of(totals) + -first_id * to_pitch
    last_id = first_id + len(totals) - 1
    if width == 1 and mode == SUM:
        for row in range(rows):
            prefetch(base + at[min(row + 2 * _AHEAD_IDS, rows - 1)] * to_pitch)
            if first_id <= at[row] <= last_id:
                base[at[row] * to_pitch] += source[row * pitch]
        return
    far = len(totals) * width > _NEAR_TOTALS
    for row in range(rows):
        if far and row + _AHEAD_IDS < rows and first_id <= at[row + _AHEAD_IDS] <= last_id:
            soon = base + at[row + _AHEAD_IDS] * to_pitch
            for column in range(0, min(width, _AHEAD_COLUMNS), _TOTALS_IN_A_LINE):
                prefetch(soon + column)
        if first_id <= at[row] <= last_id:
            _fold_row(mode, base + at[row] * to_pitch, source + row * pitch, width)
