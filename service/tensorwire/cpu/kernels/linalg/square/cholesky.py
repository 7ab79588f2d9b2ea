"""Cholesky factors of a batch. Real, small and plainly positive definite matrices go in lanes."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import FLOAT64, DType, float_info, wide_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels.linalg.square import costs, inverse
from tensorwire.cpu.kernels.linalg.square.factoring import lane_cholesky
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    clearly_regular,
    rounding_error,
)
from tensorwire.cpu.kernels.linalg.square.factoring.blocked import factor_cholesky, invert_lower
from tensorwire.cpu.kernels.linalg.square.factoring.scaling import unit_scales
from tensorwire.cpu.kernels.linalg.square.faults import MatrixFault, matrix_error, non_finite_error
from tensorwire.cpu.kernels.linalg.square.probe import PROBE
from tensorwire.cpu.kernels.linalg.square.stacks import (
    aligned_room,
    all_finite,
    as_float64,
    float64_room,
    judging_epsilon,
    map_strips,
    members,
    multiply,
    strips_of,
    sums_of_squares,
)
from tensorwire.errors import TensorwireError

_LARGEST_IN_LANES = 144
_TASK_ELEMENTS = 1 << 16
# How many times epsilon a computed inverse is asymmetric, before its condition magnifies that.
_INVERSE_ROUNDING = 64
# However ill conditioned a matrix is, more asymmetry than this is not rounding.
_MOST_ASYMMETRY = 0.1


def _matrices_per_task(n: int) -> int:
    return costs.in_whole_groups(_TASK_ELEMENTS // (n * n + 4))


def costs_of(count: int, n: int, dtype: DType) -> costs.Costs:
    step, itemsize = _matrices_per_task(n), wide_dtype(dtype).itemsize
    at_once = min(count, step)
    elements = at_once * (n + 1) ** 2
    copies = 4 if n <= _LARGEST_IN_LANES or at_once > 1 else 1
    judging = inverse.costs_of(at_once, n, dtype).task_bytes + copies * itemsize * elements
    in_lanes = 8 * lane_cholesky.room_length(min(n, _LARGEST_IN_LANES))
    return costs.Costs(
        scratch_bytes=0,
        task_bytes=in_lanes + judging,
        tasks=-(-count // step),
        work=count * (n**3 / 3 + 256 * n * n) * (itemsize / 8) ** 2,
    )


def _transposed(job: Job, stack: Array) -> Array:
    copy = job.empty(stack.shape, stack.dtype)
    job.copy(copy, stack.mT)
    return copy


def _scale_and_average(job: Job, matrices: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The upper triangle of B, the Hermitian part of each scaled matrix; a bound on ‖B‖; and the
    most that B differs from the scaled matrix."""
    mirrored = _transposed(job, matrices)
    averages = job.empty(matrices.shape, wide_dtype(matrices.dtype))

    def task(rows: slice) -> Array:
        part, row_scales = np.s_[:, rows, rows.start :], scales[:, rows]
        given, mirror, average = matrices[part], mirrored[part].conj(), averages[part]
        column_scales, largest_skews = scales.mT[..., rows.start :], np.zeros(len(matrices))
        np.multiply(given, row_scales, out=average)
        if not np.array_equal(given, mirror):
            skews = (mirror * row_scales - average) / 2
            average += skews
            largest_skews = np.abs(skews * column_scales).max(axis=(1, 2))
        average *= column_scales
        return np.stack([2 * sums_of_squares(average), largest_skews])

    squares, skews = map_strips(job, averages, task).swapaxes(0, 1)
    return averages, np.sqrt(sum(squares)), skews.max(axis=0)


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


def _write_factors(job: Job, out: Array, packed: Array, scales: Array, upper: bool) -> None:
    """`packed` is the lower factor of the transpose, and so the conjugate of the one wanted."""
    factors = packed.mT if upper else _transposed(job, packed.mT)
    strips, unscale = strips_of(out), 1 / scales

    def task(index: int) -> None:
        rows = strips[index]
        kept = slice(rows.start, None) if upper else slice(rows.stop)
        strip = factors[:, rows, kept]
        strip = strip * unscale.mT[..., kept] if upper else strip.conj() * unscale[:, rows]
        out[:, rows] = 0
        assign(out[:, rows, kept], strip)
        out[:, rows, rows] = (np.triu if upper else np.tril)(out[:, rows, rows])

    job.split(len(strips), task)


def _factor_by_blocks(job: Job, matrices: Array, out: Array, upper: bool) -> Array:
    """Fill `out`. Returns each matrix's fault."""
    n, unit = matrices.shape[1], float(float_info(out.dtype).eps)
    diagonals = matrices.diagonal(axis1=1, axis2=2).real.astype(FLOAT64)[:, :, None]
    scales = unit_scales(np.sqrt(diagonals))
    averages, norms, skews = _scale_and_average(job, matrices, scales)
    factors = factor_cholesky(job, averages)
    _write_factors(job, out, factors.packed, scales, upper)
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


def _factor_stack(job: Job, matrices: Array, out: Array, upper: bool) -> Array | None:
    """Fill `out`. Returns each matrix's fault, or None if it is plain that none has one."""
    count, n, _ = matrices.shape
    if n > _LARGEST_IN_LANES or out.dtype.kind == "c":
        return _factor_by_blocks(job, matrices, out, upper)
    factors, unsure = float64_room(job, out), np.zeros(count, bool)
    work = aligned_room(job, lane_cholesky.room_length(n), FLOAT64)
    limits = judging_epsilon(out.dtype), math.sqrt(float_info(out.dtype).eps)
    wide = as_float64(job, matrices)
    lane_cholesky.cholesky_in_lanes(wide, factors, unsure, PROBE, work, *limits, upper)
    if factors is not out:
        assign(out, factors)
    if not unsure.any():
        return None
    faults, redone = np.zeros(count, np.int8), out[unsure]
    faults[unsure] = _factor_by_blocks(job, matrices[unsure], redone, upper)
    out[unsure] = redone
    return faults


def _error(fault: int, position: int, batch: Shape, dtype: DType) -> TensorwireError:
    if fault == MatrixFault.NON_FINITE:
        return non_finite_error(position, batch)
    if fault == MatrixFault.NOT_SYMMETRIC:
        kind = "Hermitian" if dtype.kind == "c" else "symmetric"
        problem = f"is not {kind}; give both of its triangles"
    else:
        cause = (
            ", since it is singular to its dtype's precision"
            if fault == MatrixFault.SINGULAR
            else ""
        )
        remedy = "if rounding is to blame, add a little to its diagonal"
        problem = f"is not positive definite{cause}; {remedy}"
    return matrix_error("NOT_POSITIVE_DEFINITE", f"{{matrix}} {problem}.", position, batch)


def cholesky(job: Job, out: Array, x: Array, upper: bool) -> None:
    n = x.shape[-1]
    matrices, factors = x.reshape(-1, n, n), out.reshape(-1, n, n)

    def task(start: int, stop: int) -> None:
        faults = _factor_stack(job, matrices[start:stop], factors[start:stop], upper)
        if faults is not None and (first := first_true(faults != MatrixFault.NONE)) is not None:
            raise _error(faults[first], start + first, x.shape[:-2], out.dtype)

    job.split_range(len(matrices), _matrices_per_task(n), task)
