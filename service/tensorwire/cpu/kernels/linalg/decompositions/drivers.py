"""LAPACK's drivers for singular values and eigenvalues, on stacks of finite matrices, none empty.

Each matrix is one call. The work spaces are the manual's least, and more for blocks on top.
The functions with LAPACK's names may run in a helper process, and end with its codes of failure.
"""

from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import DType, complex_dtype, is_complex, real_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg import blas
from tensorwire.cpu.kernels.linalg.batches import MatrixError
from tensorwire.cpu.kernels.linalg.blas import Each
from tensorwire.cpu.kernels.linalg.decompositions.batches import CallCost, slowness
from tensorwire.cpu.kernels.linalg.lapack import column_major

# For each row and column.
BLOCK_WORKSPACE = 160
# For the triangle that joins a block of reflections.
_TRIANGLE_WORKSPACE = 65 * 64


def _stack(like: Array, rows: int, columns: int) -> Array:
    return np.empty((len(like), columns, rows), like.dtype).mT


def _sized(length: int, like: Array) -> list[Array | int]:
    return [np.empty(length, like.dtype), length]


def _run(
    job: Job,
    cost: CallCost,
    driver: Callable[..., tuple[Array, ...]],
    matrices: Array,
    **options: object,
) -> list[Array]:
    if cost.is_long:
        memory_bytes = len(matrices) * (cost.scratch_bytes + 2 * cost.result_bytes)
        *results, failures = job.call_library(driver, memory_bytes, matrices, **options)
    else:
        *results, failures = driver(matrices, **options)
    if (member := first_true(failures != 0)) is not None:
        raise MatrixError(member, "INTERNAL", "is a matrix on which LAPACK does not converge")
    return results


def _vector_counts(rows: int, columns: int, mode: str) -> tuple[int, int]:
    k = min(rows, columns)
    return {"A": (rows, columns), "S": (k, k), "N": (0, 0)}[mode]


def svd_cost(rows: int, columns: int, dtype: DType, mode: str) -> CallCost:
    k, vectors, size = min(rows, columns), mode != "N", rows * columns
    left, right = _vector_counts(rows, columns, mode)
    work = slowness(dtype) * (size * ((12 if vectors else 5) * k + 1500) + 50_000)
    workspace = 5 * k * k + size if is_complex(dtype) else 4 * k * k
    scratch = size + vectors * workspace + (BLOCK_WORKSPACE + 16) * (rows + columns)
    results = rows * left + k + right * columns
    return CallCost(work, *(dtype.itemsize * count for count in (size, results, scratch)))


def svd(job: Job, matrices: Array, mode: str) -> tuple[Array, Array, Array]:
    """`U`, `S` and `Vh`. `mode` is A for all vectors, S for as many as values, or N for none."""
    cost = svd_cost(matrices.shape[1], matrices.shape[2], matrices.dtype, mode)
    u, values, vh = _run(job, cost, gesdd, matrices, mode=mode)
    # A zero may come back negative.
    return u, np.abs(values), vh


def gesdd(matrices: Array, mode: str) -> tuple[Array, ...]:
    count, rows, columns = matrices.shape
    k, dtype, flag = min(rows, columns), matrices.dtype, mode.encode()
    left, right = _vector_counts(rows, columns, mode)
    u, vh = _stack(matrices, rows, left), _stack(matrices, right, columns)
    values, failures = np.empty((count, k), real_dtype(dtype)), blas.integers(count)
    squares = 0 if mode == "N" else k * k
    workspace = (2 if is_complex(dtype) else 4) * squares + BLOCK_WORKSPACE * (rows + columns)
    work = _sized(workspace, matrices)
    if is_complex(dtype):
        work.append(
            np.empty(7 * k + 5 * squares + (2 * rows * columns if squares else 0), values.dtype)
        )

    arrays = map(Each, (column_major(matrices), values, u, vh))
    blas.call(
        "gesdd", dtype, flag, rows, columns, *arrays, *work, blas.integers(8 * k), Each(failures)
    )
    # Divide and conquer fails on rare matrices, which the slower QR iteration manages.
    for member in np.flatnonzero(failures).tolist():
        one = slice(member, member + 1)
        arrays = map(Each, (column_major(matrices[one]), values[one], u[one], vh[one]))
        blas.call("gesvd", dtype, flag, flag, rows, columns, *arrays, *work, failures[one])
    return u, values, vh, failures


