"""Entries in an S3 bucket, which replicas share.

Each request asks the bucket for the entry's ETag, and uses this machine's copy of that version.
A write is one conditional PUT, which is never sent twice.
"""

import asyncio
import collections
import contextlib
from collections.abc import Awaitable, Hashable
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from obstore import exceptions
from obstore.store import S3Store

from tensorwire.engine.served_job import ServedJob
from tensorwire.errors import TensorwireError
from tensorwire.store.backend import ANY_STAMP, Backend, Found, Key, Listed, entry_named_by
from tensorwire.store.cache import FileCache
from tensorwire.store.entry import MappedEntry, NewEntry
from tensorwire.store.failures import disk_full, logger, over_quota, unavailable, uncertain
from tensorwire.store.files import Draft

Result = TypeVar("Result")

# A conditional write is one request, which the library holds in memory.
LARGEST_ENTRY = 1 << 30
# How long the bucket may take over a question, or over one piece of a download.
_PATIENCE_S = 3
_PIECE_BYTES = 1 << 20
# A write is given up once it has taken this long, plus a second for each piece.
_WRITE_PATIENCE_S = 10
# The library has no conditional DELETE, so one leaves this in the entry's place. It is shorter than
# any safetensors file, and a listing shows only sizes.
_TOMBSTONE = b"deleted"
_MISSING = (FileNotFoundError, exceptions.NotFoundError)
_OUTRUN = (exceptions.PreconditionError, exceptions.AlreadyExistsError)
_DENIED = (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError)
_FAILED = (exceptions.BaseError, OSError)


class _Head(NamedTuple):
    etag: str | None = None
    nbytes: int = 0

    @property
    def stamp(self) -> str | None:
        return None if self.nbytes == len(_TOMBSTONE) else self.etag

    @property
    def unchanged(self) -> Any:
        """The mode of a PUT that succeeds only if the object is still this one."""
        return {"e_tag": self.etag} if self.etag else "create"


def _client(url: str, retries: int) -> S3Store:
    """An endpoint is reached without TLS only if its own URL says http."""
    return S3Store.from_url(
        url,
        client_options={
            "allow_http": True,
            "connect_timeout": timedelta(seconds=_PATIENCE_S),
            "timeout": timedelta(hours=1),
        },
        retry_config={"max_retries": retries},
    )


def _bucket_failed(error: Exception) -> TensorwireError:
    logger.error("The store's bucket failed: %s", str(error).partition("\n")[0] or "no answer")
    if isinstance(error, _DENIED):
        return unavailable("The store's bucket refuses this server's credentials")
    if isinstance(error, _MISSING) or "NoSuchBucket" in str(error):
        return unavailable("The store's bucket does not exist")
    return unavailable("The store's bucket is silent or failing; the server's log has the cause")


async def _asked(question: Awaitable[Result], *passed_on: type[Exception]) -> Result:
    try:
        return await asyncio.wait_for(question, _PATIENCE_S)
    except passed_on:
        raise
    except _FAILED as error:
        raise _bucket_failed(error) from None


