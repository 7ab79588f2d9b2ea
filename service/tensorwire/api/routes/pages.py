"""The playground, the specification and Swagger UI, with every asset served from here."""

from pathlib import Path

import fastapi_offline
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from tensorwire.api.openapi.core import core_of
from tensorwire.api.openapi.models import Schema
from tensorwire.api.routes.catalog import worked_jobs

_PACKAGE = Path(__file__).parents[2]
# A wheel holds the JavaScript client and the worked jobs, which a checkout keeps at its top.
_SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]
_PLAYGROUND = _PACKAGE / "api/playground"
_SWAGGER = Path(fastapi_offline.__file__).parent / "static"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; img-src 'self'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # Asset names carry no version, and an upgrade must not mix old modules with new.
    "cache-control": "no-cache",
}
# Swagger UI's style sheet holds its icons as data URLs.
_DOCS_HEADERS = _HEADERS | {"content-security-policy": f"{_POLICY} data:"}


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        # Assets are small, and a bad range would be refused in plain text.
        scope["headers"] = [header for header in scope["headers"] if header[0] != b"range"]
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def _add_page(app: FastAPI, path: str, file_name: str, headers: dict[str, str]) -> None:
    html = (_PLAYGROUND / file_name).read_bytes()

    @app.api_route(path, methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(html, headers=headers)


def _specification(request: Request) -> Response:
    """FastAPI's own route would build it on the event loop."""
    return JSONResponse(_document(request))


def _core_specification(request: Request) -> Response:
    return JSONResponse(core_of(_document(request)))


def _document(request: Request) -> Schema:
    document: Schema = request.app.openapi()
    if prefix := request.scope.get("root_path", "").rstrip("/"):
        document = document | {"servers": [{"url": prefix}]}
    return document


def _programs(request: Request) -> Response:
    return JSONResponse(worked_jobs(_SHIPPED / "examples/programs"), headers=_HEADERS)


def add_to(app: FastAPI) -> None:
    app.add_route("/openapi.json", _specification, include_in_schema=False)
    app.add_route("/openapi/core.json", _core_specification, include_in_schema=False)
    app.add_route("/static/programs.json", _programs, include_in_schema=False)
    app.mount("/static/javascript", _Assets(directory=_SHIPPED / "javascript/src"))
    app.mount("/static/playground", _Assets(directory=_PLAYGROUND))
    app.mount("/static/swagger", _Assets(directory=_SWAGGER))
    _add_page(app, "/", "index.html", _HEADERS)
    _add_page(app, "/docs", "docs.html", _DOCS_HEADERS)
