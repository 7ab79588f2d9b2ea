"""Matrix products, a tile of the result at a time in registers.

BLAS's order of summation depends on the factors' sizes and layout. Here each element is summed in
one order whatever the layout or the tile: runs of `RUN` terms from first to last, then the runs.
So two tiles that are compiled at the start serve every product, until one for its width is ready.
"""

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.cpu.codegen.emitting import Buffer, Code, Operand, Register, Variable, transposed
from tensorwire.cpu.codegen.variants import at_start, once_worthwhile
from tensorwire.cpu.numba.simd import VECTOR_BYTES

RUN = 256
# A tile is two vectors wide. Its sums, one row of `right` and one factor fill 15 of 16 registers.
_TILE_BYTES = 2 * VECTOR_BYTES
_TILE_ROWS = 6
_NARROW_TILE_ROWS = 8
# The elements of `right` that are packed at a time, to stay in the second cache.
_PACKED_ELEMENTS = 2**15
_FEW_ROWS = 32
_TINY = 4
# Rows of a column-major `left` are packed too, if they meet more strips than this.
_FEW_STRIPS = 2


def _padded(width: int) -> int:
    return 1 << (width - 1).bit_length()


def _load_row(row: Buffer, first: Operand, width: int, dense: bool) -> Register:
    """`width` elements, with the last repeated to fill a vector."""
    row = row.starting(first)
    values = row.load(lanes=width) if dense else row.load().lanes([0] * width)
    for lane in () if dense else range(1, width):
        values = values.with_lane(lane, row.load(lane))
    return values.lanes([min(lane, width - 1) for lane in range(_padded(width))])


def _has_gaps(x: Buffer, axis: int) -> Register:
    return (x.strides[axis] < x.dtype.itemsize) | (x.strides[axis] > x.dtype.itemsize)


def spread_rows(
    code: Code, rows: Register, height: int, apart: Register | None = None
) -> Iterator[list[Register]]:
    """A loop over the rows, `height` at a time. Past the end, a group repeats its first.

    A group's rows lie far apart, unless `apart` is false. The processor then fetches ahead on each
    as a stream of its own, which doubles the rate at which one core reads memory.
    """
    groups = (rows + (height - 1)) / height
    gap, step = groups, code.integer(1)
    if apart is not None:
        gap, step = gap.where(apart, 1), step.where(apart, height)
    for first in code.range(0, groups * step, step):
        numbers = [first + gap * i for i in range(height)]
        yield [number.where(number < rows, first) for number in numbers]


def poison_with(so_far: Variable, values: list[Register]) -> None:
    """Turn `so_far` from 0 into NaN if a value is not finite, or their sum is not."""
    total = functools.reduce(operator.add, values)
    so_far.value += total - total


def is_poisoned(poison: Variable) -> Register:
    return (~(poison.value <= 0)).any()


def _multiply_tiny(
    code: Code, out: Buffer, left: Buffer, right: Buffer, sizes: tuple[int, int, int], dense: bool
) -> Register:
    rows, depth, width = sizes
    zero = code.zeros(out.dtype, _padded(width))
    poison = Variable(zero)
    for member in code.range(0, out.shape[0]):
        factors = [_load_row(right.at(member, k), 0, width, dense) for k in range(depth)]
        sums = [zero] * rows
        for row in range(rows):
            for k, factor in enumerate(factors):
                scalar = left.load(member, row, k).lanes([0] * _padded(width))
                sums[row] = scalar.times_plus(factor, sums[row])
            out.store(sums[row].lanes(list(range(width))), member, row, 0)
        poison_with(poison, sums)
    return is_poisoned(poison)


class _Panel(NamedTuple):
    """One run of the terms, for as many strips as are packed at a time."""

    strips: Register
    # Where the last strip of the whole product starts.
    last_column: Register
    length: Register
    adds: Register


