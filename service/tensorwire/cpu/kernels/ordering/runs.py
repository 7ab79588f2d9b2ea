"""Brings equal rows together, and describes the runs that they then form."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.ordering import permutations
from tensorwire.cpu.kernels.ordering.keys import native, unsigned_keys
from tensorwire.cpu.kernels.ordering.rows import split_blocks

# With fewer rows, a sort for each column would be mostly overhead.
_MANY_ROWS = 4096


def order_bytes(x: TensorSpec) -> int:
    rows, columns = x.shape
    if rows < _MANY_ROWS:
        return 5 * x.nbytes + 16 * rows
    # Each column is a few views, and a mask if it is complex.
    return permutations.COLUMN_BYTES * rows + 1024 * columns + x.size


def order_rows(job: Job, order: Array, x: Array) -> None:
    """The stable order of a matrix's rows, compared as words are in a dictionary."""
    if not x.size:
        order[...] = np.arange(len(x))
    elif len(x) >= _MANY_ROWS:
        columns = [part for column in x.T for part in permutations.sort_columns(column[None])]
        permutations.order_by_columns(job, order[None], columns)
    else:
        keys = np.stack([unsigned_keys(part) for part, _ in permutations.sort_columns(x)], -1)
        # With the high byte first, rows compare as their bytes do.
        text = keys.astype(keys.dtype.newbyteorder(">"), copy=False).reshape(len(x), -1)
        order[...] = text.view(f"S{text[0].nbytes}")[:, 0].argsort(stable=True)


def mark_starts(equal_nan: bool, job: Job, marks: Array, x: Array) -> None:
    """Mark each row that differs from the one before."""
    earlier, later = x[:-1], x[1:]

    def task(rows: slice) -> None:
        before, these = native(earlier[rows]), native(later[rows])
        differs = before != these
        if equal_nan:
            differs &= (before == before) | (these == these)
        marks[1:][rows] = differs[:, 0] if x.shape[1] == 1 else differs.any(axis=1)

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
