"""Elementwise ops on complex numbers, which are not fused. Those with no formula are NumPy's."""

from collections.abc import Callable, Sequence

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import convert
from tensorwire.core.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, is_complex
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box
from tensorwire.cpu.kernels.elementwise import complex_formulas
from tensorwire.cpu.parallel.spans import ALONE

_FORMULA_DTYPES = (FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)
# These keep the bits of a NaN, which widening could change.
_KEEPING_BITS = (np.negative, np.conjugate)


def _filled_at_once(name: str, job: Job, out: Array, inputs: Sequence[Array]) -> bool:
    """Tries a formula on the whole arrays, if they lie as it needs."""
    return (
        out.flags.c_contiguous
        and all(x.size in (1, out.size) and x.flags.c_contiguous for x in inputs)
        and not any(np.may_share_memory(out, x) for x in inputs)
        and complex_formulas.apply(name, job, out, *inputs)
    )


def _by_numpy(function: Callable[..., Array], vectors: Sequence[Array]) -> Array:
    """In complex128. The vectors have no gaps: NumPy rounds in other ways at other strides."""
    if function in _KEEPING_BITS:
        return function(*vectors)
    return function(*[x.astype(COMPLEX128, copy=False) for x in vectors])


def fill(name: str, function: Callable[..., Array], job: Job, out: Array, *inputs: Array) -> None:
    """`function` gives the elements that no formula does."""
    has_formula = name in complex_formulas.FORMULAS
    if has_formula and _filled_at_once(name, job, out, inputs):
        return
    whole = [np.broadcast_to(array, out.shape) for array in inputs]

    def task(box: Box) -> None:
        tiles, target = [window(array, box).ravel() for array in whole], window(out, box)
        result = np.empty(target.size, out.dtype) if has_formula else _by_numpy(function, tiles)
        if has_formula and not complex_formulas.apply(name, ALONE, result, *tiles):
            spoilt = ~np.isfinite(result)
            result[spoilt] = _by_numpy(function, [tile[spoilt] for tile in tiles])
        target[...] = result.reshape(target.shape)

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

    has_formula = x.dtype in _FORMULA_DTYPES and is_complex(out.dtype)
    if not (has_formula and _filled_at_once("cast", job, out, [x])):
        job.split_tiles(out.shape, task)


def fill_rounded(job: Job, out: Array, x: Array) -> None:
    job.split_tiles(out.shape, lambda box: np.copyto(window(out, box), window(x, box), "unsafe"))


def _from_parts(real: Array, imaginary: Array) -> Array:
    return np.stack([real, imaginary], axis=-1).view(complex)[..., 0]


def multiply(a: Array, b: Array) -> Array:
    """Where one of the four real products overflowed, the parts that it spoilt are done again."""
    product: Array = a * b
    if np.isfinite(product.view(float)).all():
        return product
    spoilt = ~np.isfinite(product) & np.isfinite(a) & np.isfinite(b)
    if spoilt.any():
        scaled = (a[spoilt] * 2.0**-520 * (b[spoilt] * 2.0**-520)).view(float)
        parts = product[spoilt].view(float)
        product[spoilt] = np.where(np.isfinite(parts), parts, np.ldexp(scaled, 1040)).view(complex)
    return product


def square(z: Array) -> Array:
    return multiply(z, z)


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
