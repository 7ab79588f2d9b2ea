"""Orders elements along an axis."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts


def task_bytes(size: int, length: int) -> int:
    return 40 * min(size, max(length, TILE_ELEMENTS))


def _keys(values: Array, descending: bool) -> Array:
    """What sorts in the wanted order, with NaN last."""
    if not is_float(values.dtype):
        return ~values if descending else values
    values = values.astype(FLOAT32) if values.itemsize == 2 else values
    return -values if descending else values


def top_k(axis: int, largest: bool, job: Job, values: Array, indices: Array, x: Array) -> None:
    before, length, k = math.prod(x.shape[:axis]), x.shape[axis], values.shape[axis]
    x, values, indices = (
        each.reshape(before, each.shape[axis], -1) for each in (x, values, indices)
    )
    outer, inner = tile_cuts((before, x.shape[2]), max(1, TILE_ELEMENTS // length))

    def task(number: int) -> None:
        box = outer[number // len(inner)], slice(None), inner[number % len(inner)]
        indices[box] = np.argsort(_keys(x[box], largest), axis=1, stable=True)[:, :k]
        values[box] = np.take_along_axis(x[box], indices[box], axis=1)

    job.split(len(outer) * len(inner), task)
