"""The LU factors of a `Padded` matrix B, and its determinant.

The elimination that factors B also solves with L for the right-hand sides that border it.
"""

import math

import numpy as np

from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    ERROR_LIMIT,
    LARGEST_COLUMN_SCALE,
)
from tensorwire.cpu.kernels.linalg.square.factoring.padded import (
    AHEAD,
    PANEL,
    Padded,
    inverse_norm_of,
    lay_out,
    rounding_error,
)
from tensorwire.cpu.kernels.linalg.square.factoring.tile_steps import TILE_ROWS, subtract_from_tile
from tensorwire.cpu.kernels.linalg.square.lanes import LANES
from tensorwire.cpu.kernels.linalg.square.native_stacks import doubles_at, frame_at
from tensorwire.cpu.kernels.linalg.square.vector_math import (
    LARGEST_POWER,
    power_of_two,
    times_pivot,
)
from tensorwire.cpu.numba.compiler import c_function, helper, inlined
from tensorwire.cpu.numba.simd import (
    Pointer,
    first_lane,
    larger,
    largest_lane,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    store,
    sum_lanes,
    unit_scale,
)


@helper
def load_scaled(m: Padded, matrix: Pointer, rhs: Pointer, columns: int) -> tuple[float, float]:
    """Each row, and then each column of the matrix, gets a largest entry in [1, 2).

    Returns ‖B‖, and the largest scale of a column: infinite if B may have lost digits that matter.
    """
    n, border, column_scales = m.n, m.border, m.column_scales
    squares = zero = splat(0, matrix)
    for j in range(0, border, LANES):
        store(column_scales + j, zero)
    for i in range(n):
        row, largest = m.rows + i * m.pitch, zero
        for j in range(0, border, LANES):
            prefetch(matrix + (i * n + j + AHEAD))
            values = load_first(matrix + (i * n + j), n - j, zero)
            store(row + j, values)
            largest = larger(abs(values), largest)
        scale = unit_scale(splat(largest_lane(largest), matrix))
        m.row_scales[i] = first_lane(scale)
        for j in range(0, border, LANES):
            store(column_scales + j, larger(abs(load(row + j) * scale), load(column_scales + j)))
        for j in range(0, m.end - border, LANES):
            given = load_first(rhs + (i * columns + j), columns - j, zero)
            store(row + (border + j), given * scale)
    for at in range(n * m.pitch, border * m.pitch, LANES):
        store(m.rows + at, zero)
    for j in range(0, border, LANES):
        store(column_scales + j, unit_scale(load(column_scales + j)))
    largest_scale = 1.0
    for i in range(n):
        row, row_scale, row_squares = m.rows + i * m.pitch, m.row_scales[i], zero
        for j in range(0, border, LANES):
            values = load(row + j) * row_scale * load(column_scales + j)
            store(row + j, values)
            row_squares = multiply_add(values, values, row_squares)
        squares, largest_scale = squares + row_squares, max(column_scales[i], largest_scale)
    norm = math.sqrt(sum_lanes(squares))
    return norm, largest_scale if largest_scale <= LARGEST_COLUMN_SCALE else math.inf


@inlined
def subtract_rows(m: Padded, top: int, column: int, first: int, stop: int) -> None:
    """From one tile: its rows' entries in the columns `first:stop`, times those rows."""
    pitch, left = m.pitch, m.rows + top * m.pitch
    right = m.rows + (first * pitch + column)
    subtract_from_tile(left + column, pitch, left + first, (pitch, 1), right, stop - first)


@inlined
def substitute(m: Padded, i: int, first: int, stop: int, start: int, divisor: float) -> None:
    """The same for row `i`, from its column `start` on. It is then divided."""
    row = m.rows + i * m.pitch
    for j in range(start, m.end, PANEL):
        low, high = load(row + j), load(row + (j + LANES))
        for k in range(first, stop):
            other, factor = m.rows + (k * m.pitch + j), -row[k]
            low = multiply_add(load(other), factor, low)
            high = multiply_add(load(other + LANES), factor, high)
        store(row + j, low if divisor == 1 else low / divisor)
        store(row + (j + LANES), high if divisor == 1 else high / divisor)


