"""The last resort, in float64: better scaling, a stabler method, and a full check of the answer."""

from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.kernels.linalg import lapack
from tensorwire.kernels.linalg.balancing import balance
from tensorwire.kernels.linalg.inverse import fast
from tensorwire.kernels.linalg.inverse.trust import ENTRY_SLACK
from tensorwire.kernels.linalg.products import matmul, multiply

EPSILON = float(np.finfo(np.float64).eps)
_POWER_STEPS = 8
_REFINEMENTS = 4


def bound_radius(inverses: Array, matrices: Array, enough: float = 0) -> tuple[Array, Array]:
    """Bound the spectral radius of |A⁻¹||A| from above, by power steps.

    Returns the bounds and the vectors that give them. Stops early if all are under `enough`.
    """
    left, right = np.abs(inverses), np.abs(matrices)
    image = np.ones((*matrices.shape[:2], 1))
    for _ in range(_POWER_STEPS):
        weights = np.maximum(image / image.max(axis=1, keepdims=True), 1e-290)
        image = matmul(left, matmul(right, weights))
        radii = (image / weights).max(axis=(1, 2))
        if (radii < enough).all():
            break
    return radii, weights


def _by_reflections(job: Job, matrices: Array) -> Array:
    """Through QR, which has no pivots to grow."""
    q, r = lapack.qr(matrices)
    job.check()
    return multiply(job, fast.invert_unjudged(job, np.ascontiguousarray(r)), q.mT)


def _residuals(job: Job, inverses: Array, matrices: Array, slack: float) -> tuple[Array, Array]:
    """Also says where an entry is beyond rounding, the one test that no scaling changes."""
    residuals = multiply(job, inverses, matrices)
    np.subtract(np.eye(matrices.shape[1], dtype=bool), residuals, out=residuals)
    rounding = multiply(job, np.abs(inverses), np.abs(matrices))
    rounding *= slack * EPSILON
    return residuals, np.asarray(~(np.abs(residuals) <= rounding).all(axis=(1, 2)))


def _refine(job: Job, inverses: Array, residuals: Array, chosen: Array) -> None:
    np.add(inverses, multiply(job, residuals, inverses), inverses, where=chosen[:, None, None])


def polish(job: Job, inverses: Array, matrices: Array, leeway: float) -> tuple[Array, Array]:
    """Refine good inverses until they are so in any scaling. Also says where that succeeded."""
    slack = (ENTRY_SLACK + matrices.shape[1]) * leeway
    for refinements_left in (2, 1, 0):
        residuals, rough = _residuals(job, inverses, matrices, slack)
        if not (refinements_left and rough.any()):
            break
        _refine(job, inverses, residuals, rough)
    return inverses, ~rough


def _settle(
    job: Job, matrices: Array, epsilon: float, method: Callable[[Job, Array], Array]
) -> tuple[Array, Array, Array]:
    """Invert by `method` and refine. Also says where it held up, and what is regular."""
    inverses = method(job, matrices)
    for refinements_left in range(_REFINEMENTS, -1, -1):
        radii, weights = bound_radius(inverses, matrices)
        residuals, rough = _residuals(job, inverses, matrices, 16)
        # A singular matrix leaves a residual of 1 or more, whatever it is multiplied by.
        errors = (matmul(np.abs(residuals), weights) / weights).max(axis=(1, 2))
        converges = errors < 0.5
        if not (refinements_left and (rough & converges).any()):
            break
        _refine(job, inverses, residuals, rough & converges)
    stable = np.isfinite(radii) & (errors <= 64 * radii * EPSILON)
    return inverses, stable, stable & converges & (radii * epsilon < 1)


def invert(job: Job, matrices: Array, epsilon: float) -> tuple[Array, Array]:
    """The inverses of finite matrices, and which of them are regular to precision `epsilon`."""
    scaled, rows, columns, row_powers, column_powers = balance(job, matrices)
    inverses, stable, regular = _settle(job, scaled, epsilon, fast.invert_unjudged)
    full_rank_pattern = scaled.diagonal(axis1=1, axis2=2).all(axis=1)
    if (retry := full_rank_pattern & ~stable).any():
        scaled = scaled[retry]
        inverses[retry], _, regular[retry] = _settle(job, scaled, epsilon, _by_reflections)

    np.ldexp(inverses, column_powers[:, :, None] + row_powers[:, None, :], out=inverses)
    restored, each = np.empty_like(inverses), np.arange(len(inverses))[:, None, None]
    restored[each, columns[:, :, None], rows[:, None, :]] = inverses
    return restored, regular & full_rank_pattern
