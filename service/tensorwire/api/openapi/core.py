"""The core specification: the whole one, with one route and one step that stand for every op."""

from collections.abc import Iterator

from tensorwire.api.openapi.models import Schema, reference

OP_PATH = "/v1/ops/{op}"
_TAGS = {"programs", "store", "pipelines", "binary", "forms"}
_TEXT = {"type": "string"}
_SCHEMAS: Schema = {
    "OpFields": {
        "type": "object",
        "description": "An op's tensors and parameters, which `GET /v1/ops` describes.",
        "additionalProperties": True,
    },
    "OpResults": {
        "type": "object",
        "description": "An op's `result` or, if it has several, its `outputs` by name.",
        "properties": {
            "result": reference("Tensor"),
            "outputs": {"type": "object", "additionalProperties": reference("Tensor")},
        },
        "additionalProperties": True,
    },
    "Step": {
        "type": "object",
        "description": "An `id`, an `op` and that op's fields, with names in place of tensors.",
        "additionalProperties": True,
    },
}


def _op_operation(paths: Schema) -> Schema:
    """An op may fail in any way that a pipeline may."""
    pipeline = paths["/v1/pipeline"]["post"]
    (media_type,) = pipeline["requestBody"]["content"]
    example = paths["/v1/ops/inverse"]["post"]["requestBody"]["content"][media_type]["example"]
    fields = {"schema": reference("OpFields"), "example": example}
    answer = pipeline["responses"]["200"] | {
        "content": {media_type: {"schema": reference("OpResults")}}
    }
    return {
        "operationId": "run_op",
        "tags": ["ops"],
        "summary": "Run one op.",
        "description": "Run any op by its name, with its tensors in JSON.",
        "parameters": [
            {"name": "op", "in": "path", "required": True, "schema": _TEXT, "example": "inverse"}
        ],
        "requestBody": {"required": True, "content": {media_type: fields}},
        "responses": pipeline["responses"] | {"200": answer},
    }


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(target := node.get("$ref"), str):
            yield target
        node = [*node.values()]
    if isinstance(node, list):
        for item in node:
            yield from _references(item)


def _used(components: Schema, paths: Schema) -> Schema:
    """The components that the paths lead to."""
    found: set[tuple[str, str]] = set()
    pending = [*_references(paths)]
    while pending:
        kind, name = pending.pop().split("/")[-2:]
        if (kind, name) not in found:
            found.add((kind, name))
            pending += _references(components[kind][name])
    return {
        kind: {name: each for name, each in sorted(named.items()) if (kind, name) in found}
        for kind, named in components.items()
    } | {"securitySchemes": components["securitySchemes"]}


def with_paths(whole: Schema, paths: Schema, schemas: Schema) -> Schema:
    """A specification of these paths alone, in which `schemas` replace those of their names."""
    components = whole["components"] | {"schemas": whole["components"]["schemas"] | schemas}
    tags = {tag for path in paths.values() for each in path.values() for tag in each["tags"]}
    return whole | {
        "tags": [tag for tag in whole["tags"] if tag["name"] in tags],
        "paths": paths,
        "components": _used(components, paths),
    }


def core_of(whole: Schema) -> Schema:
    paths = {
        path: operations
        for path, operations in whole["paths"].items()
        if not path.startswith("/v1/ops/")
        and all({*each.get("tags", ())} & _TAGS for each in operations.values())
    }
    return with_paths(whole, paths | {OP_PATH: {"post": _op_operation(whole["paths"])}}, _SCHEMAS)
