"""Inverting square matrices, and solving with them."""

import functools
import math
from typing import Annotated, Literal

from pydantic import Field

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import COMPLEXES, NUMBERS
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.kernels.linalg.square import inverse, solve
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive, Untyped
from tensorwire.ops.rules import broadcast, example_tensor, float_result, shape_mismatch

SQUARE_MATRICES = Input("x", "Matrices, of shape `[..., n, n]`.", NUMBERS + COMPLEXES)

OnSingular = Annotated[
    Literal["error", "nan"],
    Field(description="`nan`: a singular, non-finite or overflowing member comes back all NaN."),
]


def square_side(op: str, x: TensorSpec, field: str = "x") -> int:
    if len(x.shape) < 2 or x.shape[-1] != x.shape[-2]:
        detail = (
            f"{op} needs square matrices, [..., n, n], but {operand(field)} has shape "
            f"{list(x.shape)}."
        )
        raise shape_mismatch(detail, f"/{field}", got=list(x.shape))
    return x.shape[-1]


def count_and_side(x: TensorSpec) -> tuple[int, int]:
    return math.prod(x.shape[:-2]), x.shape[-1]


class Inverse(Primitive):
    """Invert a matrix, or each matrix of a batch.

    Floats keep their dtype, and integers give `float64`. Half types are computed and judged as
    `float32`, then rounded once.

    Each answer is checked. Its error is at most 1e-3 (`float32`) or 1e-6 (`float64`) of its largest
    entry, and for an ordinary matrix it is right to rounding.

    A matrix is singular when it is so to working precision, however its rows and columns are
    scaled: the spectral radius of |A⁻¹||A| times the dtype's epsilon reaches 1. The error gives
    the first such position in the batch as `context.index`.
    """

    name = "inverse"
    inputs = (SQUARE_MATRICES,)
    example = {"x": example_tensor("float32", [2, 2], [4, 2, 2, 2])}
    errors = ("SHAPE_MISMATCH", "SINGULAR_MATRIX", "NON_FINITE_INPUT", "NUMERIC_OVERFLOW")

    on_singular: OnSingular = "error"

    def infer(self, x: TensorSpec) -> TensorSpec:
        square_side(self.name, x)
        return TensorSpec(float_result(x.dtype), x.shape)

    def lower(self, x: TensorSpec) -> Kernel:
        fill = functools.partial(inverse.invert, faults_as_nan=self.on_singular == "nan")
        return Kernel(fill, **inverse.costs_of(*count_and_side(x), x.dtype)._asdict())


class Solve(Primitive):
    """Solve `a @ x = b` for `x`.

    Batch axes broadcast, and integers give `float64`. Singular matrices are judged as in `inverse`,
    and each right-hand side's answer is as accurate as an inverse.

    With a batch of matrices, a `b` with one axis fewer than `a` could be vectors or matrices, and
    is refused: give each vector a last axis of length 1.
    """

    name = "solve"
    inputs = (
        SQUARE_MATRICES._replace(name="a"),
        Input("b", "One vector `[n]`, or right-hand sides `[..., n, k]`.", NUMBERS + COMPLEXES),
    )
    untyped = Untyped.FACTOR
    example = {
        "a": example_tensor("float64", [2, 2], [4, 2, 2, 2]),
        "b": example_tensor("float64", [2], [10, 6]),
    }
    errors = ("DTYPE_MISMATCH", *Inverse.errors)

    on_singular: OnSingular = "error"

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        n = square_side(self.name, a, "a")
        shapes = (
            f"solve: {operand('a')} has shape {list(a.shape)} and {operand('b')} has "
            f"{list(b.shape)}"
        )
        if 2 <= len(b.shape) == len(a.shape) - 1:
            detail = (
                f"{shapes}, which could be vectors or matrices. Reshape {operand('b')} to [..., "
                f"{n}, 1] for vectors, or give it a leading axis of length 1 for matrices."
            )
            raise shape_mismatch(detail, "/b")
        if not b.shape or _as_columns(b)[-2] != n:
            raise shape_mismatch(
                f"{shapes}; {operand('b')} must be [{n}] or [..., {n}, k].", "/b", expected=n
            )
        batch = broadcast(self.name, a.shape[:-2], b.shape[:-2], "batch shapes")
        return TensorSpec(float_result(a.dtype), (*batch, *b.shape[-2:]))

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        b_shape, as_nan = _as_columns(b), self.on_singular == "nan"
        out_shape = *broadcast(self.name, a.shape[:-2], b.shape[:-2]), *b_shape[-2:]

        def fill(job: Job, out: Array, a: Array, b: Array) -> None:
            solve.solve(job, out.reshape(out_shape), a, b.reshape(b_shape), as_nan)

        def check(job: Job, a: Array, _b: Array) -> None:
            solve.check_matrices(job, a, float_result(a.dtype))

        costs = solve.costs_of(a.shape, b_shape, out_shape, a.dtype)
        return Kernel(fill, None if as_nan else check, **costs._asdict())


def _as_columns(b: TensorSpec) -> Shape:
    return (*b.shape, 1) if len(b.shape) == 1 else b.shape
