"""In an eager run, stacks a long list of small arrays with no step for each."""

import itertools
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, INT64, DType, is_text
from tensorwire.core.shapes import MAX_RANK, Shape
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ops.indexing.subscripts import Strided, look_through

_FEWEST_ROWS = 16
# For larger rows a step's cost is small, and threads share the copy.
_MOST_ROW_BYTES = 1 << 14
_ROWS_AT_A_TIME = 1 << 12


def _elements_of(cell: Cell, target: DType | None) -> Array | None:
    """If they need no computing, and would not be read from their text straight into `target`."""
    value = cell.value
    is_sure = not value.untyped or (value.dtype in (INT64, FLOAT64) and target in (None, FLOAT64))
    return session().read(value) if is_sure and not (cell.stale_since or value.node.step) else None


def _source_of(row: Tensor) -> tuple[Cell, Shape | None]:
    """Its cell, and its strides if a native loop made it."""
    op = row.lenses[0].op if len(row.lenses) == 1 else None
    return row.cell, op.strides if type(op) is Strided else None


def stacked(rows: Any, target: DType | None = None) -> Array | None:
    """None leaves it to the usual way, unless all are arrays at hand of one dtype and shape.

    `target` is the dtype to which the caller will convert it.
    """
    eager = session().eager
    if not (eager and type(rows) in (list, tuple) and len(rows) >= _FEWEST_ROWS):
        return None
    if type(first := rows[0]) is not Tensor or is_text(first.dtype):
        return None
    dtype, shape = spec = first.spec
    if not (0 < len(shape) < MAX_RANK and 0 < spec.nbytes <= _MOST_ROW_BYTES):
        return None
    eager.runner.claim(len(rows) * spec.nbytes)
    stack, done = np.empty((len(rows), *shape), dtype), 0
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        session().run.refuel()
        some = rows[start : start + _ROWS_AT_A_TIME]
        if {*map(type, some)} != {Tensor} or {row.shape for row in some} != {shape}:
            return None
        if len(shape) > 1 and not all(row.in_c_order for row in some):
            return None
        for (cell, strides), group in itertools.groupby(some, _source_of):
            whole, views = _elements_of(cell, target), [*group]
            if whole is None or whole.dtype != dtype or not whole.flags.c_contiguous:
                return None
            if strides and len(views) >= _FEWEST_ROWS:
                ops: list[Any] = [view.lenses[0].op for view in views]
                offsets = np.array([op.offset for op in ops])
                stack[done : done + len(ops)] = ops[0].at_offsets(whole, offsets)
            else:
                for at, view in enumerate(views, done):
                    stack[at] = look_through(view.lenses, whole)
            done += len(views)
    return stack
