"""Makes each entry of a lopsided matrix's inverse right, however small it is beside the others."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.acceptance import ENTRY_SLACK
from tensorwire.cpu.kernels.linalg.square.stacks import identities, multiply

_MOST_STEPS = 2


def right_in_every_entry(
    job: Job, inverses: Array, matrices: Array, residuals: Array, epsilon: float
) -> Array:
    """Where each entry of I - X·A is only rounding in its terms. No scaling changes this test."""
    allowed = multiply(job, np.abs(inverses), np.abs(matrices))
    allowed *= (ENTRY_SLACK + matrices.shape[1]) * epsilon
    return np.asarray((np.abs(residuals) <= allowed).all(axis=(1, 2)))


def refine_entries(job: Job, inverses: Array, matrices: Array, epsilon: float) -> Array:
    """Take Newton steps on good float64 inverses, in place. Returns where they passed that test."""
    for steps in range(_MOST_STEPS + 1):
        residuals = identities(*matrices.shape[:2]) - multiply(job, inverses, matrices)
        right = right_in_every_entry(job, inverses, matrices, residuals, epsilon)
        if steps == _MOST_STEPS or right.all():
            break
        np.add(inverses, multiply(job, residuals, inverses), inverses, where=~right[:, None, None])
    return right
