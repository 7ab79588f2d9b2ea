"""Reads a request's body into one buffer, within the size limit and the memory budget.

A sender holds what it has sent. Only one that has sent the opening of a large body, and keeps up a
brisk pace, is lent room for the rest and for its result: that saves uploads that could not be used.
"""

import asyncio

import numpy as np

from tensorwire.api.request import ServedRequest
from tensorwire.api.transport.channel import Channel
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.engine.buffers import SMALLEST_POOLED, drop_pages, map_pages
from tensorwire.engine.served_job import REQUEST_BYTES, ServedJob
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import compression

_ALIGNMENT = 64
# The opening is one of this many parts of the body.
_PARTS = 64
# A brisk sender delivers at least four more parts in each such interval.
_INTERVAL_S = 0.25
# Bytes are claimed once they are read, so a sender with no loan reads only this much at a time.
_UNCLAIMED_BYTES = 256 << 10


class BodyLimit:
    def __init__(self, max_body_bytes: int, budget_bytes: int) -> None:
        room = budget_bytes - REQUEST_BYTES
        self.nbytes = min(max_body_bytes, room)
        self._setting = "MAX_BODY_BYTES" if max_body_bytes <= room else "MEMORY_BUDGET_BYTES"

    def check(self, nbytes: int, subject: str = "The body is", when: str = "") -> None:
        if nbytes > self.nbytes:
            detail = (
                f"{subject} over the limit of {self.nbytes:,} bytes{when}. "
                f"Send less at a time, or raise {self._setting}."
            )
            raise TensorwireError("BODY_TOO_LARGE", detail, None, {"limit": self.nbytes})

    def growing_buffer(self, align_at: int) -> Array:
        """Room for any body, which takes memory only as it is filled."""
        return np.frombuffer(map_pages(self.nbytes + _ALIGNMENT), UINT8)[-align_at % _ALIGNMENT :]


def _aligned_buffer(job: ServedJob, nbytes: int, align_at: int) -> Array:
    shift = -align_at % _ALIGNMENT
    return job.empty((shift + nbytes,), UINT8)[shift:]


def _as_array(job: ServedJob, data: bytes | bytearray, align_at: int) -> Array:
    if not align_at:
        return np.frombuffer(data, UINT8)
    body = _aligned_buffer(job, len(data), align_at)
    body.data[:] = data
    return body


async def read_body(
    request: ServedRequest, channel: Channel, job: ServedJob, limit: BodyLimit, align_at: int
) -> Array:
    """The body, placed so that its byte `align_at` suits any dtype."""
    if (arrived := channel.arrived_body()) is None:
        return await job.unless_revoked(_Upload(request, channel, job, limit, align_at).read())
    limit.check(len(arrived))
    request.bytes_in = len(arrived)
    await job.admit(REQUEST_BYTES + len(arrived))
    return _as_array(job, arrived, align_at)


