"""Counts how often each whole number occurs."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT64, INT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.kernels.ordering.keys import native
from tensorwire.cpu.kernels.reduce.extents import extent_of
from tensorwire.cpu.kernels.reduce.limbs import HEADROOM
from tensorwire.errors import TensorwireError, operand

_MOST_TABLES = 16
_TASK_IDS = 1 << 16


def _refuse_first_negative(job: Job, x: Array) -> None:
    for start in range(0, len(x), TILE_ELEMENTS):
        job.check()
        if (first := first_true(x[start : start + TILE_ELEMENTS] < 0)) is not None:
            at = start + first
            detail = f"{operand('x')}[{at}] is {x[at]}, but only numbers from 0 up can be counted."
            raise TensorwireError("INVALID_TENSOR", detail, "/x", {"index": [at]})


def find_largest(job: Job, largest: Array, x: Array) -> None:
    """Also refuses negative numbers, so that all of `x` can index a table."""
    least, greatest = extent_of(job, x)
    if least < 0:
        _refuse_first_negative(job, x)
    largest[...] = greatest


@emitted
def _tally(code: Assembler, counts: Buffer, ids: Buffer, least: Buffer) -> None:
    table = counts.dense().starting(-least.load(dtype=INT64))
    for number in code.range(0, ids.shape[0]):
        count = table.at(ids.dense().load(number, dtype=INT64))
        count.store(count.load() + 1)


def table_count(size: int, bins: int) -> int:
    """The most threads that count apart, each in a table that is small beside its share."""
    return max(1, min(_MOST_TABLES, size // max(_TASK_IDS, 2 * bins)))


def count(job: Job, counts: Array, ids: Array, least: int = 0) -> None:
    """Every id, less `least`, must be a position in `counts`."""
    shares = min(job.threads, table_count(len(ids), len(counts)))
    tables = [counts, *(np.empty_like(counts) for _ in range(shares - 1))]
    starts, base = iter(range(0, len(ids), _TASK_IDS)), np.array(least, ids.dtype)

    def task(number: int) -> None:
        tables[number].fill(0)
        for start in starts:
            job.check()
            _tally(tables[number], ids[start : start + _TASK_IDS], base)

    job.split(shares, task)
    for table in tables[1:]:
        counts += table


@emitted
def _tally_weights(
    code: Assembler, sums: Buffer, ids: Buffer, weights: Buffer, scale: float
) -> None:
    for number in code.range(0, ids.shape[0]):
        total = sums.dense().at(ids.dense().load(number, dtype=INT64))
        total.store(total.load() + weights.dense().load(number, dtype=FLOAT64) * scale)


def _add_in_order(job: Job, sums: Array, ids: Array, weights: Array, scale: float) -> None:
    sums.fill(0)
    for start in range(0, len(ids), TILE_ELEMENTS):
        job.check()
        part = slice(start, start + TILE_ELEMENTS)
        _tally_weights(sums, ids[part], native(weights[part]), scale=scale)


def add_weights(job: Job, sums: Array, ids: Array, weights: Array) -> None:
    """Every id must be a position in `sums`."""
    _add_in_order(job, sums, ids, weights, 1.0)
    if not np.isfinite(sums).all():
        # Either a weight was not finite, or a running total overflowed. Smaller terms tell which.
        scaled = np.empty_like(sums)
        _add_in_order(job, scaled, ids, weights, 1 / HEADROOM)
        np.multiply(scaled, HEADROOM, out=sums, where=~np.isfinite(sums))
        refuse_overflow(first_true(np.isinf(sums) & np.isfinite(scaled)), sums)
