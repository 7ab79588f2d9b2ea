"""Solves one modest float64 system with many right-hand sides, all in native code.

The right-hand sides border the scaled matrix B, so the elimination that factors it solves with L
too. Nothing is refined: a system that would need that is rejected, and goes to another method.
"""

import math
from typing import Any, NamedTuple

from tensorwire.cpu.kernels.linalg.square.factoring import acceptance
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    ALWAYS_REFINED,
    ERROR_LIMIT,
    LARGEST_COLUMN_SCALE,
    SMALLEST_SOLUTION,
)
from tensorwire.cpu.kernels.linalg.square.factoring.tile_steps import (
    TILE_BYTES,
    TILE_ROWS,
    subtract_from_tile,
)
from tensorwire.cpu.kernels.linalg.square.factoring.vector_solve import solve_vector
from tensorwire.cpu.kernels.linalg.square.probe import PROBE, PROBE_PERIOD
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON
from tensorwire.cpu.numba.compiler import helper, inlined
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    larger,
    largest_lane,
    load,
    load_first,
    mask_bits,
    multiply_add,
    splat,
    store,
    store_first,
    sum_lanes,
    unit_scale,
)

_LANES, _PANEL = VECTOR_BYTES // 8, TILE_BYTES // 8
# A smaller matrix would be mostly padding, and threads share the work of a larger system.
_LEAST_SIDE, _MOST_SIDE, _MOST_COLUMNS = 24, 128, 256
_squared_inverse_norm = inlined(acceptance.squared_inverse_norm)
_rounding_error = inlined(acceptance.rounding_error)
_clearly_regular = inlined(acceptance.clearly_regular)


class _System(NamedTuple):
    """Zeros pad the matrix and the right-hand sides to whole panels."""

    n: int
    # Where the right-hand sides start and end in a row, and the elements from one row to the next.
    border: int
    end: int
    pitch: int
    rows: Pointer
    column_scales: Pointer
    spare: Pointer


def suits(n: Any, columns: Any) -> Any:
    """This and `scratch_length` take integers, or an assembler's."""
    has_many_sides = (columns > ALWAYS_REFINED) & (columns <= _MOST_COLUMNS)
    return (n >= _LEAST_SIDE) & (n <= _MOST_SIDE) & has_many_sides


def scratch_length(n: Any, columns: Any) -> Any:
    return (n + _PANEL) * (n + columns + 3 * _PANEL)


@inlined
def _padded(length: int) -> int:
    return (length + _PANEL - 1) // _PANEL * _PANEL


@helper
def _load_scaled(system: _System, matrix: Pointer, rhs: Pointer, columns: int) -> float:
    """Each row, and then each column of the matrix, gets a largest entry in [1, 2). Returns ‖B‖."""
    n, border, end, pitch, rows, column_scales, _ = system
    squares = zero = splat(0, rows)
    for j in range(0, border, _LANES):
        store(column_scales + j, zero)
    for i in range(n):
        row, largest = rows + i * pitch, zero
        for j in range(0, border, _LANES):
            store(row + j, load_first(matrix + (i * n + j), n - j, zero))
            largest = larger(abs(load(row + j)), largest)
        scale = unit_scale(splat(largest_lane(largest), rows))
        for j in range(0, border, _LANES):
            store(row + j, load(row + j) * scale)
            store(column_scales + j, larger(abs(load(row + j)), load(column_scales + j)))
        for j in range(0, end - border, _LANES):
            given = load_first(rhs + (i * columns + j), columns - j, zero)
            store(row + (border + j), given * scale)
    for at in range(n * pitch, border * pitch, _LANES):
        store(rows + at, zero)
    for j in range(0, border, _LANES):
        store(column_scales + j, unit_scale(load(column_scales + j)))
        for i in range(n):
            values = load(rows + (i * pitch + j)) * load(column_scales + j)
            store(rows + (i * pitch + j), values)
            squares = multiply_add(values, values, squares)
    return math.sqrt(sum_lanes(squares))


@inlined
def _subtract_rows(system: _System, top: int, column: int, first: int, stop: int) -> None:
    """From one tile: its rows' entries in the columns `first:stop`, times those rows."""
    pitch, left = system.pitch, system.rows + top * system.pitch
    right = system.rows + (first * pitch + column)
    subtract_from_tile(left + column, pitch, left + first, (pitch, 1), right, stop - first)


@inlined
def _substitute(system: _System, i: int, first: int, stop: int, start: int, divisor: float) -> None:
    """The same for row `i`, from its column `start` on. It is then divided."""
    row = system.rows + i * system.pitch
    for j in range(start, system.end, _LANES):
        total = load(row + j)
        for k in range(first, stop):
            total = multiply_add(load(system.rows + (k * system.pitch + j)), -row[k], total)
        store(row + j, total if divisor == 1 else total / divisor)


