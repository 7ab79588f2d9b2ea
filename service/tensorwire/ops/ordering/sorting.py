"""Ops that put elements in order."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from tensorwire.core.axes import AxisMap, own_axes
from tensorwire.core.dtypes import INT64, REALS
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axis
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.request.validation import Int

_AXIS = "The axis to work along; may be negative."
_MATRIX = example_tensor("float32", [2, 3], [1, 5, 3, 6, 4, 6])


def _all_but(axis: int, result: TensorSpec) -> Sequence[AxisMap]:
    along = axis % len(result.shape)
    return [tuple(None if each == along else each for each in own_axes(result.shape))]


class _Ordering(Primitive):
    inputs = (Input("x", "The tensor."),)
    example = {"x": _MATRIX}
    errors: ClassVar[tuple[str, ...]] = ("INVALID_AXIS",)
    may_fail = False

    axis: Int = parameter(_AXIS, default=-1)
    descending: bool = parameter("Put the largest first.", default=False)

    def axis_rule(self, result: TensorSpec, x: TensorSpec) -> Sequence[AxisMap]:
        return _all_but(self.axis, result)


class Sort(_Ordering):
    """Sort the elements along an axis.

    Equal elements keep their order, and NaN comes last in either direction. Complex numbers are
    ordered by their real parts, and then by their imaginary parts.
    """

    name = "sort"

    def infer(self, x: TensorSpec) -> TensorSpec:
        resolve_axis(self.axis, len(x.shape))
        return x


class Argsort(_Ordering):
    """Find the positions that would sort the elements along an axis.

    The result is `int64`, and the order is that of `sort`.
    """

    name = "argsort"

    def infer(self, x: TensorSpec) -> TensorSpec:
        resolve_axis(self.axis, len(x.shape))
        return TensorSpec(INT64, x.shape)


class TopK(Primitive):
    """Take the `k` largest or smallest elements along an axis, best first, and their positions.

    Equal elements keep their order, and NaN comes last in either mode.
    """

    name = "top_k"
    inputs = (Input("x", "The tensor.", REALS),)
    outputs = ("values", "indices")
    example = {"x": _MATRIX, "k": 2}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH")
    may_fail = False

    k: Int = parameter("How many to take, from 0 to the length of the axis.")
    axis: Int = parameter(_AXIS, default=-1)
    mode: Literal["largest", "smallest"] = parameter("Which end to take.", default="largest")

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        axis = resolve_axis(self.axis, len(x.shape))
        if not 0 <= self.k <= x.shape[axis]:
            detail = f"k is {self.k}, but must be from 0 to {x.shape[axis]}, axis {axis}'s length."
            raise shape_mismatch(detail, "/k", axis=axis, expected=x.shape[axis], got=self.k)
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        return TensorSpec(x.dtype, shape), TensorSpec(INT64, shape)

    def axis_rule(self, result: TensorSpec, x: TensorSpec) -> Sequence[AxisMap]:
        return _all_but(self.axis, result)

    def streamed_axes(self, x: TensorSpec) -> Shape:
        return (self.axis % len(x.shape),) if x.size and 0 < self.k < x.shape[self.axis] else ()
