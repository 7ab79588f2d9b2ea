"""Entries in an S3 bucket, which replicas share.

Each request asks the bucket for the entry's ETag, and uses this machine's copy of that version.
A write is one PUT, which is never applied twice.
"""

import contextlib
import time
from collections.abc import Hashable, Iterator
from pathlib import Path

from tensorwire.engine.served_job import ServedJob
from tensorwire.errors import TensorwireError
from tensorwire.store.backend import ANY_STAMP, Backend, Found, Key, Listed, entry_named_by
from tensorwire.store.bucket_probe import Probe
from tensorwire.store.bucket_quota import BucketQuota
from tensorwire.store.cache import FileCache
from tensorwire.store.drafts import Draft
from tensorwire.store.entry import MappedEntry, NewEntry
from tensorwire.store.failures import uncertain
from tensorwire.store.s3 import S3, Head, UnconfirmedError

# A conditional write is one request, which the library holds in memory.
LARGEST_ENTRY = 1 << 30
# The library has no conditional DELETE, so one leaves this in the entry's place. It is shorter than
# any safetensors file, and a listing shows only sizes.
_TOMBSTONE = b"deleted"


def _stamp(head: Head) -> str | None:
    return None if head.nbytes == len(_TOMBSTONE) else head.etag


def _entry_bytes(head: Head) -> int:
    return head.nbytes if _stamp(head) else 0


@contextlib.contextmanager
def _writing(key: Key) -> Iterator[None]:
    try:
        yield
    except UnconfirmedError:
        raise uncertain(key.name) from None


class Bucket(Backend):
    def __init__(self, url: str, quota: int, cache_folder: Path, cache_bytes: int) -> None:
        super().__init__(cache_folder, quota)
        self._s3 = S3(url)
        self._probe = Probe(self._s3)
        self._usage = BucketQuota(self._s3, quota, self._count)
        self._cache = FileCache(cache_folder, url, cache_bytes)
        # A missing bucket looks like a missing entry, until it has once been listed.
        self._exists = False

    def check_size(self, nbytes: int) -> None:
        if nbytes > (limit := min(LARGEST_ENTRY, self._cache.most_bytes)):
            advice = " Raise STORE_CACHE_BYTES." if limit < LARGEST_ENTRY else " Split it."
            detail = f"An entry on S3 may have {limit:,} bytes.{advice}"
            raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": limit})

    async def _head(self, key: Key) -> Head:
        head = await self._s3.head(key.path)
        if not (head.etag or self._exists):
            await self._s3.objects_under(key.path)
        self._exists = True
        return head

    async def stamp(self, key: Key) -> Hashable:
        return _stamp(await self._head(key))

    async def size(self, key: Key) -> int:
        return _entry_bytes(await self._head(key))

    async def listing(self, space: str) -> list[Listed]:
        listed, began = [], time.monotonic()
        for each in await self._s3.objects_under(space):
            name = entry_named_by(each["path"].removeprefix(space + "/"))
            if name and each["size"] != len(_TOMBSTONE):
                listed.append(Listed(name, each["size"], each["last_modified"]))
        self._exists = True
        self._usage.note_listing(space, began, sum(each.nbytes for each in listed))
        return listed

    async def _count(self, space: str) -> int:
        return sum(each.nbytes for each in await self.listing(space))

    async def used(self, space: str, recount: bool) -> int:
        return await (self._count(space) if recount else self._usage.estimate(space))

    async def check_writable(self, space: str) -> None:
        await self._probe.require(space)

    async def open(self, key: Key) -> Found | None:
        if (etag := _stamp(await self._head(key))) is None:
            await self._forget(key)
            return None
        async with self._opening.take(key):
            return await self.on_disk(self._open_copy, key, etag) or await self._download(key)

    async def _forget(self, key: Key) -> None:
        with contextlib.suppress(TensorwireError):
            await self.on_disk(self._cache.forget, key)

    def _open_copy(self, key: Key, etag: str) -> Found | None:
        path = self._cache.path(key, etag)
        try:
            opened = self._files.open(str(path), key.name)
        except TensorwireError:
            # Only the copy may be damaged.
            return None
        self._cache.note_use(path)
        return Found(opened.entry, etag) if opened else None

    async def _download(self, key: Key) -> Found | None:
        """The latest version, which may be later than the one that was asked about."""
        if (reply := await self._s3.download(key.path)) is None:
            return None
        head, pieces = reply
        if (etag := _stamp(head)) is None:
            return None
        async with self.draft() as draft:
            await self.on_disk(self._cache.make_room, head.nbytes)
            async for piece in pieces:
                await self.on_disk(draft.file.write, piece)
            return await self.on_disk(self._accept, draft, key, etag)

    def _accept(self, draft: Draft, key: Key, etag: str) -> Found:
        entry = MappedEntry(key.name, draft.contents())
        entry.verify()
        self._cache.keep(draft, key, etag)
        return Found(entry, etag)

    async def write(self, job: ServedJob, key: Key, entry: NewEntry, expected: Hashable) -> bool:
        self.check_size(entry.nbytes)
        head = await self._head(key)
        if expected not in (ANY_STAMP, _stamp(head)):
            return False
        await self._probe.require(key.space)
        async with self._usage.reserve(key.space, max(0, entry.nbytes - _entry_bytes(head))):
            await job.admit(entry.nbytes)
            return await self._upload(key, entry, None if expected is ANY_STAMP else head)

    async def _upload(self, key: Key, entry: NewEntry, over: Head | None) -> bool:
        async with self.draft() as draft:
            await self.on_disk(entry.write_to, draft.file)
            body = await self.on_disk(draft.contents)
            if (etag := await self._put(key, body.data, over)) is None:
                return False
            # The write stands, whatever becomes of the copy.
            with contextlib.suppress(TensorwireError):
                await self.on_disk(self._cache.keep, draft, key, etag)
        return True

    async def _put(self, key: Key, body: bytes | memoryview, over: Head | None) -> str | None:
        # A version never comes back, but a tombstone or an absence may.
        is_version = over is not None and _stamp(over) is not None
        with _writing(key):
            return await self._s3.put(key.path, body, over, is_unique=is_version)

    async def delete(self, key: Key, expected: Hashable) -> bool:
        head = await self._head(key)
        if expected is ANY_STAMP:
            if head.etag:
                await self._remove(key)
        elif _stamp(head) != expected:
            return False
        else:
            await self._probe.require(key.space)
            if await self._put(key, _TOMBSTONE, head) is None:
                return False
        await self._forget(key)
        return _stamp(head) is not None

    async def _remove(self, key: Key) -> None:
        try:
            if (await self._probe.require(key.space)).matches_missing:
                # With no object there, an update that is under way would bring the entry back.
                await self._put(key, _TOMBSTONE, None)
                return
        except TensorwireError as error:
            # A full bucket takes no probe and no tombstone, and only a delete can make room in it.
            if error.code != "STORE_FULL":
                raise
        with _writing(key):
            await self._s3.delete(key.path)
