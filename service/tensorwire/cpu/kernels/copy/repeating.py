"""Turns a count for each position into the positions, each as often as its count."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT64, INT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.errors import TensorwireError, operand

# Far beyond any result, and far enough below int64's limit for a float sum to tell.
_MOST = 2.0**60


def add_up_counts(job: Job, ends: Array, total: Array, counts: Array) -> None:
    """Where each position's copies end."""
    so_far = 0
    for start in range(0, len(counts), TILE_ELEMENTS):
        job.check()
        these, these_ends = (each[start : start + TILE_ELEMENTS] for each in (counts, ends))
        if (first := first_true(these < 0)) is not None:
            detail = f"{operand('repeats')} holds {these[first]}; each count must be 0 or more."
            raise TensorwireError("INVALID_TENSOR", detail, "/repeats", {"index": [start + first]})
        if so_far + these.sum(dtype=FLOAT64) > _MOST:
            detail = (
                f"{operand('repeats')} adds up to more than any tensor can hold; use smaller "
                "counts."
            )
            raise TensorwireError("LIMIT_EXCEEDED", detail, "/repeats")
        np.cumsum(these, dtype=INT64, out=these_ends)
        these_ends += so_far
        so_far = int(these_ends[-1])
    total[...] = so_far


def repeat_positions(job: Job, out: Array, ends: Array) -> None:
    def task(start: int, stop: int) -> None:
        first, last = ends.searchsorted([start, stop - 1], "right")
        if last - first > TILE_ELEMENTS:
            out[start:stop] = ends.searchsorted(np.arange(start, stop), "right")
        else:
            counts = np.diff(ends[first:last], prepend=start, append=stop)
            out[start:stop] = np.repeat(np.arange(first, last + 1), counts)

    job.split_range(len(out), TILE_ELEMENTS, task)
