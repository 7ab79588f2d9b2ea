"""Eigenvalues and eigenvectors."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import COMPLEX128, DType, float_info, is_float, wide_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import unravel
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.linalg.batches import Cost, MatrixError
from tensorwire.cpu.kernels.linalg.decompositions import drivers, jacobi
from tensorwire.cpu.kernels.linalg.decompositions.batches import (
    adjoint,
    deliver,
    fix_signs,
    in_safe_range,
    refuse_non_finite,
    refuse_overflowed,
    working_dtype,
)

_VALUE = "an eigenvalue"
# The most copies of a matrix that are alive at once, with LAPACK's workspace and the checks.
_SYMMETRIC_COPIES = 7
_GENERAL_COPIES = 5


def _symmetric_part(matrices: Array, given: DType) -> Array:
    """Refuses more asymmetry than rounding explains.

    That is half the digits of an entry or of its two diagonal entries, as a computed inverse may
    lose, and a few units of the largest entry, as any sum may. The matrices are in the safe range.
    """
    mirrored = adjoint(matrices)
    if np.array_equal(matrices, mirrored):
        return matrices
    epsilon, sizes = float(np.finfo(matrices.dtype).eps), np.abs(matrices)
    roots = np.sqrt(sizes.diagonal(axis1=1, axis2=2))[:, None]
    allowed = np.maximum(np.maximum(sizes, sizes.mT), roots * roots.mT)
    allowed *= max(math.sqrt(epsilon), 2 * float(float_info(given).eps) if is_float(given) else 0)
    allowed += jacobi.ROUNDING_UNITS * epsilon * sizes.max(axis=(1, 2), keepdims=True)
    if (bad := first_true(np.abs(matrices - mirrored) > allowed)) is not None:
        member, row, column = unravel(bad, matrices.shape)
        other = "the conjugate of " * (matrices.dtype.kind == "c") + f"entry [{column}, {row}]"
        problem = (
            f"is not symmetric: entry [{row}, {column}] differs from {other}. "
            "Fill in both triangles, or use eig"
        )
        raise MatrixError(member, "NOT_SYMMETRIC", problem)
    return np.asarray((matrices + mirrored) / 2)


def symmetric_cost(n: int, dtype: DType, vectors: bool) -> Cost:
    call = drivers.eigh_cost(n, dtype, vectors)
    nbytes = dtype.itemsize * (_SYMMETRIC_COPIES * n * n + 2 * drivers.BLOCK_WORKSPACE * n)
    return Cost(nbytes + call.process_bytes, call.least_work)


def decompose_symmetric(job: Job, values: Array, *rest: Array) -> None:
    """Fill `values`, and the vectors if those come before the matrices."""
    *vectors, given = rest
    dtype = working_dtype(given.dtype)
    in_lanes = jacobi.takes(given.shape, dtype)
    if in_lanes and not jacobi.eigh(given, values, *vectors):
        return
    matrices, powers = in_safe_range(given, dtype)
    job.check()
    matrices = _symmetric_part(matrices, given.dtype)
    if in_lanes:
        refuse_overflowed(values, _VALUE)
        return
    found, basis = drivers.eigh(job, matrices, bool(vectors))
    deliver(values, times_power_of_two(found, powers[:, 0]), _VALUE)
    for out in vectors:
        fix_signs(basis)
        out[...] = basis


def general_cost(n: int, dtype: DType, vectors: bool) -> Cost:
    call = drivers.eig_cost(n, wide_dtype(dtype), vectors)
    nbytes = COMPLEX128.itemsize * (_GENERAL_COPIES * n * n + drivers.BLOCK_WORKSPACE * n)
    return Cost(nbytes + call.process_bytes, call.least_work)


def decompose_general(job: Job, values: Array, *rest: Array) -> None:
    """In float64, as NumPy: these eigenvalues may be ill conditioned. LAPACK scales the matrix."""
    *vectors, given = rest
    refuse_non_finite(given)
    matrices = given.astype(wide_dtype(given.dtype), copy=False)
    found, basis = drivers.eig(job, matrices, bool(vectors))
    deliver(values, found, _VALUE)
    for out in vectors:
        fix_signs(basis)
        assign(out, basis)
