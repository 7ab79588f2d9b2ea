"""The steps behind NumPy's and SciPy's usual filters. They have no routes."""

from typing import Literal

from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.ir.op import Input, Primitive

# What lies beyond an edge: nothing, a constant, or the elements as `pad` continues them.
Border = Literal["absent", "constant", "edge", "reflect", "symmetric", "wrap"]


class Correlate(Primitive):
    """Slides weights over a matrix. Sums are in float64, in the order of the weights."""

    inputs = (
        Input("x", "The matrix.", (FLOAT32, FLOAT64)),
        Input("weights", "The weights.", (FLOAT64,), own_dtype=True),
    )
    may_fail = False

    shape: Shape
    # How far the first window starts above and to the left of the matrix.
    before: Shape
    border: Border
    value: float = 0
    # As `scipy.ndimage` does, which so keeps NaN from spreading through a weight of 0.
    skips_zeros: bool = False
    # The weights read the same backwards, and each takes the sum of its two elements.
    is_symmetric: bool = False

    def infer(self, x: TensorSpec, weights: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, self.shape)


class RecursiveFilter(Primitive):
    """`lfilter` along the last axis, from rest. Both vectors of coefficients have one length."""

    inputs = (
        Input("x", "The signals.", (FLOAT64,)),
        Input("b", "The numerator.", (FLOAT64,)),
        Input("a", "The denominator.", (FLOAT64,)),
    )

    def infer(self, x: TensorSpec, b: TensorSpec, a: TensorSpec) -> TensorSpec:
        return x
