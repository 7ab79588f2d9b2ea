"""Uploads on their way to disk, within the room that their entry could have."""

import collections
import contextlib
from collections.abc import AsyncIterator

from tensorwire.core.arrays import Array
from tensorwire.errors import TensorwireError
from tensorwire.store.backend import Backend, Key
from tensorwire.store.failures import over_quota
from tensorwire.store.files import Draft


class Spool:
    nbytes = 0

    def __init__(self, spools: "Spools", draft: Draft, space: str, room: int) -> None:
        self._backend = spools.backend
        self._under_way = spools.under_way
        self._draft = draft
        self._space = space
        self._room = room

    def check(self, nbytes: int) -> None:
        """Refuse an upload that will have this size."""
        self._backend.check_size(nbytes)
        if nbytes > self._room:
            raise over_quota(self._backend.quota)

    async def add(self, piece: bytes | memoryview) -> None:
        self.check(self.nbytes + len(piece))
        # Twice the quota, since a compressed upload needs a second spool.
        if self._under_way[self._space] + len(piece) > 2 * max(self._room, self._backend.quota):
            detail = "Other uploads take all of the store's room just now; try again in a second."
            raise TensorwireError("OVERLOADED", detail)
        self.nbytes += len(piece)
        self._under_way[self._space] += len(piece)
        await self._backend.on_disk(self._draft.file.write, piece)

    async def contents(self) -> Array:
        return await self._backend.on_disk(self._draft.contents)


class Spools:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        # By space: the bytes that this process holds for uploads.
        self.under_way: collections.Counter[str] = collections.Counter()

    @contextlib.asynccontextmanager
    async def open(self, key: Key) -> AsyncIterator[Spool]:
        backend = self.backend
        sizes = {each.name: each.nbytes for each in await backend.listing(key.space)}
        replaced = sizes.pop(key.name, 0)
        room = max(replaced, backend.quota - sum(sizes.values()))
        async with backend.draft() as draft:
            spool = Spool(self, draft, key.space, room)
            try:
                yield spool
            finally:
                self.under_way[key.space] -= spool.nbytes
