"""Sorts integers that lie close together, by counting how often each occurs."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.cpu.kernels.copy.repeating import repeat_positions
from tensorwire.cpu.kernels.reduce.extents import extent_of
from tensorwire.cpu.kernels.statistics.counting import count

_FEWEST_ELEMENTS, _GLANCE = 1 << 12, 64
# The table of counts is no longer than this, nor than half the row.
_MOST_VALUES = 2 * TILE_ELEMENTS


def sort_by_counting(job: Job, out: Array, x: Array) -> bool:
    """One row, in rising order. Returns False, with nothing done, if the row does not suit."""
    if len(x) < _FEWEST_ELEMENTS:
        return False
    most_values = min(_MOST_VALUES, len(x) // 2)
    # Most rows that do not suit show that at their start.
    if int(x[:_GLANCE].max()) - int(x[:_GLANCE].min()) >= most_values:
        return False
    least, greatest = extent_of(job, x).tolist()
    if greatest - least >= most_values:
        return False
    counts = np.empty(greatest - least + 1, INT64)
    count(job, counts, x, least)
    repeat_positions(job, out, np.cumsum(counts, out=counts), least)
    return True
