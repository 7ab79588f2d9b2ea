"""NumPy's own loops for Fourier transforms. `function` is the name of one of its transforms."""

import numpy as np
from numpy.fft import _pocketfft_umath as loops  # type: ignore[attr-defined]

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import complex_dtype, real_dtype

FROM_REAL = ("rfft", "ihfft")
TO_REAL = ("irfft", "hfft")


def fill(out: Array, lines: Array, function: str, axis: int, length: int, scale: float) -> None:
    """`np.fft` would pass a scale of 1 as an integer, and so get the slower loops of float64."""
    dtype = complex_dtype(out.dtype)
    lines = lines.astype(real_dtype(dtype) if function in FROM_REAL else dtype, copy=False)
    if function in FROM_REAL:
        name = "rfft_n_odd" if length % 2 else "rfft_n_even"
    else:
        name = "irfft" if function in TO_REAL else function
    if function == "hfft":
        lines = lines.conj()
    getattr(loops, name)(lines, real_dtype(dtype).type(scale), axes=[(axis,), (), (axis,)], out=out)
    if function == "ihfft":
        np.conjugate(out, out=out)


def transform(
    lines: Array, shape: list[int], dtype: str, function: str, axis: int, length: int, scale: float
) -> tuple[Array]:
    """As `fill`, into a new array of this shape and dtype."""
    out = np.empty(shape, dtype)
    fill(out, lines, function, axis, length, scale)
    return (out,)
