"""LU factors and triangular solves of one real matrix as LAPACK has them, with no bound on errors.

Each raises `ValueError` for an input that is not finite, or a 0 on the diagonal. So does
`lu_factor` for a pivot that may be nothing but rounding, since LAPACK's could be 0.
"""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.products import vectors
from tensorwire.cpu.kernels.linalg.products.blocks import even_step
from tensorwire.cpu.kernels.linalg.square.factoring import blocked


def _check_finite(array: Array) -> None:
    if not np.isfinite(array).all():
        raise ValueError("An element is not finite.")


def _check_matrix(job: Job, matrix: Array) -> None:
    """Threads share its product with zeros, which is finite just if the matrix is."""
    out, zeros = np.zeros((2, 1, len(matrix)), matrix.dtype)
    if not vectors.multiply_shared(job, len(matrix), out, matrix[None], zeros):
        _check_finite(matrix)


def lu_factor(job: Job, matrix: Array) -> tuple[Array, Array]:
    """Both triangles in one matrix, and the row that each pivot came from."""
    factors = blocked.factor_lu(job, matrix.T[None])
    _check_matrix(job, factors.packed[0].T)
    pivots = abs(factors.packed[0].diagonal())
    if pivots.min() <= pivots.max() * (len(matrix) * np.finfo(matrix.dtype).eps):
        raise ValueError("The matrix may be singular.")
    return factors.packed[0], factors.swaps[0].astype(np.int32)


def _substitute(job: Job, matrix: Array, x: Array, lower: bool, unit: bool) -> None:
    """In place, for a column-major `x`."""
    if not (unit or matrix.diagonal().all()):
        raise ValueError("The matrix is singular.")
    is_transposed = not matrix.flags.f_contiguous
    packed = np.asfortranarray(matrix.T if is_transposed else matrix)[None]
    triangle = (
        b"L" if lower != is_transposed else b"U",
        b"T" if is_transposed else b"N",
        b"U" if unit else b"N",
    )

    def task(start: int, stop: int) -> None:
        blocked.solve_triangle(b"L", triangle, packed, x[None, :, start:stop])

    if x.size == len(x):
        blocked.solve_for_vectors(packed, x.reshape(1, -1), triangle)
    else:
        job.split_range(x.shape[1], even_step(x.shape[1], blocked.BLOCK_WIDTH), task)


def solve_triangular(job: Job, matrix: Array, rhs: Array, lower: bool, unit: bool) -> Array:
    _check_matrix(job, matrix)
    x = np.array(rhs, order="F")
    _substitute(job, matrix, x, lower, unit)
    _check_finite(x)
    return x


def lu_solve(job: Job, factors: Array, swaps: Array, rhs: Array) -> Array:
    if not 0 <= swaps.min() <= swaps.max() < len(factors):
        raise ValueError("A pivot is out of range.")
    (order,), _ = blocked.follow_swaps(swaps.astype(np.int64)[None])
    x = np.asfortranarray(rhs[order])
    _substitute(job, factors, x, lower=True, unit=True)
    _substitute(job, factors, x, lower=False, unit=False)
    _check_finite(x)
    return x
