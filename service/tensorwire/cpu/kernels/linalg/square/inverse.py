"""Inverts a batch. A float32 matrix that is not accepted is redone in float64, then refined."""

import functools
import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.batches import BatchCost, Cost, batch_cost, run_batch
from tensorwire.cpu.kernels.linalg.square import retries
from tensorwire.cpu.kernels.linalg.square.faults import MatrixFault, report_faults
from tensorwire.cpu.kernels.linalg.square.gauss_jordan import lanes, methods
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.acceptance import FLOAT64_LIMITS
from tensorwire.cpu.kernels.linalg.square.refining.entries import refine_entries
from tensorwire.cpu.kernels.linalg.square.refining.radius import bound_radius
from tensorwire.cpu.kernels.linalg.square.refining.refinement import Refiner
from tensorwire.cpu.kernels.linalg.square.stacks import (
    ENTRY_WORK,
    EPSILON,
    all_finite,
    assign_complex,
    judging_dtype,
    judging_epsilon,
    members,
    real_matrices,
    real_side,
)

# For each matrix: its error, its marks and its position.
_VERDICT_BYTES = 32
# The bytes of those marks alone.
_MARKS = 4
# For each entry, unless it is float32 or float64: a converted copy, its inverse and a mask.
_CONVERSION_BYTES = 8 + 8 + 1


@functools.lru_cache
def cost_of_each(count: int, side: int, dtype: DType) -> Cost:
    n = real_side(side, dtype)
    conversion = 0 if dtype in (FLOAT32, FLOAT64) else _CONVERSION_BYTES * n * n
    return Cost(
        nbytes=conversion + _VERDICT_BYTES,
        work=(2 * n**3 + ENTRY_WORK * n * n) * judging_dtype(dtype).itemsize / FLOAT64.itemsize,
        fixed_bytes=methods.scratch_bytes(n) + retries.retry_bytes(count, n),
        lanes=lanes.MOST_LANES if n <= lanes.LARGEST else 1,
    )


def _is_tried_whole(n: int, dtype: DType) -> bool:
    """Threads share the first try of such a batch from native code, and it mostly suffices."""
    return n <= lanes.LARGEST and dtype in (FLOAT32, FLOAT64)


def costs_of(count: int, n: int, dtype: DType) -> BatchCost:
    cost = batch_cost(count, cost_of_each(count, n, dtype))
    verdict_bytes = count * (dtype.itemsize + _MARKS) if _is_tried_whole(n, dtype) else 0
    return cost._replace(scratch_bytes=cost.scratch_bytes + verdict_bytes)


def _finish_in_float64(
    job: Job, matrices: Array, inverses: Array, errors: Array, unchecked: Array, epsilon: float
) -> Array:
    """Complete what Gauss-Jordan elimination in float64 began. Returns each matrix's fault."""
    wide = matrices.astype(FLOAT64, copy=False)
    faults, accepted = np.zeros(len(matrices), np.int8), errors <= FLOAT64_LIMITS.error
    if (badly_scaled := accepted & unchecked).any():
        refined = inverses[badly_scaled]
        accepted[badly_scaled] = refine_entries(job, refined, wide[badly_scaled], epsilon)
        inverses[badly_scaled] = refined
        del refined
    # An error over float64's epsilon already bounds the radius, and mostly well enough.
    if (close := accepted & (errors / EPSILON * epsilon >= 1)).any():
        radii, _ = bound_radius(
            job, members(inverses, close), members(wide, close), enough=1 / epsilon
        )
        faults[close] = np.where(radii * epsilon < 1, MatrixFault.NONE, MatrixFault.SINGULAR)
    if accepted.all():
        return faults
    del wide
    finite = all_finite(matrices)
    faults[~finite] = MatrixFault.NON_FINITE
    if (hard := finite & ~accepted).any():
        refiner = Refiner(job, members(matrices, hard), epsilon)
        inverses[hard], solved = refiner.invert()
        faults[hard] = np.where(solved, MatrixFault.NONE, MatrixFault.SINGULAR)
    return faults


