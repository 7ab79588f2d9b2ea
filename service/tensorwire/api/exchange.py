"""One request and its reply, as the endpoints see them."""

import itertools
import os
import re
import time
from collections.abc import Awaitable
from typing import Protocol

from starlette.types import Message, Receive, Scope

from tensorwire.formats.reply import Piece

Headers = list[tuple[bytes, bytes]]

# The ASGI extension through which our own connections offer a `Link`.
LINK = "tensorwire.link"
PHASES = ("queue", "decode", "compute", "encode")
_PLAIN_ID = re.compile(rb"[A-Za-z0-9._:=/+-]{1,128}")
_PROCESS_ID = os.urandom(6).hex()
_COUNTER = itertools.count(1)


def new_request_id() -> str:
    return f"{_PROCESS_ID}-{next(_COUNTER):x}"


class Link(Protocol):
    """What ASGI lacks."""

    def client_gone(self) -> bool: ...

    def shutting_down(self) -> bool: ...

    def arrived_body(self) -> bytes | None:
        """The whole body, if it came with the head."""

    async def read_into(self, buffer: memoryview) -> None:
        """Read a body of known length straight from the socket."""

    def start(self, status: int, headers: Headers) -> None:
        """The reply's head, which goes out with its first pieces."""

    async def write(self, pieces: list[Piece], more: bool) -> None:
        """Send body pieces uncopied, and wait until the socket has taken them all."""


class Exchange:
    # For the log and the metrics.
    op = ""
    status = bytes_in = bytes_out = 0
    code = "OK"
    phases: tuple[float, ...] = ()

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.scope = scope
        self.receive = receive
        self.began = time.perf_counter()
        self.link: Link = scope["extensions"][LINK]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        given_id = self.headers.get(b"x-request-id")
        plain = given_id and _PLAIN_ID.fullmatch(given_id)
        self.request_id = given_id.decode() if given_id and plain else new_request_id()
        self.reply_headers: Headers = [(b"x-request-id", self.request_id.encode())]

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    async def send(self, message: Message) -> None:
        """ASGI's `send`, for FastAPI's routes."""
        if "status" in message:
            self.start(message["status"], [*message.get("headers", ())])
        else:
            await self.write([message.get("body", b"")], message.get("more_body", False))

    def start(self, status: int, headers: Headers) -> None:
        self.status = status
        self.link.start(status, headers + self.reply_headers)

    def write(self, pieces: list[Piece], more: bool = False) -> Awaitable[None]:
        self.bytes_out += sum(map(len, pieces))
        return self.link.write(pieces, more)
