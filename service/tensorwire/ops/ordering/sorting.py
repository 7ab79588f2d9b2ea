"""Ops that put elements in order."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from tensorwire.core.axes import AxisMap, own_axes
from tensorwire.core.dtypes import BOOL, INT64, REALS
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axis
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import length_from
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.request.validation import Int

_AXIS = "The axis to work along; may be negative."
_MATRIX = example_tensor("float32", [2, 3], [1, 5, 3, 6, 4, 6])
_MASK = Input(
    "where",
    "Which positions along the axis may be taken: one vector. Left out: all.",
    (BOOL,),
    own_dtype=True,
    optional=True,
)
_TOP_K_INPUTS = (Input("x", "The tensor.", REALS), _MASK)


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


class Partition(Primitive):
    """Puts the element of one rank in its place, with none greater before it or less after it."""

    inputs = (Input("x", "The tensor."),)
    may_fail = False

    # Both count from the start.
    rank: int
    axis: int
    gives_positions: bool

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, x.shape) if self.gives_positions else x


class TopK(Primitive):
    """With a mask, there must be `k` elements that it picks."""

    inputs = _TOP_K_INPUTS
    outputs = ("values", "indices")
    may_fail = False

    k: int
    axis: int = -1
    mode: str = "largest"

    def infer(self, x: TensorSpec, where: TensorSpec | None = None) -> tuple[TensorSpec, ...]:
        axis = self.axis % len(x.shape)
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        return TensorSpec(x.dtype, shape), TensorSpec(INT64, shape)

    def axis_rule(self, result: TensorSpec, x: TensorSpec, *mask: TensorSpec) -> Sequence[AxisMap]:
        return [*_all_but(self.axis, result), *[(None,) for _ in mask]]

    def streamed_axes(self, x: TensorSpec, where: TensorSpec | None = None) -> Shape:
        shortens = x.size and 0 < self.k < x.shape[self.axis]
        return (self.axis % len(x.shape),) if shortens and where is None else ()


class PickedCount(Primitive):
    """How many elements a mask picks, up to a limit. So nearly all masks share one plan."""

    inputs = (_MASK,)
    may_fail = False

    most: int

    def infer(self, where: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, ())


class ServedTopK(Composite):
    """Take the `k` largest or smallest elements along an axis, best first, and their positions.

    Equal elements keep their order, and NaN comes last in either mode. With `where`, only the
    elements that it picks are taken, so there may be fewer than `k`. Their positions still count
    all of `x`.
    """

    name = "top_k"
    inputs = _TOP_K_INPUTS
    outputs = TopK.outputs
    example = {"x": _MATRIX, "k": 2, "where": example_tensor("bool", [3], [True, False, True])}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH")

    k: Int = parameter("How many to take, from 0 to the length of the axis; with `where`, at most.")
    axis: Int = parameter(_AXIS, default=-1)
    mode: Literal["largest", "smallest"] = parameter("Which end to take.", default="largest")

    def trace(self, tracer: Tracer, x: Value, where: Value | None = None) -> tuple[Value, ...]:
        axis = resolve_axis(self.axis, len(x.shape))
        length = x.shape[axis]
        if self.k < 0 or (self.k > length and where is None):
            detail = f"k is {self.k}, but must be from 0 to {length}, axis {axis}'s length."
            raise shape_mismatch(detail, "/k", axis=axis, expected=length, got=self.k)
        if where is None:
            return tracer.apply_all(TopK(k=self.k, axis=self.axis, mode=self.mode), x)
        if where.shape != (length,):
            detail = (
                f"top_k needs {operand('where')} of shape [{length}], with an element for each "
                f"position of axis {axis}, not of shape {list(where.shape)}."
            )
            raise shape_mismatch(detail, "/where", expected=[length], got=list(where.shape))
        most = min(self.k, length)
        k = length_from(tracer, tracer.apply(PickedCount(most=most), where), where, most)
        return tracer.apply_all(TopK(k=k, axis=self.axis, mode=self.mode), x, where)
