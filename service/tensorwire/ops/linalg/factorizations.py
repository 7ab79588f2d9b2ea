"""Determinants and Cholesky factors."""

import functools

from pydantic import Field

from tensorwire.core.dtypes import FLOAT64, wide_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.linalg.square import cholesky
from tensorwire.cpu.kernels.linalg.square.determinants import batches as determinants
from tensorwire.ir.op import Kernel, Primitive
from tensorwire.ops.linalg.inverse import SQUARE_MATRICES, Inverse, count_and_side, square_side
from tensorwire.ops.rules import example_tensor, float_result


class Det(Primitive):
    """Take the determinant of a matrix, or of each matrix of a batch.

    The result is `float64`, or `complex128` for a complex matrix. It is within 1e-6 of its value,
    so a matrix that is exactly singular gives 0, and whole numbers give the exact whole number up
    to 2^53. A result too large or too small for that dtype is refused: `slogdet` can give it.

    Where floating point cannot show that, exact arithmetic does. For a large matrix that takes
    long, and is refused with `LIMIT_EXCEEDED` if it could not end by the deadline.
    """

    name = "det"
    inputs = (SQUARE_MATRICES,)
    example = Inverse.example
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT", "NUMERIC_OVERFLOW")

    def infer(self, x: TensorSpec) -> TensorSpec:
        square_side(self.name, x)
        return TensorSpec(wide_dtype(x.dtype), x.shape[:-2])

    def lower(self, x: TensorSpec) -> Kernel:
        costs = determinants.costs_of(*count_and_side(x), x.dtype)
        return Kernel(determinants.det, **costs._asdict())


class Slogdet(Primitive):
    """Take the sign of each determinant, and the natural logarithm of its size.

    This cannot overflow, and is as accurate as `det`. A matrix that is exactly singular gives 0 and
    minus infinity. Both results are `float64`, except that the sign for a complex matrix is a
    `complex128` of size 1.
    """

    name = "slogdet"
    inputs = (SQUARE_MATRICES,)
    outputs = ("sign", "logabsdet")
    example = Inverse.example
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT")

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        square_side(self.name, x)
        return TensorSpec(wide_dtype(x.dtype), x.shape[:-2]), TensorSpec(FLOAT64, x.shape[:-2])

    def lower(self, x: TensorSpec) -> Kernel:
        costs = determinants.costs_of(*count_and_side(x), x.dtype)
        return Kernel(determinants.slogdet, **costs._asdict())


class Cholesky(Primitive):
    """Factor a symmetric positive definite matrix as `L @ Lᵀ`, and give the lower factor.

    Integers give `float64`. A complex matrix must be Hermitian, and `Lᵀ` is then conjugated.
    Asymmetry from rounding, measured against √(aᵢᵢaⱼⱼ), is averaged away; any more is refused.
    So is a matrix that `inverse` calls singular.
    """

    name = "cholesky"
    inputs = (SQUARE_MATRICES,)
    example = {"x": example_tensor("float64", [2, 2], [4, 2, 2, 2])}
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT", "NOT_POSITIVE_DEFINITE")

    upper: bool = Field(False, description="Give the upper factor, `Lᵀ`.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        square_side(self.name, x)
        return TensorSpec(float_result(x.dtype), x.shape)

    def lower(self, x: TensorSpec) -> Kernel:
        fill = functools.partial(cholesky.cholesky, upper=self.upper)
        return Kernel(fill, **cholesky.costs_of(*count_and_side(x), x.dtype)._asdict())