class _Upload:
    """A body that is still on its way. Content-Length is only a hint: middleware may change it."""

    _buffer: Array
    # While room is lent: the next look at the sender's pace.
    _review: asyncio.TimerHandle | None = None

    def __init__(
        self,
        request: ServedRequest,
        channel: Channel,
        job: ServedJob,
        limit: BodyLimit,
        align_at: int,
    ) -> None:
        self._request = request
        self._channel = channel
        self._job = job
        self._limit = limit
        self._align_at = align_at
        digits = request.headers.get(b"content-length", b"").lstrip(b"0")
        self._declared = int(digits[:20]) if digits.isdigit() else 0

    async def read(self) -> Array:
        job = self._job
        self._limit.check(self._declared)
        head_bytes = sum(map(len, self._request.headers.values()))
        job.await_body(self._declared)
        await job.admit(REQUEST_BYTES)
        await job.admit(head_bytes if head_bytes > REQUEST_BYTES // 4 else 0)
        opening = await self._read_opening()
        if self._channel.body_complete:
            job.stop_waiting_on_client()
            return _as_array(job, opening, self._align_at)
        await self._make_room()
        self._buffer.data[: len(opening)] = opening
        del opening
        try:
            await self._read_rest()
        finally:
            if self._review:
                self._review.cancel()
        job.stop_waiting_on_client()
        return self._buffer[: self._request.bytes_in]

    async def _claim(self, nbytes: int) -> None:
        self._request.bytes_in += nbytes
        self._limit.check(self._request.bytes_in)
        await self._job.admit(nbytes)

    async def _read_opening(self) -> bytes | bytearray:
        """All of a body that is too short for a buffer from the pool."""
        is_long = self._declared >= SMALLEST_POOLED
        enough = self._declared // _PARTS if is_long else SMALLEST_POOLED
        opening = bytearray()
        while not self._channel.body_complete and len(opening) < enough:
            piece = await self._channel.read()
            await self._claim(len(piece))
            if self._channel.body_complete and not opening:
                return piece
            opening += piece
        return opening

    async def _make_room(self) -> None:
        coming = self._declared - self._request.bytes_in
        if coming < 0:
            self._buffer = self._limit.growing_buffer(self._align_at)
            return
        # A result is mostly about as large as the body.
        await self._job.hold_ahead(coming, likely=self._declared + REQUEST_BYTES)
        self._job.stop_waiting_on_client()
        self._buffer = _aligned_buffer(self._job, self._declared, self._align_at)
        self._review_later()

    async def _read_rest(self) -> None:
        channel = self._channel
        accelerator = channel.accelerator if self._declared else None
        while not channel.body_complete:
            start = self._request.bytes_in
            if accelerator:
                stop = None if self._review else start + _UNCLAIMED_BYTES
                count = await accelerator.read_into(self._buffer.data[start:stop])
                channel.body_complete = start + count == self._declared
            else:
                piece = await channel.read()
                count = len(piece)
                self._place(piece, start)
            await self._claim(count)

    def _place(self, piece: bytes, start: int) -> None:
        stop = start + len(piece)
        if stop > self._buffer.size:
            self._limit.check(stop)
            self._end_loan()
            outgrown, self._buffer = self._buffer, self._limit.growing_buffer(self._align_at)
            self._buffer[:start] = outgrown[:start]
        self._buffer.data[start:stop] = piece

    def _received(self) -> int:
        """The accelerator may have written past what it has reported."""
        accelerator = self._channel.accelerator
        return accelerator.received if accelerator else self._request.bytes_in

    def _review_later(self) -> None:
        due = self._received() + 4 * self._declared // _PARTS
        self._review = asyncio.get_running_loop().call_later(_INTERVAL_S, self._review_pace, due)

    def _review_pace(self, due: int) -> None:
        if self._received() >= min(due, self._declared):
            self._review_later()
        else:
            self._end_loan()

    def _end_loan(self) -> None:
        if self._review:
            self._review.cancel()
            self._review = None
            drop_pages(self._buffer[self._received() :])
            self._job.wait_on_slow_upload(self._declared - self._request.bytes_in)


def content_coding(request: ServedRequest) -> str | None:
    if b"content-encoding" not in request.headers:
        return None
    coding = request.header(b"content-encoding").strip().lower()
    if coding in ("", "identity"):
        return None
    if coding not in compression.WINDOW_BITS:
        detail = (
            f"The Content-Encoding {quote(coding)} is not supported; use gzip or deflate, once."
        )
        raise TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail)
    return coding


def decompress(
    job: ServedJob, limit: BodyLimit, coding: str, packed: Array, align_at: int
) -> Array:
    body, length = limit.growing_buffer(align_at), 0
    for piece in compression.decompress(coding, packed.data):
        job.check()
        limit.check(length + len(piece), when=" once decompressed")
        try:
            job.reserve(len(piece))
        except TensorwireError as error:
            if error.code == "LIMIT_EXCEEDED":
                error.code = "BODY_TOO_LARGE"
            raise
        body.data[length : length + len(piece)] = piece
        length += len(piece)
    return body[:length]
