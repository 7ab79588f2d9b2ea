"""`numpy.fft`."""

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import resolve_axis
from tensorwire.frontend.numpy.library.joining import roll
from tensorwire.frontend.numpy.library.registry import Family, Ints
from tensorwire.frontend.numpy.promotion import compute
from tensorwire.frontend.numpy.tensors import Tensor

family = Family("Fourier transforms")


def _add_along_axis(name: str) -> None:
    @family.add(f"fft.{name}")
    def transform(
        a: Tensor, n: int | None = None, axis: int = -1, norm: str | None = None
    ) -> Tensor:
        return compute(name, a, n=n, axis=axis, norm=norm)


def _add_along_axes(name: str) -> None:
    @family.add(f"fft.{name}n")
    def transform(
        a: Tensor, s: Ints | None = None, axes: Ints | None = None, norm: str | None = None
    ) -> Tensor:
        return compute(f"{name}n", a, s=s, axes=axes, norm=norm)

    @family.add(f"fft.{name}2")
    def of_planes(
        a: Tensor, s: Ints | None = None, axes: Ints | None = (-2, -1), norm: str | None = None
    ) -> Tensor:
        return transform(a, s, axes, norm)


def _add_frequencies(name: str) -> None:
    @family.add(f"fft.{name}")
    def frequencies(n: int, d: float = 1.0, *, dtype: DType | None = None) -> Tensor:
        return compute(name, n=n, d=d, dtype=dtype and dtype.name)


def _add_shift(name: str, sign: int) -> None:
    @family.add(f"fft.{name}")
    def shift(x: Tensor, axes: Ints | None = None) -> Tensor:
        axes = tuple(range(x.ndim)) if axes is None else axes
        return roll(x, tuple(sign * (x.shape[resolve_axis(a, x.ndim)] // 2) for a in axes), axes)


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _add_along_axis(_name)
for _name in ("fft", "ifft", "rfft", "irfft"):
    _add_along_axes(_name)
_add_frequencies("fftfreq")
_add_frequencies("rfftfreq")
_add_shift("fftshift", 1)
_add_shift("ifftshift", -1)
