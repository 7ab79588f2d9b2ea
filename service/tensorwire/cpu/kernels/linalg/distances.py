"""Euclidean distances between two sets of points, summed from the differences themselves.

Expanding the square into a matrix product would lose all the digits of a short distance between
points far from the origin. The product's tiles take differences at nearly the same speed.
"""

import functools
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_complex
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.products import tiles
from tensorwire.cpu.kernels.linalg.products.blocks import (
    Index,
    Sizes,
    add_spans,
    depth_slices,
    pending_sums,
    split_blocks,
)
from tensorwire.cpu.kernels.linalg.products.conversion import converted
from tensorwire.cpu.kernels.linalg.products.floats import tile_block

# Coordinates that are redone at a time.
_REDO_ELEMENTS = 1 << 14


def _add_squares(out: Array, left: Array, right: Array) -> bool:
    if is_complex(left.dtype):
        left, right = (
            np.concatenate([x.real, x.imag], axis) for x, axis in ((left, 2), (right, 1))
        )
    return tiles.multiply(out, converted(left, out.dtype), converted(right, out.dtype), True)


def _gaps(first: Array, second: Array) -> Array:
    """The size of each difference, in float64."""
    if first.dtype.kind in "iu":
        wrapped = np.maximum(first, second) - np.minimum(first, second)
        return np.asarray(wrapped.view(f"u{first.itemsize}").astype(FLOAT64))
    wide = np.complex128 if is_complex(first.dtype) else FLOAT64
    return np.asarray(np.abs(first.astype(wide) - second.astype(wide)))


def _redo(job: Job, out: Array, left: Array, right: Array, chosen: Array) -> Index | None:
    """Measure the `chosen` pairs with scaling. Returns the first whose distance does not fit."""
    positions, step = np.flatnonzero(chosen), max(1, _REDO_ELEMENTS // left.shape[2])
    for start in range(0, len(positions), step):
        members, rows, columns = index = np.unravel_index(positions[start:][:step], out.shape)
        distances, finite = np.zeros(len(rows)), np.ones(len(rows), bool)
        for a, b in depth_slices(job, left, right, _REDO_ELEMENTS):
            first, second = a[members, rows], b[members, :, columns]
            finite &= (np.isfinite(first) & np.isfinite(second)).all(axis=1)
            gaps = np.column_stack([distances, _gaps(first, second)])
            powers = np.frexp(gaps.max(axis=1))[1]
            squares = np.square(np.ldexp(gaps, -powers[:, None]))
            distances = np.ldexp(np.sqrt(squares.sum(axis=1)), powers)
        rounded = np.empty(len(rows), out.dtype)
        assign(rounded, distances)
        out[index] = rounded
        if (lost := first_true(finite & ~np.isfinite(rounded))) is not None:
            return tuple(int(axis[lost]) for axis in index)
    return None


def _pairs_with(job: Job, left: Array, right: Array, test: Callable[[Array], Array]) -> Array:
    """Marks the pairs of which either point has a coordinate that passes the test.

    Each pair is judged alone, so that its bits do not depend on the block that it is in.
    """
    rows, columns = np.zeros_like(left[..., :1], bool), np.zeros_like(right[:, :1], bool)
    for a, b in depth_slices(job, left, right, 4 * tiles.RUN):
        rows |= test(a).any(axis=2, keepdims=True)
        columns |= test(b).any(axis=1, keepdims=True)
    return np.asarray(rows | columns)


def _is_tiny(least: float, points: Array) -> Array:
    if is_complex(points.dtype):
        return _is_tiny(least, points.real) | _is_tiny(least, points.imag)
    return np.asarray((np.abs(points) < least) & (points != 0))


def _is_rounded(points: Array) -> Array:
    """Whether float64 may round these integers."""
    return (points > 2**53) | (points < -(2**53))


class Distances:
    """The plan for `rows` points against `columns` points, each of `depth` coordinates."""

    def __init__(self, sizes: Sizes, dtype: DType, whole: Sizes | None = None) -> None:
        """`dtype` is the result's, and `whole` is as for a `Product`."""
        sizes = Sizes(*(max(1, size) for size in sizes))
        self._dtype = FLOAT64 if dtype == FLOAT64 else FLOAT32
        self._block = block = tile_block(sizes)._replace(depth=tile_block(whole or sizes).depth)
        results = (4 + pending_sums(sizes, block)) * block.result_elements
        elements = 4 * block.factor_elements + results
        self.task_bytes = elements * self._dtype.itemsize + 128 * _REDO_ELEMENTS
        self.tasks = sizes.count(block)
        self.work = sizes.result_elements * (sizes.depth + 16) * self._dtype.itemsize // 2

    def fill(self, job: Job, out: Array, left: Array, right: Array) -> Index | None:
        """As `Product.fill`, with the points in the rows of `left` and the columns of `right`."""
        if not (out.size and left.size):
            out[...] = 0
            return None
        task = functools.partial(self._fill_block, job)
        return split_blocks(job, self._block, task, out, left, right)

    def _fill_block(self, job: Job, out: Array, left: Array, right: Array) -> Index | None:
        sums = out if out.dtype == self._dtype else np.empty(out.shape, self._dtype)
        may_be_lost = add_spans(job, self._block.depth, _add_squares, sums, left, right)
        np.sqrt(sums, out=sums)
        if sums is not out:
            out[...], may_be_lost = sums, True
        doubtful = [~np.isfinite(out)] if may_be_lost else []
        # Under this, a distance may have lost digits to squares that underflowed. Only coordinates
        # that are nearly as small can differ by so little.
        limits = np.finfo(self._dtype)
        least = float(np.sqrt(limits.tiny) / limits.eps)
        if not sums.min() >= least:
            is_tiny = functools.partial(_is_tiny, least)
            doubtful.append((sums < least) & _pairs_with(job, left, right, is_tiny))
        if left.dtype in (INT64, UINT64):
            doubtful.append(_pairs_with(job, left, right, _is_rounded))
        if not doubtful:
            return None
        return _redo(job, out, left, right, np.logical_or.reduce(doubtful))
