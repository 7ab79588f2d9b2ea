"""Reuses large buffers, because faulting in fresh pages costs more than most kernels do."""

import contextlib
import math
import mmap
import threading
import time
import weakref
from collections import deque
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import Shape
from tensorwire.engine import heap

SMALLEST_POOLED = 256 << 10
_HUGE_PAGE = 2 << 20
_TIDYING_S = 0.1


def map_pages(nbytes: int) -> mmap.mmap:
    """Fresh pages, which take memory only once they are written."""
    return mmap.mmap(-1, max(nbytes, 1), flags=mmap.MAP_PRIVATE)


def drop_pages(part: Array) -> None:
    """Free the memory of the whole pages in a flat part of a pooled buffer. They read as zeros."""
    owner: Any = part.base
    block, start = owner.base, part.ctypes.data - owner.ctypes.data
    skipped = -start % mmap.PAGESIZE
    if (length := (part.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE) > 0:
        block.madvise(mmap.MADV_DONTNEED, start + skipped, length)


def _size_class(nbytes: int) -> int:
    """Sizes within a sixteenth share a class."""
    step = 1 << (nbytes.bit_length() - 5)
    return -(-nbytes // step) * step


class _Loan(weakref.ref[Array]):
    """Of a block, to the array that all its views refer to."""

    __slots__ = ("block",)
    block: mmap.mmap


class BufferPool:
    """A buffer returns when the last array that refers to it is gone, and not before.

    Idle buffers are dropped, oldest first, so that all buffers together stay within `limit`.
    Smaller arrays lie in the C library's heap. What is free there goes back to the system each time
    that another sixteenth of `limit` has been taken, so the process grows by no more past it.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._lock = threading.Lock()
        # By their ids. A weak reference calls back only while it is itself referred to.
        self._loans: dict[int, _Loan] = {}
        # Filled by those callbacks, which may run while any lock is held and so must take none.
        self._returned: deque[Any] = deque()
        self._idle: list[tuple[float, mmap.mmap]] = []
        self._mapped_bytes = 0
        self.idle_bytes = 0
        # All that arrays have ever taken from the heap.
        self.heap_bytes = 0
        self._heap_step = limit // 16
        self._next_release = self._heap_step
        self._next_tidying = 0.0

    def empty(self, shape: Shape, dtype: DType) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < SMALLEST_POOLED:
            self.heap_bytes += nbytes
            if self.heap_bytes > self._next_release:
                self._make_way_for_heap()
            return np.empty(shape, dtype)
        block = self._take(_size_class(nbytes))
        array: Array = np.ndarray(shape, dtype, block)
        loan = _Loan(array, self._returned.append)
        loan.block, self._loans[id(loan)] = block, loan
        return array

    def _take(self, size: int) -> mmap.mmap:
        with self._lock:
            # The latest is the likeliest to be in the processor's cache.
            if self._returned:
                block = self._loans.pop(id(self._returned.pop())).block
                if len(block) == size:
                    return block
                self._collect()
                self._keep_idle(block)
            for position in range(len(self._idle) - 1, -1, -1):
                if len(self._idle[position][1]) == size:
                    self.idle_bytes -= size
                    return self._idle.pop(position)[1]
            self._mapped_bytes += size
        self.trim(self.limit)
        self.expect_growth(size)
        block = map_pages(size)
        if size >= _HUGE_PAGE:
            with contextlib.suppress(AttributeError, OSError):
                block.madvise(mmap.MADV_HUGEPAGE)
        return block

    def _make_way_for_heap(self) -> None:
        with self._lock:
            self._collect()
        self.trim(max(self._heap_step, self.idle_bytes - self._heap_step))
        self.release_heap()

    def expect_growth(self, nbytes: int) -> None:
        """Be told of memory that is about to be taken outside the heap."""
        self._next_release -= nbytes
        if self.heap_bytes > self._next_release:
            self.release_heap()

    def release_heap(self) -> None:
        self._next_release = self.heap_bytes + self._heap_step
        heap.release_free_memory()

    def _collect(self) -> None:
        while self._returned:
            self._keep_idle(self._loans.pop(id(self._returned.popleft())).block)

    def _keep_idle(self, block: mmap.mmap) -> None:
        self._idle.append((time.monotonic(), block))
        self.idle_bytes += len(block)

    def make_way(self, room: int) -> None:
        """Keep no more idle than the `room` that requests have left in the budget."""
        if self._mapped_bytes > room:
            self.trim(room)

    def tidy(self, idle_limit: int, max_age_s: float) -> None:
        """As `trim`, for a caller that comes often. Ages are only looked at once in a while."""
        if self._mapped_bytes > idle_limit or time.monotonic() > self._next_tidying:
            self._next_tidying = time.monotonic() + _TIDYING_S
            self.trim(idle_limit, max_age_s)

    def trim(self, idle_limit: int, max_age_s: float = math.inf) -> None:
        """Drop idle buffers beyond `idle_limit` bytes, and those unused for `max_age_s`."""
        if not self._mapped_bytes:
            return
        dropped = []
        with self._lock:
            self._collect()
            while self._idle and (
                self.idle_bytes > idle_limit
                or self._mapped_bytes > self.limit
                or self._idle[0][0] < time.monotonic() - max_age_s
            ):
                dropped.append(self._idle.pop(0)[1])
                self.idle_bytes -= len(dropped[-1])
                self._mapped_bytes -= len(dropped[-1])

    def close(self) -> None:
        """Buffers that callers still hold are freed with their arrays."""
        self.trim(0)
        with self._lock:
            self._returned = deque(maxlen=0)
            self._loans.clear()
