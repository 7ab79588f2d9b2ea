"""The positions of the elements that are not 0, in two passes: counting, then writing."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import TILE_ELEMENTS, Job


def tile_count(size: int) -> int:
    return -(-size // TILE_ELEMENTS)


def _marks(values: Array) -> Array:
    # NumPy finds the set elements of a boolean array many times faster than those of any other.
    return values if values.dtype.kind == "b" else np.asarray(values != 0)


def count_by_tile(job: Job, before: Array, total: Array, x: Array) -> None:
    flat, counts = x.reshape(-1), np.empty_like(before)

    def task(start: int, stop: int) -> None:
        counts[start // TILE_ELEMENTS] = np.count_nonzero(_marks(flat[start:stop]))

    job.split_range(flat.size, TILE_ELEMENTS, task)
    before[...], total[...] = np.cumsum(counts) - counts, counts.sum()


def fill_positions(job: Job, out: Array, x: Array, before: Array) -> None:
    flat = x.reshape(-1)

    def task(start: int, stop: int) -> None:
        places = np.flatnonzero(_marks(flat[start:stop])) + start
        first = before[start // TILE_ELEMENTS]
        rows = out[:, first : first + places.size]
        for axis in range(x.ndim - 1, 0, -1):
            np.divmod(places, x.shape[axis], out=(places, rows[axis]))
        rows[0] = places

    job.split_range(flat.size, TILE_ELEMENTS, task)