@inlined
def _take_pivot(system: _System, k: int, panel: int) -> None:
    """Swap it onto the diagonal, and eliminate with it within the panel that starts there."""
    n, _, end, pitch, rows, _, tail = system
    pivot_row, best, largest = rows + k * pitch, k, 0.0
    for i in range(k, n):
        if abs(rows[i * pitch + k]) > largest:
            best, largest = i, abs(rows[i * pitch + k])
    for j in range(0, end, _LANES):
        chosen = load(rows + (best * pitch + j))
        store(rows + (best * pitch + j), load(pivot_row + j))
        store(pivot_row + j, chosen)
    for j in range(_PANEL):
        tail[j] = pivot_row[panel + j] if panel + j > k else 0
    reciprocal = 1 / pivot_row[k]
    for i in range(k + 1, n):
        row = rows + i * pitch
        factor = row[k] * reciprocal
        for j in range(0, _PANEL, _LANES):
            store(row + (panel + j), multiply_add(load(tail + j), -factor, load(row + (panel + j))))
        row[k] = factor


@helper
def _factor(system: _System) -> float:
    """Crout's order, a panel at a time. Returns the largest entry of U."""
    n, _, end, pitch, rows, _, _ = system
    largest = splat(1, rows)
    for panel in range(0, n, _PANEL):
        bottom = min(panel + _PANEL, n)
        for top in range(panel, n, TILE_ROWS):
            _subtract_rows(system, top, panel, 0, panel)
        for k in range(panel, bottom):
            _take_pivot(system, k, panel)
        for top in range(panel, bottom, TILE_ROWS):
            for column in range(panel + _PANEL, end, _PANEL):
                _subtract_rows(system, top, column, 0, top)
            for i in range(top + 1, min(top + TILE_ROWS, n)):
                _substitute(system, i, top, i, panel + _PANEL, 1.0)
    for i in range(n):
        for j in range(i, n, _LANES):
            largest = larger(abs(load_first(rows + (i * pitch + j), n - j, largest)), largest)
    return float(largest_lane(largest))


@helper
def _solve_with_upper(system: _System) -> None:
    n = system.n
    for top in range((n - 1) // TILE_ROWS * TILE_ROWS, -1, -TILE_ROWS):
        bottom = min(top + TILE_ROWS, n)
        for column in range(system.border, system.end, _PANEL):
            _subtract_rows(system, top, column, bottom, n)
        for i in range(bottom - 1, top - 1, -1):
            _substitute(system, i, i + 1, bottom, system.border, system.rows[i * system.pitch + i])


@helper
def _solve_for_spare(system: _System, transposed: bool) -> float:
    """Returns the solution's sum of squares."""
    x, squares = system.spare, 0.0
    for upper in (transposed, not transposed):
        solve_vector(system.rows, system.pitch, x, system.n, upper, transposed, not upper)
    for i in range(system.n):
        squares += x[i] * x[i]
    return squares


@inlined
def _inverse_norm(system: _System) -> float:
    for i in range(system.n):
        system.spare[i] = PROBE[i % PROBE_PERIOD]
    first = _solve_for_spare(system, False)
    second = _solve_for_spare(system, True)
    return math.sqrt(_squared_inverse_norm(first, second, _solve_for_spare(system, False)))


@helper
def _store_unscaled(
    system: _System, out: Pointer, rhs: Pointer, columns: int, error: float
) -> bool:
    """Returns whether every column is accurate, given its error as a share of its scaled size."""
    zero = splat(0, out)
    for j in range(0, columns, _LANES):
        given = size = largest = poison = zero
        for i in range(system.n):
            scaled = load(system.rows + (i * system.pitch + system.border + j))
            answer = scaled * system.column_scales[i]
            store_first(out + (i * columns + j), columns - j, answer)
            given = given + abs(load_first(rhs + (i * columns + j), columns - j, zero))
            size, largest = larger(abs(scaled), size), larger(abs(answer), largest)
            poison = multiply_add(answer, zero, poison)
        in_range = ((size >= SMALLEST_SOLUTION) | (given == 0)) & (poison == 0)
        if mask_bits(in_range & (size * error <= largest * ERROR_LIMIT)) != 2**_LANES - 1:
            return False
    return True


@helper
def solve_bordered(
    out: Pointer, matrix: Pointer, rhs: Pointer, n: int, columns: int, scratch: Pointer
) -> bool:
    """Returns whether the solution is accepted."""
    border = _padded(n)
    end = border + _padded(columns)
    # An odd number of vectors keeps a column out of any one cache set.
    system = _System(n, border, end, end + _LANES, scratch + 2 * border, scratch, scratch + border)
    norm = _load_scaled(system, matrix, rhs, columns)
    largest_entry, largest_scale = _factor(system), 1.0
    for j in range(n):
        largest_scale = max(system.column_scales[j], largest_scale)
    inverse_norm = _inverse_norm(system)
    error = _rounding_error(inverse_norm, largest_entry, n)
    is_regular = _clearly_regular(inverse_norm, norm, error, EPSILON)
    if not (is_regular and largest_scale <= LARGEST_COLUMN_SCALE):
        return False
    _solve_with_upper(system)
    return _store_unscaled(system, out, rhs, columns, error * largest_scale)
