"""Evenly spaced values."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, convert
from tensorwire.core.dtypes import FLOAT64, UINT64, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.overflow import refuse_overflow


def fill_range(start: float, step: float, job: Job, out: Array) -> None:
    """Every value must be known to fit `out`."""

    def floats(first: int, stop: int) -> None:
        # NumPy steps by the distance between its first two values, as they were rounded.
        distance = float(start + step) - float(start) if out.size > 1 else 0.0
        assign(out[first:stop], float(start) + np.arange(first, stop, dtype=FLOAT64) * distance)

    def integers(first: int, stop: int) -> None:
        # Wrapping at 64 bits serves both signs, and the right value is what is left.
        origin, distance = (np.uint64(int(number) % 2**64) for number in (start, step))
        out[first:stop] = origin + np.arange(first, stop, dtype=UINT64) * distance

    job.split_range(out.size, TILE_ELEMENTS, floats if is_float(out.dtype) else integers)


def fill_linspace(start: float, stop: float, endpoint: bool, job: Job, out: Array) -> None:
    """NumPy's values, rounded down in an integer dtype. Both ends must be known to fit `out`."""
    intervals = max(out.size - endpoint, 1)
    # Only ends so large that halving them is exact can be too far apart for float64.
    unit = 1 if math.isfinite(2 * (stop - start)) else 2
    origin, span = start / unit, stop / unit - start / unit

    def task(first: int, end: int) -> None:
        values, step = np.arange(first, end, dtype=FLOAT64), span / intervals
        if not step:
            values /= intervals
        values *= step or span
        values += origin
        if unit > 1:
            values *= unit
        if not first:
            values[0] = start
        if endpoint and end == out.size > 1:
            values[-1] = stop
        assign(out[first:end], np.floor(values) if out.dtype.kind in "iu" else values)

    job.split_range(out.size, TILE_ELEMENTS, task)


def fill_frequencies(n: int, spacing: float, first_negative: int, job: Job, out: Array) -> None:
    step = 1 / (n * spacing)

    def task(first: int, stop: int) -> None:
        cycles = np.arange(first, stop)
        cycles[max(first_negative - first, 0) :] -= n
        values = cycles * step if 0 < abs(step) < math.inf else cycles / n / spacing
        refuse_overflow(convert(out[first:stop], values), out, (slice(first, stop),))

    job.split_range(out.size, TILE_ELEMENTS, task)
