"""The entries of a space, from a listing of its files."""

import asyncio
import collections
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from tensorwire.core.lru import LruCache
from tensorwire.store.backend import Backend, Key, ListedFile
from tensorwire.store.manifest import MARKER_BYTES, download_bytes_in, may_be_deleted

_MOST_REMEMBERED = 50_000
_READS_AT_ONCE = 16


class Listing(NamedTuple):
    # Those of the entries that exist.
    heads: list[ListedFile]
    # All that counts towards the quota.
    nbytes: int


class Listed(NamedTuple):
    name: str
    # Of its download.
    nbytes: int
    modified: datetime


class Lister:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # By a head's stamp. It is -1 for a deleted entry.
        self._sizes: LruCache[int] = LruCache(_MOST_REMEMBERED)

    async def listing(self, space: str) -> Listing:
        files = await self._backend.listing(space)
        heads = sorted(f for f in files if f.part_id is None and f.nbytes != MARKER_BYTES)
        doubtful = [each for each in heads if may_be_deleted(each.nbytes)]
        alive = {each.name for each in await self.with_sizes(space, doubtful)}
        heads = [each for each in heads if each.name in alive or not may_be_deleted(each.nbytes)]
        return Listing(heads, sum(each.nbytes for each in files))

    async def with_sizes(self, space: str, heads: Sequence[ListedFile]) -> list[Listed]:
        """Without any that are deleted."""
        sizes: dict[str, int] = {}
        unread = collections.deque(heads)

        async def read() -> None:
            while unread:
                head = unread.popleft()
                sizes[head.name] = await self._size(Key(space, head.name), head)

        await asyncio.gather(*[read() for _ in heads[:_READS_AT_ONCE]])
        return [Listed(h.name, sizes[h.name], h.modified) for h in heads if sizes[h.name] >= 0]

    async def _size(self, key: Key, head: ListedFile) -> int:
        if (nbytes := self._sizes.get((key, head.stamp))) is None:
            start = await self._backend.start_of(key) if head.nbytes else b""
            found = download_bytes_in(start, head.nbytes)
            self._sizes.put((key, head.stamp), nbytes := -1 if found is None else found, 1)
        return nbytes
