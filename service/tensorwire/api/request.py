"""One HTTP request, as the gate, the routes, the log and the metrics all see it."""

import itertools
import os
import re
import time
from collections.abc import Awaitable
from typing import TypeAlias

from starlette.types import Message, Scope, Send

from tensorwire.api.key_limits import Admission
from tensorwire.engine.phases import Timeline
from tensorwire.engine.tenants import Tenant
from tensorwire.keys import Caller
from tensorwire.serving.repeats import WINDOW_S
from tensorwire.serving.store_session import StoreSession

Headers: TypeAlias = list[tuple[bytes, bytes]]

_SCOPE_KEY = "tensorwire.request"
_PLAIN_ID = re.compile(rb"[A-Za-z0-9._:=/+-]{1,128}")
_TIMING = b"queue;dur=%.3f, decode;dur=%.3f, compute;dur=%.3f, encode;dur=%.3f"
# Clients send a doubtful write again only to a server that has announced this.
_REPEAT_WINDOW = (b"idempotency-window", b"%d" % WINDOW_S)
_ANNOUNCING_PATHS = ("/v1/store", "/health/")
_ANONYMOUS = Caller()
_COUNTER = itertools.count(1)
_process_id = ""


def _name_process() -> None:
    global _process_id
    _process_id = os.urandom(6).hex()


_name_process()
os.register_at_fork(after_in_child=_name_process)


def new_request_id() -> str:
    return f"{_process_id}-{next(_COUNTER):x}"


def etag_of(version: str) -> tuple[bytes, bytes]:
    return b"etag", b'"%b"' % version.encode()


def answer_headers(media_type: str, length: int | None, phase_ms: tuple[float, ...]) -> Headers:
    headers = [(b"content-type", media_type.encode()), (b"server-timing", _TIMING % phase_ms)]
    if length is not None:
        headers.append((b"content-length", b"%d" % length))
    return headers


def _join_repeated(headers: Headers) -> dict[bytes, bytes]:
    """As HTTP defines it: so a second value is seen, and never silently wins."""
    joined: dict[bytes, bytes] = {}
    for name, value in headers:
        joined[name] = joined[name] + b", " + value if name in joined else value
    return joined


def _below_prefix(path: str, prefix: str) -> str:
    """The path that the router matches, when the app is mounted at `prefix`."""
    rest = path.removeprefix(prefix)
    return rest if rest[:1] in ("", "/") else path


class ServedRequest:
    def __init__(self, scope: Scope) -> None:
        self.began = time.perf_counter()
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        if prefix := scope.get("root_path"):
            self.path = _below_prefix(self.path, prefix)
        self.query: bytes = scope["query_string"]
        self.client: tuple[str, int] | None = scope.get("client")
        self.server: tuple[str, int | None] | None = scope.get("server")
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        if len(self.headers) < len(scope["headers"]):
            self.headers = _join_repeated(scope["headers"])
        given_id = self.headers.get(b"x-request-id")
        self.id = (
            given_id.decode() if given_id and _PLAIN_ID.fullmatch(given_id) else new_request_id()
        )
        self.reply_headers: Headers = [(b"x-request-id", self.id.encode())]
        if self.path.startswith(_ANNOUNCING_PATHS):
            self.reply_headers.append(_REPEAT_WINDOW)
        # For the log and the metrics.
        self.op = ""
        self.code = "OK"
        self.status = self.bytes_in = self.bytes_out = 0
        self.phase_ms: tuple[float, float, float, float] | None = None
        # Set if its line is written some time after its end.
        self.ended = 0.0
        # A probe's failure is its answer, and no request that was turned away.
        self.is_probe = False
        # The space and name of the entry that it ran on, if that exists.
        self.entry: tuple[str, str] | None = None
        # Only while traces are on.
        self.timeline: Timeline | None = None
        self.trace_id = ""
        # Whom its key stands for.
        self.caller = _ANONYMOUS
        self.has_key = False
        # Its place among the requests of a key that has limits.
        self.admission: Admission | None = None
        # Whether its errors may come from a stored program, and no longer only from its own body.
        self.is_decoded = False

    def enter_app(self, scope: Scope, send: Send) -> None:
        """From here `request_of` finds it, and its `send` leads to the given one."""
        scope[_SCOPE_KEY] = self
        self._send = send

    @property
    def tenant(self) -> Tenant:
        """Keys are told apart by themselves, since their names may be missing or equal."""
        if self.has_key:
            return Tenant(self.headers[b"authorization"].partition(b" ")[2].strip())
        # A peer with no address, as on a Unix socket, cannot be known again.
        return Tenant(b"", tuple(self.client) if self.client else self)

    @property
    def was_turned_away(self) -> bool:
        return not (self.code == "OK" or self.is_probe)

    def note_entry(self, store: StoreSession) -> None:
        """For the metrics and the reply, once its program has run or failed."""
        if store.entry_in_scope:
            self.entry = store.space, store.entry_in_scope
        if store.version_read:
            self.reply_headers.append(etag_of(store.version_read))

    def leave(self, refunded: bool = False) -> None:
        if self.admission:
            self.admission.end(refunded)

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1")

    def send(self, message: Message) -> Awaitable[None]:
        """ASGI's `send`, which adds `reply_headers` and notes what passes."""
        if "status" in message:
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), *self.reply_headers]
        else:
            self.bytes_out += len(message.get("body", b""))
            # Its client may send the next request the moment that it has this.
            if self.admission and not message.get("more_body"):
                self.leave()
        return self._send(message)


def request_of(scope: Scope) -> ServedRequest:
    request: ServedRequest = scope[_SCOPE_KEY]
    return request
