"""Chains of matrix products, whose intermediates may lie outside any dtype's range.

A chain runs in 64 bits on the usual kernels. If that loses something, it runs again in an
arithmetic that cannot: floats with an exponent of their own, or Python's integers.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import convert, first_true, misfits
from tensorwire.core.dtypes import FLOAT64, DType, real_dtype, widest_of_kind
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box, Shape
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.linalg.chains import unbounded
from tensorwire.cpu.kernels.linalg.chains.links import Link, follow, peak_elements, term_boxes
from tensorwire.cpu.kernels.linalg.products import Product
from tensorwire.cpu.kernels.linalg.products.blocks import sizes_of
from tensorwire.errors import TensorwireError

__all__ = ["Chain", "Link"]

# float64 holds any product of this many float32 values.
_SAFE_DEGREE = 6
# Beside this, what float64 loses to underflow does not show.
_TINY = 2.0**-960
# An underflow that is magnified less than this is no worse than the result's own would be.
_HARMLESS_GAIN = 1024
# For each element, with the temporary arrays of the slow arithmetics.
_SLOW_BYTES = 160
_EXACT_WORDS_AT_ONCE = 1 << 18


class _OutOfRangeError(Exception):
    """An intermediate does not fit 64 bits."""


def _size_range(job: Job, x: Array) -> tuple[float, float]:
    """The least size that is not 0, and the greatest. NaN is passed over."""
    ranges = []

    def task(box: Box) -> None:
        sizes = abs(window(x, box).astype(widest_of_kind(x.dtype), copy=False))
        least = np.fmin.reduce(sizes, None) or sizes.min(initial=np.inf, where=sizes > 0)
        ranges.append((least, np.fmax.reduce(sizes, None)))

    job.split_tiles(x.shape, task)
    least, greatest = np.array(ranges).T
    return float(np.fmin.reduce(least)), float(np.fmax.reduce(greatest))


class Chain:
    """How a chain is computed, on operands of `dtype` of which none is empty. It holds no data.

    The result is the last link's, with its axes in `order`. An integer intermediate of more than
    `most_bits` bits is taken as proof that the result overflows.
    """

    def __init__(
        self, links: Sequence[Link], count: int, order: Shape, dtype: DType, most_bits: float
    ) -> None:
        self._links, self._order, self._most_bits = links, order, most_bits
        self._dtype = widest_of_kind(dtype)
        self._products = {link.sizes: Product(link.sizes, self._dtype) for link in links}
        self._elements = peak_elements(links, count)
        # Of each factor: how many operands multiply in a term, and how many roundings add up.
        degrees, roundings = [1] * count, [1] * count
        for link in links:
            degrees.append(degrees[link.left] + degrees[link.right])
            roundings.append(roundings[link.left] + roundings[link.right] + link.sizes.depth)
        self._doubt = roundings[-1] * 2.0**-51
        self._may_underflow = self._dtype.kind in "fc" and (
            real_dtype(dtype) == FLOAT64 or degrees[-1] > _SAFE_DEGREE
        )
        self.scratch_bytes = self._elements * self._dtype.itemsize
        self.task_bytes = max(
            48 * min(self._elements, TILE_ELEMENTS),
            *(product.task_bytes for product in self._products.values()),
        )
        self.tasks = max(
            2 * self._elements // TILE_ELEMENTS + 1,
            *(product.tasks for product in self._products.values()),
        )
        self.work = sum(self._products[link.sizes].work for link in links)

    def fill(self, job: Job, out: Array, *operands: Array) -> None:
        result = self._in_64_bits(job, operands)
        if result is None:
            given = sum(operand.size for operand in operands)
            job.reserve(_SLOW_BYTES * (self._elements + given))
            slowly = self._exactly if out.dtype.kind in "iu" else self._without_bounds
            result = slowly(job, out, operands)
        # Written in one piece and in the order of `out`, so that a refusal names the right place.
        values = result.transpose(self._order)
        target = out.reshape(values.shape)

        def task(box: Box) -> None:
            part = window(target, box)
            if (lost := convert(part, window(values, box))) is not None:
                start = np.ravel_multi_index([cut.start for cut in box], target.shape) if box else 0
                refuse_overflow(int(start) + lost, out)

        job.split_tiles(target.shape, task)

    def _in_64_bits(self, job: Job, operands: Sequence[Array]) -> Array | None:
        # How much the later products may magnify an underflow; 0 while there has been none.
        gain, remaining = 0.0, len(self._links)

        def multiply(left: Array, right: Array) -> Array:
            nonlocal gain, remaining
            remaining -= 1
            if self._may_underflow and (gain or remaining):
                least, greatest = zip(_size_range(job, left), _size_range(job, right), strict=True)
                gain = gain * max(1, *greatest) if gain else float(math.prod(least) < _TINY)
            out = job.empty((*left.shape[:2], right.shape[2]), self._dtype)
            if self._products[sizes_of(out, left)].fill(job, out, left, right):
                raise _OutOfRangeError
            return out

        try:
            result = follow(job, self._links, operands, multiply)
        except _OutOfRangeError:
            return None
        if gain <= _HARMLESS_GAIN:
            return result
        return result if result.all() and _size_range(job, result)[0] > gain * _TINY else None

    def _follow_unbounded(self, job: Job, operands: Sequence[Array]) -> Array:
        packed = [unbounded.pack(operand) for operand in operands]
        return follow(job, self._links, packed, functools.partial(unbounded.multiply, job))

    def _refuse(self, lost: Array, out: Array) -> None:
        refuse_overflow(first_true(np.asarray(lost).transpose(self._order)), out)

    def _without_bounds(self, job: Job, out: Array, operands: Sequence[Array]) -> Array:
        packed = self._follow_unbounded(job, [each.astype(self._dtype) for each in operands])
        result = times_power_of_two(packed["fraction"], packed["exponent"])
        self._refuse(np.isfinite(packed["fraction"]) & ~np.isfinite(result), out)
        return result

    def _refuse_by_estimate(self, job: Job, out: Array, operands: Sequence[Array]) -> None:
        """Floats show most overflows, in a small part of the time that exact integers take."""
        floats = [each.astype(FLOAT64) for each in operands]
        values = self._follow_unbounded(job, floats)
        sizes = self._follow_unbounded(job, [np.asarray(abs(each)) for each in floats])
        share = times_power_of_two(values["fraction"], values["exponent"] - sizes["exponent"])
        at_least = times_power_of_two(abs(share) - self._doubt, sizes["exponent"])
        self._refuse(at_least > 2.0 ** (8 * out.itemsize), out)

    def _exactly(self, job: Job, out: Array, operands: Sequence[Array]) -> Array:
        self._refuse_by_estimate(job, out, operands)
        reserved_bits = 0

        def multiply(left: Array, right: Array) -> Array:
            nonlocal reserved_bits
            widths = [max(each.max(), -each.min()).bit_length() for each in (left, right)]
            if max(widths) > self._most_bits:
                detail = f"The result does not fit {out.dtype.name}; use a float dtype."
                raise TensorwireError("NUMERIC_OVERFLOW", detail)
            if (bits := sum(widths)) > reserved_bits:
                job.reserve(self._elements * (bits - reserved_bits) // 7)
                reserved_bits = bits
            sums = np.zeros((*left.shape[:2], right.shape[2]), object)
            terms = max(1, _EXACT_WORDS_AT_ONCE // (1 + bits // 256) ** 2)
            for members, rows, columns, depth in term_boxes(job, left, right, terms):
                a, b = left[members, rows, depth], right[members, depth, columns]
                sums[members, rows, columns] += a @ b  # On Python's integers.
            return sums

        result = follow(job, self._links, [each.astype(object) for each in operands], multiply)
        self._refuse(misfits(result, out.dtype), out)
        return result.astype(out.dtype)
