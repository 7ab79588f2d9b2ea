"""Ops that judge a matrix's rank by its singular values."""

import functools
import math
from collections.abc import Callable
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, INT64, real_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.kernels.linalg.decompositions import least_squares
from tensorwire.cpu.kernels.linalg.decompositions.batches import Cost, working_dtype
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive, Untyped
from tensorwire.ops.linalg.decompositions import ERRORS, MATRICES, batch_kernel, matrix_shape
from tensorwire.ops.rules import broadcast, example_tensor, float_result, shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Number

_TOLERANCES = Input("tolerance", "One for each matrix.", (FLOAT64,), own_dtype=True, strided=True)
_RTOL = "Singular values of at most this times the largest count as 0."
_Rtol = Annotated[
    Number | None, Field(description=f"{_RTOL} By default `max(m, n)` times the dtype's epsilon.")
]


def _checked(name: str, tolerance: float) -> float:
    if not 0 <= tolerance <= np.finfo(FLOAT64).max:
        raise invalid_request(f"{name} must be a finite number, 0 or more.", f"/{name}")
    return float(tolerance)


def _rtol(given: float | None, x: TensorSpec) -> float:
    epsilon = float(np.finfo(working_dtype(x.dtype)).eps)
    return max(x.shape[-2:]) * epsilon if given is None else _checked("rtol", given)


def _with_tolerance(
    x: TensorSpec, cost: Cost, task: Callable[..., None], tolerance: float
) -> Kernel:
    """A second input, if the op has one, takes the place of `tolerance`."""
    kernel = batch_kernel(x.shape[:-2], cost, task)

    def fill(job: Job, out: Array, matrices: Array, each: Array | float = tolerance) -> None:
        kernel.fill(job, out, matrices, np.broadcast_to(each, x.shape[:-2]))

    return kernel._replace(fill=fill)


def _check_tolerances(op: str, x: TensorSpec, tolerances: tuple[TensorSpec, ...]) -> None:
    for each in tolerances:
        if broadcast(op, x.shape[:-2], each.shape, names=("x", "tolerance")) != x.shape[:-2]:
            detail = (
                f"{op}: tolerances of shape {list(each.shape)} are more than {operand('x')} has "
                "matrices."
            )
            raise shape_mismatch(detail, "/tolerance", got=list(each.shape))


class Pinv(Primitive):
    """Take the Moore-Penrose pseudo-inverse of matrices of any shape and rank.

    Floats and complex numbers keep their dtype, and integers give `float64`.
    """

    name = "pinv"
    inputs: ClassVar[tuple[Input, ...]] = (MATRICES,)
    example = {"x": example_tensor("float64", [2, 3], [2, 0, 0, 0, 4, 0])}
    errors = ERRORS

    rtol: _Rtol = None

    def infer(self, x: TensorSpec, *tolerances: TensorSpec) -> TensorSpec:
        batch, rows, columns = matrix_shape(self.name, x)
        _rtol(self.rtol, x)
        _check_tolerances(self.name, x, tolerances)
        return TensorSpec(float_result(x.dtype), (*batch, columns, rows))

    def lower(self, x: TensorSpec, *_: TensorSpec) -> Kernel:
        cost = least_squares.inverse_cost(x.shape[-2], x.shape[-1], x.dtype)
        return _with_tolerance(x, cost, least_squares.invert, _rtol(self.rtol, x))


class PinvEach(Pinv):
    """For programs: `rtol` is a tensor, which broadcasts to the batch."""

    inputs = (MATRICES, _TOLERANCES)


