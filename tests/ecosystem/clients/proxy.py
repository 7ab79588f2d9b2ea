"""A proxy on loopback that spoils the requests it is told to, and passes on the rest.

| Fault | |
|---|---|
| "drop" | Closes the connection. |
| "silence" | Never answers. |
| "lose" | Passes the request on, and closes the connection in place of the reply. |
| "cut", "stall" | Passes it on, sends half of the reply, and closes or falls silent. |
| 502 | Answers with a page of that status. |
| "OVERLOADED 1" | Answers with that error of the service, and that `Retry-After`. |
"""

import contextlib
import json
import time
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple

from tensorwire.errors import CODES
from tests.mock_servers import mock_server

PREFIX = "/behind/proxy"
AS_ANNOUNCED = "as announced"
_OWN_HEADERS = ("connection", "content-length", "host", "transfer-encoding")


class Seen(NamedTuple):
    request: tuple
    idempotency_key: str | None
    port: int
    time: float


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def serve(self):
        assert self.path.startswith(PREFIX + "/")
        # Short pages, so that a list has several.
        path = self.path.removeprefix(PREFIX).replace("limit=1000", "limit=2")
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        fault = None if path.startswith("/health/") else self.note(path, body)
        if isinstance(fault, int):
            self.answer(fault, {"location": "/"}, b"<h1>Not the service</h1>")
        elif fault and fault.isupper():
            code, _, seconds = fault.partition(" ")
            problem = json.dumps({"code": code, "detail": "Not now."}).encode()
            self.answer(CODES[code].status, {"retry-after": seconds or "0"}, problem)
        else:
            self.relay(path, body, fault)

    do_GET = do_POST = do_PUT = do_DELETE = serve  # noqa: N815

    def note(self, path, body):
        key, faults = self.headers["idempotency-key"], self.server.faults
        seen = Seen((self.command, path, body), key, self.client_address[1], time.monotonic())
        fault = faults.pop(0) if faults else None
        self.server.seen.append(seen)
        return fault

    def relay(self, path, body, fault):
        if fault not in ("drop", "silence"):
            status, headers, content = self.forward(path, body)
            if fault != "lose":
                self.answer(status, headers, content, len(content) // 2 if fault else None)
        if fault in ("silence", "stall"):
            self.rfile.read(1)
        self.close_connection = fault is not None

    def forward(self, path, body):
        window = self.server.window
        left_out = (*_OWN_HEADERS, *["idempotency-key"] * (window is None))
        headers = {
            n: v.encode("latin-1") for n, v in self.headers.items() if n.lower() not in left_out
        }
        reply = self.server.upstream.request(self.command, path, content=body, headers=headers)
        headers = {n: v for n, v in reply.headers.items() if n not in _OWN_HEADERS}
        if window != AS_ANNOUNCED and headers.pop("idempotency-window", None) and window:
            headers["idempotency-window"] = str(window)
        return reply.status_code, headers, reply.content

    def answer(self, status, headers, content, cut_at=None):
        self.send_response_only(status)
        for name, value in (headers | {"content-length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content[:cut_at])

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def proxy_to(server):
    with mock_server(_Handler) as proxy:
        proxy.url += f"{PREFIX}/"
        proxy.upstream, proxy.window, proxy.faults = server.http, AS_ANNOUNCED, []
        yield proxy
