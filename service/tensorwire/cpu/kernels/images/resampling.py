"""Resizes images along one axis, with a filter of any width."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT32, UINT8, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.cpu.kernels.images import byte_pixels
from tensorwire.cpu.kernels.images.resizing import write_converted
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import VECTOR_BYTES, Pointer, lane_count, load, start_of, store

# Pillow rounds its weights for uint8 to multiples of this, and float64 then adds them exactly.
_UINT8_WEIGHT_STEP = 2.0**-byte_pixels.WEIGHT_BITS
# uint8 needs no temporary copy, so its tiles can be larger.
_UINT8_TILE_ELEMENTS = 8 * TILE_ELEMENTS
# The arrays that NumPy holds at once while it finds the taps, or converts a tile.
_TEMPORARY_BYTES = 8 * FLOAT64.itemsize
_ROWS_AT_ONCE = 4
_MOST_CACHED_TAPS = 1 << 14


class Filter(NamedTuple):
    """With `antialias` it is Pillow's, and otherwise that of OpenCV, PyTorch and ONNX."""

    cubic: bool
    antialias: bool

    def stretch(self, old: int, new: int) -> float:
        return max(old / new, 1) if self.antialias else 1

    def tap_count(self, old: int, new: int) -> int:
        return 2 * math.ceil((1 + self.cubic) * self.stretch(old, new)) + 1

    def weigh(self, distances: Array) -> Array:
        if not self.cubic:
            return np.asarray(np.maximum(1 - distances, 0))
        slope = -0.5 if self.antialias else -0.75
        near = ((slope + 2) * distances - (slope + 3)) * distances * distances + 1
        far = (((distances - 5) * distances + 8) * distances - 4) * slope
        return np.where(distances < 1, near, np.where(distances < 2, far, 0))

    def taps(self, old: int, new: int) -> tuple[Array, Array]:
        """The old positions that each new one is blended from, and their weights."""
        # In units of `1 / (2 * new)` of a pixel, so that no position is rounded.
        centres, reach = (2 * np.arange(new)[:, None] + 1) * old, self.tap_count(old, new) // 2
        positions = centres // (2 * new) + np.arange(-reach, reach + 1)
        distances = np.abs((2 * positions + 1) * new - centres) / (2 * new)
        weights = self.weigh(distances / self.stretch(old, new))
        inside = positions.clip(0, old - 1)
        if self.antialias:
            weights *= inside == positions
        return inside, weights / weights.sum(axis=1, keepdims=True)


# For a small image, finding them costs a good part of what using them does.
_cached_taps = functools.lru_cache(16)(Filter.taps)


@inlined
def _finish(target: Pointer, sums: Pointer, count: int, rounds: bool) -> None:
    for i in range(count):
        target[i] = min(max(sums[i] + 0.5, 0.0), 255.0) if rounds else sums[i]


_SIGNATURES: list[tuple[Any, ...]] = [
    (writes(kind, 3), reads(kind, 3), reads(int64, 2), reads(float64, 2), writes(float64, 2))
    for kind in (uint8, float32, float64)
]


@kernel(*_SIGNATURES)
def _blend_pixels(out: Array, x: Array, positions: Array, weights: Array, scratch: Array) -> None:
    """A vector takes a pixel's channels at once. The next pixel overwrites what it has too many.

    Four rows go together, since each sum must wait for its last addition.
    """
    count, new, channels = out.shape
    apart, middle = scratch.shape[1], weights.shape[1] // 2
    lines, sums = start_of(scratch), start_of(scratch) + _ROWS_AT_ONCE * apart
    for first in range(0, count, _ROWS_AT_ONCE):
        rows = min(_ROWS_AT_ONCE, count - first)
        for row in range(rows):
            source, line = start_of(x) + (first + row) * x.shape[1] * channels, lines + row * apart
            for i in range(x.shape[1] * channels):
                line[i] = source[i]
        for pixel in range(new):
            for done in range(0, channels, lane_count(lines)):
                # The middle tap's weight is never 0, and 0 times an infinite neighbour is NaN.
                at = lines + positions[pixel, middle] * channels + done
                weight = weights[pixel, middle]
                a, b = load(at) * weight, load(at + apart) * weight
                c, d = load(at + 2 * apart) * weight, load(at + 3 * apart) * weight
                for tap in range(weights.shape[1]):
                    weight = weights[pixel, tap]
                    if weight != 0 and tap != middle:
                        at = lines + positions[pixel, tap] * channels + done
                        a, b = a + load(at) * weight, b + load(at + apart) * weight
                        c, d = c + load(at + 2 * apart) * weight, d + load(at + 3 * apart) * weight
                total = sums + pixel * channels + done
                store(total, a)
                store(total + apart, b)
                store(total + 2 * apart, c)
                store(total + 3 * apart, d)
        for row in range(rows):
            target = start_of(out) + (first + row) * new * channels
            _finish(target, sums + row * apart, new * channels, out.itemsize == 1)


