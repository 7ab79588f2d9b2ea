"""The published specification: current, complete, and true of a real server."""

import functools
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from fastapi.openapi.models import OpenAPI
from jsonschema import Draft202012Validator

from tensorwire.api.openapi.document import specification_text
from tensorwire.api.openapi.paths import FORM_PATH
from tensorwire.api.routes.store import ENTRY_ROUTES, PROGRAM_ROUTES
from tensorwire.api.routes.work import WORK_ROUTES
from tensorwire.errors import CODES
from tensorwire.ops import OPS
from tests.server import Server
from tests.support import example_array, from_npy, npy_bytes

JSON, BINARY = "application/json", "application/octet-stream"
SPEC = json.loads(specification_text())
SCHEMAS = SPEC["components"]["schemas"]
PATHS = {path: each for path, each in SPEC["paths"].items() if not path.startswith("/v1/store")}
STORE_OPERATIONS = {
    (method.upper(), path): operation
    for path in SPEC["paths"].keys() - PATHS
    for method, operation in SPEC["paths"][path].items()
}
OPERATIONS = {path: next(iter(methods.values())) for path, methods in PATHS.items()}
GETS = [path for path, methods in PATHS.items() if "get" in methods]
FILE_POSTS = [path for path in OPERATIONS if path.endswith("/binary") and path != FORM_PATH]
INSPECT = "/v1/inspect"
JSON_POSTS = [path for path in OPERATIONS if path not in (*GETS, *FILE_POSTS, FORM_PATH, INSPECT)]


