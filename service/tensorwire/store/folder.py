"""Entries in a folder, which any number of processes on one machine may share.

A version is written to a draft and flushed. Then, under its space's lock, it is checked against the
version that it replaces and the quota, and renamed into place.
"""

import contextlib
import os
from collections.abc import Hashable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from tensorwire.engine.served_job import ServedJob
from tensorwire.store.backend import ANY_STAMP, Backend, Found, Key, Listed, entry_named_by
from tensorwire.store.entry import NewEntry
from tensorwire.store.failures import logger, over_quota, uncertain
from tensorwire.store.files import locked, make_private, stamp_of, sync


class Folder(Backend):
    def __init__(self, root: Path, quota: int) -> None:
        super().__init__(root, quota)
        self._root, self._prefix = root, f"{root}/"

    def _path(self, key: Key) -> str:
        return self._prefix + key.path

    def at_hand(self, key: Key) -> Found | None:
        """One `stat` of a file that is in use, which the kernel answers from memory."""
        known = self._files.current(self._path(key))
        return Found(*known) if known else None

    async def stamp(self, key: Key) -> Hashable:
        return await self.on_disk(stamp_of, self._path(key))

    async def open(self, key: Key) -> Found | None:
        if found := self.at_hand(key):
            return found
        async with self._opening.take(key):
            opened = await self.on_disk(self._files.open, self._path(key), key.name)
        return Found(*opened) if opened else None

    async def listing(self, space: str) -> list[Listed]:
        return await self.on_disk(lambda: list(self._scan(space)))

    def _scan(self, space: str) -> Iterator[Listed]:
        with contextlib.suppress(FileNotFoundError), os.scandir(self._root / space) as files:
            for file in files:
                # It may be deleted meanwhile.
                with contextlib.suppress(FileNotFoundError):
                    if name := entry_named_by(file.name):
                        status = file.stat()
                        yield Listed(
                            name, status.st_size, datetime.fromtimestamp(status.st_mtime, UTC)
                        )

    async def write(self, job: ServedJob, key: Key, entry: NewEntry, expected: Hashable) -> bool:
        return await self.on_disk(self._write, key, entry, expected)

    def _may_write(self, key: Key, entry: NewEntry, expected: Hashable) -> bool:
        stamp = stamp_of(self._path(key))
        if expected not in (ANY_STAMP, stamp):
            return False
        growth = entry.nbytes - (stamp.nbytes if stamp else 0)
        if growth > 0 and growth + sum(each.nbytes for each in self._scan(key.space)) > self.quota:
            raise over_quota(self.quota)
        return True

    def _write(self, key: Key, entry: NewEntry, expected: Hashable) -> bool:
        # This first look only spares a draft that could not be used.
        if not self._may_write(key, entry, expected):
            return False
        space = self._root / key.space
        make_private(space)
        with self.drafts.new() as draft:
            entry.write_to(draft.file)
            os.fsync(draft.file.fileno())
            with locked(space):
                if not self._may_write(key, entry, expected):
                    return False
                draft.path.replace(self._path(key))
        self._make_lasting(key)
        return True

    def _make_lasting(self, key: Key) -> None:
        try:
            sync(self._root / key.space)
        except OSError as error:
            logger.error("The store's disk failed: %s", error)
            raise uncertain(key.name) from None

    async def delete(self, key: Key, expected: Hashable) -> bool:
        return await self.on_disk(self._delete, key, expected)

    def _delete(self, key: Key, expected: Hashable) -> bool:
        path = Path(self._path(key))
        if not path.parent.is_dir():
            return False
        with locked(path.parent):
            if (stamp := stamp_of(path)) is None or expected not in (ANY_STAMP, stamp):
                return False
            path.unlink()
        self._make_lasting(key)
        return True
