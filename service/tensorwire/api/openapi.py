"""The OpenAPI specification, built from the op declarations in the forms that generators handle."""

import functools
import json
from collections.abc import Iterable
from typing import Any

from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from tensorwire import __version__
from tensorwire.api import info_routes, problems, schemas
from tensorwire.api.catalog import PIPELINES
from tensorwire.errors import CODES
from tensorwire.formats.reply import BINARY, JSON
from tensorwire.ops import OPS, Op

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_DESCRIPTION = (
    "Tensor operations over HTTP. An answer is right, or it is an error that names the cause. "
    "The Open Inference Protocol is served under `/v2`, as its own specification describes."
)
_ANY_REQUEST = (
    "MALFORMED_BODY", "UNAUTHORIZED", "FORBIDDEN_ORIGIN", "REQUEST_TIMEOUT", "BODY_TOO_LARGE",
    "UNSUPPORTED_MEDIA_TYPE", "INVALID_REQUEST", "INVALID_TENSOR", "UNSUPPORTED_DTYPE",
    "LIMIT_EXCEEDED", "INTERNAL", "OVERLOADED", "DEADLINE_EXCEEDED",
)  # fmt: skip
_ENCODING = {
    "type": "string",
    "enum": ["flat", "nested", "base64"],
    "description": "The reply's form. Left out: `base64` if any input was, else `flat`.",
}
_FILE = {BINARY: {"schema": {"type": "string", "format": "binary"}}}


def _reference(model: str) -> Schema:
    return {"$ref": _REFERENCE.format(model=model)}


def _plain(schema: Schema) -> Schema:
    """Without its title, and with its default in words: generators would always send it."""
    schema = {key: value for key, value in schema.items() if key != "title"}
    if (default := schema.pop("default", None)) is not None:
        schema["description"] += f" Default: `{json.dumps(default)}`."
    return schema