@kernel(*_SIGNATURES)
def _blend_rows(out: Array, x: Array, positions: Array, weights: Array, scratch: Array) -> None:
    count, new, length = out.shape
    sums = start_of(scratch)
    for number in range(count * new):
        image, row = start_of(x) + number // new * x.shape[1] * length, number % new
        for i in range(length):
            sums[i] = 0
        for tap in range(weights.shape[1]):
            source, weight = image + positions[row, tap] * length, weights[row, tap]
            if weight != 0:
                for i in range(length):
                    sums[i] += source[i] * weight
        _finish(start_of(out) + number * length, sums, length, out.itemsize == 1)


def scratch_bytes(chosen: Filter, old: int, new: int) -> int:
    return _TEMPORARY_BYTES * new * chosen.tap_count(old, new)


def task_bytes(elements: int) -> int:
    """`elements` counts those that one row of the result is made from, and its own."""
    return _TEMPORARY_BYTES * (max(elements, TILE_ELEMENTS) + elements)


def _blend(
    function: Any, out: Array, x: Array, positions: Array, weights: Array, line: int
) -> None:
    # Vectors reach past the end of each line.
    scratch = np.zeros((2 * _ROWS_AT_ONCE if function is _blend_pixels else 1, line + VECTOR_BYTES))
    if out.dtype == x.dtype and x.dtype in (UINT8, FLOAT32, FLOAT64):
        function(out, x, positions, weights, scratch)
        return
    first, blended = positions.min(), np.empty(out.shape)
    source = x[:, first : positions.max() + 1].astype(FLOAT64, order="C")
    function(blended, source, positions - first, weights, scratch)
    if not is_float(out.dtype):
        limits = (
            (0, 1) if out.dtype.kind == "b" else (np.iinfo(out.dtype).min, np.iinfo(out.dtype).max)
        )
        blended.clip(*limits, out=blended)
    write_converted(out, blended)


def resample(chosen: Filter, axis: int, job: Job, out: Array, x: Array) -> None:
    """`axis` is -2 for the width, or -3 for the height."""
    old, new, inner = x.shape[axis], out.shape[axis], math.prod(x.shape[axis + 1 :])
    x, out = x.reshape(-1, old, inner), out.reshape(-1, new, inner)
    are_few = new * chosen.tap_count(old, new) <= _MOST_CACHED_TAPS
    positions, weights = (_cached_taps if are_few else Filter.taps)(chosen, old, new)
    if x.dtype == UINT8 and chosen.antialias:
        weights = np.round(weights / _UINT8_WEIGHT_STEP) * _UINT8_WEIGHT_STEP
    are_bytes = x.dtype == out.dtype == UINT8
    tile = _UINT8_TILE_ELEMENTS if are_bytes else TILE_ELEMENTS
    if axis == -2:
        line = max(old, new) * inner
        blend: Callable[[Array, Array, Array, Array], None]
        if are_bytes and inner <= byte_pixels.PIXEL_BYTES:
            blend, weights = byte_pixels.blend, (weights / _UINT8_WEIGHT_STEP).astype(INT32)
        else:
            blend = functools.partial(_blend, _blend_pixels, line=line)

        def blend_pixels(start: int, stop: int) -> None:
            blend(out[start:stop], x[start:stop], positions, weights)

        job.split_range(len(x), max(1, tile // line), blend_pixels)
        return
    rows_read = max(weights.shape[1], -(-old // new))
    images, bands = tile_cuts(out.shape[:2], max(1, tile // (inner * rows_read)))

    def blend_rows(number: int) -> None:
        batch, band = images[number // len(bands)], bands[number % len(bands)]
        _blend(_blend_rows, out[batch, band], x[batch], positions[band], weights[band], inner)

    job.split(len(images) * len(bands), blend_rows)
