"""Adds rows at positions that may repeat."""

from numba import float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64
from tensorwire.cpu.numba.compiler import kernel, reads, writes
from tensorwire.cpu.numba.simd import start_of

DTYPES = (FLOAT32, FLOAT64, INT64)


@kernel(*[(writes(kind, 2), reads(int64, 1), reads(kind, 2)) for kind in (float32, float64, int64)])
def add_rows(target: Array, positions: Array, rows: Array) -> None:
    """The positions are in range, and may count from the end. One row may stand for all."""
    count, width = target.shape
    first, places, values = start_of(target), start_of(positions), start_of(rows)
    step = width if len(rows) > 1 else 0
    if width == 1:
        for i in range(len(positions)):
            first[places[i] + count * (places[i] < 0)] += values[i * step]
        return
    for i in range(len(positions)):
        row, added = first + (places[i] + count * (places[i] < 0)) * width, values + i * step
        for column in range(width):
            row[column] += added[column]
