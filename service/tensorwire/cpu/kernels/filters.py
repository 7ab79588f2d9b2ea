"""Correlation with a small window, and recursive filters."""

from typing import NamedTuple

import numpy as np
from numba import boolean, float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.numba.compiler import helper, kernel, reads, writes
from tensorwire.cpu.numba.simd import lane_count, load, splat, start_of, store
from tensorwire.errors import TensorwireError

BORDERS = ("absent", "constant", "edge", "reflect", "symmetric", "wrap")
_ABSENT, _CONSTANT, _EDGE, _REFLECT, _SYMMETRIC, _WRAP = range(len(BORDERS))
# A row of sums stays in the first-level cache.
TILE_ROWS, TILE_COLUMNS = 32, 512
# About a millisecond's worth, in products.
_TASK_PRODUCTS, _RECURSIVE_PRODUCTS = 1 << 21, 1 << 18
_EPSILON = float(np.finfo(float).eps)


class Window(NamedTuple):
    """As `Correlate` has them."""

    top: int
    left: int
    border: int
    value: float
    skips_zeros: bool
    is_symmetric: bool


@helper
def _source(position: int, length: int, border: int) -> int:
    """The position that stands for one which may be outside, or -1 for the constant."""
    if 0 <= position < length:
        return position
    if border == _EDGE:
        return min(max(position, 0), length - 1)
    if border == _WRAP:
        return position % length
    if border == _SYMMETRIC:
        position %= 2 * length
        return min(position, 2 * length - 1 - position)
    if border == _REFLECT:
        period = max(1, 2 * length - 2)
        return min(position % period, period - position % period)
    return -1


@helper
def _load_row(row: Array, line: Array, first: int, border: int, value: float) -> None:
    start = min(max(-first, 0), len(row))
    stop = max(min(len(line) - first, len(row)), start)
    inside, given = row[start:stop], line[first + start :]
    for at in range(len(inside)):
        inside[at] = given[at]
    for outside in range(len(row) - len(inside)):
        at = outside if outside < start else outside + len(inside)
        source = _source(first + at, len(line), border)
        row[at] = value if source < 0 else line[source]


@helper
def _add_all(sums: Array, elements: Array, weights: Array, skips_zeros: bool) -> None:
    """In one pass over the sums. It may go on past their end, to the end of a whole tile's."""
    totals, terms = start_of(sums), start_of(elements)
    lanes = lane_count(totals)
    for first in range(0, len(sums), 4 * lanes):
        at = totals + first
        a, b, c, d = load(at), load(at + lanes), load(at + 2 * lanes), load(at + 3 * lanes)
        for tap in range(len(weights)):
            if not skips_zeros or abs(weights[tap]) > _EPSILON:
                weight, given = splat(weights[tap], totals), terms + (first + tap)
                a, b = a + load(given) * weight, b + load(given + lanes) * weight
                c, d = c + load(given + 2 * lanes) * weight, d + load(given + 3 * lanes) * weight
        store(at, a)
        store(at + lanes, b)
        store(at + 2 * lanes, c)
        store(at + 3 * lanes, d)


@helper
def _add_row(
    sums: Array, elements: Array, weights: Array, first: int, last: int, skips_zeros: bool
) -> None:
    """Only the elements from `first` up to `last` count."""
    if first == 0 and last == len(sums) + len(weights) - 1:
        _add_all(sums, elements, weights, skips_zeros)
        return
    for tap in range(len(weights)):
        low, weight = max(0, first - tap), weights[tap]
        some, given = sums[low : max(0, last - tap)], elements[tap + low :]
        if not skips_zeros or abs(weight) > _EPSILON:
            for at in range(len(some)):
                some[at] += given[at] * weight


