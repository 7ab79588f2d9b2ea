"""What comes before and after the matrix product in a covariance."""

import numpy as np

from tensorwire.core.arrays import Array, as_pairs
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT64, is_complex
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import where
from tensorwire.cpu.codegen.vectors import splat
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.reduce import limbs
from tensorwire.cpu.kernels.reduce.groups import TileGroup, each_group
from tensorwire.cpu.parallel.spans import Span, in_vectors, shared

# Exponents of two. A variable whose values lie closer together than the first is scaled up. A sum
# of squares is kept under the square of the second.
_LEAST_SPREAD, _LONGEST_DEVIATIONS = -40, 511
# Of a scale, and of what is scaled up: a complex variable's constant part may dwarf its spread.
_LARGEST_SCALED = 1000
# Of the results that threads divide from native code.
_LANES, _FEWEST_SHARED = 8, 1 << 16


def fill_offsets(axis: int, job: Job, out: Array, x: Array) -> None:
    """float64 would round 64-bit integers, but not their halves, nor distances that are small."""

    def task(group: TileGroup) -> None:
        pivots = np.rint(group.fold(np.add, np.asarray, FLOAT64) / x.shape[axis])
        for tile in group.tiles:
            job.check()
            high, low = limbs.split(x[tile])
            out[tile] = (high * 2.0**32 - pivots) + low

    each_group(job, x, (axis,), task)


@shared
def _fill_ones(code: Assembler, span: Span, out: Buffer, ends: Buffer, limit: Buffer) -> None:
    """Leaves with 1 if a variable's spread is tiny, or not under the limit."""
    for variable in code.range(span.first, span.stop):
        spread = Variable(code.literal(0, FLOAT64))
        for part in code.range(0, ends.shape[1], 2):
            own = ends.load(variable, part) - ends.load(variable, part + 1)
            spread.value = spread.value.apply("maximum", own)
        is_tiny = (spread.value > 0) & (spread.value < 2.0**_LEAST_SPREAD)
        with code.if_(is_tiny | ~(spread.value < limit.load())):
            code.leave(1)
        out.store(code.literal(1, FLOAT64), variable)


def fill_scales(axis: int, count: int, job: Job, out: Array, ends: Array) -> None:
    """A variable is scaled down no further than its `count` squares need.

    Any more, and products of its small deviations would underflow where they need not.
    """
    widest = _LONGEST_DEVIATIONS - (count.bit_length() + 1) // 2
    scales, ends = out.reshape(-1), ends if axis else ends.T
    if not _fill_ones(job, len(scales), ends.shape[1], scales, ends, np.array(2.0**widest)):
        return

    def task(box: Box) -> None:
        own = ends[box]
        spreads = (own[:, ::2] - own[:, 1::2]).max(axis=1)
        # A spread that overflowed is under twice the largest float.
        exponents = np.where(np.isinf(spreads), 1025, np.frexp(spreads)[1])
        room = (_LARGEST_SCALED - np.frexp(abs(own).max(axis=1))[1]).clip(0, _LARGEST_SCALED)
        up, down = np.minimum(-exponents, room), np.minimum(widest - exponents, 0)
        scales[box] = np.ldexp(1.0, np.where(exponents < _LEAST_SPREAD, up, down))

    job.split_tiles((out.size,), task)


def _mirrored(products: Array, box: Box) -> Array:
    """A box of the sums of products, made exactly Hermitian. Real ones are symmetric already."""
    if not is_complex(products.dtype):
        return products[box]
    return np.asarray((products[box] + products.T[box].conj()) * 0.5)


@shared
def _divide(code: Assembler, span: Span, out: Buffer, x: Buffer, divisor: Buffer) -> None:
    by = divisor.load(0)
    for first, lanes in in_vectors(code, span, _LANES):
        out.store(x.load(first, lanes=lanes) / splat(by, lanes), first)


def fill_covariances(freedom: float, job: Job, out: Array, products: Array, scales: Array) -> None:
    matrix, exponents = out.reshape(products.shape), 1 - np.frexp(scales.reshape(-1))[1]
    fraction, exponent = np.frexp(freedom)
    # Then nothing can overflow.
    is_ordinary = freedom >= 1 and not exponents.any()
    if is_ordinary and out.dtype == FLOAT64 and out.size >= _FEWEST_SHARED:
        flat = out.reshape(-1), products.reshape(-1), np.array([freedom])
        _divide(job, out.size, 1, *flat)
        return

    def task(box: Box) -> None:
        sums = _mirrored(products, box)
        if is_ordinary:
            np.divide(sums, freedom, out=matrix[box])
            return
        scaled = sums / fraction
        matrix[box] = times_power_of_two(
            scaled, exponents[box[0], None] + exponents[box[1]] - exponent
        )
        lost = first_true(np.isfinite(scaled) & ~np.isfinite(matrix[box]))
        refuse_overflow(lost, out, box[: out.ndim])

    job.split_tiles(matrix.shape, task)


@shared
def _correlate(code: Assembler, span: Span, out: Buffer, products: Buffer, spreads: Buffer) -> None:
    """The span is of rows."""
    for row in code.range(span.first, span.stop):
        for first, lanes in in_vectors(code, Span(code.integer(0), out.shape[1]), _LANES):
            divisors = splat(spreads.load(row), lanes) * spreads.load(first, lanes=lanes)
            ratios = products.load(row, first, lanes=lanes) / divisors
            out.store(where(ratios > 1, 1, where(ratios < -1, -1, ratios)), row, first)


def fill_correlations(job: Job, out: Array, products: Array) -> None:
    matrix, spreads = out.reshape(products.shape), np.sqrt(products.diagonal().real)
    if out.dtype == FLOAT64 and out.size >= _FEWEST_SHARED:
        _correlate(job, len(matrix), len(matrix), matrix, products, spreads)
        return

    def task(box: Box) -> None:
        matrix[box] = _mirrored(products, box) / (spreads[box[0], None] * spreads[box[1]])
        parts = as_pairs(matrix[box])
        np.clip(parts, -1, 1, out=parts)

    job.split_tiles(matrix.shape, task)
