"""Moves one message's bytes and decides on retries, with no I/O: both clients share it."""

import random
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic

import httpx
import numpy as np
import orjson

from tensorwire.client.messages import Message, Result
from tensorwire.client.network import UrlOf
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.errors import TensorwireError

# Told ("send" or "receive", bytes so far, bytes in all if known).
Progress = Callable[[str, int, int | None], None]

_DROPPED = (httpx.NetworkError, httpx.RemoteProtocolError)
_NEVER_SENT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.ProxyError,
    httpx.UnsupportedProtocol,
    httpx.LocalProtocolError,
)
_SLICE_BYTES = 1 << 20
_FIRST_DELAY_S = 0.1
_LONGEST_DELAY_S = 10.0
# For replies that are not the service's own, such as a proxy's.
_CODES = {401: "UNAUTHORIZED", 404: "NOT_FOUND", 413: "BODY_TOO_LARGE", 504: "DEADLINE_EXCEEDED"}
_CODES |= dict.fromkeys((429, 502, 503), "OVERLOADED")
_PASSING = ("OVERLOADED", "RATE_LIMITED", "WRITE_UNCERTAIN")
# Its reply says whether the server remembers writes.
LIVENESS: Message[None] = Message("/health/live", [], lambda _: None, method="GET")


@dataclass
class ClientState:
    """What the transfers of one client share."""

    retries: int
    progress: Progress | None
    proxy: httpx.Proxy | None
    # A server that was there may be restarting. One that never was is a wrong address.
    reached: bool = False
    # How long the server remembers a write's Idempotency-Key, once it has been asked.
    window_s: float | None = None

    def must_ask_before(self, message: Message[Any]) -> bool:
        """Asked only after a doubtful write, a newer server might answer."""
        return message.writes and self.window_s is None and self.retries > 0


def _seconds_in(response: httpx.Response, header: str) -> float:
    text = response.headers.get(header, "")
    return float(text) if text.isdecimal() else 0


def _foreign_reply(response: httpx.Response) -> TensorwireError:
    status = response.status_code
    detail = (
        f"The answer, {status} {response.reason_phrase}, is not Tensorwire's; "
        "check the URL, and any proxy on the way."
    )
    return TensorwireError(_CODES.get(status, "INTERNAL"), detail, None, {"status": status})


def _error_from(response: httpx.Response, body: Array) -> TensorwireError:
    try:
        problem = orjson.loads(body.data)
    except ValueError:
        problem = None
    match problem:
        case {"code": str(code), "detail": str(detail)}:
            error = TensorwireError(code, detail, problem.get("pointer"), problem.get("context"))
            error.messages = problem.get("messages", ())
            return error
    return _foreign_reply(response)


def _leaves_open(error: Exception) -> bool:
    """Whether the server may have done the work. Its own refusals, and a proxy's 4xx, say not."""
    if not isinstance(error, TensorwireError):
        return not isinstance(error, _NEVER_SENT)
    if error.code == "WRITE_UNCERTAIN":
        return True
    foreign_status = error.context.get("status")
    return foreign_status is not None and not 300 <= foreign_status < 500


def _uncertain_write(error: Exception) -> TensorwireError:
    cause = error.detail if isinstance(error, TensorwireError) else type(error).__name__
    detail = (
        f"The write was sent but not confirmed ({cause.rstrip('.')}), so it may or may not "
        "have been applied. Read the entry before you send it again."
    )
    return TensorwireError("WRITE_UNCERTAIN", detail)


