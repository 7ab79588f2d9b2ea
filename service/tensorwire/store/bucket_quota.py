"""The quota of a bucket's spaces, kept by all replicas without a listing at each write.

A space's object `.usage` holds an upper bound of its bytes. A worker raises that bound before it
adds any, by a little more than it needs, and spends the rest on later writes. Nothing lowers it but
a new count, which is made when the bound reaches the quota. That begins a new epoch, in which what
workers had left to spend is void.
"""

import collections
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

from tensorwire.store.failures import over_quota
from tensorwire.store.keyed_locks import KeyedLocks
from tensorwire.store.s3 import S3, ObjectHead

# A worker takes at most this part of the quota ahead of its need.
_SPARE_DIVISOR = 256
# The epoch, the bound, and digits that make each write unlike any other.
_RECORD = re.compile(rb"([0-9a-f]+) ([0-9]+) [0-9a-f]+\n")


class _Amount(NamedTuple):
    epoch: str
    nbytes: int


class _Count(NamedTuple):
    began: float = float("-inf")
    nbytes: int = 0


def _path(space: str) -> str:
    return f"{space}/.usage"


class BucketQuota:
    """`count` lists a space and gives its bytes."""

    def __init__(self, s3: S3, quota: int, count: Callable[[str], Awaitable[int]]) -> None:
        self._s3, self._quota, self._count = s3, quota, count
        self._raising = KeyedLocks()
        # Each by space.
        self._spare: dict[str, _Amount] = {}
        self._latest: collections.defaultdict[str, _Count] = collections.defaultdict(_Count)
        self._unfinished: collections.Counter[str] = collections.Counter()

    def note_listing(self, space: str, began: float, nbytes: int) -> None:
        """Any listing shows up entries that passed the bound by, such as a restored backup's."""
        self._latest[space] = max(self._latest[space], _Count(began, nbytes))

    async def _read(self, space: str) -> tuple[ObjectHead, _Amount | None]:
        """There is no bound if it is missing, unreadable or known to be too low."""
        head, text = await self._s3.start_of(_path(space))
        if (record := _RECORD.fullmatch(text)) and int(record[2]) >= self._latest[space].nbytes:
            return head, _Amount(record[1].decode(), int(record[2]))
        return head, None

    async def estimate(self, space: str) -> int:
        _, bound = await self._read(space)
        return (bound or self._latest[space]).nbytes

    @contextlib.asynccontextmanager
    async def reserve(self, space: str, nbytes: int) -> AsyncIterator[None]:
        """For a write that adds `nbytes`."""
        asked_at = time.monotonic()
        if nbytes and not self._spend(space, (await self._read(space))[1], nbytes):
            async with self._raising.hold(space):
                while not await self._raise_bound(space, nbytes, asked_at):
                    pass
        self._unfinished[space] += nbytes
        try:
            yield
        finally:
            self._unfinished[space] -= nbytes

    def _spend(self, space: str, bound: _Amount | None, nbytes: int) -> bool:
        spare = self._spare.get(space)
        if not (bound and spare and spare.epoch == bound.epoch and spare.nbytes >= nbytes):
            return False
        self._spare[space] = _Amount(spare.epoch, spare.nbytes - nbytes)
        return True

    async def _raise_bound(self, space: str, nbytes: int, asked_at: float) -> bool:
        """False if another worker changed it first."""
        # One count refuses all the writes that were waiting for it.
        latest = self._latest[space]
        if latest.began > asked_at and latest.nbytes + nbytes > self._quota:
            raise over_quota(self._quota)
        head, bound = await self._read(space)
        if self._spend(space, bound, nbytes):
            return True
        self._spare.pop(space, None)
        if bound is None or bound.nbytes + nbytes > self._quota:
            unfinished = self._unfinished[space]
            bound = _Amount(os.urandom(8).hex(), unfinished + await self._count(space))
        if (left := self._quota - bound.nbytes - nbytes) < 0:
            raise over_quota(self._quota)
        spare = min(self._quota // _SPARE_DIVISOR, left // 2)
        record = f"{bound.epoch} {bound.nbytes + nbytes + spare} {os.urandom(8).hex()}\n"
        if await self._s3.put(_path(space), record.encode(), head) is None:
            return False
        self._spare[space] = _Amount(bound.epoch, spare)
        return True
