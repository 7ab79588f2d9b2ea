"""Lowers the orthogonal factorisations, and the ops that rest on singular values."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import (
    FLOAT64,
)
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.linalg import blas_loop  # noqa: F401 - a server compiles it at its start
from tensorwire.cpu.kernels.linalg.batches import Cost, batch_cost, run_batch
from tensorwire.cpu.kernels.linalg.decompositions import eigen, jacobi, least_squares, qr, singular
from tensorwire.cpu.kernels.linalg.decompositions.batches import working_dtype
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.linalg.decompositions import (
    Eigenproblem,
    Qr,
    Svd,
    Svdvals,
    matrix_shape,
)
from tensorwire.ops.linalg.least_squares import Lstsq, MatrixRank, Pinv


def _batch_kernel(batch: Shape, cost: Cost, task: Callable[..., None], field: str = "x") -> Kernel:
    """`task(job, *results, *inputs)` gets a stack of each, all of which start with `batch`."""

    def fill(job: Job, *arrays: Array) -> None:
        run_batch(job, cost, task, batch, field, *arrays)

    return Kernel(fill, **batch_cost(math.prod(batch), cost)._asdict())


def _in_lanes(x: TensorSpec, otherwise: Cost) -> Cost:
    return jacobi.cost(x.shape[-1], x.dtype) if jacobi.takes(x.shape, x.dtype) else otherwise


def _rtol(given: float | None, x: TensorSpec) -> float:
    epsilon = float(np.finfo(working_dtype(x.dtype)).eps)
    return max(x.shape[-2:]) * epsilon if given is None else float(given)


def _with_tolerance(
    x: TensorSpec, cost: Cost, task: Callable[..., None], tolerance: float
) -> Kernel:
    """A second input, if the op has one, takes the place of `tolerance`."""
    kernel = _batch_kernel(x.shape[:-2], cost, task)

    def fill(job: Job, out: Array, matrices: Array, each: Array | float = tolerance) -> None:
        kernel.fill(job, out, matrices, np.broadcast_to(each, x.shape[:-2]))

    return kernel._replace(fill=fill)


@lowers(Qr)
def _qr(op: Qr, x: TensorSpec) -> Kernel:
    batch, rows, columns = matrix_shape(op.name, x)
    cost = qr.cost(rows, columns, op.infer(x)[0].shape[-1], working_dtype(x.dtype))
    return _batch_kernel(batch, cost, qr.decompose)


@lowers(Svdvals)
def _svdvals(op: Svdvals, x: TensorSpec) -> Kernel:
    batch, rows, columns = matrix_shape(op.name, x)
    cost = singular.cost(rows, columns, working_dtype(x.dtype), vectors=False)
    return _batch_kernel(batch, _in_lanes(x, cost), singular.decompose)


@lowers(Svd)
def _svd(op: Svd, x: TensorSpec) -> Kernel:
    def task(job: Job, u: Array, s: Array, vh: Array, matrices: Array) -> None:
        singular.decompose(job, s, u, vh, matrices)

    batch, rows, columns = matrix_shape(op.name, x)
    cost = singular.cost(rows, columns, working_dtype(x.dtype), True, op.full_matrices)
    return _batch_kernel(batch, _in_lanes(x, cost), task)


@lowers(Eigenproblem)
def _eigenproblem(op: Eigenproblem, x: TensorSpec) -> Kernel:
    problem = x.shape[-1], working_dtype(x.dtype), len(op.outputs) > 1
    if not op.symmetric:
        return _batch_kernel(x.shape[:-2], eigen.general_cost(*problem), eigen.decompose_general)
    cost = _in_lanes(x, eigen.symmetric_cost(*problem))
    return _batch_kernel(x.shape[:-2], cost, eigen.decompose_symmetric)


@lowers(Pinv)
def _pinv(op: Pinv, x: TensorSpec, *_: TensorSpec) -> Kernel:
    cost = least_squares.inverse_cost(x.shape[-2], x.shape[-1], x.dtype)
    return _with_tolerance(x, cost, least_squares.invert, _rtol(op.rtol, x))


@lowers(MatrixRank)
def _matrix_rank(op: MatrixRank, x: TensorSpec, *_: TensorSpec) -> Kernel:
    cost = least_squares.rank_cost(x.shape[-2], x.shape[-1], x.dtype)
    task = functools.partial(least_squares.find_rank, absolute=op.is_absolute())
    return _with_tolerance(x, cost, task, _rtol(op.rtol, x))


@lowers(Lstsq)
def _lstsq(op: Lstsq, a: TensorSpec, b: TensorSpec) -> Kernel:
    batch, (rows, columns) = op.batch(a, b), a.shape[-2:]
    rtol = _rtol(op.rtol, a._replace(dtype=FLOAT64))
    targets = math.prod(b.shape[1:][-1:])
    cost = least_squares.solving_cost(rows, columns, targets, a.dtype)
    kernel = _batch_kernel(batch, cost, least_squares.solve, "a")

    def fill(job: Job, solution: Array, residuals: Array, *rest: Array) -> None:
        *others, a, b = rest
        kernel.fill(
            job,
            solution.reshape(*batch, columns, targets),
            residuals.reshape(*batch, targets),
            *others,
            np.broadcast_to(a, (*batch, rows, columns)),
            np.broadcast_to(b if b.ndim > 1 else b[:, None], (*batch, rows, targets)),
            np.broadcast_to(rtol, batch),
        )

    return kernel._replace(fill=fill)
