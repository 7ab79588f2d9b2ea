"""The store's operations and their schemas."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.json_schema import models_json_schema

from tensorwire.api.openapi.models import Schema, plain, reference
from tensorwire.api.openapi.paths import error_responses
from tensorwire.api.schemas import Messages, Tensor, TensorSpec
from tensorwire.errors import CODES
from tensorwire.formats.reply import BINARY, JSON
from tensorwire.request.store_names import STORE_NAME
from tensorwire.request.validation import Int
from tensorwire.store import fields

_ANY_USE = (
    "UNAUTHORIZED",
    "FORBIDDEN",
    "RATE_LIMITED",
    "FORBIDDEN_ORIGIN",
    "INVALID_REQUEST",
    "INTERNAL",
    "STORE_UNAVAILABLE",
)
_READING = (*_ANY_USE, "NOT_FOUND", "VERSION_MISMATCH", "STORE_DAMAGED", "OVERLOADED")
_WRITING = (*_READING, "ALREADY_APPLIED", "CONFLICT", "WRITE_UNCERTAIN", "STORE_FULL")
_WITH_A_BODY = (
    "MALFORMED_BODY", "REQUEST_TIMEOUT", "BODY_TOO_LARGE", "UNSUPPORTED_MEDIA_TYPE",
    "INVALID_PROGRAM", "INVALID_TENSOR", "UNSUPPORTED_DTYPE", "LIMIT_EXCEEDED", "DEADLINE_EXCEEDED",
)  # fmt: skip
_RUNNING = [code for code, meaning in CODES.items() if meaning.status == 422]
_FILE = {BINARY: {"schema": {"type": "string", "format": "binary"}}}
_TEXT = {"type": "string"}
_PROGRAM = "scores, ids = top_k(vectors @ q, 1)"
# The examples replace, change and delete this entry, so it has a name that nobody would choose.
_EXAMPLE_ENTRY = "openapi-example"


class _Reply(BaseModel):
    model_config = ConfigDict(extra="allow")


class EntryDescription(_Reply):
    """One version of an entry."""

    name: str
    version: str = Field(description="Its `ETag`, without the quotes.")
    size_bytes: Int = Field(description="The size of its download.")
    tensors: dict[str, TensorSpec]
    program: str | None = None
    program_number: Int | None = Field(None, description="The number of its program.")
    has_example: bool = Field(description="Whether it keeps an example.")
    inputs: list[str] = Field(description="The names that its program needs from a request.")
    key: str | None = Field(None, description="The tensor that names its rows, if it is a table.")
    columns: list[str] | None = Field(None, description="A table's columns, with its key.")


class RowsReply(EntryDescription):
    """A table after a change of its rows, and how many rows that changed."""

    inserted: Int
    updated: Int
    deleted: Int


class UpdateReply(EntryDescription):
    """An entry after an update, and the outputs that were asked for."""

    outputs: dict[str, Tensor]
    messages: Messages = None


class ListedProgram(_Reply):
    """A program that an entry has had."""

    number: Int
    program: str
    time: str | None = Field(
        None, description="When it was stored, as in RFC 3339, if that is known."
    )


class ProgramList(_Reply):
    """An entry's last programs, newest first, and its example."""

    programs: list[ListedProgram]
    example: dict[str, Any] | None = Field(None, description="Inputs for its program.")


class ListedEntry(_Reply):
    """An entry, as the list shows it."""

    name: str
    size_bytes: Int
    modified: str = Field(description="When it was last written, as in RFC 3339.")


class EntryList(_Reply):
    """A page of entries, in the order of their names."""

    entries: list[ListedEntry]
    next: str | None = Field(None, description="`after` for the next page; null on the last.")


def _request_schema(model: type[BaseModel], encoded: bool = False) -> Schema:
    schema = model.model_json_schema()
    del schema["title"]
    for name in schema["properties"].keys() & ("inputs", "tensors"):
        schema["properties"][name]["additionalProperties"] = reference("Tensor")
    if encoded:
        schema["properties"]["encoding"] = reference("Encoding")
    return schema


def _put_schema() -> Schema:
    schema = _request_schema(fields.EntryFields)
    description = "An entry of the same space to copy, in place of all other fields."
    schema["properties"]["from"] = _TEXT | {"description": description}
    return schema


