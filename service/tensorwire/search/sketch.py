"""The sketch of a matrix, and the matching form of a query.

Embeddings often share a large part, which would use up a byte's range. So one `direction` is taken
out of rows and queries alike, and only the rest is rounded to whole numbers:

    row   = lean * direction + scale * codes + residual
    query = lean * direction + scale * codes + residual

Their product is then `lean * lean + scale * scale * (codes . codes)`, but for terms with a
residual, which the Cauchy-Schwarz inequality bounds by norms.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT8, INT32, INT64, UINT8
from tensorwire.cpu.codegen.assembler import CACHE_LINE
from tensorwire.search.rounding import BIAS, GROUP, LEAST_NORM, MOST_NORM, RowFigure, round_vectors

# A tile holds the codes of these many rows, four of each in turn, and then their `RowFigure`s.
TILE_ROWS = 16
# Versions share the chunks in which they do not differ.
CHUNK_TILES = 16
# Wider rows could overflow a sum of products of codes.
MOST_WIDTH = 1 << 15

_SAMPLED_ROWS = 512
# So many at a time, which stay in the cache.
_ENCODED_ELEMENTS = 100_000


def padded_width(width: int) -> int:
    return -(-width // GROUP) * GROUP


def _tile_bytes(width: int) -> int:
    return TILE_ROWS * (padded_width(width) + len(RowFigure) * FLOAT32.itemsize)


def tile_count(length: int) -> int:
    return -(-length // TILE_ROWS)


def _chunk_count(length: int) -> int:
    return -(-tile_count(length) // CHUNK_TILES)


def _slot_count(length: int) -> int:
    """With an eighth to spare, and a few, for new rows and for chunks that are being replaced."""
    return _chunk_count(length) * 9 // 8 + 4


def sketch_bytes(length: int, width: int) -> int:
    return _slot_count(length) * CHUNK_TILES * _tile_bytes(width)


def _norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.vecdot(vectors, vectors)))


def _in_range(norms: Array) -> Array:
    return (norms >= LEAST_NORM) & (norms <= MOST_NORM)


def _common_direction(matrix: Array) -> Array:
    """A unit vector, or zeros. Any would give right bounds, and this one gives narrow ones."""
    sample = matrix[:: max(1, len(matrix) // _SAMPLED_ROWS)].astype(FLOAT64)
    norms = _norms(sample)
    usable = _in_range(norms)
    total = (sample[usable] / norms[usable, None]).sum(axis=0)
    return np.asarray(total / norm if _in_range(norm := _norms(total)) else 0 * total)


class Rounded(NamedTuple):
    codes: Array
    # For queries: what the rows' bias adds to their products.
    biases: Array
    figures: Array


def _rounded(
    vectors: Array | Sequence[Array], direction: Array, are_queries: bool, sums_in_16_bits: bool
) -> Rounded:
    count, copies = len(vectors), np.array(vectors, FLOAT64, order="C")
    codes = np.empty((count, padded_width(len(direction))), INT8)
    rounded = Rounded(codes, np.empty(count, INT32), np.empty((count, len(RowFigure)), FLOAT32))
    round_vectors(*rounded, copies, direction, are_queries, sums_in_16_bits)
    return rounded


def _encode_tiles(matrix: Array, direction: Array, tiles: Array) -> Array:
    """The matrix's last tile is moved back to fit, over some of the one before."""
    firsts = np.minimum(tiles * TILE_ROWS, len(matrix) - TILE_ROWS)
    rows = matrix[(firsts[:, None] + np.arange(TILE_ROWS)).ravel()]
    codes, _, figures = _rounded(rows, direction, are_queries=False, sums_in_16_bits=False)
    words = np.concatenate([(codes.view(UINT8) ^ BIAS).view(INT32), figures.view(INT32)], axis=1)
    by_tile = words.reshape(len(tiles), TILE_ROWS, -1).swapaxes(1, 2)
    return by_tile.reshape(len(tiles), -1).view(UINT8)


