"""Writes into parts of a tensor."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array, can_reshape, window
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT64, INT64, UINT8
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.overflow import overflow_at
from tensorwire.core.shapes import Box
from tensorwire.cpu.kernels.copy import adding, extremes
from tensorwire.cpu.kernels.copy.picks import flatten_picks, move_picked, scatter_by_halves
from tensorwire.cpu.parallel.spans import ALONE
from tensorwire.errors import TensorwireError

# Each mix of dtypes has code of its own.
_MOST_COMPILED_AXES = 3
# Fewer picks, or a target that one thread's cache holds, would not repay a second thread.
_FEWEST_HALVED, _LEAST_HALVED_BYTES = 1 << 16, 1 << 19
_HALVED_AT_ONCE = 1 << 20
_KEEPS_LARGEST: dict[np.ufunc, bool] = {
    np.maximum: True,
    np.fmax: True,
    np.minimum: False,
    np.fmin: False,
}


def index_out_of_range(index: int, axis: int, length: int) -> TensorwireError:
    detail = f"The index {index} is out of range: axis {axis} has length {length}."
    return TensorwireError("INDEX_OUT_OF_RANGE", detail, None, {"got": index, "length": length})


def _from_start(given: Array, axis: int, length: int, from_end: bool) -> Array:
    places = given.astype(INT64, copy=False)
    # As unsigned numbers, negative indices are vast, so one pass clears the usual ones.
    if places.view(np.uint64).max(initial=0) < length:
        return places
    least = -length if from_end else 0
    if (first := first_true(np.asarray((given < least) | (given >= length)))) is not None:
        raise index_out_of_range(int(given.flat[first]), axis, length)
    return np.asarray(places + (given < 0) * length)


def flatten_indices(
    axes: Sequence[int],
    lengths: Sequence[int],
    from_end: bool,
    job: Job,
    out: Array,
    *indices: Array,
) -> None:
    if len(indices) <= _MOST_COMPILED_AXES and all(each.size == out.size for each in indices):
        target, *picks = [each.reshape(-1) for each in (out, *indices)]
        if not flatten_picks(job, target, np.array(lengths, INT64), picks, from_end):
            return
    whole = [np.broadcast_to(index, out.shape) for index in indices]

    def task(box: Box) -> None:
        flat = window(out, box)
        if not whole:
            flat[...] = 0
        for number, (axis, length, index) in enumerate(zip(axes, lengths, whole, strict=True)):
            places = _from_start(window(index, box), axis, length, from_end)
            if number:
                flat *= length
                flat += places
            else:
                flat[...] = places

    job.split_tiles(out.shape, task)


def assign(job: Job, part: Array, values: Array) -> None:
    job.copy(part, values if values.shape == part.shape else np.broadcast_to(values, part.shape))


def _gains_by_halves(job: Job, part: Array, values: Array, positions: Array) -> bool:
    is_large = positions.size >= _FEWEST_HALVED and part.nbytes >= _LEAST_HALVED_BYTES
    are_words = values.dtype == part.dtype and part.itemsize in (1, 2, 4, 8)
    are_flat = part.flags.c_contiguous and can_reshape(values, (values.size,))
    return job.threads > 1 and is_large and are_words and are_flat


def scatter(
    axes: int, is_distinct: bool, job: Job, part: Array, values: Array, positions: Array
) -> None:
    """Positions that may repeat are taken in order, so that the last wins."""
    row_shape = part.shape[axes:]
    width = math.prod(row_shape)
    if width == 1 and not is_distinct and _gains_by_halves(job, part, values, positions):
        flat, elements = positions.reshape(-1), values.reshape(-1)
        for start in range(0, len(flat), _HALVED_AT_ONCE):
            job.check()
            some = slice(start, start + _HALVED_AT_ONCE)
            scatter_by_halves(job, part.reshape(-1), elements[some], flat[some])
        return
    for box in itertools.product(*tile_cuts(positions.shape, max(1, TILE_ELEMENTS // width))):
        job.check()
        flat, rows = window(positions, box).reshape(-1), window(values, box).reshape(-1, *row_shape)
        if part.flags.c_contiguous and rows.dtype == part.dtype and rows[:1].flags.c_contiguous:
            packed, spread = (each.reshape(1, -1, width).view(UINT8) for each in (rows, part))
            move_picked(job if is_distinct else ALONE, packed, spread, flat[None], scatters=True)
        else:
            part[flat if axes == 1 else np.unravel_index(flat, part.shape[:axes])] = rows


def scatter_with(
    ufunc: np.ufunc, axes: int, job: Job, part: Array, values: Array, positions: Array
) -> None:
    """On one thread and in order, which decides how floats are rounded."""
    row_shape, count = part.shape[axes:], math.prod(part.shape[:axes])
    if positions.view(np.uint64).max() >= count:
        for extreme in (int(positions.min()), int(positions.max())):
            if not -count <= extreme < count:
                raise index_out_of_range(extreme, 0, count)
    # NumPy is many times faster with one index than with several.
    is_flat = can_reshape(part, (count, *row_shape))
    target = part.reshape(count, *row_shape) if is_flat else part
    may_wrap = part.dtype.kind in "iu" and ufunc in (np.add, np.subtract, np.multiply)
    is_dense_vector = part.flags.c_contiguous and not row_shape
    keeps_extremes = ufunc in _KEEPS_LARGEST and is_dense_vector and part.dtype in extremes.DTYPES
    rows_at_once = max(1, TILE_ELEMENTS // math.prod(row_shape))
    for box in itertools.product(*tile_cuts(positions.shape, rows_at_once)):
        job.check()
        flat, rows = window(positions, box).reshape(-1), window(values, box).reshape(-1, *row_shape)
        places = (flat,) if is_flat else np.unravel_index(flat % count, part.shape[:axes])
        distinct_rows = rows if rows.strides[0] else rows[:1]
        with np.errstate(all="ignore"):
            if may_wrap and not _surely_fits(ufunc, target, places, distinct_rows):
                _combine_checked(ufunc, target, len(places), flat % count, rows)
            elif ufunc is np.add and part.flags.c_contiguous and part.dtype in adding.DTYPES:
                dense = np.ascontiguousarray(distinct_rows).reshape(len(distinct_rows), -1)
                adding.add_rows(part.reshape(count, -1), np.ascontiguousarray(flat), dense)
            elif keeps_extremes and rows.flags.c_contiguous:
                flat, largest = np.ascontiguousarray(flat), _KEEPS_LARGEST[ufunc]
                done = extremes.keep_extremes(target, flat, rows, largest)
                ufunc.at(target, flat[done:], rows[done:])
            else:
                ufunc.at(target, places, rows)


def _surely_fits(ufunc: np.ufunc, target: Array, places: tuple[Array, ...], rows: Array) -> bool:
    if ufunc is np.multiply:
        return False
    before = target if target.size <= len(places[0]) else target[places]
    sign, limits = 1 if ufunc is np.add else -1, np.iinfo(target.dtype)
    changes = [0, *(sign * len(places[0]) * int(each) for each in (rows.min(), rows.max()))]
    least, most = int(before.min()) + min(changes), int(before.max()) + max(changes)
    return limits.min <= least and most <= limits.max


def _combine_checked(ufunc: np.ufunc, target: Array, axes: int, flat: Array, rows: Array) -> None:
    """An integer that wrapped is off by its dtype's whole range, which float64 cannot hide."""
    distinct, ranks = np.unique(flat, return_inverse=True)
    places = np.unravel_index(distinct, target.shape[:axes])
    combined = target[places]
    rounded = combined.astype(FLOAT64)
    ufunc.at(combined, ranks, rows)
    ufunc.at(rounded, ranks, rows.astype(FLOAT64))
    if (np.abs(rounded - combined) > 2.0 ** (8 * target.itemsize - 1)).any():
        raise overflow_at([], target.dtype)
    target[places] = combined