def _rows_schema() -> Schema:
    schema = _request_schema(fields.RowsFields)
    upsert = schema["properties"]["upsert"]["description"]
    schema["properties"] = {
        "upsert": {
            "type": "object",
            "additionalProperties": reference("Tensor"),
            "description": upsert,
        },
        "delete": reference("Tensor"),
    }
    return schema


def store_schemas() -> Schema:
    replies: Sequence[type[BaseModel]] = (
        EntryDescription,
        UpdateReply,
        RowsReply,
        EntryList,
        ProgramList,
    )
    template = reference("{model}")["$ref"]
    _, found = models_json_schema([(m, "validation") for m in replies], ref_template=template)
    return {
        **found["$defs"],
        "PutEntryRequest": _put_schema(),
        "ChangeRowsRequest": _rows_schema(),
        "PutProgramRequest": _request_schema(fields.EntryProgramFields),
        "EvaluateEntryRequest": _request_schema(fields.EntryEvaluateFields, encoded=True),
        "UpdateEntryRequest": _request_schema(fields.UpdateFields, encoded=True),
    }


def _parameter(name: str, place: str, description: str, schema: Schema = _TEXT) -> Schema:
    required = place == "path"
    return {
        "name": name,
        "in": place,
        "required": required,
        "description": description,
        "schema": schema,
    }


_OF_AN_ENTRY = [
    _parameter("name", "path", "The entry.", _TEXT | {"pattern": f"^{STORE_NAME.pattern}$"})
    | {"example": _EXAMPLE_ENTRY},
    _parameter("If-Match", "header", "Only if the entry is at this version; `*` for any."),
    _parameter(
        "If-None-Match", "header", "Only if it is not at this version; `*` if it is absent."
    ),
]
_REPEAT_KEY = _parameter(
    "Idempotency-Key",
    "header",
    "Such as a UUID. For 15 minutes, a repeat of this write gets its reply and changes nothing.",
    _TEXT | {"pattern": "^[!-~]{1,255}$"},
)


def _answer(text: str, content: Schema | None, *headers: str) -> Schema:
    named = {name: {"$ref": f"#/components/headers/{name}"} for name in ("X-Request-ID", *headers)}
    return {"description": text, "headers": named} | ({"content": content} if content else {})


def _json(model: str, **example: Any) -> Schema:
    return {JSON: {"schema": reference(model)} | ({"example": example} if example else {})}


def _operation(
    name: str, text: str, replies: Schema, codes: Collection[str], body: Schema | None = None
) -> Schema:
    summary, _, description = text.partition("\n\n")
    return {
        "operationId": name,
        "tags": ["store"],
        "summary": summary,
        "description": description or summary,
        "parameters": [*_OF_AN_ENTRY, _REPEAT_KEY] if "ALREADY_APPLIED" in codes else _OF_AN_ENTRY,
        "responses": replies | error_responses({*codes, *(_WITH_A_BODY if body else ())}),
    } | ({"requestBody": {"required": True, "content": body}} if body else {})


def _tensor(shape: list[int], data: list[float]) -> Schema:
    return {"dtype": "float32", "shape": shape, "data": data}


def _list_operation() -> Schema:
    page = {
        name: plain(each)
        for name, each in fields.PageFields.model_json_schema()["properties"].items()
    }
    page["limit"]["format"] = "int64"
    listed = {"200": _answer("A page of entries.", _json("EntryList"))}
    return _operation("list_entries", "List the entries.", listed, _ANY_USE) | {
        "parameters": [
            _parameter(name, "query", each.pop("description"), each) for name, each in page.items()
        ]
    }


