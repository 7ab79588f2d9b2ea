"""Picks positions along an axis."""

import functools
import math

import numpy as np

from tensorwire.core.arrays import Array, can_reshape
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import INT64, UINT8
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import Box, unravel
from tensorwire.cpu.kernels.copy.picks import LONGEST_ROW_BYTES, move_picked
from tensorwire.errors import TensorwireError, for_ops

# Under this many, NumPy's gather is over before ours has begun.
_FEW_ELEMENTS = 2048


def _counts_from_start(indices: Array, length: int) -> bool:
    """Whether all are from 0 to `length - 1`, in one pass: as unsigned, a negative one is vast."""
    largest = int(indices.view(f"u{indices.itemsize}").max())
    return largest < length and largest <= np.iinfo(indices.dtype).max


def _check_part(axis: int, length: int, indices: Array, start: int, stop: int) -> None:
    these = indices.reshape(-1)[start:stop]
    if _counts_from_start(these, length):
        return
    if (first := first_true((these < -length) | (these >= length))) is not None:
        position, value = start + first, int(these[first])
        where = unravel(position, indices.shape)
        index = for_ops(f"indices{where or ''}", f"The index at {where}" if where else "The index")
        detail = f"{index} is {value}, but axis {axis} has length {length}."
        context = {"index": where, "position": position, "got": value, "length": length}
        raise TensorwireError("INDEX_OUT_OF_RANGE", detail, "/indices", context)


def check_indices(axis: int, job: Job, x: Array, indices: Array) -> None:
    check = functools.partial(_check_part, axis, x.shape[axis], indices)
    job.split_range(indices.size, TILE_ELEMENTS, check)


def gather(axis: int, job: Job, out: Array, x: Array, indices: Array) -> None:
    if out.size < _FEW_ELEMENTS and indices.dtype.kind == "i":
        try:
            x.take(indices, axis, out)
        except IndexError:
            check_indices(axis, job, x, indices)
        return
    length = x.shape[axis]
    if not length:
        check_indices(axis, job, x, indices)
    source = x.reshape(math.prod(x.shape[:axis]), length, -1).view(UINT8)
    target = out.reshape(len(source), indices.size, -1).view(UINT8)
    if source.shape[2] > LONGEST_ROW_BYTES:
        check_indices(axis, job, x, indices)
        for number, pick in enumerate(indices.flat):
            job.check()
            job.copy(target[:, number], source[:, pick])
    elif move_picked(job, target, source, indices.reshape(1, -1), scatters=False):
        check_indices(axis, job, x, indices)


def take_along_axis(axis: int, job: Job, out: Array, x: Array, indices: Array) -> None:
    """`out` may be `indices`, if those are in range."""
    source = np.broadcast_to(x, (*out.shape[:axis], x.shape[axis], *out.shape[axis + 1 :]))
    picks, lines = np.broadcast_to(indices, out.shape), math.prod(out.shape[:axis])
    arrays = out, source, picks
    if lines * out.shape[axis] == out.size > 0 and all(can_reshape(a, (lines, -1)) for a in arrays):
        target, source = (a.reshape(lines, -1)[..., None].view(UINT8) for a in (out, source))
        if move_picked(job, target, source, picks.reshape(lines, -1), scatters=False):
            check_indices(axis, job, x, indices)
        return

    def task(box: Box) -> None:
        whole_lines = source[(*box[:axis], slice(None), *box[axis + 1 :])]
        out[box] = np.take_along_axis(whole_lines, picks[box].astype(INT64, copy=False), axis)

    check_indices(axis, job, x, indices)
    job.split_tiles(out.shape, task)
