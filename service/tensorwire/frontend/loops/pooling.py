"""Gives back many small arrays as views of a few cells, since a cell for each is slow to make.

Arrays come as rows of native code's words.
"""

import math

from tensorwire.core.arrays import Array, phantom
from tensorwire.core.dtypes import UINT8
from tensorwire.core.shapes import Shape
from tensorwire.cpu.loops.gathering import bytes_at
from tensorwire.frontend.loops.types import ArrayType
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ops.indexing.subscripts import Lens, Strided

_FEWEST_ARRAYS, _MOST_BYTES, _PER_CELL = 16, 1 << 13, 256


def are_dense(kind: ArrayType, rows: Array, shape: Shape) -> Array:
    """Which of them have this shape, in C order with no gaps."""
    layout = (*shape, *phantom(kind.dtype, shape).strides)
    return (rows[:, 2:] == layout).all(axis=1)  # type: ignore[no-any-return]


def shape_to_pool(kind: ArrayType, rows: Array) -> Shape | None:
    """That of a typical one, if they are many and it is small."""
    # One that has no dtype yet would take the others along when it got one.
    if len(rows) < _FEWEST_ARRAYS or kind.untyped or kind.widens:
        return None
    shape = tuple(rows[len(rows) // 2, 2 : 2 + kind.rank].tolist())
    return shape if 0 < math.prod(shape) * kind.dtype.itemsize <= _MOST_BYTES else None


def pooled(kind: ArrayType, rows: Array, shape: Shape, c_order: bool) -> list[Tensor]:
    """Copies of dense arrays of one shape. They share cells, but no elements."""
    eager, size = session().eager, math.prod(shape)
    assert eager
    view = Strided(offset=0, shape=shape, strides=phantom(UINT8, shape).strides)
    lenses = [(Lens(view.moved_to(at * size), shape),) for at in range(min(len(rows), _PER_CELL))]
    tensors: list[Tensor] = []
    for first in range(0, len(rows), _PER_CELL):
        starts, nbytes = rows[first : first + _PER_CELL, 1], size * kind.dtype.itemsize
        eager.runner.claim(len(starts) * nbytes)
        cell = Tensor.of(bytes_at(starts, nbytes).view(kind.dtype)).cell
        cell.c_order = c_order
        tensors += [Tensor(cell, each) for each in lenses[: len(starts)]]
    return tensors
