"""Every kind of value, in every field, on every way in: no refusal speaks Python."""

import json
import re

import numpy as np
import pytest

from tensorwire.client import Client
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import safetensors
from tensorwire.ops import OPS
from tensorwire.request.validation import parameter_kinds

PYTHON = re.compile(
    r"<[\w.]+[ >]|0x[0-9a-f]{6}|\b(None|NoneType|True|False|nan|inf|Span|NumberList|Text)\b(?!')"
    r"|\bnp\.|\b(array|dtype)\(|[{\[]'|\bb'|\(\d*,\)|valid dictionary|instance of|\w+Source\b"
)
JSON_VALUES = [
    None,
    True,
    -3,
    1.5,
    10**30,
    float("nan"),
    "word",
    "long " * 30,
    [],
    [None],
    [True, 0.5],
    ["word"],
    [[1], [2, 3]],
    [[1, 2], [3, 4]],
    [{"key": [False]}],
    {},
    {"key": [None], "other": 2.5},
    {"data": [True]},
]
PYTHON_VALUES = [np.float32(1.5), np.bool_(True), np.str_("word"), np.eye(2), [np.eye(1)], 1j]
PYTHON_VALUES += [(None,), b"bytes", {1}, object(), [object()], np.float32, -(10**400)]

X = {"dtype": "float32", "shape": [2], "data": [1, 2]}
STEPS = [{"id": "s", "op": "sum", "x": "a", "axes": [0], "keepdims": True}]
PIPELINE = {"inputs": {"a": X}, "steps": STEPS, "outputs": ["s"], "encoding": "flat"}
HINTS = {"content_type": "np", "headers": {}}
INFERENCE = {
    "id": "1",
    "model_name": "sum",
    "parameters": {"keepdims": True, "binary_data_output": False, "complex_inputs": "", **HINTS},
    "inputs": [
        {
            "name": "x",
            "datatype": "FP32",
            "shape": [2],
            "data": [1, 2],
            "parameters": {"binary_data_size": None, "complex": False, **HINTS},
        }
    ],
    "outputs": [{"name": "result", "parameters": {"binary_data": False}}],
}


def one_op_for_each_kind_of_field():
    fields = {}
    for op in OPS.values():
        for name, kind in parameter_kinds(op.model()).items():
            fields.setdefault((kind, str(op.parameters[name].annotation)), (op, name))
        for input_ in op.inputs:
            fields.setdefault((input_.variadic, input_.own_dtype), (op, input_.name))
    return list(fields.values())


every_field = pytest.mark.parametrize(
    ("op", "field"), one_op_for_each_kind_of_field(), ids=lambda x: getattr(x, "name", x)
)


def altered(template, values=JSON_VALUES):
    """The template with each of its parts, itself included, replaced by each value in turn."""
    yield from values
    if isinstance(template, dict):
        for name, part in template.items():
            yield from (template | {name: other} for other in altered(part, values))
    elif isinstance(template, list) and template:
        yield from ([other, *template[1:]] for other in altered(template[0], values))


def check_replies(server, path, bodies):
    refusals = set()
    for body in bodies:
        content = body if isinstance(body, bytes) else json.dumps(body)
        reply = server.http.post(path, content=content)
        assert reply.status_code < 500, content
        if reply.status_code != 200:
            refusals.add(reply.json().get("detail") or reply.json()["error"])
    assert refusals
    assert sorted(filter(PYTHON.search, refusals)) == []


@every_field
def test_an_ops_fields(server, op, field):
    bodies = [op.example | {field: value} for value in JSON_VALUES]
    check_replies(server, f"/v1/ops/{op.name}", bodies)
    steps = ({"id": "s", "op": op.name, **body} for body in bodies)
    check_replies(server, "/v1/pipeline", ({"inputs": {}, "steps": [step]} for step in steps))


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("/v1/ops/sum", {"x": {"dtype": "uint8", "shape": [1], "base64": "AQ=="}, "axes": X}),
        ("/v1/pipeline", PIPELINE),
        ("/v1/plan", PIPELINE | {"inputs": {"a": {"dtype": "int8", "shape": [2]}}}),
        ("/v2/models/sum/infer", INFERENCE),
    ],
    ids=["op", "pipeline", "plan", "inference"],
)
def test_envelopes(server, path, template):
    check_replies(server, path, altered(template))


def test_steps_as_text(server):
    recipes = list(altered(STEPS))
    files = (
        safetensors.write({"a": np.ones(2)}, {"pipeline": json.dumps({"steps": steps})})
        for steps in recipes
    )
    check_replies(server, "/v1/pipeline/binary", map(b"".join, files))
    inputs = [INFERENCE["inputs"][0] | {"name": "a"}]
    requests = ({"inputs": inputs, "parameters": {"steps": json.dumps(s)}} for s in recipes)
    check_replies(server, "/v2/models/pipeline/infer", requests)


def test_a_safetensors_header(server):
    entry = {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}
    headers = map(json.dumps, altered({"x": entry, "__metadata__": {"complex128": ""}}))
    files = (len(text).to_bytes(8, "little") + text.encode() + b"\1" for text in headers)
    check_replies(server, "/v1/ops/sum/binary", files)


def check_calls(call, arguments):
    refusals = set()
    for argument in arguments:
        try:
            call(argument)
        except TensorwireError as error:
            refusals.add(error.detail)
    assert refusals
    assert sorted(filter(PYTHON.search, refusals)) == []


@pytest.fixture(scope="module", params=["engine", "client"])
def service(request, engine, server):
    with Client(server.url) as client:
        yield engine if request.param == "engine" else client


@every_field
def test_pythons_keywords(service, op, field):
    """The client sends text in the query, and the rest as tensors."""

    def array(value):
        if isinstance(value, dict):
            return np.array(value["data"], value["dtype"]).reshape(value["shape"])
        return list(map(array, value)) if isinstance(value, list) else value

    fields = {name: array(value) for name, value in op.example.items()}
    check_calls(
        lambda value: service.run(op.name, **fields | {field: value}), JSON_VALUES + PYTHON_VALUES
    )


def test_pythons_pipelines(service):
    template = {"inputs": {"a": [1, 2]}, "steps": STEPS, "outputs": ["s"]}
    requests = [r for r in altered(template, JSON_VALUES + PYTHON_VALUES) if type(r) is dict]
    check_calls(
        lambda r: service.pipeline(**r), (r for r in requests if r.keys() == template.keys())
    )


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ([None, True, "a\n", (1.5, float("-inf"))], '[null, true, "a\\n", [1.5, -Infinity]]'),
        (np.float32(1), "1.0"),
        (np.str_("a"), "'a'"),
        ({"a": 1}, "an object"),
        (range(10**12), "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 1..."),
    ],
    ids=range(5),
)
def test_quote(value, shown):
    assert quote(value) == shown
