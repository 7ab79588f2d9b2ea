"""The store's requests, with no I/O: both clients and the command line share them."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import EllipsisType
from typing import Any, TypeAlias

import orjson

from tensorwire.client.messages import (
    Message,
    Outputs,
    Result,
    as_base64,
    binary_message,
    input_as_json,
    jsonable,
    named_inputs,
    names_text,
    program_texts,
    read_tensors,
    text_parts,
)
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, pointer_to, quote
from tensorwire.formats import multipart, safetensors
from tensorwire.formats.reply import JSON
from tensorwire.request.fields import invalid_request
from tensorwire.request.store_names import check_entry_name

Description: TypeAlias = dict[str, Any]
# An ellipsis keeps the entry's, and None removes it.
Example: TypeAlias = Mapping[str, Any] | EllipsisType | None

_PAGE_ENTRIES = 1000


def entry_path(name: str, *route: str) -> str:
    """The name is checked here, since one like `a/binary` or `..` would reach another route."""
    if not isinstance(name, str):
        raise invalid_request(f"An entry's name must be text, not {quote(name)}.")
    return "/".join(("/v1/store", check_entry_name(name), *route))


def read_json(body: Array) -> Any:
    return orjson.loads(body.data)


def _etag(version: str) -> str:
    return version if version == "*" or version.endswith('"') else f'"{version}"'


def as_write(
    message: Message[Result], if_match: str | None, if_none_match: str | None = None
) -> Message[Result]:
    given = {"if-match": if_match, "if-none-match": if_none_match}
    headers = {name: _etag(version) for name, version in given.items() if version is not None}
    return message._replace(headers=headers, writes=True)


def _check_not_empty(program: object) -> None:
    """The server would remove the entry's program, which an empty file's text does not mean."""
    if isinstance(program, str) and not program:
        detail = "The program is empty; to remove an entry's program, give None."
        raise TensorwireError("INVALID_PROGRAM", detail, "/program")


def _example_text(inputs: Mapping[str, Any]) -> str:
    tensors = {
        name: input_as_json(value, pointer_to("example", name), as_base64)
        for name, value in named_inputs(inputs).items()
    }
    return json.dumps(tensors, default=jsonable)


def _property_text(name: str, value: Any) -> str:
    """Beside a file, an empty text removes what the entry has."""
    if value is None:
        return ""
    if name == "example":
        return _example_text(value)
    if name == "columns":
        return names_text(value, name)
    if not isinstance(value, str):
        raise invalid_request(f"{name} must be text, not {quote(value)}.", f"/{name}")
    return value


def put_message(name: str, tensors: Any, **properties: Any) -> Message[Description]:
    """The entry keeps each property that is given as an ellipsis."""
    _check_not_empty(properties["program"])
    texts = {key: _property_text(key, each) for key, each in properties.items() if each is not ...}
    path = entry_path(name, "binary")
    if isinstance(tensors, os.PathLike):
        file = Path(tensors)
        # Only a lone tensor with no name of its own takes this one.
        part = ("inputs", name + (file.suffix or ".bin"), file.read_bytes())
        media_type, pieces = multipart.write(text_parts(texts), [part])
        return Message(path, pieces, read_json, media_type=media_type, method="PUT")
    named = named_inputs(tensors if isinstance(tensors, Mapping) else {name: tensors})
    return binary_message(path, named, "/tensors", texts, read_json)._replace(method="PUT")


def _put_json(path: str, fields: Mapping[str, Any]) -> Message[Description]:
    return Message(path, [orjson.dumps(fields)], read_json, media_type=JSON, method="PUT")


def release_message(
    name: str, choice: Mapping[str, Any], example: Example, if_number: int | None
) -> Message[Description]:
    """`choice` has the `program` or an earlier one's `number`, as the route takes them."""
    _check_not_empty(choice.get("program"))
    fields = {**choice} if if_number is None else {**choice, "if_number": if_number}
    if example is not ...:
        fields["example"] = None if example is None else orjson.Fragment(_example_text(example))
    return _put_json(entry_path(name, "program"), fields)


def programs_message(name: str) -> Message[list[Description]]:
    path = entry_path(name, "programs")
    return Message(path, [], lambda body: read_json(body)["programs"], method="GET")


def copy_message(name: str, source: str) -> Message[Description]:
    return _put_json(entry_path(name), {"from": source})


def rows_message(name: str, upsert: Mapping[str, Any] | None, delete: Any) -> Message[Description]:
    columns = named_inputs(upsert)
    if "delete" in columns:
        raise invalid_request("upsert.delete cannot name a column.", "/upsert/delete")
    tensors = columns if delete is None else columns | {"delete": delete}
    return binary_message(entry_path(name, "rows", "binary"), tensors, "/upsert", {}, read_json)


def get_message(name: str) -> Message[Outputs]:
    return Message(entry_path(name, "binary"), [], read_tensors, method="GET")


def file_message(name: str) -> Message[Array]:
    return Message(entry_path(name, "binary"), [], lambda body: body, method="GET")


def describe_message(name: str) -> Message[Description]:
    return Message(entry_path(name), [], read_json, method="GET")


def page_message(after: str) -> Message[tuple[list[Description], str | None]]:
    """The entries after a name, and what to give as `after` next."""

    def read(body: Array) -> tuple[list[Description], str | None]:
        page = read_json(body)
        return page["entries"], page["next"]

    query = {"after": after, "limit": str(_PAGE_ENTRIES)}
    return Message("/v1/store", [], read, query, method="GET")


def _read_nothing(body: Array) -> None:
    if body.size:
        raise ValueError("The reply should have no body.")


def delete_message(name: str) -> Message[None]:
    return Message(entry_path(name), [], _read_nothing, method="DELETE")


def _read_update(body: Array) -> Description:
    description = orjson.loads(safetensors.read_metadata(Job(), body)["description"])
    return {**description, "outputs": read_tensors(body)}


def update_message(
    name: str,
    program: str,
    inputs: Mapping[str, Any] | None,
    outputs: Sequence[str] | None,
    save: Sequence[str] | None,
    seed: int | None,
) -> Message[Description]:
    texts = program_texts(program, seed, outputs=outputs, save=save)
    path = entry_path(name, "update", "binary")
    return binary_message(path, named_inputs(inputs), "/inputs", texts, _read_update)
