"""The elementwise ops that are more than a row of `elementwise_table.py`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array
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
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.kernels.elementwise import complex_numbers
from tensorwire.cpu.kernels.elementwise.casts import cast, round_to, widen
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Input, Kernel
from tensorwire.ops.chains import Fusable
from tensorwire.ops.rules import broadcast, example_tensor, tiled_kernel
from tensorwire.ops.scalars import as_float, exact_scalar, is_fraction
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Number

_VALUES = example_tensor("float32", [4], [-1.5, 0.5, 1.5, 2.7])


class Cast(Fusable):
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

    def record(self, specs: Sequence[TensorSpec], x: Elements) -> Elements:
        return cast(widen(x, specs[0].dtype), self.infer(*specs).dtype)

    def lower_apart(self, x: TensorSpec) -> Kernel:
        return tiled_kernel(complex_numbers.fill_converted, x.size)


class Narrow(Cast):
    """Round floats to a narrower dtype as IEEE 754 does: one that is too large becomes infinite."""

    def record(self, specs: Sequence[TensorSpec], x: Elements) -> Elements:
        return round_to(widen(x, specs[0].dtype), self.infer(*specs).dtype)

    def lower_apart(self, x: TensorSpec) -> Kernel:
        return tiled_kernel(complex_numbers.fill_rounded, x.size)


class Where(Fusable):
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
        # Three shapes broadcast if each pair does.
        for name, values in (("a", a), ("b", b)):
            broadcast("where", values.shape, condition.shape, names=(name, "condition"))
        return TensorSpec(a.dtype, broadcast("where", shape, condition.shape))

    def record(
        self, specs: Sequence[TensorSpec], condition: Elements, a: Elements, b: Elements
    ) -> Elements:
        return where(condition, a, b)

    def lower_apart(self, *specs: TensorSpec) -> Kernel:
        return tiled_kernel(complex_numbers.fill_chosen, self.infer(*specs).size)


class Clip(Fusable):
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

    def _bounds(self, x: TensorSpec) -> list[tuple[str, Array]]:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise invalid_request("min is above max; swap them.", "/min")
        floats = is_float(x.dtype)
        limits: Any = float_info(x.dtype) if floats else np.iinfo(x.dtype)
        bounds: list[tuple[str, Array]] = []
        for name, bound, sign, end, operation in (
            ("min", self.min, -1, limits.min, "maximum"),
            ("max", self.max, 1, limits.max, "minimum"),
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
            bounds.append((operation, exact_scalar(bound, x.dtype, name)))
        return bounds

    def record(self, specs: Sequence[TensorSpec], x: Elements) -> Elements:
        dtype = specs[0].dtype
        x = widen(x, dtype)
        for operation, bound in self._bounds(specs[0]):
            number = float(bound) if is_float(dtype) else int(bound)
            x = x.like(number).apply(operation, x)
        return round_to(x, dtype) if is_float(dtype) else x
