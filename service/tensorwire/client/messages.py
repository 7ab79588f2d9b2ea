"""What the client sends and how it reads the answers, with no I/O: both clients share it."""

import json
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import orjson
import pybase64

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.dtypes import FLOAT64, is_dtype
from tensorwire.core.job import Job
from tensorwire.errors import pointer_to, quote
from tensorwire.formats import safetensors
from tensorwire.formats.reply import BINARY, Piece
from tensorwire.request.fields import TENSOR_LIST, invalid_request
from tensorwire.request.sources import ArraySource, LiteralSource, as_source

Result = TypeVar("Result")


class Message(NamedTuple, Generic[Result]):
    path: str
    pieces: Sequence[Piece]
    read: Callable[[Array], Result]
    query: Mapping[str, str] = {}
    media_type: str = BINARY
    method: str = "POST"
    headers: Mapping[str, str] = {}
    # Whether it changes the store, and so must not be applied twice.
    writes: bool = False


class Outputs(dict[str, Array]):
    """A call's tensors by name. `messages` are the lines that its program printed."""

    messages: Sequence[str] = ()


def pack(tensors: Mapping[str, Any], under: str, metadata: Mapping[str, str]) -> list[Piece]:
    arrays, untyped = {}, []
    for name, value in tensors.items():
        pointer = under + pointer_to(*([name] if under else name.split(".", 1)))
        source = as_source(value, pointer)
        assert isinstance(source, ArraySource | LiteralSource)
        if source.typed:
            arrays[name] = source.load(Job(), source.dtype or FLOAT64)
        else:
            arrays[name] = np.asarray(source.array, order="C")
            untyped.append(name)
    return safetensors.write(arrays, {**metadata, safetensors.UNTYPED: "\n".join(untyped)})


def read_tensors(body: Array) -> Outputs:
    tensors, metadata = safetensors.read(Job(), body)
    # A view keeps the whole reply alive, which only its largest part may do.
    outputs = Outputs(
        (name, array if 2 * array.nbytes > body.size else array.copy())
        for name, array in tensors.items()
    )
    outputs.messages = orjson.loads(metadata.get(safetensors.MESSAGES, "[]"))
    return outputs


def op_path(op: str) -> str:
    return "/v1/ops/" + urllib.parse.quote(op, safe="").replace(".", "%2E")


def run_message(op: str, fields: Mapping[str, Any]) -> Message[Outputs]:
    """Text goes in the query. The rest goes as tensors, which serve as parameters too."""
    tensors: dict[str, Any] = {}
    query = {}
    for name, value in fields.items():
        if isinstance(value, str) or is_dtype(value):
            query[name] = value if isinstance(value, str) else np.dtype(value).name
        elif name == TENSOR_LIST and isinstance(value, list | tuple):
            tensors |= {f"{name}.{index}": item for index, item in enumerate(value)}
        elif value is not None:
            tensors[name] = value
    pieces = pack(tensors, "", {})
    return Message(op_path(op) + "/binary", pieces, read_tensors, query)


def jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if is_dtype(value):
        return np.dtype(value).name
    raise invalid_request(f"JSON cannot hold {quote(value)}; give it as an array.")


def _holds_complex(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_complex, value))
    return isinstance(value, complex | np.complexfloating)


def as_base64(array: Array) -> dict[str, Any]:
    """A tensor in JSON's full form."""
    native = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    text = pybase64.b64encode_as_string(raw_bytes(native))
    return {"dtype": array.dtype.name, "shape": array.shape, "base64": text}


def _step_value(value: Any, pointer: str, inputs: dict[str, Any]) -> Any:
    """Arrays keep their dtype. JSON has no untyped complex numbers, so those join `inputs`."""
    if hasattr(value, "__array__") and not isinstance(value, type | str | np.bool_):
        source = as_source(value, pointer)
        return as_base64(source.load(Job(), source.dtype or FLOAT64))
    if pointer.endswith("/" + TENSOR_LIST) and isinstance(value, list | tuple):
        return [_step_value(item, f"{pointer}/{index}", inputs) for index, item in enumerate(value)]
    if _holds_complex(value):
        inputs[pointer] = value
        return pointer
    return value


def named_inputs(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise invalid_request("inputs must map names to tensors.", "/inputs")
    return dict(inputs)


def pack_program(
    program: str | None,
    tensors: Mapping[str, Any] | None,
    name_lists: Mapping[str, Sequence[str] | None],
    under: str = "/inputs",
) -> list[Piece]:
    """A file of tensors, with a program and fields such as `outputs` in its metadata."""
    if not isinstance(program, str | None):
        raise invalid_request(f"program must be text, not {quote(program)}.", "/program")
    metadata = {} if program is None else {"program": program}
    for field, names in name_lists.items():
        if names is not None:
            if isinstance(names, str) or not all(isinstance(name, str) for name in names):
                raise invalid_request(f"{field} must be a list of names.", "/" + field)
            metadata[field] = ",".join(names)
    return pack(named_inputs({} if tensors is None else tensors), under, metadata)


def evaluate_message(
    program: str, inputs: Mapping[str, Any] | None, outputs: Sequence[str] | None
) -> Message[Outputs]:
    pieces = pack_program(program, inputs, {"outputs": outputs})
    return Message("/v1/evaluate/binary", pieces, read_tensors)


def steps_as_json(steps: Sequence[Mapping[str, Any]], inputs: dict[str, Any]) -> Any:
    """What is no list of steps stays as it is, for the server to name."""
    if not (isinstance(steps, list | tuple) and all(isinstance(step, Mapping) for step in steps)):
        return steps
    return [
        {name: _step_value(v, pointer_to("steps", i, name), inputs) for name, v in step.items()}
        for i, step in enumerate(steps)
    ]


def pipeline_message(
    inputs: Mapping[str, Any], steps: Sequence[Mapping[str, Any]], outputs: Sequence[str] | None
) -> Message[Outputs]:
    inputs = named_inputs(inputs)
    recipe = {"steps": steps_as_json(steps, inputs), "outputs": outputs}
    return recipe_message(inputs, json.dumps(recipe, default=jsonable))


def recipe_message(inputs: Mapping[str, Any], recipe: str) -> Message[Outputs]:
    """A pipeline whose steps and outputs are already JSON text."""
    return Message(
        "/v1/pipeline/binary", pack(inputs, "/inputs", {"pipeline": recipe}), read_tensors
    )
