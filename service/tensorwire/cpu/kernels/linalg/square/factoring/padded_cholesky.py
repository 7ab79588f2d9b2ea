"""The Cholesky factor of one modest real matrix. Its scaled `Padded` copy B becomes UᵀU."""

import math

from tensorwire.cpu.kernels.linalg.square.factoring.lane_cholesky import LARGEST_ENTRY
from tensorwire.cpu.kernels.linalg.square.factoring.padded import (
    AHEAD,
    PANEL,
    Padded,
    clearly_regular,
    inverse_norm_of,
    lay_out,
    rounding_error,
)
from tensorwire.cpu.kernels.linalg.square.factoring.tile_steps import TILE_ROWS, subtract_from_tile
from tensorwire.cpu.kernels.linalg.square.lanes import EVERY_LANE, LANES
from tensorwire.cpu.kernels.linalg.square.native_stacks import doubles_at, frame_at
from tensorwire.cpu.kernels.linalg.square.vector_math import square_root
from tensorwire.cpu.numba.compiler import c_function, helper
from tensorwire.cpu.numba.shuffles import transpose_vectors
from tensorwire.cpu.numba.simd import (
    Pointer,
    load,
    load_first,
    mask_bits,
    multiply_add,
    on_stack,
    prefetch,
    splat,
    store,
    store_first,
    sum_lanes,
    unit_scale,
)

_SQUARE = LANES * LANES


@helper
def _load_scaled(m: Padded, matrix: Pointer) -> None:
    n, scales, zero = m.n, m.column_scales, splat(0, matrix)
    for i in range(m.border):
        scales[i] = matrix[i * n + i] if i < n else 1
    for j in range(0, m.border, LANES):
        store(scales + j, unit_scale(square_root(load(scales + j))))
    for i in range(m.border):
        row, scale, length = m.rows + i * m.pitch, scales[i], n if i < n else 0
        for j in range(0, m.border, LANES):
            prefetch(matrix + (i * n + j + AHEAD))
            values = load_first(matrix + (i * n + j), length - j, zero)
            store(row + j, values * scale * load(scales + j))


@helper
def _average(m: Padded, tolerance: float) -> float:
    """Into the upper triangle. Returns a bound on ‖B‖, or NaN if the triangles do not agree."""
    mirrored, squares = on_stack(m.rows, _SQUARE), splat(0, m.rows)
    agree = squares == 0
    for top in range(0, m.n, LANES):
        for j in range(top, m.n, LANES):
            transpose_vectors(mirrored, LANES, m.rows + (j * m.pitch + top), m.pitch)
            for i in range(LANES):
                place = m.rows + ((top + i) * m.pitch + j)
                above, below = load(place), load(mirrored + i * LANES)
                mean = (above + below) * 0.5
                store(place, mean)
                agree = agree & (abs(above - below) <= tolerance)
                squares = squares + mean * mean
    return math.sqrt(2 * sum_lanes(squares)) if mask_bits(agree) == EVERY_LANE else math.nan


@helper
def _factor(m: Padded) -> None:
    """A pivot that is not positive leaves 0 or NaN on the diagonal, and nothing of use under it."""
    pitch = m.pitch
    for top in range(0, m.n, TILE_ROWS):
        for j in range(top // PANEL * PANEL, m.n, PANEL):
            tile = m.rows + (top * pitch + j)
            subtract_from_tile(tile, pitch, m.rows + top, (1, pitch), m.rows + j, top)
        for i in range(top, min(top + TILE_ROWS, m.n)):
            row, pivot = m.rows + i * pitch, m.rows[i * pitch + i]
            for k in range(top, i):
                pivot -= m.rows[k * pitch + i] ** 2
            root = math.sqrt(pivot)
            for j in range(top, m.n, LANES):
                total = load(row + j)
                for k in range(top, i):
                    above = m.rows + k * pitch
                    total = multiply_add(load(above + j), -above[i], total)
                store(row + j, total / root)
            row[i] = root


@helper
def _store_unscaled(m: Padded, out: Pointer, upper: bool) -> None:
    n, roots, zero = m.n, m.row_scales, splat(0, out)
    for j in range(0, n, LANES):
        store(roots + j, unit_scale(load(m.column_scales + j)))
    for i in range(n):
        row, first = m.rows + i * m.pitch, i // LANES * LANES
        for j in range(first, n, LANES):
            store(row + j, load(row + j) * load(roots + j))
        for j in range(first, i):
            row[j] = 0
    if not upper:
        for top in range(0, n, LANES):
            for j in range(top, n, LANES):
                source = m.rows + (top * m.pitch + j)
                transpose_vectors(m.rows + (j * m.pitch + top), m.pitch, source, m.pitch)
    for i in range(n):
        for j in range(0, n, LANES):
            is_kept = j + LANES > i if upper else j <= i
            values = load(m.rows + (i * m.pitch + j)) if is_kept else zero
            store_first(out + (i * n + j), n - j, values)


@c_function
def cholesky(address: int, out: int, matrix: int, _rhs: int, _remaining: int, scratch: int) -> int:
    """A `Method`, which rejects what `lane_cholesky.cholesky` does."""
    frame = frame_at(address, 0)
    m = lay_out(doubles_at(scratch), frame.n, 0)
    _load_scaled(m, doubles_at(matrix))
    norm = _average(m, frame.tolerance)
    _factor(m)
    # It is NaN or infinite unless every pivot was positive.
    inverse_norm = inverse_norm_of(m, True)
    error = rounding_error(inverse_norm, LARGEST_ENTRY, m.n)
    if not clearly_regular(inverse_norm, norm, error, frame.epsilon):
        return 1
    _store_unscaled(m, doubles_at(out), frame.upper != 0)
    return 0
