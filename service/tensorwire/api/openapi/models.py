"""The schemas of requests and replies, which generated clients turn into their models.

A model for each op would make those clients slow to generate and compile, so ops with the same
fields share one request model and one step model.
"""

import collections
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pydantic.json_schema import models_json_schema

from tensorwire.api.schemas import (
    InspectReply,
    OpReply,
    PipelineReply,
    PlanReply,
    Problem,
    TensorSpec,
)
from tensorwire.ir.references import LOAD, LoadFields
from tensorwire.ops import OPS, Op
from tensorwire.request.pipeline import PipelineFields, StepFields
from tensorwire.request.program_fields import ProgramFields

Schema: TypeAlias = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
# Clients in use know these ops' models by name.
_WITH_THEIR_OWN_MODELS = {
    "add", "argmax", "cast", "cholesky", "clip", "concat", "det", "divide", "expand", "gather",
    "inverse", "matmul", "max", "mean", "min", "multiply", "norm", "normalize", "pad", "reshape",
    "round", "segment_max", "segment_mean", "segment_min", "segment_sum", "slice", "softmax",
    "solve", "stack", "subtract", "sum", "tile", "transpose",
}  # fmt: skip
_INPUT_WORDS = {("x",): "OneTensor", ("a", "b"): "TwoTensor"}
_ENCODING = {
    "type": "string",
    "enum": ["flat", "nested", "base64"],
    "description": "The reply's form. Left out: `base64` if any input was, else `flat`.",
}


def reference(model: str) -> Schema:
    return {"$ref": _REFERENCE.format(model=model)}


def _without(schema: Schema, *keys: str) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}


def plain(schema: Schema) -> Schema:
    """Without its title, and with its default in words: generators would always send it."""
    words = _without(schema, "title", "default")
    if (default := schema.get("default")) is not None:
        text = f"{schema.get('description', '')} Default: `{json.dumps(default)}`."
        words["description"] = text.lstrip()
    return words


@functools.cache
def parameters_of(op: type[Op]) -> tuple[Schema, list[str]]:
    """Each parameter's schema, and the names of those that are required."""
    schema = op.model().model_json_schema()
    properties = {name: plain(field) for name, field in schema.get("properties", {}).items()}
    return properties, schema.get("required", [])


def _required_fields(op: type[Op]) -> list[str]:
    return [input_.name for input_ in op.inputs if not input_.optional] + parameters_of(op)[1]


def _camel_case(*words: str) -> str:
    return "".join(word.title().replace("_", "") for word in words)


def _shared_name(op: type[Op]) -> str:
    """Such as `OneTensorAxesKeepdims`: it stays the same as more ops join it."""
    inputs = tuple(input_.name for input_ in op.inputs)
    return (_INPUT_WORDS.get(inputs) or _camel_case(*inputs)) + _camel_case(*op.parameters)


def group_by_fields(ops: Mapping[str, type[Op]]) -> dict[str, list[type[Op]]]:
    """The ops behind each model's name."""
    alike = collections.defaultdict(list)
    for name, op in ops.items():
        parameters, required = parameters_of(op)[0], _required_fields(op)
        types = {key: _without(schema, "description") for key, schema in parameters.items()}
        fields = json.dumps(
            [[input_.name for input_ in op.inputs], types, required], sort_keys=True
        )
        alike[name if name in _WITH_THEIR_OWN_MODELS else fields].append(op)
    groups: dict[str, list[type[Op]]] = {}
    taken = {_camel_case(name) for name in ops}
    for group in sorted(alike.values(), key=len, reverse=True):
        shared = _shared_name(group[0])
        is_free = len(group) > 1 and shared not in taken and shared not in groups
        groups[shared if is_free else _camel_case(group[0].name)] = group
    return dict(sorted(groups.items(), key=lambda item: item[1][0].name))


@functools.cache
def model_names() -> dict[str, str]:
    """By op: what comes before `Request` and `Step` in its models' names."""
    return {op.name: name for name, group in group_by_fields(OPS).items() for op in group}


