"""An HTTP/1.1 connection for uvicorn, on the zttp parser: the accelerator of `tensorwire serve`.

uvicorn's own connections copy a body several times on its way in and out, and wait for ever on a
client that stalls. This one reads a body straight into the application's buffer, and keeps a
deadline in every state in which it waits for the client.

A request has a parser of its own, which is never given a byte of the next request.
"""

import asyncio
import logging
import math
import re
import time
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

import zttp
from uvicorn import Config
from uvicorn.server import ServerState

from tensorwire.api.error_replies import render
from tensorwire.api.request import Headers, new_request_id
from tensorwire.api.routes.express import ExpressLane
from tensorwire.api.runtime import Runtime
from tensorwire.api.transport.channel import ACCELERATOR
from tensorwire.api.transport.cycle import Cycle, response_head
from tensorwire.api.transport.repeated_head import RepeatedHead
from tensorwire.api.transport.wire import Wire
from tensorwire.engine.budget import overloaded
from tensorwire.engine.served_job import ClientGoneError
from tensorwire.errors import TensorwireError

_logger = logging.getLogger("tensorwire")
_ASGI = {"version": "3.0", "spec_version": "2.4"}
_SCHEME_AND_HOST = re.compile(r"^https?://[^/]*", re.IGNORECASE)
# Both a head and a body in chunks end with this.
_BLANK_LINE = b"\r\n\r\n"
# Every connection reads into this, and has parsed it before the next one reads.
_SCRATCH = memoryview(bytearray(1 << 16))
# What the parser takes for each byte of a head, as its buffer grows by steps.
_PARSER_BYTES = 2
# How long the rest of a refused upload is read, so that its sender gets to see the refusal.
_LINGER_S = 30.0
_LINGER_SILENCE_S = 2.0
# Many clients send a head and its body apart. A body that takes longer goes the usual way.
_HOLD_S = 0.02


class _Held(NamedTuple):
    """The start of a request that the express lane may take once it is whole."""

    data: bytearray
    whole_bytes: int
    timer: asyncio.TimerHandle


def _declared_length(request: zttp.Request) -> int | None:
    """None for chunks. The parser has refused lengths that are ambiguous or not numbers."""
    if request.end_stream:
        return 0
    given = request.headers.get(b"content-length")  # type: ignore[union-attr]
    return None if given is None else int(given.lstrip(b"0") or 0)


