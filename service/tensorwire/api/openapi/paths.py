"""The operations that take work, with their replies and errors."""

import json
from collections.abc import Collection, Iterable

import numpy as np

from tensorwire.api.error_replies import MEDIA_TYPE
from tensorwire.api.openapi.models import Schema, model_names, parameters_of, plain, reference
from tensorwire.api.routes.catalog import PIPELINES
from tensorwire.errors import CODES
from tensorwire.formats import inspection
from tensorwire.formats.multipart import FORM
from tensorwire.formats.reply import BINARY, JSON
from tensorwire.ops import OPS, Op

_ANY_REQUEST = (
    "MALFORMED_BODY", "UNAUTHORIZED", "FORBIDDEN_ORIGIN", "REQUEST_TIMEOUT", "BODY_TOO_LARGE",
    "UNSUPPORTED_MEDIA_TYPE", "INVALID_REQUEST", "INVALID_TENSOR", "UNSUPPORTED_DTYPE",
    "LIMIT_EXCEEDED", "RATE_LIMITED", "INTERNAL", "OVERLOADED", "DEADLINE_EXCEEDED",
)  # fmt: skip
_LOADING = ("NOT_FOUND", "STORE_DAMAGED", "STORE_UNAVAILABLE")
_FILE = {BINARY: {"schema": {"type": "string", "format": "binary"}}}
_HOLDERS = "a .npz file, a safetensors file or a form"
# An operation has one body type in a generated client, so forms need an operation of their own.
# It is under a template, which the two paths that it stands for take precedence over.
FORM_PATH = "/v1/{recipe}/binary"
_FORM_FIELDS: Schema = {
    "inputs": {
        "type": "array",
        "items": {"type": "string", "format": "binary"},
        "description": "A .npy, image or WAV file gives the input of its name: `a.npy` is `a`. A "
        ".npz, safetensors, JSON or CSV file gives all its tensors by their own names.",
    },
    "program": {"type": "string", "description": "For `evaluate`: NumPy code.", "example": "x.T"},
    "steps": {
        "type": "string",
        "description": "For `pipeline`: the steps, as JSON. The example reads `x.npy`.",
        "example": '[{"id": "t", "op": "transpose", "x": "x"}]',
    },
    "outputs": {
        "type": "string",
        "description": "The names to return, separated by commas.",
        "example": "",
    },
}
# In a query, a list is text. Given an array, the Python and TypeScript clients would repeat the
# key whatever `explode` says, and drop an empty one, which turns "no axes" into "all axes".
_QUERY_LIST = {"type": "string", "pattern": "^(-?[0-9]+(,-?[0-9]+)*)?$"}
_HEADERS = {
    "X-Request-ID": "Names the request in the log: the caller's own, if it is short and plain.",
    "Server-Timing": "The milliseconds spent in `queue`, `decode`, `compute` and `encode`.",
    "ETag": "The entry's version.",
    "Retry-After": "The seconds to wait before trying again.",
}
# Errors that are alone in their status, and so read the same on every route.
_SHARED_ERRORS = [code for code in _ANY_REQUEST if CODES[code].status != 422]


def _headers(*names: str) -> Schema:
    return {name: {"$ref": f"#/components/headers/{name}"} for name in ("X-Request-ID", *names)}


def _response_name(code: str) -> str:
    return code.title().replace("_", "")


def _error(codes: list[str]) -> Schema:
    return {
        "description": "\n\n".join(f"`{code}`: {CODES[code].text}" for code in codes),
        "headers": _headers("Retry-After") if CODES[codes[0]].status in (429, 503) else _headers(),
        "content": {MEDIA_TYPE: {"schema": reference("Problem")}},
    }


def error_responses(codes: Collection[str]) -> Schema:
    by_status: dict[str, list[str]] = {}
    for code, meaning in CODES.items():
        if code in codes:
            by_status.setdefault(str(meaning.status), []).append(code)
    return {
        status: {"$ref": f"#/components/responses/{_response_name(group[0])}"}
        if len(group) == 1 and group[0] in _SHARED_ERRORS
        else _error(group)
        for status, group in by_status.items()
    }


