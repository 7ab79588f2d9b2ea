"""Parts a long row into what is below two bounds, between them, and above them.

The bounds come from a sample. Threads share both passes, of which the first counts and the second
writes. Each side keeps its order, so the result does not depend on the threads.
"""

import math
from collections.abc import Iterator

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, is_nan
from tensorwire.cpu.codegen.vectors import first_lanes, smaller, splat
from tensorwire.cpu.kernels.appending import append, appends_quickly, count_lanes
from tensorwire.cpu.parallel.spans import Span, shared

_SHORTEST_ROW = 1 << 16
_BLOCK = 1 << 13
_SAMPLE = 1 << 11
# In standard deviations of where a rank falls in the sample.
_MARGIN = 4
# The rows of the counts. NaN is also among what is above.
_BELOW, _BETWEEN, _ABOVE, _NANS = range(4)


def can_split(rows: Array) -> bool:
    is_usual = appends_quickly(rows.dtype) and rows.dtype.kind in "iuf"
    return is_usual and rows.shape[-1] >= _SHORTEST_ROW and rows.flags.c_contiguous


def _vectors(
    code: Assembler, x: Buffer, bounds: Buffer, block: Elements
) -> Iterator[tuple[Elements, list[Elements]]]:
    """A loop in the code, over each vector of a block, with a mask for each side."""
    lanes = VECTOR_BYTES // x.dtype.itemsize
    low, high = (splat(bounds.load(end), lanes) for end in (0, 1))
    stop = smaller((block + 1) * _BLOCK, x.shape[0])
    for start in code.range(block * _BLOCK, stop, lanes):
        present = first_lanes(stop - start, lanes)
        values = code.load_some(x.dense().at(start).start, x.dtype, present)
        is_low, is_high = values < low, ~(values <= high)
        rest = present & ~is_low
        yield values, [present & is_low, rest & ~is_high, rest & is_high]


@shared
def _count(code: Assembler, span: Span, counts: Buffer, x: Buffer, bounds: Buffer) -> None:
    for block in code.range(*span):
        totals = [Variable(code.integer(0)) for _ in (_BELOW, _BETWEEN, _ABOVE, _NANS)]
        for values, sides in _vectors(code, x, bounds, block):
            masks = [*sides, is_nan(values)] if x.dtype.kind == "f" else sides
            for total, mask in zip(totals, masks, strict=False):
                total.value += count_lanes(mask)
        for side, total in enumerate(totals):
            counts.store(total.value, side, block)


@shared
def _write(
    code: Assembler,
    span: Span,
    out: Buffer,
    x: Buffer,
    bounds: Buffer,
    starts: Buffer,
    sides: range,
) -> None:
    for block in code.range(*span):
        lengths = [Variable(starts.load(row, block)) for row in range(len(sides))]
        for values, masks in _vectors(code, x, bounds, block):
            for length, side in zip(lengths, sides, strict=True):
                append(out.dense(), length, values, masks[side])


def sample_of(row: Array) -> Array:
    """In order. The step is odd, since data often repeats at a power of two."""
    return np.sort(row[:: len(row) // _SAMPLE | 1])


def bounds_around(sample: Array, fraction: float) -> Array:
    """Two that are almost sure to enclose the elements at that fraction of the sorted row."""
    margin = _MARGIN * (1 + math.sqrt(len(sample) * fraction * (1 - fraction)))
    low, high = (round(fraction * len(sample) + each) for each in (-margin, margin))
    limits = None if sample.dtype.kind == "f" else np.iinfo(sample.dtype)
    least, most = (limits.min, limits.max) if limits else (-np.inf, np.inf)
    ends = sample[low] if low >= 0 else least, sample[high] if high < len(sample) else most
    return np.array(ends, sample.dtype)


class Split:
    """Of a row that `can_split`. Making it does the counting."""

    def __init__(self, job: Job, row: Array, bounds: Array) -> None:
        self._job, self._row, self._bounds = job, row, bounds
        self._counts = np.empty((_NANS + 1, -(-len(row) // _BLOCK)), INT64)
        _count(job, self._counts.shape[1], _BLOCK, self._counts, row, bounds)
        below, between, _, self.nans = self._counts.sum(axis=1).tolist()
        # Where those between the bounds would lie, if the row were sorted.
        self.middle = slice(below, below + between)

    def encloses(self, first_rank: int, last_rank: int) -> bool:
        return bool(self.middle.start <= first_rank and last_rank < self.middle.stop)

    def write(self, out: Array, sides: range = range(_BELOW, _ABOVE + 1)) -> None:
        counts = self._counts[sides.start : sides.stop]
        starts = counts.cumsum().reshape(counts.shape) - counts
        _write(
            self._job, counts.shape[1], _BLOCK, out, self._row, self._bounds, starts, sides=sides
        )

    def write_middle(self, out: Array) -> None:
        self.write(out, range(_BETWEEN, _BETWEEN + 1))
