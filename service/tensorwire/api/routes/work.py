"""The routes that run ops. Each only says how its format maps to a call and back.

They are plain ASGI endpoints, since FastAPI's own would parse bodies on the event loop.
"""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

import orjson
from fastapi import FastAPI
from starlette.types import Receive, Scope, Send

from tensorwire.api.request import ServedRequest, request_of
from tensorwire.api.routes.binary import answered_in_kind, binary_reader, binary_work
from tensorwire.api.routes.computation import Computation
from tensorwire.api.routes.inference import check_model, version_in
from tensorwire.api.routes.store.models import may_be_entry, session_for_model
from tensorwire.api.routes.store.programs import EVALUATE
from tensorwire.api.runtime import Runtime, runtime_of
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.engine import calls
from tensorwire.engine.describe import describe
from tensorwire.errors import TensorwireError
from tensorwire.formats import compression, inspection, oip
from tensorwire.formats.binary_request import BinaryReader
from tensorwire.formats.json.outlines import has_short_outline
from tensorwire.formats.json.reply import write_results
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.oip.response import ResponseForm
from tensorwire.formats.reply import JSON, Reply
from tensorwire.ir.tracer import Call
from tensorwire.ops import OPS, find_op
from tensorwire.request.fields import Fields, invalid_request
from tensorwire.request.validation import validate
from tensorwire.serving.run_only import forbidden
from tensorwire.serving.work import Decoded, Describer, Results, Work, json_work, json_writer
from tensorwire.store import recipes

# The parts of the path that a route names.
_Names: TypeAlias = Mapping[str, str]
_WorkFor: TypeAlias = Callable[[Runtime, ServedRequest, _Names], Work]
_RECIPE_CALLS = {oip.PIPELINE: calls.pipeline, oip.EVALUATE: calls.program}


def _json_op(runtime: Runtime, request: ServedRequest, names: _Names) -> Work:
    return _json_op_named(names["op"])


@functools.cache
def _json_op_named(name: str) -> Work:
    op = find_op(name)

    def decode(job: Job, body: Array) -> Decoded:
        reader = JsonReader(job)
        call = calls.single_op(op, reader.op_fields(body, op.inputs))
        encoding = reader.encoding
        return Decoded(call, lambda done: Reply(JSON, write_results(done.outputs, encoding)))

    return json_work(op.name, decode, op.name)


def _binary_op(runtime: Runtime, request: ServedRequest, names: _Names) -> Work:
    op = find_op(names["op"])

    def decode(job: Job, body: Array) -> Decoded:
        reader = binary_reader(runtime, request, job, body)
        return answered_in_kind(reader, calls.single_op(op, reader.op_fields(op)))

    return binary_work(op.name, decode)


def _json_recipe(name: str) -> _WorkFor:
    def decode(job: Job, body: Array) -> Decoded:
        reader = JsonReader(job)
        call = _RECIPE_CALLS[name](reader.pipeline_fields(body))
        return Decoded(call, json_writer(reader.encoding))

    work = json_work(name, decode, f"/v1/{name}")
    return lambda runtime, request, names: work


def _binary_recipe(name: str, read: Callable[[BinaryReader], Fields]) -> _WorkFor:
    def work_for(runtime: Runtime, request: ServedRequest, names: _Names) -> Work:
        def decode(job: Job, body: Array) -> Decoded:
            reader = binary_reader(runtime, request, job, body)
            return answered_in_kind(reader, _RECIPE_CALLS[name](read(reader)))

        return binary_work(name, decode)

    return work_for


def _write_plan(runtime: Runtime, job: Job, body_bytes: int, explains: bool, call: Call) -> Reply:
    description = describe(runtime.scheduler.executor, job, call, explains)
    # The body of the real request is about this one, with the data that it leaves out.
    body_bytes += sum(
        source.size * source.dtype.itemsize
        for source in call.inputs.values()
        if source.dtype is not None and not source.has_data
    )
    runtime.body_limit.check(body_bytes, f"With its data, a body of {body_bytes:,} bytes is")
    return Reply(JSON, [orjson.dumps(description.as_json())])


def _plan(runtime: Runtime, request: ServedRequest, names: _Names) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        fields = JsonReader(job, needs_data=False).pipeline_fields(body)
        if not isinstance(explains := fields.pop("explain", None), bool | None):
            raise invalid_request("explain must be true or false.", "/explain")
        write = functools.partial(_write_plan, runtime, job, body.size, bool(explains))
        return Decoded(recipes.planned(fields), Describer(write))

    return Work("plan", decode)


