"""The Open Inference Protocol's request and response, with Triton's binary extension."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.dtypes import DTYPES, parse_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec, check_shape
from tensorwire.errors import TensorwireError, pointer_to, quote
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.reply import write_list
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.reply import BINARY, JSON, Piece, Reply
from tensorwire.graph.fields import Fields, Text, group_numbered, invalid_request, unique
from tensorwire.graph.sources import ArraySource, Source, label_of
from tensorwire.graph.validation import unknown_field
from tensorwire.ops import find_op

PIPELINE = "pipeline"
VERSION = "1"
HEADER_LENGTH = b"inference-header-content-length"
DATATYPES = {dtype: info.datatype for dtype, info in DTYPES.items()}

# The protocol's own parameters, and the hint that KServe and MLServer clients add.
_RESERVED = {
    "binary_data_output", "content_type", "headers", "priority", "sequence_end", "sequence_id",
    "sequence_start", "timeout",
}  # fmt: skip
_TYPE_NAMES = {
    str: "a string",
    int: "an integer",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
# JSON that precedes binary data must be whole before its length is known. Bytes to an element:
_TEXT_BYTES = 26


def _malformed(detail: str) -> TensorwireError:
    return TensorwireError("MALFORMED_BODY", detail)


class Inference:
    """One request: its fields, and what its reply should look like."""

    def __init__(self, job: Job, model: str) -> None:
        self._job = job
        self._model = model
        self._reader = JsonReader(job)
        self._id: str | None = None
        self._binary_by_default = False
        self._binary: dict[str, bool] = {}

    def _get(
        self, holder: Fields, name: str, kind: type, pointer: str, required: bool = False
    ) -> Any:
        value, at = holder.get(name), f"{pointer}/{name}"
        if isinstance(value, json_text.Span):
            value = self._reader.parameter(value, at)
        if type(value) is not kind and (required or value is not None):
            raise invalid_request(f"{label_of(at)} must be {_TYPE_NAMES[kind]}.", at)
        return value

    def _object(self, value: Any, known: tuple[str, ...], pointer: str) -> Fields:
        if not isinstance(value, dict):
            raise invalid_request(f"{label_of(pointer)} must be an object.", pointer)
        for name in value:
            if name not in known:
                raise unknown_field(name, known, pointer)
        return value

    def _options(self, holder: Fields, known: str, pointer: str) -> Fields:
        options = self._get(holder, "parameters", dict, pointer) or {}
        return self._object(options, (known, "content_type"), pointer + "/parameters")

    def read(self, body: Array, header_length: int | None) -> Fields:
        if header_length is not None and header_length > body.size:
            raise _malformed(
                f"Inference-Header-Content-Length is more than the {body.size} bytes sent."
            )
        split = body.size if header_length is None else header_length
        request = self._reader.parse_object(body[:split])
        self._object(
            request, ("id", "parameters", "inputs", "outputs", "model_name", "model_version"), ""
        )
        self._id = self._get(request, "id", str, "")
        given = self._get(request, "parameters", dict, "") or {}
        self._binary_by_default = bool(self._get(given, "binary_data_output", bool, "/parameters"))
        parameters = {
            name: self._reader.parameter(value, pointer_to(name))
            for name, value in given.items()
            if name not in _RESERVED and not name.startswith("triton_")
        }
        inputs = self._inputs(self._get(request, "inputs", list, "", required=True), body[split:])
        self._read_outputs(self._get(request, "outputs", list, "") or [])

        if self._model == PIPELINE:
            if isinstance(steps := parameters.get("steps"), str):
                parameters["steps"] = json_text.parse_string(self._job, steps)
            fixed = [("inputs", inputs), ("outputs", list(self._binary) or None)]
            return unique([*fixed, *self._reader.recipe(parameters).items()])
        known = find_op(self._model).outputs
        for name in self._binary:
            if name not in known:
                detail = (
                    f"{self._model} gives {' and '.join(map(quote, known))}, not {quote(name)}."
                )
                raise invalid_request(detail, "/outputs")
        texts = [(name, Text(v) if isinstance(v, str) else v) for name, v in parameters.items()]
        return unique([*group_numbered(inputs).items(), *texts])

    def _inputs(self, entries: list[Any], binary: Array) -> Fields:
        sources: list[tuple[str, Source]] = []
        for index, value in enumerate(entries):
            at = f"/inputs/{index}"
            entry = self._object(value, ("name", "shape", "datatype", "parameters", "data"), at)
            name = self._get(entry, "name", str, at, required=True)
            dtype = parse_dtype(
                self._get(entry, "datatype", str, at, required=True), at + "/datatype"
            )
            lengths = self._get(entry, "shape", list, at, required=True)
            if not all(type(length) is int for length in lengths):
                raise invalid_request(
                    f"The shape of {quote(name)} must hold integers.", at + "/shape"
                )
            spec = TensorSpec(dtype, check_shape(lengths, at + "/shape"))
            size = self._get(
                self._options(entry, "binary_data_size", at), "binary_data_size", int, at
            )
            pointer = pointer_to("inputs", name) if self._model == PIPELINE else pointer_to(name)
            if (size is None) == (entry.get("data") is None):
                raise invalid_request(f"{quote(name)} needs either data or binary_data_size.", at)
            if size is None:
                sources.append((name, self._reader.elements(entry["data"], *spec, pointer)))
                continue
            if size != spec.nbytes:
                detail = (
                    f"{quote(name)} has binary_data_size {quote(size)}, but {DATATYPES[dtype]} of "
                    f"shape {lengths} is {spec.nbytes} bytes."
                )
                raise TensorwireError("INVALID_TENSOR", detail, at)
            if size > binary.size:
                raise _malformed(f"The body is cut short inside the binary data of {quote(name)}.")
            sources.append(
                (name, ArraySource(binary[:size].view(dtype).reshape(spec.shape), pointer))
            )
            binary = binary[size:]
        if binary.size:
            raise _malformed(f"The body ends with {binary.size} bytes that belong to no input.")
        return unique(sources)

    def _read_outputs(self, entries: list[Any]) -> None:
        wanted = []
        for index, value in enumerate(entries):
            at = f"/outputs/{index}"
            entry = self._object(value, ("name", "parameters"), at)
            binary = self._get(self._options(entry, "binary_data", at), "binary_data", bool, at)
            name = self._get(entry, "name", str, at, required=True)
            wanted.append((name, self._binary_by_default if binary is None else binary))
        self._binary = unique(wanted)

    def _is_binary(self, name: str) -> bool:
        return self._binary.get(name, self._binary_by_default)

    def _write_json(self, outputs: Mapping[str, Array]) -> Iterator[Piece]:
        head = b'{"model_name":"%b","model_version":"%b",' % (
            self._model.encode(),
            VERSION.encode(),
        )
        if self._id is not None:
            head += b'"id":%b,' % orjson.dumps(self._id.encode(errors="replace").decode())
        head += b'"outputs":['
        for name, array in outputs.items():
            entry = {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape}
            if self._is_binary(name):
                yield head + orjson.dumps(
                    entry | {"parameters": {"binary_data_size": array.nbytes}}
                )
            else:
                yield head + orjson.dumps(entry)[:-1] + b',"data":'
                yield from write_list(array)
                yield b"}"
            head = b","
        yield b"]}"

    def write(self, outputs: Mapping[str, Array]) -> Reply:
        if self._binary and self._model != PIPELINE:
            outputs = {name: outputs[name] for name in self._binary}
        data = [raw_bytes(array) for name, array in outputs.items() if self._is_binary(name)]
        if not data:
            return Reply(JSON, self._write_json(outputs))
        if elements := sum(a.size for name, a in outputs.items() if not self._is_binary(name)):
            self._job.reserve(_TEXT_BYTES * elements)
        head = list(self._write_json(outputs))
        length = b"%d" % sum(map(len, head))
        return Reply(BINARY, list(itertools.chain(head, data)), ((HEADER_LENGTH, length),))
