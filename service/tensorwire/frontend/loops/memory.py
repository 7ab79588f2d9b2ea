"""Lends the memory of tensors to native code, and makes tensors of the views that come back."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.cpu.loops import Heap
from tensorwire.cpu.loops.heap import address_of
from tensorwire.frontend.loops.types import ArrayType
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.run import current
from tensorwire.ops.indexing.subscripts import Lens, Strided, look_through

# Past this, a step that threads share stacks them sooner.
_MOST_STACKED_BYTES = 32 << 20


def _tensor(kind: ArrayType, array: Array) -> Tensor:
    tensor = Tensor.of(array)
    tensor.cell.value.untyped, tensor.cell.widens = kind.untyped, kind.widens
    return tensor


def _is_in_falling_order(view: Array) -> bool:
    strides = [abs(stride) for stride, n in zip(view.strides, view.shape, strict=True) if n > 1]
    return strides == sorted(strides, reverse=True)


def _lens(whole: Array, view: Array) -> Lens:
    size = whole.itemsize
    offset = (address_of(view) - address_of(whole)) // size if view.size else 0
    strides = tuple(stride // size * bool(view.size) for stride in view.strides)
    return Lens(Strided(offset=offset, shape=view.shape, strides=strides), view.shape)


class Memory:
    """For one native run. The views of one cell have one owner, so that aliases can be told."""

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        # Whether NumPy would surely lay out the new arrays as native code does. See `layouts`.
        self.has_c_order = True
        # Whether it has given back an array without knowing its order, or if it is read-only.
        self.lost_a_layout = False
        self._owners: dict[Cell, int] = {}
        # By owner: a cell, and its elements in C order.
        self._cells: dict[int, tuple[Cell, Array]] = {}
        self._locked: set[int] = set()
        self._written: set[Cell] = set()
        # By their words.
        self._tensors: dict[tuple[int, ...], Tensor] = {}
        # By owner, those of the heap's memory. They get their cells when all are known.
        self._unfinished: defaultdict[int, list[tuple[Tensor, ArrayType, Array]]] = defaultdict(
            list
        )

    def make_writable(self, tensor: Tensor) -> None:
        """It may move, so this comes before any is lent."""
        if not tensor.cell.is_worth_copying:
            raise NotCompiledError("it has changed only a few rows of a large stored tensor")
        if len(tensor.cell.aliases or ()) > 1 or tensor.writable() is None:
            raise NotCompiledError("an array that it changes is read-only, or may share its memory")
        self._written.add(tensor.cell)

    def lend(self, tensor: Tensor) -> list[int]:
        cell = tensor.cell
        self.has_c_order &= tensor.in_c_order
        if cell not in self._owners:
            whole = Tensor(cell).array()
            if not whole.flags.c_contiguous:
                self.heap.count(whole.nbytes)
                whole = np.ascontiguousarray(whole)
            self._owners[cell] = self.heap.lend(address_of(whole), cell not in self._written)
            self._cells[self._owners[cell]] = cell, whole
        owner = self._owners[cell]
        whole = self._cells[owner][1]
        view = (
            look_through(tensor.lenses, whole)
            if tensor.size
            else np.empty(tensor.shape, tensor.dtype)
        )
        if tensor.locked:
            self._locked.add(owner)
        words = [owner, address_of(view), *view.shape, *view.strides]
        self._tensors.setdefault(tuple(words), tensor)
        return words

    def array(self, kind: ArrayType, words: Sequence[int]) -> Array:
        owner, start, *layout = words
        if self.heap.owns(owner):
            return self.heap.view(kind.dtype, words)
        whole, shape, strides = self._cells[owner][1], layout[: kind.rank], layout[kind.rank :]
        if 0 in shape:
            return np.empty(shape, kind.dtype)
        return np.ndarray(
            shape, kind.dtype, whole.reshape(-1).view(np.uint8), start - address_of(whole), strides
        )

    def stacked(self, kind: ArrayType, rows: Array) -> Array | None:
        """Each row has an array's words. None if their shapes differ, or all are too large."""
        shapes = rows[:, 2 : 2 + kind.rank]
        shape = len(rows), *shapes[0].tolist()
        nbytes = math.prod(shape) * kind.dtype.itemsize
        if (shapes != shapes[0]).any() or not 0 < nbytes <= _MOST_STACKED_BYTES:
            return None
        run = current()
        run.charge(nbytes)
        stack = np.empty(shape, kind.dtype)
        for place, words in zip(stack, rows, strict=True):
            run.poll_if_due()
            place[...] = self.array(kind, words.tolist())
        return stack

    def borrowed(self, kind: ArrayType, words: Sequence[int]) -> Tensor:
        """For the interpreter to read while native code waits. A change would go to a copy."""
        return _tensor(kind, self.array(kind, words))

    @staticmethod
    def stand_in(kind: ArrayType, shape: Sequence[int]) -> Tensor:
        """Its elements mean nothing."""
        return _tensor(kind, np.broadcast_to(np.ones((), kind.dtype), shape))

    def tensor(self, kind: ArrayType, words: Sequence[int]) -> Tensor:
        """Once native code has ended. It cannot be used before `finish`."""
        if (key := tuple(words)) not in self._tensors:
            view, owner = self.array(kind, words), words[0]
            if owner in self._cells:
                cell, whole = self._cells[owner]
                # The view may have come from another of the cell's tensors than the locked one.
                self.lost_a_layout |= owner in self._locked
                self._tensors[key] = Tensor(
                    cell, (_lens(whole, view),), locked=owner in self._locked
                )
            else:
                self._tensors[key] = Tensor(None)  # type: ignore[arg-type]
                self._unfinished[owner].append((self._tensors[key], kind, view))
            self._tensors[key].keeps_order = _is_in_falling_order(view)
        return self._tensors[key]

    def finish(self) -> None:
        for owner, views in self._unfinished.items():
            tensor, kind, view = views[0]
            if len(views) == 1 and view.flags.c_contiguous:
                cell = tensor.cell = _tensor(kind, view).cell
            else:
                whole = self.heap.elements(owner, kind.dtype)
                cell = _tensor(kind, whole).cell
                for tensor, _, view in views:
                    tensor.cell, tensor.lenses = cell, (_lens(whole, view),)
            if not self.has_c_order and any(kind.rank > 1 for _, kind, _ in views):
                cell.c_order, self.lost_a_layout = False, True
