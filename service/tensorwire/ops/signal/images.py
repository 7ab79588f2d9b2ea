"""Ops for the steps before and after a vision model."""

import functools
from typing import Literal

from tensorwire.core.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    NUMBERS,
    REALS,
    DType,
    is_float,
    parse_dtype,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import operand, quote
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import leading, reshaped
from tensorwire.ops.indexing.picking import Gather
from tensorwire.ops.ordering.sorting import Argsort
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Ints, Number

_IMAGES = (Input("x", "The images, of shape `[..., height, width, channels]`.", REALS),)
_BOXES = Input("boxes", "Two opposite corners of each box, `[n, 4]`.", NUMBERS)


class NearestPositions(Primitive):
    old: int
    new: int

    def infer(self) -> TensorSpec:
        return TensorSpec(INT64, (self.new,))


class LinearResize(Primitive):
    inputs = _IMAGES

    height: int
    width: int

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, (*x.shape[:-3], self.height, self.width, x.shape[-1]))


class Resample(Primitive):
    """Resizes along the height or the width. Integers are rounded, and clipped to their dtype."""

    inputs = _IMAGES

    axis: Literal[-3, -2]
    length: int
    cubic: bool
    antialias: bool
    dtype: str

    def infer(self, x: TensorSpec) -> TensorSpec:
        shape = (*x.shape[: self.axis], self.length, *x.shape[self.axis + 1 :])
        return TensorSpec(parse_dtype(self.dtype), shape)


class ResizeImage(Composite):
    """Resize images, with the channels last.

    Pixels' centres are aligned, as by `half_pixel` in ONNX's `Resize`. The result has the dtype of
    `x`: integers are rounded to the nearest, and clipped. Halfway between two pixels, `nearest`
    takes the earlier.

    With `antialias`, the filters are Pillow's, and `uint8` is within 1 of its result: integers are
    rounded after the width and again after the height. (Pillow 13 takes the height first where that
    shrinks much more, and can then differ by more.) Without it, `cubic` is the filter of OpenCV,
    PyTorch and ONNX, whose coefficient is -0.75 where Pillow's is -0.5.
    """

    name = "resize_image"
    inputs = _IMAGES
    example = {"x": example_tensor("uint8", [2, 2, 1], [0, 100, 100, 200]), "size": [2, 4]}
    errors = ("SHAPE_MISMATCH",)

    size: Ints = parameter("The new height and width.")
    mode: Literal["linear", "nearest", "cubic"] = parameter(
        "Blend the 4 nearest pixels, copy the nearest, or blend 16.", default="linear"
    )
    antialias: bool = parameter(
        "When shrinking, widen the filter so that every pixel counts. Not for `nearest`.",
        default=False,
    )

    def preferred_dtype(self, suggested: DType) -> DType:
        # Whether blends are rounded must not depend on whether the numbers happen to be whole.
        return FLOAT64 if self.mode != "nearest" and suggested != BOOL else suggested

    def trace(self, tracer: Tracer, x: Value) -> Value:
        if len(self.size) != 2 or min(self.size) < 1:
            detail = (
                f"size must be a height and a width, each 1 or more, not {quote(list(self.size))}."
            )
            raise invalid_request(detail, "/size")
        if len(x.shape) < 3 or 0 in x.shape[-3:-1]:
            detail = (
                f"resize_image needs {operand('x')} of shape [..., height, width, channels], with "
                f"a pixel or more, not {list(x.shape)}. Give a grey image a last axis of length 1."
            )
            raise shape_mismatch(detail, "/x", got=x.shape)
        if self.antialias and self.mode == "nearest":
            raise invalid_request("antialias needs the mode 'linear' or 'cubic'.", "/antialias")
        if self.antialias or self.mode == "cubic":
            return self._filtered(tracer, x)
        if self.mode == "linear":
            return tracer.apply(LinearResize(height=self.size[0], width=self.size[1]), x)
        steps = list(zip((-3, -2), self.size, strict=True))
        # Columns cost more than rows, so they are picked where there are fewer rows.
        for axis, new in steps if self.size[0] <= x.shape[-3] else reversed(steps):
            positions = tracer.apply(NearestPositions(old=x.shape[axis], new=new))
            x = tracer.apply(Gather(axis=axis), x, positions)
        return x

    def _filtered(self, tracer: Tracer, x: Value) -> Value:
        along = functools.partial(Resample, cubic=self.mode == "cubic", antialias=self.antialias)
        between = x.dtype if self.antialias or is_float(x.dtype) else FLOAT64
        rows = tracer.apply(along(axis=-2, length=self.size[1], dtype=between.name), x)
        return tracer.apply(along(axis=-3, length=self.size[0], dtype=x.dtype.name), rows)


class Survivors(Primitive):
    inputs = (_BOXES,)
    outputs = ("ranks", "count")

    threshold: float

    def infer(self, boxes: TensorSpec) -> tuple[TensorSpec, ...]:
        return TensorSpec(INT64, boxes.shape[:1]), TensorSpec(INT64, ())


class NonMaxSuppression(Composite):
    """Drop each box that overlaps too much with a better one that is kept.

    The result is the `int64` positions of the kept boxes, best first. A box is `[x1, y1, x2, y2]`
    or `[y1, x1, y2, x2]`, with either corner first. Equal scores keep their order, and a NaN score
    is the worst.
    """

    name = "non_max_suppression"
    inputs = (_BOXES, Input("scores", "How good each box is, `[n]`.", NUMBERS, own_dtype=True))
    example = {
        "boxes": example_tensor("float32", [3, 4], [0, 0, 10, 10, 1, 1, 10, 10, 20, 20, 30, 30]),
        "scores": example_tensor("float32", [3], [0.5, 0.75, 0.25]),
        "iou_threshold": 0.5,
    }
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT")

    iou_threshold: Number = parameter(
        "The most that two kept boxes share, as intersection over union, from 0 to 1."
    )

    def trace(self, tracer: Tracer, boxes: Value, scores: Value) -> Value:
        if not 0 <= self.iou_threshold <= 1:
            detail = f"iou_threshold must be from 0 to 1, not {quote(self.iou_threshold)}."
            raise invalid_request(detail, "/iou_threshold")
        # JSON writes no boxes as `[]`.
        if boxes.shape == (0,):
            boxes = reshaped(tracer, boxes, 0, 4)
        if len(scores.shape) != 1 or boxes.shape != (*scores.shape, 4):
            detail = (
                "non_max_suppression needs boxes of shape [n, 4] and scores of shape [n], but they "
                f"have {list(boxes.shape)} and {list(scores.shape)}."
            )
            raise shape_mismatch(detail, "/boxes", got=boxes.shape)
        order = tracer.apply(Argsort(descending=True), scores)
        survivors = Survivors(threshold=float(self.iou_threshold))
        ranks, count = tracer.apply_all(survivors, tracer.apply(Gather(), boxes, order))
        kept = leading(tracer, ranks, tracer.length(count, scores.spec.size))
        return tracer.apply(Gather(), order, kept)
