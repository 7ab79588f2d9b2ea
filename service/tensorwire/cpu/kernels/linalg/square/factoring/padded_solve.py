"""Solves one modest system by `padded_lu`. One that is rejected goes to another method.

Many right-hand sides border the matrix, and are never refined. A few are solved one at a time.
"""

import math
from typing import Any

from tensorwire.cpu.kernels.linalg.square.factoring import padded
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    ALWAYS_REFINED,
    ERROR_LIMIT,
    SMALLEST_SOLUTION,
)
from tensorwire.cpu.kernels.linalg.square.factoring.padded import (
    PANEL,
    Padded,
    clearly_regular,
    inverse_norm_of,
    lay_out,
    rounding_error,
    solve_with_factors,
)
from tensorwire.cpu.kernels.linalg.square.factoring.padded_lu import (
    factor,
    load_scaled,
    substitute,
    subtract_rows,
)
from tensorwire.cpu.kernels.linalg.square.factoring.tile_steps import TILE_ROWS
from tensorwire.cpu.kernels.linalg.square.lanes import EVERY_LANE, LANES
from tensorwire.cpu.kernels.linalg.square.native_stacks import doubles_at, frame_at
from tensorwire.cpu.kernels.linalg.square.refining.residuals import less_products
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON
from tensorwire.cpu.numba.compiler import c_function, helper, inlined
from tensorwire.cpu.numba.simd import (
    Pointer,
    larger,
    load,
    load_first,
    mask_bits,
    multiply_add,
    on_stack,
    splat,
    store,
    store_first,
)

# For many right-hand sides. A smaller matrix would be mostly padding, and threads share the work
# of a larger system.
_LEAST_BORDERED, _MOST_BORDERED, _MOST_COLUMNS = 24, 128, 256
_LONGEST_ROW = padded.MOST_SIDE + LANES


def suits(n: Any, columns: Any) -> Any:
    """It takes integers, or an assembler's."""
    has_many_sides = (columns > ALWAYS_REFINED) & (columns <= _MOST_COLUMNS)
    is_bordered = (n >= _LEAST_BORDERED) & (n <= _MOST_BORDERED) & has_many_sides
    return is_bordered | (padded.suits(n) & (columns <= ALWAYS_REFINED))


@helper
def _solve_with_upper(m: Padded) -> None:
    for top in range((m.n - 1) // TILE_ROWS * TILE_ROWS, -1, -TILE_ROWS):
        bottom = min(top + TILE_ROWS, m.n)
        for column in range(m.border, m.end, PANEL):
            subtract_rows(m, top, column, bottom, m.n)
        for i in range(bottom - 1, top - 1, -1):
            substitute(m, i, i + 1, bottom, m.border, m.rows[i * m.pitch + i])


@helper
def _store_unscaled(m: Padded, out: Pointer, rhs: Pointer, columns: int, error: float) -> bool:
    """Returns whether every column is accurate, given its error as a share of its scaled size."""
    zero = splat(0, out)
    for j in range(0, columns, LANES):
        given = size = largest = poison = zero
        for i in range(m.n):
            scaled = load(m.rows + (i * m.pitch + m.border + j))
            answer = scaled * m.column_scales[i]
            store_first(out + (i * columns + j), columns - j, answer)
            given = given + abs(load_first(rhs + (i * columns + j), columns - j, zero))
            size, largest = larger(abs(scaled), size), larger(abs(answer), largest)
            poison = multiply_add(answer, zero, poison)
        in_range = ((size >= SMALLEST_SOLUTION) | (given == 0)) & (poison == 0)
        if mask_bits(in_range & (size * error <= largest * ERROR_LIMIT)) != EVERY_LANE:
            return False
    return True


@helper
def _solve_scaled(m: Padded, x: Pointer) -> float:
    """Solve with B, in place. Returns the size of the largest entry, or NaN if any is."""
    for k in range(m.n):
        other = int(m.swaps[k])
        x[k], x[other] = x[other], x[k]
    if math.isnan(solve_with_factors(m, x, False, False)):
        return math.nan
    largest = 0.0
    for i in range(m.n):
        largest = max(abs(x[i]), largest)
    return largest


@inlined
def _refine(m: Padded, matrix: Pointer, side: Pointer, stride: int) -> float:
    """Correct the solution by its precise residual. Returns the size of the correction."""
    n, row, zero = m.n, on_stack(matrix, _LONGEST_ROW), splat(0, matrix)
    for i in range(n):
        scale = m.row_scales[i]
        for j in range(0, n, LANES):
            given = load_first(matrix + (i * n + j), n - j, zero)
            store(row + j, given * scale * load(m.column_scales + j))
        m.spare[i] = less_products(side[i * stride] * scale, row, m.solution, n)
    size = _solve_scaled(m, m.spare)
    for i in range(n):
        m.solution[i] += m.spare[i]
    return size


@inlined
def _solve_column(
    m: Padded, out: Pointer, matrix: Pointer, side: Pointer, stride: int, error: float, refine: bool
) -> bool:
    """Returns whether the solution is accurate. `error` is as for `_store_unscaled`."""
    given = largest = 0.0
    for i in range(m.n):
        given += abs(side[i * stride])
        m.solution[i] = side[i * stride] * m.row_scales[i]
    size = last_step = _solve_scaled(m, m.solution)
    if refine:
        last_step = _refine(m, matrix, side, stride) + size * EPSILON
    for i in range(m.n):
        out[i * stride] = m.solution[i] * m.column_scales[i]
        largest = max(abs(out[i * stride]), largest)
    in_range = (size >= SMALLEST_SOLUTION or given == 0) and largest < math.inf
    return in_range and last_step * error <= largest * ERROR_LIMIT


@helper
def solve_padded(
    out: Pointer,
    matrix: Pointer,
    rhs: Pointer,
    n: int,
    columns: int,
    scratch: Pointer,
    epsilon: float,
) -> bool:
    """Returns whether the solution is accepted. Only float64's `epsilon` is worth refining for."""
    bordering = columns if columns > ALWAYS_REFINED else 0
    m = lay_out(scratch, n, bordering)
    norm, largest_scale = load_scaled(m, matrix, rhs, bordering)
    largest_entry = factor(m)
    inverse_norm = inverse_norm_of(m, False)
    error = rounding_error(inverse_norm, largest_entry, n)
    if not (clearly_regular(inverse_norm, norm, error, epsilon) and largest_scale < math.inf):
        return False
    error *= largest_scale
    if bordering:
        _solve_with_upper(m)
        return _store_unscaled(m, out, rhs, columns, error)
    for j in range(columns):
        if not _solve_column(m, out + j, matrix, rhs + j, columns, error, epsilon == EPSILON):
            return False
    return True


@c_function
def solve(address: int, out: int, matrix: int, rhs: int, _remaining: int, scratch: int) -> int:
    """A `Method`."""
    frame = frame_at(address, 0)
    x, a, b, room = doubles_at(out), doubles_at(matrix), doubles_at(rhs), doubles_at(scratch)
    return 0 if solve_padded(x, a, b, frame.n, frame.columns, room, frame.epsilon) else 1