def _fields(op: type[Op], tensor: Schema) -> Schema:
    inputs = {
        input_.name: ({"type": "array", "items": tensor} if input_.variadic else tensor)
        | {"description": input_.description}
        for input_ in op.inputs
    }
    return inputs | parameters_of(op)[0]


def _ops_schema(ops: Sequence[type[Op]], tensor: Schema, before: Schema, after: Schema) -> Schema:
    first, *others = ops
    fields = _fields(first, tensor)
    for other in others:
        for name, schema in _fields(other, tensor).items():
            if schema != fields[name]:
                fields[name] = schema | {"description": "`GET /v1/ops` describes it for each op."}
    listed = ", ".join(f"`{op.name}`" for op in ops)
    return {
        "type": "object",
        "description": f"The fields of {listed}." if others else first.summary(),
        "properties": before | fields | after,
        "required": [*before, *_required_fields(first)],
        "additionalProperties": False,
    }


def _pipeline_schema(tensor: str, more: Schema) -> Schema:
    """The envelope, with the parts that it leaves to the decoder and the ops filled in."""
    schema = _without(PipelineFields.model_json_schema(), "$defs", "title")
    properties = schema["properties"]
    properties["inputs"]["additionalProperties"] = reference(tensor)
    properties["steps"]["items"] = reference("Step")
    # Generators give an optional map another type, which would break clients in use.
    return schema | {"properties": properties | more, "required": ["inputs", *schema["required"]]}


def _program_schema(more: Schema) -> Schema:
    schema = _without(ProgramFields.model_json_schema(), "title")
    schema["properties"]["inputs"]["additionalProperties"] = reference("Tensor")
    return schema | {"properties": schema["properties"] | more}


def _plan_schema() -> Schema:
    schema = _pipeline_schema(
        "TensorSpec",
        {
            "program": _program_schema({})["properties"]["program"],
            "seed": _program_schema({})["properties"]["seed"],
            "entry": {"type": "string", "description": "An entry whose program or tensors to use."},
            "explain": {"type": "boolean", "description": "Whether to add an `explanation`."},
        },
    )
    # Some generators send [] for an optional list that is not nullable.
    steps = schema["properties"]["steps"]
    schema["properties"]["steps"] = {"anyOf": [steps, {"type": "null"}]}
    return schema | {"description": "A program, or else steps, to plan.", "required": ["inputs"]}


def _load_step_schema(step: Schema) -> Schema:
    schema = _without(LoadFields.model_json_schema(), "title")
    properties = step | {"op": step["op"] | {"enum": [LOAD]}} | schema["properties"]
    return schema | {
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def component_schemas() -> Schema:
    replies = (InspectReply, OpReply, PipelineReply, PlanReply, Problem, TensorSpec)
    _, found = models_json_schema([(m, "validation") for m in replies], ref_template=_REFERENCE)
    components: Schema = found["$defs"]
    encoding, step = {"encoding": reference("Encoding")}, StepFields.model_json_schema()
    groups = group_by_fields(OPS)
    for name, ops in groups.items():
        which = {"op": step["properties"]["op"] | {"enum": [op.name for op in ops]}}
        step_fields = step["properties"] | which
        components[f"{name}Request"] = _ops_schema(ops, reference("Tensor"), {}, encoding)
        components[f"{name}Step"] = _ops_schema(ops, {"type": "string"}, step_fields, {})
    mapping = {op: reference(f"{model_names()[op]}Step")["$ref"] for op in OPS}
    mapping[LOAD] = reference("LoadStep")["$ref"]
    return components | {
        "Encoding": _ENCODING,
        "LoadStep": _load_step_schema(step["properties"]),
        "Step": {
            "description": step["description"],
            "oneOf": [reference(f"{name}Step") for name in (*groups, "Load")],
            "discriminator": {"propertyName": "op", "mapping": mapping},
        },
        "PipelineRequest": _pipeline_schema("Tensor", encoding),
        "EvaluateRequest": _program_schema(encoding),
        "PlanRequest": _plan_schema(),
    }
