"""Resizes images of shape `[count, height, width, channels]`, with pixels' centres aligned.

The centre of new pixel `i` lies at `((2i + 1) * old - new) / (2 * new)` among the old pixels. That
fraction is kept in whole numbers, so no position is rounded to the wrong side.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import FLOAT32, FLOAT64, UINT8, DType, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import VECTOR_BYTES, Pointer, lane_count, load, start_of, store

# Finding the taps of one new row or column holds twelve numbers.
_TAP_BYTES = 12 * FLOAT64.itemsize
# For each element of a task's rows: converted, blended and rounded copies, eight in all.
_BLENDING_BYTES = 8 * FLOAT64.itemsize


def nearest_positions(old: int, _job: Job, out: Array) -> None:
    """Halfway between two pixels, the earlier is taken."""
    out[...] = ((2 * np.arange(len(out)) + 1) * old - 1) // (2 * len(out))


class _Taps(NamedTuple):
    """The two old positions that each new one is blended from, and their weights: `[new, 2]`."""

    positions: Array
    weights: Array


def _taps(old: int, new: int, dtype: DType) -> _Taps:
    centres = np.clip((2 * np.arange(new) + 1) * old - new, 0, (old - 1) * 2 * new)
    below, past = np.divmod(centres, 2 * new)
    # An exact position takes half of its pixel twice, since 0 times an infinite neighbour is NaN.
    lower = np.where(past, 1 - past / (2 * new), 0.5).astype(dtype)
    return _Taps(np.stack((below, below + (past > 0)), 1), np.stack((lower, 1 - lower), 1))


@inlined
def _blend_columns(
    line: Pointer, mixed: Pointer, columns: Array, weights: Array, channels: int
) -> None:
    """A vector takes a pixel's channels at once. The next pixel overwrites what it has too many."""
    starts, shares = start_of(columns), start_of(weights)
    for pixel in range(len(columns)):
        left, right = mixed + starts[2 * pixel], mixed + starts[2 * pixel + 1]
        target, done = line + pixel * channels, 0
        while True:
            first, second = load(left + done), load(right + done)
            store(target + done, first * shares[2 * pixel] + second * shares[2 * pixel + 1])
            done += lane_count(line)
            if done >= channels:
                break


def _signature(kind: Any, wide: Any) -> tuple[Any, ...]:
    taps = reads(int64, 2), reads(wide, 2)
    return writes(kind, 4), reads(kind, 4), *taps, *taps, writes(wide, 2), wide


@kernel(_signature(uint8, float32), _signature(float32, float64), _signature(float64, float64))
def blend(
    out: Array,
    x: Array,
    rows: Array,
    row_weights: Array,
    columns: Array,
    column_weights: Array,
    scratch: Array,
    bias: float,
) -> None:
    """Blend two rows, then pairs of pixels in that. `bias` is added before integers truncate."""
    count, height, width, channels = out.shape
    old_line, new_line = x.shape[2] * channels, width * channels
    mixed, line = start_of(scratch), start_of(scratch) + scratch.shape[1]
    for number in range(count * height):
        image, row = start_of(x) + number // height * x.shape[1] * old_line, number % height
        top, bottom = image + rows[row, 0] * old_line, image + rows[row, 1] * old_line
        top_weight, bottom_weight = row_weights[row, 0], row_weights[row, 1]
        for i in range(old_line):
            mixed[i] = top[i] * top_weight + bottom[i] * bottom_weight
        _blend_columns(line, mixed, columns, column_weights, channels)
        target = start_of(out) + number * new_line
        for i in range(new_line):
            target[i] = line[i] + bias


def write_converted(out: Array, blended: Array) -> None:
    if not is_float(out.dtype):
        whole = np.floor(blended)
        blended = whole + (blended - whole >= 0.5)
    if out.itemsize == 8 and not is_float(out.dtype):
        # The largest 64-bit integers round up to a float that is out of their range.
        limits = np.iinfo(out.dtype)
        blended.clip(limits.min, np.nextafter(limits.max, 0), out=blended)
    assign(out, blended)


def scratch_bytes(height: int, width: int) -> int:
    return _TAP_BYTES * (height + width)


def task_bytes(line: int, rows: int) -> int:
    """`line` counts the elements of an old row and a new one, and `rows` all the new rows."""
    return _BLENDING_BYTES * max(line, min(TILE_ELEMENTS, line * rows))


def resize_linear(job: Job, out: Array, x: Array) -> None:
    x, out = x.reshape(-1, *x.shape[-3:]), out.reshape(-1, *out.shape[-3:])
    wide, bias = (FLOAT32, 0.5) if x.dtype == UINT8 else (FLOAT64, -0.0)
    rows, columns = (_taps(x.shape[axis], out.shape[axis], wide) for axis in (1, 2))
    columns.positions[...] *= x.shape[3]
    line = x[0, 0].size + out[0, 0].size
    direct = x.dtype in (UINT8, FLOAT32, FLOAT64)
    images, bands = tile_cuts(out.shape[:2], max(1, TILE_ELEMENTS * (4 if direct else 1) // line))

    def task(number: int) -> None:
        batch, band = images[number // len(bands)], bands[number % len(bands)]
        positions, weights = (each[band] for each in rows)
        # Vectors reach past the end of both lines.
        target, scratch = out[batch, band], np.zeros((2, line + VECTOR_BYTES), wide)
        if direct:
            blend(target, x[batch], positions, weights, *columns, scratch, bias)
            return
        source = x[batch].take(positions.reshape(-1), axis=1).astype(FLOAT64)
        blended, in_order = np.empty(target.shape), np.arange(positions.size).reshape(-1, 2)
        blend(blended, source, in_order, weights, *columns, scratch, bias)
        write_converted(target, blended)

    job.split(len(images) * len(bands), task)
