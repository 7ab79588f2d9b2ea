"""Inverts a batch. A float32 matrix that is not accepted is redone in float64, then refined."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square import costs
from tensorwire.cpu.kernels.linalg.square.faults import MatrixFault, solving_error
from tensorwire.cpu.kernels.linalg.square.gauss_jordan import methods
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.acceptance import (
    FLOAT32_LIMITS,
    FLOAT64_LIMITS,
)
from tensorwire.cpu.kernels.linalg.square.refining.entries import refine_entries
from tensorwire.cpu.kernels.linalg.square.refining.radius import bound_radius
from tensorwire.cpu.kernels.linalg.square.refining.refinement import Refiner
from tensorwire.cpu.kernels.linalg.square.stacks import (
    EPSILON,
    all_finite,
    assign_complex,
    judging_dtype,
    judging_epsilon,
    members,
    not_a_number,
    real_matrices,
)


def _matrices_per_task(n: int) -> int:
    """About half a millisecond of work."""
    return costs.in_whole_groups((1 << 23) // (n**3 + 32 * n * n + 64))


def costs_of(count: int, n: int, dtype: DType) -> costs.Costs:
    n = costs.real_side(n, dtype)
    step = _matrices_per_task(n)
    at_once = min(count, step)
    converted = 0 if dtype in (FLOAT32, FLOAT64) else 17 * at_once * n * n
    return costs.Costs(
        scratch_bytes=0,
        task_bytes=converted + 32 * at_once + methods.scratch_bytes(n) + costs.redo_bytes(count, n),
        tasks=-(-count // step),
        work=count * (n**3 + 128 * n * n) * judging_dtype(dtype).itemsize / 4,
    )


def _finish_in_float64(
    job: Job, matrices: Array, inverses: Array, errors: Array, unchecked: Array, epsilon: float
) -> Array:
    """Complete what Gauss-Jordan elimination in float64 began. Returns each matrix's fault."""
    wide = matrices.astype(FLOAT64, copy=False)
    faults, accepted = np.zeros(len(matrices), np.int8), errors <= FLOAT64_LIMITS.error
    if (lopsided := accepted & unchecked).any():
        refined = inverses[lopsided]
        accepted[lopsided] = refine_entries(job, refined, wide[lopsided], epsilon)
        inverses[lopsided] = refined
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


def _redo(
    job: Job, matrices: Array, out: Array, verdicts: methods.Verdicts, chosen: Array
) -> Array:
    """Replace the chosen inverses, none of which was accepted. Returns their faults."""
    given, epsilon = members(matrices, chosen), judging_epsilon(out.dtype)
    if out.dtype == FLOAT64:
        inverses, errors, unchecked = (
            members(out, chosen),
            verdicts.errors[chosen],
            verdicts.unchecked[chosen],
        )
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
    if verdicts.all_accepted:
        return None
    limits = FLOAT32_LIMITS if out.dtype == FLOAT32 else FLOAT64_LIMITS
    rejected = np.flatnonzero(verdicts.unchecked | ~(verdicts.errors <= limits.error))
    faults, step = np.zeros(len(matrices), np.int8), costs.redone_at_once(matrices.shape[1])
    for start in range(0, len(rejected), step):
        job.check()
        chosen = rejected[start : start + step]
        faults[chosen] = _redo(job, matrices, out, verdicts, chosen)
    return faults if faults.any() else None


def _invert_stack(job: Job, matrices: Array, out: Array) -> Array | None:
    """As `_invert_real`, for every dtype."""
    if out.dtype.kind == "c":
        embedded = real_matrices(matrices)
        inverses = np.empty_like(embedded)
        faults = _invert_real(job, embedded, inverses)
        assign_complex(out, inverses[..., ::2])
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
    matrices = real_matrices(matrices) if matrices.dtype.kind == "c" else matrices
    faults = _invert_real(job, matrices, np.empty(matrices.shape, judging_dtype(matrices.dtype)))
    return np.zeros(len(matrices), bool) if faults is None else faults == MatrixFault.SINGULAR


def invert(job: Job, out: Array, x: Array, faults_as_nan: bool) -> None:
    n = x.shape[-1]
    matrices, inverses = x.reshape(-1, n, n), out.reshape(-1, n, n)

    def task(start: int, stop: int) -> None:
        faults = _invert_stack(job, matrices[start:stop], inverses[start:stop])
        if faults is None:
            return
        if not faults_as_nan and (first := first_true(faults != MatrixFault.NONE)) is not None:
            raise solving_error(faults[first], start + first, x.shape[:-2], out.dtype)
        inverses[start:stop][faults != MatrixFault.NONE] = not_a_number(out.dtype)

    job.split_range(len(matrices), _matrices_per_task(costs.real_side(n, x.dtype)), task)
