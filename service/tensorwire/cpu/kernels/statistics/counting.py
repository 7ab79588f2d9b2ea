"""Counts how often each whole number occurs."""

import numpy as np
from numba import float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT64, INT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.cpu.kernels.reduce.limbs import HEADROOM
from tensorwire.cpu.numba.compiler import kernel, reads, writes
from tensorwire.cpu.numba.simd import start_of
from tensorwire.errors import TensorwireError, operand

_MOST_TABLES = 16


def find_largest(job: Job, largest: Array, x: Array) -> None:
    """Also refuses negative numbers, so that all of `x` can index a table."""
    tops = []

    def task(start: int, stop: int) -> None:
        these = x[start:stop]
        # Seen as unsigned, a negative number is larger than any other.
        top = int(these.view(f"u{x.itemsize}").max())
        if top > np.iinfo(x.dtype).max:
            at = start + int(np.argmax(these < 0))
            detail = f"{operand('x')}[{at}] is {x[at]}, but only numbers from 0 up can be counted."
            raise TensorwireError("INVALID_TENSOR", detail, "/x", {"index": [at]})
        tops.append(top)

    job.split_range(len(x), 4 * TILE_ELEMENTS, task)
    largest[...] = max(tops)


@kernel((writes(int64), reads(int64)))
def tally(counts: Array, ids: Array) -> None:
    table, at = start_of(counts), start_of(ids)
    for number in range(len(ids)):
        table[at[number]] += 1


def table_count(size: int, bins: int) -> int:
    """The most threads that count apart, each in a table that is small beside its share."""
    return max(1, min(_MOST_TABLES, size // max(TILE_ELEMENTS, 2 * bins)))


def count(job: Job, counts: Array, ids: Array) -> None:
    """Every id must be a position in `counts`."""
    shares = min(job.threads, table_count(len(ids), len(counts)))
    tables = [counts, *(np.empty_like(counts) for _ in range(shares - 1))]
    starts = iter(range(0, len(ids), TILE_ELEMENTS))

    def task(number: int) -> None:
        tables[number].fill(0)
        for start in starts:
            job.check()
            tally(tables[number], ids[start : start + TILE_ELEMENTS].astype(INT64, copy=False))

    job.split(shares, task)
    for table in tables[1:]:
        counts += table


@kernel((writes(float64), reads(int64), reads(float64), float64))
def tally_weights(sums: Array, ids: Array, weights: Array, scale: float) -> None:
    table, at, terms = start_of(sums), start_of(ids), start_of(weights)
    for number in range(len(ids)):
        table[at[number]] += terms[number] * scale


def _add_in_order(job: Job, sums: Array, ids: Array, weights: Array, scale: float) -> None:
    sums.fill(0)
    for start in range(0, len(ids), TILE_ELEMENTS):
        job.check()
        part = slice(start, start + TILE_ELEMENTS)
        terms = weights[part].astype(FLOAT64, copy=False)
        tally_weights(sums, ids[part].astype(INT64, copy=False), terms, scale)


def add_weights(job: Job, sums: Array, ids: Array, weights: Array) -> None:
    """Every id must be a position in `sums`."""
    _add_in_order(job, sums, ids, weights, 1.0)
    if not np.isfinite(sums).all():
        # Either a weight was not finite, or a running total overflowed. Smaller terms tell which.
        scaled = np.empty_like(sums)
        _add_in_order(job, scaled, ids, weights, 1 / HEADROOM)
        np.multiply(scaled, HEADROOM, out=sums, where=~np.isfinite(sums))
        refuse_overflow(first_true(np.isinf(sums) & np.isfinite(scaled)), sums)
