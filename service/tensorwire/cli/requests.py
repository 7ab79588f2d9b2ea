"""From fields to the client's messages.

Arrays travel in binary, JSON values as JSON and other files as they are, so that the server's rules
for each apply exactly. A request with more than JSON is a form.
"""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pybase64

from tensorwire.cli.arguments import OpSignature
from tensorwire.cli.failure import CallError
from tensorwire.cli.values import RawFile, parse_json
from tensorwire.client import store_messages
from tensorwire.client.messages import Message, Outputs, Result, op_path, pack, read_tensors
from tensorwire.client.plans import PLAN_PATH, outline_of
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import is_text, parse_dtype
from tensorwire.core.text import decode_text, from_text_bytes
from tensorwire.formats import multipart
from tensorwire.formats.reply import JSON, Piece
from tensorwire.request.fields import TENSOR_LIST, Fields, Text


def _from_base64(tensor: Fields) -> Array:
    raw = pybase64.b64decode(tensor["base64"], validate=True)
    dtype, shape = parse_dtype(tensor["dtype"]), tensor["shape"]
    if not is_text(dtype):
        return np.frombuffer(raw, dtype).reshape(shape)
    width = len(raw) // max(math.prod(shape), 1)
    return decode_text(from_text_bytes(np.frombuffer(raw, np.uint8).reshape(*shape, width)))


def _read_outputs(reply: Fields) -> Outputs:
    tensors = reply.get("outputs", reply)
    outputs = Outputs((name, _from_base64(tensor)) for name, tensor in tensors.items())
    outputs.messages = reply.get("messages", ())
    return outputs


def _dump(fields: Fields) -> bytes:
    try:
        return orjson.dumps(fields)
    except orjson.JSONEncodeError as error:
        raise CallError(f"The request cannot be written as JSON: {error}.") from None


def _json_message(path: str, fields: Fields, read: Callable[[Any], Result]) -> Message[Result]:
    return Message(
        path, [_dump(fields)], lambda body: read(orjson.loads(body.data)), media_type=JSON
    )


def _arrays_and_others(fields: Fields) -> tuple[Fields, Fields]:
    """Raw files count as arrays."""
    arrays = {name: v for name, v in fields.items() if isinstance(v, np.ndarray | RawFile)}
    return arrays, {name: value for name, value in fields.items() if name not in arrays}


def _form_message(
    path: str, arrays: Fields, others: Fields, texts: Mapping[str, bytes]
) -> Message[Outputs]:
    files = [
        ("inputs" if file.is_whole else f"inputs.{name}", file.name, file.content.data)
        for name, file in arrays.items()
        if isinstance(file, RawFile)
    ]
    arrays = {name: each for name, each in arrays.items() if not isinstance(each, RawFile)}
    parts: list[tuple[str, Sequence[Piece]]] = [
        ("inputs", pack(arrays, "/inputs", {})),
        ("inputs", [_dump(others)]),
    ]
    parts += [(name, [text]) for name, text in texts.items()]
    media_type, pieces = multipart.write(parts, files)
    return Message(path + "/binary", pieces, read_tensors, media_type=media_type)


def _parameter(text: Text, kind: str | None) -> orjson.Fragment:
    """orjson would refuse an integer past 64 bits, which is for the server to name."""
    return orjson.Fragment(json.dumps(text.parse(kind)))


def signatures_message() -> Message[dict[str, OpSignature]]:
    def read(body: Array) -> dict[str, OpSignature]:
        return {
            op["name"]: OpSignature(
                op["name"],
                [input_["name"] for input_ in op["inputs"]],
                {parameter["name"]: parameter["type"] for parameter in op["parameters"]},
            )
            for op in orjson.loads(body.data)["ops"]
        }

    return Message("/v1/ops", [], read, media_type=JSON, method="GET")


def op_message(signature: OpSignature, fields: Fields) -> Message[Outputs]:
    values = {
        name: _parameter(value, signature.kinds.get(name)) if isinstance(value, Text) else value
        for name, value in fields.items()
    }
    listed = values.get(TENSOR_LIST)
    if isinstance(listed, list) and any(isinstance(item, np.ndarray | RawFile) for item in listed):
        values |= {f"{TENSOR_LIST}.{i}": item for i, item in enumerate(values.pop(TENSOR_LIST))}
    arrays, others = _arrays_and_others(values)
    if not arrays:
        return _json_message(op_path(signature.op), others | {"encoding": "base64"}, _read_outputs)
    return _form_message(op_path(signature.op), arrays, others, {})


def pipeline_message(fields: Fields) -> Message[Outputs]:
    arrays, others = _arrays_and_others(fields["inputs"])
    if not arrays:
        return _json_message("/v1/pipeline", fields | {"encoding": "base64"}, _read_outputs)
    recipe = {name: value for name, value in fields.items() if name != "inputs"}
    return _form_message("/v1/pipeline", arrays, others, {"pipeline": _dump(recipe)})


def program_message(fields: Fields) -> Message[Outputs]:
    entry = fields.pop("entry", None)
    path = "/v1/evaluate" if entry is None else store_messages.entry_path(entry, "evaluate")
    arrays, others = _arrays_and_others(fields["inputs"])
    if not arrays:
        return _json_message(path, fields | {"encoding": "base64"}, _read_outputs)
    texts = {"program": fields["program"].encode()} if fields.get("program") is not None else {}
    if "outputs" in fields:
        texts["outputs"] = ",".join(fields["outputs"]).encode()
    if "seed" in fields:
        texts["seed"] = b"%d" % fields["seed"]
    return _form_message(path, arrays, others, texts)


def entry_message(
    method: str, path: str, tensors: Fields, texts: Mapping[str, str]
) -> Message[Fields]:
    """A write whose reply describes the entry."""
    parts = {name: text.encode() for name, text in texts.items()}
    form = _form_message(path, *_arrays_and_others(tensors), parts)
    read = store_messages.read_json
    return Message(form.path, form.pieces, read, media_type=form.media_type, method=method)


def outlines_message(files: Mapping[str, RawFile]) -> Message[Fields]:
    """Gives what a plan needs of the tensors in raw files."""

    def read(body: Array) -> Fields:
        found = parse_json(body.tobytes(), "The server's reply")["tensors"]
        return {name: each.get("data", each) for name, each in found.items() if each["dtype"]}

    form = _form_message("", dict(files), {}, {})
    return Message("/v1/inspect", form.pieces, read, {"data": "true"}, form.media_type)


def plan_message(fields: Fields) -> Message[Fields]:
    arrays, _ = _arrays_and_others(fields["inputs"])
    inputs = fields["inputs"] | {name: outline_of(array) for name, array in arrays.items()}
    return _json_message(
        PLAN_PATH,
        fields | {"inputs": inputs},
        lambda reply: {name: value for name, value in reply.items() if name != "lines"},
    )
