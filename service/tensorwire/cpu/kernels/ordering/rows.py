"""Lets a kernel that works on the rows of a matrix work along any axis of a tensor."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.ir.op import Kernel

# What temporary arrays may take for each element of a tile.
_TEMPORARY_BYTES = 80
# Longer rows are taken one at a time, and the threads share the work on each.
LONG_ROW = 1 << 19


def _is_innermost(axis: int, shape: Shape) -> bool:
    return math.prod(shape[axis + 1 :]) == 1


def _fill_along(axis: int, fill_rows: Callable[..., None], job: Job, *arrays: Array) -> None:
    if _is_innermost(axis, arrays[-1].shape):
        fill_rows(job, *(array.reshape(-1, array.shape[axis]) for array in arrays))
        return
    views = [np.moveaxis(array, axis, -1) for array in arrays]
    copies = [job.empty(view.shape, view.dtype) for view in views]
    job.copy(copies[-1], views[-1])
    fill_rows(job, *(copy.reshape(-1, copy.shape[-1]) for copy in copies))
    for view, copy in zip(views[:-1], copies[:-1], strict=True):
        job.copy(view, copy)


def along_axis(
    fill_rows: Callable[..., None],
    axis: int,
    results: Sequence[TensorSpec],
    x: TensorSpec,
    row_bytes: int,
) -> Kernel:
    """The kernel that calls `fill_rows(job, *results, x)` on matrices whose rows lie along `axis`.

    `row_bytes` is the scratch for a row that is longer than a tile.
    """
    length = x.shape[axis]
    copied = 0 if _is_innermost(axis, x.shape) else sum(spec.nbytes for spec in (*results, x))
    in_each_task = row_bytes if TILE_ELEMENTS < length <= LONG_ROW else 0
    return Kernel(
        functools.partial(_fill_along, axis, fill_rows),
        scratch_bytes=copied + (row_bytes if length > LONG_ROW else 0),
        task_bytes=_TEMPORARY_BYTES * min(x.size, TILE_ELEMENTS) + in_each_task,
        tasks=2 * x.size // TILE_ELEMENTS + 1,
        work=16 * x.size,
    )


def split_blocks(job: Job, x: Array, task: Callable[[slice], object]) -> None:
    """Run `task` on blocks of whole rows: as many as fit a tile, or one that is longer."""
    if x.shape[1] > LONG_ROW:
        for row in range(len(x)):
            job.check()
            task(slice(row, row + 1))
        return
    step = max(1, TILE_ELEMENTS // max(1, x.shape[1]))
    job.split_range(len(x), step, lambda start, stop: task(slice(start, stop)))
