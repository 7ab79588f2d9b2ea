"""Writes the loops of a matrix product, which find a tile of the result at a time in registers.

BLAS's order of summation depends on the factors' sizes and layout. Here each element is summed in
one order whatever the layout or the tile: runs of `RUN` terms from first to last, then the runs.
"""

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from tensorwire.core.dtypes import DType
from tensorwire.cpu.codegen.assembler import CACHE_LINE, Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.vectors import (
    any_lane,
    ceil_divide,
    first_lanes,
    larger,
    multiply_add,
    round_down,
    shuffle,
    smaller,
    splat,
    transposed,
    with_lane,
)
from tensorwire.cpu.kernels.linalg.products.pieces import own_piece

RUN = 256
# The usual tile is two vectors wide.
TILE_BYTES = 2 * VECTOR_BYTES
# How much of `right` is packed at a time, to stay in the second cache.
PACKED_BYTES = 256 << 10
# How many rows of `right` ahead packing prefetches, since the processor sees no stream in them.
_ROWS_AHEAD = 8
_BYTES_AHEAD = 4096
# Terms that lie further apart than this are packed even for one strip.
_FAR_BYTES = 256


def padded(width: int) -> int:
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
    return shuffle(values, [min(lane, width - 1) for lane in range(padded(width))])


def _has_gaps(x: Buffer, axis: int) -> Elements:
    return ~x.strides[axis].equals(x.dtype.itemsize)


def spread_rows(
    code: Assembler, rows: Elements, height: int, apart: Elements
) -> Iterator[list[Elements]]:
    """A loop over the rows, `height` at a time. Past the end, a group repeats its first.

    A group's rows lie far apart, unless `apart` is false. The processor then fetches ahead on each
    as a stream of its own.
    """
    groups = ceil_divide(rows, height)
    gap, step = where(apart, groups, 1), where(apart, code.integer(1), height)
    for first in code.range(0, groups * step, step):
        numbers = [first + gap * i for i in range(height)]
        yield [where(number < rows, number, first) for number in numbers]


def poison_with(so_far: Variable, values: list[Elements]) -> None:
    """Turn `so_far` from 0 into NaN if a value is not finite, or their sum is not."""
    total = functools.reduce(operator.add, values)
    so_far.value += total - total


def is_poisoned(poison: Variable) -> Elements:
    return any_lane(~(poison.value <= 0))


def _with_strides(stack: Buffer, known: tuple[int, int]) -> Buffer:
    pairs = zip((0, *known), stack.strides, strict=True)
    return stack._replace(strides=tuple(stack.code.integer(n) if n else own for n, own in pairs))


def multiply_tiny(
    code: Assembler,
    out: Buffer,
    left: Buffer,
    right: Buffer,
    cuts: Buffer,
    sizes: tuple[int, int, int],
    strides: tuple[tuple[int, int], ...],
) -> Elements:
    """Each result is one tile. `strides` are those within a matrix of each stack.

    A depth of 0 stands for any that makes one run, and a stride of 0 for any.
    """
    (rows, depth, width), dense = sizes, strides[2][1] == out.dtype.itemsize
    out, left, right = map(_with_strides, (out, left, right), strides)
    out, left, right, _ = own_piece(code, (out, left, right), cuts, (rows, width))
    zero = code.literal(0, out.dtype, padded(width))
    poison = Variable(zero)
    for member in code.range(0, out.shape[0]):
        sums = [Variable(zero) for _ in range(rows)]
        for k in range(depth) if depth else code.range(0, left.shape[2]):
            factor = _load_row(right.at(member, k), 0, width, dense)
            for row, total in enumerate(sums):
                scalar = splat(left.load(member, row, k), padded(width))
                total.value = multiply_add(scalar, factor, total.value)
        for row, total in enumerate(sums):
            out.store(shuffle(total.value, range(width)), member, row, 0)
        poison_with(poison, [total.value for total in sums])
    return is_poisoned(poison)


