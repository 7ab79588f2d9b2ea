"""Lends the memory of tensors to native code, and makes tensors of the views that come back."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tensorwire.core.addresses import start_address
from tensorwire.core.arrays import Array
from tensorwire.cpu.loops import Heap
from tensorwire.cpu.loops.gathering import bytes_at, headers_at
from tensorwire.cpu.loops.layout import HEADER_BYTES, HOLDERS
from tensorwire.frontend.loops.pooling import are_dense, pooled, shape_to_pool
from tensorwire.frontend.loops.types import ArrayType
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.run import current
from tensorwire.ops.indexing.subscripts import Lens, Strided, look_through

# Past this, a step that threads share stacks them sooner.
_MOST_STACKED_BYTES = 32 << 20
# What it takes to remember by its words an array that is given back.
_BYTES_PER_KEY = 384


class _View(NamedTuple):
    tensor: Tensor
    kind: ArrayType
    words: Sequence[int]


def _tensor(kind: ArrayType, array: Array) -> Tensor:
    tensor = Tensor.of(array)
    tensor.cell.value.untyped, tensor.cell.widens = kind.untyped, kind.widens
    return tensor


@functools.lru_cache(256)
def _view_like(itemsize: int, layout: tuple[int, ...]) -> tuple[Strided, bool]:
    """For an array's lengths and strides: a view, and whether its strides are in falling order."""
    shape, in_bytes = layout[: len(layout) // 2], layout[len(layout) // 2 :]
    strides = tuple(0 if 0 in shape else each // itemsize for each in in_bytes)
    sizes = [abs(stride) for stride, n in zip(strides, shape, strict=True) if n > 1]
    return Strided(offset=0, shape=shape, strides=strides), sizes == sorted(sizes, reverse=True)


def _aim(tensor: Tensor, kind: ArrayType, words: Sequence[int], first: int) -> None:
    """Give it the view that some words stand for, of a cell whose elements start at `first`."""
    size = kind.dtype.itemsize
    view, tensor.keeps_order = _view_like(size, tuple(words[2:]))
    offset = 0 if 0 in view.shape else (words[1] - first) // size
    tensor.lenses = (Lens(view.moved_to(offset), view.shape),)


class Memory:
    """For one native run. The views of one cell have one owner, so that aliases can be told."""

    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        # Whether NumPy would surely lay out the new arrays as native code does. See `layouts`.
        self.has_c_order = True
        # Whether it has given back an array without its order, its lock or a cell of its own.
        self.lost_a_layout = False
        self._owners: dict[Cell, int] = {}
        # By owner: a cell, its elements in C order, and their address.
        self._cells: dict[int, tuple[Cell, Array, int]] = {}
        self._locked: set[int] = set()
        self._written: set[Cell] = set()
        # By their words.
        self._tensors: dict[tuple[int, ...], Tensor] = {}
        # By owner, those of the heap's memory. They get their cells when all are known.
        self._unfinished: defaultdict[int, list[_View]] = defaultdict(list)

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
            first = start_address(whole)
            self._owners[cell] = self.heap.lend(first, is_fixed=cell not in self._written)
            self._cells[self._owners[cell]] = cell, whole, first
        owner = self._owners[cell]
        whole = self._cells[owner][1]
        view = (
            look_through(tensor.lenses, whole)
            if tensor.size
            else np.empty(tensor.shape, tensor.dtype)
        )
        if tensor.locked:
            self._locked.add(owner)
        words = [owner, start_address(view), *view.shape, *view.strides]
        self._tensors.setdefault(tuple(words), tensor)
        return words

    def array(self, kind: ArrayType, words: Sequence[int]) -> Array:
        owner, start, *layout = words
        if self.heap.owns(owner):
            return self.heap.view(kind.dtype, words)
        (_, whole, first), shape = self._cells[owner], layout[: kind.rank]
        if 0 in shape:
            return np.empty(shape, kind.dtype)
        return np.ndarray(shape, kind.dtype, whole.reshape(-1), start - first, layout[kind.rank :])

    def stacked(self, kind: ArrayType, rows: Array) -> Array | None:
        """Each row has an array's words. None if their shapes differ, or all are too large."""
        shapes = rows[:, 2 : 2 + kind.rank]
        shape = len(rows), *shapes[0].tolist()
        nbytes = math.prod(shape) * kind.dtype.itemsize
        if (shapes != shapes[0]).any() or not 0 < nbytes <= _MOST_STACKED_BYTES:
            return None
        run = current()
        run.charge(nbytes)
        if are_dense(kind, rows, shape[1:]).all():
            return bytes_at(rows[:, 1], nbytes // len(rows)).view(kind.dtype).reshape(shape)
        stack = np.empty(shape, kind.dtype)
        for place, words in zip(stack, rows, strict=True):
            run.poll_if_due()
            place[...] = self.array(kind, words.tolist())
        return stack

    def borrowed(self, kind: ArrayType, words: Sequence[int]) -> Tensor:
        """For the interpreter to read while native code waits. A change would go to a copy."""
        return _tensor(kind, self.array(kind, words))

    def borrowed_rows(self, kind: ArrayType, rows: Array) -> list[Tensor]:
        """A `borrowed` for each row of words."""
        if (shape := shape_to_pool(kind, rows)) and are_dense(kind, rows, shape).all():
            return pooled(kind, rows, shape, c_order=True)
        return [self.borrowed(kind, words) for words in rows.tolist()]

    @staticmethod
    def stand_in(kind: ArrayType, shape: Sequence[int]) -> Tensor:
        """Its elements mean nothing."""
        return _tensor(kind, np.broadcast_to(np.ones((), kind.dtype), shape))

    def tensor(self, kind: ArrayType, words: Sequence[int]) -> Tensor:
        """Once native code has ended. It cannot be used before `finish`."""
        if (tensor := self._tensors.get(key := tuple(words))) is not None:
            return tensor
        if (owner := words[0]) in self._cells:
            cell, _, first = self._cells[owner]
            tensor = Tensor(cell, locked=owner in self._locked)
            # The view may have come from another of the cell's tensors than the locked one.
            self.lost_a_layout |= tensor.locked
            _aim(tensor, kind, words, first)
        else:
            tensor = Tensor(None)  # type: ignore[arg-type]
            self._unfinished[owner].append(_View(tensor, kind, words))
        self._tensors[key] = tensor
        return tensor

    def tensors(self, kind: ArrayType, rows: Array) -> list[Tensor]:
        """A `tensor` for each row of words."""
        self.heap.count(len(rows) * _BYTES_PER_KEY)
        known, keys = self._tensors, [*zip(*rows.T.tolist(), strict=True)]
        if shape := shape_to_pool(kind, rows):
            # With one holder, an array's memory has no other view.
            picks = (headers_at(rows[:, 0])[:, HOLDERS] == 1) & are_dense(kind, rows, shape)
            if picks.any():
                # A change to one of them makes stale what may alias any other of its cell.
                self.lost_a_layout = True
                copies = pooled(kind, rows[picks], shape, self._note_order(kind))
                for key, copy in zip(itertools.compress(keys, picks.tolist()), copies, strict=True):
                    known.setdefault(key, copy)
        return [known[key] if key in known else self.tensor(kind, key) for key in keys]

    def _note_order(self, kind: ArrayType) -> bool:
        """Whether an array of the heap's, which is being given back, surely has C order."""
        is_sure = self.has_c_order or kind.rank <= 1
        self.lost_a_layout |= not is_sure
        return is_sure

    def _elements_behind(self, owner: int, views: Sequence[_View]) -> Array:
        """Those of their cell, at which it aims the views."""
        kind, arrays = views[0].kind, [self.array(each.kind, each.words) for each in views]
        if len(arrays) == 1 and arrays[0].flags.c_contiguous:
            return arrays[0]
        first = owner + HEADER_BYTES
        for view in views:
            _aim(*view, first)
        # The room beyond them may hold what an earlier request left there.
        end = max([byte_bounds(each)[1] for each in arrays if each.size], default=first)
        return self.heap.elements(owner, kind.dtype)[: (end - first) // kind.dtype.itemsize]

    def finish(self) -> None:
        eager = session().eager
        assert eager
        for owner, views in self._unfinished.items():
            current().poll_if_due()
            # The cells that have been made count as live.
            eager.runner.claim(0)
            elements = self._elements_behind(owner, views)
            # It would otherwise keep its whole slab, outside the budget.
            elements = elements.copy() if self.heap.is_carved(owner) else elements
            cell = _tensor(views[0].kind, elements).cell
            cell.c_order = all(self._note_order(each.kind) for each in views)
            for view in views:
                view.tensor.cell = cell
