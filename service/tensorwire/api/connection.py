"""An HTTP/1.1 connection for uvicorn, on the zttp parser.

uvicorn's own connections copy a body several times on its way in and out, and wait for ever on a
client that stalls. This one reads a body straight into the application's buffer, and keeps a
deadline in every state in which it waits for the client.
"""

import asyncio
import contextlib
import fcntl
import logging
import math
import re
import sys
import termios
from typing import Any, cast
from urllib.parse import unquote

import zttp
from uvicorn import Config
from uvicorn.server import ServerState

from tensorwire.api import problems
from tensorwire.api.cycle import Cycle, response_head
from tensorwire.api.exchange import LINK, new_request_id
from tensorwire.errors import TensorwireError

_logger = logging.getLogger("tensorwire")
_ASGI = {"version": "3.0", "spec_version": "2.4"}
_SCHEME_AND_HOST = re.compile(r"^https?://[^/]*", re.IGNORECASE)
# Every connection reads into this, and has parsed it before the next one reads.
_SCRATCH = memoryview(bytearray(1 << 16))
# A large transfer must also keep up this pace, or it could hold its memory for days.
_LEAST_BYTES_PER_S = 32 << 10
_PACED_BYTES = 1 << 20
# How long the rest of a refused upload is read, so that its sender gets to see the refusal.
_LINGER_S = 30.0
_LINGER_SILENCE_S = 2.0


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self,
        config: Config,
        server_state: ServerState,
        app_state: dict[str, Any],
        _loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.loop = _loop or asyncio.get_running_loop()
        self.server_state = server_state
        self.patience_s: float = app_state["runtime"].settings.read_timeout_s
        self.closed = False
        # It has stopped sending, and has most likely left.
        self.hung_up = False
        self._app = config.loaded_app
        self._keep_alive_s = config.timeout_keep_alive
        self._parser = zttp.Connection(zttp.SERVER)
        self._cycle: Cycle | None = None
        self._head_begun = False
        # Bytes of later requests, sent before this one was answered.
        self._early = b""
        self._linger_until = 0.0
        self._deadline = math.inf
        self._unsent = 0
        self._paused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)
        self.transport.set_write_buffer_limits(0)
        self.server_state.connections.add(self)  # type: ignore[arg-type]
        self._scope: dict[str, Any] = {
            "type": "http",
            "asgi": _ASGI,
            "server": transport.get_extra_info("sockname"),
            "client": transport.get_extra_info("peername"),
            "scheme": "http",
            "root_path": "",
        }
        self.wait_for_client(self.patience_s)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = self.hung_up = True
        self._timer.cancel()
        self.server_state.connections.discard(self)
        if self._cycle:
            self._cycle.wake()
            self._cycle = None

    def eof_received(self) -> bool:
        """A client may close its half and still read. Only large work is given up for that."""
        self.hung_up = True
        if self._cycle:
            self._cycle.keep_alive = False
        return bool(self._cycle and self._cycle.body_complete)

    def wait_for_client(self, seconds: float) -> None:
        self._deadline = self.loop.time() + seconds

    def note_progress(self, nbytes: int, total: float) -> None:
        earned = self._deadline + nbytes / _LEAST_BYTES_PER_S if total > _PACED_BYTES else math.inf
        self._deadline = min(self.loop.time() + self.patience_s, earned)

    def _undelivered(self) -> int:
        """The kernel's queue counts too: a slow reader may take a minute to make room in it."""
        queued = bytearray(4)
        with contextlib.suppress(OSError, ValueError):
            fcntl.ioctl(self.transport.get_extra_info("socket"), termios.TIOCOUTQ, queued)
        return self.transport.get_write_buffer_size() + int.from_bytes(queued, sys.byteorder)

    def _watch(self) -> None:
        self._timer = self.loop.call_later(min(1.0, self.patience_s / 4), self._watch)
        if self._unsent:
            left = self._undelivered()
            if left < self._unsent:
                self.note_progress(self._unsent - left, math.inf)
                self._unsent = max(left, 1)
        if self.loop.time() < self._deadline:
            return
        self._deadline = math.inf
        if self._unsent:
            self.transport.abort()
        elif self._cycle:
            self._cycle.time_out()
        elif self._head_begun and not self._linger_until:
            detail = f"The request's headers did not arrive within {self.patience_s:g} s."
            self._refuse(TensorwireError("REQUEST_TIMEOUT", detail))
        else:
            self.transport.close()

    def pause_writing(self) -> None:
        self._unsent = max(self._undelivered(), 1)
        self.wait_for_client(self.patience_s)

    def resume_writing(self) -> None:
        self._unsent = 0
        if self._cycle:
            self._deadline = math.inf
            self._cycle.wake()

    @property
    def writing(self) -> bool:
        return self._unsent > 0 and not self.closed

    def set_reading(self, wanted: bool) -> None:
        wanted = wanted and len(self._early) < len(_SCRATCH)
        if wanted == self._paused and not self.transport.is_closing():
            self._paused = not wanted
            if wanted:
                self.transport.resume_reading()
            else:
                self.transport.pause_reading()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._cycle.target if self._cycle and self._cycle.target else _SCRATCH

    def buffer_updated(self, nbytes: int) -> None:
        cycle = self._cycle
        if cycle and cycle.target:
            if cycle.filled(nbytes):
                # The old parser is still waiting for the bytes that went past it.
                self._parser = zttp.Connection(zttp.SERVER)
        elif self._linger_until:
            self._deadline = min(self.loop.time() + _LINGER_SILENCE_S, self._linger_until)
        elif cycle and cycle.body_complete:
            self._early += _SCRATCH[:nbytes]
            self.set_reading(True)
        else:
            self._receive(bytes(_SCRATCH[:nbytes]))

    def _receive(self, data: bytes) -> None:
        if not (self._cycle or self._head_begun):
            data = data.lstrip(b"\r\n")
        self._parse(data)
        if data and self._cycle is None and not (self._head_begun or self._linger_until):
            self._head_begun = True
            self.wait_for_client(self.patience_s)

    def _parse(self, data: bytes | None) -> None:
        try:
            event = self._parser.receive_event(data) if data else self._parser.next_event()
            while event is not zttp.NEED_DATA:
                if isinstance(event, zttp.Request):
                    self._begin(event)
                elif self._cycle is None:
                    return
                elif isinstance(event, zttp.Data):
                    self._cycle.feed(event.data)
                else:
                    self._cycle.end_body()
                event = self._parser.next_event()
        except zttp.RemoteProtocolError as error:
            problem = TensorwireError("MALFORMED_BODY", f"The request is not valid HTTP: {error}.")
            if self._cycle:
                self._cycle.fail(problem)
            else:
                self._refuse(problem)

    def _begin(self, request: zttp.Request) -> None:
        path = request.path.decode("latin-1")
        if not path.startswith("/"):
            path = _SCHEME_AND_HOST.sub("", path)
        self._cycle = cycle = Cycle(self, request, not self._parser.should_close())
        scope = self._scope.copy()
        scope["http_version"] = request.http_version.decode()
        scope["method"] = request.method.decode("latin-1")
        scope["path"] = unquote(path) if "%" in path else path
        scope["raw_path"] = request.path
        scope["query_string"] = request.query
        scope["headers"] = request.headers.to_list(lowercase_names=True)  # type: ignore[union-attr]
        scope["extensions"] = {LINK: cycle}
        self._head_begun, self._deadline = False, math.inf
        self._task = self.loop.create_task(self._serve(scope, cycle))
        self.server_state.tasks.add(self._task)

    async def _serve(self, scope: dict[str, Any], cycle: Cycle) -> None:
        try:
            await self._app(scope, cycle.receive, cycle.send)
        except Exception:
            _logger.exception("A request failed outside its handler")
        finally:
            scope.clear()
            self.server_state.tasks.discard(self._task)
            self._cycle = None
            self._finish(cycle)

    def _finish(self, cycle: Cycle) -> None:
        if self.closed:
            return
        if not cycle.reply_complete:
            self.transport.abort()
        elif not cycle.body_complete:
            self._linger()
        elif not cycle.keep_alive:
            self.transport.close()
        else:
            self.wait_for_client(self._keep_alive_s)
            if not cycle.read_directly:
                self._parser.start_next_cycle()
            self._next_request()

    def _next_request(self) -> None:
        self._parse(None)
        if self._early and not (self._cycle and self._cycle.body_complete):
            early, self._early = self._early, b""
            self._receive(early)
        if self._paused:
            self.set_reading(True)

    def _refuse(self, error: TensorwireError) -> None:
        """Answer something that never became a request."""
        request_id = new_request_id()
        status, headers, body = problems.render(error, "", request_id)
        headers += [(b"x-request-id", request_id.encode()), (b"connection", b"close")]
        self.transport.write(response_head(status, headers) + body)
        self._linger()

    def _linger(self) -> None:
        """Closing with unread bytes would reset the connection, and the client lose the reply."""
        self._linger_until, self._early = self.loop.time() + _LINGER_S, b""
        self.wait_for_client(min(_LINGER_SILENCE_S, self.patience_s))
        self.set_reading(True)
        self.transport.write_eof()

    def retire(self, within: float) -> None:
        """uvicorn's first notice of a shutdown. Replies read that from the server's state."""

    def shutdown(self) -> None:
        """uvicorn's last notice. A request that has begun is still answered."""
        if self._cycle:
            self._cycle.keep_alive = False
        elif not (self._head_begun or self._linger_until):
            self.transport.close()
