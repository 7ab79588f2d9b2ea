"""Cholesky factors of small real matrices, one matrix to a SIMD lane."""

import math

from tensorwire.cpu.kernels.linalg.square.factoring.lane_triangles import (
    clearly_regular,
    estimate_inverse_norm,
    rounding_error,
)
from tensorwire.cpu.kernels.linalg.square.lanes import (
    EVERY_LANE,
    LANES,
    load_group,
    other_lanes,
    prefetch_group,
    store_group,
)
from tensorwire.cpu.kernels.linalg.square.native_stacks import doubles_at, frame_at
from tensorwire.cpu.kernels.linalg.square.vector_math import square_root
from tensorwire.cpu.numba.compiler import c_function, inlined
from tensorwire.cpu.numba.simd import (
    Pointer,
    Vector,
    as_vectors,
    mask_bits,
    multiply_add,
    splat,
    unit_scale,
)

# Scaling brings the diagonal into [1, 4), and no entry of a positive definite matrix is larger.
LARGEST_ENTRY = 4.0


def scratch_length(n: int) -> int:
    """The float64 elements of three columns, the group and its spare."""
    return LANES * (3 * n + 2 * (n * n + LANES))


@inlined
def _scale_and_average(a: Pointer, n: int, scales: Pointer, tolerance: float) -> Vector:
    """Put B in the lower triangle. Returns the lanes in which the triangles agree."""
    symmetric = a[0] > 0
    for i in range(n):
        scales[i] = unit_scale(square_root(a[i * n + i]))
        for j in range(i + 1):
            below, above = (
                a[i * n + j] * scales[i] * scales[j],
                a[j * n + i] * scales[i] * scales[j],
            )
            a[i * n + j] = (below + above) * 0.5
            symmetric = symmetric & (abs(below - above) <= tolerance)
    return symmetric


@inlined
def _factor(a: Pointer, n: int, reciprocals: Pointer) -> Vector:
    """Put L in the lower triangle and Lᵀ in the upper.

    Returns the determinant that B would have with a unit diagonal: not positive if there is no L.
    """
    zero, one = splat(0, a[0]), splat(1, a[0])
    determinant = one
    for j in range(n):
        pivot_row, diagonal = a + j * n, a[j * n + j]
        for i in range(j, n):
            row, total = a + i * n, zero
            for k in range(j):
                total = multiply_add(row[k], pivot_row[k], total)
            row[j] = row[j] - total
        determinant = determinant * (pivot_row[j] / diagonal)
        pivot_row[j] = root = square_root(pivot_row[j])
        reciprocals[j] = one / root
        for i in range(j + 1, n):
            a[i * n + j] = pivot_row[i] = a[i * n + j] / root
    return determinant


@inlined
def _is_clearly_regular(inverse_norm: Vector, n: int, epsilon: float) -> Vector:
    largest = splat(LARGEST_ENTRY, inverse_norm)
    error = rounding_error(inverse_norm, largest, n)
    return clearly_regular(inverse_norm, largest * n, error, epsilon)


@inlined
def _unscale(a: Pointer, n: int, scales: Pointer, upper: bool) -> None:
    """Leave the factor of the matrix as given in one triangle, and zeros in the other."""
    down, across = (1, n) if upper else (n, 1)
    for i in range(n):
        reciprocal = unit_scale(scales[i])
        for j in range(i):
            a[i * down + j * across] = a[i * down + j * across] * reciprocal
            a[j * down + i * across] = splat(0, reciprocal)
        a[i * n + i] = a[i * n + i] * reciprocal


@c_function
def cholesky(address: int, out: int, matrices: int, _rhs: int, remaining: int, room: int) -> int:
    """A `Method`. Rejects each matrix that is not clearly positive definite, or whose scaled
    triangles differ by more than the tolerance."""
    frame, scratch = frame_at(address, 0), doubles_at(room)
    n, epsilon, source, target = frame.n, frame.epsilon, doubles_at(matrices), doubles_at(out)
    prefetch_group(source, n * n)
    prefetch_group(target, n * n)
    size, scales = n * n, as_vectors(scratch)
    reciprocals, column, group = scales + n, scales + 2 * n, scratch + 3 * n * LANES
    a, spare = as_vectors(group), group + (size + LANES) * LANES
    load_group(group, source, remaining, size, spare)
    symmetric = _scale_and_average(a, n, scales, frame.tolerance)
    determinant = _factor(a, n, reciprocals)
    # With a unit diagonal, all eigenvalues but the smallest have a product under e.
    inverse_norm = splat(math.e * math.sqrt(n), scratch) / determinant
    regular = _is_clearly_regular(inverse_norm, n, epsilon)
    if mask_bits(regular) != EVERY_LANE:
        inverse_norm = estimate_inverse_norm(a, n, reciprocals, reciprocals, column)
        regular = regular | _is_clearly_regular(inverse_norm, n, epsilon)
    _unscale(a, n, scales, frame.upper != 0)
    store_group(target, group, remaining, size, spare)
    return other_lanes(symmetric & regular & (determinant > 0))
