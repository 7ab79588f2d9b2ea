"""Reductions of complex numbers. A formula takes both parts, and gives each part of its result."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import BOOL, FLOAT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.chain import Fault, refuse
from tensorwire.cpu.codegen.values import Elements, is_finite, is_nan, where
from tensorwire.cpu.kernels.elementwise.floats import is_infinite
from tensorwire.cpu.kernels.reduce.formulas import Request

Formula: TypeAlias = Callable[[Elements, Request], Elements]
ComplexFormula: TypeAlias = Callable[[Elements, Elements, Request], Sequence[Elements]]


def by_parts(formula: Formula) -> ComplexFormula:
    return lambda real, imaginary, request: (formula(real, request), formula(imaginary, request))


def by_parts_of_numbers(formula: Formula) -> ComplexFormula:
    """A NaN in either part makes both parts NaN."""

    def both(real: Elements, imaginary: Elements, request: Request) -> Sequence[Elements]:
        missing = is_nan(real) | is_nan(imaginary)
        return [formula(where(missing, np.nan, part), request) for part in (real, imaginary)]

    return both


def by_truth(formula: Formula) -> ComplexFormula:
    return lambda real, imaginary, request: [
        formula(real.convert(BOOL) | imaginary.convert(BOOL), request)
    ]


def joined(formula: Formula, join: Callable[[Elements, Elements], Elements]) -> ComplexFormula:
    """A real result that is made of the two parts' results."""

    def both(real: Elements, imaginary: Elements, request: Request) -> Sequence[Elements]:
        first, second = formula(real, request), formula(imaginary, request)
        result = join(first.convert(FLOAT64), second.convert(FLOAT64)).convert(request.dtype)
        refuse(is_infinite(result) & is_finite(first) & is_finite(second), Fault.OVERFLOW)
        return [result]

    return both


def _scale(z: Array, exponent: Array) -> Array:
    parts = np.ldexp(z.real, exponent), np.ldexp(z.imag, exponent)
    return np.stack(parts, axis=-1).view(complex)[..., 0]


def _split_exponent(z: Array) -> tuple[Array, Array]:
    exponent = np.frexp(np.maximum(np.abs(z.real), np.abs(z.imag)))[1].astype(np.int64)
    return _scale(z, -exponent), exponent


def _multiply_rows(fractions: Array, exponents: Array) -> tuple[Array, Array]:
    """By pairs, taking out the exponents each time so that nothing overflows."""
    exponent = exponents.sum(axis=1)
    while True:
        fractions, taken = _split_exponent(fractions)
        exponent += taken.sum(axis=1)
        half = fractions.shape[1] // 2
        if not half:
            return fractions[:, 0], exponent
        left, right = fractions[:, :half], fractions[:, half : 2 * half]
        # Part by part, since NumPy's complex product rounds in other ways at other strides.
        pairs = np.empty(left.shape, complex)
        pairs.real = left.real * right.real - left.imag * right.imag
        pairs.imag = left.real * right.imag + left.imag * right.real
        fractions = np.concatenate([pairs, fractions[:, 2 * half :]], axis=1)


def fill_product(axes: Shape, job: Job, out: Array, x: Array) -> None:
    """Needs scratch for a copy of `x`."""
    terms = math.prod(x.shape[axis] for axis in axes)
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    rows = job.empty(moved.shape, x.dtype)
    job.copy(rows, moved)
    rows, results = rows.reshape(-1, terms), out.reshape(-1)

    def task(start: int, stop: int) -> None:
        pieces = []
        for first in range(0, terms, TILE_ELEMENTS):
            job.check()
            tile = rows[start:stop, first : first + TILE_ELEMENTS].astype(complex)
            pieces.append(_multiply_rows(tile, np.zeros((len(tile), 1), np.int64)))
        fraction, exponent = _multiply_rows(
            *(np.stack(part, 1) for part in zip(*pieces, strict=True))
        )
        results[start:stop] = _scale(fraction, exponent)
        lost = first_true(np.isinf(results[start:stop]) & np.isfinite(fraction))
        refuse_overflow(None if lost is None else start + lost, out)

    job.split_range(len(rows), max(1, TILE_ELEMENTS // terms), task)
