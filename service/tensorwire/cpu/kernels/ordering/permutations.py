"""Finds the positions that would sort each row, with equal elements in order.

NumPy's stable sorts are many times slower than its quicksort of plain integers. So an element's key
and its position are packed into one 64-bit word, the words are sorted, and the positions are read
back. Where both do not fit, the key's last bits are dropped, and the few elements that only those
bits tell apart are put right afterwards.
"""

from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT64, DType, is_complex, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import Box
from tensorwire.cpu.kernels.copy.gathering import take_along_axis
from tensorwire.cpu.kernels.ordering.keys import unsigned_keys
from tensorwire.cpu.kernels.ordering.quicksort import sort_in_place
from tensorwire.cpu.kernels.ordering.rows import split_blocks

# For each element of a block: what `order_by_columns` allocates.
COLUMN_BYTES = 48
# NumPy sorts bytes by counting them, which is faster still, but cannot stop at the deadline.
_RADIX_LENGTHS = range(64, 1 << 23)
_RADIX_BYTES = 17


class _Packing:
    """The words for one block of real elements."""

    def __init__(self, x: Array, descending: bool) -> None:
        self.x = x
        self.descending = descending
        self.position_bits = (x.shape[1] - 1).bit_length()
        self.position_mask = (1 << self.position_bits) - 1
        self.least_key, key_bits = 0, 8 * x.itemsize
        if x.itemsize == 8 and not is_float(x.dtype):
            ends = unsigned_keys(np.array([x.min(), x.max()]), descending)
            self.least_key, key_bits = int(ends.min()), int(np.ptp(ends)).bit_length()
        self.dropped_bits = max(0, key_bits + self.position_bits - 64)

    def keys(self, values: Array) -> Array:
        keys = unsigned_keys(values, self.descending)
        return keys - self.least_key if self.least_key else keys

    def pack(self, words: Array, box: Box) -> None:
        keys, tile = self.keys(self.x[box]), words[box]
        if self.dropped_bits:
            keys >>= self.dropped_bits
        np.left_shift(keys, self.position_bits, out=tile, dtype=UINT64)
        tile |= np.arange(box[1].start, box[1].start + tile.shape[1], dtype=UINT64)

    def settle_runs(self, words: Array) -> None:
        """Order whole runs of words whose keys look equal, in no more than a tile."""
        continues = np.zeros(words.shape, bool)
        continues[:, 1:] = words[:, 1:] ^ words[:, :-1] <= self.position_mask
        if not continues.any():
            return
        in_run = continues.copy()
        in_run[:, :-1] |= continues[:, 1:]
        places = np.flatnonzero(in_run)
        flat = words.reshape(-1)
        tied, continues = flat[places], continues.reshape(-1)[places]
        positions = (tied & self.position_mask).view(INT64)
        keys = self.keys(self.x[places // words.shape[1], positions])
        if (continues[1:] & (keys[1:] < keys[:-1])).any():
            flat[places] = tied[np.lexsort((keys, np.cumsum(~continues)))]

    def settle_long_run(self, job: Job, run: Array) -> None:
        """Order one run of any length, by packing the bits that were dropped in the key's place."""

        def repack(start: int, stop: int) -> None:
            positions = run[start:stop] & self.position_mask
            keys = self.keys(self.x[0][positions.view(INT64)])
            run[start:stop] = keys << 64 - self.dropped_bits | positions

        job.split_range(len(run), TILE_ELEMENTS, repack)
        sort_in_place(job, run[None])

    def settle(self, job: Job, words: Array) -> None:
        """Cut a long row between runs: those that cross from one tile to the next stand alone."""
        row, done, pieces, runs = words[0], 0, [], []
        for cut in range(TILE_ELEMENTS, len(row), TILE_ELEMENTS):
            if cut > done:
                highest = row[cut] | self.position_mask
                start = int(row.searchsorted(highest ^ self.position_mask))
                pieces.append(words[:, done:start])
                done = int(row.searchsorted(highest, "right"))
                runs.append(row[start:done])
        pieces.append(words[:, done:])
        job.split(len(pieces), lambda index: self.settle_runs(pieces[index]))
        runs = [run for run in runs if len(run) > 1]
        job.split(len(runs), lambda index: self.settle_long_run(job, runs[index]))


def _order_reals(job: Job, order: Array, x: Array, descending: bool) -> None:
    if x.itemsize == 1 and x.shape[1] in _RADIX_LENGTHS:
        order[...] = unsigned_keys(x, descending).argsort(stable=True)
        return
    packing, words = _Packing(x, descending), order.view(UINT64)
    job.split_tiles(x.shape, lambda box: packing.pack(words, box))
    sort_in_place(job, words)
    if packing.dropped_bits:
        packing.settle(job, words)
    job.split_tiles(
        x.shape, lambda box: np.bitwise_and(words[box], packing.position_mask, out=words[box])
    )


def sort_columns(values: Array, descending: bool = False) -> list[tuple[Array, bool]]:
    """The real values that elements are ordered by, most telling first, each with its direction."""
    if not is_complex(values.dtype):
        return [(values, descending)]
    return [(np.isnan(values), False), (values.real, descending), (values.imag, descending)]


def order_by_columns(job: Job, order: Array, columns: Sequence[tuple[Array, bool]]) -> None:
    """Order a block by each column in turn, the least telling first."""
    _order_reals(job, order, *columns[-1])
    for column, descending in reversed(columns[:-1]):
        job.check()
        taken, moves = np.empty(order.shape, column.dtype), np.empty_like(order)
        take_along_axis(1, job, taken, column, order)
        _order_reals(job, moves, taken, descending)
        take_along_axis(1, job, moves, order, moves)
        order[...] = moves


def order_block(job: Job, order: Array, x: Array, descending: bool) -> None:
    order_by_columns(job, order, sort_columns(x, descending))


def row_bytes(dtype: DType, length: int) -> int:
    if is_complex(dtype):
        return COLUMN_BYTES * length
    return _RADIX_BYTES * length if dtype.itemsize == 1 and length in _RADIX_LENGTHS else 0


def argsort(descending: bool, job: Job, order: Array, x: Array) -> None:
    split_blocks(job, x, lambda rows: order_block(job, order[rows], x[rows], descending))
