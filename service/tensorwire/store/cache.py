"""This machine's copies of a bucket's entries, which its workers share, within a size limit."""

import contextlib
import os
import time
from pathlib import Path

from blake3 import blake3

from tensorwire.store.backend import SUFFIX, Key
from tensorwire.store.files import Draft, locked


def _digest(text: str) -> str:
    return blake3(text.encode()).hexdigest(16)


class FileCache:
    """A copy is named by its entry and its ETag, so a stale one is never found."""

    def __init__(self, folder: Path, bucket_url: str, most_bytes: int) -> None:
        self._folder = folder
        self._bucket_url = bucket_url
        self.most_bytes = most_bytes

    def _prefix(self, key: Key) -> str:
        return _digest(f"{self._bucket_url}/{key.path}")

    def path(self, key: Key, etag: str) -> Path:
        return self._folder / f"{self._prefix(key)}-{_digest(etag)}{SUFFIX}"

    def note_use(self, path: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))

    def forget(self, key: Key) -> None:
        for path in self._folder.glob(f"{self._prefix(key)}-*"):
            path.unlink(missing_ok=True)

    def make_room(self, nbytes: int) -> None:
        """Remove the copies that were least recently used."""
        copies = []
        for path in self._folder.glob(f"{'?' * 32}-{'?' * 32}{SUFFIX}"):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                copies.append((status.st_atime_ns, status.st_size, path))
        excess = nbytes + sum(size for _, size, _ in copies) - self.most_bytes
        for _, size, path in sorted(copies):
            if excess <= 0:
                break
            path.unlink(missing_ok=True)
            excess -= size

    def keep(self, draft: Draft, key: Key, etag: str) -> None:
        with locked(self._folder):
            self.forget(key)
            self.make_room(draft.path.stat().st_size)
            draft.path.replace(self.path(key, etag))