def _retry(
    job: Job, matrices: Array, out: Array, verdicts: methods.Verdicts, chosen: Array
) -> Array:
    """Replace the chosen inverses, none of which was accepted. Returns their faults."""
    given, epsilon = members(matrices, chosen), judging_epsilon(out.dtype)
    if out.dtype == FLOAT64:
        inverses = members(out, chosen)
        errors, unchecked = verdicts.errors[chosen], verdicts.unchecked[chosen]
    else:
        given, inverses = given.astype(FLOAT64), np.empty(given.shape)
        errors, unchecked, _ = methods.invert(job, given, inverses, leeway=epsilon / EPSILON)
    faults = _finish_in_float64(job, given, inverses, errors, unchecked, epsilon)
    out[chosen] = inverses = inverses.astype(out.dtype, copy=False)
    if not np.isfinite(inverses).all():
        faults[(faults == MatrixFault.NONE) & ~all_finite(inverses)] = MatrixFault.OVERFLOW
    return faults


def _invert_real(job: Job, matrices: Array, out: Array) -> Array | None:
    """Into a float32 or float64 `out`. Returns each matrix's fault, or None if none has one."""
    verdicts = methods.invert(job, matrices.astype(out.dtype, copy=False), out)
    return None if verdicts.all_accepted else _retry_rejected(job, matrices, out, verdicts)


def _rejections(verdicts: methods.Verdicts) -> Array:
    return np.asarray(verdicts.unchecked | ~(verdicts.errors <= verdicts.limit))


def _retry_rejected(
    job: Job, matrices: Array, out: Array, verdicts: methods.Verdicts
) -> Array | None:
    rejected = np.flatnonzero(_rejections(verdicts))
    faults = np.zeros(len(matrices), np.int8)
    for chosen in retries.in_groups(job, rejected, matrices.shape[1]):
        faults[chosen] = _retry(job, matrices, out, verdicts, chosen)
    return faults if faults.any() else None


def _invert_stack(job: Job, matrices: Array, out: Array) -> Array | None:
    """As `_invert_real`, for every dtype."""
    if out.dtype.kind == "c":
        embedded = real_matrices(job, matrices)
        inverses = np.empty_like(embedded)
        faults = _invert_real(job, embedded, inverses)
        assign_complex(job, out, inverses[..., ::2])
        return faults
    if out.itemsize > 2:
        return _invert_real(job, matrices, out)
    inverses = np.empty(out.shape, FLOAT32)
    faults = _invert_real(job, matrices, inverses)
    out[...] = inverses
    overflows = np.where(all_finite(out), MatrixFault.NONE, MatrixFault.OVERFLOW)
    faults = overflows if faults is None else np.where(faults, faults, overflows)
    return faults if faults.any() else None


def are_singular(job: Job, matrices: Array) -> Array:
    """Which matrices of a stack `invert` would call singular."""
    matrices = real_matrices(job, matrices) if matrices.dtype.kind == "c" else matrices
    faults = _invert_real(job, matrices, np.empty(matrices.shape, judging_dtype(matrices.dtype)))
    return np.zeros(len(matrices), bool) if faults is None else faults == MatrixFault.SINGULAR


def invert(job: Job, out: Array, x: Array, faults_as_nan: bool) -> None:
    def task(job: Job, out: Array, matrices: Array, *tried: Array) -> None:
        if tried:
            verdicts = methods.Verdicts(tried[0], tried[1], all_accepted=False)
            faults = _retry_rejected(job, matrices, out, verdicts)
        else:
            faults = _invert_stack(job, matrices, out)
        if faults is not None:
            report_faults(out, faults, faults_as_nan)

    n, verdicts = x.shape[-1], None
    if _is_tried_whole(n, x.dtype):
        verdicts = methods.invert(job, x.reshape(-1, n, n), out.reshape(-1, n, n))
        if verdicts.all_accepted:
            return
    batch, tried = x.shape[:-2], []
    cost = cost_of_each(math.prod(batch), n, x.dtype)
    if verdicts:
        tried = [verdicts.errors.reshape(batch), verdicts.unchecked.reshape(batch)]
        # A few are retried in one task, since a retry is mostly Python.
        if np.count_nonzero(_rejections(verdicts)) <= retries.group_size(n):
            cost = cost._replace(lanes=math.prod(batch))
    run_batch(job, cost, task, batch, "x", out, x, *tried)
