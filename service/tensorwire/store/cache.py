"""This machine's copies of a bucket's files, which its workers share, within a size limit."""

import contextlib
import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from blake3 import blake3

from tensorwire.store.backend import SUFFIX, Key, ListedFile
from tensorwire.store.drafts import Draft
from tensorwire.store.files import stamp_of
from tensorwire.store.locks import Tally, locked

# A full cache is cut to this share of its limit, so that the next copies need no scan of it.
_AFTER_EVICTION = 0.9
_MARK_DIGITS = 12


def _digest(text: str, digits: int = 32) -> str:
    return blake3(text.encode()).hexdigest(digits // 2)


class FileCache:
    """A copy is named by its entry, and a part's id or a head's ETag, so it is never stale."""

    def __init__(self, folder: Path, bucket_url: str, most_bytes: int) -> None:
        self._folder = folder
        self._bucket_url = bucket_url
        self.most_bytes = most_bytes

    def path(self, key: Key, tag: str) -> Path:
        # A listing may give an ETag without its quotes.
        version = _digest(tag.strip('"'), 32 - _MARK_DIGITS)
        return self._folder / f"{self._prefix(key)}-{self._mark(key.space)}{version}{SUFFIX}"

    def _prefix(self, key: Key) -> str:
        return _digest(f"{self._bucket_url}/{key.path}")

    def _mark(self, space: str) -> str:
        """Servers of other buckets and spaces may share the folder."""
        return _digest(f"{self._bucket_url}/{space}", _MARK_DIGITS)

    def copies(self) -> set[Path]:
        return set(self._folder.glob(f"{'?' * 32}-{'?' * 32}{SUFFIX}"))

    def note_use(self, path: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))

    def forget(self, key: Key, tags: Iterable[str]) -> None:
        self._remove_all([path for tag in tags if (path := self.path(key, tag)).exists()])

    def forget_unlisted(self, copies: set[Path], space: str, listed: list[ListedFile]) -> None:
        """Release 0.2 gave its copies no mark, so those are known by their entries."""
        files = [(Key(space, each.name), each.part_id or str(each.stamp)) for each in listed]
        prefixes, mark = {self._prefix(key) for key, _ in files}, f"-{self._mark(space)}"
        own = {path for path in copies if mark in path.name or path.name[:32] in prefixes}
        self._remove_all(own - {self.path(key, tag) for key, tag in files})

    def _remove_all(self, copies: Collection[Path]) -> None:
        if copies:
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
        for path in self.copies():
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
