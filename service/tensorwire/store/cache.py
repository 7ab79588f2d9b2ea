"""This machine's copies of a bucket's files, which its workers share, within a size limit."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from blake3 import blake3

from tensorwire.store.backend import SUFFIX, Key
from tensorwire.store.drafts import Draft
from tensorwire.store.files import stamp_of
from tensorwire.store.locks import Tally, locked

# A full cache is cut to this share of its limit, so that the next copies need no scan of it.
_AFTER_EVICTION = 0.9


def _digest(text: str) -> str:
    return blake3(text.encode()).hexdigest(16)


class FileCache:
    """A copy is named by its entry, and a part's id or a head's ETag, so it is never stale."""

    def __init__(self, folder: Path, bucket_url: str, most_bytes: int) -> None:
        self._folder = folder
        self._bucket_url = bucket_url
        self.most_bytes = most_bytes

    def path(self, key: Key, tag: str) -> Path:
        return self._folder / f"{_digest(f'{self._bucket_url}/{key.path}')}-{_digest(tag)}{SUFFIX}"

    def note_use(self, path: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))

    def forget(self, key: Key, tags: Iterable[str]) -> None:
        if copies := [path for tag in tags if (path := self.path(key, tag)).exists()]:
            with locked(self._folder) as tally:
                for copy in copies:
                    self._remove(tally, copy)

    def _remove(self, tally: Tally, copy: Path) -> None:
        stamp = stamp_of(copy)
        with tally.changing(-stamp.nbytes if stamp else 0):
            copy.unlink(missing_ok=True)

    def make_room(self, nbytes: int) -> None:
        with locked(self._folder) as tally:
            self._make_room(tally, nbytes)

    def _make_room(self, tally: Tally, nbytes: int) -> None:
        """Remove the copies that were least recently used."""
        if (used := tally.read()) is not None and used + nbytes <= self.most_bytes:
            return
        copies = []
        for path in self._folder.glob(f"{'?' * 32}-{'?' * 32}{SUFFIX}"):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                copies.append((status.st_atime_ns, status.st_size, path))
        tally.write(used := sum(size for _, size, _ in copies))
        if used + nbytes <= self.most_bytes:
            return
        for _, size, path in sorted(copies):
            self._remove(tally, path)
            used -= size
            if used + nbytes <= _AFTER_EVICTION * self.most_bytes:
                break

    def keep(self, draft: Draft, key: Key, tag: str) -> None:
        path, nbytes = self.path(key, tag), draft.path.stat().st_size
        with locked(self._folder) as tally:
            self._remove(tally, path)
            self._make_room(tally, nbytes)
            with tally.changing(nbytes):
                draft.path.replace(path)