def eigh_cost(n: int, dtype: DType, vectors: bool) -> CallCost:
    work = slowness(dtype) * (n * n * ((6 if vectors else 3) * n + 1000) + 30_000)
    scratch = (3 if vectors else 1) * n * n + 2 * (BLOCK_WORKSPACE * n + _TRIANGLE_WORKSPACE)
    results = vectors * n * n + n
    return CallCost(work, *(dtype.itemsize * count for count in (n * n, results, scratch)))


def eigh(job: Job, matrices: Array, with_vectors: bool) -> tuple[Array, Array]:
    """Of matrices that are exactly symmetric, or Hermitian."""
    cost = eigh_cost(matrices.shape[1], matrices.dtype, with_vectors)
    values, vectors = _run(job, cost, syevd, matrices, with_vectors=with_vectors)
    return values, vectors


def syevd(matrices: Array, with_vectors: bool) -> tuple[Array, ...]:
    count, n, _ = matrices.shape
    vectors, values = column_major(matrices), np.empty((count, n), real_dtype(matrices.dtype))
    workspace, failures = (
        2 * n * n * with_vectors + BLOCK_WORKSPACE * n + _TRIANGLE_WORKSPACE,
        blas.integers(count),
    )
    routine, work = "syevd", _sized(workspace, matrices)
    if is_complex(matrices.dtype):
        routine, work = "heevd", [*work, *_sized(workspace, values)]
    work += blas.integers(5 * n + 3), 5 * n + 3
    flags = b"V" if with_vectors else b"N", b"L"
    blas.call(
        routine, matrices.dtype, *flags, n, Each(vectors), Each(values), *work, Each(failures)
    )
    return values, vectors[..., : n * with_vectors], failures


def _join_pairs(packed: Array, imaginary: Array) -> Array:
    """LAPACK keeps a conjugate pair of vectors as two real columns, the parts of the first."""
    vectors = packed.astype(complex_dtype(packed.dtype))
    members, first = np.nonzero(imaginary > 0)
    vectors.imag[members, :, first] = packed[members, :, first + 1]
    vectors[members, :, first + 1] = vectors[members, :, first].conj()
    return vectors


def eig_cost(n: int, dtype: DType, vectors: bool) -> CallCost:
    work = slowness(dtype) * (n * n * ((20 if vectors else 14) * n + 4000) + 30_000)
    scratch, results = (
        n * n + (BLOCK_WORKSPACE + 2) * n + _TRIANGLE_WORKSPACE,
        vectors * n * n + 2 * n,
    )
    return CallCost(work, *(dtype.itemsize * count for count in (n * n, results, scratch)))


def eig(job: Job, matrices: Array, with_vectors: bool) -> tuple[Array, Array]:
    """Both are complex."""
    cost = eig_cost(matrices.shape[1], matrices.dtype, with_vectors)
    values, imaginary, vectors = _run(job, cost, geev, matrices, with_vectors=with_vectors)
    if is_complex(matrices.dtype):
        return values, vectors
    values = values.astype(complex_dtype(matrices.dtype))
    values.imag = imaginary
    return values, _join_pairs(vectors, imaginary) if with_vectors else vectors


def geev(matrices: Array, with_vectors: bool) -> tuple[Array, ...]:
    count, n, _ = matrices.shape
    dtype, failures = matrices.dtype, blas.integers(count)
    vectors, values = _stack(matrices, n, n * with_vectors), np.empty((count, n), dtype)
    imaginary, work = (
        np.zeros_like(values),
        _sized(BLOCK_WORKSPACE * n + _TRIANGLE_WORKSPACE, matrices),
    )
    results = [Each(values), _stack(matrices, 1, 1)[0], Each(vectors)]
    if is_complex(dtype):
        work.append(np.empty(2 * n, real_dtype(dtype)))
    else:
        results.insert(1, Each(imaginary))
    flags = b"N", b"V" if with_vectors else b"N"
    blas.call(
        "geev", dtype, *flags, n, Each(column_major(matrices)), *results, *work, Each(failures)
    )
    return values, imaginary, vectors, failures
