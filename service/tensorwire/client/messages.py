"""What the client sends and how it reads the answers, with no I/O: both clients share it."""

import json
import os
import urllib.parse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import orjson
import pybase64

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.dtypes import BOOL, FLOAT64, is_dtype, is_text
from tensorwire.core.job import Job
from tensorwire.core.text import decode_text, encode_text
from tensorwire.errors import pointer_to, quote
from tensorwire.formats import multipart, safetensors
from tensorwire.formats.reply import BINARY, Piece
from tensorwire.request.booleans import without_stray_bytes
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


def _for_the_caller(array: Array, body: Array) -> Array:
    if is_text(array.dtype):
        return decode_text(array)
    # A view keeps the whole reply alive, which only its largest part may do.
    return array if 2 * array.nbytes > body.size else array.copy()


def read_tensors(body: Array) -> Outputs:
    tensors, metadata = safetensors.read(Job(), body)
    outputs = Outputs((name, _for_the_caller(array, body)) for name, array in tensors.items())
    outputs.messages = orjson.loads(metadata.get(safetensors.MESSAGES, "[]"))
    return outputs


def binary_message(
    path: str,
    tensors: Mapping[str, Any],
    under: str,
    texts: Mapping[str, str],
    read: Callable[[Array], Result],
) -> Message[Result]:
    """One safetensors file, in a form if some of the tensors are given as paths."""
    paths = {name: Path(each) for name, each in tensors.items() if isinstance(each, os.PathLike)}
    if not paths:
        return Message(path, pack(tensors, under, texts), read)
    # The reply has the format of the first file.
    arrays = pack({name: each for name, each in tensors.items() if name not in paths}, under, {})
    files = [(f"inputs.{name}", each.name, each.read_bytes()) for name, each in paths.items()]
    media_type, pieces = multipart.write([("inputs", arrays), *text_parts(texts)], files)
    return Message(path, pieces, read, media_type=media_type)


def text_parts(texts: Mapping[str, str]) -> list[tuple[str, list[Piece]]]:
    return [(name, [text.encode()]) for name, text in texts.items()]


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
    message = binary_message(op_path(op) + "/binary", tensors, "", {}, read_tensors)
    return message._replace(query=query)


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


def dtype_name(array: Array) -> str:
    return "string" if array.dtype.kind in "SU" else array.dtype.name


def as_base64(array: Array) -> dict[str, Any]:
    """A tensor in JSON's full form."""
    plain = encode_text(array) if array.dtype.kind == "U" else array
    native = np.asarray(plain, plain.dtype.newbyteorder("="), order="C")
    if native.dtype == BOOL:
        native = without_stray_bytes(Job(), native)
    text = pybase64.b64encode_as_string(raw_bytes(native))
    return {"dtype": dtype_name(array), "shape": array.shape, "base64": text}


def input_as_json(value: Any, pointer: str, describe: Callable[[Array], Any]) -> Any:
    """`describe` gives the JSON of an input that has a dtype."""
    if isinstance(value, Mapping):
        return value
    source = as_source(value, pointer)
    assert isinstance(source, ArraySource | LiteralSource)
    return describe(source.array) if source.typed else np.asarray(value, object).tolist()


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


def named_inputs(inputs: Mapping[str, Any] | None) -> dict[str, Any]:
    if inputs is None:
        return {}
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise invalid_request("inputs must map names to tensors.", "/inputs")
    return dict(inputs)


def names_text(names: Sequence[str], field: str) -> str:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise invalid_request(f"{field} must be a list of names.", "/" + field)
    return ",".join(names)


def program_texts(
    program: str | None, seed: int | None, **name_lists: Sequence[str] | None
) -> dict[str, str]:
    """A program and its fields, as a file's metadata spells them. None leaves one out."""
    if not isinstance(program, str | None):
        raise invalid_request(f"program must be text, not {quote(program)}.", "/program")
    texts = {
        field: names_text(names, field) for field, names in name_lists.items() if names is not None
    }
    given = {"program": program, "seed": seed}
    return texts | {field: str(value) for field, value in given.items() if value is not None}


def evaluate_message(
    program: str | None,
    inputs: Mapping[str, Any] | None,
    outputs: Sequence[str] | None,
    seed: int | None = None,
    path: str = "/v1/evaluate/binary",
) -> Message[Outputs]:
    texts = program_texts(program, seed, outputs=outputs)
    return binary_message(path, named_inputs(inputs), "/inputs", texts, read_tensors)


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
    texts = {"pipeline": recipe}
    return binary_message("/v1/pipeline/binary", inputs, "/inputs", texts, read_tensors)
