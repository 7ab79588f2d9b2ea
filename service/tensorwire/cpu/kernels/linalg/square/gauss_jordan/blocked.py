"""Large matrices: Gauss-Jordan elimination a block of columns at a time, on BLAS.

An eliminated block holds what its pivots do to every other block, which is one matrix product.
The blocks are fixed by the matrix's size alone, so the bits do not depend on the thread count.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg import blas
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.rows import ELIMINATE

WIDTH = 128


class _Step(NamedTuple):
    pivots: slice
    moved_to: Array
    moved_from: Array


def _apply(step: _Step, a: Array, columns: slice) -> None:
    block = a[:, columns]
    block[step.moved_to] = block[step.moved_from]
    pivot_rows = block[step.pivots].copy()
    block[step.pivots] = 0
    blas.add_product(block, a[:, step.pivots], pivot_rows)


def eliminate(job: Job, a: Array, by_rows: Callable[[Array, int, int, int], object]) -> Array:
    """Invert `a` in place, and return the order in which that leaves its columns.

    `by_rows(order, phases, start, stop)` runs `invert_by_rows` on it.
    """
    n = len(a)
    blocks = [slice(start, min(n, start + WIDTH)) for start in range(0, n, WIDTH)]

    def factor(pivots: slice) -> _Step:
        origins = np.arange(n)
        by_rows(origins, ELIMINATE, pivots.start, pivots.stop)
        moved = np.flatnonzero(origins != np.arange(n))
        return _Step(pivots, moved, origins[moved])

    order, steps = np.arange(n), [factor(blocks[0])]
    for number in range(len(blocks)):
        step = steps[number]
        order[step.moved_to] = order[step.moved_from]
        others = blocks[number + 1 :] + blocks[:number]

        def task(index: int, step: _Step = step, others: list[slice] = others) -> None:
            _apply(step, a, others[index])
            # The next block is factored while the other threads finish this step.
            if others[index].start == step.pivots.stop:
                steps.append(factor(others[index]))

        job.split(len(others), task)
    return order
