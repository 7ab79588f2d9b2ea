"""`numpy.fft`, which also serves those calls of `scipy.fft` that mean the same."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import resolve_axis
from tensorwire.frontend import libraries
from tensorwire.frontend.libraries.in_process import LONGEST_TRANSFORM
from tensorwire.frontend.numpy.library.joining import roll
from tensorwire.frontend.numpy.library.registry import MODULES, Family, Ints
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


def _for_scipy(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if len(args) > 2 or not kwargs.keys() <= {"n", "d", "axis", "axes", "norm"}:
        return NotImplemented
    return MODULES["numpy.fft"][name].call(args, kwargs)


def _long_for_scipy(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """SciPy's own takes the shorter ones in process."""
    is_usual = args and type(x := args[0]) is Tensor and x.dtype.char in "fdFD"
    is_long = is_usual and max(x.shape, default=0) > LONGEST_TRANSFORM
    return _for_scipy(name, args, kwargs) if is_long else NotImplemented


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    _add_along_axis(_name)
for _name in ("fft", "ifft", "rfft", "irfft"):
    _add_along_axes(_name)
    libraries.override(f"scipy.fft.{_name}", functools.partial(_long_for_scipy, _name))
_add_frequencies("fftfreq")
_add_frequencies("rfftfreq")
_add_shift("fftshift", 1)
_add_shift("ifftshift", -1)
for _name in ("fftfreq", "rfftfreq", "fftshift", "ifftshift"):
    libraries.override(f"scipy.fft.{_name}", functools.partial(_for_scipy, _name))
