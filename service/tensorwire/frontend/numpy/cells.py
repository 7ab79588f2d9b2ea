"""The memory of an array that a program can change.

A graph has no changing values. So an array is a `Cell` that holds its current value, and a change
puts a new value in the cell. In an eager run a cell may instead take a buffer of its own, which it
then changes in place.
"""

import weakref
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.numpy.session import session
from tensorwire.ir.eager import LARGE, Buffer
from tensorwire.ir.op import Primitive
from tensorwire.ir.tracer import Value


def _buffer_of(value: Value) -> Buffer | None:
    return getattr(value.node, "buffer", None)


class Cell:
    # The cells with which NumPy may share this one's memory, in ways that lenses do not follow.
    aliases: "weakref.WeakSet[Cell] | None" = None
    # The line at which one of those was changed, after which this one's value is not known.
    stale_since = 0
    # Made like a list with no dtype, whose whole numbers may have been meant as floats.
    widens = False
    # Whether it is changed faster by rows' positions than by a pass with their mask.
    prefers_positions = False
    # Whether a native loop may have it take a buffer, which can be a copy of all of it.
    is_worth_copying = True
    # Called at each change, for a helper process that has a copy.
    watchers: "dict[int, Callable[[], None]] | None" = None
    _own_buffer: Buffer | None = None

    def __init__(self, value: Value, c_order: bool) -> None:
        # Whether NumPy would surely lay it out in C order, which decides what `reshape` copies.
        self.c_order = c_order or len(value.node.spec.shape) <= 1
        self._hold(value)

    def _hold(self, value: Value) -> None:
        self.value = value
        if buffer := _buffer_of(value):
            self._own_buffer = None
            buffer.borrowers = buffer.borrowers or weakref.WeakSet()
            buffer.borrowers.add(self)

    def may_alias(self, other: "Cell") -> None:
        if self.aliases is None:
            self.aliases = weakref.WeakSet([self])
        self.aliases.add(other)
        other.aliases = self.aliases

    def _note_change(self) -> None:
        for watcher in self.watchers.values() if self.watchers else ():
            watcher()
        if self.aliases:
            session().spend(len(self.aliases))
            for other in self.aliases:
                if other is not self:
                    other.stale_since = session().run.source.position(session().run.node)[0]

    def change(self, value: Value) -> None:
        self._hold(value)
        self._note_change()

    def change_part(self, op: Primitive, part_size: int, *others: Value) -> None:
        """Apply an op that `overwrites`. A large change is left to fuse with what it writes."""
        eager = session().eager
        is_large = part_size >= LARGE and 2 * part_size >= self.value.spec.size
        if eager is None or self.value.node.step or (is_large and not self._fits_in_place(others)):
            self.change(session().apply(op, self.value, *others))
        else:
            # What is to be written may be computed from the memory that it goes to.
            for value in others:
                eager.read(value)
            self.take_buffer()
            eager.overwrite(op, self.value, *others)

    def _fits_in_place(self, others: tuple[Value, ...]) -> bool:
        return self.owns_buffer and not any(value.node.step for value in others)

    @property
    def owns_buffer(self) -> bool:
        return self._own_buffer is not None and self._own_buffer is _buffer_of(self.value)

    def take_buffer(self) -> None:
        """In an eager run, make `value` memory that only this cell's tensors see."""
        buffer: Any = self._own_buffer
        if not self.owns_buffer:
            eager: Any = session().eager
            self.value = eager.private_copy(self.value)
            self._own_buffer = self.value.node.buffer = Buffer()
        elif buffer.is_awaited or buffer.borrowers:
            release(buffer)
        if self.aliases or self.watchers:
            self._note_change()


def release(buffer: Buffer) -> None:
    """Give everyone else who needs the buffer's present elements a way to do without it."""
    eager = session().eager
    assert eager
    if buffer.is_awaited:
        eager.compute_held()
    for cell in list(buffer.borrowers or ()):
        if _buffer_of(cell.value) is buffer:
            cell.value = eager.private_copy(cell.value)
    buffer.borrowers, buffer.is_awaited = None, False
