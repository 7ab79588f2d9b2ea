"""The inner loops of the segment ops. Ids reach them only after they have been checked."""

from numba import float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    Vector,
    first_lane,
    lane_count,
    load,
    load_as,
    load_first,
    mask_bits,
    prefetch,
    rotate,
    select,
    splat,
    start_of,
    store,
    store_first,
    trailing_zeros,
)

SUM, MIN, MAX = range(3)
# How far ahead the loops prefetch.
_AHEAD_VALUES = 1024
_AHEAD_IDS = 16
_AHEAD_COLUMNS, _TOTALS_IN_A_LINE = 64, 8
# Sorted rows are folded in registers, so many elements of them at a time.
_BLOCK_VALUES = 512
# More totals than this have mostly left the cache.
_NEAR_TOTALS = 1 << 16


@kernel((reads(int64), writes(int64), int64, int64))
def survey(ids: Array, changes: Array, start: int, stop: int) -> tuple[int, int, bool]:
    """The lowest and highest of `ids[start:stop]`, and whether any is below the one before.

    If none is, sets a bit of `changes` for each id that differs. 64 must divide `start`.
    """
    lanes, at = lane_count(ids), start_of(ids)
    low = high = ids[start]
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
    return low, high, descends


@inlined
def _combine(mode: int, first: Vector, second: Vector) -> Vector:
    if mode == SUM:
        return first + second
    wins = second < first if mode == MIN else second > first
    return select(wins | (second != second), second, first)


@inlined
def _end_of_run(
    ids: Array, changes: Array, rows: int, word: int, pending: int
) -> tuple[int, int, int]:
    """`pending` has the unread bits of `changes[word]`. Returns the end, and those two anew."""
    while not pending and (word + 1) * 64 < rows:
        word += 1
        pending = changes[word]
        ahead = min(word + _AHEAD_IDS, (rows - 1) >> 6)
        prefetch(start_of(ids) + (ahead * 64 + trailing_zeros(changes[ahead])))
    return min(rows, word * 64 + trailing_zeros(pending)), word, pending & (pending - 1)


_PAIRS = ((float32, float64), (float64, float64), (int64, int64))


@kernel(*[(int64, reads(x), reads(int64), reads(int64), writes(t), writes(t)) for x, t in _PAIRS])
def fold_runs(mode: int, x: Array, ids: Array, changes: Array, totals: Array, head: Array) -> None:
    """Fold single values with sorted ids into `totals`, with the lanes along each run. The first
    run, which the values before may share, goes into `head`."""
    lanes, target = lane_count(totals), start_of(head)
    row, word, pending = 0, 0, changes[0] & ~1
    while True:
        end, word, pending = _end_of_run(ids, changes, x.size, word, pending)
        source, count = start_of(x) + row, end - row
        rest = splat(0 if mode == SUM else source[0], totals)
        even, odd = load_first(target, 1, rest), rest
        while count > 2 * lanes:
            prefetch(source + _AHEAD_VALUES)
            prefetch(source + (_AHEAD_VALUES + lanes))
            even = _combine(mode, even, load_as(source, totals))
            odd = _combine(mode, odd, load_as(source + lanes, totals))
            source, count = source + 2 * lanes, count - 2 * lanes
        prefetch(source + _AHEAD_VALUES)
        even = _combine(mode, even, load_first(source, count, rest))
        odd = _combine(mode, odd, load_first(source + lanes, count - lanes, rest))
        even = _combine(mode, even, odd)
        if lanes == 8:
            even = _combine(mode, even, rotate(even, 4))
        even = _combine(mode, even, rotate(even, 2))
        target[0] = first_lane(_combine(mode, even, rotate(even, 1)))
        if end == x.size:
            return
        row, target = end, start_of(totals) + ids[end]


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
def _fold_block(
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


@kernel(
    *[
        (int64, reads(x, 2, "A"), reads(int64), reads(int64), writes(t, 2, "A"), writes(t, 1, "A"))
        for x, t in _PAIRS
    ]
)
def fold_rows(mode: int, x: Array, ids: Array, changes: Array, totals: Array, head: Array) -> None:
    """Fold rows with sorted ids into `totals`, but the first run into `head`."""
    rows, width = x.shape
    pitch, to_pitch = x.strides[0] // x.itemsize, totals.strides[0] // totals.itemsize
    step, ahead = max(1, _BLOCK_VALUES // width), (_AHEAD_VALUES // width + 1) * pitch
    row, word, pending, target = 0, 0, changes[0] & ~1, start_of(head)
    while True:
        end, word, pending = _end_of_run(ids, changes, rows, word, pending)
        while row < end:
            source, count = start_of(x) + row * pitch, min(step, end - row)
            _fold_block(mode, target, source, count, width, pitch, ahead)
            row += count
        if end == rows:
            return
        target = start_of(totals) + ids[end] * to_pitch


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
