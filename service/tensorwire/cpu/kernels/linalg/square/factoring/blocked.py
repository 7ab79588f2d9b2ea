"""LU and Cholesky factors of float or complex stacks. Those that `tiled` does not suit use LAPACK.

A large matrix goes a block of columns at a time, so that threads share it and it can stop. The
blocks are fixed by its size alone, so the bits do not depend on the thread count. LAPACK is
column-major: it sees, and factors, the transpose T of each row-major matrix.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, INT64, DType, real_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg import blas
from tensorwire.cpu.kernels.linalg.blas import Each
from tensorwire.cpu.kernels.linalg.square.factoring import tiled
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import squared_inverse_norm
from tensorwire.cpu.kernels.linalg.square.factoring.vector_solve import solve_vectors
from tensorwire.cpu.kernels.linalg.square.probe import probe_of_length
from tensorwire.cpu.numba.compiler import kernel, reads, writes

BLOCK_WIDTH = 128

# BLAS's flags for a triangle: which one, how it is transposed, and whether its diagonal is ones.
Triangle = tuple[bytes, bytes, bytes]


def _blocks_of(n: int) -> list[slice]:
    return [slice(start, min(n, start + BLOCK_WIDTH)) for start in range(0, n, BLOCK_WIDTH)]


def _factor_by_blocks(
    job: Job, n: int, factor: Callable[[slice], None], update: Callable[[slice, slice], None]
) -> None:
    """`factor(block)` each block, and `update(block, later)` every later one with it."""
    blocks = _blocks_of(n)

    def task(done: int, index: int) -> None:
        later = blocks[done + 1 + index]
        update(blocks[done], later)
        # The next block is factored while the other threads finish this step.
        if index == 0:
            factor(later)

    factor(blocks[0])
    for done in range(len(blocks) - 1):
        job.split(len(blocks) - done - 1, functools.partial(task, done))


def solve_triangle(side: bytes, triangle: Triangle, packed: Array, rhs: Array) -> None:
    """In place, on column-major stacks."""
    sizes = rhs.shape[1:]
    blas.call("trsm", packed.dtype, side, *triangle, *sizes, 1.0, Each(packed), Each(rhs))


def solve_for_vectors(packed: Array, vectors: Array, *triangles: Triangle) -> None:
    n = packed.shape[1]
    for triangle in triangles:
        if packed.dtype.kind == "c":
            blas.call("trsv", packed.dtype, *triangle, n, Each(packed), Each(vectors), 1)
        else:
            # The lower triangle of `packed` is the transpose of the upper one of its memory.
            which, transposing, diagonal = triangle
            solve_vectors(packed.mT, vectors, which == b"L", transposing == b"N", diagonal == b"U")


def _estimate_inverse_norms(
    packed: Array, forward: tuple[Triangle, ...], adjoint: tuple[Triangle, ...]
) -> Array:
    count, n, _ = packed.shape
    images, squares = np.empty((count, n), packed.dtype), []
    images[...] = probe_of_length(n)
    for triangles in (forward, adjoint, forward):
        solve_for_vectors(packed, images, *triangles)
        parts = images.view(real_dtype(packed.dtype))
        squares.append(np.add.reduce(np.square(parts, dtype=FLOAT64), axis=1))
    return np.asarray(np.sqrt(squared_inverse_norm(*squares)))


def _swap_rows(columns: Array, swaps: Array, start: int, stop: int) -> None:
    width = columns.shape[2]
    blas.call("laswp", columns.dtype, width, Each(columns), start + 1, stop, Each(swaps), 1)


class LuFactors(NamedTuple):
    """`T[order] = L @ U`."""

    # L under the diagonal, and U from it on. Column-major.
    packed: Array
    order: Array
    # The row that each pivot came from.
    swaps: Array
    # The determinant of that reordering.
    signs: Array
    largest_entries: Array
    # The memory of `packed`, if `tiled` made it.
    padded: Array | None

    def inverse_norms(self) -> Array:
        forward = (b"L", b"N", b"U"), (b"U", b"N", b"N")
        adjoint = (b"U", b"C", b"N"), (b"L", b"C", b"U")
        return _estimate_inverse_norms(self.packed, forward, adjoint)

    def solve(self, job: Job, rhs: Array) -> Array:
        """With the row-major matrices. The result is contiguous."""
        if rhs.shape[2] == 1:
            found = rhs.copy()
            solve_for_vectors(self.packed, found[..., 0], (b"U", b"T", b"N"), (b"L", b"T", b"U"))
        elif self.padded is not None:
            found = tiled.solve(job, self.padded, rhs)
        else:
            found = rhs.copy()
            solve_triangle(b"R", (b"U", b"N", b"N"), self.packed, found.mT)
            solve_triangle(b"R", (b"L", b"N", b"U"), self.packed, found.mT)
        solutions = job.empty(rhs.shape, rhs.dtype)
        solutions[np.arange(len(rhs))[:, None], self.order] = found
        return solutions


def invert_lower(job: Job, packed: Array, unit_diagonal: bool = False) -> Array:
    """The inverses of the lower triangles of a column-major stack."""
    count, n, _ = packed.shape
    inverses = np.tile(np.eye(n, dtype=packed.dtype), (count, 1, 1)).mT
    triangle = b"L", b"N", b"U" if unit_diagonal else b"N"

    def task(start: int, stop: int) -> None:
        solve_triangle(b"L", triangle, packed[:, start:, start:], inverses[:, start:, start:stop])

    job.split_range(n, BLOCK_WIDTH, task)
    return inverses


def _lu_by_lapack(job: Job, matrices: Array) -> tuple[Array, Array]:
    """In place. Returns the row that each pivot came from, and the largest entry of each U."""
    count, n, _ = matrices.shape
    packed, swaps, largest_in_blocks = matrices.mT, blas.integers(count, n), []

    def factor(block: slice) -> None:
        panel, chosen = packed[:, block.start :, block], swaps[:, block]
        sizes = panel.shape[1:]
        blas.call("getrf", packed.dtype, *sizes, Each(panel), Each(chosen), blas.integers(1))
        chosen += block.start
        upper = matrices[:, block, : block.stop].view(real_dtype(packed.dtype))
        largest_in_blocks.append(np.maximum(upper.max(axis=(1, 2)), -upper.min(axis=(1, 2))))

    def update(block: slice, later: slice) -> None:
        columns, below = packed[:, :, later], slice(block.stop, n)
        _swap_rows(columns, swaps, block.start, block.stop)
        solve_triangle(b"L", (b"L", b"N", b"U"), packed[:, block, block], columns[:, block])
        blas.multiply(columns[:, below], packed[:, below, block], columns[:, block], -1, keep=1)

    _factor_by_blocks(job, n, factor, update)
    job.split_range(
        _blocks_of(n)[-1].start,
        BLOCK_WIDTH,
        lambda start, stop: _swap_rows(packed[:, :, start:stop], swaps, stop, n),
    )
    return swaps.astype(INT64) - 1, np.max(largest_in_blocks, axis=0)


@kernel((writes(int64, 2), writes(int64), reads(int64, 2)))
def _follow_swaps(orders: Array, signs: Array, swaps: Array) -> None:
    count, n = swaps.shape
    for member in range(count):
        signs[member] = 1
        for k in range(n):
            orders[member, k] = k
        for k in range(n):
            other = swaps[member, k]
            orders[member, k], orders[member, other] = orders[member, other], orders[member, k]
            signs[member] *= 1 if other == k else -1


def follow_swaps(swaps: Array) -> tuple[Array, Array]:
    """The order in which each member's swaps leave its rows, and the determinant of that."""
    orders, signs = np.empty(swaps.shape, INT64), np.empty(len(swaps), INT64)
    _follow_swaps(orders, signs, swaps)
    return orders, signs


