"""Running sums and products."""

import functools
from typing import ClassVar

import numpy as np
from pydantic import Field

from tensorwire.core.dtypes import INT64, UINT64
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.errors import TensorwireError
from tensorwire.graph.op import Input, Kernel, Primitive
from tensorwire.graph.validation import Int
from tensorwire.kernels.statistics import running
from tensorwire.ops.rules import example_tensor, tiled_kernel

_WIDENED = {"b": INT64, "i": INT64, "u": UINT64}


class _Cumulative(Primitive):
    inputs = (Input("x", "The tensor."),)
    example = {"x": example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6]), "axis": 1}
    errors = ("INVALID_AXIS", "NUMERIC_OVERFLOW")
    function: ClassVar[np.ufunc]

    axis: Int | None = Field(
        None, description="The axis to work along; may be negative. Needed from rank 2 on."
    )
    include_initial: bool = Field(
        False, description="Start with the result for no elements, so that the axis is one longer."
    )

    def _axis(self, x: TensorSpec) -> int:
        if self.axis is None and len(x.shape) > 1:
            detail = f"x has rank {len(x.shape)}, so {self.name} needs an axis; add it."
            raise TensorwireError("INVALID_AXIS", detail, "/axis")
        return resolve_axis(self.axis or 0, len(x.shape) or 1)

    def infer(self, x: TensorSpec) -> TensorSpec:
        shape = list(x.shape or (1,))
        shape[self._axis(x)] += self.include_initial
        return TensorSpec(_WIDENED.get(x.dtype.kind, x.dtype), tuple(shape))

    def lower(self, x: TensorSpec) -> Kernel:
        fill = functools.partial(running.run_along, self.function, self._axis(x))
        return tiled_kernel(fill, x.size)


class CumulativeSum(_Cumulative):
    """Add up elements along an axis, and keep every running total.

    Dtypes are as in `sum`: floats accumulate in `float64`, and integers are exact. A total of
    finite values that does not fit is refused.
    """

    name = "cumulative_sum"
    function = np.add


class CumulativeProd(_Cumulative):
    """Multiply elements along an axis, and keep every running product.

    Dtypes and refusals are as in `cumulative_sum`.
    """

    name = "cumulative_prod"
    function = np.multiply
