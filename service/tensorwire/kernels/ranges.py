"""Evenly spaced values."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import FLOAT64, UINT64, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job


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
