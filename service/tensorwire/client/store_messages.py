"""The store's requests, with no I/O: both clients and the command line share them."""

from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import orjson

from tensorwire.client.messages import Message, Outputs, Result, pack_program, read_tensors
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import safetensors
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
    named = tensors if isinstance(tensors, Mapping) else {name: tensors}
    # In a file, no program keeps the entry's, and an empty one removes it.
    filed = "" if program is None else program
    pieces = pack_program(None if isinstance(filed, EllipsisType) else filed, named, {}, "/tensors")
    return Message(entry_path(name, "binary"), pieces, read_json, method="PUT")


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


def delete_message(name: str) -> Message[None]:
    return Message(entry_path(name), [], lambda _: None, method="DELETE")


def evaluate_message(
    name: str, inputs: Mapping[str, Any] | None, program: str | None, outputs: Sequence[str] | None
) -> Message[Outputs]:
    pieces = pack_program(program, inputs, {"outputs": outputs})
    return Message(entry_path(name, "evaluate", "binary"), pieces, read_tensors)


def _read_update(body: Array) -> Description:
    description = orjson.loads(safetensors.read_metadata(Job(), body)["description"])
    return {**description, "outputs": read_tensors(body)}


def update_message(
    name: str,
    program: str,
    inputs: Mapping[str, Any] | None,
    outputs: Sequence[str] | None,
    save: Sequence[str] | None,
) -> Message[Description]:
    pieces = pack_program(program, inputs, {"outputs": outputs, "save": save})
    return Message(entry_path(name, "update", "binary"), pieces, _read_update)
