"""The store's routes."""

from collections.abc import Mapping
from typing import NamedTuple

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from tensorwire.api.request import request_of
from tensorwire.api.routes.store import entries, releases, rows
from tensorwire.api.routes.store.programs import PROGRAM_ROUTES
from tensorwire.request.fields import invalid_request


class _Method(NamedTuple):
    # Its name in the log and the metrics.
    op: str
    handler: entries.Handler
    reads_query: bool = False


class _EntryEndpoint:
    def __init__(self, methods: Mapping[str, _Method]) -> None:
        self._methods = methods

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = request_of(scope)
        method = self._methods["GET" if request.method == "HEAD" else request.method]
        request.op = method.op
        if request.query and not method.reads_query:
            raise invalid_request("This route takes no query string.")
        asked = entries.EntryRequest(scope, receive, send)
        try:
            await method.handler(asked)
        finally:
            asked.end()


ENTRY_ROUTES = {
    "/v1/store": {"GET": _Method("store_list", entries.list_entries, reads_query=True)},
    "/v1/store/{name}": {
        "GET": _Method("store_describe", entries.describe_entry),
        "PUT": _Method("store_put", entries.put_json),
        "DELETE": _Method("store_delete", entries.delete_entry),
    },
    "/v1/store/{name}/binary": {
        "GET": _Method("store_get", entries.get_file),
        "PUT": _Method("store_put", entries.put_file, reads_query=True),
    },
    "/v1/store/{name}/program": {"PUT": _Method("store_put_program", releases.put_program)},
    "/v1/store/{name}/programs": {"GET": _Method("store_programs", releases.list_programs)},
    "/v1/store/{name}/rows": {"POST": _Method("store_rows", rows.post_json)},
    "/v1/store/{name}/rows/binary": {"POST": _Method("store_rows", rows.post_file)},
}


def add_to(app: FastAPI) -> None:
    for path, endpoint in PROGRAM_ROUTES.items():
        app.add_route(path, endpoint, ["POST"], path)  # type: ignore[arg-type]
    for path, methods in ENTRY_ROUTES.items():
        app.add_route(path, _EntryEndpoint(methods), list(methods), path)  # type: ignore[arg-type]
