"""Gauss-Jordan elimination of one matrix, four columns at a time.

The four are eliminated among themselves in a transposed copy, the panel. That leaves in it what to
add to every row, so the matrix is read once for four pivots and not once for each.
"""

from tensorwire.cpu.numba.compiler import helper, inlined
from tensorwire.cpu.numba.simd import (
    Pointer,
    Vector,
    as_vectors,
    first_lane,
    lane_count,
    larger,
    largest_lane,
    load,
    mask_bits,
    multiply_add,
    splat,
    store,
    trailing_zeros,
)

DEPTH = 4


@inlined
def find_pivot(column: Pointer, k: int, n: int) -> int:
    """The first largest entry from `k` on. Zeros follow the column's end."""
    lanes, largest = lane_count(column), splat(0, column)
    at = k
    while at < n:
        largest = larger(abs(load(column + at)), largest)
        at += lanes
    best, at = largest_lane(largest), k
    while at < n:
        found = mask_bits(abs(load(column + at)) == best)
        if found:
            return min(at + trailing_zeros(found), n - 1)
        at += lanes
    return k


@inlined
def _clear_column(panel: Pointer, pitch: int, own: int, k: int, n: int) -> None:
    """Eliminate with entry `k` of the panel's column `own`."""
    lanes, column = lane_count(panel), panel + own * pitch
    others = (
        panel + (own + 1) % DEPTH * pitch,
        panel + (own + 2) % DEPTH * pitch,
        panel + (own + 3) % DEPTH * pitch,
    )
    reciprocal = first_lane(splat(1, panel) / column[k])
    factors = others[0][k] * reciprocal, others[1][k] * reciprocal, others[2][k] * reciprocal
    at = 0
    while at < n:
        entries = load(column + at)
        for c in range(DEPTH - 1):
            store(others[c] + at, multiply_add(entries, -factors[c], load(others[c] + at)))
        store(column + at, entries * -reciprocal)
        at += lanes
    for c in range(DEPTH - 1):
        others[c][k] = factors[c]
    column[k] = reciprocal


@inlined
def _take_pivot_rows(vectors: Pointer, step: int, first: int, n: int) -> Vector:
    """A vector of each, leaving zeros. Past the last row, that is what the panel holds too."""
    places = (
        vectors + first * step,
        vectors + min(first + 1, n - 1) * step,
        vectors + min(first + 2, n - 1) * step,
        vectors + min(first + 3, n - 1) * step,
    )
    taken = places[0][0], places[1][0], places[2][0], places[3][0]
    for place in places:
        place[0] = splat(0, taken[0])
    return taken


@inlined
def _updated(entries: Vector, pivots: Vector, weights: Pointer, pitch: int) -> Vector:
    for c in range(DEPTH):
        entries = multiply_add(pivots[c], weights[c * pitch], entries)
    return entries


@inlined
def _swap_rows(vectors: Pointer, step: int, width: int, first: int, second: int) -> None:
    upper, lower = vectors + first * step, vectors + second * step
    for v in range(width):
        upper[v], lower[v] = lower[v], upper[v]


@inlined
def _apply_panel(
    vectors: Pointer, step: int, width: int, first: int, n: int, panel: Pointer, pitch: int
) -> None:
    """Add to every row its multiples of the pivot rows, two vectors of columns at a time."""
    for v in range(0, width - 1, 2):
        left = _take_pivot_rows(vectors + v, step, first, n)
        right = _take_pivot_rows(vectors + (v + 1), step, first, n)
        for i in range(n):
            row = vectors + (i * step + v)
            row[0], row[1] = (
                _updated(row[0], left, panel + i, pitch),
                _updated(row[1], right, panel + i, pitch),
            )
    if width % 2:
        left = _take_pivot_rows(vectors + (width - 1), step, first, n)
        for i in range(n):
            row = vectors + (i * step + width - 1)
            row[0] = _updated(row[0], left, panel + i, pitch)


@helper
def eliminate(a: Pointer, n: int, pitch: int, panel: Pointer, origin: Pointer) -> float:
    """Leaves the inverse, with its columns in the pivots' order. Returns the largest pivot.

    `origin` follows the rows' swaps, and `panel` is scratch for `DEPTH` rows of twice the pitch.
    """
    lanes, vectors, panel_pitch = lane_count(a), as_vectors(a), 2 * pitch
    width, step, largest_pivot = (n + lanes - 1) // lanes, pitch // lanes, 0.0
    for c in range(DEPTH):
        store(panel + (c * panel_pitch + n), splat(0, a))
    for first in range(0, n, DEPTH):
        for i in range(n):
            for c in range(DEPTH):
                panel[c * panel_pitch + i] = a[i * pitch + first + c]
                a[i * pitch + first + c] = 0
        for k in range(first, min(first + DEPTH, n)):
            column = panel + (k - first) * panel_pitch
            chosen = find_pivot(column, k, n)
            largest_pivot = max(largest_pivot, abs(column[chosen]))
            if chosen != k:
                for c in range(DEPTH):
                    line = panel + c * panel_pitch
                    line[k], line[chosen] = line[chosen], line[k]
                _swap_rows(vectors, step, width, k, chosen)
                origin[chosen], origin[k] = origin[k], origin[chosen]
            # With this 1, applying the panel also brings its column back.
            a[k * pitch + k] = 1
            _clear_column(panel, panel_pitch, k - first, k, n)
        _apply_panel(vectors, step, width, first, n, panel, panel_pitch)
    return largest_pivot
