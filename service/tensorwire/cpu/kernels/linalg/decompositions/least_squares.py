"""Least squares, pseudo-inverses and ranks, from the SVD.

All are computed in float64, as NumPy's are: in float32, rounding would pass for rank. Each matrix
comes with its `rtol`, the share of its largest singular value up to which the others count as 0.
"""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.linalg.batches import Cost
from tensorwire.cpu.kernels.linalg.decompositions import drivers, qr, singular
from tensorwire.cpu.kernels.linalg.decompositions.batches import (
    adjoint,
    deliver,
    in_safe_range,
    largest_entries,
    slowness,
)
from tensorwire.cpu.kernels.linalg.products import multiply

# Entries within this many powers of two of 1 need no scaling to be divided and squared.
_MODERATE = 100
# The copies that are alive beside the SVD's: of the matrix, and of right-hand sides and solutions.
_MATRIX_COPIES = 2
_RHS_COPIES = 7
# With more work than this, threads share the products.
_SHARED_WORK = 1 << 21


def _moderate(
    values: Array, axes: tuple[int, ...], field: str | None = None
) -> tuple[Array, Array]:
    """Also returns the powers of two that bring it back to its size."""
    values = values.astype(wide_dtype(values.dtype), copy=False)
    exponents = np.frexp(largest_entries(values, axes, field))[1]
    powers = exponents - exponents.clip(-_MODERATE, _MODERATE)
    return times_power_of_two(values, -powers), powers


def _counts(values: Array, rtol: Array) -> Array:
    return np.asarray((values > values[:, :1] * rtol[:, None]) & (values > 0))


def _divided(rows: Array, values: Array, counted: Array) -> Array:
    return np.asarray(rows / np.where(counted, values, np.inf)[:, :, None])


def rank_cost(rows: int, columns: int, dtype: DType) -> Cost:
    return singular.cost(rows, columns, wide_dtype(dtype), vectors=False)


def find_rank(job: Job, out: Array, matrices: Array, tolerance: Array, absolute: bool) -> None:
    matrices, powers = in_safe_range(matrices, wide_dtype(matrices.dtype))
    values = singular.values_of(job, matrices)
    if absolute:
        out[...] = (times_power_of_two(values, powers[:, 0]) > tolerance[:, None]).sum(axis=1)
    else:
        out[...] = _counts(values, tolerance).sum(axis=1)


def inverse_cost(rows: int, columns: int, dtype: DType) -> Cost:
    return solving_cost(rows, columns, min(rows, columns), dtype)


def solving_cost(rows: int, columns: int, targets: int, dtype: DType) -> Cost:
    dtype = wide_dtype(dtype)
    svd = singular.cost(rows, columns, dtype, vectors=True)
    elements = _MATRIX_COPIES * rows * columns + _RHS_COPIES * (rows + columns) * targets
    work = slowness(dtype) * (2 * rows + columns) * (min(rows, columns) + 32) * targets
    thread_bytes = 2 * svd.thread_bytes + (singular.PRODUCT_BYTES if work > _SHARED_WORK else 0)
    nbytes = svd.nbytes + elements * dtype.itemsize
    if _is_shortened(rows, columns, targets):
        # Its matrix has more rows than the square one that `svd` has counted.
        square, taller = (drivers.svd_cost(columns + n, columns, dtype, "S") for n in (0, targets))
        nbytes += taller.process_bytes - square.process_bytes
    return Cost(nbytes, svd.work + work, thread_bytes)


def invert(job: Job, out: Array, matrices: Array, rtol: Array) -> None:
    matrices, powers = _moderate(matrices, (1, 2))
    u, values, vh = singular.factor(job, matrices)
    scaled = _divided(vh, values, _counts(values, rtol))
    inverses = multiply(job, adjoint(scaled), adjoint(u))
    deliver(out, times_power_of_two(inverses, -powers), "an entry of its pseudo-inverse")


def _is_shortened(rows: int, columns: int, targets: int) -> bool:
    return targets <= columns < rows and singular.is_long(rows, columns + targets)


def _shortened(job: Job, a: Array, b: Array) -> tuple[Array, Array]:
    """A problem with the same solutions and residuals, and with a row for each column of both."""
    (_, rows, columns), targets = a.shape, b.shape[2]
    if not _is_shortened(rows, columns, targets):
        return a, b
    r = qr.factor(job, np.concatenate([a, b], axis=2))
    return r[..., :columns], r[..., columns:]


def solve(
    job: Job, solution: Array, residuals: Array, rank: Array, s: Array, *inputs: Array
) -> None:
    """The inputs are `a`, `b` and `rtol`."""
    (a, a_powers), (b, b_powers) = _moderate(inputs[0], (1, 2)), _moderate(inputs[1], (1,), "b")
    a, b = _shortened(job, a, b)
    u, values, vh = singular.factor(job, a)
    counted = _counts(values, inputs[2])
    rank[...] = counted.sum(axis=1)
    deliver(s, times_power_of_two(values, a_powers[:, 0]), "a singular value")

    reached = multiply(job, adjoint(u), b) * counted[:, :, None]
    found = multiply(job, adjoint(vh), _divided(reached, values, counted))
    deliver(solution, times_power_of_two(found, b_powers - a_powers), "an entry of its solution")

    missed = np.abs(b - multiply(job, u, reached))
    squares = np.square(missed.mT, order="C").sum(axis=2)
    # A matrix of full row rank reaches every target, and what is left is rounding.
    squares[rank == a.shape[1]] = 0
    deliver(
        residuals, times_power_of_two(squares, 2 * b_powers[:, 0]), "a sum of squared residuals"
    )
