"""LU and Cholesky factors of large real matrices, a panel of rows at a time, in native code.

They are laid out as `blocked` has LAPACK's. So a row-major M, with its columns swapped, becomes a
lower triangle times an upper one with a diagonal of ones; or, if it is symmetric, RᵀR. This takes
about half the time of OpenBLAS's panels, triangular solves and products.

A matrix is padded with zeros to whole tiles. Its size alone fixes the order of each sum.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import boolean, float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels.linalg.square.factoring.tile_steps import (
    TILE_BYTES,
    TILE_ROWS,
    solve_tile,
    subtract_from_tile,
)
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.panels import find_pivot
from tensorwire.cpu.kernels.linalg.square.stacks import aligned_scratch, map_strips, spread_pitch
from tensorwire.cpu.numba.compiler import c_function, helper, inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    element_bytes,
    lane_count,
    larger,
    largest_lane,
    load,
    load_first,
    multiply_add,
    pointer_at,
    splat,
    start_of,
    store,
)
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.cpu.parallel.records import reader_of, record_of, words_at

# A smaller matrix would be mostly padding.
_LEAST_SIDE = 96
# The matrix is read once for each panel, so one that is past the cache has thick ones.
_THIN_PANEL, _THICK_PANEL, _LARGEST_WITH_THIN_PANELS = 64, 128, 1024
_TASK_ROWS = 32
# In multiply-adds.
_WORK_BETWEEN_CHECKS = 1 << 26
# A tile does this many multiply-adds in the time that `ParallelLoop` counts as one addition.
_SPEEDUP = 16
# Only their dtypes count.
_SINGLES, _DOUBLES = np.zeros(1, FLOAT32), np.zeros(1, FLOAT64)


class _Frame(NamedTuple):
    address: int
    element_bytes: int
    n: int
    # With the padding.
    size: int
    pitch: int
    panel: int
    # The address of the column that each pivot came from, or 0 if the matrix is symmetric.
    swaps: int


_frame_at = reader_of(record_of(_Frame))


@inlined
def _swap_columns(row: Pointer, swaps: Pointer, first: int, stop: int) -> None:
    for k in range(first, stop):
        row[k], row[swaps[k]] = row[swaps[k]], row[k]


@helper
def _update(m: Pointer, frame: _Frame, first: int, stop: int, top: int, bottom: int) -> None:
    """Eliminate from the rows `top:bottom` with the pivots `first:stop`."""
    pitch, width = frame.pitch, TILE_BYTES // element_bytes(m)
    pivot_rows = m + first * pitch
    if not frame.swaps:
        for column in range(top, frame.size, width):
            for row in range(top, min(bottom, column + width), TILE_ROWS):
                tile, left = m + (row * pitch + column), pivot_rows + row
                subtract_from_tile(tile, pitch, left, (1, pitch), pivot_rows + column, stop - first)
        return
    for row in range(top, bottom):
        _swap_columns(m + row * pitch, words_at(frame.swaps), first, stop)
    for column in range(first, frame.size, width):
        depth = min(column, stop) - first
        for row in range(top, bottom, TILE_ROWS):
            tile, left = m + (row * pitch + column), m + (row * pitch + first)
            subtract_from_tile(tile, pitch, left, (pitch, 1), pivot_rows + column, depth)
            if column < stop:
                solve_tile(tile, pitch, m + (column * pitch + column))


@inlined
def _take_pivot(m: Pointer, frame: _Frame, k: int, first: int, bottom: int) -> None:
    """Swap it onto the diagonal in the rows `first:bottom`, or else take its square root."""
    pivot_row = m + k * frame.pitch
    if frame.swaps:
        swaps = words_at(frame.swaps)
        swaps[k] = find_pivot(pivot_row, k, frame.n)
        for row in range(first, bottom):
            _swap_columns(m + row * frame.pitch, swaps, k, k + 1)
    else:
        pivot_row[k] = math.sqrt(pivot_row[k])


@inlined
def _eliminate(m: Pointer, frame: _Frame, k: int, bottom: int) -> None:
    """With pivot `k`, down to `bottom`, which is also the next column at which a tile starts."""
    pivot_row, lanes = m + k * frame.pitch, lane_count(m)
    if pivot_row[k] == 0:
        return
    reciprocals = splat(1, m) / pivot_row[k]
    for j in range(k + 1, bottom):
        pivot_row[j] /= pivot_row[k]
    for j in range(bottom, frame.size, lanes):
        store(pivot_row + j, load(pivot_row + j) * reciprocals)
    for i in range(k + 1, bottom):
        row = m + i * frame.pitch
        factor = -row[k] if frame.swaps else -pivot_row[i]
        for j in range(k + 1, bottom):
            row[j] += pivot_row[j] * factor
        for j in range(bottom, frame.size, lanes):
            store(row + j, multiply_add(load(pivot_row + j), factor, load(row + j)))


@helper
def _run_task(m: Pointer, frame: _Frame, task: int, done: int) -> None:
    """Apply the panel that ends at `done`. Task 0 takes the next panel, and factors it too."""
    next_done, width = min(done + frame.panel, frame.size), TILE_BYTES // element_bytes(m)
    if task:
        top = next_done + (task - 1) * _TASK_ROWS
        _update(m, frame, done - frame.panel, done, top, min(top + _TASK_ROWS, frame.size))
        return
    if done:
        _update(m, frame, done - frame.panel, done, done, next_done)
    for top in range(done, next_done, width):
        if top > done:
            _update(m, frame, done, top, top, top + width)
        for k in range(top, min(top + width, frame.n)):
            _take_pivot(m, frame, k, done, top + width)
            _eliminate(m, frame, k, top + width)


@c_function
def _task(frame_address: int, task: int, done: int, _scratch: int, _is_first: int) -> int:
    frame = _frame_at(frame_address, 0)
    if frame.element_bytes == element_bytes(_SINGLES):
        _run_task(pointer_at(frame.address, _SINGLES), frame, task, done)
    else:
        _run_task(pointer_at(frame.address, _DOUBLES), frame, task, done)
    return 0


@kernel(*[(writes(t, 2), reads(int64), int64, int64, int64) for t in (float32, float64)])
def _finish_rows(padded: Array, swaps: Array, panel: int, start: int, stop: int) -> float:
    """Make the swaps that followed each row's panel. Returns the lower triangle's largest entry."""
    zero = splat(0, padded)
    largest = zero
    for i in range(start, stop):
        row = start_of(padded) + i * padded.shape[1]
        _swap_columns(row, start_of(swaps), (i // panel + 1) * panel, len(swaps))
        for j in range(0, i + 1, lane_count(row)):
            largest = larger(abs(load_first(row + j, i + 1 - j, zero)), largest)
    return float(largest_lane(largest))


@kernel(*[(reads(t, 2), writes(t, 2), *[int64] * 4, boolean) for t in (float32, float64)])
def _substitute(
    padded: Array, sides: Array, n: int, first: int, start: int, stop: int, upper: bool
) -> None:
    """Solve in place for the rows `start:stop`: upward with the upper triangle, or else downward
    with the lower, for which the rows before `first` are zeros."""
    m, x, lanes = start_of(padded), start_of(sides), lane_count(sides)
    m_pitch, pitch, width = padded.shape[1], sides.shape[1], TILE_BYTES // element_bytes(sides)
    # What follows the last whole tile is only padding.
    columns = (pitch - lanes) // width * width
    last_top = (stop - 1) // TILE_ROWS * TILE_ROWS
    for done in range(0, stop - start, TILE_ROWS):
        top = last_top - done if upper else start + done
        bottom = min(top + TILE_ROWS, n)
        solved, depth = (bottom, n - bottom) if upper else (first, top - first)
        for column in range(0, columns, width):
            tile, right = x + (top * pitch + column), x + (solved * pitch + column)
            subtract_from_tile(
                tile, pitch, m + (top * m_pitch + solved), (m_pitch, 1), right, depth
            )
        for within in range(bottom - top):
            i = bottom - 1 - within if upper else top + within
            nearest = i + 1 if upper else top
            for j in range(0, columns, lanes):
                total = load(x + (i * pitch + j))
                for k in range(nearest, nearest + within):
                    total = multiply_add(load(x + (k * pitch + j)), -padded[i, k], total)
                store(x + (i * pitch + j), total if upper else total / padded[i, i])


def suits(n: int, dtype: DType) -> bool:
    return dtype.kind == "f" and n >= _LEAST_SIDE


def padded_empty(job: Job, shape: Shape, dtype: DType) -> Array:
    """Zeros fill a stack up to whole tiles, and at least a vector of them follows each row."""
    count, rows, columns = shape
    width, lanes = TILE_BYTES // dtype.itemsize, VECTOR_BYTES // dtype.itemsize
    height = math.ceil(rows / width) * width
    pitch = spread_pitch(math.ceil(columns / width) * width + lanes, dtype)
    padded = aligned_scratch(job, count * height * pitch, dtype).reshape(count, height, pitch)
    padded[:, rows:] = padded[:, :rows, columns:] = 0
    return padded


def padded_copy(job: Job, stack: Array) -> Array:
    padded = padded_empty(job, stack.shape, stack.dtype)
    job.copy(padded[:, : stack.shape[1], : stack.shape[2]], stack)
    return padded


def _panel_for(n: int) -> int:
    return _THIN_PANEL if n <= _LARGEST_WITH_THIN_PANELS else _THICK_PANEL


def _factor(job: Job, matrix: Array, n: int, swaps_address: int) -> None:
    (size, pitch), panel = matrix.shape, _panel_for(n)
    frame = _Frame(matrix.ctypes.data, matrix.itemsize, n, size, pitch, panel, swaps_address)
    words = np.array(frame, INT64)
    for done in range(0, size, panel):
        job.check()
        later_rows = max(0, size - done - panel) if done else 0
        tasks, work = 1 + math.ceil(later_rows / _TASK_ROWS), (size - done) ** 2 * panel // _SPEEDUP
        ParallelLoop(_task.address, done, tasks, work).run(job, words)


def factor_lu(job: Job, padded: Array, n: int) -> tuple[Array, Array]:
    """In place. Returns the column that each pivot came from, and the lower triangles' largest."""
    swaps, panel = np.empty((len(padded), n), INT64), _panel_for(n)
    for matrix, own_swaps in zip(padded, swaps, strict=True):
        _factor(job, matrix, n, own_swaps.ctypes.data)

    def finish(rows: slice) -> Array:
        members = zip(padded, swaps, strict=True)
        return np.array([_finish_rows(*each, panel, rows.start, rows.stop) for each in members])

    return swaps, map_strips(job, padded[:, :n, :n], finish).max(axis=0)


def factor_cholesky(job: Job, padded: Array, n: int) -> None:
    """In place. A pivot that is not positive leaves 0 or NaN on the diagonal."""
    for matrix in padded:
        _factor(job, matrix, n, swaps_address=0)


def solve(job: Job, padded: Array, rhs: Array, first: int = 0) -> Array:
    """With LU factors, on the calling thread. The rows of the result are in the pivots' order.

    The rows of `rhs` before `first`, which is a whole number of tiles, must be zeros.
    """
    (_, n, columns), sides = rhs.shape, padded_copy(job, rhs)
    step = math.ceil(_WORK_BETWEEN_CHECKS / (n * columns * TILE_ROWS)) * TILE_ROWS
    downward = [(start, False) for start in range(first, n, step)]
    upward = [(start, True) for start in reversed(range(0, n, step))]
    for factors, own_sides in zip(padded, sides, strict=True):
        for start, upper in downward + upward:
            job.check()
            _substitute(factors, own_sides, n, first, start, min(n, start + step), upper)
    return sides[:, :n, :columns]
