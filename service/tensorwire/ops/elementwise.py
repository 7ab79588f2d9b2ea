"""Ops on each element, or each pair of elements, by itself."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import assign, convert, first_true
from tensorwire.core.dtypes import (
    ALL_DTYPES,
    BOOL,
    FLOAT64,
    NUMBERS,
    DType,
    float_info,
    is_complex,
    is_float,
    list_dtypes,
    parse_dtype,
)
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box, Shape, TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.graph.fields import invalid_request
from tensorwire.graph.op import Input, Kernel, Primitive, Untyped
from tensorwire.graph.validation import Number
from tensorwire.ops.rules import (
    broadcast,
    example_tensor,
    float_result,
    tiled_kernel,
)
from tensorwire.ops.scalars import as_float, exact_scalar, is_fraction

_VALUES = example_tensor("float32", [4], [-1.5, 0.5, 1.5, 2.7])


def _each(shape: Shape, apply: Callable[..., int | None]) -> Kernel:
    """`apply(out, *inputs)` gets matching tiles, and returns the first position that overflows."""

    def fill(job: Job, out: Array, *inputs: Array) -> None:
        whole = [np.broadcast_to(array, shape) for array in inputs]

        def task(box: Box) -> None:
            refuse_overflow(apply(*(window(array, box) for array in (out, *whole))), out, box)

        job.split_tiles(shape, task)

    return tiled_kernel(fill, math.prod(shape))


class _Arithmetic(Primitive):
    inputs = (
        Input("a", "The left operand.", NUMBERS, strided=True),
        Input(
            "b", "The right operand; the two broadcast against each other.", NUMBERS, strided=True
        ),
    )
    example = {
        "a": example_tensor("float32", [2, 2], [1, 2, 3, 4]),
        "b": example_tensor("float32", [2], [10, 20]),
    }
    errors: ClassVar[tuple[str, ...]] = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")
    untyped = Untyped.OPERAND
    function: ClassVar[np.ufunc]

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        dtype = float_result(a.dtype) if self.function is np.divide else a.dtype
        return TensorSpec(dtype, broadcast(self.name, a.shape, b.shape))

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        return _each(self.infer(a, b).shape, self._apply)

    def _apply(self, out: Array, a: Array, b: Array) -> int | None:
        self.function(a, b, out=out)
        if is_float(out.dtype):
            return None
        # A result that wrapped is off by the dtype's whole range, which even a float can see.
        drift = np.abs(self.function(a, b, dtype=FLOAT64) - out)
        return first_true(drift > 2.0 ** (8 * out.itemsize - 1))


class Add(_Arithmetic):
    """Add two tensors, element by element.

    Floats follow IEEE 754. An integer result that does not fit is refused.
    """

    name = "add"
    function = np.add


class Subtract(_Arithmetic):
    """Subtract `b` from `a`, element by element.

    Floats follow IEEE 754. An integer result that does not fit is refused.
    """

    name = "subtract"
    function = np.subtract


class Multiply(_Arithmetic):
    """Multiply two tensors, element by element.

    Floats follow IEEE 754. An integer result that does not fit is refused.
    """

    name = "multiply"
    function = np.multiply


class Divide(_Arithmetic):
    """Divide `a` by `b`, element by element.

    Integers give `float64`. IEEE 754 holds, so dividing by zero gives infinity or NaN.
    """

    name = "divide"
    function = np.divide
    untyped = Untyped.FLOAT_OPERAND
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH")


class Cast(Primitive):
    """Convert a tensor to another dtype.

    To an integer dtype, floats truncate toward 0; to a float dtype, values round to the nearest; as
    `bool`, all but 0 are true. A value that does not fit, such as NaN as an integer, is refused.
    So is a cast from a complex dtype to a real one, other than `bool`.
    """

    name = "cast"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": _VALUES, "dtype": "int32"}
    errors = ("NUMERIC_OVERFLOW",)

    dtype: str = Field(description=f"The result's dtype: one of {list_dtypes(ALL_DTYPES)}.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        dtype = parse_dtype(self.dtype, "/dtype")
        if is_complex(x.dtype) and dtype in NUMBERS:
            detail = (
                f"A cast from {x.dtype.name} to {dtype.name} would drop the imaginary parts; "
                "take real, imag or abs first."
            )
            raise TensorwireError("UNSUPPORTED_DTYPE", detail, "/dtype")
        return TensorSpec(dtype, x.shape)

    def preferred_dtype(self, suggested: DType) -> DType:
        return parse_dtype(self.dtype, "/dtype")

    def changes_nothing(self, x: TensorSpec) -> bool:
        return self.infer(x) == x

    def lower(self, x: TensorSpec) -> Kernel:
        return _each(x.shape, convert)


class Narrow(Cast):
    """Round floats to a narrower dtype as IEEE 754 does: one that is too large becomes infinite."""

    def lower(self, x: TensorSpec) -> Kernel:
        return _each(x.shape, assign)


class Where(Primitive):
    """Take each element from `a` where `condition` is true, and from `b` where it is not.

    All three broadcast against one another.
    """

    name = "where"
    inputs = (
        Input("condition", "Which to take.", (BOOL,), own_dtype=True, strided=True),
        Input("a", "The elements for true.", strided=True),
        Input("b", "The elements for false.", strided=True),
    )
    example = {
        "condition": example_tensor("bool", [2], [True, False]),
        "a": example_tensor("float32", [2, 2], [1, 2, 3, 4]),
        "b": example_tensor("float32", [2], [10, 20]),
    }
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH")

    def infer(self, condition: TensorSpec, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        shape = broadcast("where", a.shape, b.shape)
        return TensorSpec(
            a.dtype, broadcast("where", shape, condition.shape, names=("the values", "condition"))
        )

    def lower(self, *specs: TensorSpec) -> Kernel:
        def apply(out: Array, condition: Array, a: Array, b: Array) -> None:
            out[...] = np.where(condition, a, b)

        return _each(self.infer(*specs).shape, apply)


class Clip(Primitive):
    """Hold each element within bounds.

    NaN stays NaN. The bounds of an integer tensor must be whole numbers, and `min` may not be above
    `max`.
    """

    name = "clip"
    inputs = (Input("x", "The tensor.", NUMBERS, strided=True),)
    example = {"x": _VALUES, "min": 0, "max": 2}

    min: Number | None = Field(None, description="The lower bound. Left out: none.")
    max: Number | None = Field(None, description="The upper bound. Left out: none.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        self._bounds(x)
        return x

    def preferred_dtype(self, suggested: DType) -> DType:
        return FLOAT64 if is_fraction(self.min) or is_fraction(self.max) else suggested

    def _bounds(self, x: TensorSpec) -> list[tuple[np.ufunc, Array]]:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise invalid_request("min is above max; swap them.", "/min")
        floats = is_float(x.dtype)
        limits: Any = float_info(x.dtype) if floats else np.iinfo(x.dtype)
        bounds: list[tuple[np.ufunc, Array]] = []
        for name, bound, sign, end, function in (
            ("min", self.min, -1, limits.min, np.maximum),
            ("max", self.max, 1, limits.max, np.minimum),
        ):
            if bound is None:
                continue
            if bound != bound:
                raise invalid_request(f"{name} is NaN; give a number, or leave it out.", f"/{name}")
            if floats and 0 < abs(bound) < (least := float(limits.smallest_subnormal)):
                bound = math.copysign(least, bound)
            # A bound beyond the dtype's range still stops infinity, at the last finite value.
            last = float(end) if floats else int(end)
            if sign * bound > sign * last and not (floats and np.isinf(as_float(bound))):
                bound = last
            bounds.append((function, exact_scalar(bound, x.dtype, name)))
        return bounds

    def lower(self, x: TensorSpec) -> Kernel:
        bounds = self._bounds(x)

        def apply(out: Array, x: Array) -> None:
            out[...] = x
            for function, scalar in bounds:
                function(out, scalar, out=out)

        return _each(x.shape, apply)


class Round(Primitive):
    """Round each element to a whole number; halves go to the even one."""

    name = "round"
    inputs = (Input("x", "The tensor.", NUMBERS, strided=True),)
    example = {"x": _VALUES}

    def infer(self, x: TensorSpec) -> TensorSpec:
        return x

    def changes_nothing(self, x: TensorSpec) -> bool:
        return not is_float(x.dtype)

    def lower(self, x: TensorSpec) -> Kernel:
        def apply(out: Array, x: Array) -> None:
            np.rint(x, out=out)

        return _each(x.shape, apply)
