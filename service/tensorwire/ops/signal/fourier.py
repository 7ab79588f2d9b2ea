"""Discrete Fourier transforms."""

from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

from tensorwire.core.dtypes import ALL_DTYPES, REALS, complex_dtype, is_float, real_dtype
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axes, resolve_axis
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, Ints

Norm = Literal["backward", "ortho", "forward"]
Function = Literal["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]

_FROM_REAL, _TO_REAL = ("rfft", "ihfft"), ("irfft", "hfft")
_NORM = "Which direction is divided by the length; `ortho` divides both by its root."
_REAL_INPUT = (Input("x", "The real tensor.", REALS, strided=True),)


class AxisTransform(NamedTuple):
    """One of NumPy's transforms along one axis. `length` is its `n`."""

    function: Function
    axis: int
    length: int


class Fourier(Primitive):
    # Along the last of the axes.
    function: ClassVar[Function]
    inputs = (Input("x", "The tensor.", ALL_DTYPES, strided=True),)
    example = {"x": example_tensor("float32", [2, 4], [1, 2, 3, 4, 0, 1, 0, -1])}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")

    def transforms(self, shape: Shape) -> Sequence[AxisTransform]:
        """In the order in which they run, each along another axis."""
        raise NotImplementedError

    def _along(
        self, function: Function, shape: Shape, axis: int, length: int | None
    ) -> AxisTransform:
        if length is None:
            length = 2 * (shape[axis] - 1) if function in _TO_REAL else shape[axis]
        if length < 1:
            detail = (
                f"{self.name}: axis {axis} of {operand('x')} has {shape[axis]} elements, which "
                "leaves nothing to transform; give the length."
            )
            raise shape_mismatch(detail, "/x", axis=axis, got=shape[axis])
        return AxisTransform(function, axis, length)

    def infer(self, x: TensorSpec) -> TensorSpec:
        transforms, dtype = self.transforms(x.shape), complex_dtype(x.dtype)
        if self.function in _TO_REAL:
            stays_real = is_float(x.dtype) and len(transforms) == 1
            dtype = x.dtype if stays_real else real_dtype(dtype)
        shape = list(x.shape)
        for function, axis, length in transforms:
            shape[axis] = length // 2 + 1 if function in _FROM_REAL else length
        return TensorSpec(dtype, tuple(shape))


class FourierAlongAxis(Fourier):
    n: Int | None = parameter(
        "The signal's length; `x` is cut, or padded with zeros, to suit it.", default=None
    )
    axis: Int = parameter("The axis to transform; may be negative.", default=-1)
    norm: Norm = parameter(_NORM, default="backward")

    def transforms(self, shape: Shape) -> Sequence[AxisTransform]:
        if self.n is not None and self.n < 1:
            raise invalid_request(f"n must be 1 or more, not {self.n}.", "/n")
        axis = resolve_axis(self.axis, len(shape))
        return [self._along(self.function, shape, axis, self.n)]


class FourierAlongAxes(Fourier):
    s: Ints | None = parameter(
        "The signal's length along each of `axes`; -1 is that of `x`.", default=None
    )
    axes: Ints | None = parameter(
        "The axes to transform. By default all, or as many last ones as `s` has.", default=None
    )
    norm: Norm = parameter(_NORM, default="backward")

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
            raise invalid_request(f"s is {list(self.s)}, but each must be 1 or more, or -1.", "/s")
        return {axis: shape[axis] if n == -1 else n for axis, n in zip(axes, self.s, strict=True)}

    def transforms(self, shape: Shape) -> Sequence[AxisTransform]:
        *others, last = self._lengths(shape).items()
        between: Function = "ifft" if self.function.startswith("i") else "fft"
        passes = [self._along(between, shape, *each) for each in others]
        passes.append(self._along(self.function, shape, *last))
        return passes if self.function in _TO_REAL else passes[::-1]


class Fft(FourierAlongAxis):
    """Take the discrete Fourier transform along an axis.

    Floats of up to 32 bits give `complex64`, and `float64` and integers give `complex128`. NaN and
    infinity spread through their own transform. Any other result that does not fit is refused.
    """

    name = function = "fft"


class Ifft(FourierAlongAxis):
    """Take the inverse of `fft` along an axis."""

    name = function = "ifft"


class Rfft(FourierAlongAxis):
    """Take the `fft` of a real signal, and keep the first `n // 2 + 1` terms."""

    name = function = "rfft"
    inputs = _REAL_INPUT


class Irfft(FourierAlongAxis):
    """Take the inverse of `rfft`, which is real.

    For `m` terms, `n` is `2 * (m - 1)` by default, so give it for a signal of odd length.
    """

    name = function = "irfft"


class Hfft(FourierAlongAxis):
    """Take the `fft`, which is real, of a Hermitian signal that is given by its first half.

    For `m` terms, `n` is `2 * (m - 1)` by default.
    """

    name = function = "hfft"


class Ihfft(FourierAlongAxis):
    """Take the inverse of `hfft`: the first `n // 2 + 1` terms of a real signal's `ifft`."""

    name = function = "ihfft"
    inputs = _REAL_INPUT


class Fftn(FourierAlongAxes):
    """Take the `fft` along several axes."""

    name, function = "fftn", "fft"


class Ifftn(FourierAlongAxes):
    """Take the `ifft` along several axes."""

    name, function = "ifftn", "ifft"


class Rfftn(FourierAlongAxes):
    """Take the `rfft` along the last of `axes`, and the `fft` along the others."""

    name, function = "rfftn", "rfft"
    inputs = _REAL_INPUT


class Irfftn(FourierAlongAxes):
    """Take the inverse of `rfftn`. Give `s` if the signal's last axis has an odd length."""

    name, function = "irfftn", "irfft"