class MatrixRank(Primitive):
    """Count the singular values of matrices that are too large to be rounding, as `int64`."""

    name = "matrix_rank"
    inputs: ClassVar[tuple[Input, ...]] = (MATRICES,)
    example = {"x": example_tensor("float64", [2, 3], [1, 2, 3, 2, 4, 6])}
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT")

    rtol: _Rtol = None

    def infer(self, x: TensorSpec, *tolerances: TensorSpec) -> TensorSpec:
        batch, _, _ = matrix_shape(self.name, x)
        _rtol(self.rtol, x)
        _check_tolerances(self.name, x, tolerances)
        return TensorSpec(INT64, batch)

    def is_absolute(self) -> bool:
        return False

    def lower(self, x: TensorSpec, *_: TensorSpec) -> Kernel:
        cost = least_squares.rank_cost(x.shape[-2], x.shape[-1], x.dtype)
        task = functools.partial(least_squares.find_rank, absolute=self.is_absolute())
        return _with_tolerance(x, cost, task, _rtol(self.rtol, x))


class MatrixRankEach(MatrixRank):
    """For programs: the tolerance is a tensor, and is NumPy's `tol` if it is `absolute`."""

    inputs = (MATRICES, _TOLERANCES)

    absolute: bool = False

    def is_absolute(self) -> bool:
        return self.absolute


class Lstsq(Primitive):
    """Find the `x` that brings `a @ x` nearest to `b`; of several, the shortest.

    `residuals` is the sum of the squares of `b - a @ x` for each right-hand side, whatever the
    shape and rank of `a`. `rank` and `singular_values` are those of `a`. Batch axes broadcast, and
    `b` is read as in `solve`.
    """

    name = "lstsq"
    inputs = (
        MATRICES._replace(name="a"),
        Input("b", "One vector `[m]`, or right-hand sides `[..., m, k]`.", MATRICES.dtypes),
    )
    outputs = ("solution", "residuals", "rank", "singular_values")
    untyped = Untyped.FACTOR
    example = {
        "a": example_tensor("float64", [3, 2], [2, 0, 0, 1, 0, 0]),
        "b": example_tensor("float64", [3], [4, 3, 2]),
    }
    errors = ("DTYPE_MISMATCH", *ERRORS)

    rtol: Number | None = Field(
        None, description=f"{_RTOL} By default `max(m, n)` times `float64`'s epsilon."
    )

    def _batch(self, a: TensorSpec, b: TensorSpec) -> Shape:
        batch, rows, _ = matrix_shape(self.name, a, "a")
        shapes = (
            f"lstsq: {operand('a')} has shape {list(a.shape)} and {operand('b')} has "
            f"{list(b.shape)}"
        )
        if len(b.shape) == len(a.shape) - 1 > 1:
            detail = (
                f"{shapes}, so {operand('b')} could be vectors or matrices; give it as many axes "
                f"as {operand('a')}."
            )
            raise shape_mismatch(detail, "/b", got=list(b.shape))
        if b.shape[-2:][:1] != (rows,):
            raise shape_mismatch(
                f"{shapes}; {operand('b')} needs {rows} rows.", "/b", expected=rows
            )
        return broadcast(self.name, batch, b.shape[:-2], "batch shapes")

    def _rtol(self, a: TensorSpec) -> float:
        return _rtol(self.rtol, a._replace(dtype=FLOAT64))

    def infer(self, a: TensorSpec, b: TensorSpec) -> tuple[TensorSpec, ...]:
        batch, dtype = self._batch(a, b), float_result(a.dtype)
        targets = b.shape[-1:] if len(b.shape) > 1 else ()
        self._rtol(a)
        return (
            TensorSpec(dtype, (*batch, a.shape[-1], *targets)),
            TensorSpec(real_dtype(dtype), batch + targets),
            TensorSpec(INT64, batch),
            TensorSpec(real_dtype(dtype), (*batch, min(a.shape[-2:]))),
        )

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        batch, (rows, columns), rtol = self._batch(a, b), a.shape[-2:], self._rtol(a)
        targets = math.prod(b.shape[1:][-1:])
        cost = least_squares.solving_cost(rows, columns, targets, a.dtype)
        kernel = batch_kernel(batch, cost, least_squares.solve, "a")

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
