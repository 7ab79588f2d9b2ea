"""Ops that judge a matrix's rank by its singular values."""

import sys
from typing import ClassVar

from tensorwire.core.dtypes import FLOAT64, INT64, real_dtype
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, Untyped, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.linalg.decompositions import ERRORS, MATRICES, matrix_shape
from tensorwire.ops.promotion.rules import float_result
from tensorwire.ops.shape_rules import broadcast, shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Number

_TOLERANCES = Input("tolerance", "One for each matrix.", (FLOAT64,), own_dtype=True, strided=True)
_RTOL = "Singular values of at most this times the largest count as 0."
_DEFAULT_RTOL = f"{_RTOL} By default `max(m, n)` times the dtype's epsilon."


def _check_rtol(rtol: float | None) -> None:
    if rtol is not None and not 0 <= rtol <= sys.float_info.max:
        raise invalid_request("rtol must be a finite number, 0 or more.", "/rtol")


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

    rtol: Number | None = parameter(_DEFAULT_RTOL, default=None)

    def infer(self, x: TensorSpec, *tolerances: TensorSpec) -> TensorSpec:
        batch, rows, columns = matrix_shape(self.name, x)
        _check_rtol(self.rtol)
        _check_tolerances(self.name, x, tolerances)
        return TensorSpec(float_result(x.dtype), (*batch, columns, rows))


class PinvEach(Pinv):
    """For programs: `rtol` is a tensor, which broadcasts to the batch."""

    inputs = (MATRICES, _TOLERANCES)


class MatrixRank(Primitive):
    """Count the singular values of matrices that are too large to be rounding, as `int64`."""

    name = "matrix_rank"
    inputs: ClassVar[tuple[Input, ...]] = (MATRICES,)
    example = {"x": example_tensor("float64", [2, 3], [1, 2, 3, 2, 4, 6])}
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT")

    rtol: Number | None = parameter(_DEFAULT_RTOL, default=None)

    def infer(self, x: TensorSpec, *tolerances: TensorSpec) -> TensorSpec:
        batch, _, _ = matrix_shape(self.name, x)
        _check_rtol(self.rtol)
        _check_tolerances(self.name, x, tolerances)
        return TensorSpec(INT64, batch)

    def is_absolute(self) -> bool:
        return False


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

    rtol: Number | None = parameter(
        f"{_RTOL} By default `max(m, n)` times `float64`'s epsilon.", default=None
    )

    def batch(self, a: TensorSpec, b: TensorSpec) -> Shape:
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

    def infer(self, a: TensorSpec, b: TensorSpec) -> tuple[TensorSpec, ...]:
        batch, dtype = self.batch(a, b), float_result(a.dtype)
        targets = b.shape[-1:] if len(b.shape) > 1 else ()
        _check_rtol(self.rtol)
        return (
            TensorSpec(dtype, (*batch, a.shape[-1], *targets)),
            TensorSpec(real_dtype(dtype), batch + targets),
            TensorSpec(INT64, batch),
            TensorSpec(real_dtype(dtype), (*batch, min(a.shape[-2:]))),
        )
