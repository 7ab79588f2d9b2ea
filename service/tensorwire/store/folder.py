"""Entries in a folder, which any number of processes may share.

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
from tensorwire.store.files import make_private, stamp_of, sync
from tensorwire.store.locks import Tally, check_locks_are_shared, locked


class Folder(Backend):
    def __init__(self, root: Path, quota: int) -> None:
        super().__init__(root, quota)
        self._root, self._prefix = root, f"{root}/"
        # The spaces whose mount this process has checked, and those that it has scanned: a file may
        # have been written over while no server ran, which a tally would not show.
        self._checked: set[str] = set()
        self._scanned: set[str] = set()

    def _path(self, key: Key) -> str:
        return self._prefix + key.path

    def at_hand(self, key: Key) -> Found | None:
        """One `stat` of a file that is in use, which the kernel answers from memory."""
        known = self._files.current(self._path(key))
        return Found(*known) if known else None

    async def stamp(self, key: Key) -> Hashable:
        return await self.on_disk(stamp_of, self._path(key))

    async def size(self, key: Key) -> int:
        stamp = await self.on_disk(stamp_of, self._path(key))
        return stamp.nbytes if stamp else 0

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

    def _locked(self, space: str) -> contextlib.AbstractContextManager[Tally]:
        if space not in self._checked:
            check_locks_are_shared(self._root / space)
            self._checked.add(space)
        return locked(self._root / space)

    async def used(self, space: str, recount: bool) -> int:
        def read() -> int:
            if not (self._root / space).is_dir():
                return 0
            with self._locked(space) as tally:
                return self._used(space, tally, recount)

        return await self.on_disk(read)

    def _used(self, space: str, tally: Tally, recount: bool) -> int:
        if recount or space not in self._scanned or (nbytes := tally.read()) is None:
            nbytes = sum(each.nbytes for each in self._scan(space))
            tally.write(nbytes)
            self._scanned.add(space)
        return nbytes

    async def write(self, job: ServedJob, key: Key, entry: NewEntry, expected: Hashable) -> bool:
        return await self.on_disk(self._write, key, entry, expected)

    def _growth(self, tally: Tally, key: Key, entry: NewEntry, expected: Hashable) -> int | None:
        """The bytes that the write would add within the quota. None if it has been outrun."""
        stamp = stamp_of(self._path(key))
        if expected not in (ANY_STAMP, stamp):
            return None
        growth = entry.nbytes - (stamp.nbytes if stamp else 0)
        if (
            growth > 0
            and growth + self._used(key.space, tally, recount=False) > self.quota
            and growth + self._used(key.space, tally, recount=True) > self.quota
        ):
            raise over_quota(self.quota)
        return growth

    def _write(self, key: Key, entry: NewEntry, expected: Hashable) -> bool:
        make_private(self._root / key.space)
        # This first look only spares a draft that could not be used.
        with self._locked(key.space) as tally:
            if self._growth(tally, key, entry, expected) is None:
                return False
        with self.drafts.new() as draft:
            entry.write_to(draft.file)
            os.fsync(draft.file.fileno())
            with self._locked(key.space) as tally:
                if (growth := self._growth(tally, key, entry, expected)) is None:
                    return False
                with tally.changing(growth):
                    draft.path.replace(self._path(key))
        if growth < entry.nbytes:
            self.drafts.note_removal()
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
        with self._locked(key.space) as tally:
            if (stamp := stamp_of(path)) is None or expected not in (ANY_STAMP, stamp):
                return False
            with tally.changing(-stamp.nbytes):
                path.unlink()
        self.drafts.note_removal()
        self._make_lasting(key)
        return True
