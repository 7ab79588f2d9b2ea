"""Writes an inference response: JSON, and after it the bytes of the binary outputs."""

from collections.abc import Container, Iterator, Mapping
from typing import Any

import orjson

from tensorwire.core.arrays import Array, as_pairs, raw_bytes
from tensorwire.core.dtypes import DTYPES, is_complex
from tensorwire.core.job import Job
from tensorwire.formats.json.reply import write_list
from tensorwire.formats.oip.envelope import HEADER_LENGTH, VERSION
from tensorwire.formats.reply import BINARY, JSON, Piece, Reply

# JSON that precedes binary data must be whole before its length is known. Bytes to a number:
_TEXT_BYTES = 26


def _described(name: str, array: Array, binary: bool) -> bytes:
    entry = {"name": name, "datatype": DTYPES[array.dtype].datatype, "shape": as_pairs(array).shape}
    parameters: dict[str, Any] = {"complex": True} if is_complex(array.dtype) else {}
    if binary:
        parameters["binary_data_size"] = array.nbytes
    return orjson.dumps(entry | {"parameters": parameters} if parameters else entry)


def _write_json(
    model: str, request_id: str | None, outputs: Mapping[str, Array], binary: Container[str]
) -> Iterator[Piece]:
    head = b'{"model_name":%b,"model_version":"%b",' % (orjson.dumps(model), VERSION.encode())
    if request_id is not None:
        head += b'"id":%b,' % orjson.dumps(request_id.encode(errors="replace").decode())
    head += b'"outputs":['
    for name, array in outputs.items():
        if name in binary:
            yield head + _described(name, array, True)
        else:
            yield head + _described(name, array, False).removesuffix(b"}") + b',"data":'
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
    text = _write_json(model, request_id, outputs, binary)
    data = [raw_bytes(array) for name, array in outputs.items() if name in binary]
    if not data:
        return Reply(JSON, text)
    if numbers := sum(as_pairs(a).size for name, a in outputs.items() if name not in binary):
        job.reserve(_TEXT_BYTES * numbers)
    head = list(text)
    return Reply(BINARY, [*head, *data], ((HEADER_LENGTH, b"%d" % sum(map(len, head))),))