def multiply_narrow(
    code: Assembler, out: Buffer, left: Buffer, right: Buffer, cuts: Buffer, depth: int
) -> Elements:
    """Short rows with no gaps between them, times one column. Each lane has a row.

    The rows fill a vector. The last vector of them may overlap the one before.
    """
    lanes = VECTOR_BYTES // out.dtype.itemsize
    out, left, right, _ = own_piece(code, (out, left, right), cuts, (lanes, 1))
    (count, rows, _), zero = out.shape, code.literal(0, out.dtype, lanes)
    poison = Variable(zero)
    for member in code.range(0, count):
        factors = [splat(right.load(member, k), lanes) for k in range(depth)]
        for nominal in code.range(0, rows, lanes):
            row, total = smaller(nominal, rows - lanes), zero
            code.prefetch(left.at(member, row).start, depth * VECTOR_BYTES, _BYTES_AHEAD)
            block = left.load(member, row, lanes=lanes * depth)
            for k, factor in enumerate(factors):
                total = multiply_add(shuffle(block, range(k, lanes * depth, depth)), factor, total)
            out.store(total, member, row)
            poison_with(poison, [total])
    return is_poisoned(poison)


class _Panel(NamedTuple):
    """One run of the terms, for as many strips as are packed at a time."""

    strips: Elements
    # Where the last strip of the whole product starts.
    last_column: Elements
    length: Elements
    adds: Elements
    # As a `Piece` has it.
    diagonal: Elements


