"""A folder's lock, and the tally of its bytes that the lock's file holds."""

import contextlib
import fcntl
import os
import struct
from collections.abc import Iterator
from pathlib import Path

from tensorwire.store.failures import unavailable
from tensorwire.store.files import opened

_LOCK_FILE = ".lock"
# The folder's inode and time of last change, and the bytes that it then held.
_RECORD = struct.Struct("<Qqq")
_MOUNTS = Path("/proc/self/mountinfo")
# Options and kinds of network mounts that grant a lock without telling other machines.
_LOCAL_LOCKS = {
    "nolock", "local_lock=all", "local_lock=flock", "nobrl", "localflock",
    "fuse.sshfs", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone",
}  # fmt: skip


class Tally:
    """It spares a scan of the folder, and is void once anything else has changed the folder."""

    def __init__(self, lock: int, folder: int) -> None:
        self._lock, self._folder = lock, folder

    def _state(self) -> tuple[int, int]:
        status = os.fstat(self._folder)
        return status.st_ino, status.st_ctime_ns

    def read(self) -> int | None:
        record = os.pread(self._lock, _RECORD.size, 0).ljust(_RECORD.size, b"\0")
        inode, changed_ns, nbytes = _RECORD.unpack(record)
        return nbytes if (inode, changed_ns) == self._state() else None

    def write(self, nbytes: int) -> None:
        # A full disk may not take it, and the folder is then scanned.
        with contextlib.suppress(OSError):
            os.pwrite(self._lock, _RECORD.pack(*self._state(), nbytes), 0)

    @contextlib.contextmanager
    def changing(self, growth: int) -> Iterator[None]:
        if (before := self.read()) is not None:
            # In case this process dies: a folder's time is too coarse to show every change.
            with contextlib.suppress(OSError):
                os.pwrite(self._lock, bytes(_RECORD.size), 0)
        yield
        if before is not None:
            self.write(before + growth)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[Tally]:
    """Excludes other threads, processes and machines, until its holder ends, however that dies."""
    # NFS shares a lock only if it is on a regular file that is open for writing.
    with opened(folder / _LOCK_FILE, os.O_RDWR | os.O_CREAT) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Opening the folder makes NFS check what it has cached of it.
        with opened(folder, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
            # A listing locks this alone. So does release 0.2.0, which may run during an upgrade.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield Tally(lock, descriptor)


def names_in(folder: Path) -> list[str]:
    """With no writer at work, since a folder that is being read may not show a replaced file.

    It writes nothing, so a backup on a read-only disk can be listed.
    """
    with opened(folder, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        return os.listdir(descriptor)  # noqa: PTH208


def check_locks_are_shared(folder: Path) -> None:
    """Only Linux says how a folder is mounted."""
    device = folder.stat().st_dev
    for line in _MOUNTS.read_text(errors="replace").splitlines() if _MOUNTS.exists() else ():
        mount, _, file_system = line.partition(" - ")
        kind, *_, options = file_system.split(" ")
        causes = _LOCAL_LOCKS & {kind, *options.split(",")}
        if causes and mount.split(" ")[2] == f"{os.major(device)}:{os.minor(device)}":
            raise unavailable(
                f"The store's folder is mounted with {min(causes)}, which hides its locks from "
                "other machines, so it could lose updates and is not written. Use a local disk, "
                "a mount that shares locks, or a bucket"
            )