class _Tiles:
    """Writes the loops for one shape of tile. A strip is a tile's width of columns.

    There is at least one whole strip. The last is moved back to fit, over some of the one before.
    """

    def __init__(self, code: Code, dtype: DType, tile: tuple[int, int], distances: bool) -> None:
        self._code, self._distances = code, distances
        self.height, self.width = tile
        self._lanes = _padded(self.width)
        self._zero = code.zeros(dtype, self._lanes)
        self.poison = Variable(self._zero)
        self._strips = code.room(dtype, _PACKED_ELEMENTS // self._lanes, self._lanes)
        self._lines = code.room(dtype, self.height, RUN + 16)

    def add_panel(self, target: Buffer, a: Buffer, b: Buffer, panel: _Panel) -> None:
        self._pack_strips(b, panel)
        for numbers in spread_rows(
            self._code, a.shape[0], self.height, a.strides[1] < a.strides[0]
        ):
            lines = self._packed_if_worthwhile([a.at(number) for number in numbers], panel)
            for strip in self._code.range(0, panel.strips):
                column = (strip * self.width).at_most(panel.last_column)
                places = [target.at(number).starting(column) for number in numbers]
                for place in places:
                    place.prefetch(self.width - 1)
                sums = self._sum_run(
                    lines, self._strips.starting(strip * panel.length), panel.length
                )
                with self._code.when(panel.adds):
                    done = (strip * self.width - column).where(strip > 0, 0)
                    self._add_earlier_runs(sums, places, done)
                for total, place in zip(sums, places, strict=True):
                    place.store(total.value.lanes(list(range(self.width))))
                poison_with(self.poison, [total.value for total in sums])

    def _pack_strips(self, b: Buffer, panel: _Panel) -> None:
        """Either way, `b` is read in the order in which it lies."""

        def pack(strip: Register, k: Register, dense: bool) -> None:
            column = (strip * self.width).at_most(panel.last_column)
            values = _load_row(b.at(k), column, self.width, dense)
            self._strips.store(values, strip * panel.length + k)

        has_gaps = _has_gaps(b, 1)
        with self._code.when(~has_gaps):
            for k in self._code.range(0, panel.length):
                for strip in self._code.range(0, panel.strips):
                    pack(strip, k, dense=True)
        with self._code.when(has_gaps):
            for strip in self._code.range(0, panel.strips):
                for k in self._code.range(self._pack_squares(b, strip, panel), panel.length):
                    pack(strip, k, dense=False)

    def _pack_squares(self, b: Buffer, strip: Register, panel: _Panel) -> Operand:
        """Transpose a column-major `b` a square at a time. Returns how many terms that did."""
        side = VECTOR_BYTES // b.dtype.itemsize
        if self.width % side:
            return 0
        done = (panel.length & -side).where(~_has_gaps(b, 0), 0)
        column = (strip * self.width).at_most(panel.last_column)
        for k in self._code.range(0, done, side):
            for first in range(0, self.width, side):
                columns = [b.load(k, column + first + i, lanes=side) for i in range(side)]
                for i, row in enumerate(transposed(columns, b.dtype)):
                    self._strips.store(row, strip * panel.length + k + i, first)
        return done

    def _packed_if_worthwhile(self, lines: list[Buffer], panel: _Panel) -> list[Buffer]:
        """Terms that lie far apart would push one another out of the cache for each strip."""
        if self.width * lines[0].dtype.itemsize < _TILE_BYTES:
            return lines
        packs = (lines[0].strides[0] > VECTOR_BYTES) & (panel.strips > _FEW_STRIPS)
        with self._code.when(packs):
            for k in self._code.range(0, panel.length):
                for number, line in enumerate(lines):
                    self._lines.store(line.load(k), number, k)
        stride = self._lines.strides[1].where(packs, lines[0].strides[0])
        starts = [self._lines.at(i).start.where(packs, line.start) for i, line in enumerate(lines)]
        return [lines[0]._replace(start=start, strides=(stride,)) for start in starts]

    def _sum_run(self, lines: list[Buffer], factors: Buffer, length: Register) -> list[Variable]:
        sums = [Variable(self._zero) for _ in lines]
        for k in self._code.range(0, length):
            factor = factors.load(k, lanes=self._lanes)
            for line, total in zip(lines, sums, strict=True):
                scalar = line.load(k).lanes([0] * self._lanes)
                pair = [scalar - factor] * 2 if self._distances else [scalar, factor]
                total.value = pair[0].times_plus(pair[1], total.value)
        return sums

    def _add_earlier_runs(self, sums: list[Variable], places: list[Buffer], done: Register) -> None:
        """The strip before has added this run to the first `done` columns already."""
        is_done = done.first_lanes(self._lanes)
        for total, place in zip(sums, places, strict=True):
            earlier = _load_row(place, 0, self.width, dense=True)
            total.value = earlier.where(is_done, total.value + earlier)


def _multiply_tiles(
    code: Code, out: Buffer, left: Buffer, right: Buffer, tile: tuple[int, int], distances: bool
) -> Register:
    (count, _, columns), depth = out.shape, left.shape[2]
    tiles = _Tiles(code, out.dtype, tile, distances)
    most_strips = code.integer(_PACKED_ELEMENTS // _padded(tiles.width)) / depth.at_most(RUN)
    for member in code.range(0, count):
        for first in code.range(0, columns, most_strips * tiles.width):
            strips = ((columns - first + (tiles.width - 1)) / tiles.width).at_most(most_strips)
            for start in code.range(0, depth, RUN):
                length = (depth - start).at_most(RUN)
                tiles.add_panel(
                    out.dense().at(member).starting(0, first),
                    left.at(member).starting(0, start),
                    right.at(member).starting(start, first),
                    _Panel(strips, columns - first - tiles.width, length, adds=start > 0),
                )
    return is_poisoned(tiles.poison)


_GENERAL = {
    (dtype, wide, distances): at_start(
        _multiply_tiles,
        *[(dtype, 3)] * 3,
        tile=(_TILE_ROWS, _TILE_BYTES // dtype.itemsize) if wide else (_NARROW_TILE_ROWS, 1),
        distances=distances,
    )
    for dtype in (FLOAT32, FLOAT64)
    for wide in (False, True)
    for distances in (False, True)
}


def _as_real(out: Array, left: Array, right: Array) -> tuple[Array, Array, Array]:
    """Real parts of `left` meet the rows of `right`, and imaginary parts those rows times i."""
    count, depth, columns = right.shape
    both = np.empty((count, depth, 2, columns), right.dtype)
    both[:, :, 0], both.imag[:, :, 1] = right, right.real
    # NumPy 2.4's `negative` misreads some strides when `out` has gaps.
    np.multiply(right.imag, -1, out=both.real[:, :, 1])
    real = out.real.dtype
    right = both.reshape(count, 2 * depth, columns)
    return out.view(real), np.ascontiguousarray(left).view(real), right.view(real)


def multiply(out: Array, left: Array, right: Array, distances: bool = False) -> bool:
    """Fill a stack whose rows have no gaps. False means that every result is finite.

    With `distances`, the terms are squared differences in place of products.
    """
    if out.dtype.kind == "c":
        out, left, right = _as_real(out, left, right)
    (_, rows, columns), depth = out.shape, left.shape[2]
    if rows < _FEW_ROWS < columns and right.strides[1] == right.itemsize != right.strides[2]:
        # Packing the wide factor would cost more than the product, whose transpose has its bits.
        transposed = np.empty(out.mT.shape, out.dtype)
        doubtful = multiply(transposed, right.mT, left.mT, distances)
        out[...] = transposed.mT
        return doubtful
    arrays, full = (out, left, right), _TILE_BYTES // out.itemsize
    general, work = _GENERAL[out.dtype, columns >= full, distances], out.size * depth
    if max(rows, depth, columns) <= _TINY and not distances:
        dense = right.strides[2] == right.itemsize or columns == 1
        own = once_worthwhile(
            _multiply_tiny, arrays, work, sizes=(rows, depth, columns), dense=dense
        )
    elif columns < full or rows <= _TINY:
        width = min(columns, full)
        tile = min(_padded(rows), _TILE_ROWS if 2 * width > full else _NARROW_TILE_ROWS), width
        own = once_worthwhile(_multiply_tiles, arrays, work, tile=tile, distances=distances)
    else:
        own = None
    return (own or general)(*arrays)
