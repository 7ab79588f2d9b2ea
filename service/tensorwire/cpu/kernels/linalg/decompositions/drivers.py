"""LAPACK's drivers for singular values and eigenvalues, on stacks of finite matrices, none empty.

Each matrix is one call. The work spaces are the manual's least, and room for blocks on top.
"""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import complex_dtype, is_complex, real_dtype
from tensorwire.cpu.kernels.linalg import blas
from tensorwire.cpu.kernels.linalg.blas import Each
from tensorwire.cpu.kernels.linalg.decompositions.batches import MatrixError
from tensorwire.cpu.kernels.linalg.lapack import column_major

# For each row and column.
BLOCK_ROOM = 160
# For the triangle that joins a block of reflections.
_SPARE_ROOM = 65 * 64


def _stack(like: Array, rows: int, columns: int) -> Array:
    return np.empty((len(like), columns, rows), like.dtype).mT


def _sized(length: int, like: Array) -> list[Array | int]:
    return [np.empty(length, like.dtype), length]


def _check(failures: Array) -> None:
    if (member := first_true(failures != 0)) is not None:
        raise MatrixError(member, "INTERNAL", "is a matrix on which LAPACK does not converge")


def svd(matrices: Array, mode: bytes) -> tuple[Array, Array, Array]:
    """`U`, `S` and `Vh`. `mode` is A for all vectors, S for as many as values, or N for none."""
    count, rows, columns = matrices.shape
    k, dtype = min(rows, columns), matrices.dtype
    left, right = {b"A": (rows, columns), b"S": (k, k), b"N": (0, 0)}[mode]
    u, vh = _stack(matrices, rows, left), _stack(matrices, right, columns)
    values, failures = np.empty((count, k), real_dtype(dtype)), blas.integers(count)
    squares = 0 if mode == b"N" else k * k
    room = (2 if is_complex(dtype) else 4) * squares + BLOCK_ROOM * (rows + columns)
    work = _sized(room, matrices)
    if is_complex(dtype):
        work.append(
            np.empty(7 * k + 5 * squares + (2 * rows * columns if squares else 0), values.dtype)
        )

    arrays = map(Each, (column_major(matrices), values, u, vh))
    blas.call(
        "gesdd", dtype, mode, rows, columns, *arrays, *work, blas.integers(8 * k), Each(failures)
    )
    # Divide and conquer fails on rare matrices, which the slower QR iteration manages.
    for member in np.flatnonzero(failures).tolist():
        one = slice(member, member + 1)
        arrays = map(Each, (column_major(matrices[one]), values[one], u[one], vh[one]))
        blas.call("gesvd", dtype, mode, mode, rows, columns, *arrays, *work, failures[one])
    _check(failures)
    # A zero may come back negative.
    return u, np.abs(values), vh


def eigh(matrices: Array, with_vectors: bool) -> tuple[Array, Array]:
    """Of matrices that are exactly symmetric, or Hermitian."""
    count, n, _ = matrices.shape
    vectors, values = column_major(matrices), np.empty((count, n), real_dtype(matrices.dtype))
    room, failures = 2 * n * n * with_vectors + BLOCK_ROOM * n + _SPARE_ROOM, blas.integers(count)
    routine, work = "syevd", _sized(room, matrices)
    if is_complex(matrices.dtype):
        routine, work = "heevd", [*work, *_sized(room, values)]
    work += blas.integers(5 * n + 3), 5 * n + 3
    flags = b"V" if with_vectors else b"N", b"L"
    blas.call(
        routine, matrices.dtype, *flags, n, Each(vectors), Each(values), *work, Each(failures)
    )
    _check(failures)
    return values, vectors


def _join_pairs(packed: Array, imaginary: Array) -> Array:
    """LAPACK keeps a conjugate pair of vectors as two real columns, the parts of the first."""
    vectors = packed.astype(complex_dtype(packed.dtype))
    members, first = np.nonzero(imaginary > 0)
    vectors.imag[members, :, first] = packed[members, :, first + 1]
    vectors[members, :, first + 1] = vectors[members, :, first].conj()
    return vectors


def eig(matrices: Array, with_vectors: bool) -> tuple[Array, Array]:
    """Both are complex."""
    count, n, _ = matrices.shape
    dtype, failures = matrices.dtype, blas.integers(count)
    vectors, values = _stack(matrices, n, n * with_vectors), np.empty((count, n), dtype)
    imaginary, work = np.empty_like(values), _sized(BLOCK_ROOM * n + _SPARE_ROOM, matrices)
    results = [Each(values), _stack(matrices, 1, 1)[0], Each(vectors)]
    if is_complex(dtype):
        work.append(np.empty(2 * n, real_dtype(dtype)))
    else:
        results.insert(1, Each(imaginary))
    flags = b"N", b"V" if with_vectors else b"N"
    blas.call(
        "geev", dtype, *flags, n, Each(column_major(matrices)), *results, *work, Each(failures)
    )
    _check(failures)
    if is_complex(dtype):
        return values, vectors
    values = values.astype(complex_dtype(dtype))
    values.imag = imaginary
    return values, _join_pairs(vectors, imaginary) if with_vectors else vectors
