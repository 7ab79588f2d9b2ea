"""The binary routes' bodies and queries, as fields."""

from collections.abc import Callable, Mapping
from typing import TypeAlias
from urllib.parse import parse_qsl

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, pointer_to
from tensorwire.formats import npy, safetensors
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.naming import name_lone_tensor
from tensorwire.formats.reply import Piece
from tensorwire.graph.fields import Fields, Text, group_numbered, invalid_request, names_in, unique
from tensorwire.graph.op import Op
from tensorwire.graph.sources import LITERAL_DTYPES, ArraySource, LiteralSource, Source

Writer: TypeAlias = Callable[[Mapping[str, Array]], list[Piece]]


def _unknown_format(wanted: str) -> TensorwireError:
    detail = (
        f"The body is not {wanted}. Send the file's own bytes (curl --data-binary @file); "
        "JSON goes to the route without /binary."
    )
    return TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail)


def _read_safetensors(job: Job, body: Array, under: str) -> tuple[Fields, dict[str, str]]:
    arrays, metadata = safetensors.read(job, body)
    sources: dict[str, Source] = {}
    untyped = set(metadata.get(safetensors.UNTYPED, "").split("\n"))
    for name, array in arrays.items():
        pointer = under + pointer_to(*([name] if under else name.split(".", 1)))
        literal = name in untyped and array.dtype in LITERAL_DTYPES
        sources[name] = (LiteralSource if literal else ArraySource)(array, pointer)
    return sources, metadata


def _write_npy(outputs: Mapping[str, Array]) -> list[Piece]:
    return npy.write(*outputs.values())


def _query_fields(query: str) -> list[tuple[str, Text]]:
    return [(name, Text(value)) for name, value in parse_qsl(query, keep_blank_values=True)]


def op_fields(job: Job, body: Array, query: str, op: type[Op]) -> tuple[Fields, Writer]:
    """The fields, and the writer of a reply in the request's format."""
    metadata: dict[str, str] = {}
    needed = [input_.name for input_ in op.inputs if not input_.optional]
    if npy.is_npy(body):
        if not op.inputs:
            raise invalid_request(f"{op.name} takes no tensor; send an empty body.")
        if len(needed) > 1:
            names = " and ".join(needed)
            raise invalid_request(f"{op.name} needs {names}; send them in one safetensors file.")
        tensors: Fields = {"": ArraySource(npy.read(body), "")}
    elif safetensors.is_safetensors(body):
        tensors, metadata = _read_safetensors(job, body, "")
    elif not (body.size or op.inputs):
        tensors = {}
    else:
        raise _unknown_format("a .npy or safetensors file")

    # A writer that marks untyped values knows the names of the fields, and means them.
    if safetensors.UNTYPED not in metadata:
        tensors = name_lone_tensor(op, tensors)
    fields = unique([*group_numbered(tensors).items(), *_query_fields(query)])
    return fields, _write_npy if npy.is_npy(body) and len(op.outputs) == 1 else safetensors.write


def pipeline_fields(job: Job, body: Array, query: str) -> Fields:
    if not safetensors.is_safetensors(body):
        raise _unknown_format("a safetensors file")
    inputs, metadata = _read_safetensors(job, body, "/inputs")
    recipe = json_text.parse_string(job, metadata.get("pipeline", "null"))
    if not isinstance(recipe, dict):
        raise invalid_request('Put {"steps": [...]}, as JSON text, under __metadata__.pipeline.')
    return unique(
        [("inputs", inputs), *JsonReader(job).recipe(recipe).items(), *_query_fields(query)]
    )


def program_fields(job: Job, body: Array, query: str) -> Fields:
    """`program` and `outputs` are text in the file's metadata, or in the query."""
    if not safetensors.is_safetensors(body):
        raise _unknown_format("a safetensors file")
    inputs, metadata = _read_safetensors(job, body, "/inputs")
    given = [(name, metadata[name]) for name in ("program", "outputs") if name in metadata]
    fields = unique([("inputs", inputs), *given, *_query_fields(query)])
    if "program" not in fields:
        raise invalid_request("Put the program's text under __metadata__.program.", "/program")
    if "outputs" in fields:
        fields["outputs"] = names_in(fields["outputs"])
    return fields | {"program": str(fields["program"])}
