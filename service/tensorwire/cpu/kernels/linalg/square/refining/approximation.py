"""Finds an approximate inverse Y of a balanced matrix B, with which refinement must converge.

Each step of refinement multiplies the error by I - Y·B. So it converges if that matrix shrinks some
weighted norm, which no Y can do for a singular B.
"""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.methods import invert_unjudged
from tensorwire.cpu.kernels.linalg.square.probe import probe_of_length
from tensorwire.cpu.kernels.linalg.square.refining.entries import right_in_every_entry
from tensorwire.cpu.kernels.linalg.square.refining.radius import bound_radius
from tensorwire.cpu.kernels.linalg.square.refining.residuals import precise_residuals
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON, identities, members, multiply

# The correctly rounded inverse of a regular matrix has a contraction under 0.5.
_SLOWEST_CONTRACTION = 0.75
# From here on, sharpening Y costs less than the steps of refinement that it saves.
_QUICK_CONTRACTION = 2.0**-10
# How far a stable method's contraction may pass radius·epsilon, and its radius the true one.
_STABLE_SLACK = 64
# Each squares the errors in entries of Y that are tiny, but may be large once they are unscaled.
_MOST_NEWTON_STEPS = 4


class Approximation(NamedTuple):
    inverses: Array
    # I - Y·B.
    residuals: Array
    # Bounds on the spectral radius of |Y||B|.
    radii: Array
    # |I - Y·B| shrinks `weights` by the factor `contractions` at least.
    weights: Array
    contractions: Array

    def overwrite(self, chosen: Array, other: "Approximation") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[chosen] = theirs

    def take(self, chosen: Array) -> "Approximation":
        return Approximation(*(members(part, chosen) for part in self))

    def is_regular(self, epsilon: float) -> Array:
        return np.asarray((self.contractions < _SLOWEST_CONTRACTION) & (self.radii * epsilon < 1))


def _assess(job: Job, inverses: Array, matrices: Array, remainders: Array | None) -> Approximation:
    radii, weights = bound_radius(job, inverses, matrices)
    residuals = precise_residuals(job, identities(*matrices.shape[:2]), inverses, matrices)
    if remainders is not None:
        residuals -= multiply(job, inverses, remainders)
    contractions = (multiply(job, np.abs(residuals), weights) / weights).max(axis=(1, 2))
    return Approximation(inverses, residuals, radii, weights, contractions)


def _invert_mixed(job: Job, matrices: Array) -> Array:
    """Pivots grow only in matrices of a special form, which mixing the rows destroys."""
    n = matrices.shape[1]
    midpoints = np.arange(n) + 0.5
    cosines = np.cos(np.outer(midpoints, midpoints * np.pi / n))
    cosines *= np.sign(probe_of_length(n))
    orthogonal = np.broadcast_to(cosines, matrices.shape)
    return multiply(job, invert_unjudged(job, multiply(job, orthogonal, matrices)), orthogonal)


def _sharpen(job: Job, found: Approximation) -> Array:
    """(Y·B)⁻¹·Y. However poor Y is, Y·B is far better conditioned than B (Rump's method)."""
    residuals = found.residuals * found.weights.mT / found.weights
    products = identities(*residuals.shape[:2]) - residuals
    residuals = multiply(job, invert_unjudged(job, products), residuals)
    corrections = multiply(job, residuals, found.inverses / found.weights)
    return np.asarray(found.inverses + corrections * found.weights)


def approximate(
    job: Job, matrices: Array, remainders: Array | None, possible: Array, epsilon: float
) -> Approximation:
    """Of `matrices + remainders`. No effort is spent on those that are not `possible`, or that are
    plainly singular to precision `epsilon`."""

    def assess(chosen: Array, inverses: Array) -> Approximation:
        rest = None if remainders is None else remainders[chosen]
        return _assess(job, inverses, members(matrices, chosen), rest)

    found = _assess(job, invert_unjudged(job, matrices), matrices, remainders)
    expected = np.maximum(_STABLE_SLACK * EPSILON * found.radii, _QUICK_CONTRACTION)
    if (unstable := possible & ~(np.isfinite(expected) & (found.contractions <= expected))).any():
        mixed = assess(unstable, _invert_mixed(job, members(matrices, unstable)))
        _keep_better(found, unstable, mixed)
        del mixed
    for wanted in (_QUICK_CONTRACTION, _SLOWEST_CONTRACTION):
        hopeful = possible & (found.radii * epsilon < _STABLE_SLACK)
        if (slow := hopeful & (found.contractions >= wanted)).any():
            _keep_better(found, slow, assess(slow, _sharpen(job, found.take(slow))))
    uneven = possible & found.is_regular(epsilon)
    for _ in range(_MOST_NEWTON_STEPS):
        if uneven.any():
            uneven &= ~right_in_every_entry(job, found.inverses, matrices, found.residuals, epsilon)
        if not uneven.any():
            break
        inverses = members(found.inverses, uneven)
        inverses += multiply(job, members(found.residuals, uneven), inverses)
        found.overwrite(uneven, assess(uneven, inverses))
    return found


def _keep_better(found: Approximation, tried: Array, other: Approximation) -> None:
    before = found.contractions[tried]
    better = (other.contractions < before) | np.isnan(before)
    found.overwrite(np.flatnonzero(tried)[better], other.take(better))
