"""Picks positions along an axis."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import Box, unravel
from tensorwire.errors import TensorwireError


def check_indices(axis: int, job: Job, x: Array, indices: Array) -> None:
    flat, length = indices.reshape(-1), x.shape[axis]

    def task(start: int, stop: int) -> None:
        outside = (flat[start:stop] < -length) | (flat[start:stop] >= length)
        if (first := first_true(outside)) is not None:
            position, value = start + first, int(flat[start + first])
            where = unravel(position, indices.shape)
            detail = f"indices{where or ''} is {value}, but axis {axis} has length {length}."
            context = {"index": where, "position": position, "got": value, "length": length}
            raise TensorwireError("INDEX_OUT_OF_RANGE", detail, "/indices", context)

    job.split_range(flat.size, TILE_ELEMENTS, task)


def gather(axis: int, job: Job, out: Array, x: Array, indices: Array) -> None:
    check_indices(axis, job, x, indices)
    source = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1)
    target = out.reshape(len(source), indices.size, -1)

    def task(box: Box) -> None:
        picks = indices.reshape(-1)[box[1]].astype(INT64)
        if picks.size == 1:
            target[box] = source[box[0], picks[0], None, box[2]]
        else:
            np.take(source[box[0]], picks, axis=1, out=target[box], mode="wrap")

    job.split_tiles(target.shape, task)
