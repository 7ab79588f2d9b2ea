"""The middleware that every request passes: access, errors as replies, the metrics and the log."""

import contextlib
import logging

from fastapi import Request, Response
from fastapi.exception_handlers import http_exception_handler
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from tensorwire.api.error_replies import render
from tensorwire.api.request import Headers, ServedRequest, request_of
from tensorwire.api.runtime import runtime_of
from tensorwire.engine.served_job import ClientGoneError
from tensorwire.errors import TensorwireError, quote
from tensorwire.serving.run_only import redacted

_logger = logging.getLogger("tensorwire")
# nginx's status for a client that left. Middleware expects some reply, even to nobody.
_CLIENT_CLOSED_REQUEST = 499
_POLICY_VIOLATION = 1008


class Gate:
    """It stands inside any middleware that is added, which therefore sees its refusals too."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket" and not _may_connect(scope):
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
            return
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        runtime, request = runtime_of(scope), ServedRequest(scope)
        request.enter_app(scope, send)
        try:
            if preflight := runtime.access.check(request):
                await _reply(request.send, 204, preflight, b"")
            else:
                if b"transfer-encoding" in request.headers:
                    _check_transfer_coding(request)
                await self.app(scope, receive, request.send)
        except ClientGoneError:
            request.code = "CLIENT_GONE"
            if not request.status:
                await _reply(send, _CLIENT_CLOSED_REQUEST, [(b"content-length", b"0")], b"")
        except Exception as error:
            refusal = _as_refusal(error, request)
            if request.caller.run_only and (request.is_decoded or refusal.code == "STORE_DAMAGED"):
                refusal = redacted(refusal)
            request.code = refusal.code
            if request.status:
                # Too late for a reply: the server must break the connection.
                raise
            await _reply(request.send, *render(refusal, request.path, request.id))
        finally:
            request.leave()
            runtime.record(request)


def _may_connect(scope: Scope) -> bool:
    """A WebSocket route that a host adds is guarded as its other routes are."""
    request = ServedRequest({**scope, "method": "CONNECT"})
    try:
        runtime_of(scope).access.check(request)
    except TensorwireError:
        return False
    finally:
        request.leave()
    return True


def _check_transfer_coding(request: ServedRequest) -> None:
    """Servers take the chunks apart, and pass on any other coding as if it were the body."""
    if (coding := request.header(b"transfer-encoding").strip().lower()) != "chunked":
        detail = (
            f"The Transfer-Encoding {quote(coding)} is not supported. Use chunked alone, and name "
            "a compression in Content-Encoding."
        )
        raise TensorwireError("MALFORMED_BODY", detail)


def _as_refusal(error: Exception, request: ServedRequest) -> TensorwireError:
    if isinstance(error, TensorwireError):
        # Its frames would keep the body alive while the client reads the refusal.
        return error.with_traceback(None)
    _logger.error("Request %s failed", request.id, exc_info=error)
    detail = "The service failed; this is a bug. Please report it, with the request id."
    return TensorwireError("INTERNAL", detail)


async def _reply(send: Send, status: int, headers: Headers, body: bytes) -> None:
    with contextlib.suppress(OSError):
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


async def refuse_unrouted(http: Request, error: HTTPException) -> Response:
    """The router's 404 and 405, as our own errors. Routes that a host adds keep FastAPI's."""
    request = request_of(http.scope)
    if error.status_code == 405:
        allowed = (error.headers or {}).get("Allow", "GET")
        request.reply_headers.append((b"allow", allowed.encode()))
        detail = f"This route does not take {quote(request.method)}; use {allowed}."
        raise TensorwireError("METHOD_NOT_ALLOWED", detail)
    if error.detail == "Not Found":
        detail = f"There is no route {quote(request.path)}; /docs lists them."
        raise TensorwireError("NOT_FOUND", detail)
    return await http_exception_handler(http, error)
