"""How variables vary together."""

import functools
import math
from typing import ClassVar

from pydantic import Field

from tensorwire.core.dtypes import COMPLEX128, FLOAT64, INT64, is_complex
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.statistics import covariance
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import conjugate, reshaped
from tensorwire.ops.products.matmul import Matmul
from tensorwire.ops.rules import example_tensor, shape_mismatch, tiled_kernel
from tensorwire.ops.scalars import as_float
from tensorwire.ops.shapes.views import Transpose
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Number

_OBSERVATIONS = (Input("x", "A matrix of variables and observations, or one variable's vector."),)
_PRODUCTS = Input("products", "The sums of the products of the deviations.")


class _Deviations(Primitive):
    inputs = _OBSERVATIONS
    outputs = ("deviations", "exponents")

    # The axis that counts the observations.
    axis: int

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        wide = COMPLEX128 if is_complex(x.dtype) else FLOAT64
        return TensorSpec(wide, x.shape), TensorSpec(INT64, (x.shape[1 - self.axis],))

    def lower(self, x: TensorSpec) -> Kernel:
        return tiled_kernel(functools.partial(covariance.fill_deviations, self.axis), x.size)


def _squeezed(products: TensorSpec) -> TensorSpec:
    return products._replace(shape=()) if products.size == 1 else products


class _Covariances(Primitive):
    inputs = (_PRODUCTS, Input("exponents", "Of the deviations' units.", own_dtype=True))

    freedom: float

    def infer(self, products: TensorSpec, exponents: TensorSpec) -> TensorSpec:
        return _squeezed(products)

    def lower(self, products: TensorSpec, exponents: TensorSpec) -> Kernel:
        fill = functools.partial(covariance.fill_covariances, self.freedom)
        return tiled_kernel(fill, products.size)


class _Correlations(Primitive):
    inputs = (_PRODUCTS,)

    def infer(self, products: TensorSpec) -> TensorSpec:
        return _squeezed(products)

    def lower(self, products: TensorSpec) -> Kernel:
        return tiled_kernel(covariance.fill_correlations, products.size)


class _OfVariables(Composite):
    inputs = _OBSERVATIONS
    example = {"x": example_tensor("float64", [2, 3], [1, 2, 3, 6, 2, 1])}
    errors: ClassVar[tuple[str, ...]] = ("SHAPE_MISMATCH",)

    rowvar: bool = Field(True, description="Each row is a variable. If false, each column is.")

    def _products(self, tracer: Tracer, x: Value) -> tuple[Value, Value, int]:
        """The sums of the deviations' products, their units' exponents, and the count of terms."""
        if len(x.shape) > 2:
            detail = (
                f"{self.name} needs a matrix or a vector, but {operand('x')} has shape "
                f"{list(x.shape)}."
            )
            raise shape_mismatch(detail, "/x", got=list(x.shape))
        axis = 1 if self.rowvar or len(x.shape) < 2 else 0
        matrix = x if len(x.shape) == 2 else reshaped(tracer, x, 1, x.spec.size)
        deviations, exponents = tracer.apply_all(_Deviations(axis=axis), matrix)
        left, right = deviations, conjugate(tracer, deviations)
        if axis:
            right = tracer.apply(Transpose(perm=None), right)
        else:
            left = tracer.apply(Transpose(perm=None), left)
        return tracer.apply(Matmul(), left, right), exponents, matrix.shape[axis]


class Cov(_OfVariables):
    """Estimate the covariance of each pair of variables.

    As in NumPy, the result is `float64` or `complex128`, and one variable gives a scalar. Values
    far from 0 do not cancel, and a constant variable gives 0.
    """

    name = "cov"
    errors = ("SHAPE_MISMATCH", "NUMERIC_OVERFLOW")

    correction: Number = Field(
        1, description="Taken from the count before dividing: 0 for a population, 1 for a sample."
    )

    def trace(self, tracer: Tracer, x: Value) -> Value:
        if not math.isfinite(correction := as_float(self.correction)):
            raise invalid_request("correction must be a finite number.", "/correction")
        products, exponents, count = self._products(tracer, x)
        return tracer.apply(_Covariances(freedom=max(count - correction, 0.0)), products, exponents)


class Corrcoef(_OfVariables):
    """Find Pearson's correlation of each pair of variables.

    As in NumPy, the result is `float64` or `complex128`, and one variable gives a scalar. Values
    far from 0 do not cancel, and a constant variable gives NaN.
    """

    name = "corrcoef"

    def trace(self, tracer: Tracer, x: Value) -> Value:
        return tracer.apply(_Correlations(), self._products(tracer, x)[0])
