"""Resizes images of shape `[count, height, width, channels]`, with pixels' centres aligned.

The centre of new pixel `i` lies at `((2i + 1) * old - new) / (2 * new)` among the old pixels. That
fraction is kept in whole numbers, so no position is rounded to the wrong side.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import FLOAT32, FLOAT64, UINT8, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.shapes import Shape
from tensorwire.kernels.jit.compiler import kernel, reads, writes
from tensorwire.kernels.jit.simd import start_of


def nearest_positions(old: int, _job: Job, out: Array) -> None:
    """Halfway between two pixels, the earlier is taken."""
    out[...] = ((2 * np.arange(len(out)) + 1) * old - 1) // (2 * len(out))


class _Taps(NamedTuple):
    """The two old positions that each new one is blended from, and their weights: `[2, new]`."""

    positions: Array
    weights: Array


def _taps(old: int, new: int, whole_weights: bool) -> _Taps:
    centres = np.clip((2 * np.arange(new) + 1) * old - new, 0, (old - 1) * 2 * new)
    below, past = np.divmod(centres, 2 * new)
    # An exact position takes half of its pixel twice, since 0 times an infinite neighbour is NaN.
    upper = np.where(past, past, new).astype(FLOAT64)
    lower = 2 * new - upper
    if not whole_weights:
        lower /= 2 * new
        upper = 1 - lower
    return _Taps(np.stack((below, below + (past > 0))), np.stack((lower, upper)))


def _for_each_channel(taps: _Taps, channels: int) -> _Taps:
    positions = taps.positions[..., None] * channels + np.arange(channels)
    return _Taps(positions.reshape(2, -1), taps.weights.repeat(channels, axis=1))


_TAP_TYPES = (reads(int64, 2), reads(float64, 2))


@kernel(
    *[
        (writes(kind, 3), reads(kind, 3), *_TAP_TYPES, *_TAP_TYPES, writes(float64), float64)
        for kind in (uint8, float32, float64)
    ]
)
def blend(
    out: Array,
    x: Array,
    rows: Array,
    row_weights: Array,
    columns: Array,
    column_weights: Array,
    room: Array,
    divisor: float,
) -> None:
    """Blend two rows, then pairs within that. With a divisor, round the quotients to integers."""
    count, height, width = out.shape
    old_width = x.shape[2]
    mixed, line = start_of(room), start_of(room) + old_width
    left, left_weight = start_of(columns), start_of(column_weights)
    right, right_weight = left + width, left_weight + width
    for number in range(count * height):
        image, row = number // height, number % height
        top = start_of(x) + (image * x.shape[1] + rows[0, row]) * old_width
        bottom = start_of(x) + (image * x.shape[1] + rows[1, row]) * old_width
        top_weight, bottom_weight = row_weights[0, row], row_weights[1, row]
        for i in range(old_width):
            mixed[i] = top[i] * top_weight + bottom[i] * bottom_weight
        for i in range(width):
            line[i] = mixed[left[i]] * left_weight[i] + mixed[right[i]] * right_weight[i]
        target = start_of(out) + number * width
        for i in range(width):
            target[i] = np.rint(line[i] / divisor) if divisor else line[i]


def _write_converted(out: Array, blended: Array) -> None:
    if out.itemsize == 8:
        # The largest 64-bit integers round up to a float that is out of their range.
        np.minimum(blended, np.nextafter(np.iinfo(out.dtype).max, 0), out=blended)
    assign(out, blended)


def scratch_bytes(new: Shape, channels: int) -> int:
    return 96 * (new[0] + new[1] * channels)


def task_bytes(line: int, rows: int) -> int:
    """`line` counts the elements of an old row and a new one, and `rows` all the new rows."""
    return 64 * max(line, min(TILE_ELEMENTS, line * rows)) + 32 * min(rows, 2 * TILE_ELEMENTS)


def resize_linear(job: Job, out: Array, x: Array) -> None:
    (height, width, channels), (new_height, new_width) = x.shape[-3:], out.shape[-3:-1]
    x, out = (
        x.reshape(-1, height, width * channels),
        out.reshape(-1, new_height, new_width * channels),
    )
    # With whole weights, integers are blended exactly and rounded once.
    whole = not is_float(x.dtype)
    divisor = 4.0 * new_height * new_width if whole else 0.0
    rows = _taps(height, new_height, whole)
    columns = _for_each_channel(_taps(width, new_width, whole), channels)
    line = x.shape[2] + out.shape[2]
    direct = x.dtype in (UINT8, FLOAT32, FLOAT64)
    images, bands = tile_cuts(out.shape[:2], max(1, TILE_ELEMENTS * (4 if direct else 1) // line))

    def task(number: int) -> None:
        batch, band = images[number // len(bands)], bands[number % len(bands)]
        positions, weights = (np.ascontiguousarray(each[:, band]) for each in rows)
        target, room = out[batch, band], np.empty(line)
        if direct:
            blend(target, x[batch], positions, weights, *columns, room, divisor)
            return
        source = x[batch].take(positions.reshape(-1), axis=1).astype(FLOAT64)
        blended, in_turn = np.empty(target.shape), np.arange(positions.size).reshape(2, -1)
        blend(blended, source, in_turn, weights, *columns, room, divisor)
        _write_converted(target, blended)

    job.split(len(images) * len(bands), task)
