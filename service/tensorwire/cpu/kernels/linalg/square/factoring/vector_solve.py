"""Solves with a real triangle for one vector. A call of BLAS takes longer than most of these."""

from numba import boolean, float32, float64

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import helper, inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    lane_count,
    load,
    load_first,
    multiply_add,
    prefetch,
    splat,
    start_of,
    sum_lanes,
)


@inlined
def _dot(row: Pointer, x: Pointer, length: int, next_row: Pointer) -> float:
    lanes, zero = lane_count(x), splat(0, x)
    total, j = zero, 0
    while j + lanes <= length:
        prefetch(next_row + j)
        total = multiply_add(load(row + j), load(x + j), total)
        j += lanes
    rest = length - j
    total = multiply_add(load_first(row + j, rest, zero), load_first(x + j, rest, zero), total)
    dot: float = sum_lanes(total)
    return dot


@helper
def solve_vector(
    matrix: Pointer, pitch: int, x: Pointer, n: int, upper: bool, transposed: bool, unit: bool
) -> None:
    step = 1 if upper == transposed else -1
    for i in range(0, n, 1) if step > 0 else range(n - 1, -1, -1):
        first, length = (i + 1, n - i - 1) if upper else (0, i)
        row, others = matrix + (i * pitch + first), x + first
        if not transposed:
            x[i] -= _dot(row, others, length, row + step * pitch)
        if not unit:
            x[i] /= matrix[i * pitch + i]
        if transposed:
            solved = x[i]
            for j in range(length):
                others[j] -= row[j] * solved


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
