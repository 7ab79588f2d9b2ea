"""Ops that put other values in the place of some elements."""

import math
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import (
    BOOL,
    FLOAT64,
    NUMBERS,
    WITH_TEXT,
    DType,
    float_info,
    is_float,
    real_dtype,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Fusable, Input, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.scalars import as_float, exact_scalar, is_fraction
from tensorwire.ops.shape_rules import broadcast
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Number


class Where(Fusable):
    """Take each element from `a` where `condition` is true, and from `b` where it is not.

    All three broadcast against one another.
    """

    name = "where"
    inputs = (
        Input("condition", "Which to take.", (BOOL,), own_dtype=True, strided=True),
        Input("a", "The elements for true.", WITH_TEXT, strided=True),
        Input("b", "The elements for false.", WITH_TEXT, strided=True),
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


class Clip(Fusable):
    """Hold each element within bounds.

    NaN stays NaN. The bounds of an integer tensor must be whole numbers, and `min` may not be above
    `max`.
    """

    name = "clip"
    inputs = (Input("x", "The tensor.", NUMBERS, strided=True),)
    example = {"x": example_tensor("float32", [4], [-1.5, 0.5, 1.5, 2.7]), "min": 0, "max": 2}

    min: Number | None = parameter("The lower bound. Left out: none.", default=None)
    max: Number | None = parameter("The upper bound. Left out: none.", default=None)

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.bounds(x)
        return x

    def preferred_dtype(self, suggested: DType) -> DType:
        return FLOAT64 if is_fraction(self.min) or is_fraction(self.max) else suggested

    def bounds(self, x: TensorSpec) -> list[tuple[str, Array]]:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise invalid_request("min is above max; swap them.", "/min")
        floats = is_float(x.dtype)
        limits: Any = float_info(x.dtype) if floats else np.iinfo(x.dtype)
        found: list[tuple[str, Array]] = []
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
            found.append((operation, exact_scalar(bound, x.dtype, name)))
        return found


class NanToNum(Fusable):
    """Replace NaN and the infinities with numbers.

    The dtype must be able to hold each number. The two parts of a complex element are replaced
    apart, and integers and `bool` are left as they are.
    """

    name = "nan_to_num"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": example_tensor("float32", [3], [1, "NaN", "Infinity"]), "posinf": 100}

    nan: Number = parameter("In place of NaN.", default=0)
    posinf: Number | None = parameter(
        "In place of infinity. Left out: the dtype's greatest number.", default=None
    )
    neginf: Number | None = parameter(
        "In place of minus infinity. Left out: the dtype's least number.", default=None
    )

    def changes_nothing(self, x: TensorSpec) -> bool:
        return not is_float(real_dtype(x.dtype))

    def replacements(self, x: TensorSpec) -> list[Array]:
        dtype = real_dtype(x.dtype)
        top = float(float_info(dtype).max)
        return [
            exact_scalar(self.nan, dtype, "nan"),
            exact_scalar(top if self.posinf is None else self.posinf, dtype, "posinf"),
            exact_scalar(-top if self.neginf is None else self.neginf, dtype, "neginf"),
        ]

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.replacements(x)
        return x