@inlined
def _swap_rows(m: Padded, first: int, second: int) -> None:
    a, b = m.rows + first * m.pitch, m.rows + second * m.pitch
    for j in range(0, m.end, LANES):
        chosen = load(b + j)
        store(b + j, load(a + j))
        store(a + j, chosen)


@inlined
def _factor_panel(m: Padded, panel: int, bottom: int) -> None:
    """Eliminate within its columns. Each pivot is sought while the one before is applied."""
    n, pitch, rows, zero = m.n, m.pitch, m.rows, splat(0, m.rows)
    best, largest = panel, 0.0
    for i in range(panel, n):
        if abs(rows[i * pitch + panel]) > largest:
            best, largest = i, abs(rows[i * pitch + panel])
    for k in range(panel, bottom):
        m.swaps[k] = best
        _swap_rows(m, k, best)
        row, done = rows + (k * pitch + panel), k - panel
        # The pivot's row, negated, with zeros up to the pivot.
        low = load_first(row, done + 1, zero) - load(row)
        high = load_first(row + LANES, done + 1 - LANES, zero) - load(row + LANES)
        reciprocal, best, largest = 1 / row[done], k + 1, 0.0
        for i in range(k + 1, n):
            row = row + pitch
            factor = row[done] * reciprocal
            if done < LANES:
                store(row, multiply_add(low, factor, load(row)))
            store(row + LANES, multiply_add(high, factor, load(row + LANES)))
            if abs(row[done + 1]) > largest:
                best, largest = i, abs(row[done + 1])
            row[done] = factor


@helper
def factor(m: Padded) -> float:
    """Crout's order, a panel at a time. Returns the largest entry of U."""
    n, largest = m.n, splat(1, m.rows)
    for panel in range(0, n, PANEL):
        bottom = min(panel + PANEL, n)
        for top in range(panel, n, TILE_ROWS):
            subtract_rows(m, top, panel, 0, panel)
        _factor_panel(m, panel, bottom)
        for top in range(panel, bottom, TILE_ROWS):
            for column in range(panel + PANEL, m.end, PANEL):
                subtract_rows(m, top, column, 0, top)
            for i in range(top + 1, min(top + TILE_ROWS, n)):
                substitute(m, i, top, i, panel + PANEL, 1.0)
    for i in range(n):
        row, in_row = m.rows + i * m.pitch, splat(0, m.rows)
        for j in range(i, n, LANES):
            in_row = larger(abs(load_first(row + j, n - j, splat(0, row))), in_row)
        largest = larger(in_row, largest)
    return float(largest_lane(largest))


@c_function
def determinant(address: int, out: int, matrix: int, _rhs: int, _left: int, scratch: int) -> int:
    """A `Method`, with the results of `lane_lu.determinants`."""
    frame, a, results = frame_at(address, 0), doubles_at(matrix), doubles_at(out)
    m = lay_out(doubles_at(scratch), frame.n, 0)
    _, largest_scale = load_scaled(m, a, a, 0)
    largest_entry = factor(m)
    error = rounding_error(inverse_norm_of(m, False), largest_entry, m.n)
    error = error if largest_scale < math.inf else math.inf
    fraction, power = splat(1, a), splat(0, a)
    for k in range(m.n):
        pivot = m.rows[k * m.pitch + k] * (1 if m.swaps[k] == k else -1)
        scales = splat(m.row_scales[k], a), splat(m.column_scales[k], a)
        fraction, power = times_pivot(fraction, power, splat(pivot, a), *scales)
    value = fraction * power_of_two(power)
    for row, result in enumerate((fraction, power, splat(error, a), value)):
        results[row * frame.count] = first_lane(result)
    may_be_whole = a[0] == np.floor(a[0])
    is_final = error <= ERROR_LIMIT and abs(first_lane(power)) <= LARGEST_POWER and not may_be_whole
    return 0 if is_final else 1
