"""Singular value decompositions. QR makes a long matrix square first, on every thread."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.linalg import products
from tensorwire.cpu.kernels.linalg.batches import Cost
from tensorwire.cpu.kernels.linalg.decompositions import drivers, jacobi, qr
from tensorwire.cpu.kernels.linalg.decompositions.batches import (
    deliver,
    fix_signs,
    in_safe_range,
    refuse_non_finite,
    refuse_overflowed,
    working_dtype,
)

_VALUE = "a singular value"
# What is no larger than this is one call, whatever its shape.
_FEW_ELEMENTS = 1 << 14
# The most copies that are alive at once: of the matrix, of the longer vectors, and of the part
# that LAPACK gets, with its workspace and the shorter vectors.
_MATRIX_COPIES = 4
_VECTOR_COPIES = 3
_CORE_COPIES = 9
# What a thread takes for its part of a product.
PRODUCT_BYTES = 2 << 20


def is_long(rows: int, columns: int) -> bool:
    short, long = sorted((rows, columns))
    return long >= 1.5 * short and long * long > _FEW_ELEMENTS


def values_of(job: Job, matrices: Array) -> Array:
    """Of a finite stack in a dtype of LAPACK's."""
    _, rows, columns = matrices.shape
    if not matrices.size:
        return np.empty((len(matrices), 0), matrices.real.dtype)
    if is_long(rows, columns):
        matrices = qr.factor(job, matrices if rows > columns else matrices.mT)
    return drivers.svd(job, matrices, "N")[1]


def factor(job: Job, matrices: Array, full: bool = False) -> tuple[Array, Array, Array]:
    """`U`, `S` and `Vh`, with any signs, of a finite stack in a dtype of LAPACK's."""
    count, rows, columns = matrices.shape
    if not matrices.size:
        left, right = (rows, columns) if full else (0, 0)
        u, vh = (
            np.tile(np.eye(*shape, dtype=matrices.dtype), (count, 1, 1))
            for shape in ((rows, left), (right, columns))
        )
        return u, values_of(job, matrices), vh
    if not is_long(rows, columns):
        return drivers.svd(job, matrices, "A" if full else "S")
    if rows < columns:
        v, values, uh = factor(job, matrices.mT, full)
        return uh.mT, values, v.mT
    q = np.empty((count, rows, rows if full else columns), matrices.dtype)
    u, values, vh = drivers.svd(job, qr.factor(job, matrices, q)[:, :columns], "S")
    u = products.multiply(job, q[..., :columns], u)
    if not full:
        return u, values, vh
    q[..., :columns] = u
    return q, values, vh


def cost(rows: int, columns: int, dtype: DType, vectors: bool, full: bool = False) -> Cost:
    short, long = sorted((rows, columns))
    width = vectors * (long if full else short)
    first = qr.cost(long, short, width, dtype) if is_long(rows, columns) else Cost(0, 0)
    core = short if is_long(rows, columns) else long
    call = drivers.svd_cost(core, short, dtype, "A" if full else "S" if vectors else "N")
    elements = _MATRIX_COPIES * rows * columns + _VECTOR_COPIES * long * width
    elements += _CORE_COPIES * short * core if vectors else 0
    elements += drivers.BLOCK_WORKSPACE * (short + core)
    nbytes = max(first.nbytes + rows * columns * dtype.itemsize, elements * dtype.itemsize)
    thread_bytes = first.thread_bytes + PRODUCT_BYTES if first.thread_bytes else 0
    return Cost(nbytes + call.process_bytes, first.work + call.least_work, thread_bytes)


def decompose(job: Job, s: Array, *rest: Array) -> None:
    """Fill `s`, then `u` and `vh` if those come before the matrices."""
    *vectors, matrices = rest
    dtype = working_dtype(matrices.dtype)
    if jacobi.takes(matrices.shape, dtype):
        if jacobi.svd(matrices, s, *vectors):
            refuse_non_finite(matrices)
            refuse_overflowed(s, _VALUE)
        return
    matrices, powers = in_safe_range(matrices, dtype)
    if vectors:
        u, vh = vectors
        left, values, right = factor(job, matrices, full=u.shape[2] != vh.shape[1])
        fix_signs(left, right)
        u[...], vh[...] = left, right
    else:
        values = values_of(job, matrices)
    deliver(s, times_power_of_two(values, powers[:, 0]), _VALUE)
