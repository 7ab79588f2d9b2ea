"""The store's requests, with no I/O: both clients and the command line share them."""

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
    binary_message,
    named_inputs,
    program_texts,
    read_tensors,
    text_parts,
)
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import multipart, safetensors
from tensorwire.formats.reply import JSON
from tensorwire.request.fields import invalid_request
from tensorwire.request.store_names import check_entry_name

Description: TypeAlias = dict[str, Any]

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


def put_message(
    name: str, tensors: Any, program: str | EllipsisType | None
) -> Message[Description]:
    _check_not_empty(program)
    # In a file, no program keeps the entry's, and an empty one removes it.
    texts = program_texts(None if program is ... else "" if program is None else program, None)
    path = entry_path(name, "binary")
    if isinstance(tensors, os.PathLike):
        file = Path(tensors)
        # Only a lone tensor with no name of its own takes this one.
        part = ("inputs", name + (file.suffix or ".bin"), file.read_bytes())
        media_type, pieces = multipart.write(text_parts(texts), [part])
        return Message(path, pieces, read_json, media_type=media_type, method="PUT")
    named = named_inputs(tensors if isinstance(tensors, Mapping) else {name: tensors})
    return binary_message(path, named, "/tensors", texts, read_json)._replace(method="PUT")


def program_message(name: str, program: str | None) -> Message[Description]:
    _check_not_empty(program)
    body = orjson.dumps({"program": program})
    return Message(entry_path(name, "program"), [body], read_json, media_type=JSON, method="PUT")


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