class _Slots:
    """Room for the chunks of a sketch and of its revisions. One block, so it gets huge pages."""

    def __init__(self, length: int, width: int) -> None:
        self.nbytes = sketch_bytes(length, width)
        memory = np.empty(self.nbytes + CACHE_LINE, UINT8)
        aligned = memory[-memory.ctypes.data % CACHE_LINE :][: self.nbytes]
        self._slots = aligned.reshape(_slot_count(length), CHUNK_TILES, -1)
        self._free = list(reversed(range(len(self._slots))))

    def take(self, count: int) -> list[Array] | None:
        """Each is free again once no sketch has it. None if too few are free."""
        chunks = []
        for _ in range(count):
            try:
                number = self._free.pop()
            except IndexError:
                return None
            chunks.append(self._slots[number])
            weakref.finalize(chunks[-1], self._free.append, number).atexit = False
        return chunks

    def write(self, chunk_addresses: Array, places: Array, tiles: Array) -> None:
        numbers = (chunk_addresses - self._slots.ctypes.data) // self._slots.strides[0]
        self._slots[numbers, places] = tiles


class Sketch:
    """Of one version of a matrix with at least a tile of rows. It never changes."""

    def __init__(
        self, length: int, direction: Array, slots: _Slots, chunks: list[Array], addresses: Array
    ) -> None:
        self.length, self.direction, self.nbytes = length, direction, slots.nbytes
        self.shape = length, len(direction)
        self._slots, self._chunks = slots, chunks
        # Of the chunks, for native code.
        self.addresses = addresses

    @staticmethod
    def of(matrix: Array, check: Callable[[], None]) -> "Sketch":
        """`check` is called often, and may raise to stop the work."""
        empty = Sketch(0, _common_direction(matrix), _Slots(*matrix.shape), [], np.empty(0, INT64))
        sketch = empty.revised(matrix, empty.stale_tiles(len(matrix), np.empty(0, INT64)), check)
        assert sketch
        return sketch

    def stale_tiles(self, length: int, changed_rows: Array) -> Array:
        """The tiles that differ in a version of this length. The last overlaps the one before."""
        tiles = changed_rows // TILE_ROWS
        if length == self.length and not (changed_rows >= length - TILE_ROWS).any():
            return np.unique(tiles)
        last = max(0, tile_count(min(length, self.length)) - 1)
        return np.union1d(tiles, np.arange(last, tile_count(length)))

    def revised(self, matrix: Array, tiles: Array, check: Callable[[], None]) -> "Sketch | None":
        """That of a version whose `stale_tiles` are these. None if there is too little room."""
        numbers = [*dict.fromkeys((tiles // CHUNK_TILES).tolist())]
        if (fresh := self._slots.take(len(numbers))) is None:
            return None
        return self._with(matrix, self._slots, zip(numbers, fresh, strict=True), tiles, check)

    def moved(self, matrix: Array, tiles: Array, check: Callable[[], None]) -> "Sketch":
        """As `revised`, in memory of its own."""
        slots = _Slots(*matrix.shape)
        fresh = enumerate(slots.take(_chunk_count(len(matrix))) or ())
        return self._with(matrix, slots, fresh, tiles, check)

    def _with(
        self,
        matrix: Array,
        slots: _Slots,
        fresh: Iterable[tuple[int, Array]],
        tiles: Array,
        check: Callable[[], None],
    ) -> "Sketch":
        """`fresh` has memory for some chunks, in order, among which are those of all the tiles."""
        count = _chunk_count(len(matrix))
        chunks, addresses = self._chunks[:count], np.empty(count, INT64)
        addresses[: len(chunks)] = self.addresses[:count]
        for number, chunk in fresh:
            check()
            if number < len(chunks):
                chunk[...] = chunks[number]
            chunks[number : number + 1], addresses[number] = [chunk], chunk.ctypes.data
        step = max(1, _ENCODED_ELEMENTS // (TILE_ROWS * matrix.shape[1]))
        for some in (tiles[first : first + step] for first in range(0, len(tiles), step)):
            check()
            encoded = _encode_tiles(matrix, self.direction, some)
            slots.write(addresses[some // CHUNK_TILES], some % CHUNK_TILES, encoded)
        return Sketch(len(matrix), self.direction, slots, chunks, addresses)


def can_encode(queries: Array) -> bool:
    """`queries` are float64 rows."""
    squares = np.vecdot(queries, queries).tolist()
    return all(LEAST_NORM**2 <= each <= MOST_NORM**2 for each in squares)


def encode_queries(queries: Sequence[Array], direction: Array, sums_in_16_bits: bool) -> Rounded:
    return _rounded(queries, direction, True, sums_in_16_bits)
