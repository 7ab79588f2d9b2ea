"""Ops that surround a tensor with copies of itself, or with a constant."""

import itertools
from collections.abc import Sequence
from typing import Literal

from tensorwire.core.dtypes import FLOAT64, WITH_TEXT, DType
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.scalars import check_at_least, exact_scalar, is_fraction
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Ints, Number

_MATRIX = example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6])


def _refuse_negative(name: str, values: Sequence[int]) -> None:
    for position, value in enumerate(values):
        check_at_least(0, value, f"/{name}/{position}")


class Tile(Primitive):
    """Repeat a whole tensor along each axis.

    As in NumPy, the shorter of `repeats` and the shape of `x` is filled up with leading ones.
    """

    name = "tile"
    inputs = (Input("x", "The tensor.", WITH_TEXT),)
    example = {"x": _MATRIX, "repeats": [2, 1]}

    repeats: Ints = parameter("The number of copies along each axis.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        _refuse_negative("repeats", self.repeats)
        return TensorSpec(x.dtype, tuple(count * length for count, length in self.pairs(x)))

    def pairs(self, x: TensorSpec) -> list[tuple[int, int]]:
        pairs = itertools.zip_longest(reversed(self.repeats), reversed(x.shape), fillvalue=1)
        return list(pairs)[::-1]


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

    before: Ints = parameter("The padding at the start of each axis.")
    after: Ints = parameter("The padding at the end of each axis.")
    value: Number = parameter("The constant, which the dtype must be able to hold.", default=0)
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = parameter(
        "What to pad with. Only `constant` takes a `value`.", default="constant"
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
