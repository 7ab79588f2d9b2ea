"""Cholesky factors."""

from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.linalg.inverse import SQUARE_MATRICES, square_side
from tensorwire.ops.promotion.rules import float_result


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

    upper: bool = parameter("Give the upper factor, `Lᵀ`.", default=False)

    def infer(self, x: TensorSpec) -> TensorSpec:
        square_side(self.name, x)
        return TensorSpec(float_result(x.dtype), x.shape)
