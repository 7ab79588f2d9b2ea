"""Local files, as both back ends keep them: private, and replaced whole but never rewritten."""

import contextlib
import fcntl
import mmap
import operator
import os
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.lru import LruCache
from tensorwire.store.entry import MappedEntry

# Each mapping holds a file descriptor.
_MOST_MAPPED = 128
_MOST_VERIFIED = 20_000
_STAMPED = operator.attrgetter("st_ino", "st_size", "st_mtime_ns")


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
    if not os.fstat(file.fileno()).st_size:
        return np.empty(0, UINT8)
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), UINT8)


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Excludes other threads and processes. The lock ends with its holder, however that dies."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def sync(folder: Path) -> None:
    with _opened(folder) as descriptor:
        os.fsync(descriptor)


def make_private(folder: Path) -> None:
    """Make a folder and those above it, so that they outlast a crash."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        sync(folder.parent)


class Draft:
    """A file that is removed when its `with` ends, unless it has been moved."""

    # Held here, so that the long work of unmapping it falls to the thread that discards it.
    _contents: Array | None = None

    def __init__(self, folder: Path) -> None:
        descriptor, name = tempfile.mkstemp(dir=folder)
        self.path, self.file = Path(name), os.fdopen(descriptor, "w+b")
        fcntl.flock(descriptor, fcntl.LOCK_EX)

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def contents(self) -> Array:
        self.file.flush()
        self._contents = mapped(self.file)
        return self._contents

    def discard(self) -> None:
        """It never fails, since it may follow a write that stands. A sweep takes what is left."""
        self._contents = None
        with contextlib.suppress(OSError):
            self.path.unlink()
        # Closing flushes, and so fails again on a disk that is full.
        with contextlib.suppress(OSError):
            self.file.close()


class Drafts:
    """Files on their way in. Each is locked by its writer, so a dead writer's can be told apart."""

    def __init__(self, root: Path) -> None:
        self._folder = root / ".drafts"

    def new(self) -> Draft:
        make_private(self._folder)
        with locked(self._folder):
            return Draft(self._folder)

    def sweep(self) -> None:
        if not self._folder.is_dir():
            return
        with locked(self._folder):
            for path in self._folder.iterdir():
                with contextlib.suppress(BlockingIOError, FileNotFoundError), path.open() as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()


class MappedFile(NamedTuple):
    entry: MappedEntry
    stamp: FileStamp | None


class MappedFiles:
    """The entries that this process has mapped and verified. Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files: OrderedDict[str, MappedFile] = OrderedDict()
        self._verified: LruCache[bool] = LruCache(_MOST_VERIFIED)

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
                opened = MappedFile(
                    stamp=stamp_of(file.fileno()), entry=MappedEntry(name, mapped(file))
                )
        except FileNotFoundError:
            return None
        proof = path, opened.stamp, opened.entry.checksum
        if not self._verified.get(proof):
            opened.entry.verify()
            self._verified.put(proof, True, 1)
        with self._lock:
            self._files[path] = opened
            while len(self._files) > _MOST_MAPPED:
                self._files.popitem(last=False)
        return opened

    def drop_stale(self) -> None:
        """A mapping keeps the disk space of a file that has been replaced or deleted."""
        for path in list(self._files):
            if (known := self._files.get(path)) and known.stamp != stamp_of(path):
                self._files.pop(path, None)

    def clear(self) -> None:
        self._files.clear()
