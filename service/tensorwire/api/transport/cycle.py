"""One request and reply on our connection: ASGI's `receive` and `send`, and the `Accelerator`."""

import asyncio
import math
from http import HTTPStatus

import zttp
from starlette.types import Message

from tensorwire.api.request import Headers
from tensorwire.api.transport.channel import FAILURE
from tensorwire.api.transport.pace import UploadPace, too_slow
from tensorwire.api.transport.wire import Wire
from tensorwire.engine.served_job import ClientGoneError
from tensorwire.errors import TensorwireError

_STATUS_LINES = {s.value: f"HTTP/1.1 {s.value} {s.phrase}".encode() for s in HTTPStatus}
_UNREAD_BYTES = 1 << 16
# Below this, one copy costs less than a longer list for the kernel.
_JOINED_BYTES = 1 << 15
# A direct read reports its progress this often, since waking its task costs more than the read.
_GATHER_S = 0.02


def response_head(status: int, headers: Headers) -> bytes:
    status_line = _STATUS_LINES.get(status) or b"HTTP/1.1 %d " % status
    return b"\r\n".join([status_line, *map(b": ".join, headers), b"\r\n"])


class Cycle:
    direct = False
    received = 0
    waited_s = 0.0
    # Where the socket's next bytes go, while a body is read directly.
    target: memoryview | None = None
    failure: TensorwireError | None = None
    reply_begun = reply_complete = False
    _unread = 0
    _end_delivered = _wake_is_due = False
    _pace: UploadPace | None = None
    _reader: asyncio.Future[None] | None = None
    _head = b""
    _chunked_reply = False

    def __init__(self, wire: Wire, request: zttp.Request, length: int | None, keep: bool) -> None:
        """`length` is None for a body in chunks."""
        self._wire = wire
        self._pieces: list[bytes] = []
        self._awaits_continue = request.expect_continue
        self._head_only = request.method == b"HEAD"
        self._old_protocol = request.http_version == b"1.0"
        self.keep_alive = keep
        self.length = length
        self.body_complete = length == 0

    # What the connection reports.

    def feed(self, data: bytes) -> None:
        self._pieces.append(data)
        self._unread += len(data)
        self._advance(len(data))
        self.wake()
        if self._unread > _UNREAD_BYTES:
            self._wire.set_reading(False)

    def filled(self, nbytes: int) -> None:
        """Note bytes that went straight into `target`."""
        assert self.target is not None
        self.target = self.target[nbytes:] or None
        self._advance(nbytes)
        if self.target is None:
            self.wake()
        elif not self._wake_is_due:
            self._wake_is_due = True
            self._wire.loop.call_later(_GATHER_S, self.wake)

    def _advance(self, nbytes: int) -> None:
        self.received += nbytes
        self.body_complete = self.received == self.length

    def end_body(self) -> None:
        self.body_complete = True
        self.wake()

    def fail(self, error: TensorwireError) -> None:
        self.failure, self.keep_alive, self.target = error, False, None
        self._wire.set_reading(False)
        self.wake()

    def time_out(self) -> None:
        self.fail(too_slow(self._wire.patience_s))

    def wake(self) -> None:
        self._wake_is_due = False
        if self._reader and not self._reader.done():
            self._reader.set_result(None)

    # Reading.

    def client_gone(self) -> bool:
        return self._wire.hung_up

    def shutting_down(self) -> bool:
        return self._wire.server_state.lame_duck

    async def _wait_for_news(self) -> None:
        if self._reader is None or self._reader.done():
            self._reader = self._wire.loop.create_future()
        await self._reader

    async def _wait_for_body(self) -> None:
        wire = self._wire
        if self._awaits_continue and not self.reply_begun:
            self._awaits_continue = False
            wire.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        pace = self._pace = self._pace or UploadPace(wire.patience_s)
        began, received = wire.loop.time(), self.received
        wire.wait_for_client(pace.credit_s)
        wire.set_reading(True)
        try:
            await self._wait_for_news()
        finally:
            wire.wait_for_client(math.inf)
        pace.note(self.received - received, wire.loop.time() - began)

    def _take_pieces(self) -> bytes:
        data, self._pieces, self._unread = b"".join(self._pieces), [], 0
        if self.body_complete and len(data) > _UNREAD_BYTES:
            # Reading on is how a client's leaving is noticed.
            self._wire.set_reading(True)
        return data

    def arrived_body(self) -> bytes | None:
        return self._take_pieces() if self.body_complete else None

    async def read_into(self, room: memoryview) -> int:
        if self._pieces:
            data = self._take_pieces()
            room[: len(data)] = data
            return len(data)
        self.target = room
        try:
            while self.target is room:
                if self._wire.hung_up or self.failure:
                    raise self.failure or ClientGoneError()
                await self._wait_for_body()
            if self.failure:
                raise self.failure
            return len(room) - len(self.target or b"")
        finally:
            self.target = None

    async def receive(self) -> Message:
        while self._end_delivered or not (self._pieces or self.body_complete):
            if self._wire.hung_up or self.failure or self.reply_complete:
                return {"type": "http.disconnect", FAILURE: self.failure}
            await (self._wait_for_news() if self._end_delivered else self._wait_for_body())
        self._end_delivered = self.body_complete
        more = not self.body_complete
        return {"type": "http.request", "body": self._take_pieces(), "more_body": more}

    # Writing.

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            if self.failure and message["status"] == HTTPStatus.INTERNAL_SERVER_ERROR:
                # Middleware has tripped over the missing body. The connection knows the cause.
                raise ClientGoneError
            self._start(message["status"], message.get("headers", ()))
            return
        wire, more = self._wire, message.get("more_body", False)
        if wire.transport.is_closing():
            raise ClientGoneError
        self.reply_begun = True
        self._write(b"" if self._head_only else message.get("body", b""), more)
        if wire.unsent:
            await wire.drain()
        if wire.closed:
            raise ClientGoneError
        if not more:
            self.reply_complete = True
            self.wake()

    def _start(self, status: int, given: Headers) -> None:
        """The head goes out with the first of the body."""
        state = self._wire.server_state
        headers = [*given, *state.default_headers]
        named = dict(headers)
        self._head_only |= status in (204, 304)
        if not (self._head_only or self._old_protocol or b"content-length" in named):
            self._chunked_reply = True
            headers.append((b"transfer-encoding", b"chunked"))
        if named.get(b"connection") == b"close":
            self.keep_alive = False
        elif state.lame_duck or not (self.body_complete and self.keep_alive):
            self.keep_alive = False
            headers.append((b"connection", b"close"))
        self._head = response_head(status, headers)

    def _write(self, body: bytes | memoryview, more: bool) -> None:
        before, after, self._head = self._head, b"", b""
        if self._chunked_reply and body:
            before, after = b"%b%x\r\n" % (before, len(body)), b"\r\n"
        if self._chunked_reply and not more:
            after += b"0\r\n\r\n"
        if len(body) <= _JOINED_BYTES:
            self._wire.transport.write(b"".join((before, body, after)))
        else:
            self._wire.transport.writelines([part for part in (before, body, after) if part])
