"""Solves a batch of systems `a @ x = b`. "rhs" is short for right-hand sides, the columns of `b`.

1. `solve` gathers all the right-hand sides that share a matrix, so that it is factored once.
2. A complex system becomes a real one of twice the size.
3. A fast method solves by LU factors, and rejects the systems whose error it cannot bound.
4. Those are solved again by refinement, which also decides whether a matrix is singular.

The method depends only on one system's shape and dtype, so its bits do not depend on the batch.
Whatever a step allocates must be counted in `_cost`, or in `costs_of` for step 1.
"""

import functools
import itertools
import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import DType, is_complex, wide_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels.linalg.batches import (
    BatchCost,
    Cost,
    MatrixError,
    batch_cost,
    run_batch,
)
from tensorwire.cpu.kernels.linalg.square import retries
from tensorwire.cpu.kernels.linalg.square.factoring import (
    lane_lu,
    padded,
    padded_solve,
    single_solve,
)
from tensorwire.cpu.kernels.linalg.square.factoring.blocked import BLOCK_WIDTH
from tensorwire.cpu.kernels.linalg.square.factoring.blocked_solve import (
    columns_per_task,
    solve_by_blocks,
)
from tensorwire.cpu.kernels.linalg.square.faults import MatrixFault, report_faults
from tensorwire.cpu.kernels.linalg.square.gauss_jordan import methods
from tensorwire.cpu.kernels.linalg.square.lanes import LANES
from tensorwire.cpu.kernels.linalg.square.native_stacks import Method, Options, run_natively
from tensorwire.cpu.kernels.linalg.square.refining.refinement import Refiner
from tensorwire.cpu.kernels.linalg.square.stacks import (
    ENTRY_WORK,
    all_finite,
    assign_complex,
    float64_bytes,
    judging_epsilon,
    members,
    real_columns,
    real_matrices,
    real_side,
    rounding_remainders,
)

# The most float64 copies that are alive at once, of a matrix or of its right-hand sides. A block is
# the `columns_per_task` of those that are solved together.
_EMBEDDING_COPIES = 2
_FACTORING_MATRIX_COPIES = 4
_LANE_RHS_COPIES = 6
_FACTORING_BLOCK_COPIES = 12
_REFINING_BLOCK_COPIES = 20
# For each element of the result: the masks that look for NaN and infinity.
_MASK_BYTES = 3
# Scaling and checking a right-hand side takes as long as this many more columns of the factors.
_RHS_OVERHEAD = 16


def solve(job: Job, out: Array, a: Array, b: Array, faults_as_nan: bool) -> None:
    """`b` and `out` end in `[n, k]`, and the batch axes of `a` and `b` broadcast to `out`'s."""
    order = _grouped_axes(a.shape, out.shape)
    given = (b if b.shape == out.shape else np.broadcast_to(b, out.shape)).transpose(order)
    results = out.transpose(order)
    rhs, solutions = _contiguous_like(job, given), _contiguous_like(job, results)
    if rhs is not given:
        job.copy(rhs, given)
    # Each matrix, with every right-hand side that it meets as a column.
    grouped = *a.shape[:-1], -1
    finite = _solve_batch(job, solutions.reshape(grouped), a, rhs.reshape(grouped), faults_as_nan)
    if solutions is not results:
        job.copy(results, solutions)
    if not finite:
        _report_bad_rhs(out, b, faults_as_nan)


def check_matrices(job: Job, a: Array, dtype: DType) -> None:
    """Refuse what `solve` would, where there is no right-hand side. `dtype` is the result's."""
    if a.size:
        shape = *a.shape[:-1], 1
        _solve_batch(job, np.empty(shape, dtype), a, np.zeros(shape, a.dtype), faults_as_nan=False)


def _grouped_axes(a_shape: Shape, out_shape: Shape) -> tuple[int, ...]:
    """An order of the result's axes in which those that `a` is broadcast along join the columns."""
    rows, columns = len(out_shape) - 2, len(out_shape) - 1
    a_lengths = (1,) * (len(out_shape) - len(a_shape)) + a_shape
    own = [axis for axis in range(rows) if a_lengths[axis] > 1]
    shared = [axis for axis in range(rows) if a_lengths[axis] == 1]
    return *own, rows, *shared, columns


