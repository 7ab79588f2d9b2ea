"""Keeps the largest or the smallest value at positions that may repeat."""

import math

from numba import boolean, float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64
from tensorwire.cpu.numba.compiler import kernel, reads, writes
from tensorwire.cpu.numba.simd import start_of

DTYPES = (FLOAT32, FLOAT64, INT64)


@kernel(*[(writes(kind), reads(int64), reads(kind), boolean) for kind in (float32, float64, int64)])
def keep_extremes(target: Array, positions: Array, given: Array, largest: bool) -> int:
    """The positions are in range, and may count from the end. Returns how many it has done.

    It stops at a NaN, or at zeros of opposite signs, for which each ufunc has a rule of its own.
    """
    first, places, values = start_of(target), start_of(positions), start_of(given)
    for i in range(len(positions)):
        place = places[i] + len(target) * (places[i] < 0)
        old, new = first[place], values[i]
        if new < old if largest else new > old:
            continue
        if new > old if largest else new < old:
            first[place] = new
        elif new != old or math.copysign(1.0, new) != math.copysign(1.0, old):
            return i
    return len(positions)
