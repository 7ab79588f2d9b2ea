"""Checked matrix inversion.

The fast methods (`lanes`, `rows`, `blocked`) are Gauss-Jordan elimination with partial pivoting, on
the matrix scaled by powers of two. Each also estimates how far its answer can be trusted. A float32
matrix that they cannot vouch for is redone in float64, and what is left goes to `careful`.
"""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.kernels.linalg.inverse import careful, fast
from tensorwire.kernels.linalg.inverse.trust import DOUBT_LIMIT

SINGULAR, NON_FINITE, OVERFLOW = 1, 2, 3
# The elements that are redone at a time, which bounds the slow paths' memory.
_REDO_ELEMENTS = 1 << 16


def redone_at_once(n: int) -> int:
    return max(1, _REDO_ELEMENTS // (n + 2) ** 2)


def scratch_bytes(count: int, n: int) -> int:
    """The most that `invert` allocates for `count` matrices, should all need the slowest path."""
    redone = min(count, redone_at_once(n))
    return 32 * count + 96 * redone * (n + 2) ** 2 + fast.scratch_bytes(n)


def invert(job: Job, matrices: Array, out: Array) -> Array | None:
    """Invert a float32 or float64 stack. Returns each matrix's fault (0 for none), or None."""
    doubts, any_doubtful = fast.invert(job, matrices, out)
    if not any_doubtful:
        return None
    doubtful = np.flatnonzero(fast.unsettled(doubts))
    faults = np.zeros(len(matrices), np.int8)
    step = redone_at_once(matrices.shape[1])
    for start in range(0, len(doubtful), step):
        job.check()
        chosen = doubtful[start : start + step]
        tried = (out[chosen], doubts[chosen]) if matrices.dtype == FLOAT64 else None
        inverses, found = invert_wide(job, matrices.take(chosen, 0), tried)
        out[chosen] = inverses = inverses.astype(out.dtype, copy=False)
        if not (finite := np.isfinite(inverses)).all():
            found[(found == 0) & ~finite.all(axis=(1, 2))] = OVERFLOW
        faults[chosen] = found
    return faults if faults.any() else None


def invert_wide(
    job: Job, matrices: Array, tried: tuple[Array, Array] | None = None
) -> tuple[Array, Array]:
    """float64 inverses and their faults, with singularity judged in the matrices' own precision.

    `tried` is the fast method's inverses and doubts, if it has already run in float64.
    """
    epsilon = float(np.finfo(matrices.dtype).eps)
    matrices, leeway = matrices.astype(FLOAT64, copy=False), epsilon / careful.EPSILON
    if tried is None:
        inverses = np.empty_like(matrices)
        tried = inverses, fast.invert(job, matrices, inverses, leeway)[0]
    inverses, doubts = tried[0], np.abs(tried[1])
    trusted = doubts <= DOUBT_LIMIT
    if (lopsided := trusted & (tried[1] < 0)).any():
        inverses[lopsided], trusted[lopsided] = careful.polish(
            job, inverses[lopsided], matrices[lopsided], leeway
        )
    faults = np.zeros(len(matrices), np.int8)
    # A doubt over float64's epsilon already bounds the radius, and mostly well enough.
    if (close := trusted & (doubts * epsilon >= careful.EPSILON)).any():
        radii, _ = careful.bound_radius(inverses[close], matrices[close], enough=1 / epsilon)
        faults[close] = np.where(radii * epsilon < 1, 0, SINGULAR)
    if trusted.all():
        return inverses, faults
    finite = np.isfinite(matrices).all(axis=(1, 2))
    faults[~finite], unsettled = NON_FINITE, finite & ~trusted
    if unsettled.any():
        chosen = slice(None) if unsettled.all() else unsettled
        inverses[chosen], regular = careful.invert(job, matrices[chosen], epsilon)
        faults[chosen] = np.where(regular, 0, SINGULAR)
    return inverses, faults
