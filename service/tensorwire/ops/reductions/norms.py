"""Norms of vectors and of matrices."""

import functools
import math
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tensorwire.core.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    DType,
    is_complex,
    is_float,
    parse_dtype,
    real_dtype,
)
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.kernels.reduce import norms
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import apply_named, reshaped
from tensorwire.ops.creation.ranges import zeros
from tensorwire.ops.rules import (
    axes_or_all,
    check_matrices,
    example_tensor,
    float_result,
    shape_mismatch,
    tiled_kernel,
)
from tensorwire.ops.scalars import as_float
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import IntList, Number

_MATRIX = example_tensor("float32", [2, 3], [1, 2, 2, 4, 0, -3])
_MATRICES = (Input("x", "Matrices, of shape `[..., m, n]`."),)
_FOLDS = {1: "sum", math.inf: "max", -math.inf: "min"}
_KEEPDIMS = "Keep each reduced axis, with length 1."


class _WideNorms(Primitive):
    """Norms in float64, and which of them are infinite because an element is."""

    inputs = (Input("x", "The tensor."),)
    outputs = ("norms", "infinite")

    order: float
    axes: Shape
    keepdims: bool = False

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        lengths = enumerate(x.shape)
        shape = tuple(
            1 if i in self.axes else n for i, n in lengths if self.keepdims or i not in self.axes
        )
        return TensorSpec(FLOAT64, shape), TensorSpec(BOOL, shape)

    def lower(self, x: TensorSpec) -> Kernel:
        return tiled_kernel(functools.partial(norms.fill_norms, self.order, self.axes), x.size)


class _RoundedNorms(Primitive):
    inputs = (
        Input("norms", "In float64."),
        Input("infinite", "Where infinity is no overflow.", own_dtype=True, strided=True),
    )

    dtype: str

    def infer(self, wide: TensorSpec, infinite: TensorSpec) -> TensorSpec:
        return TensorSpec(parse_dtype(self.dtype), wide.shape)

    def lower(self, wide: TensorSpec, infinite: TensorSpec) -> Kernel:
        return tiled_kernel(norms.round_norms, wide.size)


class _Shrunk(Primitive):
    """Matrices in 64 bits, each in a unit in which no singular value overflows."""

    inputs = _MATRICES
    outputs = ("matrices", "units")

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        wide = COMPLEX128 if is_complex(x.dtype) else FLOAT64
        return TensorSpec(wide, x.shape), TensorSpec(FLOAT64, x.shape[:-2])

    def lower(self, x: TensorSpec) -> Kernel:
        return tiled_kernel(norms.shrink_matrices, x.size)


def _norm_dtype(x: Value) -> DType:
    return float_result(real_dtype(x.dtype))


def _refuse_empty(op: str, x: Value, axis: int) -> None:
    if not x.shape[axis]:
        detail = (
            f"{op}: axis {axis} of {operand('x')}, of shape {list(x.shape)}, is empty, so none is "
            "least."
        )
        raise shape_mismatch(detail, "/x", axis=axis)


class VectorNorm(Composite):
    """Take the norm of any order along axes: the sum of `|x| ** ord`, to the power `1 / ord`.

    Order 0 counts the elements that are not 0. `"Infinity"` gives the greatest size, and
    `"-Infinity"` the least. The result is real, and `float64` for integers. Powers neither overflow
    nor underflow; a norm that does not fit the dtype is refused.
    """

    name = "vector_norm"
    inputs = (Input("x", "The tensor."),)
    example = {"x": _MATRIX, "ord": 1, "axes": [1]}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")

    ord: Number = Field(2, description="The order: any number but NaN.")
    axes: IntList | None = Field(
        None, description="The axes to reduce; may be negative. Left out: all. Never empty."
    )
    keepdims: bool = Field(False, description=_KEEPDIMS)

    def trace(self, tracer: Tracer, x: Value) -> Value:
        order, axes = as_float(self.ord), axes_or_all(self.axes, len(x.shape))
        if math.isnan(order):
            raise invalid_request("ord is NaN; give a number.", "/ord")
        for axis in axes if order == -math.inf else ():
            _refuse_empty(self.name, x, axis)
        over = {"axes": self.axes, "keepdims": self.keepdims}
        if order == 2 and x.dtype != BOOL:
            return apply_named(tracer, "norm", x, **over)
        # Only a real float's size is sure to fit its dtype.
        if order in _FOLDS and is_float(x.dtype) and x.spec.size:
            return apply_named(tracer, _FOLDS[order], apply_named(tracer, "abs", x), **over)
        wide = tracer.apply_all(_WideNorms(order=order, axes=axes, keepdims=self.keepdims), x)
        return tracer.apply(_RoundedNorms(dtype=_norm_dtype(x).name), *wide)


