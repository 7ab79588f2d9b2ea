"""Helpers for stacks of matrices, `[count, rows, columns]`."""

import math
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array, as_pairs
from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg import blas

EPSILON = float(np.finfo(FLOAT64).eps)
CACHE_LINE = 64
# The work of scaling, copying and checking one float64 entry of a matrix.
ENTRY_WORK = 256
# A pass over so many elements takes about as long as waking another thread for it.
_STRIP_ELEMENTS = 1 << 18
_PRODUCT_ROWS = 128


def judging_dtype(dtype: DType) -> DType:
    """The real dtype to whose precision a matrix is singular or not."""
    single = dtype.char == "F" or (dtype.kind in "fV" and dtype.itemsize <= 4)
    return FLOAT32 if single else FLOAT64


def judging_epsilon(dtype: DType) -> float:
    return 2.0**-23 if judging_dtype(dtype) == FLOAT32 else EPSILON


def real_side(n: int, dtype: DType) -> int:
    """A complex matrix is inverted as a real one of twice the size."""
    return 2 * n if dtype.kind == "c" else n


def float64_bytes(rows: int, columns: int) -> int:
    """Of a matrix, and two more rows for the scales and norms that go with it."""
    return FLOAT64.itemsize * (rows + 2) * columns


def aligned_scratch(job: Job, length: int, dtype: DType) -> Array:
    """It starts on a cache line."""
    scratch = job.empty((length + CACHE_LINE // dtype.itemsize,), dtype)
    skipped_bytes = -scratch.ctypes.data % CACHE_LINE
    return scratch[skipped_bytes // dtype.itemsize :][:length]


def spread_pitch(columns: int, dtype: DType) -> int:
    """A row's length as an odd number of cache lines, which keeps a column out of any one set."""
    per_line = CACHE_LINE // dtype.itemsize
    return (math.ceil(columns / per_line) | 1) * per_line


def strip_height(stack: Array) -> int:
    """It is fixed by the shape of one matrix, so sums over the strips are too."""
    return max(16, _STRIP_ELEMENTS // stack.shape[2])


def map_strips(job: Job, stack: Array, task: Callable[[slice], Array]) -> Array:
    """Run `task` on each strip, across the threads. Its results lie along a new first axis."""
    rows, step = stack.shape[1], strip_height(stack)
    if rows <= step:
        job.check()
        return task(slice(0, rows))[None]
    strips = [slice(start, min(rows, start + step)) for start in range(0, rows, step)]
    results: dict[int, Array] = {}
    job.split(len(strips), lambda index: results.setdefault(index, task(strips[index])))
    return np.stack([results[index] for index in range(len(strips))])


def multiply(job: Job, left: Array, right: Array) -> Array:
    """Plain BLAS products. `products` would compile for each small shape, and repair overflows."""
    out = np.empty((*left.shape[:2], right.shape[2]), left.dtype)
    job.split_range(
        left.shape[1],
        _PRODUCT_ROWS,
        lambda start, stop: blas.multiply(out[:, start:stop], left[:, start:stop], right),
    )
    return out


def members(stack: Array, chosen: Array) -> Array:
    """`stack[chosen]`, for a mask or ascending positions, but uncopied if that is all of it."""
    positions = np.flatnonzero(chosen) if chosen.dtype.kind == "b" else chosen
    return stack if len(positions) == len(stack) else stack.take(positions, axis=0)


def identities(count: int, n: int) -> Array:
    return np.broadcast_to(np.eye(n, dtype=bool), (count, n, n))


def all_finite(stack: Array) -> Array:
    return np.asarray(np.isfinite(stack).all(axis=(-2, -1)))


def rounding_remainders(values: Array) -> Array | None:
    """What 64-bit integers lose by becoming float64. None if nothing is lost."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return None
    high, low = (values >> 32) * 2.0**32, values & 0xFFFFFFFF
    remainders = high - values.astype(FLOAT64) + low
    return np.asarray(remainders) if remainders.any() else None


def real_matrices(job: Job, matrices: Array) -> Array:
    """Complex matrices as real ones of twice the size, which act on `real_columns` as they do."""
    count, rows, columns = matrices.shape
    pairs = job.empty((count, rows, 2, columns), matrices.dtype)
    np.conjugate(matrices, out=pairs[:, :, 0])
    pairs.real[:, :, 1], pairs.imag[:, :, 1] = matrices.imag, matrices.real
    return pairs.view(matrices.real.dtype).reshape(count, 2 * rows, 2 * columns)


def real_columns(job: Job, stack: Array) -> Array:
    """Each complex row as two: its real part, then its imaginary part."""
    count, rows, columns = stack.shape
    parts = job.empty((count, rows, 2, columns), stack.real.dtype)
    job.copy(parts, as_pairs(stack).mT)
    return parts.reshape(count, 2 * rows, columns)


def assign_complex(job: Job, out: Array, parts: Array) -> None:
    """The reverse of `real_columns`."""
    count, rows, columns = out.shape
    job.copy(as_pairs(out), parts.reshape(count, rows, 2, columns).mT)
