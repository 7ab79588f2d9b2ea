"""The routes that run a program on an entry."""

import functools
import itertools
from collections.abc import Callable

import orjson
from starlette.types import Receive, Scope, Send

from tensorwire.api.request import ServedRequest, etag_of, request_of
from tensorwire.api.routes.binary import answered_in_kind, binary_reader, binary_work
from tensorwire.api.routes.computation import Computation
from tensorwire.api.runtime import Runtime, runtime_of
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.formats import safetensors
from tensorwire.formats.binary_request import BinaryReader
from tensorwire.formats.json.reply import write_tensors
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.json.tensor_writer import write_messages
from tensorwire.formats.reply import BINARY, JSON, Encoding, Reply
from tensorwire.request.fields import Fields, names_in, unique
from tensorwire.serving.work import Decoded, Results, Work, Writer, json_work, json_writer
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
        return Decoded(call, json_writer(reader.encoding))

    return json_work(EVALUATE, decode, f"/v1/store/{name}/evaluate")


def _program_fields(reader: BinaryReader, *lists: str) -> tuple[Fields, bool]:
    """The fields, and whether a lone tensor is to take the name of the program's only input."""
    inputs, texts, names_are_loose = reader.contents(("program", "seed", *lists))
    given = [(name, names_in(text) if name in lists else str(text)) for name, text in texts.items()]
    return unique([("inputs", inputs), *given]), names_are_loose


def _binary_evaluate(runtime: Runtime, request: ServedRequest, name: str) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        reader = binary_reader(runtime, request, job, body)
        call = recipes.evaluation(name, *_program_fields(reader, "outputs"))
        return answered_in_kind(reader, call)

    return binary_work(EVALUATE, decode)


def _update_writer(revision: recipes.Revision, encoding: Encoding | None) -> Writer:
    """With no encoding, the reply is safetensors, the one format that can hold a description."""

    def write(done: Results) -> Reply:
        entry, outputs = revision.take(done.outputs)
        description, headers = orjson.dumps(entry.description()), (etag_of(entry.version),)
        if encoding is None:
            printed = safetensors.messages_metadata(done.messages)
            file = safetensors.write(outputs, {"description": description.decode(), **printed})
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
        session = runtime.store_session(request, writes=self._op == UPDATE)
        if self._op == UPDATE:
            session.key(name)
        else:
            await session.entry(name)
        work = self._work_for(runtime, request, name)
        computation = Computation(scope, receive, send, work, session)
        await computation.serve(lambda again: self._work_for(runtime, again, name))


PROGRAM_ROUTES = {
    "/v1/store/{name}/evaluate": _ProgramEndpoint(EVALUATE, _json_evaluate),
    "/v1/store/{name}/evaluate/binary": _ProgramEndpoint(EVALUATE, _binary_evaluate),
    "/v1/store/{name}/update": _ProgramEndpoint(UPDATE, _json_update),
    "/v1/store/{name}/update/binary": _ProgramEndpoint(UPDATE, _binary_update),
}
