"""Uploads on their way to disk, within the room that their entry could have."""

import collections
import contextlib
from collections.abc import AsyncIterator

from tensorwire.core.arrays import Array
from tensorwire.errors import TensorwireError
from tensorwire.store.backend import Key
from tensorwire.store.drafts import Draft
from tensorwire.store.failures import over_quota
from tensorwire.store.reader import Reader


class Spool:
    """`replaced` is what the entry now takes of its space."""

    nbytes = 0
    # It is known to have this much room.
    _room = 0

    def __init__(self, spools: "Spools", draft: Draft, space: str, replaced: int) -> None:
        self._backend = spools.backend
        self._under_way = spools.under_way
        self._draft = draft
        self._space = space
        self._replaced = replaced
        self._most_bytes = max(replaced, self._backend.quota)

    def check(self, nbytes: int) -> None:
        """Refuse an upload of this size if it would not fit even an empty space."""
        self._backend.check_size(nbytes)
        if nbytes > self._most_bytes:
            raise over_quota(self._backend.quota)

    async def expect(self, nbytes: int) -> None:
        """Refuse an upload that will have this size. Only a close call needs a recount."""
        self.check(nbytes)
        for recount in (False, True):
            if nbytes > max(self._room, self._replaced):
                used = await self._backend.used(self._space, recount)
                self._room = self._replaced + self._backend.quota - used
        if nbytes > max(self._room, self._replaced):
            raise over_quota(self._backend.quota)

    async def add(self, piece: bytes | memoryview) -> None:
        await self.expect(self.nbytes + len(piece))
        # Twice the quota, since a compressed upload needs a second spool.
        if self._under_way[self._space] + len(piece) > 2 * self._most_bytes:
            detail = "Other uploads take all of the store's room just now; try again in a second."
            raise TensorwireError("OVERLOADED", detail)
        self.nbytes += len(piece)
        self._under_way[self._space] += len(piece)
        await self._backend.on_disk(self._draft.file.write, piece)

    async def contents(self) -> Array:
        return await self._backend.on_disk(self._draft.contents, self._backend.files)


class Spools:
    def __init__(self, reader: Reader) -> None:
        self._reader, self.backend = reader, reader.backend
        # By space: the bytes that this process holds for uploads.
        self.under_way: collections.Counter[str] = collections.Counter()

    @contextlib.asynccontextmanager
    async def open(self, key: Key) -> AsyncIterator[Spool]:
        replaced = (await self._reader.current(key)).head.stored_bytes
        await self.backend.check_writable(key.space)
        async with self.backend.draft() as draft:
            spool = Spool(self, draft, key.space, replaced)
            try:
                yield spool
            finally:
                self.under_way[key.space] -= spool.nbytes
