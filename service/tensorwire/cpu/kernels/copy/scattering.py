"""Writes into parts of a tensor."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.shapes import Box
from tensorwire.errors import TensorwireError


def index_out_of_range(index: int, axis: int, length: int) -> TensorwireError:
    detail = f"The index {index} is out of range: axis {axis} has length {length}."
    return TensorwireError("INDEX_OUT_OF_RANGE", detail, None, {"got": index, "length": length})


def flatten_indices(
    axes: Sequence[int],
    lengths: Sequence[int],
    from_end: bool,
    job: Job,
    out: Array,
    *indices: Array,
) -> None:
    whole = [np.broadcast_to(index, out.shape) for index in indices]

    def task(box: Box) -> None:
        flat = window(out, box)
        flat[...] = 0
        for axis, length, index in zip(axes, lengths, whole, strict=True):
            given, least = window(index, box), -length if from_end else 0
            if (first := first_true(np.asarray((given < least) | (given >= length)))) is not None:
                raise index_out_of_range(int(given.flat[first]), axis, length)
            flat *= length
            flat += given.astype(INT64, copy=False) + (given < 0) * length

    job.split_tiles(out.shape, task)


def assign(job: Job, part: Array, values: Array) -> None:
    job.copy(part, values if values.shape == part.shape else np.broadcast_to(values, part.shape))


def scatter(job: Job, part: Array, axes: int, values: Array, positions: Array) -> None:
    """On one thread and in order, so that of repeated positions the last wins."""
    row_shape = part.shape[axes:]
    rows_at_once = max(1, TILE_ELEMENTS // math.prod(row_shape))
    for box in itertools.product(*tile_cuts(positions.shape, rows_at_once)):
        job.check()
        places = np.unravel_index(window(positions, box).reshape(-1), part.shape[:axes])
        part[places] = window(values, box).reshape(-1, *row_shape)