def _post(
    name: str, tag: str, text: str, request: Schema, reply: Schema, codes: Iterable[str]
) -> Schema:
    summary, _, description = text.partition("\n\n")
    answer = {"description": "The answer.", "headers": _headers("Server-Timing"), "content": reply}
    operation = {
        "operationId": name,
        "tags": [tag],
        # Summaries are plain text, unlike descriptions.
        "summary": summary.replace("`", ""),
        "description": description or summary,
        "requestBody": {"required": True, "content": request},
        "responses": {"200": answer} | error_responses({*_ANY_REQUEST, *codes}),
    }
    return {"post": operation}


def _json(model: str, example: Schema | None = None) -> Schema:
    return {JSON: {"schema": reference(model)} | ({"example": example} if example else {})}


def _array_code(tensor: Schema) -> str:
    values = np.array(tensor["data"], object).reshape(tensor["shape"]).tolist()
    return f"np.array({values}, {tensor['dtype']!r})"


def _file_code(tensors: Schema, metadata: dict[str, str]) -> str:
    if len(tensors) == 1 and not metadata:
        return f"import numpy as np\nnp.save('example.npy', {_array_code(*tensors.values())})"
    entries = "".join(f"    {name!r}: {_array_code(tensor)},\n" for name, tensor in tensors.items())
    return (
        "import numpy as np\nfrom safetensors.numpy import save_file\n"
        f"save_file({{\n{entries}}}, 'example.safetensors'{f', {metadata}' if metadata else ''})"
    )


def _post_file(
    name: str, text: str, tensors: Schema, metadata: dict[str, str], codes: Iterable[str]
) -> Schema:
    """The example is Python that writes the file. JSON cannot hold the bytes, Swagger UI only
    offers a file chooser, and openapi-typescript fails on a `data:` URL in `externalValue`."""
    text += f" This writes a file to try:\n\n```python\n{_file_code(tensors, metadata)}\n```"
    return _post(f"{name}_binary", "binary", text, _FILE, _FILE, codes)


def _query_parameter(name: str, schema: Schema, required: bool, example: object) -> Schema:
    description, schema = schema["description"], schema.get("anyOf", [schema])[0]
    if schema["type"] == "array":
        description, schema = description + " Integers, separated by commas.", _QUERY_LIST
    if isinstance(example, list):
        example = ",".join(map(str, example))
    return {
        "name": name,
        "in": "query",
        "required": required,
        "description": description,
        "schema": {key: value for key, value in schema.items() if key != "description"},
    } | ({} if example is None else {"example": example})


def _binary_operation(op: type[Op]) -> Schema:
    names = [f"`{i.name}.0`, `{i.name}.1`, ..." if i.variadic else f"`{i.name}`" for i in op.inputs]
    files = "a .npy file, or " * (len(names) == 1) + f"{_HOLDERS} with {' and '.join(names)}"
    text = f"{op.summary()[:-1]}, from a file.\n\nThe body is {files}. The reply has its format."
    if not op.inputs:
        text = f"{op.summary()[:-1]}, as a file.\n\nThe body is empty, or a safetensors file."
    if len(op.outputs) > 1:
        text = text.replace("has its format", "is a .npz or safetensors file")
    tensors: Schema = {}
    for input_ in op.inputs:
        given = op.example[input_.name]
        if input_.variadic:
            tensors |= {f"{input_.name}.{index}": tensor for index, tensor in enumerate(given)}
        else:
            tensors[input_.name] = given
    path = _post_file(op.name, text, tensors, {}, op.errors)
    parameters, required = parameters_of(op)
    path["post"]["parameters"] = [
        _query_parameter(name, schema, name in required, op.example.get(name))
        for name, schema in parameters.items()
    ]
    return path


