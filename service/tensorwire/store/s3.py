"""Requests to an S3 bucket: how long each may take, what a failure means, and what is resent."""

import asyncio
import contextlib
import random
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

from obstore import exceptions
from obstore.store import S3Store

from tensorwire.errors import TensorwireError
from tensorwire.store.failures import OutageError, disk_full, logger, outage, unavailable

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode
    from obstore.store import ClientConfig, RetryConfig

Result = TypeVar("Result")

# How long the bucket may stay silent in a read.
_PATIENCE_S = 3
_READ_RETRIES = 4
_PIECE_BYTES = 1 << 20
# A write is sent again for this long. One attempt may take as long, plus a second for each piece.
_WRITE_PATIENCE_S = 10
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 1.5
# An object is known by this much of its start, where a head has its checksum and its size.
_START_BYTES = 256
# A larger file is sent in chunks of at least this size, a few at a time. S3 takes 10,000 of them.
_CHUNK_BYTES, _CHUNKS_AT_ONCE, _MOST_CHUNKS = 8 << 20, 4, 9000
_MISSING = (FileNotFoundError, exceptions.NotFoundError)
_CONDITION_FAILED = (exceptions.PreconditionError, exceptions.AlreadyExistsError)


class ObjectHead(NamedTuple):
    """With no `etag`, there is no such object."""

    etag: str | None = None
    nbytes: int = 0


class UnconfirmedError(OutageError):
    """The object may or may not have been written. The wording suits one that is no entry."""

    def __init__(self) -> None:
        down = outage()
        super().__init__(down.code, down.detail)


def _found(pattern: str, text: str) -> str:
    return match[1] if (match := re.search(pattern, text)) else ""


class _Failure:
    """A request that failed. The library gives its status and S3's code only in a message."""

    def __init__(self, error: Exception) -> None:
        self._error, text = error, str(error)
        self.status = int(_found(r"status code: (\d{3})", text) or 0)
        self.code = _found(r"<Code>([\w.]{1,64})</Code>", text)
        # Not `ConnectionReset`, which can come after the bucket has taken the request.
        self._was_not_taken = bool(re.search(r"kind: Connect\b|Received redirect", text))
        # The rest of a reply's body may repeat the request's credentials.
        parts = _found(r"^([^<\n]*)", text), self.code, _found(r"<Message>([^<]{0,300})", text)
        self._summary = " ".join(filter(None, map(str.strip, parts))) or "no answer"

    def is_answer(self, kinds: tuple[type[Exception], ...]) -> bool:
        """Whether it is one of `kinds`, and speaks of the object and not of the whole bucket."""
        return isinstance(self._error, kinds) and self.code != "NoSuchBucket"

    @property
    def is_throttling(self) -> bool:
        return self.status == 429 or self.code.startswith("SlowDown")

    @property
    def is_refusal(self) -> bool:
        return 300 <= self.status < 500 or self.status in (501, 507)

    @property
    def leaves_doubt(self) -> bool:
        """Whether a write may have been applied, or may still be."""
        return not (self.is_refusal or self.is_throttling or self._was_not_taken)

    def log(self) -> None:
        logger.error("The store's bucket failed: %s", self._summary)

    def as_error(self) -> TensorwireError:
        answer = f"{self.status} {self.code}".rstrip()
        if self.is_throttling:
            detail = f"The store's bucket asks for fewer requests ({answer}). Nothing was changed."
            return OutageError("OVERLOADED", detail)
        if self.status == 507 or "QuotaExceeded" in self.code:
            return disk_full()
        if self.status in (401, 403):
            return unavailable(
                f"The store's bucket does not allow this with the server's credentials ({answer})"
            )
        if self.code == "NoSuchBucket":
            return unavailable("The store's bucket does not exist")
        if self.status == 501:
            return unavailable(
                f"The store's bucket lacks a feature, such as conditional writes ({answer})"
            )
        if self.is_refusal:
            return unavailable(f"The store's bucket refused the request ({answer})")
        return outage()


def _client(url: str, retries: "RetryConfig", options: "ClientConfig") -> S3Store:
    """An endpoint is reached without TLS only if its own URL says http."""
    return S3Store.from_url(
        url,
        client_options={
            "allow_http": True,
            "connect_timeout": timedelta(seconds=_PATIENCE_S),
            "timeout": timedelta(hours=1),
            **options,
        },
        retry_config=retries,
        # A bulk delete reports its refusals inside a 200.
        disable_bulk_delete=True,
    )


async def _read(question: Awaitable[Result], patience_s: float | None) -> Result | None:
    """None if there is no such object."""
    try:
        return await asyncio.wait_for(question, patience_s)
    except Exception as error:
        failure = _Failure(error)
    if failure.is_answer(_MISSING):
        return None
    failure.log()
    raise failure.as_error()


