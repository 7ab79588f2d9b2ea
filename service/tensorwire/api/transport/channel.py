"""A work route's line to its client: plain ASGI, or the same with our connection's short cuts."""

import asyncio
import time
from collections.abc import Iterator
from typing import Protocol

from starlette.types import Message, Receive, Scope, Send

from tensorwire.api.request import Headers
from tensorwire.api.transport.pace import UploadPace, too_slow
from tensorwire.engine.served_job import ClientGoneError
from tensorwire.formats.reply import Piece

# The ASGI extension through which our connection offers an `Accelerator`.
ACCELERATOR = "tensorwire.accelerator"
# In a disconnect message of our connection: why it gave up on the body.
FAILURE = "tensorwire.failure"
# Pieces of a reply are joined up to this size, and a server that copies is given no more at once.
_MESSAGE_BYTES = 256 << 10
# A server shows a slow reader's progress only when much of the socket's queue is free. At the
# least pace that takes about this many times the default read timeout.
_WRITE_PATIENCES = 5


class Accelerator(Protocol):
    """What ASGI lacks."""

    # Whether no middleware stands between the connection and the route. The app says so.
    direct: bool
    body_complete: bool
    # The body's bytes so far, those that no read has returned yet included.
    received: int
    # How long the request was in the express lane, before that gave it back.
    waited_s: float

    async def receive(self) -> Message: ...

    async def send(self, message: Message) -> None: ...

    def client_gone(self) -> bool: ...

    def shutting_down(self) -> bool: ...

    def arrived_body(self) -> bytes | None:
        """The whole body, if it came with the head."""

    async def read_into(self, room: memoryview) -> int:
        """Read some of a body of known length straight from the socket."""


def accelerator_of(scope: Scope) -> Accelerator | None:
    accelerator: Accelerator | None = (scope.get("extensions") or {}).get(ACCELERATOR)
    return accelerator


class Channel:
    """Over any ASGI server, and through any middleware."""

    # Whether the last of the body has been read.
    body_complete = False
    # Set if the body can be read straight from the socket.
    accelerator: Accelerator | None = None
    _disconnect: asyncio.Future[Message] | None = None
    _pace: UploadPace | None = None

    def __init__(self, receive: Receive, send: Send, patience_s: float) -> None:
        self._receive = receive
        self._send = send
        self._patience_s = patience_s

    def arrived_body(self) -> bytes | None:
        """The whole body, if it is known to be here."""
        return None

    async def read(self) -> bytes:
        """The body's next piece."""
        message = await self._next_message()
        if message["type"] == "http.disconnect":
            raise message.get(FAILURE) or ClientGoneError()
        self.body_complete = not message.get("more_body", False)
        piece: bytes = message.get("body", b"")
        return piece

    async def _next_message(self) -> Message:
        pace = self._pace = self._pace or UploadPace(self._patience_s)
        began = time.monotonic()
        try:
            async with asyncio.timeout(pace.credit_s):
                message = await self._receive()
        except TimeoutError:
            raise too_slow(self._patience_s) from None
        pace.note(len(message.get("body", b"")), time.monotonic() - began)
        return message

    def watch_client(self) -> None:
        """Keep `client_gone` current from now on. The body must be complete."""
        self._disconnect = self._disconnect or asyncio.ensure_future(self._receive())

    def client_gone(self) -> bool:
        """Safe on any thread."""
        watch = self._disconnect
        if watch is None or not watch.done():
            return False
        failed = watch.cancelled() or watch.exception()
        return bool(failed or watch.result()["type"] == "http.disconnect")

    def close(self) -> None:
        if self._disconnect:
            self._disconnect.cancel()

    async def start(self, status: int, headers: Headers) -> None:
        await self._deliver({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, pieces: list[Piece], more: bool) -> None:
        """Send pieces of the reply's body, and wait until the server has taken them."""
        left = sum(map(len, pieces))
        for body in self._bodies(pieces) if left > _MESSAGE_BYTES else [b"".join(pieces)]:
            left -= len(body)
            await self._deliver(
                {"type": "http.response.body", "body": body, "more_body": more or left > 0}
            )

    def _bodies(self, pieces: list[Piece]) -> Iterator[Piece]:
        for piece in _join_short(pieces):
            for start in range(0, len(piece), _MESSAGE_BYTES):
                yield bytes(piece[start : start + _MESSAGE_BYTES])

    async def _deliver(self, message: Message) -> None:
        try:
            async with asyncio.timeout(self._patience_s * _WRITE_PATIENCES):
                await self._send(message)
        except OSError:
            raise ClientGoneError from None


def _join_short(pieces: list[Piece]) -> Iterator[Piece]:
    """The same bytes, with each run of short pieces as one, and no empty piece."""
    run = bytearray()
    for piece in pieces:
        is_long = len(piece) > _MESSAGE_BYTES // 8
        if run and (is_long or len(run) > _MESSAGE_BYTES):
            yield bytes(run)
            run.clear()
        if is_long:
            yield piece
        else:
            run += piece
    if run:
        yield bytes(run)


class _AcceleratedChannel(Channel):
    """The connection keeps the deadlines, and takes a reply's buffers uncopied."""

    accelerator: Accelerator

    def __init__(self, accelerator: Accelerator, send: Send) -> None:
        self.accelerator = accelerator
        self._next_message = accelerator.receive  # type: ignore[method-assign]
        self._deliver = send  # type: ignore[assignment]
        self.client_gone = accelerator.client_gone  # type: ignore[method-assign]
        self.arrived_body = accelerator.arrived_body  # type: ignore[method-assign]

    def watch_client(self) -> None:
        pass

    def _bodies(self, pieces: list[Piece]) -> Iterator[Piece]:
        return _join_short(pieces)


def open_channel(scope: Scope, receive: Receive, send: Send, patience_s: float) -> Channel:
    accelerator = accelerator_of(scope)
    # FastAPI's telemetry is no middleware, but it watches requests as one does.
    unwatched = "fastapi.telemetry" not in scope
    if accelerator and accelerator.direct and receive == accelerator.receive and unwatched:
        return _AcceleratedChannel(accelerator, send)
    return Channel(receive, send, patience_s)
