"""Scales and reorders float64 matrices so that partial pivoting cannot be misled."""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.kernels.linalg.matching import match
from tensorwire.kernels.linalg.products import multiply


class Balanced(NamedTuple):
    """`matrices[i, j]` is the given `[rows[i], columns[j]]` times 2 to its two powers.

    No entry is above 1. A zero on the diagonal means that every term of the determinant is zero.
    """

    matrices: Array
    rows: Array
    columns: Array
    row_powers: Array
    column_powers: Array


def _triangular_order(job: Job, pattern: Array) -> Array:
    """An order of rows and columns that makes each matrix block upper triangular.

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
    return np.lexsort((block, -reach.sum(axis=2)), axis=1)


def balance(job: Job, matrices: Array) -> Balanced:
    row_powers, column_powers, matched_rows = match(job, matrices)
    each = np.arange(len(matrices))[:, None]
    columns = _triangular_order(job, (matrices != 0)[each, matched_rows])
    rows = matched_rows[each, columns]
    row_powers = row_powers[each, rows].clip(-(2**29), 2**29).astype(np.int32)
    column_powers = column_powers[each, columns].clip(-(2**29), 2**29).astype(np.int32)
    scaled = matrices[each[:, :, None], rows[:, :, None], columns[:, None, :]]
    np.ldexp(scaled, row_powers[:, :, None] + column_powers[:, None, :], out=scaled)
    return Balanced(scaled, rows, columns, row_powers, column_powers)
