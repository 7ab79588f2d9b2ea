"""Tells whether a library has written to an array of which the program has a copy."""

import mmap
import os

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.library_host.wire import LARGE_BYTES

# Of a page's entry in /proc/self/pagemap: it is present or swapped out, and it is still the file's.
_IN_USE, _OF_FILE = np.uint64(3 << 62), np.uint64(1 << 61)
_ENTRY_BYTES = 8


def _has_written_pages(array: Array) -> bool:
    """A write to a private mapping puts a new page in place of the file's. If in doubt, yes."""
    first = array.ctypes.data // mmap.PAGESIZE
    count = -(-array.nbytes // mmap.PAGESIZE)
    try:
        pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    except OSError:
        return True
    try:
        entries = os.pread(pagemap, count * _ENTRY_BYTES, first * _ENTRY_BYTES)
    finally:
        os.close(pagemap)
    pages = np.frombuffer(entries, np.uint64)
    return len(pages) < count or bool(np.any((pages & _IN_USE != 0) & (pages & _OF_FILE == 0)))


class Watch:
    """A small array is compared with its bytes. A large one is mapped, or else not known."""

    __slots__ = ("_bytes", "is_mapped")

    def __init__(self, array: Array, is_mapped: bool = False) -> None:
        self._bytes = array.tobytes() if array.nbytes < LARGE_BYTES else None
        self.is_mapped = is_mapped and self._bytes is None

    def has_changed(self, array: Array) -> bool | None:
        if self._bytes is not None:
            return array.tobytes() != self._bytes
        return _has_written_pages(array) if self.is_mapped else None
