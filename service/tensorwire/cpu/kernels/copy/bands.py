"""Matrices that are 1 on a band of diagonals, and 0 elsewhere."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job


def fill_band(lowest: int, highest: int, job: Job, out: Array) -> None:
    """The main diagonal is number 0, and those above it are positive."""
    rows, columns = out.shape
    # One element for each diagonal; each row of the matrix is a window on them.
    diagonals = np.zeros(rows + columns - 1, out.dtype)
    diagonals[max(lowest + rows - 1, 0) : max(highest + rows, 0)] = 1
    job.copy(out, sliding_window_view(diagonals, columns)[::-1])
