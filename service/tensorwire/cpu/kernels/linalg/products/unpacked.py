"""A few rows times a wide matrix, at the speed of memory, with the bits of `tile_loops`.

Packing the matrix would cost more than its products. It is read where it lies, in long stretches of
a few rows, and the sums wait in the cache meanwhile.
"""

from tensorwire.core.products import Sizes
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.vectors import multiply_add, smaller, splat
from tensorwire.cpu.kernels.linalg.products.pieces import own_piece
from tensorwire.cpu.kernels.linalg.products.tile_loops import (
    RUN,
    TILE_BYTES,
    is_poisoned,
    poison_with,
)

# Their sums take three quarters of the registers.
_MOST_ROWS = 12 if VECTOR_BYTES == 64 else 6
_LEAST_DEPTH, _LEAST_ROW_BYTES = 32, 1024
# The part of the matrix that is read at a time.
_STRETCH_BYTES, _TERMS_TOGETHER = 4096, 8


def suits(sizes: Sizes, itemsize: int, right_stride: int) -> bool:
    """`right_stride` is from one column to the next."""
    is_large = sizes.depth >= _LEAST_DEPTH and sizes.columns * itemsize >= _LEAST_ROW_BYTES
    return sizes.rows <= _MOST_ROWS and is_large and right_stride == itemsize


def _add_terms(sums: Buffer, a: Buffer, b: Buffer, rows: int, count: Elements) -> None:
    """Add the first `count` terms. Meanwhile, the next ones are prefetched in their own order."""
    code, lanes = sums.code, TILE_BYTES // sums.dtype.itemsize
    length, last = sums.shape[1], b.shape[1] - lanes
    ahead_row, ahead_column = Variable(count), Variable(code.integer(0))
    for column in code.range(0, length, lanes):
        totals = [Variable(sums.load(row, column, lanes=lanes)) for row in range(rows)]
        for k in code.range(0, count):
            code.prefetch(b.at(ahead_row.value, ahead_column.value).start, TILE_BYTES)
            goes_on = ahead_column.value + lanes < length
            ahead_row.value = where(goes_on, ahead_row.value, ahead_row.value + 1)
            ahead_column.value = where(goes_on, ahead_column.value + lanes, 0)
            factor = b.load(k, smaller(column, last), lanes=lanes)
            for row, total in enumerate(totals):
                total.value = multiply_add(splat(a.load(row, k), lanes), factor, total.value)
        for row, total in enumerate(totals):
            sums.store(total.value, row, column)


def multiply_unpacked(
    code: Assembler, out: Buffer, left: Buffer, right: Buffer, cuts: Buffer, rows: int
) -> Elements:
    """The rows of `right` have no gaps, and fill a tile. The last may overlap the one before."""
    lanes, stretch = (nbytes // out.dtype.itemsize for nbytes in (TILE_BYTES, _STRETCH_BYTES))
    out, left, right, _ = own_piece(code, (out.dense(), left, right.dense()), cuts, (rows, lanes))
    (count, _, columns), depth = out.shape, left.shape[2]
    # The padding keeps the sums of one column out of a single cache set.
    run, whole = (scratch(code, out.dtype, rows, stretch + lanes) for _ in range(2))
    zero = code.literal(0, out.dtype, lanes)
    poison = Variable(zero)
    for member in code.range(0, count):
        for first in code.range(0, columns, stretch):
            length = smaller(columns - first, stretch)
            sums = run._replace(shape=(run.shape[0], length))
            b = right.at(member).starting(0, first)._replace(shape=(depth, columns - first))
            for start in code.range(0, depth, RUN):
                stop = smaller(start + RUN, depth)
                for row in code.range(0, rows):
                    for column in code.range(0, length, lanes):
                        sums.store(zero, row, column)
                for k in code.range(start, stop, _TERMS_TOGETHER):
                    terms = smaller(stop - k, _TERMS_TOGETHER)
                    _add_terms(sums, left.at(member).starting(0, k), b.starting(k), rows, terms)
                for row in code.range(0, rows):
                    for column in code.range(0, length, lanes):
                        total = Variable(sums.load(row, column, lanes=lanes))
                        with code.if_(start > 0):
                            total.value += whole.load(row, column, lanes=lanes)
                        whole.store(total.value, row, column)
            for row in code.range(0, rows):
                for column in code.range(0, length, lanes):
                    values = whole.load(row, column, lanes=lanes)
                    out.store(values, member, row, smaller(first + column, columns - lanes))
                    poison_with(poison, [values])
    return is_poisoned(poison)
