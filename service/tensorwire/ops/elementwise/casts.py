"""Ops that convert a tensor to another dtype."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import convert
from tensorwire.core.dtypes import (
    ALL_DTYPES,
    NUMBERS,
    DType,
    is_complex,
    is_float,
    list_dtypes,
    parse_number_dtype,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Fusable, Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter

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

    dtype: str = parameter(f"The result's dtype: one of {list_dtypes(ALL_DTYPES)}.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        dtype = parse_number_dtype(self.dtype, "/dtype")
        if is_complex(x.dtype) and dtype in NUMBERS:
            detail = (
                f"A cast from {x.dtype.name} to {dtype.name} would drop the imaginary parts; "
                "take real, imag or abs first."
            )
            raise TensorwireError("UNSUPPORTED_DTYPE", detail, "/dtype")
        return TensorSpec(dtype, x.shape)

    def preferred_dtype(self, suggested: DType) -> DType:
        return parse_number_dtype(self.dtype, "/dtype")

    def changes_nothing(self, x: TensorSpec) -> bool:
        return self.infer(x) == x


class Narrow(Cast):
    """Round floats to a narrower dtype as IEEE 754 does: one that is too large becomes infinite."""


class NarrowNumber(Primitive):
    """Converts a number that a program computed, which its plan assumed to fit."""

    inputs = (Input("x", "The number."),)

    dtype: str

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(np.dtype(self.dtype), ())


def fill_intact(taken: Array, given: Array) -> bool:
    """Converts. True if integers stayed exact and floats became neither 0 nor infinite."""
    overflows = convert(taken, given) is not None
    rounds = is_float(taken.dtype) or is_complex(taken.dtype)
    lost = (taken == 0) & (given != 0) if rounds else taken != given
    return not (overflows or lost.any())
