"""The rule for singular matrices: the spectral radius of |A⁻¹||A| times epsilon reaches 1."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.stacks import multiply

_POWER_STEPS = 8
_SMALLEST_WEIGHT = 1e-290


def bound_radius(
    job: Job, inverses: Array, matrices: Array, enough: float = 0
) -> tuple[Array, Array]:
    """Bound that radius from above, by power steps.

    Returns the bounds and the vectors that give them. Stops early if all are under `enough`.
    """
    left, right = np.abs(inverses), np.abs(matrices)
    image = np.ones((*matrices.shape[:2], 1))
    for _ in range(_POWER_STEPS):
        weights = np.maximum(image / image.max(axis=1, keepdims=True), _SMALLEST_WEIGHT)
        image = multiply(job, left, multiply(job, right, weights))
        radii = (image / weights).max(axis=(1, 2))
        if (radii < enough).all():
            break
    return radii, weights
