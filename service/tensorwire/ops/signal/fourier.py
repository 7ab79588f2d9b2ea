"""Discrete Fourier transforms."""

from typing import Annotated, ClassVar

from pydantic import Field

from tensorwire.core.dtypes import ALL_DTYPES, REALS, complex_dtype, is_float, real_dtype
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axes, resolve_axis
from tensorwire.cpu.kernels.fourier import Function, Norm, Pass, Transform
from tensorwire.cpu.kernels.pocketfft import TO_REAL
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ops.rules import example_tensor, shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, IntList

_REAL_INPUT = (Input("x", "The real tensor.", REALS, strided=True),)
_Norm = Annotated[
    Norm,
    Field(
        description="Which direction is divided by the length; `ortho` divides both by its root."
    ),
]


class _Fourier(Primitive):
    # Along the last of the axes.
    function: ClassVar[Function]
    inputs = (Input("x", "The tensor.", ALL_DTYPES, strided=True),)
    example = {"x": example_tensor("float32", [2, 4], [1, 2, 3, 4, 0, 1, 0, -1])}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")

    def transform(self, shape: Shape) -> Transform:
        raise NotImplementedError

    def _pass(self, function: Function, shape: Shape, axis: int, length: int | None) -> Pass:
        if length is None:
            length = 2 * (shape[axis] - 1) if function in TO_REAL else shape[axis]
        if length < 1:
            detail = (
                f"{self.name}: axis {axis} of {operand('x')} has {shape[axis]} elements, which "
                "leaves nothing to transform; give the length."
            )
            raise shape_mismatch(detail, "/x", axis=axis, got=shape[axis])
        return Pass(function, axis, length)

    def infer(self, x: TensorSpec) -> TensorSpec:
        transform, dtype = self.transform(x.shape), complex_dtype(x.dtype)
        if self.function in TO_REAL:
            stays_real = is_float(x.dtype) and len(transform.passes) == 1
            dtype = x.dtype if stays_real else real_dtype(dtype)
        return TensorSpec(dtype, transform.result_shape(x.shape))

    def lower(self, x: TensorSpec) -> Kernel:
        transform = self.transform(x.shape)
        counts = transform.line_counts(x.shape)
        works = [step.line_work for step in transform.passes]
        return Kernel(
            transform.fill,
            scratch_bytes=transform.scratch_bytes(x.shape, x.dtype),
            task_bytes=transform.task_bytes(x.shape),
            tasks=max(counts),
            work=sum(count * work for count, work in zip(counts, works, strict=True)),
        )


class _AlongAxis(_Fourier):
    n: Int | None = Field(
        None, description="The signal's length; `x` is cut, or padded with zeros, to suit it."
    )
    axis: Int = Field(-1, description="The axis to transform; may be negative.")
    norm: _Norm = "backward"

    def transform(self, shape: Shape) -> Transform:
        if self.n is not None and self.n < 1:
            raise invalid_request(f"n must be 1 or more, not {self.n}.", "/n")
        axis = resolve_axis(self.axis, len(shape))
        return Transform((self._pass(self.function, shape, axis, self.n),), self.norm)


class _AlongAxes(_Fourier):
    s: IntList | None = Field(
        None, description="The signal's length along each of `axes`; -1 is that of `x`."
    )
    axes: IntList | None = Field(
        None, description="The axes to transform. By default all, or as many last ones as `s` has."
    )
    norm: _Norm = "backward"

    def _lengths(self, shape: Shape) -> dict[int, int | None]:
        given = (
            range(-len(shape if self.s is None else self.s), 0) if self.axes is None else self.axes
        )
        axes = resolve_axes(given, len(shape), "/s" if self.axes is None else "/axes")
        if not axes:
            detail = f"{self.name} needs an axis to transform, and has none."
            raise TensorwireError("INVALID_AXIS", detail, "/axes" if shape else "/x")
        if self.s is None:
            return dict.fromkeys(axes)
        if len(self.s) != len(axes):
            detail = f"s has {len(self.s)} lengths for {len(axes)} axes; give one for each."
            raise invalid_request(detail, "/s")
        if any(length < 1 and length != -1 for length in self.s):
            raise invalid_request(f"s is {self.s}, but each must be 1 or more, or -1.", "/s")
        return {axis: shape[axis] if n == -1 else n for axis, n in zip(axes, self.s, strict=True)}

    def transform(self, shape: Shape) -> Transform:
        *others, last = self._lengths(shape).items()
        between: Function = "ifft" if self.function.startswith("i") else "fft"
        passes = [self._pass(between, shape, *each) for each in others]
        passes.append(self._pass(self.function, shape, *last))
        return Transform(tuple(passes if self.function in TO_REAL else passes[::-1]), self.norm)


class Fft(_AlongAxis):
    """Take the discrete Fourier transform along an axis.

    Floats of up to 32 bits give `complex64`, and `float64` and integers give `complex128`. NaN and
    infinity spread through their own transform. Any other result that does not fit is refused.
    """

    name = function = "fft"


class Ifft(_AlongAxis):
    """Take the inverse of `fft` along an axis."""

    name = function = "ifft"


class Rfft(_AlongAxis):
    """Take the `fft` of a real signal, and keep the first `n // 2 + 1` terms."""

    name = function = "rfft"
    inputs = _REAL_INPUT


class Irfft(_AlongAxis):
    """Take the inverse of `rfft`, which is real.

    For `m` terms, `n` is `2 * (m - 1)` by default, so give it for a signal of odd length.
    """

    name = function = "irfft"


class Hfft(_AlongAxis):
    """Take the `fft`, which is real, of a Hermitian signal that is given by its first half.

    For `m` terms, `n` is `2 * (m - 1)` by default.
    """

    name = function = "hfft"


class Ihfft(_AlongAxis):
    """Take the inverse of `hfft`: the first `n // 2 + 1` terms of a real signal's `ifft`."""

    name = function = "ihfft"
    inputs = _REAL_INPUT


class Fftn(_AlongAxes):
    """Take the `fft` along several axes."""

    name, function = "fftn", "fft"


class Ifftn(_AlongAxes):
    """Take the `ifft` along several axes."""

    name, function = "ifftn", "ifft"


class Rfftn(_AlongAxes):
    """Take the `rfft` along the last of `axes`, and the `fft` along the others."""

    name, function = "rfftn", "rfft"
    inputs = _REAL_INPUT


class Irfftn(_AlongAxes):
    """Take the inverse of `rfftn`. Give `s` if the signal's last axis has an odd length."""

    name, function = "irfftn", "irfft"
