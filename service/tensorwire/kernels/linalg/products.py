"""Matrix products on BLAS, cut into fixed blocks that threads share."""

import itertools
from collections.abc import Iterator

import numpy as np
from numba import float32, float64

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true, misfits
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.shapes import Shape
from tensorwire.kernels.jit.compiler import kernel, reads, writes
from tensorwire.kernels.jit.simd import (
    lane_count,
    load_first,
    multiply_add,
    splat,
    start_of,
    store_first,
)
from tensorwire.kernels.linalg import blas
from tensorwire.kernels.reduce import limbs

_BLOCK = 256
# The stretch of the inner axis that is converted at a time.
_DEPTH = 512
_TINY_PRODUCT = 12**3


@kernel(*[(reads(t, 3, "A"), reads(t, 3), writes(t, 3)) for t in (float32, float64)])
def _multiply_tiny(left: Array, right: Array, out: Array) -> None:
    count, rows, columns = out.shape
    depth, lanes, zero = left.shape[2], lane_count(out), splat(0, out)
    for member in range(count):
        for row in range(rows):
            for column in range(0, columns, lanes):
                total, source = zero, start_of(right) + (member * depth * columns + column)
                for step in range(depth):
                    values = load_first(source + step * columns, columns - column, zero)
                    total = multiply_add(values, left[member, row, step], total)
                target = start_of(out) + ((member * rows + row) * columns + column)
                store_first(target, columns - column, total)


def matmul(left: Array, right: Array) -> Array:
    """`left @ right`, for float32 or float64 stacks of one batch shape.

    BLAS takes a lock for each matrix, so on tiny ones a second thread would halve its speed.
    """
    *batch, rows, depth = left.shape
    columns = right.shape[-1]
    out = np.empty((*batch, rows, columns), left.dtype)
    if not 0 < rows * depth * columns <= _TINY_PRODUCT:
        for member in np.ndindex(*batch[:-1]):
            blas.multiply(out[member], left[member], right[member])
        return out
    right = np.ascontiguousarray(right).reshape(-1, depth, columns)
    _multiply_tiny(left.reshape(-1, rows, depth), right, out.reshape(-1, rows, columns))
    return out


def multiply(job: Job, left: Array, right: Array) -> Array:
    """The products of two equally long stacks of float matrices."""
    out = np.empty((*left.shape[:2], right.shape[2]), left.dtype)

    def task(start: int, stop: int) -> None:
        out[:, start:stop] = matmul(left[:, start:stop], right)

    job.split_range(left.shape[1], _BLOCK, task)
    return out


def stack_boxes(batch: Shape, members: int, *axes: tuple[int, int]) -> list[tuple[slice, ...]]:
    """Boxes of at most `members` matrices, cut further along each (length, step) of `axes`."""
    cuts = [tile_cuts((length,), step)[0] for length, step in axes]
    return list(itertools.product(*tile_cuts(batch, max(1, members)), *cuts))


def _tile(rows: int, depth: int, columns: int) -> tuple[int, int, int]:
    """The height and width of one task's part of a product, and the elements that it touches."""
    height, width = min(rows, _BLOCK), min(columns, 2 * _BLOCK)
    return height, width, (height + width) * min(depth, _DEPTH) + height * width


def boxes(batch: Shape, rows: int, depth: int, columns: int) -> list[tuple[slice, ...]]:
    """Cut a stack of products into tasks, by its shape alone."""
    height, width, elements = _tile(rows, depth, columns)
    return stack_boxes(batch, TILE_ELEMENTS // elements, (rows, height), (columns, width))


def task_bytes(count: int, rows: int, depth: int, columns: int, dtype: DType) -> int:
    """The most that one task's temporary arrays take."""
    *_, one = _tile(rows, depth, columns)
    return min(count * one, max(one, TILE_ELEMENTS)) * (16 if is_float(dtype) else 128)


def _depth_slices(job: Job, left: Array, right: Array) -> Iterator[tuple[Array, Array]]:
    for start in range(0, left.shape[-1], _DEPTH):
        job.check()
        yield left[..., start : start + _DEPTH], right[..., start : start + _DEPTH, :]


def float_product(job: Job, out: Array, left: Array, right: Array) -> int | None:
    """Returns the first position at which finite factors gave a result that is not."""
    if out.itemsize >= 4:
        out[...] = matmul(left, right)
    else:
        total = np.zeros(out.shape, FLOAT32)
        for a, b in _depth_slices(job, left, right):
            total += matmul(a.astype(FLOAT32), b.astype(FLOAT32))
        out[...] = total
    lost = ~np.isfinite(out)
    if lost.any():
        for a, b in _depth_slices(job, left, right):
            lost &= np.isfinite(a).all(-1, keepdims=True) & np.isfinite(b).all(-2, keepdims=True)
    return first_true(lost)


def _digits(values: Array) -> list[Array]:
    """As few 16-bit digits as the values need, lowest first; the last carries the sign."""
    bits = max(int(values.max()), -1 - int(values.min()), 1).bit_length()
    *lower, top = range(0, bits, 16)
    return [(values >> shift & 0xFFFF).astype(FLOAT64) for shift in lower] + [
        (values >> top).astype(FLOAT64)
    ]


def integer_product(job: Job, out: Array, left: Array, right: Array) -> int | None:
    """Exact, and still on BLAS: products of short digits add up in float64 without rounding.

    Returns the first position whose value does not fit.
    """
    places = [np.zeros(out.shape, INT64) for _ in range(3)]
    for a, b in _depth_slices(job, left, right):
        for (i, first), (j, second) in itertools.product(
            enumerate(_digits(a)), enumerate(_digits(b))
        ):
            places += [np.zeros(out.shape, INT64) for _ in range(i + j + 2 - len(places))]
            places[i + j] += matmul(first, second).astype(INT64)
        for lower, upper in itertools.pairwise(places):
            upper += lower >> 16
            lower &= 0xFFFF
    high = places[-1]
    for place in places[-2:1:-1]:
        high = high.clip(-(2**40), 2**40) << 16 | place
    values, lost = limbs.join(
        high, places[1] << 16 | places[0], UINT64 if out.dtype.kind == "u" else INT64
    )
    out[...] = values
    return first_true(lost | misfits(values, out.dtype))
