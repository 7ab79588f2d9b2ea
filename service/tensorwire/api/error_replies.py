"""Errors as replies: RFC 9457 problem documents, or the inference protocol's own form."""

import json
from http import HTTPStatus
from typing import Any, NamedTuple

from tensorwire.errors import TensorwireError

MEDIA_TYPE = "application/problem+json"
_MOST_BYTES = 4000
# Python changed these two phrases in 3.13.
_TITLES = {413: "Content Too Large", 422: "Unprocessable Content"}
_HEADERS = {
    "OVERLOADED": [(b"retry-after", b"1")],
    "STORE_UNAVAILABLE": [(b"retry-after", b"1")],
    "REQUEST_TIMEOUT": [(b"connection", b"close")],
    "UNAUTHORIZED": [(b"www-authenticate", b"Bearer")],
}


class ErrorReply(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes


def _document(error: TensorwireError, request_id: str, brief: bool) -> dict[str, Any]:
    document = {
        "type": "about:blank",
        "title": _TITLES.get(error.status) or HTTPStatus(error.status).phrase,
        "status": error.status,
        "code": error.code,
        "detail": error.detail[:250] if brief else error.detail,
        "pointer": None if brief else error.pointer,
        "context": {} if brief else error.context,
        "request_id": request_id,
    }
    return {name: value for name, value in document.items() if value is not None}


def render(error: TensorwireError, path: str, request_id: str) -> ErrorReply:
    inference = path == "/v2" or path.startswith("/v2/")
    for brief in (False, True):
        document = _document(error, request_id, brief)
        if inference:
            document = {"error": f"{error.code}: {document['detail']}", "code": error.code}
        body = json.dumps(document, separators=(",", ":")).encode()
        if len(body) <= _MOST_BYTES:
            break
    if error.messages and not inference:
        # They have a limit of their own.
        body = json.dumps(document | {"messages": error.messages}, separators=(",", ":")).encode()
    headers = [
        (b"content-type", b"application/json" if inference else MEDIA_TYPE.encode()),
        (b"content-length", b"%d" % len(body)),
        *_HEADERS.get(error.code, ()),
    ]
    if error.code == "RATE_LIMITED":
        headers.append((b"retry-after", b"%d" % error.context["retry_after"]))
    return ErrorReply(400 if inference and error.status == 422 else error.status, headers, body)
