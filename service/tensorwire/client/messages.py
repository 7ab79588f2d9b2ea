"""What the client sends and how it reads the answers, with no I/O: both clients share it."""

import json
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote

import httpx
import numpy as np
import orjson

from tensorwire.errors import TensorwireError, pointer_to
from tensorwire.formats import safetensors
from tensorwire.formats.reply import BINARY, Piece
from tensorwire.job import Job
from tensorwire.sources import ArraySource, LiteralSource, as_source
from tensorwire.tensor import FLOAT64, UINT8, Array

Result = TypeVar("Result")
# Told ("send" or "receive", bytes so far, bytes in all if known).
Progress = Callable[[str, int, int | None], None]

DROPPED = (httpx.NetworkError, httpx.RemoteProtocolError)
_SLICE_BYTES = 1 << 20
_FIRST_DELAY_S = 0.1
_LONGEST_DELAY_S = 10.0
# For replies that are not the service's own, such as a proxy's.
_CODES = {401: "UNAUTHORIZED", 404: "NOT_FOUND", 413: "BODY_TOO_LARGE", 504: "DEADLINE_EXCEEDED"}
_CODES |= dict.fromkeys((429, 502, 503), "OVERLOADED")


class Message(NamedTuple, Generic[Result]):
    path: str
    pieces: Sequence[Piece]
    read: Callable[[Array], Result]
    query: Mapping[str, str] = {}
    media_type: str = BINARY
    method: str = "POST"


def _pack(tensors: Mapping[str, Any], under: str, metadata: Mapping[str, str]) -> list[Piece]:
    arrays, untyped = {}, []
    for name, value in tensors.items():
        if type(value) is int and 2**63 <= value < 2**64:
            value = np.uint64(value)
        source = as_source(value, under + pointer_to(name))
        assert isinstance(source, ArraySource | LiteralSource)
        if source.typed:
            arrays[name] = source.load(Job(), source.dtype or FLOAT64)
        else:
            arrays[name] = np.asarray(source.array, order="C")
            untyped.append(name)
    return safetensors.write(arrays, {**metadata, safetensors.UNTYPED: "\n".join(untyped)})


def _read_tensors(body: Array) -> dict[str, Array]:
    return safetensors.read(Job(), body)[0]


def _is_dtype(value: object) -> bool:
    return isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, np.generic)
    )


def op_path(op: str) -> str:
    return "/v1/ops/" + quote(op, safe="").replace(".", "%2E")


def run_message(op: str, fields: Mapping[str, Any]) -> Message[Array]:
    """Text goes in the query. The rest goes as tensors, which serve as parameters too."""
    tensors: dict[str, Any] = {}
    query = {}
    for name, value in fields.items():
        if isinstance(value, str) or _is_dtype(value):
            query[name] = value if isinstance(value, str) else np.dtype(value).name
        elif name == "tensors" and isinstance(value, list | tuple):
            tensors |= {f"tensors.{index}": item for index, item in enumerate(value)}
        elif value is not None:
            tensors[name] = value
    pieces = _pack(tensors, "", {})
    return Message(
        op_path(op) + "/binary", pieces, lambda body: _read_tensors(body)["result"], query
    )


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if _is_dtype(value):
        return np.dtype(value).name
    raise TensorwireError("INVALID_REQUEST", f"A step cannot hold a {type(value).__name__}.")


def pipeline_message(
    inputs: Mapping[str, Any], steps: Sequence[Mapping[str, Any]], outputs: Sequence[str] | None
) -> Message[dict[str, Array]]:
    recipe = json.dumps({"steps": steps, "outputs": outputs}, default=_jsonable)
    return Message(
        "/v1/pipeline/binary", _pack(inputs, "/inputs", {"pipeline": recipe}), _read_tensors
    )


def _error_from(response: httpx.Response, body: Array) -> TensorwireError:
    try:
        problem = orjson.loads(body.data)
        return TensorwireError(
            problem["code"], problem["detail"], problem.get("pointer"), problem.get("context")
        )
    except (ValueError, LookupError, TypeError):
        status = response.status_code
        detail = f"A proxy or another server answered {status} {response.reason_phrase}."
        return TensorwireError(_CODES.get(status, "INTERNAL"), detail, None, {"status": status})


class Transfer(Generic[Result]):
    """One message's attempts: the bytes out, the bytes in, and when to try again."""

    def __init__(self, message: Message[Result], retries: int, progress: Progress | None) -> None:
        self._message = message
        self._retries = retries
        self._progress = progress or (lambda *_: None)
        self._length = sum(map(len, message.pieces))
        self._failures = 0
        self._retry_after_s = 0.0

    def request(self) -> dict[str, Any]:
        """The arguments of httpx's `stream`, but for the content."""
        message = self._message
        headers = {"content-type": message.media_type, "content-length": str(self._length)}
        return {
            "method": message.method,
            "url": message.path,
            "params": message.query,
            "headers": headers,
        }

    def upload(self) -> Iterator[bytes]:
        if self._length <= _SLICE_BYTES:
            yield b"".join(self._message.pieces)
            return
        sent = 0
        for piece in self._message.pieces:
            for start in range(0, len(piece), _SLICE_BYTES):
                part = bytes(piece[start : start + _SLICE_BYTES])
                yield part
                sent += len(part)
                self._progress("send", sent, self._length)

    def begin(self, response: httpx.Response) -> None:
        self._response = response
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
        if self._response.status_code == 200:
            return self._message.read(body)
        asked = self._response.headers.get("retry-after", "")
        self._retry_after_s = int(asked) if asked.isdecimal() else 0
        raise _error_from(self._response, body)

    def delay_after(self, error: Exception) -> float:
        """The pause before the next attempt. Raises the error if there is to be none."""
        passing = isinstance(error, DROPPED) or getattr(error, "code", None) == "OVERLOADED"
        if not passing or self._failures >= self._retries:
            raise error
        backoff = _FIRST_DELAY_S * 2.0**self._failures * random.uniform(0.5, 1)
        delay, self._retry_after_s = self._retry_after_s + backoff, 0
        self._failures += 1
        return min(delay, _LONGEST_DELAY_S)
