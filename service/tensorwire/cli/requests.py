"""From fields to the client's messages.

Files alone travel in binary. As soon as a value is JSON the whole request is, so that the server's
rules for JSON apply to it exactly.
"""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import orjson
import pybase64

from tensorwire.cli.arguments import Signature
from tensorwire.cli.failure import CallError
from tensorwire.client.messages import (
    Message,
    Result,
    as_base64,
    evaluate_message,
    op_path,
    recipe_message,
    run_message,
)
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import parse_dtype
from tensorwire.formats.reply import JSON
from tensorwire.graph.fields import Fields, Text

_MOST_ID_BYTES = 128 << 20


class PlanReply(NamedTuple):
    # Each tensor's dtype and shape.
    tensors: dict[str, Fields]
    peak_bytes: int


def _spec(array: Array) -> Fields:
    return {"dtype": array.dtype.name, "shape": array.shape}


def _from_base64(tensor: Fields) -> Array:
    raw = pybase64.b64decode(tensor["base64"], validate=True)
    return np.frombuffer(raw, parse_dtype(tensor["dtype"])).reshape(tensor["shape"])


def _read_outputs(reply: Fields) -> dict[str, Array]:
    return {name: _from_base64(tensor) for name, tensor in reply.get("outputs", reply).items()}


def _dump(fields: Fields) -> bytes:
    try:
        return orjson.dumps(fields, default=as_base64)
    except orjson.JSONEncodeError as error:
        raise CallError(f"The request cannot be written as JSON: {error}.") from None


def _json_message(path: str, fields: Fields, read: Callable[[Any], Result]) -> Message[Result]:
    return Message(
        path, [_dump(fields)], lambda body: read(orjson.loads(body.data)), media_type=JSON
    )


def _is_binary(value: Any) -> bool:
    items = value if isinstance(value, list) and value else [value]
    return all(isinstance(item, np.ndarray) for item in items)


def _parameter(text: Text, kind: str | None) -> orjson.Fragment:
    """orjson would refuse an integer past 64 bits, which is for the server to name."""
    return orjson.Fragment(json.dumps(text.parse(kind)))


def signatures_message() -> Message[dict[str, Signature]]:
    def read(body: Array) -> dict[str, Signature]:
        return {
            op["name"]: Signature(
                op["name"],
                [input_["name"] for input_ in op["inputs"]],
                {parameter["name"]: parameter["type"] for parameter in op["parameters"]},
            )
            for op in orjson.loads(body.data)["ops"]
        }

    return Message("/v1/ops", [], read, media_type=JSON, method="GET")


def op_message(signature: Signature, fields: Fields) -> Message[dict[str, Array]]:
    if all(isinstance(value, Text) or _is_binary(value) for value in fields.values()):
        return run_message(signature.op, fields)
    body = {
        name: _parameter(value, signature.kinds.get(name)) if isinstance(value, Text) else value
        for name, value in fields.items()
    }
    return _json_message(op_path(signature.op), body | {"encoding": "base64"}, _read_outputs)


def pipeline_message(fields: Fields) -> Message[dict[str, Array]]:
    if all(map(_is_binary, fields["inputs"].values())):
        recipe = {name: value for name, value in fields.items() if name != "inputs"}
        return recipe_message(fields["inputs"], _dump(recipe).decode())
    return _json_message("/v1/pipeline", fields | {"encoding": "base64"}, _read_outputs)


def program_message(fields: Fields) -> Message[dict[str, Array]]:
    if all(map(_is_binary, fields["inputs"].values())):
        return evaluate_message(fields["program"], fields["inputs"], fields.get("outputs"))
    return _json_message("/v1/evaluate", fields | {"encoding": "base64"}, _read_outputs)


def _may_decide_a_shape(array: Array) -> bool:
    """Ids may, and so may a single number."""
    ids = array.ndim == 1 and array.dtype.kind in "iu" and array.nbytes <= _MOST_ID_BYTES
    return ids or array.size == 1


def plan_message(fields: Fields) -> Message[PlanReply]:
    """Of most files, only the dtype and shape are sent."""
    inputs = {
        name: _spec(value)
        if isinstance(value, np.ndarray) and not _may_decide_a_shape(value)
        else value
        for name, value in fields["inputs"].items()
    }
    return _json_message(
        "/v1/plan",
        fields | {"inputs": inputs},
        lambda reply: PlanReply(reply["tensors"], reply["peak_bytes"]),
    )
