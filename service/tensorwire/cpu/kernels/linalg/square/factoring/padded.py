"""One modest float64 matrix, padded to whole tiles in scratch, where native code factors it.

It takes no Python and one thread, which at these sizes is quicker than `blocked`.
"""

import math
from typing import Any, NamedTuple

from tensorwire.cpu.kernels.linalg.square.factoring import acceptance
from tensorwire.cpu.kernels.linalg.square.factoring.tile_steps import TILE_BYTES
from tensorwire.cpu.kernels.linalg.square.factoring.vector_solve import solve_vector
from tensorwire.cpu.kernels.linalg.square.lanes import LANES
from tensorwire.cpu.kernels.linalg.square.probe import PROBE, PROBE_PERIOD
from tensorwire.cpu.numba.compiler import helper, inlined
from tensorwire.cpu.numba.simd import Pointer

PANEL = TILE_BYTES // 8
# A batch of smaller matrices is much quicker in lanes, and threads share the work of a larger one.
LEAST_SIDE, MOST_SIDE = 64, 416
# In elements: how far ahead a matrix is prefetched while it is loaded.
AHEAD = 1024
# Of a `Padded`.
_VECTORS = 5

rounding_error = inlined(acceptance.rounding_error)
clearly_regular = inlined(acceptance.clearly_regular)
_squared_inverse_norm = inlined(acceptance.squared_inverse_norm)


class Padded(NamedTuple):
    """Right-hand sides may border the matrix. Zeros pad both to whole panels."""

    n: int
    # Where the right-hand sides start and end in a row, and the elements from one row to the next.
    border: int
    end: int
    pitch: int
    rows: Pointer
    row_scales: Pointer
    column_scales: Pointer
    # The row that each pivot came from.
    swaps: Pointer
    solution: Pointer
    spare: Pointer


def suits(n: Any) -> Any:
    """This and `scratch_length` take integers, or an assembler's."""
    return (n >= LEAST_SIDE) & (n <= MOST_SIDE)


def scratch_length(n: Any, columns: Any) -> Any:
    return (n + PANEL) * (n + columns + 2 * PANEL + LANES + _VECTORS)


@inlined
def _in_panels(length: int) -> int:
    return (length + PANEL - 1) // PANEL * PANEL


@inlined
def lay_out(scratch: Pointer, n: int, columns: int) -> Padded:
    border = _in_panels(n)
    end = border + _in_panels(columns)
    return Padded(
        n,
        border,
        end,
        # An odd number of vectors keeps a column out of any one cache set.
        pitch=end + LANES,
        rows=scratch + _VECTORS * border,
        row_scales=scratch,
        column_scales=scratch + border,
        swaps=scratch + 2 * border,
        solution=scratch + 3 * border,
        spare=scratch + 4 * border,
    )


@helper
def solve_with_factors(m: Padded, x: Pointer, transposed: bool, symmetric: bool) -> float:
    """In place, with L and U, or with Uᵀ and U. Returns the solution's sum of squares."""
    for is_first in (True, False):
        if symmetric:
            solve_vector(m.rows, m.pitch, x, m.n, True, is_first, False)
        else:
            upper = is_first == transposed
            solve_vector(m.rows, m.pitch, x, m.n, upper, transposed, not upper)
    squares = 0.0
    for i in range(m.n):
        squares += x[i] * x[i]
    return squares


@helper
def inverse_norm_of(m: Padded, symmetric: bool) -> float:
    for i in range(m.n):
        m.spare[i] = PROBE[i % PROBE_PERIOD]
    first = solve_with_factors(m, m.spare, False, symmetric)
    second = solve_with_factors(m, m.spare, True, symmetric)
    third = solve_with_factors(m, m.spare, False, symmetric)
    return math.sqrt(_squared_inverse_norm(first, second, third))
