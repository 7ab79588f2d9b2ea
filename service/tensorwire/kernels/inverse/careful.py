"""The last resort, in float64: better scaling, a stabler method, and a full check of the answer."""

from collections.abc import Callable

import numpy as np

from tensorwire.job import Job
from tensorwire.kernels.inverse import fast
from tensorwire.kernels.inverse.matching import match
from tensorwire.kernels.products import multiply
from tensorwire.tensor import Array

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
        image = left @ (right @ weights)
        radii = (image / weights).max(axis=(1, 2))
        if (radii < enough).all():
            break
    return radii, weights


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


def _by_elimination(job: Job, matrices: Array) -> Array:
    inverses = np.empty_like(matrices)
    fast.invert(job, matrices, inverses)
    return inverses


def _by_reflections(job: Job, matrices: Array) -> Array:
    """Through QR, which has no pivots to grow."""
    q, r = np.linalg.qr(matrices)
    job.check()
    return multiply(job, _by_elimination(job, np.ascontiguousarray(r)), q.mT)


def _settle(
    job: Job, matrices: Array, epsilon: float, method: Callable[[Job, Array], Array]
) -> tuple[Array, Array, Array]:
    """Invert by `method` and refine. Also says where it held up, and what is regular."""
    inverses = method(job, matrices)
    identity = np.eye(matrices.shape[1], dtype=bool)
    for refinements_left in range(_REFINEMENTS, -1, -1):
        radii, weights = bound_radius(inverses, matrices)
        residuals = multiply(job, inverses, matrices)
        np.subtract(identity, residuals, out=residuals)
        # A singular matrix leaves a residual of 1 or more, whatever it is multiplied by.
        errors = (np.abs(residuals) @ weights / weights).max(axis=(1, 2))
        converges = errors < 0.5
        # Entry by entry, because that test alone is the same in every scaling.
        rounding = multiply(job, np.abs(inverses), np.abs(matrices))
        rounding *= 16 * EPSILON
        rough = converges & (np.abs(residuals) > rounding).any(axis=(1, 2))
        del rounding
        if not (refinements_left and rough.any()):
            break
        np.add(inverses, multiply(job, residuals, inverses), inverses, where=rough[:, None, None])
    stable = np.isfinite(radii) & (errors <= 64 * radii * EPSILON)
    return inverses, stable, stable & converges & (radii * epsilon < 1)


def invert(job: Job, matrices: Array, epsilon: float) -> tuple[Array, Array]:
    """The inverses of finite matrices, and which of them are regular to precision `epsilon`."""
    row_powers, column_powers, matched_rows = match(job, matrices)
    each = np.arange(len(matrices))[:, None]
    columns = _triangular_order(job, (matrices != 0)[each, matched_rows])
    rows = matched_rows[each, columns]
    row_powers = row_powers[each, rows].clip(-(2**29), 2**29).astype(np.int32)
    column_powers = column_powers[each, columns].clip(-(2**29), 2**29).astype(np.int32)
    scaled = matrices[each[:, :, None], rows[:, :, None], columns[:, None, :]]
    np.ldexp(scaled, row_powers[:, :, None] + column_powers[:, None, :], out=scaled)

    inverses, stable, regular = _settle(job, scaled, epsilon, _by_elimination)
    # With a zero matched, every term of the determinant is zero.
    full_rank_pattern = scaled.diagonal(axis1=1, axis2=2).all(axis=1)
    if (retry := full_rank_pattern & ~stable).any():
        scaled = scaled[retry]
        inverses[retry], _, regular[retry] = _settle(job, scaled, epsilon, _by_reflections)

    np.ldexp(inverses, column_powers[:, :, None] + row_powers[:, None, :], out=inverses)
    restored = np.empty_like(inverses)
    restored[each[:, :, None], columns[:, :, None], rows[:, None, :]] = inverses
    return restored, regular & full_rank_pattern
