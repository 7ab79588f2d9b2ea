"""Files on their way in. Each is locked by its writer, so a dead writer's can be told apart.

The lock is a shared one, since it lasts while the file is mapped, and a copy takes it too.
"""

import contextlib
import errno
import fcntl
import io
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from tensorwire.core.arrays import Array
from tensorwire.store.files import TIDY_S, MappedFiles, make_private
from tensorwire.store.sealed import NewFile

Result = TypeVar("Result")

# By this long after a file is removed, every worker has unmapped it, and its room is free.
_RELEASE_S = 2.5 * TIDY_S
_RECHECK_S = 0.05


class _PatientFile(io.FileIO):
    def __init__(self, descriptor: int, drafts: "Drafts") -> None:
        super().__init__(descriptor, "r+")
        self._drafts = drafts

    def write(self, data: Any, /) -> int:
        write = super().write
        return self._drafts.when_there_is_room(lambda: write(data))


class Draft:
    """A file that is removed when its `with` ends, unless it has been moved."""

    # Held here, so that the long work of unmapping it falls to the thread that discards it.
    _contents: Array | None = None
    _is_moved = False

    def __init__(self, path: Path, file: io.FileIO) -> None:
        self.path, self.file = path, io.BufferedRandom(file)

    def __enter__(self) -> "Draft":
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def contents(self, files: MappedFiles) -> Array:
        self.file.flush()
        self._contents = files.map(self.file, str(self.path)).contents
        return self._contents

    def move_to(self, path: str) -> None:
        os.replace(self.path, path)  # noqa: PTH105
        self._is_moved = True

    def discard(self) -> None:
        """It never fails, since it may follow a write that stands. A sweep takes what is left."""
        self._contents = None
        if not self._is_moved:
            with contextlib.suppress(OSError):
                self.path.unlink()
        # Beneath the buffer, which would try again to write what a full disk refused.
        with contextlib.suppress(OSError):
            self.file.raw.close()


class Drafts:
    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, root / ".drafts"
        # Unmaps the files that this process holds, but that have been removed.
        self.release: Callable[[], None] = lambda: None

    def new(self) -> Draft:
        make_private(self._folder)
        while True:
            descriptor, name = self.when_there_is_room(lambda: tempfile.mkstemp(dir=self._folder))
            draft = Draft(Path(name), _PatientFile(descriptor, self))
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            # A sweep may have come before the lock.
            if draft.path.exists():
                return draft
            draft.discard()

    def link_to(self, source: Path) -> Draft:
        """Another name for a file, which must not be written."""
        make_private(self._folder)
        draft = Draft(self._folder / os.urandom(8).hex(), io.FileIO(source, "r+"))
        try:
            fcntl.flock(draft.file, fcntl.LOCK_SH)
            draft.path.hardlink_to(source)
        except OSError:
            draft.discard()
            raise
        return draft

    def written(self, file: NewFile, must_last: bool) -> tuple[Draft, str]:
        """A draft that holds this file, and the file's checksum."""
        draft = self.new()
        try:
            checksum = file.write_to(draft.file)
            if must_last:
                os.fsync(draft.file.fileno())
        except BaseException:
            draft.discard()
            raise
        return draft, checksum

    def note_removal(self) -> None:
        """The root's time tells every worker when a file was last removed or replaced."""
        with contextlib.suppress(OSError):
            os.utime(self._root)

    def when_there_is_room(self, write: Callable[[], Result]) -> Result:
        """A full disk is waited for only while a removed file may still take up room on it."""
        give_up_at = time.monotonic() + _RELEASE_S
        while True:
            try:
                return write()
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                since_removal_s = time.time() - self._root.stat().st_mtime
                if since_removal_s > _RELEASE_S or time.monotonic() > give_up_at:
                    raise
            self.release()
            time.sleep(_RECHECK_S)

    def sweep(self) -> None:
        for path in self._folder.iterdir() if self._folder.is_dir() else ():
            # NFS locks only a file that is open for writing.
            with contextlib.suppress(BlockingIOError, FileNotFoundError), path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
