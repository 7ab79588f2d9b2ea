"""Large matrices: Gauss-Jordan elimination a block of columns at a time, on LAPACK and BLAS.

The blocks are fixed by the matrix's size alone, so the bits do not depend on the thread count.
"""

from typing import NamedTuple

import numpy as np

from tensorwire.job import Job
from tensorwire.kernels import blas
from tensorwire.kernels.copying import copy
from tensorwire.tensor import Array

_SERIAL = Job()


def block_width(n: int) -> int:
    return 64 if n <= 640 else 128


class _Step(NamedTuple):
    """How one block's pivots change any other block: move rows, then add `update @ pivot rows`."""

    pivots: slice
    moved_to: Array
    moved_from: Array
    update: Array
    largest_pivot: float


def _factor(a: Array, pivots: slice, room: Array) -> _Step:
    n, first = len(a), pivots.start
    width = pivots.stop - first
    panel = room[:width, :n].T
    copy(_SERIAL, panel.T, a[:, pivots].T)
    order = list(range(first, n))
    for row, other in enumerate(blas.factor(panel[first:]).tolist()):
        order[row], order[other] = order[other], order[row]
    moved_to = np.flatnonzero(np.array(order) != np.arange(first, n))
    factors = panel[pivots].copy(order="F")
    panel[pivots] = -np.eye(width, dtype=a.dtype)
    blas.divide_by_upper(panel[: pivots.stop], factors)
    blas.divide_by_lower(panel, factors, -1.0)
    copy(_SERIAL, a[:, pivots], panel)
    largest = float(np.abs(factors.diagonal()).max())
    return _Step(pivots, moved_to + first, np.array(order)[moved_to], panel, largest)


def _apply(step: _Step, block: Array) -> None:
    block[step.moved_to] = block[step.moved_from]
    pivot_rows = block[step.pivots].copy()
    block[step.pivots] = 0
    blas.add_product(block, step.update, pivot_rows)


def eliminate(job: Job, a: Array, order: Array) -> float:
    """Invert `a` in place, leaving its columns in pivot `order`. Returns the largest pivot."""
    n, width = len(a), block_width(len(a))
    blocks = [slice(start, min(n, start + width)) for start in range(0, n, width)]
    rooms = job.empty((2, width, n + 16), a.dtype)
    steps = [_factor(a, blocks[0], rooms[0])]

    for number in range(len(blocks)):
        step = steps[number]
        order[step.moved_to] = order[step.moved_from]
        others = blocks[number + 1 :] + blocks[:number]

        def task(index: int, step: _Step = step, others: list[slice] = others) -> None:
            _apply(step, a[:, others[index]])
            # The next block is factored while the other threads finish this step.
            if others[index].start == step.pivots.stop:
                steps.append(_factor(a, others[index], rooms[len(steps) % 2]))

        job.split(len(others), task)
    return max(step.largest_pivot for step in steps)
