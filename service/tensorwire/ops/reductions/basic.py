"""The kinds of op that reduce along axes, or scale by such a reduction."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType, is_complex, real_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axis
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.elementwise.casts import widen
from tensorwire.cpu.kernels.reduce import complex_numbers, formulas, limbs
from tensorwire.cpu.kernels.reduce.complex_numbers import ComplexFormula, Formula
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Kernel
from tensorwire.ops.chains import ChainBuilder, Fusable, own_axes, result_axes
from tensorwire.ops.rules import axes_or_all, shape_mismatch, tiled_kernel
from tensorwire.ops.scalars import as_float
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, IntList, Number

_KEEPDIMS = "Keep each reduced axis, with length 1."
_AXIS = "The axis to work along; may be negative."


class Row(NamedTuple):
    manual: str
    dtypes: tuple[DType, ...]
    result_dtype: Callable[[DType], DType]
    formula: Formula
    on_complex: ComplexFormula | None = None
    # The result over no elements; None if there is none.
    of_nothing: float | None = None
    errors: tuple[str, ...] = ()
    # It adds up integers exactly, which limits their number.
    adds: bool = False


class Reducing(Fusable):
    row: ClassVar[Row]

    def axes_of(self, x: TensorSpec) -> Shape:
        raise NotImplementedError

    def shape_of(self, x: TensorSpec) -> Shape:
        raise NotImplementedError

    def infer(self, x: TensorSpec) -> TensorSpec:
        dtype, shape = self.row.result_dtype(x.dtype), self.shape_of(x)
        integers = x.dtype.kind in "biu"
        if self.row.adds and integers and x.size and self._request(x).terms >= limbs.MAX_TERMS:
            detail = f"An integer sum takes fewer than {limbs.MAX_TERMS} terms; split the request."
            raise TensorwireError("LIMIT_EXCEEDED", detail, "/x")
        return TensorSpec(dtype, shape)

    def reduced_axes(self, specs: Sequence[TensorSpec]) -> Shape:
        return tuple(sorted(self.axes_of(specs[0])))

    def _request(self, x: TensorSpec) -> formulas.Request:
        terms = math.prod(x.shape[axis] for axis in self.axes_of(x))
        return formulas.Request(real_dtype(self.row.result_dtype(x.dtype)), terms)

    def record(self, specs: Sequence[TensorSpec], x: Elements) -> Elements:
        return self.row.formula(widen(x, specs[0].dtype), self._request(specs[0]))

    def lower_apart(self, x: TensorSpec) -> Kernel:
        if not x.size:
            return Kernel(functools.partial(_fill_with, self.row.of_nothing))
        assert self.row.on_complex
        result, reduced = self.infer(x), self.reduced_axes([x])
        builder, axes = ChainBuilder(x.shape, reduced), result_axes(x.shape, reduced, result.shape)
        real, imaginary = (builder.read(real_dtype(x.dtype), own_axes(x.shape)) for _ in range(2))
        builder.begin_step(result.dtype, axes)
        parts = self.row.on_complex(real, imaginary, self._request(x))
        kernel = builder.finish([(part, axes) for part in parts])
        return kernel._replace(fill=functools.partial(_fill_by_parts, kernel.fill))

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


def _fill_with(value: float | None, job: Job, out: Array, _x: Array) -> None:
    job.copy(out, np.broadcast_to(np.array(value, out.dtype), out.shape))


def _fill_by_parts(fill: Callable[..., None], job: Job, out: Array, x: Array) -> None:
    fill(job, *((out.real, out.imag) if is_complex(out.dtype) else (out,)), x.real, x.imag)


class OverAxes(Reducing):
    axes: IntList | None = Field(
        None, description="The axes to reduce; may be negative. Left out: all. Never empty."
    )
    keepdims: bool = Field(False, description=_KEEPDIMS)

    def axes_of(self, x: TensorSpec) -> Shape:
        return axes_or_all(self.axes, len(x.shape))

    def shape_of(self, x: TensorSpec) -> Shape:
        return self._reduced_shape(x, self.keepdims)


class Multiplying(OverAxes):
    """A complex product cannot be taken part by part."""

    def lower_apart(self, x: TensorSpec) -> Kernel:
        if not x.size:
            return super().lower_apart(x)
        fill = functools.partial(complex_numbers.fill_product, self.reduced_axes([x]))
        return tiled_kernel(fill, 2 * x.size)._replace(scratch_bytes=x.nbytes)


class Spread(OverAxes):
    correction: Number = Field(
        0, description="Taken from the count before dividing: 0 for a population, 1 for a sample."
    )

    def infer(self, x: TensorSpec) -> TensorSpec:
        if isinstance(self.correction, bool) or not math.isfinite(as_float(self.correction)):
            raise invalid_request("correction must be a finite number.", "/correction")
        return super().infer(x)

    def _request(self, x: TensorSpec) -> formulas.Request:
        return super()._request(x)._replace(correction=float(self.correction))


class AlongAxis(Reducing):
    """Its result has the shape of its input."""

    axis: Int = Field(-1, description=_AXIS)

    def axes_of(self, x: TensorSpec) -> Shape:
        return (resolve_axis(self.axis, len(x.shape)),)

    def shape_of(self, x: TensorSpec) -> Shape:
        self.axes_of(x)
        return x.shape


class Locating(AlongAxis):
    keepdims: bool = Field(False, description=_KEEPDIMS)

    def shape_of(self, x: TensorSpec) -> Shape:
        return self._reduced_shape(x, self.keepdims)
