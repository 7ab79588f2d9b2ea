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
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.variants import at_start, once_worthwhile
from tensorwire.cpu.codegen.vectors import (
    any_lane,
    ceil_divide,
    first_lanes,
    multiply_add,
    round_down,
    shuffle,
    smaller,
    splat,
    transposed,
    with_lane,
)
from tensorwire.cpu.kernels.linalg.products.conversion import is_column_major

RUN = 256
# A tile is two vectors wide. Its sums, one row of `right` and one factor fill 15 of 16 registers.
_TILE_BYTES = 2 * VECTOR_BYTES
_TILE_ROWS = 6
_NARROW_TILE_ROWS = 8
# The elements of `right` that are packed at a time, to stay in the second cache.
_PACKED_ELEMENTS = 2**15
# Packed rows of `left` are this many elements apart, which keeps them out of one cache set.
_LINE_PITCH = RUN + 16
_FEW_ROWS = 32
_TINY = 4
# Rows of a column-major `left` are packed too, if they meet more strips than this.
_FEW_STRIPS = 2


def _padded(width: int) -> int:
    """The next power of two."""
    return 1 << (width - 1).bit_length()


def _load_row(row: Buffer, first: Elements | int, width: int, dense: bool) -> Elements:
    """`width` elements, with the last repeated to fill a vector."""
    row = row.starting(first)
    if dense:
        values = row.load(lanes=width)
    else:
        values = splat(row.load(), width)
        for lane in range(1, width):
            values = with_lane(values, lane, row.load(lane))
    return shuffle(values, [min(lane, width - 1) for lane in range(_padded(width))])


def _has_gaps(x: Buffer, axis: int) -> Elements:
    return ~x.strides[axis].equals(x.dtype.itemsize)


def spread_rows(
    code: Assembler, rows: Elements, height: int, apart: Elements | None = None
) -> Iterator[list[Elements]]:
    """A loop over the rows, `height` at a time. Past the end, a group repeats its first.

    A group's rows lie far apart, unless `apart` is false. The processor then fetches ahead on each
    as a stream of its own, which doubles the rate at which one core reads memory.
    """
    groups = ceil_divide(rows, height)
    gap, step = groups, code.integer(1)
    if apart is not None:
        gap, step = where(apart, gap, 1), where(apart, step, height)
    for first in code.range(0, groups * step, step):
        numbers = [first + gap * i for i in range(height)]
        yield [where(number < rows, number, first) for number in numbers]


def poison_with(so_far: Variable, values: list[Elements]) -> None:
    """Turn `so_far` from 0 into NaN if a value is not finite, or their sum is not."""
    total = functools.reduce(operator.add, values)
    so_far.value += total - total


def is_poisoned(poison: Variable) -> Elements:
    return any_lane(~(poison.value <= 0))


def _multiply_tiny(
    code: Assembler,
    out: Buffer,
    left: Buffer,
    right: Buffer,
    sizes: tuple[int, int, int],
    dense: bool,
) -> Elements:
    rows, depth, width = sizes
    zero = code.literal(0, out.dtype, _padded(width))
    poison = Variable(zero)
    for member in code.range(0, out.shape[0]):
        factors = [_load_row(right.at(member, k), 0, width, dense) for k in range(depth)]
        sums = [zero] * rows
        for row in range(rows):
            for k, factor in enumerate(factors):
                scalar = splat(left.load(member, row, k), _padded(width))
                sums[row] = multiply_add(scalar, factor, sums[row])
            out.store(shuffle(sums[row], range(width)), member, row, 0)
        poison_with(poison, sums)
    return is_poisoned(poison)


class _Panel(NamedTuple):
    """One run of the terms, for as many strips as are packed at a time."""

    strips: Elements
    # Where the last strip of the whole product starts.
    last_column: Elements
    length: Elements
    adds: Elements


