"""Local files, as both back ends keep them: private, and replaced whole but never rewritten."""

import contextlib
import ctypes
import gc
import mmap
import operator
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8

# How often a process unmaps the files that have been removed.
TIDY_S = 1
_STAMPED = operator.attrgetter("st_ino", "st_size", "st_mtime_ns")
_MAP_FIXED = 0x10
_mmap = ctypes.CDLL(None, use_errno=True).mmap
_mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_mmap.restype = ctypes.c_void_p


class FileStamp(NamedTuple):
    """Tells a file from its successor. While a file is mapped, no other can have its inode."""

    inode: int
    nbytes: int
    modified_ns: int


def stamp_of(file: str | int | Path) -> FileStamp | None:
    try:
        return FileStamp(*_STAMPED(os.stat(file)))  # noqa: PTH116
    except FileNotFoundError:
        return None


def map_over(pages: Array, file: BinaryIO, offset: int, protection: int, flags: int) -> None:
    """Before Python 3.13, each mapping of a file holds a descriptor, and a process may have few.

    So Python maps blank pages, which it will unmap, and the file is mapped in their place.
    """
    address = pages.ctypes.data
    if _mmap(address, pages.size, protection, flags | _MAP_FIXED, file.fileno(), offset) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _mapped(file: BinaryIO) -> Array:
    if not (nbytes := os.fstat(file.fileno()).st_size):
        return np.empty(0, UINT8)
    pages = np.frombuffer(mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE, mmap.PROT_READ), UINT8)
    map_over(pages, file, 0, mmap.PROT_READ, mmap.MAP_SHARED)
    return pages


@contextlib.contextmanager
def opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(folder: Path) -> None:
    with opened(folder, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
        os.fsync(descriptor)


def make_private(folder: Path) -> None:
    """Make a folder and those above it, so that they outlast a crash."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        sync(folder.parent)


class Origin(NamedTuple):
    """The file that a mapping was made of."""

    path: str
    stamp: FileStamp | None

    def is_current(self) -> bool:
        # Tiny requests come this way, and would feel the cost of `suppress` or of a `FileStamp`.
        try:
            return self.stamp == _STAMPED(os.stat(self.path))  # noqa: PTH116
        except OSError:
            return False


class Mapped(NamedTuple):
    contents: Array
    # None if it is in memory.
    origin: Origin | None = None


class MappedFiles:
    """A mapping keeps the disk space of a file that is gone. Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Every mapping that anything still holds, and those that were stale when last looked at.
        self._held = weakref.WeakValueDictionary[Origin, Array]()
        self._stale: set[Origin] = set()
        self._last_replaced: Array | None = None

    def open(self, path: str) -> Mapped | None:
        try:
            with Path(path).open("rb") as file:
                return self.map(file, path)
        except FileNotFoundError:
            return None

    def map(self, file: BinaryIO, path: str) -> Mapped:
        """`path` is where the file is, or is about to be."""
        origin = Origin(path, stamp_of(file.fileno()))
        with self._lock:
            if (contents := self._held.get(origin)) is None:
                contents = self._held[origin] = _mapped(file)
        return Mapped(contents, origin)

    def hold_a_while(self, contents: Array) -> None:
        """Until the next call, or the next look for stale files.

        Whoever lets go of a replaced file waits while it is freed, which an event loop should not.
        """
        self._last_replaced = contents

    def find_stale(self) -> set[Origin]:
        """The files that are mapped, but have been replaced or removed."""
        self._last_replaced = None
        with self._lock:
            held = list(self._held)
        stale = {origin for origin in held if not origin.is_current()}
        with self._lock:
            overdue, self._stale = stale & self._stale, stale
            for origin in overdue:
                self._held.pop(origin, None)
        # An error or a program can leave a cycle that holds a mapping, so collect once for it.
        if overdue:
            gc.collect()
        return stale
