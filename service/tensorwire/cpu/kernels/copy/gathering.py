"""Picks positions along an axis."""

import functools
import itertools
import math

import numpy as np
from numba import int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import INT64, UINT8
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.shapes import Box, unravel
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import Pointer, move_bytes, prefetch, start_of
from tensorwire.errors import TensorwireError, for_ops

_TASK_BYTES = 1 << 20
# How many picks ahead memory is asked for.
_AHEAD = 32
# A source that is larger has mostly left the cache.
_NEAR_BYTES = 1 << 20
_CACHE_LINE = 64
# A row of up to this many bytes is moved in pieces, which spares a call.
_LONGEST_IN_PIECES, _PIECE = 512, 32


def _counts_from_start(indices: Array, length: int) -> bool:
    """Whether all are from 0 to `length - 1`, in one pass: as unsigned, a negative one is vast."""
    largest = int(indices.view(f"u{indices.itemsize}").max())
    return largest < length and largest <= np.iinfo(indices.dtype).max


def _check_part(axis: int, length: int, indices: Array, start: int, stop: int) -> bool:
    """Refuse an index that is out of range. Returns whether any counts from the end."""
    these = indices.reshape(-1)[start:stop]
    if _counts_from_start(these, length):
        return False
    if (first := first_true((these < -length) | (these >= length))) is not None:
        position, value = start + first, int(these[first])
        where = unravel(position, indices.shape)
        index = for_ops(f"indices{where or ''}", f"The index at {where}" if where else "The index")
        detail = f"{index} is {value}, but axis {axis} has length {length}."
        context = {"index": where, "position": position, "got": value, "length": length}
        raise TensorwireError("INDEX_OUT_OF_RANGE", detail, "/indices", context)
    return True


def check_indices(axis: int, job: Job, x: Array, indices: Array) -> None:
    check = functools.partial(_check_part, axis, x.shape[axis], indices)
    job.split_range(indices.size, TILE_ELEMENTS, check)


@inlined
def _move_elements(to: Pointer, rows: Pointer, picks: Pointer, count: int, width: int) -> None:
    for number in range(count):
        move_bytes(to + number * width, rows + picks[number] * width, width)


@inlined
def _move_row(to: Pointer, row: Pointer, width: int) -> None:
    """A move of a constant size is a load and a store. Two that overlap serve for odd widths."""
    if _PIECE <= width <= _LONGEST_IN_PIECES:
        for start in range(0, width - _PIECE, _PIECE):
            move_bytes(to + start, row + start, _PIECE)
        move_bytes(to + (width - _PIECE), row + (width - _PIECE), _PIECE)
    elif 8 <= width <= 16:
        move_bytes(to, row, 8)
        move_bytes(to + (width - 8), row + (width - 8), 8)
    elif width == 4:
        move_bytes(to, row, 4)
    elif width < 4:
        to[0], to[width >> 1], to[width - 1] = row[0], row[width >> 1], row[width - 1]
    else:
        move_bytes(to, row, width)


@inlined
def _ask_for_row(row: Pointer, width: int) -> None:
    """The processor fetches the rest of a long row by itself."""
    prefetch(row)
    prefetch(row + (width - 1))
    for start in range(_CACHE_LINE, min(width, _LONGEST_IN_PIECES), _CACHE_LINE):
        prefetch(row + start)


@kernel((writes(uint8, 3, "A"), reads(uint8, 3, "A"), reads(int64)))
def copy_picks(target: Array, source: Array, picks: Array) -> None:
    """`target[:] = source[:, picks]`, where each of the target's matrices is contiguous."""
    _, length, width = source.shape
    at, count, stride = start_of(picks), len(picks), source.strides[1]
    far = length * stride > _NEAR_BYTES
    # An unrolled loop repays its start only over many picks.
    unrolled = width if width == stride and count >= 8 and not far else 0
    for outer in range(len(target)):
        to = start_of(target) + outer * target.strides[0]
        rows = start_of(source) + outer * source.strides[0]
        if unrolled == 4:
            _move_elements(to, rows, at, count, 4)
        elif unrolled == 2:
            _move_elements(to, rows, at, count, 2)
        elif unrolled == 8:
            _move_elements(to, rows, at, count, 8)
        else:
            for number in range(count):
                if far and number + _AHEAD < count:
                    _ask_for_row(rows + at[number + _AHEAD] * stride, width)
                _move_row(to + number * width, rows + at[number] * stride, width)


def gather(axis: int, job: Job, out: Array, x: Array, indices: Array) -> None:
    length = x.shape[axis]
    if not length:
        check_indices(axis, job, x, indices)
    source = x.reshape(math.prod(x.shape[:axis]), length, -1).view(UINT8)
    target = out.reshape(len(source), indices.size, -1).view(UINT8)
    cuts = tile_cuts(target.shape, min(_TASK_BYTES, TILE_ELEMENTS * x.itemsize))
    boxes = list(itertools.product(*cuts))

    def task(number: int) -> None:
        outer, part, inner = box = boxes[number]
        # Checked a part at a time, the indices are still in the cache when they are used.
        from_end = _check_part(axis, length, indices, part.start, part.stop)
        picks = indices.reshape(-1)[part].astype(INT64, copy=False)
        if from_end:
            picks = picks + length * (picks < 0)
        copy_picks(target[box], source[outer, :, inner], picks)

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