def _program_paths(op_codes: Iterable[str]) -> Schema:
    codes = {*op_codes, "INVALID_PROGRAM"} - {"UNKNOWN_OP"}
    program, inputs = "inv(a.T @ a)", PIPELINES[0].example["inputs"]
    text = "Run a NumPy program.\n\nIt gives what NumPy would, or is refused at the line at fault."
    binary = (
        "Run a NumPy program, from a file.\n\nThe body is one file of the inputs; `send_form` "
        "takes several. A safetensors file may hold the text under `__metadata__.program`."
    )
    request = _json("EvaluateRequest", {"program": program, "inputs": inputs})
    from_file = _post_file("evaluate", binary, inputs, {}, codes)
    from_file["post"]["parameters"] = [
        _query_parameter(name, {"type": "string", "description": description}, False, example)
        for name, description, example in (
            ("program", "NumPy code. Left out: the file's own.", program),
            ("outputs", _FORM_FIELDS["outputs"]["description"], None),
        )
    ]
    return {
        "/v1/evaluate": _post("evaluate", "programs", text, request, _json("PipelineReply"), codes),
        "/v1/evaluate/binary": from_file,
    }


def _form_operation(codes: Iterable[str]) -> Schema:
    text = (
        "Run a program or a pipeline on files.\n\nThe reply has the first file's format if that "
        "can hold it, and is otherwise a safetensors file."
    )
    form = {"type": "object", "properties": _FORM_FIELDS, "required": ["inputs"]}
    path = _post("send_form", "forms", text, {FORM: {"schema": form}}, _FILE, codes)
    recipe = {"type": "string", "enum": ["evaluate", "pipeline"]}
    path["post"]["parameters"] = [
        {"name": "recipe", "in": "path", "required": True, "schema": recipe}
    ]
    return path


def _inspect_operation() -> Schema:
    text = (
        "Say what a file holds.\n\nThe body is a file or a form, as for a stored entry. A tensor "
        "that has no name of its own is `x`."
    )
    path = _post("inspect", "forms", text, _FILE, _json("InspectReply"), ())
    data = plain(inspection.Options.model_json_schema()["properties"]["data"])
    path["post"]["parameters"] = [_query_parameter("data", data, False, None)]
    return path


def work_paths() -> Schema:
    paths = {}
    for name, op in OPS.items():
        request = _json(f"{model_names()[name]}Request", op.example)
        reply = _json("OpReply" if len(op.outputs) == 1 else "PipelineReply")
        paths[f"/v1/ops/{name}"] = _post(name, "ops", op.description(), request, reply, op.errors)
        paths[f"/v1/ops/{name}/binary"] = _binary_operation(op)
    codes = {"UNKNOWN_OP", *_LOADING, *(code for op in OPS.values() for code in op.errors)}
    example = PIPELINES[0].example
    specs = {
        name: {"dtype": t["dtype"], "shape": t["shape"]} for name, t in example["inputs"].items()
    }
    run = "Run several ops in one request.\n\nThe whole pipeline is checked before any step runs."
    plan = "Plan a program or a pipeline.\n\nGives its dtypes, shapes and memory, without its data."
    binary = (
        "Run several ops, from a file.\n\nThe body is a safetensors file of the inputs, with "
        '`{"steps", "outputs"}` as JSON text under `__metadata__.pipeline`.'
    )
    recipe = {"pipeline": json.dumps({key: example[key] for key in ("steps", "outputs")})}
    return (
        _program_paths(codes)
        | paths
        | {
            "/v1/pipeline": _post(
                "pipeline",
                "pipelines",
                run,
                _json("PipelineRequest", example),
                _json("PipelineReply"),
                codes,
            ),
            "/v1/pipeline/binary": _post_file("pipeline", binary, example["inputs"], recipe, codes),
            FORM_PATH: _form_operation({*codes, "INVALID_PROGRAM", "NOT_FOUND"}),
            "/v1/inspect": _inspect_operation(),
            "/v1/plan": _post(
                "plan",
                "pipelines",
                plan,
                _json("PlanRequest", example | {"inputs": specs}),
                _json("PlanReply"),
                {*codes, "INVALID_PROGRAM", "VERSION_MISMATCH"},
            ),
        }
    )


def shared_components() -> Schema:
    """What the operations refer to, apart from schemas."""
    return {
        "responses": {_response_name(code): _error([code]) for code in _SHARED_ERRORS},
        "headers": {
            name: {"description": text, "schema": {"type": "string"}}
            for name, text in _HEADERS.items()
        },
    }
