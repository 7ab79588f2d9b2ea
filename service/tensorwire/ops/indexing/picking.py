"""Ops that pick elements by a tensor of positions or of counts."""

import math
from collections.abc import Sequence

from tensorwire.core.axes import AxisMap, own_axes
from tensorwire.core.dtypes import INT64, INTEGERS, WITH_TEXT
from tensorwire.core.shapes import TensorSpec, check_shape, resolve_axis
from tensorwire.errors import TensorwireError, for_ops, operand
from tensorwire.ir.op import Input, Pattern, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import leading, length_from, reshaped
from tensorwire.ops.shape_rules import broadcast, shape_mismatch
from tensorwire.ops.shapes.views import Expand
from tensorwire.request.validation import Int

_MATRIX = example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6])
_REPEATS = Input("repeats", "One count for all, or one a position.", INTEGERS, own_dtype=True)


class Gather(Primitive):
    """Pick positions along an axis, as NumPy's `take` does.

    The axis is replaced by the shape of `indices`. Negative indices count from the end.
    """

    name = "gather"
    inputs = (
        Input("x", "The tensor.", WITH_TEXT),
        Input("indices", "The positions, in any shape.", INTEGERS, own_dtype=True),
    )
    example = {"x": _MATRIX, "indices": example_tensor("int64", [2], [2, 0]), "axis": 1}
    errors = ("INVALID_AXIS", "INDEX_OUT_OF_RANGE")
    pattern = Pattern.GATHER

    axis: Int = parameter("The axis to pick along; may be negative.", default=0)

    def infer(self, x: TensorSpec, indices: TensorSpec) -> TensorSpec:
        axis = resolve_axis(self.axis, len(x.shape))
        return TensorSpec(x.dtype, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))

    def axis_rule(
        self, result: TensorSpec, x: TensorSpec, indices: TensorSpec
    ) -> Sequence[AxisMap]:
        first = self.axis % len(x.shape)
        return (None,) * len(x.shape), own_axes(result.shape)[first : first + len(indices.shape)]


class TakeAlongAxis(Primitive):
    """Pick positions along an axis, with other positions for each row.

    `indices` is what `argsort` or `top_k` gives. It has the rank of `x`, and the two broadcast on
    the other axes. Negative indices count from the end.
    """

    name = "take_along_axis"
    inputs = (
        Input("x", "The tensor.", WITH_TEXT, strided=True),
        Input("indices", "The positions.", INTEGERS, own_dtype=True),
    )
    example = {"x": _MATRIX, "indices": example_tensor("int64", [2, 2], [2, 0, 1, 1])}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH", "INDEX_OUT_OF_RANGE")

    axis: Int = parameter("The axis to pick along; may be negative.", default=-1)

    def infer(self, x: TensorSpec, indices: TensorSpec) -> TensorSpec:
        axis = resolve_axis(self.axis, len(x.shape))
        if len(indices.shape) != len(x.shape):
            detail = (
                f"{operand('indices')} has rank {len(indices.shape)}, but needs the rank of "
                f"{operand('x')}, {len(x.shape)}. To pick the same positions in every row, use "
                f"{for_ops('gather', 'take')}."
            )
            raise shape_mismatch(detail, "/indices", expected=len(x.shape), got=len(indices.shape))
        lines = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        what = "shapes, with the axis of x taken as 1,"
        return TensorSpec(
            x.dtype, broadcast(self.name, lines, indices.shape, what, ("x", "indices"))
        )


class RepeatEnds(Primitive):
    inputs = (_REPEATS,)
    outputs = ("ends", "total")

    def infer(self, repeats: TensorSpec) -> tuple[TensorSpec, ...]:
        return TensorSpec(INT64, repeats.shape), TensorSpec(INT64, ())


class RepeatedPositions(Primitive):
    inputs = (Input("ends", "Where each position's copies end."),)

    total: int

    def infer(self, ends: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, (self.total,))


class Repeat(Composite):
    """Repeat each position along an axis, so that `[1, 2]` twice is `[1, 1, 2, 2]`."""

    name = "repeat"
    inputs = (Input("x", "The tensor.", WITH_TEXT), _REPEATS)
    example = {"x": _MATRIX, "repeats": example_tensor("int64", [3], [2, 0, 1]), "axis": 1}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH")

    axis: Int | None = parameter(
        "The axis; may be negative. Left out: all elements, as one list.", default=None
    )

    def trace(self, tracer: Tracer, x: Value, repeats: Value) -> Value:
        if self.axis is None or not x.shape:
            x = reshaped(tracer, x, x.spec.size)
        axis = resolve_axis(self.axis or 0, len(x.shape))
        length = x.shape[axis]
        if repeats.shape in ((), (1,)):
            return _repeat_evenly(tracer, x, axis, repeats)
        if repeats.shape != (length,):
            detail = (
                f"{operand('repeats')} has the shape {list(repeats.shape)}, but must be one "
                f"count, or a list of {length}: one for each position."
            )
            raise shape_mismatch(detail, "/repeats", expected=[length], got=repeats.shape)
        ends, total = tracer.apply_all(RepeatEnds(), repeats)
        positions = RepeatedPositions(total=length_from(tracer, total, repeats, length))
        return tracer.apply(Gather(axis=axis), x, tracer.apply(positions, ends))


def _repeat_evenly(tracer: Tracer, x: Value, axis: int, repeats: Value) -> Value:
    times = length_from(tracer, reshaped(tracer, repeats), repeats, 1)
    if times < 0:
        detail = f"repeats is {times}; it must be 0 or more."
        raise TensorwireError("INVALID_TENSOR", detail, "/repeats")
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    shape = check_shape((*before, x.shape[axis] * times, *after), "/repeats")
    if not math.prod(shape):
        return reshaped(tracer, leading(tracer, reshaped(tracer, x, x.spec.size), 0), *shape)
    lines = reshaped(tracer, x, math.prod(x.shape[: axis + 1]), 1, math.prod(after))
    return reshaped(tracer, tracer.apply(Expand(shape=[-1, times, -1]), lines), *shape)
