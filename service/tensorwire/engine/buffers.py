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
from tensorwire.core.dtypes import UINT8, DType
from tensorwire.core.shapes import Shape
from tensorwire.engine import heap

SMALLEST_POOLED = 256 << 10
_HUGE_PAGE = 2 << 20


def map_pages(nbytes: int) -> mmap.mmap:
    """Fresh pages, which take memory only once they are written."""
    return mmap.mmap(-1, max(nbytes, 1), flags=mmap.MAP_PRIVATE)


def drop_pages(part: Array) -> None:
    """Free the memory of the whole pages in a flat part of a pooled buffer. They read as zeros."""
    owner: Any = part.base
    block, start = owner.base.obj, part.ctypes.data - owner.ctypes.data
    skipped = -start % mmap.PAGESIZE
    if (length := (part.nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE) > 0:
        block.madvise(mmap.MADV_DONTNEED, start + skipped, length)


def _size_class(nbytes: int) -> int:
    """Sizes within a sixteenth share a class."""
    step = 1 << (nbytes.bit_length() - 5)
    return -(-nbytes // step) * step


class BufferPool:
    """A buffer returns when the last array that refers to it is gone, and not before.

    Idle buffers are dropped, oldest first, so that all buffers together stay within `limit`.
    Smaller arrays lie in the C library's heap. What is free there goes back to the system each time
    that another sixteenth of `limit` has been taken, so the process grows by no more past it.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._lock = threading.Lock()
        # Filled by finalizers, which may run while any lock is held and so must take none.
        self._returned: deque[mmap.mmap] = deque()
        self._idle: list[tuple[float, mmap.mmap]] = []
        self._mapped_bytes = 0
        self.idle_bytes = 0
        # All that arrays have ever taken from the heap.
        self.heap_bytes = 0
        self._heap_step = limit // 16
        self._next_release = self._heap_step

    def empty(self, shape: Shape, dtype: DType) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < SMALLEST_POOLED:
            self.heap_bytes += nbytes
            if self.heap_bytes > self._next_release:
                self._make_way_for_heap()
            return np.empty(shape, dtype)
        block = self._take(_size_class(nbytes))
        owner = np.frombuffer(block, UINT8, nbytes)
        weakref.finalize(owner, _give_back, weakref.ref(self._returned), block).atexit = False
        return owner.view(dtype).reshape(shape)

    def _take(self, size: int) -> mmap.mmap:
        with self._lock:
            self._collect()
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
            block = self._returned.popleft()
            self._idle.append((time.monotonic(), block))
            self.idle_bytes += len(block)

    def make_way(self, room: int) -> None:
        """Keep no more idle than the `room` that requests have left in the budget."""
        if self._mapped_bytes > room:
            self.trim(room)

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
        self._returned = deque(maxlen=0)


def _give_back(returned: "weakref.ref[deque[mmap.mmap]]", block: mmap.mmap) -> None:
    if (queue := returned()) is not None:
        queue.append(block)
