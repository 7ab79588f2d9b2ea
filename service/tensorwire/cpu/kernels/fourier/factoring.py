"""Decides by a transform's length whether `lanes` takes it, and makes the tables for that.

A line that is too long for one transform is seen as a matrix. Its columns are transformed, turned
and written as rows, and the columns of that are transformed again.
"""

import functools
import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, DType, complex_dtype, is_complex
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.kernels.fourier import lanes
from tensorwire.cpu.kernels.fourier.butterflies import LARGEST_FACTOR, MOST_POINTS
from tensorwire.cpu.kernels.fourier.lanes import FINE_BITS, Real, Tables, Turns

_FEWEST_POINTS = 8
# The tables of the longest take about 200 KB, and its turns 600 KB.
_CACHED_TABLES, _CACHED_TURNS = 16, 4


@functools.lru_cache(256)
def _factors(points: int) -> tuple[int, ...] | None:
    """None if one is too large."""
    found = []
    for factor in (4, 2, *range(3, LARGEST_FACTOR + 1, 2)):
        while points % factor == 0:
            found.append(factor)
            points //= factor
    return tuple(found) if points == 1 else None


def is_short(function: str, length: int) -> bool:
    if function == "irfft" and length % 2:
        return False
    points = length // 2 if function in ("rfft", "irfft") and length % 2 == 0 else length
    return _FEWEST_POINTS <= points <= MOST_POINTS and _factors(points) is not None


@functools.lru_cache(256)
def _height(length: int) -> int | None:
    """Of the most nearly square matrix that a long line can be seen as."""
    heights = range(math.isqrt(length), max(-(-length // MOST_POINTS), 2 * _FEWEST_POINTS) - 1, -1)
    is_long = length > MOST_POINTS and _factors(length)
    return next((each for each in heights if length % each == 0), None) if is_long else None


def takes(function: str, length: int, is_last_axis: bool) -> bool:
    if function not in ("fft", "ifft", "rfft", "irfft"):
        return False
    return is_short(function, length) or bool(
        is_last_axis and function != "irfft" and _height(length)
    )


def _roots(steps: Array, whole_turn: int, dtype: DType) -> Array:
    """A row of two parts for each, clockwise. Those on the axes are exact."""
    quarters = (8 * steps + whole_turn) // (2 * whole_turn)
    angles = (4 * steps - quarters * whole_turn) * (np.pi / 2 / whole_turn)
    roots = np.exp(-1j * angles) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return np.stack([roots.real, roots.imag], axis=-1).astype(dtype)


@functools.lru_cache(_CACHED_TABLES)
def _tables(function: str, length: int, reads_reals: bool, dtype: DType) -> Tables:
    real = {"rfft": Real.INPUT, "irfft": Real.OUTPUT}.get(function, Real.NEITHER)
    real = Real.NEITHER if length % 2 else real
    points = length // 2 if real else length
    factors = _factors(points) or ()
    # Reversing the axes reverses the digits of each position.
    places = np.arange(points).reshape(factors[::-1]).T.reshape(-1)
    if function in ("ifft", "irfft"):
        # The inverse is the transform of the points in the opposite order.
        places = places[-np.arange(points)]
    places, ignored = np.append(places, points), 2 * points + 2
    only_real_parts = reads_reals and real != Real.INPUT
    wanted = 2 * places if only_real_parts else (2 * places[:, None] + [0, 1]).reshape(-1)
    read = length + 2 if real == Real.OUTPUT else length * (1 if reads_reals else 2)
    slots = np.append(wanted[:read], [ignored] * VECTOR_BYTES)
    if real == Real.OUTPUT:
        slots[[1, read - 1]] = ignored
    roots = _roots(np.arange(2 * points), 2 * points, dtype)
    has_gaps = only_real_parts or real == Real.OUTPUT
    return Tables(roots, np.array(factors, INT64), slots, places, real, has_gaps)


@functools.lru_cache(_CACHED_TURNS)
def _turns(length: int, height: int, sign: int, dtype: DType) -> Turns:
    by_lane = np.outer(np.arange(height), np.arange(VECTOR_BYTES // dtype.itemsize))
    powers = np.arange(0, length, 1 << FINE_BITS), np.arange(1 << FINE_BITS), by_lane
    coarse, fine, own = (_roots(sign * each, length, dtype) for each in powers)
    return Turns(coarse, fine, own.transpose(0, 2, 1).copy())


def _transform_long(function: str, scale: float, job: Job, out: Array, x: Array) -> bool:
    (count, length, _), dtype = x.shape, out.real.dtype
    height, kind = _height(length) or 1, "ifft" if function == "ifft" else "fft"
    width = length // height
    is_direct = out.shape == x.shape and not np.may_share_memory(out, x)
    whole = out if is_direct else job.empty(x.shape, complex_dtype(dtype))
    turns = _turns(length, height, -1 if kind == "ifft" else 1, dtype)
    rows, columns = whole.reshape(-1, height, 1), whole.reshape(count, width, height)
    tables = _tables(kind, height, not is_complex(x.dtype), dtype)
    lanes.transform(job, rows, x.reshape(count, height, width), tables, 1, turns)
    is_doubtful = lanes.transform(job, columns, columns, _tables(kind, width, False, dtype), scale)
    if not is_direct:
        job.copy(out, whole[:, : out.shape[1]])
    if function == "rfft" and length % 2 == 0:
        out.imag[:, -1] = 0
    return is_doubtful


def transform(function: str, length: int, scale: float, job: Job, out: Array, x: Array) -> bool:
    """As `lanes.transform`, for a transform that this `takes`."""
    if not is_short(function, length):
        return _transform_long(function, scale, job, out, x)
    tables = _tables(function, length, not is_complex(x.dtype), out.real.dtype)
    return lanes.transform(job, out, x, tables, scale / 2 if tables.real == Real.INPUT else scale)
