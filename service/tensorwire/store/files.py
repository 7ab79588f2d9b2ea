"""Local files, as both back ends keep them: private, and replaced whole but never rewritten."""

import contextlib
import ctypes
import gc
import mmap
import operator
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.lru import LruCache
from tensorwire.store.entry import MappedEntry

# How often a process unmaps the files that have been removed.
TIDY_S = 1
_MOST_MAPPED = 128
_MOST_VERIFIED = 20_000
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


def mapped(file: BinaryIO) -> Array:
    """Before Python 3.13, each mapping of a file holds a descriptor, and a process may have few.

    So Python maps blank pages, which it will unmap, and the file is mapped in their place.
    """
    if not (nbytes := os.fstat(file.fileno()).st_size):
        return np.empty(0, UINT8)
    pages = np.frombuffer(mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE, mmap.PROT_READ), UINT8)
    address, flags = pages.ctypes.data, mmap.MAP_SHARED | _MAP_FIXED
    if _mmap(address, nbytes, mmap.PROT_READ, flags, file.fileno(), 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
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


class MappedFile(NamedTuple):
    entry: MappedEntry
    stamp: FileStamp | None


class MappedFiles:
    """The entries that this process has mapped and verified. Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: OrderedDict[str, MappedFile] = OrderedDict()
        self._verified: LruCache[bool] = LruCache(_MOST_VERIFIED)
        # Every mapping that anything still holds, and those that were stale when last looked at.
        self._held = weakref.WeakValueDictionary[tuple[str, FileStamp | None], Array]()
        self._stale: set[tuple[str, FileStamp | None]] = set()

    def current(self, path: str) -> MappedFile | None:
        """The mapping, if there is one and the file has not changed since."""
        if (known := self._files.get(path)) is None:
            return None
        # Tiny requests come this way, and would feel the cost of `suppress` or of a `FileStamp`.
        try:
            self._files.move_to_end(path)
            status = os.stat(path)  # noqa: PTH116
        except (OSError, KeyError):
            return None
        return known if known.stamp == _STAMPED(status) else None

    def open(self, path: str, name: str) -> MappedFile | None:
        if known := self.current(path):
            return known
        try:
            with Path(path).open("rb") as file:
                found = MappedFile(
                    stamp=stamp_of(file.fileno()), entry=MappedEntry(name, mapped(file))
                )
        except FileNotFoundError:
            return None
        proof = path, found.stamp, found.entry.checksum
        if not self._verified.get(proof):
            found.entry.verify()
            self._verified.put(proof, True, 1)
        with self._lock:
            self._files[path] = found
            self._held[path, found.stamp] = found.entry.file
            while len(self._files) > _MOST_MAPPED:
                self._files.popitem(last=False)
        return found

    def drop_stale(self) -> None:
        """A mapping keeps the disk space of a file that has been replaced or deleted."""
        for path in list(self._files):
            if (known := self._files.get(path)) and known.stamp != stamp_of(path):
                self._files.pop(path, None)
        self._collect_overdue()

    def _collect_overdue(self) -> None:
        """An error or a program can leave a cycle that holds a mapping, so collect once for it."""
        with self._lock:
            held = list(self._held)
        stale = {(path, stamp) for path, stamp in held if stamp != stamp_of(path)}
        with self._lock:
            overdue, self._stale = stale & self._stale, stale
            for key in overdue:
                self._held.pop(key, None)
        if overdue:
            gc.collect()

    def clear(self) -> None:
        self._files.clear()
