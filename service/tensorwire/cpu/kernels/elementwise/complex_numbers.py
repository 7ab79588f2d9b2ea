"""Elementwise ops on complex numbers. They are NumPy's, a tile at a time, and are not fused."""

import functools
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import convert
from tensorwire.core.dtypes import BOOL, COMPLEX64, COMPLEX128, FLOAT64, DType
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box


def _direct_form(function: Callable[..., Array], dtype: DType) -> Callable[..., Array] | None:
    """A ufunc that gives the same result at any strides, and so needs no copies."""
    if function in (np.add, np.subtract, np.negative, np.conjugate):
        return function
    # Its four real products are exact in float64.
    if function is multiply and dtype == COMPLEX64:
        return functools.partial(np.multiply, dtype=complex)
    return None


def fill(function: Callable[..., Array], job: Job, out: Array, *inputs: Array) -> None:
    """In complex128, and without gaps, since NumPy rounds in other ways at other strides."""
    whole = [np.broadcast_to(array, out.shape) for array in inputs]
    direct = _direct_form(function, out.dtype)
    # That spares a copy, and the fresh pages of a temporary.
    takes_out = isinstance(function, np.ufunc) or function in (multiply, square)
    takes_out &= out.dtype in (COMPLEX128, FLOAT64, BOOL)
    takes_out &= not any(np.may_share_memory(out, array) for array in inputs)

    def task(box: Box) -> None:
        tiles, target = [window(array, box) for array in whole], window(out, box)
        if direct:
            direct(*tiles, out=target)
            return
        wide = [
            np.asarray(tile, complex if tile.dtype.kind == "c" else bool, "C") for tile in tiles
        ]
        flat = [tile.reshape(-1) for tile in wide]
        if takes_out and target.flags.c_contiguous:
            function(*flat, out=target.reshape(-1))
        else:
            target[...] = function(*flat).reshape(target.shape)

    job.split_tiles(out.shape, task)


def fill_chosen(job: Job, out: Array, *inputs: Array) -> None:
    """`where`, which must not widen: that would change the bits of a signalling NaN."""
    whole = [np.broadcast_to(array, out.shape) for array in inputs]

    def task(box: Box) -> None:
        condition, a, b = (window(array, box) for array in whole)
        window(out, box)[...] = np.where(condition, a, b)

    job.split_tiles(out.shape, task)


def fill_converted(job: Job, out: Array, x: Array) -> None:
    def task(box: Box) -> None:
        refuse_overflow(convert(window(out, box), window(x, box)), out, box)

    job.split_tiles(out.shape, task)


def fill_rounded(job: Job, out: Array, x: Array) -> None:
    fill(np.asarray, job, out, x)


def _from_parts(real: Array, imaginary: Array) -> Array:
    return np.stack([real, imaginary], axis=-1).view(complex)[..., 0]


def multiply(a: Array, b: Array, out: Array | None = None) -> Array:
    """Where one of the four real products overflowed, the parts that it spoilt are done again."""
    product: Array = np.multiply(a, b, out=out)
    if np.isfinite(product.view(float)).all():
        return product
    spoilt = ~np.isfinite(product) & np.isfinite(a) & np.isfinite(b)
    if spoilt.any():
        scaled = (a[spoilt] * 2.0**-520 * (b[spoilt] * 2.0**-520)).view(float)
        parts = product[spoilt].view(float)
        product[spoilt] = np.where(np.isfinite(parts), parts, np.ldexp(scaled, 1040)).view(complex)
    return product


def square(z: Array, out: Array | None = None) -> Array:
    return multiply(z, z, out)


def divide(a: Array, b: Array) -> Array:
    """Each is scaled to about 1 first, since NumPy's intermediates overflow at both ends."""
    (top, top_exponent), (bottom, bottom_exponent) = split_exponent(a), split_exponent(b)
    return scale(top / bottom, top_exponent - bottom_exponent)


def split_exponent(z: Array) -> tuple[Array, Array]:
    exponent = np.frexp(np.maximum(np.abs(z.real), np.abs(z.imag)))[1].astype(np.int64)
    return scale(z, -exponent), exponent


def scale(z: Array, exponent: Array) -> Array:
    return _from_parts(np.ldexp(z.real, exponent), np.ldexp(z.imag, exponent))


def log1p(z: Array) -> Array:
    """NumPy's adds 1 first, which loses a small real part."""
    x, y = z.real, z.imag
    near = _from_parts(np.log1p(x * (2 + x) + y * y) / 2, np.arctan2(y, 1 + x))
    return np.where(np.abs(z) < 0.5, near, np.log1p(z))
