"""Inverting square matrices, and solving with them."""

from typing import Literal

from tensorwire.core.dtypes import COMPLEXES, NUMBERS
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, Untyped, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.promotion.rules import float_result
from tensorwire.ops.shape_rules import both_shapes, broadcast, shape_mismatch

SQUARE_MATRICES = Input("x", "Matrices, of shape `[..., n, n]`.", NUMBERS + COMPLEXES)


OnSingular = Literal["error", "nan"]
_ON_SINGULAR = "`nan`: a singular, non-finite or overflowing member comes back all NaN."


def square_side(op: str, x: TensorSpec, field: str = "x") -> int:
    if len(x.shape) < 2 or x.shape[-1] != x.shape[-2]:
        detail = (
            f"{op} needs square matrices, [..., n, n], but {operand(field)} has shape "
            f"{list(x.shape)}."
        )
        raise shape_mismatch(detail, f"/{field}", got=list(x.shape))
    return x.shape[-1]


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

    on_singular: OnSingular = parameter(_ON_SINGULAR, default="error")

    def infer(self, x: TensorSpec) -> TensorSpec:
        square_side(self.name, x)
        return TensorSpec(float_result(x.dtype), x.shape)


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

    on_singular: OnSingular = parameter(_ON_SINGULAR, default="error")

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        n = square_side(self.name, a, "a")
        if 2 <= len(b.shape) == len(a.shape) - 1:
            detail = (
                f"{both_shapes(self.name, a, b)}, which could be vectors or matrices. Reshape "
                f"{operand('b')} to [..., {n}, 1] for vectors, or give it a leading axis of "
                "length 1 for matrices."
            )
            raise shape_mismatch(detail, "/b")
        if not b.shape or as_columns(b)[-2] != n:
            raise shape_mismatch(
                f"{both_shapes(self.name, a, b)}; {operand('b')} must be [{n}] or [..., {n}, k].",
                "/b",
                expected=n,
            )
        batch = broadcast(self.name, a.shape[:-2], b.shape[:-2], "batch shapes")
        return TensorSpec(float_result(a.dtype), (*batch, *b.shape[-2:]))


def as_columns(b: TensorSpec) -> Shape:
    return (*b.shape, 1) if len(b.shape) == 1 else b.shape
