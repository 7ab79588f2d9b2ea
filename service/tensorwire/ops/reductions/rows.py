"""The kinds of op that reduce along axes, or scale by such a reduction."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axis
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Fusable, can_cut
from tensorwire.ir.parameters import parameter
from tensorwire.ops.scalars import as_float
from tensorwire.ops.shape_rules import axes_or_all, shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, Ints, Number

# With fewer terms than this, neither 32-bit half of an exact integer sum can overflow int64.
MAX_TERMS = 2**31

_KEEPDIMS = "Keep each reduced axis, with length 1."
_AXIS = "The axis to work along; may be negative."


class Row(NamedTuple):
    manual: str
    dtypes: tuple[DType, ...]
    gives: Callable[[DType], DType]
    # The result over no elements; None if there is none.
    of_nothing: float | None = None
    errors: tuple[str, ...] = ()
    # It adds up integers exactly, which limits their number.
    adds: bool = False
    fuses_complex: bool = True


class Reducing(Fusable):
    row: ClassVar[Row]

    def axes_of(self, x: TensorSpec) -> Shape:
        raise NotImplementedError

    def shape_of(self, x: TensorSpec) -> Shape:
        raise NotImplementedError

    def infer(self, x: TensorSpec) -> TensorSpec:
        dtype, shape = self.row.gives(x.dtype), self.shape_of(x)
        integers = x.dtype.kind in "biu"
        if self.row.adds and integers and x.size and self.term_count(x) >= MAX_TERMS:
            detail = f"An integer sum takes fewer than {MAX_TERMS} terms; split the request."
            raise TensorwireError("LIMIT_EXCEEDED", detail, "/x")
        return TensorSpec(dtype, shape)

    def term_count(self, x: TensorSpec) -> int:
        """How many elements each result is made from."""
        return math.prod(x.shape[axis] for axis in self.axes_of(x))

    def reduced_axes(self, specs: Sequence[TensorSpec]) -> Shape:
        return tuple(sorted(self.axes_of(specs[0])))

    def streamed_axes(self, x: TensorSpec) -> Shape:
        result = self.infer(x)
        return self.reduced_axes([x]) if result.size < x.size and can_cut([x, result]) else ()

    def _reduced_shape(self, x: TensorSpec, keepdims: bool) -> Shape:
        axes = self.axes_of(x)
        for axis in axes:
            if self.row.of_nothing is None and x.shape[axis] == 0:
                detail = (
                    f"Axis {axis} of {operand('x')}, of shape {list(x.shape)}, is empty, so there "
                    "is no answer."
                )
                raise shape_mismatch(detail, "/x", axis=axis)
        lengths = enumerate(x.shape)
        return tuple(1 if i in axes else n for i, n in lengths if keepdims or i not in axes)


class OverAxes(Reducing):
    axes: Ints | None = parameter(
        "The axes to reduce; may be negative. Left out: all. Never empty.", default=None
    )
    keepdims: bool = parameter(_KEEPDIMS, default=False)

    def axes_of(self, x: TensorSpec) -> Shape:
        return axes_or_all(self.axes, len(x.shape))

    def shape_of(self, x: TensorSpec) -> Shape:
        return self._reduced_shape(x, self.keepdims)


class Spread(OverAxes):
    correction: Number = parameter(
        "Taken from the count before dividing: 0 for a population, 1 for a sample.", default=0
    )

    def infer(self, x: TensorSpec) -> TensorSpec:
        if isinstance(self.correction, bool) or not math.isfinite(as_float(self.correction)):
            raise invalid_request("correction must be a finite number.", "/correction")
        return super().infer(x)


class AlongAxis(Reducing):
    """Its result has the shape of its input."""

    axis: Int = parameter(_AXIS, default=-1)

    def axes_of(self, x: TensorSpec) -> Shape:
        return (resolve_axis(self.axis, len(x.shape)),)

    def shape_of(self, x: TensorSpec) -> Shape:
        self.axes_of(x)
        return x.shape


class Locating(AlongAxis):
    keepdims: bool = parameter(_KEEPDIMS, default=False)

    def shape_of(self, x: TensorSpec) -> Shape:
        return self._reduced_shape(x, self.keepdims)