class Bucket(Backend):
    def __init__(self, url: str, quota: int, cache_folder: Path, cache_bytes: int) -> None:
        super().__init__(cache_folder, quota)
        self._reader, self._writer = _client(url, retries=2), _client(url, retries=0)
        self._cache = FileCache(cache_folder, url, cache_bytes)
        # A missing bucket looks like a missing entry, until it has once been listed.
        self._exists = False
        # By space: what this process's unfinished writes will add.
        self._growing: collections.Counter[str] = collections.Counter()

    def check_size(self, nbytes: int) -> None:
        if nbytes > (limit := min(LARGEST_ENTRY, self._cache.most_bytes)):
            advice = " Raise STORE_CACHE_BYTES." if limit < LARGEST_ENTRY else " Split it."
            detail = f"An entry on S3 may have {limit:,} bytes.{advice}"
            raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": limit})

    async def _head(self, key: Key) -> _Head:
        try:
            found = await _asked(self._reader.head_async(key.path), *_MISSING)
        except _MISSING:
            if not self._exists:
                await self.listing(key.space)
            return _Head()
        return _Head(found["e_tag"], found["size"])

    async def stamp(self, key: Key) -> Hashable:
        return (await self._head(key)).stamp

    async def listing(self, space: str) -> list[Listed]:
        listed, pages = [], self._reader.list(space, chunk_size=1000)
        while page := await _asked(anext(pages, None)):
            for each in page:
                name = entry_named_by(each["path"].removeprefix(space + "/"))
                if name and each["size"] != len(_TOMBSTONE):
                    listed.append(Listed(name, each["size"], each["last_modified"]))
        self._exists = True
        return listed

    async def open(self, key: Key) -> Found | None:
        if (etag := (await self._head(key)).stamp) is None:
            await self.on_disk(self._cache.forget, key)
            return None
        async with self._opening.take(key):
            return await self.on_disk(self._open_copy, key, etag) or await self._download(key)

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
        try:
            reply = await _asked(self._reader.get_async(key.path), *_MISSING)
        except _MISSING:
            return None
        head = _Head(reply.meta["e_tag"], reply.meta["size"])
        if head.stamp is None:
            return None
        await self.on_disk(self._cache.make_room, head.nbytes)
        async with self.draft() as draft:
            pieces = reply.stream(_PIECE_BYTES)
            while piece := await _asked(anext(pieces, None)):
                await self.on_disk(draft.file.write, piece)
            return await self.on_disk(self._accept, draft, key, head.stamp)

    def _accept(self, draft: Draft, key: Key, etag: str) -> Found:
        entry = MappedEntry(key.name, draft.contents())
        entry.verify()
        self._cache.keep(draft, key, etag)
        return Found(entry, etag)

    async def write(self, job: ServedJob, key: Key, entry: NewEntry, expected: Hashable) -> bool:
        self.check_size(entry.nbytes)
        head = await self._head(key)
        if expected not in (ANY_STAMP, head.stamp):
            return False
        growth = max(0, entry.nbytes - (head.nbytes if head.stamp else 0))
        self._growing[key.space] += growth
        try:
            if growth:
                promised = self._growing[key.space]
                used = sum(each.nbytes for each in await self.listing(key.space))
                if used + promised > self.quota:
                    raise over_quota(self.quota)
            await job.admit(entry.nbytes)
            mode = "overwrite" if expected is ANY_STAMP else head.unchanged
            return await self._upload(key, entry, mode)
        finally:
            self._growing[key.space] -= growth

    async def _upload(self, key: Key, entry: NewEntry, mode: Any) -> bool:
        async with self.draft() as draft:
            await self.on_disk(entry.write_to, draft.file)
            body = await self.on_disk(draft.contents)
            if (etag := await self._put(key, body.data, mode)) is None:
                return False
            # The write stands, whatever becomes of the copy.
            with contextlib.suppress(TensorwireError):
                await self.on_disk(self._cache.keep, draft, key, etag)
        return True

    async def _put(self, key: Key, body: bytes | memoryview, mode: Any) -> str | None:
        """The new ETag, or None if the condition failed."""
        sending = self._writer.put_async(key.path, body, mode=mode, use_multipart=False)
        try:
            done = await _sent_once(key, sending, len(body), *_OUTRUN)
        except _OUTRUN:
            return None
        return done["e_tag"] or ""

    async def delete(self, key: Key, expected: Hashable) -> bool:
        head = await self._head(key)
        if expected is ANY_STAMP:
            if head.etag:
                await _sent_once(key, self._writer.delete_async(key.path), 0)
        elif head.stamp != expected or await self._put(key, _TOMBSTONE, head.unchanged) is None:
            return False
        with contextlib.suppress(TensorwireError):
            await self.on_disk(self._cache.forget, key)
        return head.stamp is not None


async def _sent_once(
    key: Key, write: Awaitable[Result], nbytes: int, *passed_on: type[Exception]
) -> Result:
    try:
        return await asyncio.wait_for(write, _WRITE_PATIENCE_S + nbytes / _PIECE_BYTES)
    except passed_on:
        raise
    except _FAILED as error:
        refusal = _bucket_failed(error)
        if isinstance(error, _DENIED + _MISSING):
            raise refusal from None
        # The library gives this status no exception of its own.
        raise (
            disk_full() if "507 Insufficient Storage" in str(error) else uncertain(key.name)
        ) from None
