"""Exact products of integers, on the float kernels: small whole numbers add up without rounding."""

import itertools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true, misfits
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, UINT64
from tensorwire.core.job import Job
from tensorwire.core.shapes import unravel
from tensorwire.cpu.kernels.linalg.products.blocks import Index, Sizes, depth_slices
from tensorwire.cpu.kernels.linalg.products.conversion import converted
from tensorwire.cpu.kernels.linalg.products.floats import matmul
from tensorwire.cpu.kernels.reduce import limbs


def task_bytes(block: Sizes) -> int:
    return 56 * block.factor_elements + 128 * block.result_elements


def _largest(values: Array) -> int:
    return max(int(values.max()), -int(values.min()))


def _digits(values: Array) -> list[Array]:
    """As few 16-bit digits as the values need, lowest first; the last carries the sign."""
    bits = max(int(values.max()), -1 - int(values.min()), 1).bit_length()
    *lower, top = range(0, bits, 16)
    return [(values >> shift & 0xFFFF).astype(FLOAT64) for shift in lower] + [
        (values >> top).astype(FLOAT64)
    ]


def _by_digits(job: Job, span: int, out: Array, left: Array, right: Array) -> Array:
    """Returns where the result does not fit."""
    places = [np.zeros(out.shape, INT64) for _ in range(3)]
    for a, b in depth_slices(job, left, right, span):
        for (i, first), (j, second) in itertools.product(
            enumerate(_digits(a)), enumerate(_digits(b))
        ):
            places += [np.zeros(out.shape, INT64) for _ in range(i + j + 2 - len(places))]
            places[i + j] += matmul(first, second).astype(INT64)
        for lower, upper in itertools.pairwise(places):
            upper += lower >> 16
            lower &= 0xFFFF
    high = places[-1]
    for place in places[-2:1:-1]:
        high = high.clip(-(2**40), 2**40) << 16 | place
    values, lost = limbs.join(
        high, places[1] << 16 | places[0], UINT64 if out.dtype.kind == "u" else INT64
    )
    out[...] = values
    return np.asarray(lost | misfits(values, out.dtype))


def fill_block(job: Job, span: int, out: Array, left: Array, right: Array) -> Index | None:
    """Returns the first index whose value does not fit. `span` is at most 2^21."""
    bound = _largest(left) * _largest(right) * left.shape[2]
    if bound > 2**53:
        lost = first_true(_by_digits(job, span, out, left, right))
    else:
        exact = FLOAT32 if bound <= 2**24 else FLOAT64
        parts = (
            matmul(converted(a, exact), converted(b, exact))
            for a, b in depth_slices(job, left, right, span)
        )
        total = sum(parts, start=next(parts))
        lost = first_true(misfits(total, out.dtype)) if bound > np.iinfo(out.dtype).max else None
        if lost is None:
            out[...] = total
    return None if lost is None else tuple(unravel(lost, out.shape))