class _Tiles:
    """Writes the loops for one shape of tile. A strip is a tile's width of columns.

    There is at least one whole strip. The last is moved back to fit, over some of the one before.
    """

    def __init__(
        self, code: Assembler, dtype: DType, tile: tuple[int, int], distances: bool
    ) -> None:
        self._code, self._distances = code, distances
        self.height, self.width = tile
        # A row of a tile is in parts of a vector at most. The last may overlap the one before.
        self._part = part = min(self.width, VECTOR_BYTES // dtype.itemsize)
        self._offsets = [min(first, self.width - part) for first in range(0, self.width, part)]
        self._lanes = padded(part)
        self._zero = code.literal(0, dtype, self._lanes)
        self.poison = Variable(self._zero)
        pitch = self._lanes * len(self._offsets)
        self.packed_terms = PACKED_BYTES // (pitch * dtype.itemsize)
        self._strips = scratch(code, dtype, self.packed_terms, pitch)
        self._lines = scratch(code, dtype, RUN, padded(self.height))

    def add_panel(self, target: Buffer, a: Buffer, b: Buffer, panel: _Panel) -> None:
        self._pack_strips(b, panel)
        rows = a.shape[0]
        # Only rows that are neighbours can leave out the same strips.
        apart = (a.strides[1] < a.strides[0]) & (panel.diagonal + rows <= self.width)
        for numbers in spread_rows(self._code, rows, self.height, apart):
            lines = self._lines_of(a, numbers, panel)
            skipped = quotient(larger(panel.diagonal + numbers[0], 0), self.width)
            for strip in self._code.range(skipped, panel.strips):
                column = smaller(strip * self.width, panel.last_column)
                places = [target.at(number).starting(column) for number in numbers]
                for place in places:
                    self._code.prefetch(place.start, self._strips.dtype.itemsize * self.width + 1)
                sums = self._sum_run(
                    lines, self._strips.starting(strip * panel.length), panel.length
                )
                parts = [place.starting(offset) for place in places for offset in self._offsets]
                with self._code.if_(panel.adds):
                    done = where(strip > 0, strip * self.width - column, 0)
                    self._add_earlier_runs(sums, parts, done)
                for total, part in zip(sums, parts, strict=True):
                    part.store(shuffle(total.value, range(self._part)))
                poison_with(self.poison, [total.value for total in sums])

    def _pack_strips(self, b: Buffer, panel: _Panel) -> None:
        """Either way, `b` is read in the order in which it lies."""

        def pack(strip: Elements, k: Elements, dense: bool) -> None:
            column = smaller(strip * self.width, panel.last_column)
            for number, offset in enumerate(self._offsets):
                values = _load_row(b.at(k), column + offset, self._part, dense)
                self._strips.store(values, strip * panel.length + k, number * self._lanes)
            if dense:
                ahead = b.at(k + _ROWS_AHEAD, column).start
                self._code.prefetch(ahead, self.width * b.dtype.itemsize)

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
        if self.width < side:
            return 0
        done = where(~_has_gaps(b, 0), round_down(panel.length, side), 0)
        column = smaller(strip * self.width, panel.last_column)
        for place in self._code.range(0, self.width, side):
            first = column + smaller(place, self.width - side)
            for k in self._code.range(0, done, side):
                columns = [b.load(k, first + i, lanes=side) for i in range(side)]
                for i, row in enumerate(transposed(columns)):
                    b.prefetch(k, first + (side + i))
                    self._strips.store(row, strip * panel.length + k + i, place)
        return done

    def _lines_of(self, a: Buffer, numbers: list[Elements], panel: _Panel) -> list[Buffer]:
        """Rows of `a`. Those of a column-major one are mostly packed.

        Their terms lie far apart, and would push one another out of the cache for each strip.
        """
        lines, first = [a.at(number) for number in numbers], numbers[0]
        # A masked load needs a vector, which one row would not make.
        if self.height == 1 or self.width * a.dtype.itemsize < TILE_BYTES:
            return lines
        is_reread = (panel.strips > 1) & (a.strides[1] > VECTOR_BYTES)
        packs = ~_has_gaps(a, 0) & (is_reread | (a.strides[1] > _FAR_BYTES))
        with self._code.if_(packs):
            within = first_lanes(a.shape[0] - first, padded(self.height))
            for k in self._code.range(0, panel.length):
                column = a.at(first, k).start
                self._lines.store(self._code.load_some(column, a.dtype, within), k)
                self._code.prefetch(column, ahead=CACHE_LINE)
        stride = where(packs, self._lines.strides[0], a.strides[1])
        starts = [
            where(packs, self._lines.at(0, number - first).start, line.start)
            for number, line in zip(numbers, lines, strict=True)
        ]
        return [lines[0]._replace(start=start, strides=(stride,)) for start in starts]

    def _sum_run(self, lines: list[Buffer], factors: Buffer, length: Elements) -> list[Variable]:
        """Each part of the first row, then of the second, and so on."""
        places = range(0, len(self._offsets) * self._lanes, self._lanes)
        sums = [[Variable(self._zero) for _ in places] for _ in lines]
        for k in self._code.range(0, length):
            parts = [factors.load(k, place, lanes=self._lanes) for place in places]
            for line, totals in zip(lines, sums, strict=True):
                scalar = splat(line.load(k), self._lanes)
                for factor, total in zip(parts, totals, strict=True):
                    if self._distances:
                        difference = scalar - factor
                        total.value = multiply_add(difference, difference, total.value)
                    else:
                        total.value = multiply_add(scalar, factor, total.value)
        return [total for totals in sums for total in totals]

    def _add_earlier_runs(self, sums: list[Variable], parts: list[Buffer], done: Elements) -> None:
        """The strip before has added this run to the first `done` columns already."""
        masks = [first_lanes(done - offset, self._lanes) for offset in self._offsets]
        for total, part, is_done in zip(sums, parts, masks * self.height, strict=True):
            earlier = _load_row(part, 0, self._part, dense=True)
            total.value = where(is_done, earlier, total.value + earlier)


def multiply_tiles(
    code: Assembler,
    out: Buffer,
    left: Buffer,
    right: Buffer,
    cuts: Buffer,
    tile: tuple[int, int],
    distances: bool,
) -> Elements:
    out, left, right, diagonal = own_piece(code, (out, left, right), cuts, tile)
    (count, _, columns), depth = out.shape, left.shape[2]
    tiles = _Tiles(code, out.dtype, tile, distances)
    most_strips = quotient(code.integer(tiles.packed_terms), smaller(depth, RUN))
    for member in code.range(0, count):
        for first in code.range(0, columns, most_strips * tiles.width):
            strips = smaller(ceil_divide(columns - first, tiles.width), most_strips)
            last_column = columns - first - tiles.width
            for start in code.range(0, depth, RUN):
                length = smaller(depth - start, RUN)
                tiles.add_panel(
                    out.dense().at(member).starting(0, first),
                    left.at(member).starting(0, start),
                    right.at(member).starting(start, first),
                    _Panel(strips, last_column, length, start > 0, diagonal - first),
                )
    return is_poisoned(tiles.poison)
