"""Brings equal rows together, and describes the runs that they then form."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.library_calls import PROCESS_BYTES
from tensorwire.cpu.kernels.ordering import permutations
from tensorwire.cpu.kernels.ordering.byte_strings import order_as_strings
from tensorwire.cpu.kernels.ordering.keys import native, unsigned_keys
from tensorwire.cpu.kernels.ordering.rows import split_blocks

# With fewer rows, a sort for each column would be mostly overhead.
_MANY_ROWS = 4096
# With fewer: the copies of the matrix that its keys take, and the sort's two positions for a row.
_KEY_COPIES, _ROW_BYTES = 5, 16
# With more: Python's objects for the views of one column.
_VIEW_BYTES = 1024
# Fewer rows are sorted in one call, which past this size is made in a helper process.
_LONG_CALL_BYTES = 32 << 20


def order_bytes(x: TensorSpec) -> int:
    rows, columns = x.shape
    if rows < _MANY_ROWS:
        return (
            _KEY_COPIES * x.nbytes
            + _ROW_BYTES * rows
            + PROCESS_BYTES * (2 * x.nbytes > _LONG_CALL_BYTES)
        )
    # A complex column has a mask too.
    return permutations.COLUMN_BYTES * rows + _VIEW_BYTES * columns + x.size


def _as_text(job: Job, x: Array) -> Array:
    """Each row's keys with their high bytes first, so that rows compare as their bytes do."""

    def keys_of(values: Array) -> Array:
        return np.stack([unsigned_keys(part) for part, _ in permutations.sort_columns(values)], -1)

    first = keys_of(x[:1, :1])
    text = np.empty((*x.shape, first.shape[-1]), first.dtype.newbyteorder(">"))
    job.split_tiles(x.shape, lambda box: np.copyto(text[box], keys_of(x[box])))
    return text.reshape(len(x), -1).view(np.uint8)


def order_rows(job: Job, order: Array, x: Array) -> None:
    """The stable order of a matrix's rows, compared as words are in a dictionary."""
    if not x.size:
        order[...] = np.arange(len(x))
    elif len(x) >= _MANY_ROWS:
        columns = [part for column in x.T for part in permutations.sort_columns(column[None])]
        permutations.order_by_columns(job, order[None], columns)
    else:
        text = _as_text(job, x)
        if text.nbytes > _LONG_CALL_BYTES:
            (order[...],) = job.call_library(order_as_strings, 4 * order.nbytes, text)
        else:
            (order[...],) = order_as_strings(text)


def mark_starts(equal_nan: bool, job: Job, marks: Array, x: Array) -> None:
    """Mark each sorted row that differs from the one before. `equal_nan` is for single columns."""
    earlier, later = x[:-1], x[1:]

    def task(rows: slice) -> None:
        before, these = native(earlier[rows]), native(later[rows])
        if x.shape[1] != 1:
            marks[1:][rows] = (before != these).any(axis=1)
            return
        differs = np.not_equal(before[:, 0], these[:, 0], out=marks[1:][rows])
        # NaN is sorted last.
        if equal_nan and these[-1, 0] != these[-1, 0]:
            differs &= (before == before)[:, 0] | (these == these)[:, 0]

    marks[0] = True
    split_blocks(job, later, task)


def measure_runs(total: int, job: Job, lengths: Array, starts: Array) -> None:
    def task(start: int, stop: int) -> None:
        np.subtract(starts[start + 1 : stop + 1], starts[start:stop], out=lengths[start:stop])

    job.split_range(len(starts) - 1, TILE_ELEMENTS, task)
    lengths[-1] = total - starts[-1]


def number_runs(job: Job, numbers: Array, marks: Array, order: Array, starts: Array) -> None:
    """For each row as it stood before sorting, the number of its run."""

    def task(start: int, stop: int) -> None:
        numbers[order[start:stop]] = np.cumsum(marks[start:stop]) + (starts.searchsorted(start) - 1)

    job.split_range(len(order), TILE_ELEMENTS, task)
