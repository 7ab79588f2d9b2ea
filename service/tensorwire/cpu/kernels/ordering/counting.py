"""Sorts integers that lie close together, by counting how often each occurs."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.kernels.copy.repeating import repeat_positions

_FEWEST_ELEMENTS = 1 << 12
# The table of counts is no longer than this, nor than half the row.
_MOST_VALUES = 2 * TILE_ELEMENTS


@emitted
def _tally(code: Assembler, counts: Buffer, x: Buffer, least: Buffer) -> None:
    counts, base = counts.dense(), least.load(dtype=INT64)
    for position in code.range(0, x.shape[0]):
        count = counts.at(x.load(position, dtype=INT64) - base)
        count.store(count.load() + 1)


def sort_by_counting(job: Job, out: Array, x: Array) -> bool:
    """One row, in rising order. Returns False, with nothing done, if the row does not suit."""
    if len(x) < _FEWEST_ELEMENTS:
        return False
    tiles = [x[start : start + TILE_ELEMENTS] for start in range(0, len(x), TILE_ELEMENTS)]
    least = greatest = int(x[0])
    for tile in tiles:
        job.check()
        least, greatest = min(least, int(tile.min())), max(greatest, int(tile.max()))
        if greatest - least >= min(_MOST_VALUES, len(x) // 2):
            return False
    counts = np.zeros(greatest - least + 1, INT64)
    for tile in tiles:
        job.check()
        _tally(counts, tile, np.array(least, x.dtype))
    repeat_positions(job, out, np.cumsum(counts, out=counts), least)
    return True
