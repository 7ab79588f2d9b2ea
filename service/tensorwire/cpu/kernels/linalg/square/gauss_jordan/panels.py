"""Gauss-Jordan elimination of one matrix, four columns at a time.

The four are eliminated among themselves in a transposed copy, the panel. That leaves in it what to
add to every row, so the matrix is read once for four pivots and not once for each.

`lanes` does the same arithmetic on each entry, so the two give the same bits.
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
def _take_pivot_rows(vectors: Pointer, step: int, first: int) -> Vector:
    """A vector of each, leaving zeros."""
    top = vectors + first * step
    places = top, top + step, top + 2 * step, top + 3 * step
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
        left = _take_pivot_rows(vectors + v, step, first)
        right = _take_pivot_rows(vectors + (v + 1), step, first)
        for i in range(n):
            row = vectors + (i * step + v)
            row[0], row[1] = (
                _updated(row[0], left, panel + i, pitch),
                _updated(row[1], right, panel + i, pitch),
            )
    if width % 2:
        left = _take_pivot_rows(vectors + (width - 1), step, first)
        for i in range(n):
            row = vectors + (i * step + width - 1)
            row[0] = _updated(row[0], left, panel + i, pitch)


@inlined
def _apply_column(vectors: Pointer, step: int, width: int, k: int, n: int, column: Pointer) -> None:
    """Eliminate with entry `k` of a column that has been taken out of the matrix."""
    pivot_row, reciprocal = vectors + k * step, splat(1, column) / column[k]
    for v in range(width):
        pivot_row[v] = pivot_row[v] * reciprocal
    for i in range(n):
        if i != k:
            row, factor = vectors + i * step, -column[i]
            for v in range(width):
                row[v] = multiply_add(pivot_row[v], factor, row[v])


@inlined
def _take_columns(a: Pointer, n: int, pitch: int, first: int, depth: int, panel: Pointer) -> None:
    """Move them into the panel, leaving zeros."""
    for i in range(n):
        for c in range(depth):
            panel[c * 2 * pitch + i] = a[i * pitch + first + c]
            a[i * pitch + first + c] = 0


@inlined
def _swap_in_pivot(
    a: Pointer, n: int, pitch: int, k: int, panel: Pointer, own: int, origin: Pointer
) -> float:
    """For column `k`, which is the panel's column `own`. Returns the pivot's size."""
    lanes, column = lane_count(a), panel + own * 2 * pitch
    chosen = find_pivot(column, k, n)
    if chosen != k:
        for c in range(DEPTH):
            line = panel + c * 2 * pitch
            line[k], line[chosen] = line[chosen], line[k]
        _swap_rows(as_vectors(a), pitch // lanes, (n + lanes - 1) // lanes, k, chosen)
        origin[chosen], origin[k] = origin[k], origin[chosen]
    # With this 1, applying the panel also brings its column back.
    a[k * pitch + k] = 1
    return float(abs(column[k]))


@helper
def eliminate(a: Pointer, n: int, pitch: int, panel: Pointer, origin: Pointer) -> float:
    """Leaves the inverse, with its columns in the pivots' order. Returns the largest pivot.

    `origin` follows the rows' swaps, and `panel` is scratch for `DEPTH` rows of twice the pitch.
    """
    lanes, vectors, panel_pitch = lane_count(a), as_vectors(a), 2 * pitch
    width, step, in_panels = (n + lanes - 1) // lanes, pitch // lanes, n - n % DEPTH
    largest_pivot = 0.0
    for c in range(DEPTH):
        store(panel + (c * panel_pitch + n), splat(0, a))
    for first in range(0, in_panels, DEPTH):
        _take_columns(a, n, pitch, first, DEPTH, panel)
        for k in range(first, first + DEPTH):
            size = _swap_in_pivot(a, n, pitch, k, panel, k - first, origin)
            largest_pivot = max(largest_pivot, size)
            _clear_column(panel, panel_pitch, k - first, k, n)
        _apply_panel(vectors, step, width, first, n, panel, panel_pitch)
    for k in range(in_panels, n):
        _take_columns(a, n, pitch, k, 1, panel)
        largest_pivot = max(largest_pivot, _swap_in_pivot(a, n, pitch, k, panel, 0, origin))
        _apply_column(vectors, step, width, k, n, panel)
    return largest_pivot
