"""Cholesky factors of a batch. Real, modest and plainly positive definite ones need no Python."""

import functools
import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT64, DType, float_info, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.batches import (
    BatchCost,
    Cost,
    MatrixError,
    batch_cost,
    non_finite_error,
    run_batch,
)
from tensorwire.cpu.kernels.linalg.square import inverse
from tensorwire.cpu.kernels.linalg.square.factoring import lane_cholesky, padded_cholesky
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    clearly_regular,
    rounding_error,
)
from tensorwire.cpu.kernels.linalg.square.factoring.blocked import (
    factor_cholesky,
    invert_lower,
    room_for_cholesky,
)
from tensorwire.cpu.kernels.linalg.square.factoring.scaling import unit_scales
from tensorwire.cpu.kernels.linalg.square.factoring.symmetric import (
    scale_and_average,
    write_factors,
)
from tensorwire.cpu.kernels.linalg.square.faults import MatrixFault
from tensorwire.cpu.kernels.linalg.square.native_stacks import (
    Method,
    Options,
    method_for,
    run_natively,
)
from tensorwire.cpu.kernels.linalg.square.stacks import (
    ENTRY_WORK,
    all_finite,
    float64_bytes,
    judging_epsilon,
    members,
    multiply,
)

# The copies of a matrix that the blocked method holds at its peak.
_MATRIX_COPIES = 4
# How many times epsilon a computed inverse is asymmetric, before its condition magnifies that.
_INVERSE_ROUNDING = 64
# However ill conditioned a matrix is, more asymmetry than this is not rounding.
_MOST_ASYMMETRY = 0.1


@functools.lru_cache
def _native_method(n: int, dtype: DType) -> Method | None:
    functions = padded_cholesky.cholesky, lane_cholesky.cholesky
    return method_for(n, dtype, *functions, lane_cholesky.scratch_length(n))


@functools.lru_cache
def _cost(count: int, n: int, dtype: DType) -> Cost:
    parts, method = wide_dtype(dtype).itemsize // FLOAT64.itemsize, _native_method(n, dtype)
    matrix = parts * float64_bytes(n, n)
    # Those that may be singular are picked out and inverted, once their factors are freed.
    inverting, picked = inverse.cost_of_each(count, n, dtype), matrix if count > 1 else 0
    judging = picked + matrix + inverting.nbytes
    nbytes = max(_MATRIX_COPIES * matrix, judging)
    cost = Cost(
        nbytes=nbytes,
        work=(n**3 / 3 + ENTRY_WORK * n * n) * parts**2,
        fixed_bytes=max(0, inverting.fixed_bytes + judging - nbytes),
    )
    return method.costing(cost) if method else cost


def costs_of(count: int, n: int, dtype: DType) -> BatchCost:
    return batch_cost(count, _cost(count, n, dtype))


def _are_asymmetric(job: Job, matrices: Array, scales: Array, packed: Array, unit: float) -> Array:
    """Whether the triangles differ by more than rounding in `unit` can explain.

    That is √unit, measured against √(aᵢᵢaⱼⱼ). A computed inverse may differ by more, but only in
    the rows that are ill conditioned.
    """
    normalised = matrices * scales * scales.mT
    roots = np.sqrt(normalised.diagonal(axis1=1, axis2=2).real)[:, :, None]
    normalised /= roots * roots.mT
    inverse_roots = np.sqrt(np.square(np.abs(invert_lower(job, packed))).sum(axis=1))[:, :, None]
    magnifications = multiply(job, np.abs(normalised), inverse_roots * roots)
    explained = _INVERSE_ROUNDING * unit * magnifications * magnifications.mT
    tolerances = np.fmax(math.sqrt(unit), np.fmin(explained, _MOST_ASYMMETRY))
    return np.asarray((np.abs(normalised - normalised.mT.conj()) > tolerances).any(axis=(1, 2)))


def _factor_by_blocks(job: Job, matrices: Array, out: Array, upper: bool) -> Array:
    """Fill `out`. Returns each matrix's fault."""
    n, unit = matrices.shape[1], float(float_info(out.dtype).eps)
    diagonals = matrices.diagonal(axis1=1, axis2=2).real.astype(FLOAT64)[:, :, None]
    scales = unit_scales(np.sqrt(diagonals))
    averages = room_for_cholesky(job, len(matrices), n, wide_dtype(matrices.dtype))
    norms, skews = scale_and_average(job, averages, matrices, scales)
    factors = factor_cholesky(job, averages, n)
    write_factors(job, out, factors.packed.mT, scales, upper)
    inverse_norms = factors.inverse_norms()
    errors = rounding_error(inverse_norms, lane_cholesky.LARGEST_ENTRY, n)
    regular = clearly_regular(inverse_norms, norms, errors, judging_epsilon(out.dtype))

    faults = np.where(factors.completed, MatrixFault.NONE, MatrixFault.NOT_POSITIVE)
    if (uneven := factors.completed & (2 * skews > math.sqrt(unit))).any():
        packed = factors.packed.mT[uneven].mT
        asymmetric = _are_asymmetric(job, matrices[uneven], scales[uneven], packed, unit)
        faults[uneven] = np.where(asymmetric, MatrixFault.NOT_SYMMETRIC, MatrixFault.NONE)
        del packed
    del averages, factors
    if (suspect := ~np.isfinite(norms)).any():
        faults[suspect] = np.where(
            all_finite(matrices[suspect]), MatrixFault.NOT_POSITIVE, MatrixFault.NON_FINITE
        )
    if (close := (faults == MatrixFault.NONE) & ~regular).any():
        singular = inverse.are_singular(job, members(matrices, close))
        faults[close] = np.where(singular, MatrixFault.SINGULAR, MatrixFault.NONE)
    return faults


def _error(member: int, fault: int, dtype: DType) -> MatrixError:
    if fault == MatrixFault.NON_FINITE:
        return non_finite_error(member)
    if fault == MatrixFault.NOT_SYMMETRIC:
        kind = "Hermitian" if dtype.kind == "c" else "symmetric"
        problem = f"is not {kind}; give both of its triangles"
    else:
        problem = "is not positive definite"
        if fault == MatrixFault.SINGULAR:
            problem += ", since it is singular to its dtype's precision"
        problem += "; if rounding is to blame, add a little to its diagonal"
    return MatrixError(member, "NOT_POSITIVE_DEFINITE", problem)


def _factor_stack(upper: bool, job: Job, out: Array, matrices: Array) -> None:
    count, n, _ = matrices.shape
    if method := _native_method(n, out.dtype):
        options = Options(judging_epsilon(out.dtype), math.sqrt(float_info(out.dtype).eps), upper)
        rejected = run_natively(job, method, options, out, matrices)
        if not np.count_nonzero(rejected):
            return
        faults, factors = np.zeros(count, np.int8), out[rejected]
        faults[rejected] = _factor_by_blocks(job, matrices[rejected], factors, upper)
        out[rejected] = factors
    else:
        faults = _factor_by_blocks(job, matrices, out, upper)
    if (first := first_true(faults != MatrixFault.NONE)) is not None:
        raise _error(first, faults[first], out.dtype)


def cholesky(job: Job, out: Array, x: Array, upper: bool) -> None:
    batch, task = x.shape[:-2], functools.partial(_factor_stack, upper)
    run_batch(job, _cost(math.prod(batch), x.shape[-1], x.dtype), task, batch, "x", out, x)
