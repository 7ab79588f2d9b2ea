"""Lowers inverses, solutions, determinants and Cholesky factors."""

import functools
import math

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.linalg.square import cholesky, determinants, inverse, solve
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.linalg.cholesky import Cholesky
from tensorwire.ops.linalg.determinants import Det, Slogdet
from tensorwire.ops.linalg.inverse import Inverse, Solve, as_columns
from tensorwire.ops.promotion.rules import float_result
from tensorwire.ops.shape_rules import broadcast


def _count_and_side(x: TensorSpec) -> tuple[int, int]:
    return math.prod(x.shape[:-2]), x.shape[-1]


@lowers(Inverse)
def _inverse(op: Inverse, x: TensorSpec) -> Kernel:
    fill = functools.partial(inverse.invert, faults_as_nan=op.on_singular == "nan")
    return Kernel(fill, **inverse.costs_of(*_count_and_side(x), x.dtype)._asdict())


@lowers(Solve)
def _solve(op: Solve, a: TensorSpec, b: TensorSpec) -> Kernel:
    b_shape, as_nan = as_columns(b), op.on_singular == "nan"
    out_shape = *broadcast(op.name, a.shape[:-2], b.shape[:-2]), *b_shape[-2:]

    def fill(job: Job, out: Array, a: Array, b: Array) -> None:
        solve.solve(job, out.reshape(out_shape), a, b.reshape(b_shape), as_nan)

    def check(job: Job, a: Array, _b: Array) -> None:
        solve.check_matrices(job, a, float_result(a.dtype))

    costs = solve.costs_of(a.shape, b_shape, out_shape, a.dtype)
    return Kernel(fill, None if as_nan else check, **costs._asdict())


@lowers(Det)
def _det(op: Det, x: TensorSpec) -> Kernel:
    costs = determinants.costs_of(*_count_and_side(x), x.dtype)
    return Kernel(determinants.det, **costs._asdict())


@lowers(Slogdet)
def _slogdet(op: Slogdet, x: TensorSpec) -> Kernel:
    costs = determinants.costs_of(*_count_and_side(x), x.dtype)
    return Kernel(determinants.slogdet, **costs._asdict())


@lowers(Cholesky)
def _cholesky(op: Cholesky, x: TensorSpec) -> Kernel:
    fill = functools.partial(cholesky.cholesky, upper=op.upper)
    return Kernel(fill, **cholesky.costs_of(*_count_and_side(x), x.dtype)._asdict())
