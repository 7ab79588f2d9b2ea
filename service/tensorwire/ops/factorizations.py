"""Ops that factor each square matrix, in float64."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import FLOAT64, NUMBERS, float_info
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec, unravel
from tensorwire.errors import TensorwireError
from tensorwire.graph.op import Input, Kernel, Primitive
from tensorwire.kernels.linalg import lapack
from tensorwire.kernels.linalg.determinants import determinants
from tensorwire.kernels.linalg.inverse import fast
from tensorwire.kernels.linalg.products import matmul
from tensorwire.ops.inverse import square_side
from tensorwire.ops.rules import (
    example_tensor,
    float_result,
)

_TASK_ELEMENTS = 1 << 15
# However ill conditioned a matrix is, more asymmetry than this is not rounding.
_MOST_ASYMMETRY = 0.1


class _MemberError(Exception):
    """The (position in its task, code, problem) of a matrix that has no answer."""


def _each_matrix(x: TensorSpec, shape: Shape, apply: Callable[[Job, Array, Array], None]) -> Kernel:
    """`apply(job, out, matrices)` gets a stack of finite float64 matrices."""
    n, batch = x.shape[-1], x.shape[:-2]
    count, step = math.prod(batch), max(1, _TASK_ELEMENTS // max(1, n * n))

    def fill(job: Job, out: Array, x: Array) -> None:
        stack, results = x.reshape(count, n, n), out.reshape(count, *shape[len(batch) :])

        def task(start: int, stop: int) -> None:
            matrices = stack[start:stop].astype(FLOAT64)
            bad = first_true(~np.isfinite(matrices).all(axis=(1, 2)))
            try:
                apply(job, results[start:stop][:bad], matrices[:bad])
                if bad is not None:
                    raise _MemberError(
                        bad, "NON_FINITE_INPUT", "holds NaN or infinity; remove them"
                    )
            except _MemberError as error:
                position, code, problem = error.args
                index = unravel(start + position, batch)
                raise TensorwireError(
                    code, f"x{index or ''} {problem}.", "/x", {"index": index}
                ) from None

        job.split_range(count, step, task)

    return Kernel(
        fill,
        task_bytes=80 * min(count, step) * (n + 1) ** 2,
        tasks=-(-count // step),
        work=count * (n**3 / 3 + 256 * n * n),
    )


class Det(Primitive):
    """Take the determinant of a matrix, or of each matrix of a batch.

    The result is always `float64`. One that overflows even that, or underflows to zero, is refused.
    """

    name = "det"
    inputs = (Input("x", "Matrices, of shape `[..., n, n]`.", NUMBERS),)
    example = {"x": example_tensor("float32", [2, 2], [4, 2, 2, 2])}
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT", "NUMERIC_OVERFLOW")

    def infer(self, x: TensorSpec) -> TensorSpec:
        square_side("det", x)
        return TensorSpec(FLOAT64, x.shape[:-2])

    def lower(self, x: TensorSpec) -> Kernel:
        def apply(job: Job, out: Array, matrices: Array) -> None:
            fractions, powers = determinants(job, matrices)
            out[...] = np.ldexp(fractions, powers) + 0.0
            if (
                first := first_true(~np.isfinite(out) | ((out == 0) & (fractions != 0)))
            ) is not None:
                size = f"about 1e{powers[first] * math.log10(2):.0f}"
                problem = (
                    f"has a determinant of {size}, which float64 cannot hold; scale the matrix"
                )
                raise _MemberError(first, "NUMERIC_OVERFLOW", problem)

        return _each_matrix(x, x.shape[:-2], apply)


def _factor_until_failure(matrices: Array) -> Array:
    """The lower factors of the matrices before the first that is not positive definite."""
    factors, completed = lapack.cholesky(matrices)
    return factors[: first_true(~completed)]


def _rounding_reach(job: Job, factors: Array) -> Array:
    """By how much inverting would magnify rounding in each entry, given a unit diagonal's factor.

    A computed inverse is as asymmetric as that, but only in the rows that are ill conditioned.
    """
    inverses = fast.invert_unjudged(job, factors)
    lengths = np.sqrt(np.square(inverses).sum(axis=1))
    rows = matmul(np.abs(matmul(factors, factors.mT)), lengths[:, :, None])
    return np.asarray(rows * rows.mT)


def _cholesky(epsilon: float, job: Job, out: Array, matrices: Array) -> None:
    skews = matrices.mT / 2 - matrices / 2
    factors = _factor_until_failure(matrices + skews)
    good = len(factors)
    roots = np.sqrt(matrices[:good].diagonal(axis1=1, axis2=2))[:, :, None]
    asymmetry = 2 * np.abs(skews[:good]) / roots / roots.mT
    tolerance = np.array(math.sqrt(epsilon))
    if (asymmetry > tolerance).any():
        reach = _rounding_reach(job, factors / roots)
        tolerance = np.fmax(tolerance, np.fmin(64 * epsilon * reach, _MOST_ASYMMETRY))
    if (first := first_true((asymmetry > tolerance).any(axis=(1, 2)))) is not None:
        problem = "is not symmetric; give both of its triangles"
        raise _MemberError(first, "NOT_POSITIVE_DEFINITE", problem)
    if good < len(matrices):
        problem = "is not positive definite; if rounding is to blame, add a little to its diagonal"
        raise _MemberError(good, "NOT_POSITIVE_DEFINITE", problem)
    assign(out, factors)


class Cholesky(Primitive):
    """Factor a symmetric positive definite matrix as `L @ Lᵀ`, and give the lower factor.

    Integers give `float64`. Asymmetry from rounding, measured against √(aᵢᵢaⱼⱼ), is averaged away;
    any more is refused.
    """

    name = "cholesky"
    inputs = (Input("x", "Matrices, of shape `[..., n, n]`.", NUMBERS),)
    example = {"x": example_tensor("float64", [2, 2], [4, 2, 2, 2])}
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT", "NOT_POSITIVE_DEFINITE")

    def infer(self, x: TensorSpec) -> TensorSpec:
        square_side("cholesky", x)
        return TensorSpec(float_result(x.dtype), x.shape)

    def lower(self, x: TensorSpec) -> Kernel:
        dtype = float_result(x.dtype)
        apply = functools.partial(_cholesky, float(float_info(dtype).eps))
        return _each_matrix(x, x.shape, apply)
