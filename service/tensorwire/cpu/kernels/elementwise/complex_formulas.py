"""The commonest functions of complex numbers, in vector code.

Where a formula cannot be trusted, its result is not finite, and the caller does that element again.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64, is_complex, real_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.primitives import fma
from tensorwire.cpu.codegen.values import Elements, is_finite, where
from tensorwire.cpu.codegen.vectors import larger, round_down, shuffle, splat
from tensorwire.cpu.kernels.elementwise import exponential, floats, trigonometric
from tensorwire.cpu.parallel.spans import Span, shared

_LANES = 16
_BYTES_AHEAD = 2048
# A quotient of two numbers within this size, or its inverse, needs no scaling.
_MODERATE = 2.0**400


class _Complex(NamedTuple):
    real: Elements
    imag: Elements


def _multiply(a: _Complex, b: _Complex) -> _Complex:
    """Rounded as NumPy's is on a processor that fuses products."""
    return _Complex(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))


def _is_moderate(size: Elements) -> Elements:
    return (size > 1 / _MODERATE) & (size < _MODERATE)


def _divide(a: _Complex, b: _Complex) -> _Complex:
    """Smith's method, as in NumPy."""
    is_flat = abs(b.real) >= abs(b.imag)
    long, short = where(is_flat, b.real, b.imag), where(is_flat, b.imag, b.real)
    ratio, size = short / long, larger(abs(a.real), abs(a.imag))
    is_safe = _is_moderate(abs(long)) & (_is_moderate(size) | size.equals(0))
    scale = where(is_safe, 1 / (long + short * ratio), np.nan)
    real = where(is_flat, a.real + a.imag * ratio, a.real * ratio + a.imag)
    imag = where(is_flat, a.imag - a.real * ratio, a.imag * ratio - a.real)
    return _Complex(real * scale, imag * scale)


def _exp(z: _Complex) -> _Complex:
    size = exponential.exp(z.real)
    return _Complex(size * trigonometric.cos(z.imag), size * trigonometric.sin(z.imag))


class _Formula(NamedTuple):
    # A real result is the first part.
    compute: Callable[..., _Complex]
    # In additions.
    cost: int = 2
    # It works in float64, whatever the dtype.
    widens: bool = False


FORMULAS = {
    "add": _Formula(lambda a, b: _Complex(a.real + b.real, a.imag + b.imag)),
    "subtract": _Formula(lambda a, b: _Complex(a.real - b.real, a.imag - b.imag)),
    "multiply": _Formula(_multiply, widens=True),
    "square": _Formula(lambda z: _multiply(z, z), widens=True),
    "divide": _Formula(_divide, cost=4, widens=True),
    "negative": _Formula(lambda z: _Complex(-z.real, -z.imag)),
    "conj": _Formula(lambda z: _Complex(z.real, -z.imag)),
    "cast": _Formula(lambda z: z),
    "real": _Formula(lambda z: z),
    "imag": _Formula(lambda z: _Complex(z.imag, z.real)),
    "abs": _Formula(lambda z: _Complex(floats.hypot(*z), z.imag), cost=4),
    "exp": _Formula(_exp, cost=16, widens=True),
}


def _load(x: Buffer, position: Elements | int, lanes: int, widens: bool) -> _Complex:
    parts = x.dense().at(position)._replace(dtype=real_dtype(x.dtype))
    dtype = FLOAT64 if widens else parts.dtype
    if lanes > 1:
        x.code.prefetch(parts.start, lanes * x.dtype.itemsize, _BYTES_AHEAD)
    if not is_complex(x.dtype):
        real = parts.load(lanes=lanes, dtype=dtype)
        return _Complex(real, real.like(0))
    both = parts.load(lanes=2 * lanes)
    real, imag = (shuffle(both, range(first, 2 * lanes, 2)) for first in (0, 1))
    return _Complex(real.convert(dtype), imag.convert(dtype))


def _as_held(z: _Complex, out: Buffer) -> Elements:
    real, imag = (part.convert(real_dtype(out.dtype)) for part in z)
    if not is_complex(out.dtype):
        return real
    if real.lanes == 1:
        real, imag = splat(real, 2), splat(imag, 2)
    order = [lane + part * real.lanes for lane in range(z.real.lanes) for part in (0, 1)]
    return shuffle(real, order, imag)


def fill_span(
    span: Span, out: Buffer, inputs: Sequence[Buffer], name: str, are_single: Sequence[bool]
) -> Elements:
    """Returns whether any result is not finite."""
    code, formula = out.code, FORMULAS[name]
    is_spoilt = Variable(code.literal(False, BOOL, 1))

    def read(x: Buffer, is_single: bool, position: Elements, lanes: int) -> _Complex:
        if is_single:
            return _Complex(*(splat(part, lanes) for part in _load(x, 0, 1, formula.widens)))
        return _load(x, position, lanes, formula.widens)

    in_vectors = span.first + round_down(span.stop - span.first, _LANES)
    for first, stop, lanes in (span.first, in_vectors, _LANES), (in_vectors, span.stop, 1):
        failed = Variable(code.literal(False, BOOL, lanes * (1 + is_complex(out.dtype))))
        for position in code.range(first, stop, lanes):
            given = [read(*each, position, lanes) for each in zip(inputs, are_single, strict=True)]
            result = _as_held(formula.compute(*given), out)
            out.dense().store(result, position)
            failed.value |= ~is_finite(result)
        is_spoilt.value |= code.any_lane(failed.value)
    return is_spoilt.value


@shared
def _apply(
    code: Assembler,
    span: Span,
    spoilt: Buffer,
    out: Buffer,
    *inputs: Buffer,
    name: str,
    are_single: tuple[bool, ...],
) -> None:
    with code.if_(fill_span(span, out, inputs, name, are_single)):
        spoilt.store(code.literal(True, BOOL))


def apply(name: str, job: Job, out: Array, *inputs: Array) -> bool:
    """Returns whether every result is finite.

    The arrays are contiguous, and each input has one element or as many as `out`.
    """
    spoilt, flat = np.zeros((), BOOL), [each.reshape(-1) for each in (out, *inputs)]
    are_single = tuple([each.size < out.size for each in inputs])
    _apply(job, out.size, FORMULAS[name].cost, spoilt, *flat, name=name, are_single=are_single)
    return not spoilt