def _object(description: str, properties: Schema, required: list[str]) -> Schema:
    return {
        "type": "object",
        "description": description,
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _parameters(op: type[Op]) -> tuple[Schema, list[str]]:
    schema = op.model_json_schema()
    properties = {name: _plain(field) for name, field in schema.get("properties", {}).items()}
    return properties, schema.get("required", [])


def _op_schema(op: type[Op], tensor: Schema, before: Schema, after: Schema) -> Schema:
    inputs = {
        input_.name: ({"type": "array", "items": tensor} if input_.variadic else tensor)
        | {"description": input_.description}
        for input_ in op.inputs
    }
    parameters, required = _parameters(op)
    return _object(
        op.summary(), before | inputs | parameters | after, [*before, *inputs, *required]
    )


def _pipeline_schema(description: str, tensor: str, after: Schema) -> Schema:
    properties = {
        "inputs": {"type": "object", "additionalProperties": _reference(tensor)},
        "steps": {"type": "array", "items": _reference("Step")},
        "outputs": {
            "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}],
            "description": "The steps whose results are returned. Left out: the last step.",
        },
    }
    return _object(description, properties | after, ["inputs", "steps"])


def _component_schemas() -> Schema:
    replies = (schemas.OpReply, schemas.PipelineReply, schemas.PlanReply, schemas.Problem)
    _, found = models_json_schema([(m, "validation") for m in replies], ref_template=_REFERENCE)
    components: Schema = found["$defs"]
    encoding = {"encoding": _reference("Encoding")}
    steps = {}
    for name, op in OPS.items():
        step = {
            "id": {"type": "string", "description": "The name of this step's result."},
            "op": {"type": "string", "enum": [name]},
        }
        components[f"{op.__name__}Request"] = _op_schema(op, _reference("Tensor"), {}, encoding)
        components[f"{op.__name__}Step"] = _op_schema(op, {"type": "string"}, step, {})
        steps[name] = _REFERENCE.format(model=f"{op.__name__}Step")
    return components | {
        "Encoding": _ENCODING,
        "Step": {
            "description": "An op's request, with names of inputs or earlier steps for tensors.",
            "oneOf": [{"$ref": reference} for reference in steps.values()],
            "discriminator": {"propertyName": "op", "mapping": steps},
        },
        "PipelineRequest": _pipeline_schema("Several ops to run.", "Tensor", encoding),
        "PlanRequest": _pipeline_schema("Several ops to plan.", "TensorSpec", {}),
    }


def _errors(codes: Iterable[str]) -> Schema:
    by_status: dict[str, list[str]] = {}
    for code, meaning in CODES.items():
        if code in codes:
            by_status.setdefault(str(meaning.status), []).append(f"`{code}`")
    content = {problems.MEDIA_TYPE: {"schema": _reference("Problem")}}
    return {
        status: {"description": ", ".join(names), "content": content}
        for status, names in by_status.items()
    }


def _post(
    name: str, tag: str, text: str, request: Schema, reply: Schema, codes: Iterable[str]
) -> Schema:
    summary, _, description = text.partition("\n\n")
    operation = {
        "operationId": name,
        "tags": [tag],
        "summary": summary,
        "description": description or summary,
        "requestBody": {"required": True, "content": request},
        "responses": {"200": {"description": "The answer.", "content": reply}}
        | _errors({*_ANY_REQUEST, *codes}),
    }
    return {"post": operation}


def _json(model: str, example: Schema | None = None) -> Schema:
    return {JSON: {"schema": _reference(model)} | ({"example": example} if example else {})}


def _binary_operation(op: type[Op]) -> Schema:
    names = [f"`{i.name}.0`, `{i.name}.1`, ..." if i.variadic else f"`{i.name}`" for i in op.inputs]
    files = (
        "a .npy file, or " * (len(names) == 1) + "a safetensors file with " + " and ".join(names)
    )
    text = f"{op.summary()[:-1]}, from a file.\n\nThe body is {files}. The reply has its format."
    path = _post(f"{op.name}_binary", "binary", text, _FILE, _FILE, op.errors)
    parameters, required = _parameters(op)
    path["post"]["parameters"] = [
        {
            "name": name,
            "in": "query",
            "required": name in required,
            "description": schema["description"],
            "schema": _plain(schema.get("anyOf", [schema])[0]),
            "style": "form",
            "explode": False,
        }
        | ({"example": op.example[name]} if name in op.example else {})
        for name, schema in parameters.items()
    ]
    return path


def _work_paths() -> Schema:
    paths = {}
    for name, op in OPS.items():
        request = _json(f"{op.__name__}Request", op.example)
        paths[f"/v1/ops/{name}"] = _post(
            name, "ops", op.description(), request, _json("OpReply"), op.errors
        )
        paths[f"/v1/ops/{name}/binary"] = _binary_operation(op)
    codes = {"UNKNOWN_OP", *(code for op in OPS.values() for code in op.errors)}
    example = PIPELINES[0].example
    specs = {
        name: {"dtype": t["dtype"], "shape": t["shape"]} for name, t in example["inputs"].items()
    }
    run = "Run several ops in one request.\n\nThe whole pipeline is checked before any step runs."
    plan = "Plan a pipeline.\n\nGives its dtypes, shapes and memory, without its data."
    binary = (
        "Run several ops, from a file.\n\nThe body is a safetensors file of the inputs, with "
        '`{"steps", "outputs"}` as JSON text under `__metadata__.pipeline`.'
    )
    return paths | {
        "/v1/pipeline": _post(
            "pipeline",
            "pipelines",
            run,
            _json("PipelineRequest", example),
            _json("PipelineReply"),
            codes,
        ),
        "/v1/pipeline/binary": _post("pipeline_binary", "binary", binary, _FILE, _FILE, codes),
        "/v1/plan": _post(
            "plan",
            "pipelines",
            plan,
            _json("PlanRequest", example | {"inputs": specs}),
            _json("PlanReply"),
            codes,
        ),
    }


@functools.cache
def specification() -> Schema:
    spec = get_openapi(
        title="Tensorwire",
        version=__version__,
        description=_DESCRIPTION,
        routes=info_routes.router.routes,
        separate_input_output_schemas=False,
    )
    for path, methods in spec["paths"].items():
        is_probe = path.startswith("/health/")
        codes = ["OVERLOADED"] * (path == "/health/ready") if is_probe else ["UNAUTHORIZED"]
        methods["get"]["responses"] |= _errors([*codes, "INTERNAL"])
        if is_probe:
            methods["get"]["security"] = []
    components = spec["components"]["schemas"] | _component_schemas()
    for schema in components.values():
        if "properties" in schema:
            schema["properties"] = {name: _plain(p) for name, p in schema["properties"].items()}
    bearer = {
        "type": "http",
        "scheme": "bearer",
        "description": "Needed if the server has API_KEYS.",
    }
    return spec | {
        "tags": [{"name": tag} for tag in ("ops", "pipelines", "binary", "service")],
        "paths": _work_paths() | spec["paths"],
        "components": {
            "schemas": dict(sorted(components.items())),
            "securitySchemes": {"bearer": bearer},
        },
        "security": [{"bearer": []}, {}],
    }


def specification_text() -> str:
    return json.dumps(specification(), indent=1) + "\n"
