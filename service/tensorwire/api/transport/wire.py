"""A client's socket, with flow control, and a deadline whenever the server waits for the client."""

import asyncio
import contextlib
import fcntl
import math
import sys
import termios
from collections.abc import Callable

from uvicorn.server import ServerState

from tensorwire.api.transport.pace import LEAST_BYTES_PER_S


class Wire:
    def __init__(
        self,
        transport: asyncio.Transport,
        server_state: ServerState,
        patience_s: float,
        on_silence: Callable[[], None],
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.transport = transport
        self.server_state = server_state
        self.patience_s = patience_s
        self._on_silence = on_silence
        self.closed = False
        # It has stopped sending, and has most likely left.
        self.hung_up = False
        # Of the reply, while the client has to read before more can be written.
        self.unsent = 0
        self._deadline = self._write_deadline = math.inf
        self._paused = False
        self._drained: asyncio.Future[None] | None = None
        transport.set_write_buffer_limits(0)
        self.wait_for_client(patience_s)
        self._watch()

    def wait_for_client(self, seconds: float) -> None:
        """Call `on_silence` after about `seconds`, unless this is called again."""
        self._deadline = self.loop.time() + seconds

    def set_reading(self, wanted: bool) -> None:
        if wanted == self._paused and not self.transport.is_closing():
            self._paused = not wanted
            if wanted:
                self.transport.resume_reading()
            else:
                self.transport.pause_reading()

    async def drain(self) -> None:
        while self.unsent and not self.closed:
            self._drained = self.loop.create_future()
            await self._drained

    def note_full(self) -> None:
        self.unsent = max(self._undelivered(), 1)
        self._write_deadline = self.loop.time() + self.patience_s

    def note_drained(self) -> None:
        self.unsent = 0
        if self._drained and not self._drained.done():
            self._drained.set_result(None)

    def note_closed(self) -> None:
        self.closed = self.hung_up = True
        self._timer.cancel()
        self.note_drained()

    def _undelivered(self) -> int:
        """The kernel's queue counts too: a slow reader may take a minute to make room in it."""
        queued = bytearray(4)
        with contextlib.suppress(OSError, ValueError):
            fcntl.ioctl(self.transport.get_extra_info("socket"), termios.TIOCOUTQ, queued)
        return self.transport.get_write_buffer_size() + int.from_bytes(queued, sys.byteorder)

    def _watch(self) -> None:
        self._timer = self.loop.call_later(min(1.0, self.patience_s / 4), self._watch)
        now = self.loop.time()
        if self.unsent:
            left = self._undelivered()
            earned_s = max(0, self.unsent - left) / LEAST_BYTES_PER_S
            self.unsent = max(left, 1)
            self._write_deadline = min(now + self.patience_s, self._write_deadline + earned_s)
            if now >= self._write_deadline:
                self.transport.abort()
        elif now >= self._deadline:
            self._deadline = math.inf
            self._on_silence()