@helper
def _sum_pairs(sums: Array, tile: Array, row: int, weights: Array) -> None:
    """From the middle weight, and then from the outermost pair inward, as SciPy sums them."""
    height, width = weights.shape
    middle, weight = tile[row + height // 2][width // 2 :], weights[height // 2, width // 2]
    for at in range(len(sums)):
        sums[at] = middle[at] * weight
    for number in range(weights.size // 2):
        down, across = divmod(number, width)
        first, weight = tile[row + down][across:], weights[down, across]
        second = tile[row + height - 1 - down][width - 1 - across :]
        for at in range(len(sums)):
            sums[at] += (first[at] + second[at]) * weight


@kernel(
    *[
        (
            *(writes(each, 2), reads(each, 2), reads(float64, 2), writes(float64, 2)),
            *(int64, int64, int64, int64, int64, float64, boolean, boolean),
        )
        for each in (float32, float64)
    ]
)
def correlate_tiles(
    out: Array, x: Array, weights: Array, scratch: Array, start: int, stop: int,
    top: int, left: int, border: int, value: float, skips_zeros: bool, is_symmetric: bool,
) -> None:  # fmt: skip
    """Each tile's elements are first gathered in `scratch`, whose last row holds the sums."""
    height, width = weights.shape
    tiles_across = -(-out.shape[1] // TILE_COLUMNS)
    for number in range(start, stop):
        first_row, column = number // tiles_across * TILE_ROWS, number % tiles_across * TILE_COLUMNS
        rows, columns = (
            min(TILE_ROWS, len(out) - first_row),
            min(TILE_COLUMNS, out.shape[1] - column),
        )
        for row in range(rows + height - 1):
            source, part = _source(first_row + row - top, len(x), border), scratch[row]
            if source < 0:
                part[:] = value
            else:
                _load_row(part[: columns + width - 1], x[source], column - left, border, value)
        sums, first, last = scratch[-1][:columns], 0, columns + width - 1
        if border == _ABSENT:
            # Even a 0 beyond the edge would make NaN of an infinite weight.
            first, last = max(first, left - column), min(last, x.shape[1] + left - column)
        for row in range(rows):
            sums[:] = 0
            if is_symmetric:
                _sum_pairs(sums, scratch, row, weights)
            for down in range(0 if is_symmetric else height):
                _add_row(sums, scratch[row + down], weights[down], first, last, skips_zeros)
            line = out[first_row + row][column:]
            for at in range(columns):
                line[at] = sums[at]


def scratch_shape(rows: int, weights: tuple[int, ...]) -> tuple[int, int]:
    return min(rows, TILE_ROWS) + weights[0], TILE_COLUMNS + weights[1] - 1


def tile_count(shape: tuple[int, ...]) -> int:
    return -(-shape[0] // TILE_ROWS) * -(-shape[1] // TILE_COLUMNS)


def correlate(window: Window, job: Job, out: Array, x: Array, weights: Array) -> None:
    def task(start: int, stop: int) -> None:
        scratch = np.zeros(scratch_shape(len(out), weights.shape))
        correlate_tiles(out, x, weights, scratch, start, stop, *window)

    products = min(len(out), TILE_ROWS) * TILE_COLUMNS * (weights.size + 8)
    job.split_range(tile_count(out.shape), max(1, _TASK_PRODUCTS // products), task)


@kernel(
    (
        writes(float64, 2),
        reads(float64, 2),
        reads(float64),
        reads(float64),
        writes(float64),
        int64,
        int64,
    )
)
def filter_rows(
    out: Array, x: Array, b: Array, a: Array, state: Array, start: int, stop: int
) -> None:
    """The transposed direct form II, on some columns. `state` is where the earlier ones left it."""
    last = len(b) - 1
    for row in range(len(x)):
        if not start:
            state[:] = 0
        given, line = x[row][start:stop], out[row][start:stop]
        # The next output waits for this alone, so it stays in a register.
        carried = state[0]
        for at in range(len(given)):
            sample = given[at]
            line[at] = result = carried + b[0] * sample
            carried = (state[1] + sample * b[1] if last > 1 else sample * b[1]) - result * a[1]
            for k in range(2, last):
                state[k - 1] = state[k] + sample * b[k] - result * a[k]
            if last > 1:
                state[last - 1] = sample * b[last] - result * a[last]
        state[0] = carried


def filter_recursively(job: Job, out: Array, x: Array, b: Array, a: Array) -> None:
    if a[0] == 0:
        raise TensorwireError("DIVISION_BY_ZERO", "The filter's first coefficient a[0] is 0.")
    b, a, length = b / a[0], a / a[0], x.shape[-1]
    rows, lines, step = (
        x.reshape(-1, length),
        out.reshape(-1, length),
        _RECURSIVE_PRODUCTS // len(b),
    )

    def task(first: int, last: int) -> None:
        state = np.empty(len(b))
        for start in range(0, length, step):
            job.check()
            filter_rows(lines[first:last], rows[first:last], b, a, state, start, start + step)

    job.split_range(len(rows), max(1, step // length), task)
