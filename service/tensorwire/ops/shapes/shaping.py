"""Ops that pick, repeat or surround elements without changing them."""

import functools
import itertools
from typing import Literal

from pydantic import Field

from tensorwire.core.dtypes import FLOAT64, INTEGERS, DType
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axis
from tensorwire.cpu.kernels.copy import borders, gathering
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ops.rules import (
    check_at_least,
    example_tensor,
    shape_mismatch,
    tiled_kernel,
)
from tensorwire.ops.scalars import exact_scalar, is_fraction
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, IntList, Number

_MATRIX = example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6])


def _refuse_negative(name: str, values: list[int]) -> None:
    for position, value in enumerate(values):
        check_at_least(0, value, f"/{name}/{position}")


class Gather(Primitive):
    """Pick positions along an axis, as NumPy's `take` does.

    The axis is replaced by the shape of `indices`. Negative indices count from the end.
    """

    name = "gather"
    inputs = (
        Input("x", "The tensor."),
        Input("indices", "The positions, in any shape.", INTEGERS, own_dtype=True),
    )
    example = {"x": _MATRIX, "indices": example_tensor("int64", [2], [2, 0]), "axis": 1}
    errors = ("INVALID_AXIS", "INDEX_OUT_OF_RANGE")

    axis: Int = Field(0, description="The axis to pick along; may be negative.")

    def infer(self, x: TensorSpec, indices: TensorSpec) -> TensorSpec:
        axis = resolve_axis(self.axis, len(x.shape))
        return TensorSpec(x.dtype, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))

    def lower(self, x: TensorSpec, indices: TensorSpec) -> Kernel:
        axis = self.axis % len(x.shape)
        kernel = tiled_kernel(
            functools.partial(gathering.gather, axis), self.infer(x, indices).size
        )
        return kernel._replace(check_if_empty=functools.partial(gathering.check_indices, axis))


class Tile(Primitive):
    """Repeat a whole tensor along each axis.

    As in NumPy, the shorter of `repeats` and the shape of `x` is filled up with leading ones.
    """

    name = "tile"
    inputs = (Input("x", "The tensor."),)
    example = {"x": _MATRIX, "repeats": [2, 1]}

    repeats: IntList = Field(description="The number of copies along each axis.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        _refuse_negative("repeats", self.repeats)
        return TensorSpec(x.dtype, tuple(count * length for count, length in self._pairs(x)))

    def _pairs(self, x: TensorSpec) -> list[tuple[int, int]]:
        pairs = itertools.zip_longest(reversed(self.repeats), reversed(x.shape), fillvalue=1)
        return list(pairs)[::-1]

    def lower(self, x: TensorSpec) -> Kernel:
        return Kernel(functools.partial(borders.tile, self._pairs(x)))


class Pad(Primitive):
    """Surround a tensor with a constant, or with its own elements.

    The modes are NumPy's. Padded by two on each side, `1 2 3` becomes `1 1 1 2 3 3 3` in `edge`,
    `3 2 1 2 3 2 1` in `reflect`, `2 1 1 2 3 3 2` in `symmetric` and `2 3 1 2 3 1 2` in `wrap`. The
    pattern goes on for as long as the padding does.
    """

    name = "pad"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": _MATRIX, "before": [1, 0], "after": [0, 2]}
    errors = ("SHAPE_MISMATCH",)

    before: IntList = Field(description="The padding at the start of each axis.")
    after: IntList = Field(description="The padding at the end of each axis.")
    value: Number = Field(0, description="The constant, which the dtype must be able to hold.")
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = Field(
        "constant", description="What to pad with. Only `constant` takes a `value`."
    )

    def infer(self, x: TensorSpec) -> TensorSpec:
        for name, widths in (("before", self.before), ("after", self.after)):
            if len(widths) != len(x.shape):
                detail = (
                    f"{name} has {len(widths)} entries, but {operand('x')} has {len(x.shape)} "
                    "axes to pad."
                )
                raise shape_mismatch(detail, f"/{name}", expected=len(x.shape), got=len(widths))
            _refuse_negative(name, widths)
        exact_scalar(self.value, x.dtype, "value")
        shape = tuple(map(sum, zip(self.before, x.shape, self.after, strict=True)))
        if self.mode != "constant":
            self._check_extension(x.shape, shape)
        return TensorSpec(x.dtype, shape)

    def _check_extension(self, given: Shape, padded: Shape) -> None:
        if self.value:
            detail = f"value has no use in mode '{self.mode}'; leave one of them out."
            raise invalid_request(detail, "/value")
        for axis, length in enumerate(given):
            if padded[axis] and not length:
                detail = (
                    f"Axis {axis} of {operand('x')} is empty, so mode '{self.mode}' has nothing "
                    "to repeat."
                )
                raise shape_mismatch(detail, "/x", axis=axis)

    def preferred_dtype(self, suggested: DType) -> DType:
        return FLOAT64 if is_fraction(self.value) or abs(self.value) >= 2**64 else suggested

    def lower(self, x: TensorSpec) -> Kernel:
        if self.mode != "constant":
            return Kernel(functools.partial(borders.extend, self.before, self.mode))
        value = exact_scalar(self.value, x.dtype, "value")
        return Kernel(functools.partial(borders.pad, self.before, value))