def _contiguous_like(job: Job, view: Array) -> Array:
    """`view` itself if it is C-contiguous, or else an empty array to stand in for it."""
    return view if view.flags.c_contiguous else job.empty(view.shape, view.dtype)


def _report_bad_rhs(out: Array, b: Array, as_nan: bool) -> None:
    """A matrix with a fault has been reported by now, so `b` is to blame for what is not finite."""
    causes = np.where(all_finite(b), np.int8(MatrixFault.OVERFLOW), np.int8(MatrixFault.NON_FINITE))
    try:
        report_faults(out, np.where(all_finite(out), np.int8(MatrixFault.NONE), causes), as_nan)
    except MatrixError as error:
        raise error.in_batch(0, out.shape[:-2], "b") from None


def _solve_batch(job: Job, out: Array, a: Array, rhs: Array, faults_as_nan: bool) -> bool:
    """All three have the same batch axes. Returns whether every solution is finite."""
    batch, finite = a.shape[:-2], []

    def task(job: Job, out: Array, matrices: Array, rhs: Array) -> None:
        solve_stack = _solve_complex if is_complex(out.dtype) else _solve_real
        if (faults := solve_stack(job, out, matrices, rhs)) is not None:
            report_faults(out, faults, faults_as_nan)
        finite.append(np.isfinite(out).all())

    cost = _cost(math.prod(batch), a.shape[-1], out.shape[-1], a.dtype)
    run_batch(job, cost, task, batch, "a", out, a, rhs)
    return all(finite)


def _solve_complex(job: Job, out: Array, matrices: Array, rhs: Array) -> Array | None:
    real_rhs = real_columns(job, rhs)
    parts = job.empty(real_rhs.shape, out.real.dtype)
    faults = _solve_real(job, parts, real_matrices(job, matrices), real_rhs)
    assign_complex(job, out, parts)
    return faults


def _solve_real(job: Job, out: Array, matrices: Array, rhs: Array) -> Array | None:
    """Fill `out`. Returns each matrix's fault, or None if it is plain that none has one."""
    count, n, _ = out.shape
    rejected = _solve_by_factors(job, out, matrices, rhs)
    if matrices.dtype.kind in "iu":
        # The fast methods would never notice that they had solved another system.
        rejected |= _rounded_by_float64(matrices) | _rounded_by_float64(rhs)
    if not np.count_nonzero(rejected):
        return None
    faults = np.zeros(count, np.int8)
    for group in retries.in_groups(job, np.flatnonzero(rejected), n):
        is_finite = all_finite(members(matrices, group))
        faults[group[~is_finite]] = MatrixFault.NON_FINITE
        if len(finite := group[is_finite]):
            regular = _solve_by_refinement(job, out, matrices, rhs, finite)
            faults[finite[~regular]] = MatrixFault.SINGULAR
    return faults


@functools.lru_cache
def _native_methods(n: int, columns: int) -> tuple[Method, ...]:
    """Those that suit a system, in the order in which they are tried."""
    one_by_one = Method(padded_solve.solve, 1, padded.scratch_length(n, columns))
    in_lanes = Method(lane_lu.solve, LANES, lane_lu.scratch_length(n, columns))
    suit = padded_solve.suits(n, columns), lane_lu.suits(n, columns)
    return tuple(itertools.compress((one_by_one, in_lanes), suit))


def _solve_by_factors(job: Job, out: Array, matrices: Array, rhs: Array) -> Array:
    """Fill `out`. Returns marks on the systems whose solutions may not be accurate."""
    if not padded_solve.suits(*out.shape[1:]):
        return _solve_and_refine(job, out, matrices, rhs)
    method, options = _native_methods(*out.shape[1:])[0], Options(judging_epsilon(out.dtype))
    rejected = run_natively(job, method, options, out, matrices, rhs)
    for member in np.flatnonzero(rejected):
        one = slice(member, member + 1)
        rejected[one] = _solve_and_refine(job, out[one], matrices[one], rhs[one])
    return rejected


