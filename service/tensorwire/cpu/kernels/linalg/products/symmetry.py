"""A matrix times its own transpose. Mirrored results have the same terms, and so the same bits."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import where
from tensorwire.cpu.codegen.variants import PIECE, at_start
from tensorwire.cpu.codegen.vectors import round_down, smaller, transposed
from tensorwire.cpu.parallel.loop import ParallelLoop

# Below these, mirroring the results would cost about what it saves.
_LEAST_ROW_BYTES, _LEAST_DEPTH = 4 * VECTOR_BYTES + 1, 64
# The rows that a thread mirrors at a time, and the fewest results that threads share.
_BAND, _FEWEST_SHARED = 32, 1 << 15


def is_worth_mirroring(left: Array, right: Array) -> bool:
    """Whether one stack is the other's transpose, in the same memory, and they are large."""
    count, rows, depth = left.shape
    if right.shape[2] != rows or rows * left.itemsize < _LEAST_ROW_BYTES or depth < _LEAST_DEPTH:
        return False
    # The stride of an axis of length 1 may be anything.
    axes = slice(None) if count > 1 else slice(1, None)
    return left.strides[axes] == right.mT.strides[axes] and left.ctypes.data == right.ctypes.data


def _mirror(code: Assembler, stack: Buffer) -> None:
    """A piece is a band of rows in each member."""
    (count, n, _), side = stack.shape, VECTOR_BYTES // stack.dtype.itemsize
    top, in_squares = code.integer(PIECE) * _BAND, round_down(n, side)
    for member in code.range(0, count):
        matrix = stack.dense().at(member)
        for row in code.range(top, smaller(top + _BAND, n), side):
            is_whole = row < in_squares
            for column in code.range(0, where(is_whole, row, 0), side):
                square = [matrix.load(column + i, row, lanes=side) for i in range(side)]
                for i, values in enumerate(transposed(square)):
                    matrix.store(values, row + i, column)
            for line in code.range(row, smaller(row + side, n)):
                for column in code.range(where(is_whole, row, 0), line):
                    matrix.store(matrix.load(column, line), line, column)


_MIRRORS = {dtype: at_start(_mirror, (dtype, 3)) for dtype in (FLOAT32, FLOAT64)}


def mirror(job: Job, stack: Array) -> None:
    """Copy each upper triangle to the lower. The rows have no gaps."""
    bands = math.ceil(stack.shape[1] / _BAND)
    loop = ParallelLoop(_MIRRORS[stack.dtype].address, 0, bands, stack.size)
    loop.run(job if stack.size >= _FEWEST_SHARED else Job(), np.array([id(stack)], INT64))
