"""The limit on the wire: sends each body back from the buffer that it was read into.

Small bodies go fastest on an event loop, and large ones on a blocking thread a connection.
"""

import asyncio
import contextlib
import re
import socket
import sys
import threading

import uvloop

_HEAD_BYTES = 4096
_LARGE_BYTES = 64 << 10
_LENGTH = re.compile(rb"\ncontent-length: *(\d+)", re.IGNORECASE)


class Exchange:
    """One connection's buffer. The client sends no request before it has the last reply."""

    def __init__(self, body_bytes: int) -> None:
        self._buffer = bytearray(_HEAD_BYTES + body_bytes)
        self._view = memoryview(self._buffer)
        self._filled = self._start = self._end = 0

    def room(self) -> memoryview:
        return self._view[self._filled :]

    def advance(self, count: int) -> memoryview | None:
        """The reply, once the whole request is in."""
        self._filled += count
        if not self._end:
            blank = self._buffer.find(b"\r\n\r\n", 0, self._filled)
            if blank < 0:
                return None
            length = _LENGTH.search(self._buffer, 0, blank)
            self._start = blank + 4
            self._end = self._start + (int(length[1]) if length else 0)
        if self._filled < self._end:
            return None
        # The reply's head is the shorter, so it fits over the request's, and one write sends all.
        head = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (self._end - self._start)
        reply = self._view[self._start - len(head) : self._end]
        reply[: len(head)] = head
        self._filled = self._end = 0
        return reply


class Protocol(asyncio.BufferedProtocol):
    def __init__(self, body_bytes: int) -> None:
        self._exchange = Exchange(body_bytes)

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._write = transport.write

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._exchange.room()

    def buffer_updated(self, nbytes: int) -> None:
        if reply := self._exchange.advance(nbytes):
            self._write(reply)


async def serve_on_loop(listener: socket.socket, body_bytes: int) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Protocol(body_bytes), sock=listener)
    await server.serve_forever()


def serve_on_threads(listener: socket.socket, body_bytes: int) -> None:
    def converse(connection: socket.socket) -> None:
        exchange = Exchange(body_bytes)
        with connection, contextlib.suppress(ConnectionError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while count := connection.recv_into(exchange.room()):
                if reply := exchange.advance(count):
                    connection.sendall(reply)

    while True:
        threading.Thread(target=converse, args=[listener.accept()[0]], daemon=True).start()


def main() -> None:
    port, body_bytes = map(int, sys.argv[1:])
    listener = socket.create_server(("127.0.0.1", port))
    if body_bytes < _LARGE_BYTES:
        uvloop.run(serve_on_loop(listener, body_bytes))
    else:
        serve_on_threads(listener, body_bytes)


if __name__ == "__main__":
    main()
