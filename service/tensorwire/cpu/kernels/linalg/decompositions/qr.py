"""Householder QR with LAPACK's signs. A large matrix is cut by its shape into tasks for threads."""

import functools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType, is_complex
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.linalg import blas, lapack
from tensorwire.cpu.kernels.linalg.batches import Cost
from tensorwire.cpu.kernels.linalg.decompositions.batches import (
    deliver,
    in_safe_range,
    slowness,
    working_dtype,
)

_PANEL = 64
_TASK_COLUMNS = 2 * _PANEL
# A matrix of up to this many elements is one call, and so is a block of a tall one's rows.
_BLOCK_ELEMENTS = 1 << 16
# Of the matrix, `Q` and `R`: as scaled, as LAPACK has them, and before they are rounded.
_COPIES = 3


class _Reflections:
    """The factorisation of one matrix, in panels of columns."""

    def __init__(self, job: Job, matrix: Array) -> None:
        self._job = job
        self._packed: Array = np.empty(matrix.shape, matrix.dtype, order="F")
        job.copy(self._packed.T, matrix.T)
        self._rank = min(matrix.shape)
        # For each panel, the triangle that joins its reflections into one product.
        self._joins = np.empty((min(_PANEL, self._rank), self._rank), matrix.dtype, order="F")
        self._factor(0)
        for start in range(0, self._rank, _PANEL):
            later = matrix.shape[1] - self._stop(start)
            job.split_range(later, _TASK_COLUMNS, functools.partial(self._update, start))

    def _stop(self, start: int) -> int:
        return min(start + _PANEL, self._rank)

    def _panel(self, start: int) -> tuple[Array, Array]:
        columns = slice(start, self._stop(start))
        return self._packed[start:, columns], self._joins[:, columns]

    def _factor(self, start: int) -> None:
        panel, join = self._panel(start)
        rows, width = panel.shape
        blas.call("geqrt3", panel.dtype, rows, width, panel, join, blas.integers(1))

    def _apply(self, start: int, flag: bytes, target: Array) -> None:
        panel, join = self._panel(start)
        target, width = target[start:], panel.shape[1]
        work = np.empty((target.shape[1], width), panel.dtype, order="F")
        flags = b"L", flag, b"F", b"C"
        blas.call("larfb", panel.dtype, *flags, *target.shape, width, panel, join, target, work)

    def _update(self, start: int, first: int, last: int) -> None:
        following = self._stop(start)
        adjoint = b"C" if is_complex(self._packed.dtype) else b"T"
        self._apply(start, adjoint, self._packed[:, following + first : following + last])
        # The next panel is factored while the other threads finish with this one.
        if first == 0 and following < self._rank:
            self._factor(following)

    def r(self, rows: int) -> Array:
        return np.triu(self._packed[:rows])

    def fill_q(self, out: Array, top: Array | None = None) -> None:
        """The first columns of `Q`; or, given `top`, those times it."""

        def task(first: int, last: int) -> None:
            block = np.zeros((len(out), last - first), self._packed.dtype, order="F")
            if top is None:
                np.fill_diagonal(block[first:], 1)
            else:
                block[: len(top)] = top[:, first:last]
            # The panels right of a column leave the identity's as it is.
            reach = min(last, self._rank) if top is None else self._rank
            for start in reversed(range(0, reach, _PANEL)):
                self._job.check()
                self._apply(start, b"N", block)
            self._job.copy(out[:, first:last], block)

        self._job.split_range(out.shape[1], _TASK_COLUMNS, task)


def _block_rows(columns: int) -> int:
    return max(16 * columns, _BLOCK_ELEMENTS // columns)


def is_tall(rows: int, columns: int) -> bool:
    return columns > 0 and rows > 2 * _block_rows(columns)


def _factor_tall(job: Job, matrix: Array, q: Array | None) -> Array:
    """Reduce blocks of rows to triangles, and factor the stack of those.

    The first rows, which hold the pivots, stay as they are. The rest count only through their inner
    products, which a triangle keeps. So the signs are those of the whole matrix's factorisation.
    """
    rows, n = matrix.shape
    count = -(-rows // _block_rows(n))
    edges = [n + (rows - n) * number // count for number in range(count + 1)]
    stack = np.empty((count + 1, n, n), matrix.dtype)
    stack[0] = matrix[:n]
    kept: dict[int, _Reflections] = {}

    def reduce(number: int) -> None:
        block = _Reflections(job, matrix[edges[number] : edges[number + 1]])
        stack[number + 1] = block.r(n)
        if q is not None:
            kept[number] = block

    job.split(count, reduce)
    if q is None:
        return _factor_one(job, stack.reshape(-1, n), None)
    tops = np.empty_like(stack)
    r = _factor_one(job, stack.reshape(-1, n), tops.reshape(-1, n))
    q[:n] = tops[0]
    job.split(count, lambda i: kept.pop(i).fill_q(q[edges[i] : edges[i + 1]], tops[i + 1]))
    return r


def _factor_one(job: Job, matrix: Array, q: Array | None) -> Array:
    width = min(matrix.shape) if q is None else q.shape[1]
    if is_tall(*matrix.shape) and width == matrix.shape[1]:
        return _factor_tall(job, matrix, q)
    reflections = _Reflections(job, matrix)
    if q is not None:
        reflections.fill_q(q)
    return reflections.r(width)


def factor(job: Job, matrices: Array, q: Array | None = None) -> Array:
    """Returns `R`. Fills `q`, if given, whose shape says whether it is the complete one."""
    _, rows, columns = matrices.shape
    width = min(rows, columns) if q is None else q.shape[2]
    if columns and rows * max(columns, width) > _BLOCK_ELEMENTS:
        targets = [None] * len(matrices) if q is None else list(q)
        return np.stack([*map(functools.partial(_factor_one, job), matrices, targets)])
    if q is None:
        return np.triu(lapack.reflect(matrices)[0][:, :width])
    q[...], r = lapack.qr(matrices, complete=width > columns)
    return r


def cost(rows: int, columns: int, width: int, dtype: DType) -> Cost:
    """For a `Q` of `width` columns."""
    height = _block_rows(columns) if is_tall(rows, columns) and width <= columns else rows
    # A thread holds some columns and their reflections' workspace, and may hold a copy of both.
    shared = height * min(_TASK_COLUMNS, max(columns, width)) + 2 * _TASK_COLUMNS * _PANEL
    matrix, q, r = rows * columns, rows * width, width * columns
    elements = _COPIES * (matrix + q + r) + _PANEL * (columns + 2)
    work = slowness(dtype) * (2 * rows * (columns + width) * (min(rows, columns) + 32) + 20_000)
    return Cost(elements * dtype.itemsize, work, thread_bytes=2 * shared * dtype.itemsize)


def decompose(job: Job, q: Array, r: Array, matrices: Array) -> None:
    matrices, powers = in_safe_range(matrices, working_dtype(matrices.dtype))
    unrounded = q if q.dtype == matrices.dtype else np.empty(q.shape, matrices.dtype)
    deliver(r, times_power_of_two(factor(job, matrices, unrounded), powers), "an entry of R")
    if unrounded is not q:
        q[...] = unrounded
