"""Cuts a stack of products into pieces, which threads claim from native code.

A piece has the whole depth, so the cuts change no bit, and may follow the number of threads.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64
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
_LEAST_WORK, _MOST_WORK = 1 << 20, 1 << 26
# Each piece packs its part of the right factor, which fewer rows than this would not repay.
_LEAST_ROWS = 48
# A symmetric product has at least so many pieces across, since half of each diagonal one is waste.
_SYMMETRIC_PIECES = 8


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


@functools.lru_cache(256)
def as_array(cuts: Cuts) -> Array:
    return np.array(cuts, INT64)


def work_of(sizes: Sizes, itemsize: int) -> int:
    """In float32 multiply-adds."""
    each = sizes.rows * sizes.columns * (sizes.depth + _RESULT_WORK) + MEMBER_WORK
    return sizes.members * each * itemsize // 4


@functools.lru_cache(256)
def choose_cuts(sizes: Sizes, itemsize: int, panel: int, shares: int, upper_only: bool) -> Cuts:
    """`panel` is how many columns of the right factor are packed at a time.

    There are at least `shares` pieces, if there is enough work.
    """
    work = work_of(sizes, itemsize)
    wanted = max(1, min(shares, work // _LEAST_WORK), math.ceil(work / _MOST_WORK))
    if wanted <= sizes.members and not upper_only:
        return Cuts(members=wanted)
    wanted = math.ceil(wanted / sizes.members)
    across = min(wanted, math.ceil(sizes.columns / panel))
    if upper_only:
        across = max(across, _SYMMETRIC_PIECES)
    down = max(1, min(math.ceil(wanted / across), sizes.rows // _LEAST_ROWS))
    return Cuts(sizes.members, down, max(across, wanted // down), upper_only)


class Piece(NamedTuple):
    out: Buffer
    left: Buffer
    right: Buffer


def own_piece(code: Assembler, whole: Piece, cuts: Buffer, tile: tuple[int, int]) -> Piece:
    """The part of each stack that this call works on. It may be empty.

    Only the last piece along an axis has a part of a tile, and then it has a whole one too.
    """
    number = code.integer(PIECE)
    firsts: list[Elements] = []
    lengths: list[Elements] = []
    for axis, unit in reversed(list(enumerate((1, *tile)))):
        length, count = whole.out.shape[axis], cuts.load(axis)
        rest, units = quotient(number, count), quotient(length, unit)
        index, number = number - rest * count, rest
        first, stop = (quotient(units * each, count) * unit for each in (index, index + 1))
        firsts.insert(0, first)
        lengths.insert(0, where(index + 1 < count, stop, length) - first)
    (member, row, column), (members, rows, columns) = firsts, lengths
    above_diagonal: Elements = column + columns - row
    upper_only = cuts.load(Cuts._fields.index("upper_only")) > 0
    rows = where(upper_only & (above_diagonal < rows), above_diagonal, rows)
    members, depth = where((rows > 0) & (columns > 0), members, 0), whole.left.shape[2]
    return Piece(
        whole.out.starting(member, row, column)._replace(shape=(members, rows, columns)),
        whole.left.starting(member, row)._replace(shape=(members, rows, depth)),
        whole.right.starting(member, 0, column)._replace(shape=(members, depth, columns)),
    )
