"""Running sums, products and extremes."""

from typing import ClassVar

from tensorwire.core.dtypes import FLOAT16, FLOAT64, REALS
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.promotion.rules import sum_result
from tensorwire.ops.promotion.untyped import in_dtype
from tensorwire.request.validation import Int

_TENSOR = (Input("x", "The tensor."),)


class RunningTotals(Primitive):
    inputs = _TENSOR

    multiplies: bool
    axis: int
    include_initial: bool

    def infer(self, x: TensorSpec) -> TensorSpec:
        shape = list(x.shape or (1,))
        shape[self.axis] += self.include_initial
        return TensorSpec(sum_result(x.dtype), tuple(shape))


class RunningExtremes(Primitive):
    """The largest or smallest element so far. After a NaN it is NaN."""

    inputs = (Input("x", "The tensor.", REALS),)
    may_fail = False

    largest: bool
    axis: int

    def infer(self, x: TensorSpec) -> TensorSpec:
        return x


class _Cumulative(Composite):
    inputs = _TENSOR
    example = {"x": example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6]), "axis": 1}
    errors = ("INVALID_AXIS", "NUMERIC_OVERFLOW")
    multiplies: ClassVar[bool]

    axis: Int | None = parameter(
        "The axis to work along; may be negative. Needed from rank 2 on.", default=None
    )
    include_initial: bool = parameter(
        "Start with the result for no elements, so that the axis is one longer.", default=False
    )

    def trace(self, tracer: Tracer, x: Value) -> Value:
        if self.axis is None and len(x.shape) > 1:
            detail = (
                f"{operand('x')} has rank {len(x.shape)}, so {self.name} needs an axis; add it."
            )
            raise TensorwireError("INVALID_AXIS", detail, "/axis")
        axis = resolve_axis(self.axis or 0, len(x.shape) or 1)
        totals = RunningTotals(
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
