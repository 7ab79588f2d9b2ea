"""Ops that put numbers in place of what is not one."""

import functools

from pydantic import Field

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import float_info, is_float, real_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.replacing import replace_non_finite
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ops.rules import example_tensor, tiled_kernel
from tensorwire.ops.scalars import exact_scalar
from tensorwire.request.validation import Number


class NanToNum(Primitive):
    """Replace NaN and the infinities with numbers.

    The dtype must be able to hold each number. The two parts of a complex element are replaced
    apart, and integers and `bool` are left as they are.
    """

    name = "nan_to_num"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": example_tensor("float32", [3], [1, "NaN", "Infinity"]), "posinf": 100}

    nan: Number = Field(0, description="In place of NaN.")
    posinf: Number | None = Field(
        None, description="In place of infinity. Left out: the dtype's greatest number."
    )
    neginf: Number | None = Field(
        None, description="In place of minus infinity. Left out: the dtype's least number."
    )

    def changes_nothing(self, x: TensorSpec) -> bool:
        return not is_float(real_dtype(x.dtype))

    def _replacements(self, x: TensorSpec) -> list[Array]:
        dtype = real_dtype(x.dtype)
        top = float(float_info(dtype).max)
        return [
            exact_scalar(self.nan, dtype, "nan"),
            exact_scalar(top if self.posinf is None else self.posinf, dtype, "posinf"),
            exact_scalar(-top if self.neginf is None else self.neginf, dtype, "neginf"),
        ]

    def infer(self, x: TensorSpec) -> TensorSpec:
        self._replacements(x)
        return x

    def lower(self, x: TensorSpec) -> Kernel:
        return tiled_kernel(functools.partial(replace_non_finite, self._replacements(x)), x.size)
