"""Picks positions along an axis."""

import math

import numpy as np
from numba import int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import INT64, UINT8
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.shapes import Box, unravel
from tensorwire.errors import TensorwireError
from tensorwire.kernels.jit.compiler import inlined, kernel, reads, writes
from tensorwire.kernels.jit.simd import Pointer, move_bytes, prefetch, start_of

_TASK_BYTES = 1 << 20
# How many picks ahead memory is asked for.
_AHEAD = 32


def check_indices(axis: int, job: Job, x: Array, indices: Array) -> None:
    flat, length = indices.reshape(-1), x.shape[axis]

    def task(start: int, stop: int) -> None:
        these = flat[start:stop]
        if these.min() < -length or these.max() >= length:
            position = start + (first_true((these < -length) | (these >= length)) or 0)
            where, value = unravel(position, indices.shape), int(flat[position])
            detail = f"indices{where or ''} is {value}, but axis {axis} has length {length}."
            context = {"index": where, "position": position, "got": value, "length": length}
            raise TensorwireError("INDEX_OUT_OF_RANGE", detail, "/indices", context)

    job.split_range(flat.size, TILE_ELEMENTS, task)


@inlined
def _copy_picks(
    target: Pointer, source: Pointer, picks: Array, length: int, stride: int, width: int
) -> None:
    at, last = start_of(picks), len(picks) - 1
    for number in range(last + 1):
        prefetch(source + at[min(number + _AHEAD, last)] * stride)
        pick = at[number] + length if at[number] < 0 else at[number]
        move_bytes(target + number * width, source + pick * stride, width)


@kernel((writes(uint8, 3, "A"), reads(uint8, 3, "A"), reads(int64)))
def copy_picks(target: Array, source: Array, picks: Array) -> None:
    """`target[:] = source[:, picks]`, where each of the target's matrices is contiguous."""
    length, width, stride = source.shape[1], source.shape[2], source.strides[1]
    for outer in range(len(target)):
        to = start_of(target) + outer * target.strides[0]
        origin = start_of(source) + outer * source.strides[0]
        # With a constant width, a pick is one load and one store.
        if width == 4:
            _copy_picks(to, origin, picks, length, stride, 4)
        elif width == 8:
            _copy_picks(to, origin, picks, length, stride, 8)
        elif width == 1:
            _copy_picks(to, origin, picks, length, stride, 1)
        else:
            _copy_picks(to, origin, picks, length, stride, width)


def gather(axis: int, job: Job, out: Array, x: Array, indices: Array) -> None:
    check_indices(axis, job, x, indices)
    source = x.reshape(math.prod(x.shape[:axis]), x.shape[axis], -1).view(UINT8)
    target, flat = out.reshape(len(source), indices.size, -1).view(UINT8), indices.reshape(-1)
    outer, middle, inner = tile_cuts(target.shape, min(_TASK_BYTES, TILE_ELEMENTS * x.itemsize))
    boxes = [(o, m, i) for o in outer for m in middle for i in inner]

    def task(number: int) -> None:
        box = boxes[number]
        copy_picks(target[box], source[box[0], :, box[2]], flat[box[1]].astype(INT64, copy=False))

    job.split(len(boxes), task)


def pick_along_axis(axis: int, job: Job, out: Array, x: Array, indices: Array) -> None:
    """NumPy's `take_along_axis`, for indices that are in range. `out` may be `indices`."""
    source = np.broadcast_to(x, (*out.shape[:axis], x.shape[axis], *out.shape[axis + 1 :]))
    picks = np.broadcast_to(indices, out.shape)

    def task(box: Box) -> None:
        lines = source[(*box[:axis], slice(None), *box[axis + 1 :])]
        out[box] = np.take_along_axis(lines, picks[box].astype(INT64, copy=False), axis)

    job.split_tiles(out.shape, task)


def take_along_axis(axis: int, job: Job, out: Array, x: Array, indices: Array) -> None:
    check_indices(axis, job, x, indices)
    pick_along_axis(axis, job, out, x, indices)
