"""Scales and reorders float64 or complex128 matrices so that partial pivoting cannot be misled."""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.linalg.square.refining.matching import match
from tensorwire.cpu.kernels.linalg.square.stacks import multiply, sizes_of


class Balanced(NamedTuple):
    """`matrices[i, j]` is the given `[rows[i], columns[j]]` times 2 to its two powers.

    No entry is above 1, and the matrices are block upper triangular.
    """

    matrices: Array
    rows: Array
    columns: Array
    row_powers: Array
    column_powers: Array
    # For each row and column, a number that names its block on the diagonal.
    blocks: Array

    def apply_to(self, others: Array) -> Array:
        """Reorder and scale another stack in the same way."""
        each = np.arange(len(others))[:, None, None]
        ordered = others[each, self.rows[:, :, None], self.columns[:, None, :]]
        powers = self.row_powers[:, :, None] + self.column_powers[:, None, :]
        return times_power_of_two(ordered, powers)

    def has_full_pattern(self) -> Array:
        """Whether any term of the determinant is not zero."""
        return np.asarray(self.matrices.diagonal(axis1=1, axis2=2).all(axis=1))


def _triangular_order(job: Job, pattern: Array) -> tuple[Array, Array]:
    """An order of rows and columns that makes each matrix block upper triangular, and the blocks.

    Pivots then stay inside their blocks, so the zeros of the inverse come out as exact zeros.
    """
    reach = pattern | np.eye(pattern.shape[1], dtype=bool)
    while not reach.all():
        steps = reach.astype(np.float32)
        further = multiply(job, steps, steps) > 0
        if np.array_equal(further, reach):
            break
        reach = further
    block = (reach & reach.mT).argmax(axis=2)
    order = np.lexsort((block, -reach.sum(axis=2)), axis=1)
    return order, np.take_along_axis(block, order, axis=1)


def balance(job: Job, matrices: Array) -> Balanced:
    row_powers, column_powers, matched_rows = match(job, sizes_of(matrices))
    each = np.arange(len(matrices))[:, None]
    columns, blocks = _triangular_order(job, (matrices != 0)[each, matched_rows])
    rows = matched_rows[each, columns]
    row_powers = row_powers[each, rows].clip(-(2**29), 2**29).astype(np.int32)
    column_powers = column_powers[each, columns].clip(-(2**29), 2**29).astype(np.int32)
    unscaled = Balanced(matrices, rows, columns, row_powers, column_powers, blocks)
    return unscaled._replace(matrices=unscaled.apply_to(matrices))
