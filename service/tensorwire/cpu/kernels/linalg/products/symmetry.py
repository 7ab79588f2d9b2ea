"""A matrix times its own transpose. Mirrored results have the same terms, and so the same bits."""

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import where
from tensorwire.cpu.codegen.variants import at_start
from tensorwire.cpu.codegen.vectors import round_down, transposed

# Below these, mirroring the results would cost about what it saves.
_LEAST_SIDE, _LEAST_DEPTH = 96, 64


def is_worth_mirroring(left: Array, right: Array) -> bool:
    """Whether one stack is the other's transpose, in the same memory, and they are large."""
    count, rows, depth = left.shape
    if rows < _LEAST_SIDE or depth < _LEAST_DEPTH or right.shape[2] != rows:
        return False
    # The stride of an axis of length 1 may be anything.
    axes = slice(None) if count > 1 else slice(1, None)
    return left.strides[axes] == right.mT.strides[axes] and left.ctypes.data == right.ctypes.data


def _mirror(code: Assembler, stack: Buffer) -> None:
    (count, n, _), side = stack.shape, VECTOR_BYTES // stack.dtype.itemsize
    in_squares = round_down(n, side)
    for member in code.range(0, count):
        matrix = stack.dense().at(member)
        for row in code.range(0, in_squares, side):
            for column in code.range(0, row, side):
                square = [matrix.load(column + i, row, lanes=side) for i in range(side)]
                for i, values in enumerate(transposed(square)):
                    matrix.store(values, row + i, column)
        for row in code.range(0, n):
            for column in code.range(where(row < in_squares, round_down(row, side), 0), row):
                matrix.store(matrix.load(column, row), row, column)


_MIRRORS = {dtype: at_start(_mirror, (dtype, 3)) for dtype in (FLOAT32, FLOAT64)}


def mirror(stack: Array) -> None:
    """Copy each upper triangle to the lower. The rows have no gaps."""
    _MIRRORS[stack.dtype](stack)
