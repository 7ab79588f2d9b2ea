"""Resizes the width of `uint8` images with up to four channels, in Pillow's fixed point.

A pixel's channels would fill only a few lanes of a vector. So several rows are first interleaved,
with four bytes for each pixel, and a vector then takes one column of them all.
"""

import numpy as np
from numba import int32, int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT32, UINT8
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    load_as,
    move_bytes,
    on_stack,
    splat,
    start_of,
    store,
)

WEIGHT_BITS = 22
PIXEL_BYTES = 4
_LANES = VECTOR_BYTES // INT32.itemsize
# A column of the interleaved rows is then four vectors of sums.
_ROWS_AT_ONCE = _LANES
_COLUMN_BYTES = _ROWS_AT_ONCE * PIXEL_BYTES
# So many columns stay in the first-level cache while each row is written into them.
_SPAN = 256


@inlined
def _move_pixels(
    target: Pointer, target_step: int, source: Pointer, source_step: int, count: int, channels: int
) -> None:
    """Four bytes at a time, except where they would reach past the last pixel."""
    whole = max(0, count - (PIXEL_BYTES - 1) // channels)
    for pixel in range(whole):
        move_bytes(target + pixel * target_step, source + pixel * source_step, PIXEL_BYTES)
    for pixel in range(whole, count):
        for channel in range(channels):
            target[pixel * target_step + channel] = source[pixel * source_step + channel]


@kernel((writes(uint8, 3), reads(uint8, 3), reads(int64, 2), reads(int32, 2), writes(uint8, 1)))
def _blend(out: Array, x: Array, positions: Array, weights: Array, scratch: Array) -> None:
    count, new, channels = out.shape
    old = x.shape[1]
    columns, blended = start_of(scratch), start_of(scratch) + old * _COLUMN_BYTES
    sums = on_stack(weights, _COLUMN_BYTES)
    for first in range(0, count, _ROWS_AT_ONCE):
        rows = min(_ROWS_AT_ONCE, count - first)
        for left in range(0, old, _SPAN):
            for row in range(rows):
                source = start_of(x) + ((first + row) * old + left) * channels
                lane = columns + left * _COLUMN_BYTES + row * PIXEL_BYTES
                span = min(_SPAN, old - left)
                _move_pixels(lane, _COLUMN_BYTES, source, channels, span, channels)
        for pixel in range(new):
            a = b = c = d = splat(1 << (WEIGHT_BITS - 1), sums)
            for tap in range(weights.shape[1]):
                at, weight = columns + positions[pixel, tap] * _COLUMN_BYTES, weights[pixel, tap]
                a = a + load_as(at, sums) * weight
                b = b + load_as(at + _LANES, sums) * weight
                c = c + load_as(at + 2 * _LANES, sums) * weight
                d = d + load_as(at + 3 * _LANES, sums) * weight
            store(sums, a)
            store(sums + _LANES, b)
            store(sums + 2 * _LANES, c)
            store(sums + 3 * _LANES, d)
            for i in range(_COLUMN_BYTES):
                blended[pixel * _COLUMN_BYTES + i] = min(max(sums[i] >> WEIGHT_BITS, 0), 255)
        for row in range(rows):
            target = start_of(out) + (first + row) * new * channels
            lane = blended + row * PIXEL_BYTES
            _move_pixels(target, channels, lane, _COLUMN_BYTES, new, channels)


def blend(out: Array, x: Array, positions: Array, weights: Array) -> None:
    """Both are `[rows, width, channels]`. `weights` are `int32`, with `WEIGHT_BITS` of fraction."""
    scratch = np.zeros((x.shape[1] + out.shape[1]) * _COLUMN_BYTES, UINT8)
    _blend(out, x, positions, weights, scratch)