class _Tiles:
    """Writes the loops for one shape of tile. A strip is a tile's width of columns.

    There is at least one whole strip. The last is moved back to fit, over some of the one before.
    """

    def __init__(
        self, code: Assembler, dtype: DType, tile: tuple[int, int], distances: bool
    ) -> None:
        self._code, self._distances = code, distances
        self.height, self.width = tile
        self._lanes = _padded(self.width)
        self._zero = code.literal(0, dtype, self._lanes)
        self.poison = Variable(self._zero)
        self._strips = scratch(code, dtype, _PACKED_ELEMENTS // self._lanes, self._lanes)
        self._lines = scratch(code, dtype, self.height, _LINE_PITCH)

    def add_panel(self, target: Buffer, a: Buffer, b: Buffer, panel: _Panel) -> None:
        self._pack_strips(b, panel)
        for numbers in spread_rows(
            self._code, a.shape[0], self.height, a.strides[1] < a.strides[0]
        ):
            lines = self._packed_if_worthwhile([a.at(number) for number in numbers], panel)
            for strip in self._code.range(0, panel.strips):
                column = smaller(strip * self.width, panel.last_column)
                places = [target.at(number).starting(column) for number in numbers]
                for place in places:
                    place.prefetch(self.width - 1)
                sums = self._sum_run(
                    lines, self._strips.starting(strip * panel.length), panel.length
                )
                with self._code.if_(panel.adds):
                    done = where(strip > 0, strip * self.width - column, 0)
                    self._add_earlier_runs(sums, places, done)
                for total, place in zip(sums, places, strict=True):
                    place.store(shuffle(total.value, range(self.width)))
                poison_with(self.poison, [total.value for total in sums])

    def _pack_strips(self, b: Buffer, panel: _Panel) -> None:
        """Either way, `b` is read in the order in which it lies."""

        def pack(strip: Elements, k: Elements, dense: bool) -> None:
            column = smaller(strip * self.width, panel.last_column)
            values = _load_row(b.at(k), column, self.width, dense)
            self._strips.store(values, strip * panel.length + k)

        with self._code.if_(~_has_gaps(b, 1)):
            for k in self._code.range(0, panel.length):
                for strip in self._code.range(0, panel.strips):
                    pack(strip, k, dense=True)
        with self._code.else_():
            for strip in self._code.range(0, panel.strips):
                for k in self._code.range(self._pack_squares(b, strip, panel), panel.length):
                    pack(strip, k, dense=False)

    def _pack_squares(self, b: Buffer, strip: Elements, panel: _Panel) -> Elements | int:
        """Transpose a column-major `b` a square at a time. Returns how many terms that did."""
        side = VECTOR_BYTES // b.dtype.itemsize
        if self.width % side:
            return 0
        done = where(~_has_gaps(b, 0), round_down(panel.length, side), 0)
        column = smaller(strip * self.width, panel.last_column)
        for k in self._code.range(0, done, side):
            for first in range(0, self.width, side):
                columns = [b.load(k, column + first + i, lanes=side) for i in range(side)]
                for i, row in enumerate(transposed(columns)):
                    self._strips.store(row, strip * panel.length + k + i, first)
        return done

    def _packed_if_worthwhile(self, lines: list[Buffer], panel: _Panel) -> list[Buffer]:
        """Terms that lie far apart would push one another out of the cache for each strip."""
        if self.width * lines[0].dtype.itemsize < _TILE_BYTES:
            return lines
        packs = (lines[0].strides[0] > VECTOR_BYTES) & (panel.strips > _FEW_STRIPS)
        with self._code.if_(packs):
            for k in self._code.range(0, panel.length):
                for number, line in enumerate(lines):
                    self._lines.store(line.load(k), number, k)
        stride = where(packs, self._lines.strides[1], lines[0].strides[0])
        starts = [where(packs, self._lines.at(i).start, line.start) for i, line in enumerate(lines)]
        return [lines[0]._replace(start=start, strides=(stride,)) for start in starts]

    def _sum_run(self, lines: list[Buffer], factors: Buffer, length: Elements) -> list[Variable]:
        sums = [Variable(self._zero) for _ in lines]
        for k in self._code.range(0, length):
            factor = factors.load(k, lanes=self._lanes)
            for line, total in zip(lines, sums, strict=True):
                scalar = splat(line.load(k), self._lanes)
                if self._distances:
                    difference = scalar - factor
                    total.value = multiply_add(difference, difference, total.value)
                else:
                    total.value = multiply_add(scalar, factor, total.value)
        return sums

    def _add_earlier_runs(self, sums: list[Variable], places: list[Buffer], done: Elements) -> None:
        """The strip before has added this run to the first `done` columns already."""
        is_done = first_lanes(done, self._lanes)
        for total, place in zip(sums, places, strict=True):
            earlier = _load_row(place, 0, self.width, dense=True)
            total.value = where(is_done, earlier, total.value + earlier)


def _multiply_tiles(
    code: Assembler,
    out: Buffer,
    left: Buffer,
    right: Buffer,
    tile: tuple[int, int],
    distances: bool,
) -> Elements:
    (count, _, columns), depth = out.shape, left.shape[2]
    tiles = _Tiles(code, out.dtype, tile, distances)
    most_strips = quotient(
        code.integer(_PACKED_ELEMENTS // _padded(tiles.width)), smaller(depth, RUN)
    )
    for member in code.range(0, count):
        for first in code.range(0, columns, most_strips * tiles.width):
            strips = smaller(ceil_divide(columns - first, tiles.width), most_strips)
            for start in code.range(0, depth, RUN):
                length = smaller(depth - start, RUN)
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
    if rows < _FEW_ROWS < columns and is_column_major(right):
        # Packing the wide factor would cost more than the product, whose transpose has its bits.
        transpose = np.empty(out.mT.shape, out.dtype)
        doubtful = multiply(transpose, right.mT, left.mT, distances)
        out[...] = transpose.mT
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
