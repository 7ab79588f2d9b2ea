"""Solves a batch of systems. Right-hand sides that share a matrix share its factors."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import FLOAT64, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels.linalg.square import costs
from tensorwire.cpu.kernels.linalg.square.factoring import lane_lu, single_solve
from tensorwire.cpu.kernels.linalg.square.factoring.blocked_solve import (
    columns_per_task,
    solve_by_blocks,
)
from tensorwire.cpu.kernels.linalg.square.faults import MatrixFault, solving_error
from tensorwire.cpu.kernels.linalg.square.gauss_jordan import methods
from tensorwire.cpu.kernels.linalg.square.probe import PROBE
from tensorwire.cpu.kernels.linalg.square.refining.refinement import Refiner
from tensorwire.cpu.kernels.linalg.square.stacks import (
    aligned_room,
    all_finite,
    as_float64,
    assign_complex,
    float64_room,
    judging_epsilon,
    members,
    not_a_number,
    real_columns,
    real_matrices,
    rounding_remainders,
)

# With more steps than this, a lone matrix would be quicker on LAPACK than in one lane.
_MOST_LANE_STEPS = 800_000
_TASK_ELEMENTS = 1 << 17


def _fits_lanes(n: int, columns: int) -> bool:
    return n**3 // 3 + 2 * columns * (n + 3) ** 2 <= _MOST_LANE_STEPS


def _systems_per_task(n: int, columns: int) -> int:
    return costs.in_whole_groups(_TASK_ELEMENTS // (n * (n + columns) + 8))


def costs_of(a_shape: Shape, b_shape: Shape, out_shape: Shape, dtype: DType) -> costs.Costs:
    """`b_shape` and `out_shape` end in `[n, k]`. `dtype` is the inputs'."""
    count, n = math.prod(a_shape[:-2]), costs.real_side(a_shape[-1], dtype)
    elements = math.prod(out_shape)
    columns = max(1, elements // max(1, count * a_shape[-1]))
    step = _systems_per_task(n, columns)
    at_once, width = min(count, step), min(columns, columns_per_task(max(1, n)))
    regrouped = math.prod(b_shape) != elements or math.prod(out_shape[:-2]) != count
    embedded = 16 * at_once * n * (n + 2 * columns) if dtype.kind == "c" else 0
    fast = 32 * at_once * n * n + 96 * at_once * (n + 2) * width
    if _fits_lanes(n, columns):
        fast += 8 * lane_lu.room_length(n, columns) + 32 * at_once * n * columns
    redone = min(count, costs.redone_at_once(n), step) * (n + 2) * width
    slow = costs.redo_bytes(count, n) + methods.scratch_bytes(n) + 160 * redone
    tasks, blocks = -(-count // step), -(-columns // width)
    alone = embedded + max(fast, slow) + 4 * at_once
    return costs.Costs(
        scratch_bytes=count
        + elements * (3 + 2 * max(8, dtype.itemsize) * regrouped)
        + alone * (tasks == 1),
        task_bytes=alone if tasks > 1 else 96 * at_once * (n + 2) * width,
        tasks=max(tasks, blocks, n // 128),
        work=count * (2 * n**3 / 3 + 256 * n * n + 2 * (n + 16) * n * columns),
    )


def _solve_in_lanes(job: Job, matrices: Array, targets: Array, out: Array, epsilon: float) -> Array:
    count, n, columns = out.shape
    solutions, unsure = float64_room(job, out), np.zeros(count, bool)
    work = aligned_room(job, lane_lu.room_length(n, columns), FLOAT64)
    inputs = as_float64(job, matrices), as_float64(job, targets)
    lane_lu.solve_in_lanes(*inputs, solutions, unsure, PROBE, work, epsilon)
    if solutions is not out:
        assign(out, solutions)
    return unsure


def _solve_large(job: Job, matrices: Array, targets: Array, out: Array, epsilon: float) -> Array:
    if not single_solve.suits(matrices, out):
        return solve_by_blocks(job, matrices, targets, out, epsilon)
    unsure = np.zeros(len(out), bool)
    for index in range(len(out)):
        system = [stack[index : index + 1] for stack in (matrices, targets, out)]
        if not single_solve.solve_in_single(job, *system):
            unsure[index] = solve_by_blocks(job, system[0], system[1], system[2], epsilon)[0]
    return unsure


def _redo(job: Job, matrices: Array, targets: Array, out: Array, chosen: Array) -> Array:
    """Solve the chosen systems by refinement. Returns which of their matrices are regular.

    A right-hand side that is not finite gives NaN.
    """
    _, n, columns = out.shape
    refiner = Refiner(job, members(matrices, chosen), judging_epsilon(out.dtype))
    regular, width = refiner.regular.copy(), columns_per_task(n)
    for start in range(0, columns, width):
        sides = targets[chosen, :, start : start + width]
        finite = np.isfinite(sides).all(axis=1, keepdims=True)
        solutions, solved = refiner.solve(np.where(finite, sides, np.zeros((), sides.dtype)))
        rounded = np.empty(solutions.shape, out.dtype)
        assign(rounded, np.where(finite, solutions, np.nan))
        out[chosen, :, start : start + width] = rounded
        regular &= solved
    return regular


def _lose_digits(stack: Array, width: int) -> Array:
    """Which members change by becoming float64, which refining in float64 would never notice."""
    marks = np.zeros(len(stack), bool)
    for start in range(0, stack.shape[2], width):
        if (remainders := rounding_remainders(stack[..., start : start + width])) is not None:
            marks |= remainders.any(axis=(1, 2))
    return marks


def _solve_real(job: Job, matrices: Array, targets: Array, out: Array, faults: Array) -> None:
    _, n, columns = out.shape
    method = _solve_in_lanes if _fits_lanes(n, columns) else _solve_large
    unsure = method(job, matrices, targets, out, judging_epsilon(out.dtype))
    if matrices.dtype.kind in "iu":
        unsure |= _lose_digits(matrices, n) | _lose_digits(targets, columns_per_task(n))
    if not unsure.any():
        return
    rejected, step = np.flatnonzero(unsure), costs.redone_at_once(n)
    for start in range(0, len(rejected), step):
        job.check()
        chosen = rejected[start : start + step]
        finite = all_finite(members(matrices, chosen))
        faults[chosen[~finite]], chosen = MatrixFault.NON_FINITE, chosen[finite]
        if len(chosen):
            faults[chosen[~_redo(job, matrices, targets, out, chosen)]] = MatrixFault.SINGULAR
    out[faults != MatrixFault.NONE] = np.nan


def _solve_stacks(job: Job, matrices: Array, targets: Array, out: Array) -> tuple[Array, bool]:
    """Returns each matrix's fault, and whether every solution is finite."""
    count, n, columns = out.shape
    faults, all_solved = np.zeros(count, np.int8), np.ones((), bool)

    def task(start: int, stop: int) -> None:
        a, b, solutions = matrices[start:stop], targets[start:stop], out[start:stop]
        if out.dtype.kind == "c":
            parts = np.empty((stop - start, 2 * n, columns), out.real.dtype)
            _solve_real(job, real_matrices(a), real_columns(b), parts, faults[start:stop])
            assign_complex(solutions, parts)
        else:
            _solve_real(job, a, b, solutions, faults[start:stop])
        if not np.isfinite(solutions).all():
            all_solved[...] = False

    job.split_range(count, _systems_per_task(costs.real_side(n, out.dtype), columns), task)
    return faults, bool(all_solved)


def _grouping(a_shape: Shape, out_shape: Shape) -> tuple[int, ...]:
    """An order of the result's axes in which those that `a` is broadcast along join the columns."""
    rank = len(out_shape) - 2
    lengths = (1,) * (len(out_shape) - len(a_shape)) + a_shape
    own = [axis for axis in range(rank) if lengths[axis] > 1]
    shared = [axis for axis in range(rank) if lengths[axis] == 1]
    return *own, rank, *shared, rank + 1


def _refuse_first(faults: Array, batch: Shape, dtype: DType, field: str) -> None:
    if (first := first_true(faults != MatrixFault.NONE)) is not None:
        raise solving_error(faults.flat[first], first, batch, dtype, field)


def check_matrices(job: Job, a: Array, dtype: DType) -> None:
    """Refuse what `solve` would, where there is no right-hand side. `dtype` is the result's."""
    if a.size:
        matrices = a.reshape(-1, *a.shape[-2:])
        shape = *matrices.shape[:2], 1
        faults, _ = _solve_stacks(job, matrices, np.zeros(shape, a.dtype), np.empty(shape, dtype))
        _refuse_first(faults, a.shape[:-2], dtype, "a")


def solve(job: Job, out: Array, a: Array, b: Array, faults_as_nan: bool) -> None:
    """`b` and `out` end in `[n, k]`, and the batch axes of `a` and `b` broadcast to `out`'s."""
    n = a.shape[-1]
    matrices, order = a.reshape(-1, n, n), _grouping(a.shape, out.shape)
    given = (b if b.shape == out.shape else np.broadcast_to(b, out.shape)).transpose(order)
    targets = given if given.flags.c_contiguous else job.empty(given.shape, b.dtype)
    if targets is not given:
        job.copy(targets, given)
    results = out.transpose(order)
    solutions = results if results.flags.c_contiguous else job.empty(results.shape, out.dtype)
    stacked = len(matrices), n, -1
    faults, all_solved = _solve_stacks(
        job, matrices, targets.reshape(stacked), solutions.reshape(stacked)
    )
    if solutions is not results:
        job.copy(results, solutions)
    if all_solved:
        return
    failed = ~all_finite(out)
    if faults_as_nan:
        np.copyto(out, not_a_number(out.dtype), where=failed[..., None, None])
        return
    _refuse_first(faults, a.shape[:-2], out.dtype, "a")
    causes = np.where(all_finite(b), np.int8(MatrixFault.OVERFLOW), np.int8(MatrixFault.NON_FINITE))
    _refuse_first(np.asarray(causes * failed), out.shape[:-2], out.dtype, "b")
