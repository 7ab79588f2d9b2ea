"""Solves with triangular factors that are held in SIMD lanes.

Both triangles share one matrix. Entry (i, j) is at `i * down + j * across`, so swapping those
two transposes it. The diagonal is not read.
"""

from tensorwire.cpu.kernels.linalg.square.factoring import acceptance
from tensorwire.cpu.kernels.linalg.square.probe import PROBE_PERIOD
from tensorwire.cpu.kernels.linalg.square.vector_math import square_root
from tensorwire.cpu.numba.compiler import helper, inlined
from tensorwire.cpu.numba.simd import VECTOR_BYTES, Pointer, Vector, multiply_add, splat

# The float64 lanes of a vector, and `mask_bits` of them all.
LANES = VECTOR_BYTES // 8
EVERY_LANE = (1 << LANES) - 1

rounding_error = inlined(acceptance.rounding_error)
clearly_regular = inlined(acceptance.clearly_regular)
_squared_inverse_norm = inlined(acceptance.squared_inverse_norm)


@helper
def substitute(
    a: Pointer, n: int, down: int, across: int, lower: Pointer, upper: Pointer, x: Pointer
) -> Vector:
    """Solve in place with the lower triangle, then the upper. Returns the sum of squares.

    `lower` and `upper` are the reciprocals of their diagonals.
    """
    squares = zero = splat(0, x[0])
    for i in range(n):
        total = zero
        for j in range(i):
            total = multiply_add(a[i * down + j * across], x[j], total)
        x[i] = (x[i] - total) * lower[i]
    for i in range(n - 1, -1, -1):
        total = zero
        for j in range(n - 1, i, -1):
            total = multiply_add(a[i * down + j * across], x[j], total)
        x[i] = (x[i] - total) * upper[i]
        squares = multiply_add(x[i], x[i], squares)
    return squares


@inlined
def estimate_inverse_norm(
    a: Pointer, n: int, lower: Pointer, upper: Pointer, probe: Pointer, x: Pointer
) -> Vector:
    """Of the product of `a`'s triangles. `x` is room for a column."""
    for i in range(n):
        x[i] = splat(probe[i % PROBE_PERIOD], probe)
    first = substitute(a, n, n, 1, lower, upper, x)
    second = substitute(a, n, 1, n, upper, lower, x)
    third = substitute(a, n, n, 1, lower, upper, x)
    return square_root(_squared_inverse_norm(first, second, third))
