"""The ops that find a tensor's distinct elements, or its distinct slices along an axis."""

import math
from typing import ClassVar

from tensorwire.core.dtypes import BOOL, INT64, INTEGERS
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import reshaped
from tensorwire.ops.indexing.picking import Gather
from tensorwire.ops.ordering.searching import Nonzero, Searchsorted, can_pick, pick
from tensorwire.ops.ordering.sorting import Argsort, Sort
from tensorwire.ops.shapes.views import Transpose
from tensorwire.request.fields import RESULT
from tensorwire.request.validation import Int

# So few distinct integers stay in the cache, where looking each element up beats ordering them all.
_MOST_LOOKED_UP = 1 << 17
_ROWS = (Input("x", "A matrix."),)
_STARTS = Input("starts", "Where each run starts.", own_dtype=True)


class RowOrder(Primitive):
    inputs = _ROWS

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, x.shape[:1])


class RunMarks(Primitive):
    inputs = _ROWS

    equal_nan: bool

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(BOOL, x.shape[:1])


class RunLengths(Primitive):
    inputs = (_STARTS,)

    total: int

    def infer(self, starts: TensorSpec) -> TensorSpec:
        return starts


class RunNumbers(Primitive):
    inputs = (
        Input("marks", "Whether each sorted row starts a run.", own_dtype=True),
        Input("order", "Where each sorted row came from.", own_dtype=True),
        _STARTS,
    )

    def infer(self, marks: TensorSpec, order: TensorSpec, starts: TensorSpec) -> TensorSpec:
        return order


class _Unique(Composite):
    inputs = (Input("x", "The tensor."),)
    example = {"x": example_tensor("int64", [2, 3], [5, 1, 5, 2, 1, 5])}
    errors: ClassVar[tuple[str, ...]] = ("INVALID_AXIS",)

    axis: Int | None = parameter(
        "Compare whole slices along this axis: 0 for rows. Left out: elements.", default=None
    )
    equal_nan: bool = parameter(
        "Count all NaN elements as one. Slices that hold NaN stay distinct.", default=False
    )

    def trace(self, tracer: Tracer, x: Value) -> tuple[Value, ...]:
        axis = None if self.axis is None else resolve_axis(self.axis, len(x.shape))
        if axis is None or len(x.shape) == 1:
            found = self._of_elements(tracer, x)
        else:
            found = self._of_slices(tracer, x, axis)
        return tuple(found["values" if name == RESULT else name] for name in self.outputs)

    def _of_elements(self, tracer: Tracer, x: Value) -> dict[str, Value]:
        flat = reshaped(tracer, x, x.spec.size)
        if "inverse_indices" not in self.outputs:
            return self._in_order(tracer, tracer.apply(Sort(), flat), None)
        found = {}
        if "indices" not in self.outputs and x.dtype in INTEGERS and can_pick(flat.spec):
            found = self._in_order(tracer, tracer.apply(Sort(), flat), None)
        if found and found["values"].spec.size <= _MOST_LOOKED_UP:
            return found | {"inverse_indices": tracer.apply(Searchsorted(), found["values"], x)}
        order = tracer.apply(Argsort(), flat)
        found = self._in_order(tracer, tracer.apply(Gather(), flat, order), order)
        return found | {"inverse_indices": reshaped(tracer, found["inverse_indices"], *x.shape)}

    def _in_order(self, tracer: Tracer, ordered: Value, order: Value | None) -> dict[str, Value]:
        rows = reshaped(tracer, ordered, ordered.spec.size, 1)
        if "counts" not in self.outputs and not order and can_pick(ordered.spec):
            marks = tracer.apply(RunMarks(equal_nan=self.equal_nan), rows)
            return {"values": pick(tracer, ordered, marks)}
        found = _describe_runs(tracer, rows, order, self.equal_nan)
        return found | {"values": tracer.apply(Gather(), ordered, found["starts"])}

    def _of_slices(self, tracer: Tracer, x: Value, axis: int) -> dict[str, Value]:
        others = [other for other in range(len(x.shape)) if other != axis]
        moved = tracer.apply(Transpose(perm=[axis, *others]), x)
        rows = reshaped(tracer, moved, x.shape[axis], math.prod(moved.shape[1:]))
        order = tracer.apply(RowOrder(), rows)
        found = _describe_runs(tracer, tracer.apply(Gather(), rows, order), order, False)
        return found | {"values": tracer.apply(Gather(axis=axis), x, found["indices"])}


def _describe_runs(
    tracer: Tracer, rows: Value, order: Value | None, equal_nan: bool
) -> dict[str, Value]:
    """Of sorted rows. Only the results that are used are ever computed."""
    marks = tracer.apply(RunMarks(equal_nan=equal_nan), rows)
    starts = tracer.apply(Nonzero(), marks)
    starts = reshaped(tracer, starts, starts.spec.size)
    found = {"starts": starts, "counts": tracer.apply(RunLengths(total=rows.shape[0]), starts)}
    if order:
        found["indices"] = tracer.apply(Gather(), order, starts)
        found["inverse_indices"] = tracer.apply(RunNumbers(), marks, order, starts)
    return found


class UniqueValues(_Unique):
    """List the distinct elements, in rising order.

    Each NaN is distinct unless `equal_nan` is set, and 0.0 equals -0.0.
    """

    name = "unique_values"


class UniqueCounts(_Unique):
    """List the distinct elements, and how often each occurs.

    `values` is as in `unique_values`, and `counts` is `int64`.
    """

    name = "unique_counts"
    outputs = ("values", "counts")


class UniqueInverse(_Unique):
    """List the distinct elements, and where in that list each element of `x` is.

    `inverse_indices` is `int64`. It has the shape of `x`, or with `axis` the length of that axis.
    """

    name = "unique_inverse"
    outputs = ("values", "inverse_indices")


class UniqueAll(_Unique):
    """List the distinct elements, with their first positions, inverse indices and counts.

    `indices` counts in row-major order, or along `axis`. The rest is as in the other `unique` ops.
    """

    name = "unique_all"
    outputs = ("values", "indices", "inverse_indices", "counts")