def _solve_and_refine(job: Job, out: Array, matrices: Array, rhs: Array) -> Array:
    """The same, by the methods that can improve any solution with its residual."""
    count, n, columns = out.shape
    epsilon = judging_epsilon(out.dtype)
    if lane_lu.suits(n, columns):
        method = _native_methods(n, columns)[-1]
        return run_natively(job, method, Options(epsilon), out, matrices, rhs)
    if not single_solve.suits(matrices, out):
        return solve_by_blocks(job, out, matrices, rhs, epsilon)
    rejected = np.zeros(count, bool)
    for member in range(count):
        one = slice(member, member + 1)
        if not single_solve.solve_in_single(job, out[one], matrices[one], rhs[one]):
            rejected[one] = solve_by_blocks(job, out[one], matrices[one], rhs[one], epsilon)
    return rejected


def _column_blocks(stack: Array) -> list[slice]:
    _, n, columns = stack.shape
    width = columns_per_task(n)
    return [slice(start, start + width) for start in range(0, columns, width)]


def _rounded_by_float64(integers: Array) -> Array:
    """Marks the members of a stack that float64 cannot hold exactly."""
    marks = np.zeros(len(integers), bool)
    for block in _column_blocks(integers):
        if (remainders := rounding_remainders(integers[..., block])) is not None:
            marks |= remainders.any(axis=(1, 2))
    return marks


def _solve_by_refinement(job: Job, out: Array, matrices: Array, rhs: Array, chosen: Array) -> Array:
    """Replace the solutions at the positions `chosen`. Returns which of those matrices are regular.

    A right-hand side that is not finite gives NaN.
    """
    refiner = Refiner(job, members(matrices, chosen), judging_epsilon(out.dtype))
    regular = refiner.regular.copy()
    for block in _column_blocks(out):
        given = rhs[chosen, :, block]
        finite = np.isfinite(given).all(axis=1, keepdims=True)
        solutions, solved = refiner.solve(np.where(finite, given, np.zeros((), given.dtype)))
        rounded = np.empty(solutions.shape, out.dtype)
        assign(rounded, np.where(finite, solutions, np.nan))
        out[chosen, :, block] = rounded
        regular &= solved
    return regular


@functools.lru_cache
def _cost(count: int, side: int, columns: int, dtype: DType) -> Cost:
    """Of each of `count` matrices, with `columns` right-hand sides."""
    n = real_side(side, dtype)
    width, in_lanes = min(columns, columns_per_task(max(1, n))), lane_lu.suits(n, columns)
    matrix, rhs, block = float64_bytes(n, n), float64_bytes(n, columns), float64_bytes(n, width)

    embedding = _EMBEDDING_COPIES * (matrix + 2 * rhs) if is_complex(dtype) else 0
    solving_block = _FACTORING_BLOCK_COPIES * block
    fast = _FACTORING_MATRIX_COPIES * matrix + (
        _LANE_RHS_COPIES * rhs if in_lanes else solving_block
    )
    refining_blocks = min(count, retries.group_size(n)) * _REFINING_BLOCK_COPIES * block
    slow = retries.retry_bytes(count, n) + methods.scratch_bytes(n) + refining_blocks
    is_shared = not in_lanes and (n > BLOCK_WIDTH or columns > width)
    cost = Cost(
        nbytes=embedding + fast,
        work=2 * n**3 / 3 + ENTRY_WORK * n * n + 2 * n * (n + _RHS_OVERHEAD) * columns,
        thread_bytes=solving_block if is_shared else 0,
        # The fast method has freed its memory when the slow one starts.
        fixed_bytes=max(0, slow - fast),
    )
    for method in reversed(_native_methods(n, columns)):
        cost = method.costing(cost)
    return cost


def costs_of(a_shape: Shape, b_shape: Shape, out_shape: Shape, dtype: DType) -> BatchCost:
    """`b_shape` and `out_shape` end in `[n, k]`. `dtype` is the inputs'."""
    count, side, elements = math.prod(a_shape[:-2]), a_shape[-1], math.prod(out_shape)
    columns = max(1, elements // max(1, count * side))
    cost = batch_cost(count, _cost(count, side, columns, dtype))
    broadcasts = math.prod(b_shape) != elements or math.prod(out_shape[:-2]) != count
    # Then `solve` may copy both the right-hand sides and the solutions.
    copy_bytes = 2 * wide_dtype(dtype).itemsize if broadcasts else 0
    return cost._replace(scratch_bytes=cost.scratch_bytes + elements * (copy_bytes + _MASK_BYTES))
