"""Ops that put elements in order."""

import functools
from typing import ClassVar, Literal

from pydantic import Field

from tensorwire.core.dtypes import INT64, REALS
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.cpu.kernels.ordering import permutations, selecting, sorting
from tensorwire.cpu.kernels.ordering.rows import along_axis
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ops.rules import example_tensor, shape_mismatch
from tensorwire.request.validation import Int

_AXIS = "The axis to work along; may be negative."
_MATRIX = example_tensor("float32", [2, 3], [1, 5, 3, 6, 4, 6])


class _Ordering(Primitive):
    inputs = (Input("x", "The tensor."),)
    example = {"x": _MATRIX}
    errors: ClassVar[tuple[str, ...]] = ("INVALID_AXIS",)

    axis: Int = Field(-1, description=_AXIS)
    descending: bool = Field(False, description="Put the largest first.")


class Sort(_Ordering):
    """Sort the elements along an axis.

    Equal elements keep their order, and NaN comes last in either direction. Complex numbers are
    ordered by their real parts, and then by their imaginary parts.
    """

    name = "sort"

    def infer(self, x: TensorSpec) -> TensorSpec:
        resolve_axis(self.axis, len(x.shape))
        return x

    def lower(self, x: TensorSpec) -> Kernel:
        fill = functools.partial(sorting.sort, self.descending)
        scratch = sorting.row_bytes(x.dtype, x.shape[self.axis])
        return along_axis(fill, self.axis % len(x.shape), [x], x, scratch)


class Argsort(_Ordering):
    """Find the positions that would sort the elements along an axis.

    The result is `int64`, and the order is that of `sort`.
    """

    name = "argsort"

    def infer(self, x: TensorSpec) -> TensorSpec:
        resolve_axis(self.axis, len(x.shape))
        return TensorSpec(INT64, x.shape)

    def lower(self, x: TensorSpec) -> Kernel:
        fill = functools.partial(permutations.argsort, self.descending)
        scratch = permutations.row_bytes(x.dtype, x.shape[self.axis])
        return along_axis(fill, self.axis % len(x.shape), [self.infer(x)], x, scratch)


class TopK(Primitive):
    """Take the `k` largest or smallest elements along an axis, best first, and their positions.

    Equal elements keep their order, and NaN comes last in either mode.
    """

    name = "top_k"
    inputs = (Input("x", "The tensor.", REALS),)
    outputs = ("values", "indices")
    example = {"x": _MATRIX, "k": 2}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH")

    k: Int = Field(description="How many to take, from 0 to the length of the axis.")
    axis: Int = Field(-1, description=_AXIS)
    mode: Literal["largest", "smallest"] = Field("largest", description="Which end to take.")

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        axis = resolve_axis(self.axis, len(x.shape))
        if not 0 <= self.k <= x.shape[axis]:
            detail = f"k is {self.k}, but must be from 0 to {x.shape[axis]}, axis {axis}'s length."
            raise shape_mismatch(detail, "/k", axis=axis, expected=x.shape[axis], got=self.k)
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        return TensorSpec(x.dtype, shape), TensorSpec(INT64, shape)

    def lower(self, x: TensorSpec) -> Kernel:
        axis = self.axis % len(x.shape)
        return selecting.choose_kernel(self.mode == "largest", axis, self.infer(x), x)
