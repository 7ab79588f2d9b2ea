"""Finds the best few elements of each row.

The fewer they are for the row's length, the less work is done:
- One pass compares whole vectors with the worst that is kept so far, and seldom finds a better one.
- In a lone row, the best of some groups set a bar that few other elements reach.
- A partition finds the worst of those that are wanted, and only they are sorted.
- The row is sorted.
"""

import functools
from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, is_float
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.copy.gathering import take_along_axis
from tensorwire.cpu.kernels.ordering.keys import native, unsigned_keys
from tensorwire.cpu.kernels.ordering.permutations import order_block
from tensorwire.cpu.kernels.ordering.rows import LONG_ROW, along_axis, split_blocks
from tensorwire.cpu.kernels.ordering.scanning import scan_rows

# For each element of a row, on the path that takes the most.
_ELEMENT_BYTES = 40
# A piece's best element is kept, with its position, and then selected from.
_CANDIDATE_BYTES = 3 * _ELEMENT_BYTES
# A partition cannot stop at the deadline, as a sort can.
_LONGEST_PARTITION = 1 << 23


def _scan_pays(length: int, k: int) -> bool:
    return k <= 12 or (k <= 100 and k * k <= 2 * length)


def _as_floats(x: Array) -> Array | None:
    """The same numbers in a dtype that can be scanned, if there is one."""
    if is_float(x.dtype) or x.itemsize < 4:
        return x.astype(FLOAT64 if x.itemsize == 8 else FLOAT32, copy=False)
    return x.astype(FLOAT64) if x.itemsize == 4 or -(2**53) <= x.min() <= x.max() <= 2**53 else None


def _mark_best(largest: bool, x: Array, k: int) -> Array:
    """Mark exactly `k` in each row: all that beat the last of them, and its first equals."""
    keys = unsigned_keys(x, largest)
    # Only partitions of 32 and 64 bits are vectorised on every CPU.
    parted = keys.astype(np.promote_types(keys.dtype, np.uint32))
    parted.partition(k - 1)
    last = parted[:, k - 1, None].astype(keys.dtype)
    marks: Array = keys <= last
    if np.count_nonzero(marks) > k * len(x):
        crowded = np.flatnonzero(np.count_nonzero(marks, axis=1) > k)
        equal = (keys == last)[crowded]
        wanted = k - np.count_nonzero(marks[crowded] ^ equal, axis=1, keepdims=True)
        marks[crowded] ^= equal & (np.cumsum(equal, axis=1, dtype=np.int32) > wanted)
    return marks


def _order_of(largest: bool, job: Job, x: Array) -> Array:
    order = np.empty(x.shape, INT64)
    order_block(job, order, x, largest)
    return order


def _contenders(largest: bool, row: Array, k: int) -> Array | None:
    """The positions that reach the `k`th best of some groups' best. None if too many or too few."""
    groups, row = 4 * k, native(row)
    members = row[: len(row) // groups * groups].reshape(-1, groups)
    tops = members.max(axis=0) if largest else members.min(axis=0)
    bar = np.sort(tops)[np.count_nonzero(tops == tops) - k if largest else k - 1]
    places = np.flatnonzero(row >= bar if largest else row <= bar)
    return places if k <= len(places) <= len(row) // 4 else None


def _best_positions(largest: bool, job: Job, x: Array, k: int) -> Array:
    length = x.shape[1]
    if not 3 * k <= length <= _LONGEST_PARTITION:
        return _order_of(largest, job, x)[:, :k]
    if len(x) == 1 and 16 * k <= length and (few := _contenders(largest, x[0], k)) is not None:
        return few.take(_best_positions(largest, job, x[:, few], k))
    places = np.flatnonzero(_mark_best(largest, x, k)).reshape(-1, k)
    order = _order_of(largest, job, x.take(places))
    order += np.arange(0, places.size, k)[:, None]
    return np.asarray(places.take(order) - np.arange(0, x.size, length)[:, None])


def _select(largest: bool, job: Job, values: Array, indices: Array, x: Array) -> None:
    k = indices.shape[1]
    floats = _as_floats(x) if _scan_pays(x.shape[1], k) else None
    if floats is None:
        indices[...] = _best_positions(largest, job, x, k)
    else:
        scores = values if floats is x else np.empty(values.shape, floats.dtype)
        scan_rows(scores, indices, floats, floats.dtype.type(1 if largest else -1))
    if floats is not x:
        take_along_axis(1, job, values, x, indices)


def _select_in_pieces(largest: bool, job: Job, values: Array, indices: Array, x: Array) -> None:
    """For one long row. Equal candidates stay in the order of their positions."""
    length, k = x.shape[1], indices.shape[1]
    count = -(-length // LONG_ROW)
    best, places = np.empty((count, k), x.dtype), np.empty((count, k), INT64)

    def task(number: int) -> None:
        start, stop = length * number // count, length * (number + 1) // count
        _select(largest, job, best[number, None], places[number, None], x[:, start:stop])
        places[number] += start

    job.split(count, task)
    _select(largest, job, values, indices, best.reshape(1, -1))
    indices[...] = places.reshape(-1)[indices]


def _in_pieces(length: int, k: int) -> bool:
    return length > LONG_ROW >= 16 * k


def _top_k(largest: bool, job: Job, values: Array, indices: Array, x: Array) -> None:
    select = _select_in_pieces if _in_pieces(x.shape[1], indices.shape[1]) else _select
    split_blocks(job, x, lambda rows: select(largest, job, values[rows], indices[rows], x[rows]))


def choose_kernel(largest: bool, axis: int, results: Sequence[TensorSpec], x: TensorSpec) -> Kernel:
    length, k = x.shape[axis], results[0].shape[axis]
    fill = functools.partial(_top_k, largest)
    if not _in_pieces(length, k):
        kernel = along_axis(fill, axis, results, x, _ELEMENT_BYTES * length)
    else:
        candidates = k * -(-length // LONG_ROW)
        kernel = along_axis(fill, axis, results, x, _CANDIDATE_BYTES * candidates)
        kernel = kernel._replace(task_bytes=_ELEMENT_BYTES * LONG_ROW)
    scans_in_place = x.dtype in (FLOAT32, FLOAT64) and _scan_pays(length, k)
    return kernel._replace(task_bytes=0, work=x.size) if scans_in_place else kernel


def dearest_kernel(axis: int, results: Sequence[TensorSpec], x: TensorSpec) -> Kernel:
    """Its costs cover rows of any length up to that of `x`, whichever way they are taken."""
    length = x.shape[axis]
    kernel = along_axis(_top_k, axis, results, x, _ELEMENT_BYTES * length)
    return kernel._replace(task_bytes=kernel.task_bytes + _ELEMENT_BYTES * min(length, LONG_ROW))
