"""Ops on each element, or each pair of elements, by itself."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import convert, first_true
from tensorwire.core.dtypes import (
    ALL_DTYPES,
    FLOAT64,
    NUMBERS,
    DType,
    float_info,
    is_float,
    list_dtypes,
    parse_dtype,
)
from tensorwire.core.job import Job
from tensorwire.core.shapes import Box, Shape
from tensorwire.graph.fields import invalid_request
from tensorwire.graph.validation import Number
from tensorwire.ops.base import (
    Input,
    Op,
    Operand,
    Plan,
    broadcast,
    example_tensor,
    float_result,
    refuse_overflow,
    tiled_plan,
)
from tensorwire.ops.scalars import as_float, exact_scalar

_VALUES = example_tensor("float32", [4], [-1.5, 0.5, 1.5, 2.7])


def _plan_each(dtype: DType, shape: Shape, apply: Callable[..., int | None]) -> Plan:
    """`apply(out, *inputs)` gets matching tiles, and returns the first position that overflows."""

    def fill(job: Job, out: Array, *inputs: Array) -> None:
        whole = [np.broadcast_to(array, shape) for array in inputs]

        def task(box: Box) -> None:
            refuse_overflow(apply(*(window(array, box) for array in (out, *whole))), out, box)

        job.split_tiles(shape, task)

    return tiled_plan(dtype, shape, fill)


class _Arithmetic(Op):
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
    function: ClassVar[np.ufunc]

    def plan(self, a: Operand, b: Operand) -> Plan:
        dtype = float_result(a.dtype) if self.function is np.divide else a.dtype
        return _plan_each(dtype, broadcast(self.name, a.shape, b.shape), self._apply)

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
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH")


class Cast(Op):
    """Convert a tensor to another dtype.

    To an integer dtype, floats truncate toward 0; to a float dtype, values round to the nearest; as
    `bool`, all but 0 are true. A value that does not fit, such as NaN as an integer, is refused.
    """

    name = "cast"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": _VALUES, "dtype": "int32"}
    errors = ("NUMERIC_OVERFLOW",)

    dtype: str = Field(description=f"The result's dtype: one of {list_dtypes(ALL_DTYPES)}.")

    def plan(self, x: Operand) -> Plan:
        dtype = parse_dtype(self.dtype, "/dtype")
        if dtype == x.dtype:
            return Plan(dtype, x.shape, view=lambda x: x, view_is_contiguous=x.contiguous)
        return _plan_each(dtype, x.shape, convert)


class Clip(Op):
    """Hold each element within bounds.

    NaN stays NaN. The bounds of an integer tensor must be whole numbers, and `min` may not be above
    `max`.
    """

    name = "clip"
    inputs = (Input("x", "The tensor.", NUMBERS, strided=True),)
    example = {"x": _VALUES, "min": 0, "max": 2}

    min: Number | None = Field(None, description="The lower bound. Left out: none.")
    max: Number | None = Field(None, description="The upper bound. Left out: none.")

    def plan(self, x: Operand) -> Plan:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise invalid_request("min is above max; swap them.", "/min")
        floats = is_float(x.dtype)
        limits = float_info(x.dtype) if floats else np.iinfo(x.dtype)
        bounds: list[tuple[np.ufunc, Array]] = []
        for name, bound, sign, end, function in (
            ("min", self.min, -1, limits.min, np.maximum),
            ("max", self.max, 1, limits.max, np.minimum),
        ):
            if bound is None:
                continue
            # A bound beyond the dtype's range still stops infinity, at the last finite value.
            last = float(end) if floats else int(end)
            if sign * bound > sign * last and not (floats and np.isinf(as_float(bound))):
                bound = last
            bounds.append((function, exact_scalar(bound, x.dtype, name)))

        def apply(out: Array, x: Array) -> None:
            out[...] = x
            for function, scalar in bounds:
                function(out, scalar, out=out)

        return _plan_each(x.dtype, x.shape, apply)


class Round(Op):
    """Round each element to a whole number; halves go to the even one."""

    name = "round"
    inputs = (Input("x", "The tensor.", NUMBERS, strided=True),)
    example = {"x": _VALUES}

    def plan(self, x: Operand) -> Plan:
        if not is_float(x.dtype):
            return Plan(x.dtype, x.shape, view=lambda x: x, view_is_contiguous=x.contiguous)

        def apply(out: Array, x: Array) -> None:
            np.rint(x, out=out)

        return _plan_each(x.dtype, x.shape, apply)
