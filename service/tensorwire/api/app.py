"""The application: FastAPI's routes, behind one gate that every request passes."""

import contextlib
import logging
import re
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI, Request
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tensorwire import __version__
from tensorwire.api import inference_routes, info_routes, openapi, pages, problems
from tensorwire.api.body import BodyReader
from tensorwire.api.compute import Computation, Workshop
from tensorwire.api.exchange import Exchange
from tensorwire.api.log import log_request
from tensorwire.api.runtime import Runtime
from tensorwire.api.work_routes import inference_header_length, work_routes
from tensorwire.engine.scheduler import ClientGoneError
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.json.forms import KnownOutlines
from tensorwire.ops import find_op
from tensorwire.settings import Settings, load_settings

_logger = logging.getLogger("tensorwire")
_OP_PATH = re.compile(r"/v1/ops/([^/]+)(?:/binary)?")
_MODEL_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?/infer")


def _wrong_method(exchange: Exchange, allowed: str) -> TensorwireError:
    exchange.reply_headers.append((b"allow", allowed.encode()))
    detail = f"This route does not take {quote(exchange.scope['method'])}; use {allowed}."
    return TensorwireError("METHOD_NOT_ALLOWED", detail)


async def _answer_error(request: Request, error: Exception) -> Response:
    """Errors inside FastAPI's routes, its own 404 and 405 among them."""
    exchange, path = request.scope["state"]["exchange"], request.scope["path"]
    if isinstance(error, HTTPException) and error.status_code == 405:
        error = _wrong_method(exchange, (error.headers or {}).get("Allow", "GET"))
    elif not isinstance(error, TensorwireError):
        error = TensorwireError("NOT_FOUND", f"There is no route {quote(path)}; /docs lists them.")
        try:
            if match := _OP_PATH.fullmatch(path):
                find_op(match[1])
            elif match := _MODEL_PATH.fullmatch(path):
                inference_routes.check_model(match[1], match[2])
        except TensorwireError as unknown:
            error = unknown
    exchange.code = error.code
    status, headers, body = problems.render(error, path, exchange.request_id)
    return Response(body, status, {name.decode(): value.decode() for name, value in headers})


class Service(FastAPI):
    """Work routes are plain ASGI endpoints, found by their exact path: FastAPI's own would parse
    bodies on the event loop, and its router and middleware would double a small request's cost."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(
            title="Tensorwire",
            version=__version__,
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            separate_input_output_schemas=False,
            lifespan=self._lifespan,
            exception_handlers={HTTPException: _answer_error, TensorwireError: _answer_error},
        )
        self._settings = settings
        self._work_routes = work_routes()
        self.include_router(info_routes.router)
        self.include_router(inference_routes.router)
        pages.add_to(self)

    @contextlib.asynccontextmanager
    async def _lifespan(self, _app: FastAPI) -> AsyncIterator[dict[str, Runtime]]:
        async with Runtime.running(self._settings) as self._runtime:
            scheduler = self._runtime.scheduler
            reader = BodyReader(int(self._settings.max_body_bytes), scheduler.budget.total)
            self._workshop = Workshop(scheduler, reader, KnownOutlines())
            yield {"runtime": self._runtime}

    def openapi(self) -> dict[str, Any]:
        return openapi.specification()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await super().__call__(scope, receive, send)
            return
        exchange, runtime = Exchange(scope, receive), self._runtime
        route = self._work_routes.get(scope["path"])
        exchange.op = route.op if route else ""
        try:
            if preflight := runtime.access.check(exchange):
                exchange.op = ""
                exchange.start(204, preflight)
                await exchange.write([])
            elif route is None:
                scope["state"] = {"runtime": runtime, "exchange": exchange}
                await super().__call__(scope, receive, exchange.send)
                scope["state"].clear()
            elif scope["method"] != "POST":
                raise _wrong_method(exchange, "POST")
            else:
                align_at = inference_header_length(exchange) or 0
                await Computation(self._workshop, route, exchange).serve(align_at)
        except ClientGoneError:
            exchange.code = "CLIENT_GONE"
        except TensorwireError as error:
            await _refuse(exchange, error.with_traceback(None))
        except Exception:
            _logger.exception("Request %s failed", exchange.request_id)
            detail = "The service failed; this is a bug. Please report it, with the request id."
            await _refuse(exchange, TensorwireError("INTERNAL", detail))
        runtime.metrics.record(exchange)
        if self._settings.access_log:
            log_request(exchange)


async def _refuse(exchange: Exchange, error: TensorwireError) -> None:
    """A reply that has begun is left unfinished, which breaks the connection."""
    exchange.code = error.code
    if not exchange.status:
        status, headers, body = problems.render(error, exchange.scope["path"], exchange.request_id)
        exchange.start(status, headers)
        with contextlib.suppress(ClientGoneError):
            await exchange.write([body])


def create_app() -> Service:
    return Service(load_settings())