class S3:
    """Each method that writes raises `UnconfirmedError` unless it knows what happened."""

    # Some providers match an ETag only without its quotes.
    unquotes_tags = False

    def __init__(self, url: str) -> None:
        patience = timedelta(seconds=_PATIENCE_S)
        self._reader = _client(url, {"max_retries": _READ_RETRIES}, {})
        # A page of a listing arrives whole, so only the library can tell slow from silent.
        self._lister = _client(
            url,
            {"max_retries": _READ_RETRIES, "retry_timeout": patience / 2},
            {"read_timeout": patience},
        )
        self._writer = _client(url, {"max_retries": 0}, {})

    async def head(self, path: str) -> ObjectHead:
        found = await _read(self._reader.head_async(path), _PATIENCE_S)
        return ObjectHead(found["e_tag"], found["size"]) if found else ObjectHead()

    async def download(self, path: str) -> tuple[ObjectHead, AsyncIterator[bytearray]] | None:
        if (reply := await _read(self._reader.get_async(path), _PATIENCE_S)) is None:
            return None

        async def pieces() -> AsyncIterator[bytearray]:
            # Bytes are taken as they arrive, so that only silence runs out of patience.
            piece, arrivals = bytearray(), reply.stream(min_chunk_size=1)
            while arrived := await _read(anext(arrivals, None), _PATIENCE_S):
                piece += arrived
                if len(piece) >= _PIECE_BYTES:
                    yield piece
                    piece = bytearray()
            yield piece

        return ObjectHead(reply.meta["e_tag"], reply.meta["size"]), pieces()

    async def start_of(self, path: str) -> tuple[ObjectHead, bytes]:
        """An object's first bytes, which are all of a small one."""

        async def get() -> tuple[ObjectHead, bytes]:
            reply = await self._reader.get_async(path, options={"range": (0, _START_BYTES)})
            return ObjectHead(reply.meta["e_tag"], reply.meta["size"]), bytes(
                await reply.bytes_async()
            )

        return await _read(get(), _PATIENCE_S) or (ObjectHead(), b"")

    async def objects_under(self, folder: str) -> list["ObjectMeta"]:
        try:
            return list(await self._lister.list(folder).collect_async())
        except Exception as error:
            failure = _Failure(error)
        failure.log()
        raise failure.as_error()

    def _mode(self, over: ObjectHead) -> "PutMode":
        if over.etag is None:
            return "create"
        tag = over.etag.strip('"') if self.unquotes_tags else over.etag
        # The library's type also demands a `version`, for which it then refuses None.
        return cast("PutMode", {"e_tag": tag})

    async def put(
        self, path: str, body: bytes, over: ObjectHead, *, is_sole_writer: bool = False
    ) -> str | None:
        """The new ETag, or None if the object is no longer `over`.

        That must never come back once it is replaced. Then at most one of several attempts is
        applied, so a write that is in doubt may be sent again.
        `is_sole_writer` says that no other write can hide this one's outcome.
        """

        async def send() -> str:
            mode = self._mode(over)
            done = await self._writer.put_async(path, body, mode=mode, use_multipart=False)
            return done["e_tag"] or ""

        async def confirm() -> str | None:
            head, start = await self.start_of(path)
            return head.etag if start == body[:_START_BYTES] else None

        return await _write(send, confirm, len(body), _CONDITION_FAILED, True, is_sole_writer)

    async def upload(self, path: str, file: Path, nbytes: int) -> None:
        """Only for a path that is never given other contents, so that any request may be resent."""

        async def send() -> bool:
            chunk_bytes = max(_CHUNK_BYTES, nbytes // _MOST_CHUNKS)
            is_large = nbytes > chunk_bytes
            # This client sends a chunk again by itself.
            await (self._reader if is_large else self._writer).put_async(
                path,
                file,
                use_multipart=is_large,
                chunk_size=chunk_bytes,
                max_concurrency=_CHUNKS_AT_ONCE,
            )
            return True

        await _write(send, lambda: self._has(path, nbytes), nbytes, (), may_repeat=True)

    async def copy(self, source: str, path: str, nbytes: int) -> bool:
        """Within the bucket, and likewise to a new path. False if it is not there afterwards."""

        async def send() -> bool:
            await self._writer.copy_async(source, path)
            return True

        await _write(send, lambda: self._has(path, nbytes), nbytes, _MISSING, may_repeat=True)
        # S3 can report a copy's failure inside a 200.
        return bool(await self._has(path, nbytes))

    async def _has(self, path: str, nbytes: int) -> bool | None:
        return (await self.head(path)).nbytes == nbytes or None

    async def delete(self, path: str, may_repeat: bool = True) -> None:
        """`may_repeat` says that no other object can come to have this path."""

        async def send() -> bool:
            await self._writer.delete_async(path)
            return True

        async def confirm() -> bool | None:
            return None if (await self.head(path)).etag else True

        await _write(send, confirm, 0, _MISSING, may_repeat)


async def _write(
    send: Callable[[], Awaitable[Result]],
    confirm: Callable[[], Awaitable[Result | None]],
    nbytes: int,
    unmet: tuple[type[Exception], ...],
    may_repeat: bool,
    is_sole_writer: bool = False,
) -> Result | None:
    """None if it failed with one of `unmet`. `confirm` gives the result if the write shows."""
    give_up_at, pause_s, in_doubt = time.monotonic() + _WRITE_PATIENCE_S, _FIRST_PAUSE_S, False
    while True:
        try:
            return await asyncio.wait_for(send(), _WRITE_PATIENCE_S + nbytes / _PIECE_BYTES)
        except Exception as error:
            failure = _Failure(error)
        if not in_doubt and failure.is_answer(unmet):
            return None
        in_doubt = in_doubt or failure.leaves_doubt
        may_pass = failure.is_throttling or failure.leaves_doubt
        is_last = not may_pass or (in_doubt and not may_repeat) or time.monotonic() > give_up_at
        if is_last or failure.leaves_doubt:
            failure.log()
        if in_doubt:
            with contextlib.suppress(TensorwireError):
                if (result := await confirm()) is not None:
                    return result
                if is_sole_writer and failure.is_answer(unmet):
                    return None
        if is_last:
            raise UnconfirmedError if in_doubt else failure.as_error()
        await asyncio.sleep(random.uniform(pause_s / 2, pause_s))
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
