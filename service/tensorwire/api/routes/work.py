"""The routes that run ops. Each only says how its format maps to a call and back.

They are plain ASGI endpoints, since FastAPI's own would parse bodies on the event loop.
"""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from tensorwire.api.request import ServedRequest, request_of
from tensorwire.api.routes.computation import Computation, Decoded, Work
from tensorwire.api.routes.inference import check_model, version_in
from tensorwire.api.runtime import runtime_of
from tensorwire.api.transport.channel import open_channel
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.engine import calls
from tensorwire.errors import TensorwireError
from tensorwire.formats import binary_request, compression, oip, safetensors
from tensorwire.formats.json.reply import write_results, write_tensors
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.reply import BINARY, JSON, Reply
from tensorwire.ops import OPS, find_op

# The parts of the path that a route names.
_Names: TypeAlias = Mapping[str, str]


def _json_op(request: ServedRequest, names: _Names) -> Work:
    return _json_op_named(names["op"])


@functools.cache
def _json_op_named(name: str) -> Work:
    op = find_op(name)

    def decode(job: Job, body: Array) -> Decoded:
        reader = JsonReader(job)
        call = calls.single_op(op, reader.op_fields(body, op.inputs))
        encoding = reader.encoding
        return Decoded(call, lambda _, outputs: Reply(JSON, write_results(outputs, encoding)))

    return Work(op.name, decode, outline_key=op.name)


def _binary_op(request: ServedRequest, names: _Names) -> Work:
    op = find_op(names["op"])

    def decode(job: Job, body: Array) -> Decoded:
        fields, write = binary_request.op_fields(job, body, request.query.decode("latin-1"), op)
        call = calls.single_op(op, fields)
        return Decoded(call, lambda _, outputs: Reply(BINARY, write(outputs)), writes_text=False)

    return Work(op.name, decode, reads_query=True)


def _json_pipeline(request: ServedRequest, names: _Names) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        reader = JsonReader(job)
        call = calls.pipeline(reader.pipeline_fields(body))
        encoding = reader.encoding
        return Decoded(call, lambda _, out: Reply(JSON, write_tensors(out, encoding, "outputs")))

    return Work("pipeline", decode, outline_key="/v1/pipeline")


def _binary_pipeline(request: ServedRequest, names: _Names) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        query = request.query.decode("latin-1")
        call = calls.pipeline(binary_request.pipeline_fields(job, body, query))
        return Decoded(
            call, lambda _, out: Reply(BINARY, safetensors.write(out)), writes_text=False
        )

    return Work("pipeline", decode, reads_query=True)


def _plan(request: ServedRequest, names: _Names) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        fields = JsonReader(job, needs_data=False).pipeline_fields(body)
        return Decoded(calls.pipeline(fields), None)

    return Work("plan", decode)


def _inference_header_length(request: ServedRequest) -> int | None:
    """Where the JSON ends and the binary tensors begin."""
    given = request.headers.get(oip.HEADER_LENGTH)
    if given is None:
        return None
    if not (given.isdigit() and len(given) < 19):
        detail = "Inference-Header-Content-Length must be the JSON's length in bytes."
        raise TensorwireError("MALFORMED_BODY", detail)
    return int(given)


def _compressed(reply: Reply, coding: str) -> Reply:
    headers = (*reply.headers, (b"content-encoding", coding.encode()))
    return Reply(reply.media_type, compression.compress(coding, reply.pieces), headers)


def _infer(request: ServedRequest, names: _Names) -> Work:
    model = names["name"]
    check_model(model, version_in(request.path, names))
    header_length = _inference_header_length(request)
    # Most HTTP libraries offer several codings unasked. Triton's client names one, and means it.
    coding = request.header(b"accept-encoding").strip().lower()

    def decode(job: Job, body: Array) -> Decoded:
        inference = oip.Inference(job, model)
        fields = inference.read(body, header_length)
        is_pipeline = model == oip.PIPELINE
        call = calls.pipeline(fields) if is_pipeline else calls.single_op(OPS[model], fields)
        if coding in compression.WINDOW_BITS:
            return Decoded(call, lambda _, outputs: _compressed(inference.write(outputs), coding))
        return Decoded(call, lambda _, outputs: inference.write(outputs))

    return Work(model, decode, align_at=header_length or 0)


# The router tries them in this order.
WORK_ROUTES: dict[str, Callable[[ServedRequest, _Names], Work]] = {
    "/v1/ops/{op}": _json_op,
    "/v2/models/{name}/infer": _infer,
    "/v1/pipeline": _json_pipeline,
    "/v1/ops/{op}/binary": _binary_op,
    "/v1/pipeline/binary": _binary_pipeline,
    "/v1/plan": _plan,
    "/v2/models/{name}/versions/{version}/infer": _infer,
}


class _Endpoint:
    def __init__(self, work_for: Callable[[ServedRequest, _Names], Work]) -> None:
        self._work_for = work_for

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        runtime, request = runtime_of(scope), request_of(scope)
        work = self._work_for(request, scope["path_params"])
        channel = open_channel(scope, receive, send, runtime.settings.read_timeout_s)
        await Computation(runtime, request, channel, work).serve()


def add_to(app: FastAPI) -> None:
    for path, work_for in WORK_ROUTES.items():
        endpoint = _Endpoint(work_for)
        name = work_for.__name__.lstrip("_")
        app.add_route(path, endpoint, ["POST"], name)  # type: ignore[arg-type]