def factor_lu(job: Job, matrices: Array) -> LuFactors:
    """With partial pivoting."""
    n = matrices.shape[1]
    if tiled.suits(n, matrices.dtype):
        padded = tiled.padded_copy(job, matrices)
        factors, (swaps, largest) = padded[:, :n, :n], tiled.factor_lu(job, padded, n)
    else:
        padded, factors = None, job.empty(matrices.shape, matrices.dtype)
        job.copy(factors, matrices)
        swaps, largest = _lu_by_lapack(job, factors)
    order, signs = follow_swaps(swaps)
    return LuFactors(factors.mT, order, swaps, signs, np.maximum(largest, 1), padded)


class CholeskyFactors(NamedTuple):
    """`T = L @ Lᴴ`."""

    # L up to the diagonal, and nothing of use above it. Column-major.
    packed: Array
    # Where every pivot was positive.
    completed: Array

    def inverse_norms(self) -> Array:
        both = (b"L", b"N", b"N"), (b"L", b"C", b"N")
        return _estimate_inverse_norms(self.packed, both, both)


def room_for_cholesky(job: Job, count: int, n: int, dtype: DType) -> Array:
    """The caller writes the upper triangles, and zeros under them, in each member's corner."""
    shape = count, n, n
    return (
        tiled.padded_empty(job, shape, dtype) if tiled.suits(n, dtype) else job.empty(shape, dtype)
    )


def factor_cholesky(job: Job, padded: Array, n: int) -> CholeskyFactors:
    """In place, in what `room_for_cholesky` gave."""
    if tiled.suits(n, padded.dtype):
        tiled.factor_cholesky(job, padded, n)
        pivots = padded.diagonal(axis1=1, axis2=2)[:, :n]
        completed = ((pivots > 0) & (pivots < np.inf)).all(axis=1)
        return CholeskyFactors(padded[:, :n, :n].mT, np.asarray(completed))
    packed, failures = padded.mT, blas.integers(len(padded), len(_blocks_of(n)))

    def factor(block: slice) -> None:
        corner, failure = packed[:, block, block], failures[:, block.start // BLOCK_WIDTH]
        blas.call("potrf", packed.dtype, b"L", corner.shape[1], Each(corner), Each(failure))
        if block.stop < n:
            solve_triangle(b"R", (b"L", b"C", b"N"), corner, packed[:, block.stop :, block])

    def update(block: slice, later: slice) -> None:
        below = packed[:, later.start :]
        blas.multiply(
            below[..., later], below[..., block], packed[:, later, block].mT.conj(), -1, 1
        )

    _factor_by_blocks(job, n, factor, update)
    # OpenBLAS does not stop at a NaN.
    finite = np.isfinite(packed.diagonal(axis1=1, axis2=2)).all(axis=1)
    return CholeskyFactors(packed, np.asarray(finite & ~failures.any(axis=1)))
