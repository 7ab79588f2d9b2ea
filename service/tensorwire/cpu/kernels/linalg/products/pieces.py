"""Cuts a stack of products into pieces, which threads claim from native code.

A piece has the whole depth, so the cuts change no bit, and may follow the number of threads.
"""

import math
from typing import NamedTuple

from tensorwire.core.products import Sizes
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.variants import PIECE

# What starting on one more member costs, and writing one more result, in multiply-adds.
MEMBER_WORK = 512
_RESULT_WORK = 8
# In float32 multiply-adds. A piece takes from some microseconds to about a millisecond.
_LEAST_WORK, _MOST_WORK = 1 << 20, 1 << 27
# Each piece packs its part of the right factor, which fewer rows than this would not repay,
# unless a thread would otherwise be idle.
_LEAST_ROWS, LEAST_SHARED_ROWS = 48, 12


class Cuts(NamedTuple):
    """How many pieces there are along each axis of the result."""

    members: int = 1
    down: int = 1
    across: int = 1
    # Whether results below the diagonal may be left out.
    upper_only: bool = False

    @property
    def pieces(self) -> int:
        return self.members * self.down * self.across


def work_of(sizes: Sizes, itemsize: int) -> int:
    """In float32 multiply-adds."""
    each = sizes.rows * sizes.columns * (sizes.depth + _RESULT_WORK) + MEMBER_WORK
    return sizes.members * each * itemsize // 4


def choose_cuts(
    sizes: Sizes, itemsize: int, panel: int, threads: int, each: int, upper_only: bool
) -> Cuts:
    """`panel` is how many columns of the right factor are packed at a time.

    There are about `each` pieces for a thread, or more, if there is enough work.
    """
    work = work_of(sizes, itemsize) // (2 if upper_only else 1)
    wanted = max(1, min(threads * each, work // _LEAST_WORK), math.ceil(work / _MOST_WORK))
    if wanted <= sizes.members:
        return Cuts(members=wanted, upper_only=upper_only)
    wanted = math.ceil(wanted / sizes.members)
    across = min(wanted, math.ceil(sizes.columns / panel))
    down = math.ceil(wanted / across)
    if sizes.members * down > threads:
        # Pieces side by side differ in size, so each thread gets whole bands of them.
        unit = threads // math.gcd(threads, sizes.members)
        down = max(1, down // unit) * unit
    most_down = max(1, sizes.rows // _LEAST_ROWS, min(threads, sizes.rows // LEAST_SHARED_ROWS))
    if down > most_down:
        down, across = most_down, max(across, wanted // most_down)
    return Cuts(sizes.members, down, across, upper_only)


class Piece(NamedTuple):
    out: Buffer
    left: Buffer
    right: Buffer
    # The columns before this one may be left out of the first row, and one more of each next row.
    diagonal: Elements


def _share(number: Elements, count: Elements, length: Elements, unit: int) -> list[Elements]:
    """Its start and its length. Only the last has a part of a unit, and a whole one too."""
    units = quotient(length, unit)
    first, stop = (quotient(units * each, count) * unit for each in (number, number + 1))
    return [first, where(number + 1 < count, stop, length) - first]


def own_piece(
    code: Assembler, stacks: tuple[Buffer, Buffer, Buffer], cuts: Buffer, tile: tuple[int, int]
) -> Piece:
    """The part of each stack that this call works on. It may be empty."""
    (out, left, right), (height, width), number = stacks, tile, code.integer(PIECE)
    deep, down, across, upper_only = (cuts.load(field) for field in range(len(Cuts._fields)))
    band = quotient(number, across)
    layer = quotient(band, down)
    # From the right, where the pieces are largest, so that threads end together on small ones.
    column, columns = _share((band + 1) * across - 1 - number, across, out.shape[2], width)
    all_rows = where(upper_only > 0, column + columns, out.shape[1])
    row, rows = _share(band - layer * down, down, all_rows, height)
    member, members = _share(layer, deep, out.shape[0], 1)
    members, depth = where((rows > 0) & (columns > 0), members, 0), left.shape[2]
    return Piece(
        out.starting(member, row, column)._replace(shape=(members, rows, columns)),
        left.starting(member, row)._replace(shape=(members, rows, depth)),
        right.starting(member, 0, column)._replace(shape=(members, depth, columns)),
        where(upper_only > 0, row - column, -rows),
    )
