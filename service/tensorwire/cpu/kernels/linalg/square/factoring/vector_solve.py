"""Solves with a real triangle for one vector. A call of BLAS takes longer than most of these."""

from typing import NamedTuple

from numba import boolean, float32, float64

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import helper, inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    lane_count,
    load_first,
    multiply_add,
    on_stack,
    prefetch,
    splat,
    start_of,
    store_first,
    sum_lanes,
)

# So many rows are taken together, since each would otherwise wait for the whole of the one before.
_BAND = 4


class _Triangle(NamedTuple):
    matrix: Pointer
    pitch: int
    n: int
    upper: bool
    transposed: bool
    # Whether its diagonal counts as ones.
    unit: bool


@inlined
def _dots(rows: Pointer, pitch: int, count: int, x: Pointer, length: int) -> tuple[float, ...]:
    """Of `x` and each of `_BAND` rows. Past `count`, the last is repeated."""
    lanes, zero = lane_count(x), splat(0, x)
    last = count - 1
    starts = rows, rows + min(1, last) * pitch, rows + min(2, last) * pitch, rows + last * pitch
    a = b = c = d = zero
    for j in range(0, length, lanes):
        rest = length - j
        factor = load_first(x + j, rest, zero)
        for i in range(count):
            prefetch(rows + ((count + i) * pitch + j))
        a = multiply_add(load_first(starts[0] + j, rest, zero), factor, a)
        b = multiply_add(load_first(starts[1] + j, rest, zero), factor, b)
        c = multiply_add(load_first(starts[2] + j, rest, zero), factor, c)
        d = multiply_add(load_first(starts[3] + j, rest, zero), factor, d)
    return sum_lanes(a), sum_lanes(b), sum_lanes(c), sum_lanes(d)


@inlined
def _subtract_rows(
    x: Pointer, length: int, rows: Pointer, pitch: int, weights: Pointer, count: int
) -> None:
    """From `x`: each of `count` rows, times its weight."""
    zero = splat(0, x)
    for j in range(0, length, lane_count(x)):
        total = load_first(x + j, length - j, zero)
        for k in range(count):
            row = load_first(rows + (k * pitch + j), length - j, zero)
            total = multiply_add(row, -weights[k], total)
        store_first(x + j, length - j, total)


@inlined
def _solve_band(triangle: _Triangle, x: Pointer, done: int, count: int) -> None:
    """Find the next `count` unknowns, after `done` others."""
    matrix, pitch, n, upper, transposed, unit = triangle
    start, step = (done, 1) if upper == transposed else (n - 1 - done, -1)
    top = min(start, start + (count - 1) * step)
    # The columns that the band's rows have, apart from their square on the diagonal.
    first, length = (top + count, n - top - count) if upper else (0, top)
    rows, corner = matrix + (start * pitch + first), matrix + start * (pitch + 1)
    # In the matrix, from one of the band's equations to the next, and from one unknown to the next.
    down, across = (step, step * pitch) if transposed else (step * pitch, step)
    if not transposed:
        dots = _dots(rows, down, count, x + first, length)
        for i in range(count):
            x[start + i * step] -= dots[i]
    solved = on_stack(x, _BAND)
    for i in range(count):
        value = x[start + i * step]
        for k in range(i):
            value -= corner[i * down + k * across] * solved[k]
        x[start + i * step] = solved[i] = value if unit else value / corner[i * (down + across)]
    if transposed:
        _subtract_rows(x + first, length, rows, across, solved, count)


@helper
def solve_vector(
    matrix: Pointer, pitch: int, x: Pointer, n: int, upper: bool, transposed: bool, unit: bool
) -> None:
    triangle, in_bands = _Triangle(matrix, pitch, n, upper, transposed, unit), n - n % _BAND
    for done in range(0, in_bands, _BAND):
        _solve_band(triangle, x, done, _BAND)
    for done in range(in_bands, n):
        _solve_band(triangle, x, done, 1)


@kernel(*[(reads(t, 3, "A"), writes(t, 2, "A"), *[boolean] * 3) for t in (float32, float64)])
def solve_vectors(
    matrices: Array, vectors: Array, upper: bool, transposed: bool, unit: bool
) -> None:
    """In place, with a triangle of each matrix, whose diagonal counts as ones if it is `unit`.

    The rows of both stacks have no gaps.
    """
    count, n = vectors.shape
    size = matrices.itemsize
    for member in range(count):
        matrix = start_of(matrices) + member * matrices.strides[0] // size
        x = start_of(vectors) + member * vectors.strides[0] // size
        solve_vector(matrix, matrices.strides[1] // size, x, n, upper, transposed, unit)