def resolve(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return SPEC["components"][kind][name]


def objects_in(node):
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from objects_in(item)


def validate(value, schema):
    Draft202012Validator(schema | {"components": SPEC["components"]}).validate(value)


def check_reply(path, reply, status):
    assert reply.status_code == status, reply.text
    operation = OPERATIONS.get(path) or STORE_OPERATIONS[reply.request.method, path]
    declared = resolve(operation["responses"][str(status)])
    assert [name for name in declared.get("headers", {}) if name not in reply.headers] == []
    if "content" not in declared:
        assert not reply.content
        return
    media_type = reply.headers["content-type"].partition(";")[0]
    schema = declared["content"][media_type]["schema"]
    if media_type.endswith("json"):
        validate(reply.json(), schema)
    if status >= 400:
        assert f"`{reply.json()['code']}`" in declared["description"]


def json_example(path):
    return OPERATIONS[path]["requestBody"]["content"][JSON]["example"]


def test_the_committed_file_is_current():
    committed = (Path(__file__).parents[2] / "openapi/openapi.json").read_text()
    is_current = committed == specification_text()  # pytest would take minutes over a diff.
    assert is_current, "openapi/openapi.json is stale; run `make generate`."


def test_the_server_publishes_it(server):
    assert server.http.get("/openapi.json").json() == SPEC


def test_it_is_well_formed():
    assert SPEC["openapi"].startswith("3.1.")
    OpenAPI.model_validate(SPEC)
    inline = [node["schema"] for node in objects_in(SPEC["paths"]) if "schema" in node]
    for schema in [*SCHEMAS.values(), *inline]:
        Draft202012Validator.check_schema(schema)
    references = {node["$ref"] for node in objects_in(SPEC) if "$ref" in node}
    assert references == {
        f"#/components/{kind}/{name}"
        for kind in ("schemas", "responses", "headers")
        for name in SPEC["components"][kind]
    }


def test_every_v1_route_is_an_operation_with_its_own_name():
    routes = [path for path in WORK_ROUTES if path.startswith("/v1/")]
    assert {*JSON_POSTS, *FILE_POSTS, INSPECT} == {
        path.format(op=op) for path in routes for op in OPS
    }
    assert [OPERATIONS[f"/v1/ops/{name}"]["operationId"] for name in OPS] == list(OPS)
    assert len({operation["operationId"] for operation in OPERATIONS.values()}) == len(OPERATIONS)


def test_every_operation_has_a_summary_and_its_errors():
    for path, operation in OPERATIONS.items():
        assert re.fullmatch(r"[A-Z].{5,100}\.", operation["summary"]), path
        errors = {int(k): resolve(v) for k, v in operation["responses"].items() if k != "200"}
        assert errors.keys() >= ({500} if path in GETS else {400, 401, 413, 422, 500, 503}), path
        listed = set()
        for status, error in errors.items():
            codes = re.findall(r"^`(\w+)`:", error["description"], re.MULTILINE)
            assert {CODES[code].status for code in codes} == {status}, path
            assert resolve(error["content"]["application/problem+json"]["schema"]) == resolve(
                {"$ref": "#/components/schemas/Problem"}
            )
            listed.update(codes)
        if op := OPS.get(operation["operationId"].removesuffix("_binary")):
            assert listed >= set(op.errors), path


def test_it_avoids_what_generated_clients_get_wrong():
    for name, schema in SCHEMAS.items():
        for field, property_ in schema.get("properties", {}).items():
            assert "default" not in property_, (name, field)
            if property_.get("type") == "array" and name.endswith(("Request", "Step")):
                # Some generators send [] for an optional list that is not nullable.
                assert field in schema["required"], (name, field)
    for node in objects_in(SPEC):
        if node.get("type") == "integer":
            assert node["format"] == "int64"
        if node.get("in") == "query":
            assert node["schema"]["type"] != "array"


@pytest.mark.parametrize("path", GETS)
def test_get(server, path):
    check_reply(path, server.http.get(path), 200)


@pytest.mark.parametrize("path", JSON_POSTS)
def test_json_example(server, path):
    example = json_example(path)
    validate(example, OPERATIONS[path]["requestBody"]["content"][JSON]["schema"])
    check_reply(path, server.http.post(path, json=example), 200)
    check_reply(path, server.http.post(path, json=example | {"unknown": 1}), 422)
    check_reply(path, server.http.post(path, content=b"{"), 400)


@pytest.mark.parametrize("path", FILE_POSTS)
def test_file_example_gives_the_json_examples_answer(server, path, tmp_path, monkeypatch):
    operation = OPERATIONS[path]
    query = {}
    for parameter in operation.get("parameters", []):
        if parameter["required"] or "example" in parameter:
            validate(parameter["example"], parameter["schema"])
            query[parameter["name"]] = parameter["example"]
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*)```", operation["description"], re.DOTALL)[1], {})
    (file,) = tmp_path.iterdir()
    assert list(operation["requestBody"]["content"]) == [BINARY]

    reply = server.http.post(path, params=query, content=file.read_bytes())
    check_reply(path, reply, 200)
    if reply.content.startswith(b"\x93NUMPY"):
        got = {"result": np.load(io.BytesIO(reply.content))}
    else:
        got = safetensors.numpy.load(reply.content)
    twin = path.removesuffix("/binary")
    answer = server.http.post(twin, json=json_example(twin)).json()
    expected = answer.get("outputs", answer)
    assert got.keys() == expected.keys()
    for name, tensor in expected.items():
        np.testing.assert_array_equal(got[name], example_array(tensor), strict=True)
    check_reply(path, server.http.post(path, params=query, content=b"not a tensor file"), 415)


def test_the_inspect_operation(server):
    check_reply(INSPECT, server.http.post(INSPECT + "?data=true", content=b"a,b\n1,NA\n"), 200)
    check_reply(INSPECT, server.http.post(INSPECT, content=b"1,200\n"), 422)


def test_the_form_operation(server):
    (recipe,) = OPERATIONS[FORM_PATH]["parameters"]
    texts = [{"program": "-a"}, {"steps": '[{"id": "n", "op": "negative", "x": "a"}]'}]
    for name, text in zip(recipe["schema"]["enum"], texts, strict=True):
        files = {"inputs": ("a.npy", npy_bytes(np.array([2])))}
        reply = server.http.post(FORM_PATH.format(recipe=name), data=text, files=files)
        check_reply(FORM_PATH, reply, 200)
        assert from_npy(reply.content).tolist() == [-2]


def test_the_stores_operations_are_its_routes_and_their_examples_work(server):
    routes = {(method, path) for path, methods in ENTRY_ROUTES.items() for method in methods}
    assert STORE_OPERATIONS.keys() == routes | {("POST", path) for path in PROGRAM_ROUTES}
    vectors, q = np.eye(2, dtype="f4"), np.ones(2, "f4")
    table = {"ids": np.arange(2), "vectors": vectors}
    files = {
        "put_entry_binary": safetensors.numpy.save(table, {"program": "q"}),
        "change_rows_binary": safetensors.numpy.save(table),
        "evaluate_entry_binary": safetensors.numpy.save({"q": q}),
        "update_entry_binary": safetensors.numpy.save({"q": q}, {"program": "vectors += q"}),
    }
    in_order = sorted(
        STORE_OPERATIONS, key=lambda each: ("PUT POST GET DELETE".find(each[0]), each)
    )
    for method, path in in_order:
        operation, url = STORE_OPERATIONS[method, path], path.format(name="specified")
        body = operation.get("requestBody", {}).get("content", {}).get(JSON)
        if body:
            validate(body["example"], body["schema"])
        content = json.dumps(body["example"]) if body else files.get(operation["operationId"])
        send = functools.partial(server.http.request, method, content=content)
        if url != path:
            check_reply(path, send(url, headers={"if-match": '"old"'}), 412)
            check_reply(path, send(path.format(name="No")), 422)
        if url != path and method == "GET":
            check_reply(path, send(url, headers={"if-none-match": "*"}), 304)
        check_reply(path, send(url, headers={"host": "rebound.example"}), 403)
        check_reply(path, send(url), 204 if method == "DELETE" else 200)


def test_every_refusal_in_the_cases_is_declared():
    lines = (Path(__file__).parents[1] / "cases.jsonl").read_text().splitlines()
    refusals = [case for case in map(json.loads, lines) if "code" in case and case["op"] in OPS]
    assert refusals
    for case in refusals:
        declared = resolve(OPERATIONS[f"/v1/ops/{case['op']}"]["responses"][str(case["status"])])
        assert f"`{case['code']}`" in declared["description"], case["name"]


def test_a_key_is_needed_exactly_where_the_bearer_scheme_applies():
    scheme = SPEC["components"]["securitySchemes"]["bearer"]
    assert (scheme["type"], scheme["scheme"]) == ("http", "bearer")
    with Server(api_keys="secret") as server:
        for path, operation in OPERATIONS.items():
            guarded = {"bearer": []} in operation.get("security", SPEC["security"])
            reply = server.http.request("GET" if path in GETS else "POST", path)
            check_reply(path, reply, 401 if guarded else 200)
        for method, path in STORE_OPERATIONS:
            check_reply(path, server.http.request(method, path.format(name="docs")), 401)


def test_ops_with_the_same_fields_share_a_model_and_the_first_ones_keep_theirs():
    def request_model(op):
        return OPERATIONS[f"/v1/ops/{op}"]["requestBody"]["content"][JSON]["schema"]["$ref"]

    assert request_model("exp") == request_model("sqrt") != request_model("det")
    assert request_model("segment_sum").endswith("/SegmentSumRequest")
    for op, reference in SCHEMAS["Step"]["discriminator"]["mapping"].items():
        assert op in resolve({"$ref": reference})["properties"]["op"]["enum"]
