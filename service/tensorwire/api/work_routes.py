"""The routes that run ops. Each only says how its format maps to a call and back."""

import functools
from collections.abc import Mapping

from tensorwire.api.compute import Decoded, WorkRoute
from tensorwire.api.exchange import Exchange
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.engine import calls
from tensorwire.errors import TensorwireError
from tensorwire.formats import binary_request, compression, oip, safetensors
from tensorwire.formats.json.reply import write_results, write_tensors
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.reply import BINARY, JSON, Reply
from tensorwire.graph.fields import invalid_request
from tensorwire.ops import OPS, Op


def _refuse_query(exchange: Exchange) -> None:
    """A parameter that is silently ignored would give a wrong answer."""
    if exchange.scope["query_string"]:
        raise invalid_request("This route takes no query string; put parameters in the JSON body.")


def _json_op(op: type[Op], exchange: Exchange, job: Job, body: Array) -> Decoded:
    _refuse_query(exchange)
    reader = JsonReader(job)
    call = calls.single_op(op, reader.op_fields(body, op.inputs))
    encoding = reader.encoding
    return Decoded(call, lambda out: Reply(JSON, write_results(out, encoding)))


def _json_pipeline(exchange: Exchange, job: Job, body: Array) -> Decoded:
    _refuse_query(exchange)
    reader = JsonReader(job)
    call = calls.pipeline(reader.pipeline_fields(body))
    encoding = reader.encoding
    return Decoded(call, lambda out: Reply(JSON, write_tensors(out, encoding, "outputs")))


def _plan(exchange: Exchange, job: Job, body: Array) -> Decoded:
    _refuse_query(exchange)
    return Decoded(calls.pipeline(JsonReader(job, needs_data=False).pipeline_fields(body)), None)


def _query(exchange: Exchange) -> str:
    return str(exchange.scope["query_string"], "latin-1")


def _binary_op(op: type[Op], exchange: Exchange, job: Job, body: Array) -> Decoded:
    fields, write = binary_request.op_fields(job, body, _query(exchange), op)
    call = calls.single_op(op, fields)
    return Decoded(call, lambda outputs: Reply(BINARY, write(outputs)), writes_text=False)


def _binary_pipeline(exchange: Exchange, job: Job, body: Array) -> Decoded:
    call = calls.pipeline(binary_request.pipeline_fields(job, body, _query(exchange)))
    return Decoded(
        call, lambda outputs: Reply(BINARY, safetensors.write(outputs)), writes_text=False
    )


def inference_header_length(exchange: Exchange) -> int | None:
    """Where the JSON ends and the binary tensors begin."""
    given = exchange.headers.get(oip.HEADER_LENGTH)
    if given is None:
        return None
    if not (given.isdigit() and len(given) < 19):
        detail = "Inference-Header-Content-Length must be the JSON's length in bytes."
        raise TensorwireError("MALFORMED_BODY", detail)
    return int(given)


def _infer(model: str, exchange: Exchange, job: Job, body: Array) -> Decoded:
    inference = oip.Inference(job, model)
    fields = inference.read(body, inference_header_length(exchange))
    call = calls.pipeline(fields) if model == oip.PIPELINE else calls.single_op(OPS[model], fields)
    # Most HTTP libraries offer several codings unasked. Triton's client names one, and means it.
    coding = exchange.header(b"accept-encoding").strip().lower()
    if coding not in compression.WINDOW_BITS:
        return Decoded(call, inference.write)

    def write_compressed(outputs: Mapping[str, Array]) -> Reply:
        media_type, pieces, headers = inference.write(outputs)
        headers = (*headers, (b"content-encoding", coding.encode()))
        return Reply(media_type, compression.compress(coding, pieces), headers)

    return Decoded(call, write_compressed)


def work_routes() -> dict[str, WorkRoute]:
    """Every path that takes work by POST."""
    routes = {
        "/v1/pipeline": WorkRoute("pipeline", _json_pipeline, plain_json=True),
        "/v1/pipeline/binary": WorkRoute("pipeline", _binary_pipeline),
        "/v1/plan": WorkRoute("plan", _plan),
    }
    for name, op in OPS.items():
        routes[f"/v1/ops/{name}"] = WorkRoute(
            name, functools.partial(_json_op, op), plain_json=True
        )
        routes[f"/v1/ops/{name}/binary"] = WorkRoute(name, functools.partial(_binary_op, op))
    for model in (*OPS, oip.PIPELINE):
        for version in ("", f"/versions/{oip.VERSION}"):
            route = WorkRoute(model, functools.partial(_infer, model))
            routes[f"/v2/models/{model}{version}/infer"] = route
    return routes