def _inspect(runtime: Runtime, request: ServedRequest, names: _Names) -> Work:
    def decode(job: Job, body: Array) -> Decoded:
        reader = binary_reader(runtime, request, job, body)
        sources, texts, _ = reader.entry_contents("x")
        with_data = validate(inspection.Options, texts, "").data
        # Twice, as it is taken out of the table and written.
        job.reserve(2 * body.size if with_data else 0)
        write = Describer(lambda call: inspection.write(call.inputs, reader.notes, with_data))
        return Decoded(Call(calls.Pipeline([], []), sources), write)

    return Work("inspect", decode, reads_query=True)


def _inference_header_length(request: ServedRequest) -> int | None:
    """Where the JSON ends and the binary tensors begin."""
    given = request.headers.get(oip.HEADER_LENGTH)
    if given is None:
        return None
    if not (given.isdigit() and len(given) < 19):
        detail = "Inference-Header-Content-Length must be the JSON's length in bytes."
        raise TensorwireError("MALFORMED_BODY", detail)
    return int(given)


def _write_inference(form: ResponseForm, coding: str | None, done: Results) -> Reply:
    reply = form.write(done.job, done.outputs, done.caller_id)
    if coding is None:
        return reply
    headers = (*reply.headers, (b"content-encoding", coding.encode()))
    return Reply(reply.media_type, compression.compress(coding, reply.pieces), headers)


def _infer(runtime: Runtime, request: ServedRequest, names: _Names) -> Work:
    model, accepted = names["name"], request.headers.get(b"accept-encoding")
    is_entry = may_be_entry(runtime, request, model)
    check_model(model, version_in(request.path, names), is_entry)
    if request.caller.run_only and not is_entry:
        raise forbidden()
    return _inference(model, is_entry, accepted, _inference_header_length(request))


@functools.lru_cache(256)
def _inference(
    model: str, is_entry: bool, accepted: bytes | None, header_length: int | None
) -> Work:
    # Most HTTP libraries offer several codings unasked. Triton's client names one, and means it.
    offered = (accepted or b"").decode("latin-1").strip().lower()
    coding = offered if offered in compression.WINDOW_BITS else None

    def decode(job: Job, body: Array) -> Decoded:
        inference = oip.Inference(job, oip.EVALUATE if is_entry else model, shown_as=model)
        fields = inference.read(body, header_length)
        if is_entry:
            call = recipes.evaluation(model, fields)
        elif model in OPS:
            call = calls.single_op(OPS[model], fields)
        else:
            call = _RECIPE_CALLS[model](fields)
        write = functools.partial(_write_inference, inference.response_form(), coding)
        return Decoded(call, write, caller_id=inference.caller_id)

    op = EVALUATE if is_entry else model
    if header_length is None:
        return json_work(op, decode, (op, model, coding))

    def is_quick(body: Array) -> bool:
        return has_short_outline(body[:header_length])

    return Work(op, decode, is_quick=is_quick, align_at=header_length)


# The router tries them in this order.
WORK_ROUTES: dict[str, _WorkFor] = {
    "/v1/ops/{op}": _json_op,
    "/v2/models/{name}/infer": _infer,
    "/v1/evaluate": _json_recipe(oip.EVALUATE),
    "/v1/pipeline": _json_recipe(oip.PIPELINE),
    "/v1/ops/{op}/binary": _binary_op,
    "/v1/evaluate/binary": _binary_recipe(oip.EVALUATE, BinaryReader.program_fields),
    "/v1/pipeline/binary": _binary_recipe(oip.PIPELINE, BinaryReader.pipeline_fields),
    "/v1/plan": _plan,
    "/v1/inspect": _inspect,
    "/v2/models/{name}/versions/{version}/infer": _infer,
}


class _Endpoint:
    def __init__(self, work_for: _WorkFor) -> None:
        self._work_for = work_for

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        runtime, request = runtime_of(scope), request_of(scope)
        names = scope["path_params"]
        work = self._work_for(runtime, request, names)
        # Only an entry that is called as a model has this name here.
        is_entry = work.op == EVALUATE
        store = await session_for_model(runtime, request, names["name"]) if is_entry else None
        computation = Computation(scope, receive, send, work, store)
        await computation.serve(lambda again: self._work_for(runtime, again, names))


def add_to(app: FastAPI) -> None:
    for path, work_for in WORK_ROUTES.items():
        app.add_route(path, _Endpoint(work_for), ["POST"], path)  # type: ignore[arg-type]
