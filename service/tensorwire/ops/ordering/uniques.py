"""The ops that find a tensor's distinct elements, or its distinct slices along an axis."""

import functools
import math
from typing import ClassVar

from pydantic import Field

from tensorwire.core.dtypes import BOOL, INT64
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.cpu.kernels.ordering import runs
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import reshaped
from tensorwire.ops.ordering.searching import Nonzero
from tensorwire.ops.ordering.sorting import Argsort, Sort
from tensorwire.ops.rules import example_tensor, tiled_kernel
from tensorwire.ops.shapes.shaping import Gather
from tensorwire.ops.shapes.views import Transpose
from tensorwire.request.fields import RESULT
from tensorwire.request.validation import Int

_ROWS = (Input("x", "A matrix."),)
_STARTS = Input("starts", "Where each run starts.", own_dtype=True)


class _RowOrder(Primitive):
    inputs = _ROWS

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, x.shape[:1])

    def lower(self, x: TensorSpec) -> Kernel:
        kernel = tiled_kernel(runs.order_rows, x.shape[0])
        return kernel._replace(scratch_bytes=runs.order_bytes(x), work=16 * x.size)


class _RunMarks(Primitive):
    inputs = _ROWS

    equal_nan: bool

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(BOOL, x.shape[:1])

    def lower(self, x: TensorSpec) -> Kernel:
        kernel = tiled_kernel(functools.partial(runs.mark_starts, self.equal_nan), x.size)
        # A task takes at least two whole rows.
        return kernel._replace(task_bytes=max(kernel.task_bytes, 12 * x.shape[1]))


class _RunLengths(Primitive):
    inputs = (_STARTS,)

    total: int

    def infer(self, starts: TensorSpec) -> TensorSpec:
        return starts

    def lower(self, starts: TensorSpec) -> Kernel:
        return Kernel(functools.partial(runs.measure_runs, self.total))


class _RunNumbers(Primitive):
    inputs = (
        Input("marks", "Whether each sorted row starts a run.", own_dtype=True),
        Input("order", "Where each sorted row came from.", own_dtype=True),
        _STARTS,
    )

    def infer(self, marks: TensorSpec, order: TensorSpec, starts: TensorSpec) -> TensorSpec:
        return order

    def lower(self, marks: TensorSpec, order: TensorSpec, starts: TensorSpec) -> Kernel:
        return tiled_kernel(runs.number_runs, order.size)


class _Unique(Composite):
    inputs = (Input("x", "The tensor."),)
    example = {"x": example_tensor("int64", [2, 3], [5, 1, 5, 2, 1, 5])}
    errors: ClassVar[tuple[str, ...]] = ("INVALID_AXIS",)

    axis: Int | None = Field(
        None, description="Compare whole slices along this axis: 0 for rows. Left out: elements."
    )
    equal_nan: bool = Field(
        False, description="Count all NaN elements as one. Slices that hold NaN stay distinct."
    )

    def trace(self, tracer: Tracer, x: Value) -> tuple[Value, ...]:
        axis = None if self.axis is None else resolve_axis(self.axis, len(x.shape))
        if axis is None or len(x.shape) == 1:
            found = self._of_elements(tracer, x)
        else:
            found = self._of_slices(tracer, x, axis)
        return tuple(found["values" if name == RESULT else name] for name in self.outputs)

    def _of_elements(self, tracer: Tracer, x: Value) -> dict[str, Value]:
        flat, order = reshaped(tracer, x, x.spec.size), None
        if "inverse_indices" in self.outputs:
            order = tracer.apply(Argsort(), flat)
        ordered = tracer.apply(Gather(), flat, order) if order else tracer.apply(Sort(), flat)
        rows = reshaped(tracer, ordered, x.spec.size, 1)
        found = _describe_runs(tracer, rows, order, self.equal_nan)
        if order:
            found["inverse_indices"] = reshaped(tracer, found["inverse_indices"], *x.shape)
        return found | {"values": tracer.apply(Gather(), ordered, found["starts"])}

    def _of_slices(self, tracer: Tracer, x: Value, axis: int) -> dict[str, Value]:
        others = [other for other in range(len(x.shape)) if other != axis]
        moved = tracer.apply(Transpose(perm=[axis, *others]), x)
        rows = reshaped(tracer, moved, x.shape[axis], math.prod(moved.shape[1:]))
        order = tracer.apply(_RowOrder(), rows)
        found = _describe_runs(tracer, tracer.apply(Gather(), rows, order), order, False)
        return found | {"values": tracer.apply(Gather(axis=axis), x, found["indices"])}


def _describe_runs(
    tracer: Tracer, rows: Value, order: Value | None, equal_nan: bool
) -> dict[str, Value]:
    """Of sorted rows. Only the results that are used are ever computed."""
    marks = tracer.apply(_RunMarks(equal_nan=equal_nan), rows)
    starts = tracer.apply(Nonzero(), marks)
    starts = reshaped(tracer, starts, starts.spec.size)
    found = {"starts": starts, "counts": tracer.apply(_RunLengths(total=rows.shape[0]), starts)}
    if order:
        found["indices"] = tracer.apply(Gather(), order, starts)
        found["inverse_indices"] = tracer.apply(_RunNumbers(), marks, order, starts)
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
