"""Scaling that undoes any scaling of rows and columns, even of a sparse matrix.

Rows are matched to columns so that the product of the matched entries is largest. The dual solution
of that assignment problem scales the matched entries to about 1 and leaves no entry above 1.
"""

import numpy as np
from numba import int32, int64

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.numba.compiler import kernel, reads, writes

# The cost of a zero: dearer than any path through entries that are not.
_ZERO_COST = 1 << 30
_FAR = 1 << 60


@kernel((reads(int32, 3), writes(int64, 3), int64, int64))
def _match_rows(costs: Array, state: Array, start: int, stop: int) -> None:
    """Add rows `start:stop` to each matching, by shortest augmenting paths."""
    count, n, _ = costs.shape
    for index in range(count):
        row_dual, column_dual, owner = state[index, 0], state[index, 1], state[index, 2]
        distance, previous, settled = state[index, 3], state[index, 4], state[index, 5]
        for new_row in range(start, stop):
            for j in range(n + 1):
                distance[j], settled[j] = _FAR, 0
            column, owner[n] = n, new_row
            while owner[column] >= 0:
                settled[column], row = 1, owner[column]
                nearest, gap = 0, _FAR
                for j in range(n):
                    if not settled[j]:
                        reduced = costs[index, row, j] - row_dual[row] - column_dual[j]
                        if reduced < distance[j]:
                            distance[j], previous[j] = reduced, column
                        if distance[j] < gap or (distance[j] == gap and owner[j] < 0):
                            nearest, gap = j, distance[j]
                for j in range(n + 1):
                    if settled[j]:
                        row_dual[owner[j]] += gap
                        column_dual[j] -= gap
                    else:
                        distance[j] -= gap
                column = nearest
            while column != n:
                owner[column] = owner[previous[column]]
                column = previous[column]


def match(job: Job, matrices: Array) -> tuple[Array, Array, Array]:
    """Each row's and column's scale as a power of two, and the row matched to each column."""
    count, n, _ = matrices.shape
    costs = -np.frexp(matrices)[1]
    costs[matrices == 0] = _ZERO_COST
    state = np.zeros((count, 6, n + 1), np.int64)
    state[:, 2] = -1
    step = max(1, (1 << 24) // (n * n))
    for start in range(0, n, step):
        job.check()
        _match_rows(costs, state, start, min(n, start + step))
    return state[:, 0, :n], state[:, 1, :n], state[:, 2, :n]
