"""Entries in an S3 bucket, which replicas share.

Each request asks the bucket for the ETag of the entry's head, and uses this machine's copies of the
parts. A head is only ever replaced on condition of its ETag, and by one unlike any before it. Even
a delete leaves such a marker. So a write is never applied twice, and one in doubt can be resent.
"""

import asyncio
import contextlib
import io
import os
import time
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from pathlib import Path

import numpy as np

from tensorwire.core.dtypes import UINT8
from tensorwire.core.lru import LruCache
from tensorwire.errors import TensorwireError
from tensorwire.request.store_names import STORE_NAME
from tensorwire.store.backend import Backend, Key, ListedFile, Result, Staged, Swap, listed_file
from tensorwire.store.bucket_probe import Probe
from tensorwire.store.bucket_quota import BucketQuota
from tensorwire.store.cache import FileCache
from tensorwire.store.drafts import Draft
from tensorwire.store.failures import OutageError, uncertain
from tensorwire.store.files import Mapped
from tensorwire.store.manifest import MARKER_BYTES, Head, PartRef
from tensorwire.store.s3 import S3, ObjectHead, UnconfirmedError
from tensorwire.store.sealed import NewFile, new_id

# A head is held in memory up to this size, which only one in format 1 can pass.
_LARGEST_HEAD_IN_MEMORY = 1 << 20
_RECENT_HEADS_BYTES = 32 << 20
# Amazon copies no larger object in one request.
_LARGEST_COPY = 5 * 10**9


def _in_memory(content: bytes) -> Mapped:
    # A copy, since the tensors must be aligned.
    contents = np.frombuffer(content, UINT8).copy()
    contents.flags.writeable = False
    return Mapped(contents)


