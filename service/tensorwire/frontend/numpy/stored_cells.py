"""A large stored tensor in an update, which changes a few rows without copying the others."""

import math
import mmap
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64
from tensorwire.core.shapes import TensorSpec
from tensorwire.frontend.numpy.cells import Cell, release
from tensorwire.frontend.numpy.session import session
from tensorwire.ir.eager import Buffer
from tensorwire.ir.graph import Node
from tensorwire.ir.op import Primitive
from tensorwire.ir.tracer import NotTraceableError, Value
from tensorwire.ops.indexing.subscripts import Assign, Scatter, Strided, merged_lenses
from tensorwire.ops.shapes.joining import Concat
from tensorwire.request.sources import Scratch

# A smaller tensor is copied, which is quick.
SMALLEST_TRACKED_BYTES = 256 << 10
# A loop is interpreted until it has made this many changes, and may then copy it to run natively.
_CHANGES_BEFORE_A_COPY = 1000


class RowChange(NamedTuple):
    # Distinct rows that it had, and what they now hold.
    rows: Value
    values: Value
    # The rows that come after those that it had.
    appended: Value


def _rows_written(op: Assign | Scatter, whole: TensorSpec, positions: Array | None) -> Array | None:
    """None if they are not plain to see, as through a view that runs from row to row."""
    view = merged_lenses(op.lenses, whole)[0].op
    assert isinstance(view, Strided)
    row_size, picked = math.prod(whole.shape[1:]), op.axes if isinstance(op, Scatter) else 0
    starts = np.array([view.offset])
    if positions is not None:
        indices = np.unravel_index(positions.reshape(-1), view.shape[:picked])
        starts = starts + sum(i * stride for i, stride in zip(indices, view.strides, strict=False))
    lowest = highest = 0
    for length, stride in zip(view.shape[picked:], view.strides[picked:], strict=True):
        if abs(stride) >= row_size:
            starts = (starts[:, None] + np.arange(length) * stride).reshape(-1)
        else:
            lowest += min(0, (length - 1) * stride)
            highest += max(0, (length - 1) * stride)
    rows: Array = (starts + lowest) // row_size
    return rows if (rows == (starts + highest) // row_size).all() else None


class StoredCell(Cell):
    """It writes into a scratch mapping of the stored tensor, and notes the rows.

    Any change whose rows it cannot follow gives it a copy of its own, as any other cell has.
    """

    prefers_positions = True
    _scratch: Scratch | None = None
    _changes = 0

    def __init__(self, value: Value, open_scratch: Callable[[], Scratch]) -> None:
        super().__init__(value, c_order=True)
        self._open_scratch = open_scratch
        # The stored tensor, and then its scratch.
        self._stored = self._tracked = value.node
        self._written: list[Array] = []

    @property
    def is_worth_copying(self) -> bool:  # type: ignore[override]
        return self.value.node is not self._tracked or self._changes >= _CHANGES_BEFORE_A_COPY

    def change_part(self, op: Primitive, part_size: int, *others: Value) -> None:
        is_few = self.value.node is self._tracked and 2 * part_size < self.value.spec.size
        if not (is_few and isinstance(op, Assign | Scatter) and self._change(op, others)):
            super().change_part(op, part_size, *others)
        self._changes += 1

    def _change(self, op: Assign | Scatter, others: tuple[Value, ...]) -> bool:
        if (eager := session().eager) is None:
            raise NotTraceableError("it changes some rows of a large stored tensor")
        arrays, whole = [eager.read(value) for value in others], self.value.spec
        rows = _rows_written(op, whole, arrays[1] if isinstance(op, Scatter) else None)
        if rows is None or 2 * len(rows := np.unique(rows)) > whole.shape[0]:
            return False
        if self._scratch is None:
            self._scratch = self._open_scratch()
            self.value = eager.borrow(self._scratch.array)
            self._tracked = self.value.node
            self._buffer = self._tracked.buffer = Buffer()  # type: ignore[attr-defined]
        elif self._buffer.is_awaited or self._buffer.borrowers:
            release(self._buffer)
            if self.value.node is not self._tracked:
                return False
        # Pages are copied as they are written.
        if (new_rows := self._scratch.will_write(rows)).size:
            self._written.append(new_rows)
            row_bytes = whole.nbytes // whole.shape[0]
            pages = len(np.unique(new_rows * row_bytes // mmap.PAGESIZE))
            eager.reserve(len(new_rows) * row_bytes + pages * mmap.PAGESIZE)
        self._note_change()
        eager.overwrite(op, self.value, *others)
        return True

    def change_to(self, final: Value) -> RowChange | None:
        """None unless `final` is this tensor with only some rows assigned, or some appended."""
        node = final.node
        appended: list[Node] = []
        while node.step and isinstance(node.step.op, Concat) and node.step.op.axis == 0:
            node, *more = node.step.arguments
            appended = [*more, *appended]
        if node is not self._stored and node is not self._tracked:
            return None
        tracer, (dtype, shape) = session().tracer, node.spec
        rows, values = np.empty(0, INT64), np.empty((0, *shape[1:]), dtype)
        if self._scratch and node is self._tracked:
            rows = np.concatenate(self._written)
            tracer.reserve(len(rows) * (node.spec.nbytes // shape[0]))
            values = self._scratch.array[rows]
        added = _joined(appended) if appended else tracer.constant(values[:0])
        return RowChange(tracer.constant(rows), tracer.constant(values), added)


def _joined(nodes: list[Node]) -> Value:
    return session().apply(Concat(axis=0), *map(session().tracer.handle, nodes))
