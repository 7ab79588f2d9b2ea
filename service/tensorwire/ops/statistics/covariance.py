"""How variables vary together."""

import math
from typing import ClassVar

from tensorwire.core.dtypes import FLOAT64, INT64, UINT64, is_complex, real_dtype, wide_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import apply_named, conjugate, reshaped
from tensorwire.ops.creation.constants import Full
from tensorwire.ops.products.matmul import Matmul
from tensorwire.ops.scalars import as_float
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.ops.shapes.joining import Concat
from tensorwire.ops.shapes.views import Slice, Transpose
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Number

_OBSERVATIONS = (Input("x", "A matrix of variables and observations, or one variable's vector."),)
_PRODUCTS = Input("products", "The sums of the products of the deviations.")
_FEW_VARIABLES, _MANY_OBSERVATIONS = 3, 1 << 13


class Offsets(Primitive):
    """Each variable of 64-bit integers, less a whole number near its mean."""

    inputs = _OBSERVATIONS

    # The axis that counts the observations.
    axis: int

    def infer(self, x: TensorSpec) -> TensorSpec:
        return x._replace(dtype=FLOAT64)


class Scales(Primitive):
    """For each variable, a power of two that keeps its squared deviations in range."""

    inputs = (Input("ends", "For each part of each variable, its greatest and its least value."),)

    axis: int
    # Of the observations.
    count: int

    def infer(self, ends: TensorSpec) -> TensorSpec:
        return ends._replace(shape=(1, ends.shape[1]) if self.axis == 0 else (ends.shape[0], 1))


def _ends(tracer: Tracer, x: Value, axis: int) -> Value:
    parts = (
        [apply_named(tracer, name, x) for name in ("real", "imag")] if is_complex(x.dtype) else [x]
    )
    ends = [
        apply_named(tracer, end, part, axes=[axis], keepdims=True)
        for part in parts
        for end in ("max", "min")
    ]
    return tracer.apply(Concat(axis=axis), *ends)


def _deviations(tracer: Tracer, x: Value, axis: int) -> tuple[Value, Value]:
    """Each variable less its mean, in 64 bits, and what it has been scaled by."""
    wide = wide_dtype(x.dtype).name
    if real_dtype(x.dtype) == FLOAT64 and x.spec.size:
        scales = tracer.apply(Scales(axis=axis, count=x.shape[axis]), _ends(tracer, x, axis))
        x = apply_named(tracer, "multiply", x, apply_named(tracer, "cast", scales, dtype=wide))
    else:
        scales = tracer.apply(Full(shape=[x.shape[1 - axis]], fill_value=1.0))
        x = tracer.apply(Offsets(axis=axis), x) if x.dtype in (INT64, UINT64) else x
        x = apply_named(tracer, "cast", x, dtype=wide)
    # The second time takes away what the rounding of the first mean left.
    for _ in range(2):
        means = apply_named(tracer, "mean", x, axes=[axis], keepdims=True)
        x = apply_named(tracer, "subtract", x, means)
    return x, scales


def _product(tracer: Tracer, left: Value, right: Value) -> Value:
    """A product's tile would be nearly empty for a few variables, so each is taken as a vector."""
    variables, count = left.shape
    if not 1 < variables <= _FEW_VARIABLES or count < _MANY_OBSERVATIONS or is_complex(left.dtype):
        return tracer.apply(Matmul(), left, right)
    columns = [Slice(starts=[at], stops=[at + 1], axes=[1]) for at in range(variables)]
    products = [tracer.apply(Matmul(), left, tracer.apply(each, right)) for each in columns]
    return tracer.apply(Concat(axis=1), *products)


def _squeezed(products: TensorSpec) -> TensorSpec:
    return products._replace(shape=()) if products.size == 1 else products


class Covariances(Primitive):
    inputs = (_PRODUCTS, Input("scales", "Of the variables.", own_dtype=True))

    freedom: float

    def infer(self, products: TensorSpec, scales: TensorSpec) -> TensorSpec:
        return _squeezed(products)


class Correlations(Primitive):
    inputs = (_PRODUCTS,)

    def infer(self, products: TensorSpec) -> TensorSpec:
        return _squeezed(products)


class _OfVariables(Composite):
    inputs = _OBSERVATIONS
    example = {"x": example_tensor("float64", [2, 3], [1, 2, 3, 6, 2, 1])}
    errors: ClassVar[tuple[str, ...]] = ("SHAPE_MISMATCH",)

    rowvar: bool = parameter("Each row is a variable. If false, each column is.", default=True)

    def _products(self, tracer: Tracer, x: Value) -> tuple[Value, Value, int]:
        """The sums of the deviations' products, the variables' scales, and the count of terms."""
        if len(x.shape) > 2:
            detail = (
                f"{self.name} needs a matrix or a vector, but {operand('x')} has shape "
                f"{list(x.shape)}."
            )
            raise shape_mismatch(detail, "/x", got=list(x.shape))
        axis = 1 if self.rowvar or len(x.shape) < 2 else 0
        matrix = x if len(x.shape) == 2 else reshaped(tracer, x, 1, x.spec.size)
        deviations, scales = _deviations(tracer, matrix, axis)
        left, right = deviations, conjugate(tracer, deviations)
        if axis:
            right = tracer.apply(Transpose(perm=None), right)
        else:
            left = tracer.apply(Transpose(perm=None), left)
        return _product(tracer, left, right), scales, matrix.shape[axis]


class Cov(_OfVariables):
    """Estimate the covariance of each pair of variables.

    As in NumPy, the result is `float64` or `complex128`, and one variable gives a scalar. Values
    far from 0 do not cancel, and a constant variable gives 0.
    """

    name = "cov"
    errors = ("SHAPE_MISMATCH", "NUMERIC_OVERFLOW")

    correction: Number = parameter(
        "Taken from the count before dividing: 0 for a population, 1 for a sample.", default=1
    )

    def trace(self, tracer: Tracer, x: Value) -> Value:
        if not math.isfinite(correction := as_float(self.correction)):
            raise invalid_request("correction must be a finite number.", "/correction")
        products, scales, count = self._products(tracer, x)
        return tracer.apply(Covariances(freedom=max(count - correction, 0.0)), products, scales)


class Corrcoef(_OfVariables):
    """Find Pearson's correlation of each pair of variables.

    As in NumPy, the result is `float64` or `complex128`, and one variable gives a scalar. Values
    far from 0 do not cancel, and a constant variable gives NaN.
    """

    name = "corrcoef"

    def trace(self, tracer: Tracer, x: Value) -> Value:
        return tracer.apply(Correlations(), self._products(tracer, x)[0])
