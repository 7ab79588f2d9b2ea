"""One request and reply on a `Connection`: ASGI's `receive` and `send`, and the faster `Link`."""

import asyncio
import math
from http import HTTPStatus
from typing import TYPE_CHECKING

import zttp
from starlette.types import Message

from tensorwire.api.exchange import Headers
from tensorwire.engine.scheduler import ClientGoneError
from tensorwire.errors import TensorwireError
from tensorwire.formats.reply import Piece

if TYPE_CHECKING:
    from tensorwire.api.connection import Connection

_STATUS_LINES = {s.value: f"HTTP/1.1 {s.value} {s.phrase}\r\n".encode() for s in HTTPStatus}
_UNREAD_BYTES = 1 << 16
# Below this, one copy costs less than a longer list for the kernel.
_JOINED_BYTES = 1 << 15


def response_head(status: int, headers: Headers) -> bytes:
    return b"%b%b\r\n\r\n" % (_STATUS_LINES[status], b"\r\n".join(map(b": ".join, headers)))


class Cycle:
    # Where the socket's next bytes go, while a body is read directly.
    target: memoryview | None = None
    read_directly = False
    reply_complete = False
    _received = 0
    _unread = 0
    _expected: float = 0
    _reading = False
    _end_delivered = False
    _failure: TensorwireError | None = None
    _waiter: asyncio.Future[None] | None = None
    _head = b""
    _chunked = False

    def __init__(self, connection: "Connection", request: zttp.Request, keep_alive: bool) -> None:
        self._connection = connection
        self._pieces: list[bytes] = []
        self._awaits_continue = request.expect_continue
        self._head_only = request.method == b"HEAD"
        self._old_protocol = request.http_version == b"1.0"
        self.keep_alive = keep_alive and not self._old_protocol
        self.body_complete = request.end_stream

    def client_gone(self) -> bool:
        return self._connection.hung_up

    def shutting_down(self) -> bool:
        return self._connection.server_state.lame_duck

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def _wait(self) -> None:
        self._waiter = self._connection.loop.create_future()
        await self._waiter

    def feed(self, data: bytes) -> None:
        self._pieces.append(data)
        self._received += len(data)
        self._unread += len(data)
        if self._unread > _UNREAD_BYTES:
            self._connection.set_reading(False)
        if self._reading:
            self._connection.note_progress(len(data), self._received)
            self.wake()

    def end_body(self) -> None:
        self.body_complete = True
        self.wake()

    def filled(self, nbytes: int) -> bool:
        """Note bytes that went straight into `target`. True once it is full."""
        assert self.target is not None
        self.target = self.target[nbytes:] or None
        self._connection.note_progress(nbytes, self._expected)
        if self.target is None:
            self.read_directly = True
            self.end_body()
        return self.target is None

    def fail(self, error: TensorwireError) -> None:
        self._failure, self.keep_alive = error, False
        self._connection.set_reading(False)
        self.wake()

    def time_out(self) -> None:
        patience = self._connection.patience_s
        detail = f"The body stalled for {patience:g} s, or came too slowly; send it again."
        self.fail(TensorwireError("REQUEST_TIMEOUT", detail))

    async def _wait_for_body(self) -> None:
        connection = self._connection
        if not (connection.closed or self._failure):
            if self._awaits_continue:
                self._awaits_continue = False
                connection.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            if not self._reading:
                self._reading = True
                connection.wait_for_client(connection.patience_s)
            connection.set_reading(True)
            await self._wait()
        if connection.closed:
            raise ClientGoneError
        if self._failure and not self.body_complete:
            raise TensorwireError(*self._failure.args)

    def _take_pieces(self) -> bytes:
        data, self._pieces, self._unread = b"".join(self._pieces), [], 0
        if self.body_complete and (self._reading or len(data) > _UNREAD_BYTES):
            # Reading on is how a client's leaving is noticed.
            self._connection.wait_for_client(math.inf)
            self._connection.set_reading(True)
        return data

    def arrived_body(self) -> bytes | None:
        return self._take_pieces() if self.body_complete else None

    async def read_into(self, buffer: memoryview) -> None:
        data = self._take_pieces()
        buffer[: len(data)] = data
        if self.body_complete:
            return
        self.target, self._expected = buffer[len(data) :], len(buffer)
        try:
            while not self.body_complete:
                await self._wait_for_body()
        finally:
            self.target = None
            self._connection.wait_for_client(math.inf)

    async def receive(self) -> Message:
        while self._end_delivered:
            if self._connection.closed or self.reply_complete:
                return {"type": "http.disconnect"}
            await asyncio.sleep(0.1)
        while not (self._pieces or self.body_complete):
            await self._wait_for_body()
        self._end_delivered = self.body_complete
        return {
            "type": "http.request",
            "body": self._take_pieces(),
            "more_body": not self.body_complete,
        }

    async def send(self, message: Message) -> None:
        if "status" in message:
            self.start(message["status"], message["headers"])
        else:
            await self.write([message.get("body", b"")], message.get("more_body", False))

    def start(self, status: int, headers: Headers) -> None:
        state = self._connection.server_state
        headers = headers + state.default_headers
        self._head_only |= status in (204, 304)
        if not (self._head_only or self._old_protocol or b"content-length" in dict(headers)):
            self._chunked = True
            headers.append((b"transfer-encoding", b"chunked"))
        if state.lame_duck or not (self.body_complete and self.keep_alive):
            self.keep_alive = False
            headers.append((b"connection", b"close"))
        self._head = response_head(status, headers)

    async def write(self, pieces: list[Piece], more: bool) -> None:
        connection = self._connection
        if connection.transport.is_closing():
            raise ClientGoneError
        size = 0 if self._head_only else sum(map(len, pieces))
        framed, self._head = [self._head, *pieces] if size else [self._head], b""
        if self._chunked and size:
            framed.insert(1, b"%x\r\n" % size)
            framed.append(b"\r\n")
        if self._chunked and not more:
            framed.append(b"0\r\n\r\n")
        if size <= _JOINED_BYTES:
            connection.transport.write(b"".join(framed))
        else:
            connection.transport.writelines([piece for piece in framed if piece])
        while connection.writing:
            await self._wait()
        if connection.closed:
            raise ClientGoneError
        self.reply_complete = not more
