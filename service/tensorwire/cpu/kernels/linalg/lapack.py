"""LAPACK's factorisations of stacks of matrices, each in one call on the calling thread."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.linalg import blas
from tensorwire.cpu.kernels.linalg.blas import Each

# LAPACK's blocked routines want this many elements of work space for each row or column.
_BLOCK = 64


def column_major(matrices: Array) -> Array:
    """A copy of a stack, for LAPACK to overwrite."""
    return matrices.mT.copy().mT


def reflect(matrices: Array) -> tuple[Array, Array]:
    """QR in LAPACK's packed form: `R` with the reflections under it, and their scales."""
    count, rows, columns = matrices.shape
    packed, scales = column_major(matrices), np.empty((count, min(rows, columns)), matrices.dtype)
    work = np.empty(_BLOCK * max(columns, 1), matrices.dtype)
    arguments = Each(packed), Each(scales), work, len(work), blas.integers(1)
    blas.call("geqrf", matrices.dtype, rows, columns, *arguments)
    return packed, scales


def qr(matrices: Array, complete: bool = False) -> tuple[Array, Array]:
    """`Q` and `R`, with NumPy's signs."""
    count, rows, columns = matrices.shape
    packed, scales = reflect(matrices)
    rank = min(rows, columns)
    width = rows if complete else rank
    q = np.zeros((count, width, rows), matrices.dtype).mT
    q[..., :rank] = packed[..., :rank]
    work = np.empty(_BLOCK * max(width, 1), matrices.dtype)
    arguments = Each(q), Each(scales), work, len(work), blas.integers(1)
    blas.call("ungqr" if q.dtype.kind == "c" else "orgqr", q.dtype, rows, width, rank, *arguments)
    return q, np.triu(packed[:, :width])