class Transfer(Generic[Result]):
    """One message's attempts: the bytes out, the bytes in, and when to try again."""

    def __init__(self, message: Message[Result], client: ClientState) -> None:
        self._message = message
        self._client = client
        is_probe = message is LIVENESS
        self._progress = (None if is_probe else client.progress) or (lambda *_: None)
        self._retries = 0 if is_probe else client.retries
        self._length = sum(map(len, message.pieces))
        self._failures = 0
        self._backoff_s = _FIRST_DELAY_S
        self._retry_after_s = 0.0
        self._headers = {"content-type": message.media_type, "content-length": str(self._length)}
        if message.writes:
            self._headers["idempotency-key"] = str(uuid.uuid4())
        self._in_doubt = False
        # Half of the window is left for a repeat to arrive in.
        self._repeatable_until = time.time() + (client.window_s or 0) / 2

    def request(self, url_of: UrlOf) -> dict[str, Any]:
        """The arguments of httpx's `stream`, but for the content."""
        message = self._message
        self._may_have_arrived = self._length <= _SLICE_BYTES
        return {
            "method": message.method,
            "url": url_of(message.path, *message.query.items()),
            "headers": {**self._headers, **message.headers},
        }

    def upload(self) -> Iterator[bytes]:
        if self._length <= _SLICE_BYTES:
            yield b"".join(self._message.pieces)
            return
        sent = 0
        for piece in self._message.pieces:
            for start in range(0, len(piece), _SLICE_BYTES):
                part = bytes(piece[start : start + _SLICE_BYTES])
                sent += len(part)
                self._may_have_arrived = sent == self._length
                yield part
                self._progress("send", sent, self._length)

    def begin(self, response: httpx.Response) -> None:
        self._response = response
        self._client.reached = True
        length = (
            None
            if "content-encoding" in response.headers
            else response.headers.get("content-length")
        )
        self._expected = int(length) if length else None
        self._body, self._received = np.empty(self._expected or 0, UINT8), 0

    def receive(self, piece: bytes) -> None:
        start, self._received = self._received, self._received + len(piece)
        if self._received > self._body.size:
            self._body = np.concatenate([self._body[:start], np.empty(self._received, UINT8)])
        self._body.data[start : self._received] = piece
        self._progress("receive", self._received, self._expected)

    def finish(self) -> Result:
        body = self._body[: self._received]
        if self._response.status_code in (200, 204):
            if self._message.writes or self._message is LIVENESS:
                self._client.window_s = _seconds_in(self._response, "idempotency-window")
            try:
                return self._message.read(body)
            except (TensorwireError, ValueError, LookupError, TypeError) as error:
                raise _foreign_reply(self._response) from error
        self._retry_after_s = _seconds_in(self._response, "retry-after")
        raise _error_from(self._response, body)

    def _naming_the_proxy(self, error: Exception) -> Exception:
        if isinstance(error, httpx.ConnectError) and (proxy := self._client.proxy):
            message = f"{error}, on the way through the proxy {proxy.url}"
            return httpx.ConnectError(message, request=error.request)
        return error

    def _is_passing(self, error: Exception) -> bool:
        if isinstance(error, TensorwireError):
            return error.code in _PASSING
        if not isinstance(error, _DROPPED):
            return False
        self._client.reached |= not isinstance(error, httpx.ConnectError)
        return self._client.reached

    def delay_after(self, error: Exception) -> float:
        """The pause before the next attempt. Raises the error if there is to be none."""
        self._in_doubt |= self._message.writes and self._may_have_arrived and _leaves_open(error)
        jittered = self._backoff_s * random.uniform(0.5, 1)
        delay = min(self._retry_after_s + jittered, _LONGEST_DELAY_S)
        too_late = self._in_doubt and time.time() + delay >= self._repeatable_until
        if self._is_passing(error) and self._failures < self._retries and not too_late:
            self._failures += 1
            self._backoff_s = min(2 * self._backoff_s, _LONGEST_DELAY_S)
            self._retry_after_s = 0
            return delay
        # Once a write is in doubt, a later refusal settles nothing.
        code = error.code if isinstance(error, TensorwireError) else None
        if self._in_doubt and code not in ("ALREADY_APPLIED", "WRITE_UNCERTAIN"):
            raise _uncertain_write(error) from error
        raise self._naming_the_proxy(error)
