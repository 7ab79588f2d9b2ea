"""The segment ops: rows of `x` are grouped by an id each, and every group is reduced."""

import functools
from typing import ClassVar

from pydantic import Field

from tensorwire.core.dtypes import (
    INTEGERS,
    NUMBERS,
    UINT64,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.reduce import limbs
from tensorwire.cpu.kernels.segments import folding, reducing
from tensorwire.cpu.kernels.segments.ids import count_segments
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.rules import (
    example_tensor,
    float_result,
    shape_mismatch,
)
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int

_ROWS = Input("x", "The rows, of shape `[n, ...]`.", NUMBERS)
_IDS = Input("segment_ids", "Each row's segment, `[n]`, in any order.", INTEGERS, own_dtype=True)


class _SegmentCount(Primitive):
    """The largest id plus one."""

    inputs = (_IDS,)

    strict: bool

    def infer(self, ids: TensorSpec) -> TensorSpec:
        return TensorSpec(UINT64, ())

    def lower(self, ids: TensorSpec) -> Kernel:
        fill = functools.partial(count_segments, self.strict)
        return Kernel(fill, scratch_bytes=folding.survey_bytes(ids.size, ids.dtype))


class FoldSegments(Primitive):
    """Any segment op, once the number of segments is known."""

    inputs = (_ROWS, _IDS)

    fold: reducing.Fold
    count: int
    strict: bool

    def infer(self, x: TensorSpec, ids: TensorSpec) -> TensorSpec:
        dtype = float_result(x.dtype) if self.fold == "mean" else x.dtype
        return TensorSpec(dtype, (self.count, *x.shape[1:]))

    def lower(self, x: TensorSpec, ids: TensorSpec, streamed: bool = False) -> Kernel:
        return reducing.choose_kernel(self.fold, self.count, self.strict, x, ids, streamed)


class _SegmentOp(Composite):
    inputs = (_ROWS, _IDS)
    example = {
        "x": example_tensor("float32", [3, 2], [1, 2, 3, 4, 5, 6]),
        "segment_ids": example_tensor("int64", [3], [0, 0, 1]),
    }
    errors: ClassVar[tuple[str, ...]] = ("SHAPE_MISMATCH", "INVALID_SEGMENT_IDS")
    fold: ClassVar[reducing.Fold]

    num_segments: Int | None = Field(
        None, description="The result's length. Left out: the largest id plus one."
    )
    strict: bool = Field(False, description="Demand that each id equals the last or is one more.")

    def trace(self, tracer: Tracer, x: Value, segment_ids: Value) -> Value:
        if not x.shape or segment_ids.shape != x.shape[:1]:
            detail = (
                f"{self.name} needs {operand('x')} of shape [n, ...] and {operand('segment_ids')} "
                f"of shape [n], one id to a row, but they have {list(x.shape)} and "
                f"{list(segment_ids.shape)}."
            )
            pointer = "/segment_ids" if x.shape else "/x"
            raise shape_mismatch(detail, pointer, expected=x.shape[:1], got=segment_ids.shape)
        rows, count = x.shape[0], self.num_segments
        if rows >= limbs.MAX_TERMS:
            detail = f"{self.name} takes fewer than {limbs.MAX_TERMS} rows; split the request."
            raise TensorwireError("LIMIT_EXCEEDED", detail, "/x")
        if count is None:
            needed = tracer.apply(_SegmentCount(strict=self.strict), segment_ids)
            at_hand = tracer.has_data(segment_ids)
            count = int(tracer.read(needed)) if at_hand else tracer.length(needed, rows)
        elif count < 0:
            raise invalid_request("num_segments must be 0 or more.", "/num_segments")
        op = FoldSegments(fold=self.fold, count=count, strict=self.strict)
        return tracer.apply(op, x, segment_ids)


class SegmentSum(_SegmentOp):
    """Add up the rows that share a segment id.

    Ids may be in any order and leave gaps; an empty segment is 0. The result has the dtype of `x`.
    Floats accumulate in `float64`, and NaN and infinity propagate. Integer sums are exact. A sum of
    finite values that does not fit the dtype is refused.
    """

    name = "segment_sum"
    fold = "sum"
    errors = (*_SegmentOp.errors, "NUMERIC_OVERFLOW")


class SegmentMean(_SegmentOp):
    """Average the rows that share a segment id.

    Ids are as in `segment_sum`, and an empty segment is 0. Integers give `float64`.
    """

    name = "segment_mean"
    fold = "mean"


class SegmentMin(_SegmentOp):
    """Take the least of the rows that share a segment id, element by element.

    Ids are as in `segment_sum`, an empty segment is 0, and NaN propagates.
    """

    name = "segment_min"
    fold = "min"


class SegmentMax(_SegmentOp):
    """Take the greatest of the rows that share a segment id, element by element.

    Ids are as in `segment_sum`, an empty segment is 0, and NaN propagates.
    """

    name = "segment_max"
    fold = "max"