def _entry_paths() -> Schema:
    described = {"200": _answer("The entry.", _json("EntryDescription"), "ETag")}
    unchanged = {"304": _answer("It is at the version that `If-None-Match` names.", None, "ETag")}
    entry = _json(
        "PutEntryRequest",
        tensors={
            "ids": {"dtype": "int64", "shape": [2], "data": [3, 5]},
            "vectors": _tensor([2, 2], [1, 0, 0, 1]),
        },
        key="ids",
        program=_PROGRAM,
    )
    put_file = (
        "Create or replace an entry, from a file.\n\nThe body is a safetensors file, with any "
        "program under `__metadata__.program`, or a .npy file, whose tensor takes the entry's "
        "name. With no program the entry keeps its own, and an empty one removes it. A download "
        "restores the program that it has, or none. The same goes for `example`, and a table's "
        "`key` and `columns`. The body is bounded by `MAX_STORE_BYTES`, and not by the body "
        "limit."
    )
    # These may run the program on the entry's example.
    releasing = {*_WRITING, *_RUNNING}
    file = {"200": _answer("A safetensors file.", _FILE, "ETag")}
    return {
        "/v1/store/{name}": {
            "put": _operation(
                "put_entry", "Create or replace an entry.", described, releasing, entry
            ),
            "get": _operation(
                "describe_entry", "Describe an entry.", described | unchanged, _READING
            ),
            "delete": _operation(
                "delete_entry", "Delete an entry.", {"204": _answer("It is gone.", None)}, _WRITING
            ),
        },
        "/v1/store/{name}/binary": {
            "put": _operation("put_entry_binary", put_file, described, releasing, _FILE),
            "get": _operation("get_entry_binary", "Download an entry.", file | unchanged, _READING),
        },
        "/v1/store/{name}/program": {
            "put": _operation(
                "put_entry_program",
                "Set an entry's program, and keep its tensors.",
                described,
                releasing,
                _json("PutProgramRequest", program=_PROGRAM),
            )
        },
        "/v1/store/{name}/programs": {
            "get": _operation(
                "list_entry_programs",
                "List an entry's last programs.",
                {"200": _answer("Its programs.", _json("ProgramList"), "ETag")} | unchanged,
                _READING,
            )
        },
    }


def _program_paths() -> Schema:
    def post(name: str, text: str, body: Schema, reply: Schema, codes: Collection[str]) -> Schema:
        replies = {"200": _answer("The answer.", reply, "ETag", "Server-Timing")}
        return {"post": _operation(name, text, replies, {*codes, *_RUNNING}, body)}

    query = _json("EvaluateEntryRequest", inputs={"q": _tensor([2], [0.25, 0.5])})
    change = _json(
        "UpdateEntryRequest", program="vectors[0] = v", inputs={"v": _tensor([2], [3, 4])}
    )
    evaluate = (
        "Run a program on an entry.\n\nRuns its own or the request's, with its tensors in scope."
    )
    evaluate_file = (
        "Run a program on an entry, from a file.\n\nThe body is a safetensors file of the inputs. "
        "Its metadata may hold `program` and `outputs`."
    )
    update = (
        "Update an entry.\n\nRuns the program, and then writes back the entry's tensors that it "
        "changed, and the names in `save`. Concurrent updates never lose one another."
    )
    update_file = (
        "Update an entry, from a file.\n\nThe body is a safetensors file of the inputs, whose "
        "metadata holds `program`, and may hold `outputs` and `save`. The reply holds the outputs, "
        "and the entry's description as JSON under `__metadata__.description`."
    )
    at = "/v1/store/{name}"
    return {
        f"{at}/evaluate": post("evaluate_entry", evaluate, query, _json("PipelineReply"), _READING),
        f"{at}/evaluate/binary": post(
            "evaluate_entry_binary", evaluate_file, _FILE, _FILE, _READING
        ),
        f"{at}/update": post("update_entry", update, change, _json("UpdateReply"), _WRITING),
        f"{at}/update/binary": post("update_entry_binary", update_file, _FILE, _FILE, _WRITING),
    }


def _rows_paths() -> Schema:
    changed = {"200": _answer("The table, and what changed.", _json("RowsReply"), "ETag")}
    codes = {*_WRITING, "SHAPE_MISMATCH", "DTYPE_MISMATCH"}
    ids = {"dtype": "int64", "shape": [1], "data": [7]}
    rows = _json("ChangeRowsRequest", upsert={"ids": ids, "vectors": _tensor([1, 2], [0.5, 1])})
    change = (
        "Upsert and delete a table's rows.\n\nIt is one atomic write. A new row needs every "
        "column, and one that exists may be given only some."
    )
    change_file = (
        "Upsert and delete a table's rows, from a file.\n\nThe body is a safetensors file of the "
        "columns to upsert. Its tensor `delete`, if any, has the keys to delete."
    )
    at = "/v1/store/{name}/rows"
    return {
        at: {"post": _operation("change_rows", change, changed, codes, rows)},
        f"{at}/binary": {
            "post": _operation("change_rows_binary", change_file, changed, codes, _FILE)
        },
    }


def store_paths() -> Schema:
    listing = {"/v1/store": {"get": _list_operation()}}
    return listing | _entry_paths() | _rows_paths() | _program_paths()
