"""Running sums and products."""

import functools
from typing import ClassVar

import numpy as np
from pydantic import Field

from tensorwire.core.dtypes import FLOAT16, FLOAT64, INT64, UINT64
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.cpu.kernels.statistics import running
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.rules import example_tensor, tiled_kernel
from tensorwire.ops.untyped import in_dtype
from tensorwire.request.validation import Int

_TENSOR = (Input("x", "The tensor."),)
_WIDENED = {"b": INT64, "i": INT64, "u": UINT64}


class _RunningTotals(Primitive):
    inputs = _TENSOR

    multiplies: bool
    axis: int
    include_initial: bool

    def infer(self, x: TensorSpec) -> TensorSpec:
        shape = list(x.shape or (1,))
        shape[self.axis] += self.include_initial
        return TensorSpec(_WIDENED.get(x.dtype.kind, x.dtype), tuple(shape))

    def lower(self, x: TensorSpec) -> Kernel:
        function = np.multiply if self.multiplies else np.add
        return tiled_kernel(functools.partial(running.run_along, function, self.axis), x.size)


class _Cumulative(Composite):
    inputs = _TENSOR
    example = {"x": example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6]), "axis": 1}
    errors = ("INVALID_AXIS", "NUMERIC_OVERFLOW")
    multiplies: ClassVar[bool]

    axis: Int | None = Field(
        None, description="The axis to work along; may be negative. Needed from rank 2 on."
    )
    include_initial: bool = Field(
        False, description="Start with the result for no elements, so that the axis is one longer."
    )

    def trace(self, tracer: Tracer, x: Value) -> Value:
        if self.axis is None and len(x.shape) > 1:
            detail = (
                f"{operand('x')} has rank {len(x.shape)}, so {self.name} needs an axis; add it."
            )
            raise TensorwireError("INVALID_AXIS", detail, "/axis")
        axis = resolve_axis(self.axis or 0, len(x.shape) or 1)
        totals = _RunningTotals(
            multiplies=self.multiplies, axis=axis, include_initial=self.include_initial
        )
        if x.dtype != FLOAT16 or self.multiplies:
            return tracer.apply(totals, x)
        # Our casts of float16 are many times faster than NumPy's, which the kernel would use.
        return in_dtype(tracer, tracer.apply(totals, in_dtype(tracer, x, FLOAT64)), FLOAT16)


class CumulativeSum(_Cumulative):
    """Add up elements along an axis, and keep every running total.

    Dtypes are as in `sum`: floats accumulate in `float64`, and integers are exact. A total of
    finite values that does not fit is refused.
    """

    name = "cumulative_sum"
    multiplies = False


class CumulativeProd(_Cumulative):
    """Multiply elements along an axis, and keep every running product.

    Dtypes and refusals are as in `cumulative_sum`.
    """

    name = "cumulative_prod"
    multiplies = True