class Connection(asyncio.BufferedProtocol):
    def __init__(self, config: Config, server_state: ServerState, **_: object) -> None:
        self._server_state = server_state
        self._app = config.loaded_app
        self._runtime: Runtime = config.loaded_app.runtime
        self._express: ExpressLane = config.loaded_app.express
        self._keep_alive_s = config.timeout_keep_alive
        self._cycle: Cycle | None = None
        # While a head, or a body in chunks, is on its way; and the last bytes that it was given.
        self._parser: zttp.H1Connection | None = None
        self._tail = b""
        self._head_begun = False
        # Bytes of later requests, sent before this one was answered.
        self._early = b""
        self._linger_until = 0.0
        # A whole request that the express lane has taken, and has yet to answer or give back.
        self._in_lane = b""
        self._in_lane_since = 0.0
        self._held: _Held | None = None
        # Of the last request that the parser gave to the lane.
        self._last_head: RepeatedHead | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = Wire(
            cast("asyncio.Transport", transport),
            self._server_state,
            self._runtime.settings.read_timeout_s,
            self._end_silence,
        )
        self._server_state.connections.add(self)  # type: ignore[arg-type]
        self._common_scope: dict[str, Any] = {
            "type": "http",
            "asgi": _ASGI,
            "server": transport.get_extra_info("sockname"),
            "client": transport.get_extra_info("peername"),
            "scheme": "http",
            "root_path": "",
        }

    def connection_lost(self, exc: Exception | None) -> None:
        self._wire.note_closed()
        self._server_state.connections.discard(self)
        self._forget_head()
        self._release()
        self._parser, self._early = None, b""
        if self._cycle:
            self._cycle.wake()

    def eof_received(self) -> bool:
        """A client may close its half and still read. Only large work is given up for that."""
        self._leave_lane()
        self._wire.hung_up = True
        if self._cycle:
            self._cycle.keep_alive = False
            self._cycle.wake()
        return bool(self._cycle and self._cycle.body_complete)

    def pause_writing(self) -> None:
        self._wire.note_full()

    def resume_writing(self) -> None:
        self._wire.note_drained()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._cycle.target if self._cycle and self._cycle.target else _SCRATCH

    def buffer_updated(self, nbytes: int) -> None:
        if self._cycle and self._cycle.target:
            self._cycle.filled(nbytes)
        elif self._linger_until:
            left_s = self._linger_until - self._wire.loop.time()
            self._wire.wait_for_client(min(_LINGER_SILENCE_S, left_s))
        elif held := self._held:
            held.data.extend(_SCRATCH[:nbytes])
            if len(held.data) >= held.whole_bytes:
                self._receive(self._release())
        else:
            self._receive(bytes(_SCRATCH[:nbytes]))

    def _receive(self, data: bytes, try_lane: bool = True) -> None:
        self._leave_lane()
        try:
            while data and not self._linger_until:
                cycle = self._cycle
                if cycle is None:
                    data = self._read_head(data, try_lane and self._parser is None)
                elif cycle.body_complete or cycle.failure:
                    self._early, data = self._early + data, b""
                    if len(self._early) >= len(_SCRATCH):
                        self._wire.set_reading(False)
                elif cycle.length is None:
                    data = self._read_chunks(cycle, data)
                else:
                    missing = cycle.length - cycle.received
                    cycle.feed(data[:missing])
                    data = data[missing:]
        except zttp.RemoteProtocolError as error:
            refusal = TensorwireError("MALFORMED_BODY", f"The request is not valid HTTP: {error}.")
            if self._cycle:
                self._cycle.fail(refusal)
            else:
                self._refuse(refusal)

    def _through_blank_line(self, data: bytes) -> int:
        """How much of `data` is sure to hold nothing of the next request."""
        seen = self._tail + data
        found = seen.find(_BLANK_LINE)
        end = len(seen) if found < 0 else found + len(_BLANK_LINE)
        count, self._tail = end - len(self._tail), seen[max(0, end - 3) : end]
        return count

    def _read_head(self, data: bytes, try_lane: bool) -> bytes:
        """Returns what is left of `data`."""
        if self._parser is None:
            if not (data := data.lstrip(b"\r\n")) or (try_lane and self._repeats_in_lane(data)):
                return b""
            self._parser, self._tail = zttp.Connection(zttp.SERVER), b""
        count = self._through_blank_line(data)
        event = self._parser.receive_event(data[:count])
        if isinstance(event, zttp.Request):
            self._forget_head()
            scope, length = self._scope_of(event), _declared_length(event)
            keep_alive = event.http_version == b"1.1" and not self._parser.should_close()
            if length is not None:
                self._parser = None
                is_plain = try_lane and keep_alive and not event.expect_continue
                if is_plain and self._enter_lane(scope, data, count, length):
                    self._last_head = RepeatedHead.of(data[:count], scope)
                    return b""
            self._begin(scope, Cycle(self._wire, event, length, keep_alive))
        else:
            if not self._head_begun:
                self._head_begun = True
                self._wire.wait_for_client(self._wire.patience_s)
            self._runtime.heads.add(self, _PARSER_BYTES * count)
        return data[count:]

    def _read_chunks(self, cycle: Cycle, data: bytes) -> bytes:
        """Returns what is left of `data`."""
        assert self._parser is not None
        count = self._through_blank_line(data)
        self._parser.receive_data(data[:count])
        while isinstance(event := self._parser.next_event(), zttp.Data):
            cycle.feed(event.data)
        if isinstance(event, zttp.EndOfMessage):
            self._parser = None
            cycle.end_body()
        return data[count:]

    def _forget_head(self) -> None:
        if self._head_begun:
            self._head_begun = False
            self._runtime.heads.forget(self)

    def _scope_of(self, request: zttp.Request) -> dict[str, Any]:
        path = request.path.decode("latin-1")
        if not path.startswith("/"):
            path = _SCHEME_AND_HOST.sub("", path)
        scope = self._common_scope.copy()
        scope["http_version"] = request.http_version.decode()
        scope["method"] = request.method.decode("latin-1")
        scope["path"] = unquote(path) if "%" in path else path
        scope["raw_path"] = request.path
        scope["query_string"] = request.query
        scope["headers"] = request.headers.to_list(lowercase_names=True)  # type: ignore[union-attr]
        return scope

    def _enter_lane(self, scope: dict[str, Any], data: bytes, head_bytes: int, length: int) -> bool:
        """Whether the express lane took the request that `data` begins, or waits for its end."""
        whole_bytes, wire = head_bytes + length, self._wire
        if len(data) > whole_bytes or wire.unsent or self._server_state.lame_duck:
            return False
        if len(data) < whole_bytes:
            if not self._express.would_take(scope, length):
                return False
            timer = wire.loop.call_later(_HOLD_S, self._leave_lane)
            self._held = _Held(bytearray(data), whole_bytes, timer)
        elif self._express.take(scope, data[head_bytes:], self._deliver):
            self._in_lane, self._in_lane_since = data, time.monotonic()
        else:
            return False
        wire.wait_for_client(self._keep_alive_s)
        return True

    def _repeats_in_lane(self, data: bytes) -> bool:
        """As `_enter_lane`, for a head that needs no parsing."""
        if (last := self._last_head) is None or (lengths := last.match(data)) is None:
            return False
        return self._enter_lane(last.scope, data, *lengths)

    def _release(self) -> bytes:
        """What was held."""
        held, self._held = self._held, None
        if held is None:
            return b""
        held.timer.cancel()
        return bytes(held.data)

    def _deliver(self, reply: tuple[Headers, bytes] | None) -> None:
        data, self._in_lane = self._in_lane, b""
        if self._wire.transport.is_closing():
            return
        if reply is None:
            self._receive(data, try_lane=False)
            if self._cycle:
                self._cycle.waited_s = time.monotonic() - self._in_lane_since
        else:
            headers, text = reply
            head = response_head(200, headers + self._server_state.default_headers)
            self._wire.transport.write(head + text)

    def _leave_lane(self) -> None:
        """Whatever happens next on this connection comes after its request in the lane."""
        if self._in_lane:
            self._express.settle(self._deliver)
        elif self._held:
            self._receive(self._release(), try_lane=False)

    def _begin(self, scope: dict[str, Any], cycle: Cycle) -> None:
        self._cycle = cycle
        scope["extensions"] = {ACCELERATOR: cycle}
        self._wire.wait_for_client(math.inf)
        self._task = self._wire.loop.create_task(self._serve(scope, cycle))
        self._server_state.tasks.add(self._task)

    async def _serve(self, scope: dict[str, Any], cycle: Cycle) -> None:
        try:
            await self._app(scope, cycle.receive, cycle.send)
        except ClientGoneError:
            pass
        except Exception:
            if not (cycle.failure or self._wire.closed):
                _logger.exception("A request failed outside its handler")
        finally:
            scope.clear()
            self._server_state.tasks.discard(self._task)
            self._cycle = None
            self._finish(cycle)

    def _finish(self, cycle: Cycle) -> None:
        wire = self._wire
        if wire.closed:
            return
        if cycle.failure and not cycle.reply_begun:
            self._refuse(cycle.failure)
        elif not cycle.reply_complete:
            wire.transport.abort()
        elif not cycle.body_complete:
            self._linger()
        elif not cycle.keep_alive:
            wire.transport.close()
        else:
            wire.wait_for_client(self._keep_alive_s)
            wire.set_reading(True)
            if early := self._early:
                self._early = b""
                self._receive(early)

    def _end_silence(self) -> None:
        if self._cycle:
            self._cycle.time_out()
        elif self._head_begun:
            detail = f"The request's headers did not arrive within {self._wire.patience_s:g} s."
            self._refuse(TensorwireError("REQUEST_TIMEOUT", detail))
        else:
            self._wire.transport.close()

    def evict(self) -> None:
        self._refuse(overloaded())

    def _refuse(self, error: TensorwireError) -> None:
        """Answer something that never became a request."""
        self._forget_head()
        self._runtime.metrics.record_refusal(error.code)
        if self._wire.transport.is_closing():
            return
        request_id = new_request_id()
        status, headers, body = render(error, "", request_id)
        fields = dict(headers) | {b"x-request-id": request_id.encode(), b"connection": b"close"}
        self._wire.transport.write(response_head(status, [*fields.items()]) + body)
        self._linger()

    def _linger(self) -> None:
        """Closing with unread bytes would reset the connection, and the client lose the reply."""
        wire = self._wire
        self._linger_until, self._parser, self._early = wire.loop.time() + _LINGER_S, None, b""
        wire.wait_for_client(min(_LINGER_SILENCE_S, wire.patience_s))
        wire.set_reading(True)
        wire.transport.write_eof()

    def retire(self, within: float) -> None:
        """uvicorn's first notice of a shutdown. Replies read that from the server's state."""

    def shutdown(self) -> None:
        """uvicorn's last notice. A request that has begun is still answered."""
        self._leave_lane()
        if self._cycle:
            self._cycle.keep_alive = False
        elif not (self._head_begun or self._linger_until):
            self._wire.transport.close()
