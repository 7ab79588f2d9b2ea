"""The store's routes, and those among them that run programs."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import orjson
from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from tensorwire.api.request import ServedRequest, request_of
from tensorwire.api.routes import store_entries as entries
from tensorwire.api.routes.binary import binary_reader
from tensorwire.api.routes.computation import Computation
from tensorwire.api.routes.store_visit import Visit, etag_of
from tensorwire.api.routes.turn import Decoded, Results, Work, Writer
from tensorwire.api.runtime import Runtime, runtime_of
from tensorwire.api.transport.channel import open_channel
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.formats import safetensors
from tensorwire.formats.binary_request import BinaryReader
from tensorwire.formats.json.reply import write_messages, write_tensors
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.reply import BINARY, JSON, Encoding, Reply
from tensorwire.request.fields import Fields, invalid_request, names_in, unique
from tensorwire.store import recipes

EVALUATE, UPDATE = "store_evaluate", "store_update"
_RESULT_FILE = (b"content-disposition", b'attachment; filename="result.safetensors"')


def _json_evaluate(runtime: Runtime, request: ServedRequest, name: str) -> Work:
    return _json_evaluate_of(name)


@functools.lru_cache(1024)
def _json_evaluate_of(name: str) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        reader = JsonReader(job)
        call = recipes.evaluation(name, reader.pipeline_fields(body) if body.size else {})
        encoding = reader.encoding
        return Decoded(
            call,
            lambda done: Reply(
                JSON, write_tensors(done.outputs, encoding, "outputs", done.messages)
            ),
        )

    return Work(EVALUATE, decode, outline_key=f"/v1/store/{name}/evaluate")


def _program_fields(reader: BinaryReader, *lists: str) -> tuple[Fields, bool]:
    """The fields, and whether a lone tensor is to take the name of the program's only input."""
    inputs, texts, names_are_loose = reader.contents(("program", *lists))
    given = [(name, names_in(text) if name in lists else str(text)) for name, text in texts.items()]
    return unique([("inputs", inputs), *given]), names_are_loose


def _binary_evaluate(runtime: Runtime, request: ServedRequest, name: str) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        reader = binary_reader(runtime, request, job, body)
        call = recipes.evaluation(name, *_program_fields(reader, "outputs"))
        return Decoded(
            call,
            lambda done: reader.reply(done.job, done.outputs, done.messages),
            reader.writes_text,
        )

    return Work(EVALUATE, decode, reads_query=True)


def _update_writer(revision: recipes.Revision, encoding: Encoding | None) -> Writer:
    """With no encoding, the reply is safetensors, the one format that can hold a description."""

    def write(done: Results) -> Reply:
        entry, outputs = revision.take(done.outputs)
        description, headers = orjson.dumps(entry.description()), (etag_of(entry.version),)
        if encoding is None:
            file = safetensors.write(outputs, {"description": description.decode()})
            return Reply(BINARY, file, (*headers, _RESULT_FILE))
        opening = description.removesuffix(b"}") + b',"outputs":'
        listed = write_tensors(outputs, encoding) if outputs else [b"{}"]
        closing = write_messages(done.messages) + b"}"
        return Reply(JSON, itertools.chain([opening], listed, [closing]), headers)

    return write


def _json_update(runtime: Runtime, request: ServedRequest, name: str) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        reader, revision = JsonReader(job), recipes.Revision(name)
        call = recipes.update(revision, reader.pipeline_fields(body))
        return Decoded(call, _update_writer(revision, reader.encoding))

    return Work(UPDATE, decode)


def _binary_update(runtime: Runtime, request: ServedRequest, name: str) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        reader, revision = binary_reader(runtime, request, job, body), recipes.Revision(name)
        call = recipes.update(revision, *_program_fields(reader, "outputs", "save"))
        return Decoded(call, _update_writer(revision, reader.encoding), reader.writes_text)

    return Work(UPDATE, decode, reads_query=True)


class _ProgramEndpoint:
    def __init__(self, op: str, work_for: Callable[[Runtime, ServedRequest, str], Work]) -> None:
        self._op = op
        self._work_for = work_for

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        runtime, request, name = runtime_of(scope), request_of(scope), scope["path_params"]["name"]
        request.op = self._op
        visit = Visit(runtime, request, writes=self._op == UPDATE)
        if self._op == UPDATE:
            visit.key(name)
        else:
            await visit.entry(name)
        channel = open_channel(scope, receive, send, runtime.settings.read_timeout_s)
        work = self._work_for(runtime, request, name)
        await Computation(runtime, request, channel, work, visit).serve()
        if channel.accelerator and work.outline_key and runtime.ready:
            scope["app"].express.open_for(request.path, lambda _: work)


class _Method(NamedTuple):
    # Its name in the log and the metrics.
    op: str
    handler: entries.Handler
    reads_query: bool = False


class _EntryEndpoint:
    def __init__(self, methods: Mapping[str, _Method]) -> None:
        self._methods = methods

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        runtime, request = runtime_of(scope), request_of(scope)
        method = self._methods["GET" if request.method == "HEAD" else request.method]
        request.op = method.op
        if request.query and not method.reads_query:
            raise invalid_request("This route takes no query string.")
        channel = open_channel(scope, receive, send, runtime.settings.read_timeout_s)
        asked = entries.EntryRequest(
            runtime, request, channel, scope["path_params"].get("name", "")
        )
        try:
            await method.handler(asked)
        finally:
            asked.end()


PROGRAM_ROUTES = {
    "/v1/store/{name}/evaluate": _ProgramEndpoint(EVALUATE, _json_evaluate),
    "/v1/store/{name}/evaluate/binary": _ProgramEndpoint(EVALUATE, _binary_evaluate),
    "/v1/store/{name}/update": _ProgramEndpoint(UPDATE, _json_update),
    "/v1/store/{name}/update/binary": _ProgramEndpoint(UPDATE, _binary_update),
}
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
    "/v1/store/{name}/program": {"PUT": _Method("store_put_program", entries.put_program)},
}


def add_to(app: FastAPI) -> None:
    for path, endpoint in PROGRAM_ROUTES.items():
        app.add_route(path, endpoint, ["POST"], path)  # type: ignore[arg-type]
    for path, methods in ENTRY_ROUTES.items():
        app.add_route(path, _EntryEndpoint(methods), list(methods), path)  # type: ignore[arg-type]
