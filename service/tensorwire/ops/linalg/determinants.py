"""Determinants."""

from tensorwire.core.dtypes import FLOAT64, wide_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Primitive
from tensorwire.ops.linalg.inverse import SQUARE_MATRICES, Inverse, square_side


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