class Bucket(Backend):
    def __init__(self, url: str, quota: int, cache_folder: Path, cache_bytes: int) -> None:
        super().__init__(cache_folder, quota)
        self._s3 = S3(url)
        self._probe = Probe(self._s3)
        self._usage = BucketQuota(self._s3, quota, self._count)
        self._cache = FileCache(cache_folder, url, cache_bytes)
        self._recent_heads: LruCache[bytes] = LruCache(_RECENT_HEADS_BYTES)
        # The parts that this process has staged. They count when a head names them.
        self._staged: set[str] = set()
        # A missing bucket looks like a missing entry, until it has once been listed.
        self._exists = False

    def check_size(self, nbytes: int) -> None:
        if nbytes > (limit := self._cache.most_bytes):
            detail = f"An entry on S3 may have {limit:,} bytes. Raise STORE_CACHE_BYTES."
            raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": limit})

    async def check_writable(self, space: str) -> None:
        await self._probe.require(space)

    async def stamp(self, key: Key) -> Hashable:
        etag = (await self._s3.head(key.path)).etag
        if not (etag or self._exists):
            await self._s3.objects_under(key.path)
        self._exists = True
        return etag

    async def start_of(self, key: Key) -> bytes:
        return (await self._s3.start_of(key.path))[1]

    async def spaces(self) -> list[str]:
        folders = {each["path"].partition("/")[0] for each in await self._s3.objects_under("")}
        return [*filter(STORE_NAME.fullmatch, folders)]

    async def listing(self, space: str) -> list[ListedFile]:
        listed, began = [], time.monotonic()
        for each in await self._s3.objects_under(space):
            name = each["path"].removeprefix(space + "/")
            if file := listed_file(name, each["size"], each["last_modified"], each["e_tag"]):
                listed.append(file)
        self._exists = True
        self._usage.note_listing(space, began, self._bytes_in(listed))
        return listed

    async def survey(self, space: str) -> list[ListedFile]:
        # First, so that no copy is of a file that is newer than the listing.
        copies = await self.on_disk(self._cache.copies)
        listed = await self.listing(space)
        if copies:
            await self.on_disk(self._cache.forget_unlisted, copies, space, listed)
        return listed

    def _bytes_in(self, files: list[ListedFile]) -> int:
        return sum(each.nbytes for each in files if each.part_id not in self._staged)

    async def _count(self, space: str) -> int:
        return self._bytes_in(await self.listing(space))

    async def used(self, space: str, recount: bool) -> int:
        return await (self._count(space) if recount else self._usage.estimate(space))

    async def read_head(
        self, key: Key, stamp: Hashable, parse: Callable[[Hashable, Mapped | None], Head]
    ) -> Head:
        def read_copy() -> Head | None:
            recent = self._recent_heads.get((key, stamp))
            copy = _in_memory(recent) if recent else self._open_copy(key, str(stamp))
            # Only the copy may be damaged.
            return head if copy and not (head := parse(stamp, copy)).damage else None

        if stamp is not None and (head := await self.on_disk(read_copy)):
            return head
        if stamp is None or (reply := await self._s3.download(key.path)) is None:
            return parse(None, None)
        (etag, nbytes), pieces = reply
        if nbytes > _LARGEST_HEAD_IN_MEMORY:
            return await self._download(key, str(etag), nbytes, pieces, lambda f: parse(etag, f))
        content = b"".join([piece async for piece in pieces])
        self._recent_heads.put((key, etag), content, len(content))
        return await self.on_disk(lambda: parse(etag, _in_memory(content)))

    async def read_part(
        self, key: Key, ref: PartRef, parse: Callable[[Mapped], Result]
    ) -> Result | None:
        def read_copy() -> Result | None:
            copy = self._open_copy(key, ref.id) or self._open_original(key, ref)
            with contextlib.suppress(TensorwireError):
                return parse(copy) if copy else None
            return None

        if (found := await self.on_disk(read_copy)) is not None:
            return found
        if (reply := await self._s3.download(key.path_of(ref.id))) is None:
            return None
        return await self._download(key, ref.id, reply[0].nbytes, reply[1], parse)

    def _open_copy(self, key: Key, tag: str) -> Mapped | None:
        self._cache.note_use(path := self._cache.path(key, tag))
        return self.files.open(str(path))

    def _open_original(self, key: Key, ref: PartRef) -> Mapped | None:
        if ref.copy_of:
            original = self._cache.path(Key(key.space, ref.copy_of[0]), ref.copy_of[1])
            with contextlib.suppress(OSError), self.drafts.link_to(original) as draft:
                self._cache.keep(draft, key, ref.id)
                return self._open_copy(key, ref.id)
        return None

    async def _download(
        self,
        key: Key,
        tag: str,
        nbytes: int,
        pieces: AsyncIterator[bytearray],
        parse: Callable[[Mapped], Result],
    ) -> Result:
        def accept(draft: Draft) -> Result:
            draft.file.flush()
            self._cache.keep(draft, key, tag)
            return parse(self.files.map(draft.file, str(self._cache.path(key, tag))))

        async with self.draft() as draft:
            await self.on_disk(self._cache.make_room, nbytes)
            async for piece in pieces:
                await self.on_disk(draft.file.write, piece)
            return await self.on_disk(accept, draft)

    def forget(self, key: Key, part_ids: Sequence[str]) -> None:
        with contextlib.suppress(OSError):
            self._cache.forget(key, part_ids)

    async def stage(self, key: Key, file: NewFile) -> Staged:
        await self._probe.require(key.space)
        draft, checksum = await self.on_disk(self.drafts.written, file, False)
        staged = Staged(PartRef(id=new_id(), nbytes=file.nbytes, checksum=checksum), draft)
        self._staged.add(staged.ref.id)
        try:
            await self._s3.upload(key.path_of(staged.ref.id), draft.path, file.nbytes)
        except BaseException:
            self._staged.discard(staged.ref.id)
            draft.discard()
            raise
        return staged

    async def stage_copy(self, key: Key, source: Key, ref: PartRef) -> Staged | None:
        await self._probe.require(key.space)
        copy = ref.copied(source.name)
        paths = source.path_of(ref.id), key.path_of(copy.id)
        try:
            if ref.nbytes > _LARGEST_COPY or not await self._s3.copy(*paths, ref.nbytes):
                return None
        except OutageError:
            raise
        except TensorwireError:
            # The bucket may not copy, and an upload will show whether it refuses all writes.
            return None
        self._staged.add(copy.id)
        return Staged(copy, None)

    async def release(self, key: Key, staged: Staged, may_be_named: bool) -> None:
        try:
            if not may_be_named:
                await self._remove(key, [staged.ref.id])
        finally:
            self._staged.discard(staged.ref.id)
            if staged.draft:
                await self.on_disk(staged.draft.discard)

    async def _remove(self, key: Key, part_ids: Sequence[str]) -> None:
        """A sweep takes what is left."""
        removals = [self._s3.delete(key.path_of(each)) for each in part_ids]
        await asyncio.gather(*removals, return_exceptions=True)

    async def swap(self, key: Key, swap: Swap) -> bool:
        if swap.new is None:
            is_swapped = await self._delete(key, swap.old)
        else:
            await self._probe.require(key.space)
            await self.on_disk(swap.new.write_to, body := io.BytesIO())
            growth = max(0, swap.growth) if swap.needs_room else 0
            async with self._usage.reserve(key.space, growth):
                is_swapped = await self._put_head(key, body.getvalue(), swap.old)
        if is_swapped and (swap.added or swap.dropped):
            self._staged.difference_update(each.ref.id for each in swap.added)
            # The write stands, whatever becomes of the copies.
            with contextlib.suppress(TensorwireError):
                await self.on_disk(self._replace_copies, key, swap)
            await self._remove(key, [*swap.dropped])
        return is_swapped

    def _replace_copies(self, key: Key, swap: Swap) -> None:
        self._cache.forget(key, [*swap.dropped, str(swap.old.stamp)])
        for ref, draft in swap.added:
            if draft:
                self._cache.keep(draft, key, ref.id)

    async def _put_head(self, key: Key, body: bytes, old: Head) -> bool:
        over = ObjectHead(None if old.stamp is None else str(old.stamp), old.nbytes)
        try:
            etag = await self._s3.put(key.path, body, over)
        except UnconfirmedError:
            raise uncertain(key.name) from None
        if etag is not None:
            self._recent_heads.put((key, etag), body, len(body))
        return etag is not None

    async def _delete(self, key: Key, old: Head) -> bool:
        try:
            await self._probe.require(key.space)
            return await self._put_head(key, os.urandom(MARKER_BYTES), old)
        except TensorwireError as error:
            if error.code != "STORE_FULL" or not old.has_entry:
                raise
        # A full bucket takes no probe and no marker, and only a delete can make room in it.
        if await self.stamp(key) != old.stamp:
            return False
        try:
            await self._s3.delete(key.path, may_repeat=False)
        except UnconfirmedError:
            raise uncertain(key.name) from None
        return True
