"""Reads a request's body into one buffer, within the size limit and the memory budget."""

import numpy as np

from tensorwire.api.exchange import Exchange
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.engine.buffers import map_pages
from tensorwire.engine.scheduler import REQUEST_BYTES, ClientGoneError, ServedJob
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import compression

_ALIGNMENT = 64


class BodyReader:
    def __init__(self, max_body_bytes: int, budget_bytes: int) -> None:
        room = budget_bytes - REQUEST_BYTES
        self._limit = min(max_body_bytes, room)
        self._setting = "MAX_BODY_BYTES" if max_body_bytes <= room else "MEMORY_BUDGET_BYTES"

    def _check_size(self, nbytes: int, when: str = "") -> None:
        if nbytes > self._limit:
            detail = (
                f"The body is over the limit of {self._limit:,} bytes{when}. "
                f"Send less at a time, or raise {self._setting}."
            )
            raise TensorwireError("BODY_TOO_LARGE", detail, None, {"limit": self._limit})

    def _growing_buffer(self, align_at: int) -> Array:
        return np.frombuffer(map_pages(self._limit + _ALIGNMENT), UINT8)[-align_at % _ALIGNMENT :]

    async def read(self, exchange: Exchange, job: ServedJob, align_at: int) -> Array:
        """The body, placed so that its byte `align_at` suits any dtype."""
        if b"transfer-encoding" in exchange.headers:
            return await self._read_chunks(exchange, job, align_at)
        length = int(exchange.headers.get(b"content-length", b"").lstrip(b"0") or 0)
        self._check_size(length)
        # A result is mostly about as large as the body. Room for it now saves a wasted upload.
        await job.admit(REQUEST_BYTES + length, spare=length + REQUEST_BYTES)
        if not align_at and (arrived := exchange.link.arrived_body()) is not None:
            body = np.frombuffer(arrived, UINT8)
        else:
            shift = -align_at % _ALIGNMENT
            body = job.empty((shift + length,), UINT8)[shift:]
            await exchange.link.read_into(body.data)
        exchange.bytes_in = length
        return body

    async def _read_chunks(self, exchange: Exchange, job: ServedJob, align_at: int) -> Array:
        await job.admit(REQUEST_BYTES)
        body, more = self._growing_buffer(align_at), True
        while more:
            message = await exchange.receive()
            if message["type"] == "http.disconnect":
                raise ClientGoneError
            piece, more, start = message["body"], message["more_body"], exchange.bytes_in
            self._check_size(start + len(piece))
            await job.admit(len(piece))
            exchange.bytes_in += len(piece)
            body.data[start : exchange.bytes_in] = piece
        return body[: exchange.bytes_in]

    def decompress(self, job: ServedJob, coding: str, packed: Array, align_at: int) -> Array:
        body, length = self._growing_buffer(align_at), 0
        for piece in compression.decompress(coding, packed.data):
            job.check()
            self._check_size(length + len(piece), " once decompressed")
            try:
                job.reserve(len(piece))
            except TensorwireError as error:
                if error.code == "LIMIT_EXCEEDED":
                    error.code = "BODY_TOO_LARGE"
                raise
            body.data[length : length + len(piece)] = piece
            length += len(piece)
        return body[:length]


def content_coding(exchange: Exchange) -> str | None:
    if b"content-encoding" not in exchange.headers:
        return None
    coding = exchange.header(b"content-encoding").strip().lower()
    if coding in ("", "identity"):
        return None
    if coding not in compression.WINDOW_BITS:
        detail = f"The Content-Encoding {quote(coding)} is not supported; use gzip or deflate."
        raise TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail)
    return coding