def _order_name(value: object) -> object:
    """An order may also be a number, or a number's text."""
    try:
        number = float(str(value))
    except ValueError:
        return value
    return f"{number:g}" if number in (1, -1, 2, -2, math.inf, -math.inf) else value


class MatrixNorm(Composite):
    """Take a norm of a matrix, or of each matrix of a batch.

    `fro` is the Euclidean length of all the elements, and `nuc` the sum of the singular values. `2`
    is the greatest singular value, `1` the greatest sum of a column's sizes, and `inf` that of a
    row's. `-2`, `-1` and `-inf` are the least.

    The result is real, and `float64` for integers. Only the norm itself has to fit the dtype. The
    orders that need singular values refuse NaN and infinity.
    """

    name = "matrix_norm"
    inputs = _MATRICES
    example = {"x": _MATRIX, "ord": "1"}
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT", "NUMERIC_OVERFLOW")

    ord: Annotated[
        Literal["fro", "nuc", "1", "-1", "2", "-2", "inf", "-inf"], BeforeValidator(_order_name)
    ] = Field("fro", description="Which norm. A number needs no quotes.")
    keepdims: bool = Field(False, description=_KEEPDIMS)

    def trace(self, tracer: Tracer, x: Value) -> Value:
        check_matrices(self.name, x.shape)
        if self.ord == "fro":
            return tracer.apply(VectorNorm(axes=[-2, -1], keepdims=self.keepdims), x)
        down, across = len(x.shape) - 2, len(x.shape) - 1
        for axis in {"-1": [across], "-inf": [down], "-2": [down, across]}.get(self.ord, []):
            _refuse_empty(self.name, x, axis)
        shape, dtype = x.shape[:-2] + (1, 1) * self.keepdims, _norm_dtype(x)
        if not x.spec.size:
            return zeros(tracer, shape, dtype)
        if self.ord in ("nuc", "2", "-2"):
            wide = self._of_singular_values(tracer, x)
        else:
            wide = self._of_lines(tracer, x, across if "inf" in self.ord else down)
        shaped = (reshaped(tracer, each, *shape) for each in wide)
        return tracer.apply(_RoundedNorms(dtype=dtype.name), *shaped)

    def _of_lines(self, tracer: Tracer, x: Value, axis: int) -> tuple[Value, Value]:
        sums, infinite = tracer.apply_all(_WideNorms(order=1.0, axes=(axis,)), x)
        fold = "min" if self.ord.startswith("-") else "max"
        extreme = apply_named(tracer, fold, sums, axes=[-1])
        return extreme, apply_named(tracer, fold, infinite, axes=[-1])

    def _of_singular_values(self, tracer: Tracer, x: Value) -> tuple[Value, Value]:
        matrices, units = tracer.apply_all(_Shrunk(), x)
        values = apply_named(tracer, "svdvals", matrices)
        fold = {"nuc": "sum", "2": "max", "-2": "min"}[self.ord]
        wide = apply_named(tracer, "multiply", apply_named(tracer, fold, values, axes=[-1]), units)
        return wide, zeros(tracer, wide.shape, BOOL)
