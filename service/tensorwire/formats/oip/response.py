"""Writes an inference response: JSON, and after it the bytes of the binary outputs."""

import functools
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

import orjson

from tensorwire.core.arrays import Array, as_pairs, raw_bytes
from tensorwire.core.dtypes import DTYPES, DType, is_complex, is_text
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.formats.json.reply import write_list
from tensorwire.formats.json.tensor_writer import longest_element
from tensorwire.formats.oip import strings
from tensorwire.formats.oip.envelope import HEADER_LENGTH, VERSION
from tensorwire.formats.reply import BINARY, JSON, Piece, Reply


@functools.lru_cache(256)
def _opening(name: str, dtype: DType, shape: Shape, binary_bytes: int | None) -> bytes:
    """An output's object: whole if it is binary, and otherwise up to its data."""
    entry: dict[str, Any] = {"name": name, "datatype": DTYPES[dtype].datatype, "shape": shape}
    if is_complex(dtype):
        entry |= {"shape": (*shape, 2), "parameters": {"complex": True}}
    if binary_bytes is None:
        return orjson.dumps(entry).removesuffix(b"}") + b',"data":'
    entry.setdefault("parameters", {})["binary_data_size"] = binary_bytes
    return orjson.dumps(entry)


def _write_json(
    model: str, request_id: str | None, outputs: Mapping[str, Array], binary: Mapping[str, Piece]
) -> Iterator[Piece]:
    head = b'{"model_name":%b,"model_version":"%b",' % (orjson.dumps(model), VERSION.encode())
    if request_id is not None:
        head += b'"id":%b,' % orjson.dumps(request_id.encode(errors="replace").decode())
    head += b'"outputs":['
    for name, array in outputs.items():
        binary_bytes = len(binary[name]) if name in binary else None
        yield head + _opening(name, array.dtype, array.shape, binary_bytes)
        if name not in binary:
            yield from write_list(array)
            yield b"}"
        head = b","
    yield b"]}"


def write_response(
    job: Job,
    model: str,
    request_id: str | None,
    outputs: Mapping[str, Array],
    binary: Container[str],
) -> Reply:
    """`binary` has the names of the outputs that follow the JSON."""
    data = {
        name: strings.write(job, array) if is_text(array.dtype) else raw_bytes(array)
        for name, array in outputs.items()
        if name in binary
    }
    text = _write_json(model, request_id, outputs, data)
    if not data:
        return Reply(JSON, text)
    # JSON that precedes binary data must be whole before its length is known.
    if listed := [array for name, array in outputs.items() if name not in binary]:
        job.reserve(sum(as_pairs(each).size * longest_element(each.dtype) for each in listed))
    head = list(text)
    return Reply(BINARY, [*head, *data.values()], ((HEADER_LENGTH, b"%d" % sum(map(len, head))),))


class ResponseForm(NamedTuple):
    """How a request asked to be answered. It serves for any request that asks the same."""

    model: str
    # The outputs that were asked for by name, and whether each is to be binary.
    named: Mapping[str, bool]
    binary_by_default: bool
    # An op gives all its outputs, while a recipe is told which are wanted.
    picks_outputs: bool

    def write(self, job: Job, outputs: Mapping[str, Array], caller_id: str | None) -> Reply:
        if self.named and self.picks_outputs:
            outputs = {name: outputs[name] for name in self.named}
        binary = {name for name in outputs if self.named.get(name, self.binary_by_default)}
        return write_response(job, self.model, caller_id, outputs, binary)
