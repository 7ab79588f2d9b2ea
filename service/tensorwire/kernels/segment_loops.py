"""The inner loops of the segment ops. Ids reach them only after they have been checked."""

from numba import float32, float64, int64

from tensorwire.kernels.compiler import inlined, kernel, reads, writes
from tensorwire.kernels.simd import (
    Vector,
    first_lane,
    lane_count,
    load,
    load_as,
    load_first,
    mask_bits,
    on_stack,
    rotate,
    select,
    splat,
    start_of,
    store,
    store_first,
    trailing_zeros,
)
from tensorwire.tensor import Array

SUM, MIN, MAX = range(3)


@kernel((reads(int64), writes(int64), int64, int64))
def survey(ids: Array, changes: Array, start: int, stop: int) -> tuple[int, int, bool]:
    """The lowest and highest of `ids[start:stop]`, and whether any is below the one before.

    Sets a bit of `changes` for each id that differs from the one before. 64 must divide `start`.
    """
    lanes, at = lane_count(ids), start_of(ids)
    low = high = ids[start]
    lows = highs = splat(low, ids)
    descents = 0
    for first in range(start, stop, 64):
        changed = 0
        if 0 < first <= stop - 64:
            for offset in range(0, 64, lanes):
                these, before = load(at + (first + offset)), load(at + (first + offset - 1))
                changed |= mask_bits(these != before) << offset
                descents |= mask_bits(these < before)
                lows, highs = select(these < lows, these, lows), select(these > highs, these, highs)
        else:
            for row in range(max(first, 1), min(first + 64, stop)):
                changed |= (at[row] != at[row - 1]) << (row - first)
                descents |= at[row] < at[row - 1]
                low, high = min(low, at[row]), max(high, at[row])
        changes[first >> 6] = changed
    extremes = on_stack(ids, 16)
    store(extremes, lows)
    store(extremes + lanes, highs)
    for lane in range(lanes):
        low, high = min(low, extremes[lane]), max(high, extremes[lanes + lane])
    return low, high, descents != 0


@inlined
def _combine(mode: int, first: Vector, second: Vector) -> Vector:
    if mode == SUM:
        return first + second
    wins = second < first if mode == MIN else second > first
    return select(wins | (second != second), second, first)


_PAIRS = ((float32, float64), (float64, float64), (int64, int64))


@kernel(
    *[
        (int64, reads(x, 2, "A"), reads(int64), reads(int64), writes(t, 2, "A"), writes(t, 1, "A"))
        for x, t in _PAIRS
    ]
)
def fold_runs(mode: int, x: Array, ids: Array, changes: Array, totals: Array, head: Array) -> None:
    """Fold rows with sorted ids into `totals`. The first run, which the rows before may share,
    goes into `head`."""
    rows, width = x.shape
    lanes, pitch = lane_count(totals), x.strides[0] // x.itemsize
    zero, target = splat(0, totals), start_of(head)
    row, word, pending = 0, 0, changes[0] & ~1
    while True:
        while not pending and (word + 1) * 64 < rows:
            word += 1
            pending = changes[word]
        end = min(rows, word * 64 + trailing_zeros(pending))
        pending &= pending - 1
        if width == 1:
            source, count = start_of(x) + row, end - row
            rest = zero if mode == SUM else splat(source[0], totals)
            even, odd = load_first(target, 1, rest), rest
            while count > 2 * lanes:
                even = _combine(mode, even, load_as(source, totals))
                odd = _combine(mode, odd, load_as(source + lanes, totals))
                source, count = source + 2 * lanes, count - 2 * lanes
            even = _combine(mode, even, load_first(source, count, rest))
            odd = _combine(mode, odd, load_first(source + lanes, count - lanes, rest))
            even = _combine(mode, even, odd)
            if lanes == 8:
                even = _combine(mode, even, rotate(even, 4))
            even = _combine(mode, even, rotate(even, 2))
            target[0] = first_lane(_combine(mode, even, rotate(even, 1)))
        else:
            # A few rows at a time, so that a total stays in a register but reads stay in order.
            for first in range(row, end, 8):
                count = min(8, end - first)
                for column in range(0, width, lanes):
                    source, left = start_of(x) + (first * pitch + column), width - column
                    total = load_first(target + column, left, zero)
                    for step in range(count):
                        total = _combine(mode, total, load_first(source + step * pitch, left, zero))
                    if left >= lanes:
                        store(target + column, total)
                    else:
                        store_first(target + column, left, total)
        if end == rows:
            return
        row = end
        target = start_of(totals) + ids[row] * (totals.strides[0] // totals.itemsize)


@kernel(*[(int64, reads(x, 2, "A"), reads(int64), writes(t, 2, "A"), int64) for x, t in _PAIRS])
def scatter(mode: int, x: Array, ids: Array, totals: Array, first_id: int) -> None:
    """Fold each row into `totals[id - first_id]`, in order, skipping ids outside `totals`."""
    rows, width = x.shape
    lanes, pitch = lane_count(totals), x.strides[0] // x.itemsize
    segments, to_pitch = totals.shape[0], totals.strides[0] // totals.itemsize
    for row in range(rows):
        segment = start_of(ids)[row] - first_id
        if 0 <= segment < segments:
            source, target = start_of(x) + row * pitch, start_of(totals) + segment * to_pitch
            column = 0
            while column + lanes <= width:
                total = _combine(mode, load(target + column), load_as(source + column, totals))
                store(target + column, total)
                column += lanes
            while column < width:
                if mode == SUM:
                    target[column] += source[column]
                else:
                    pair = splat(target[column], totals), splat(source[column], totals)
                    target[column] = first_lane(_combine(mode, pair[0], pair[1]))
                column += 1
