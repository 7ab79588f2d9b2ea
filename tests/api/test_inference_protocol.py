"""The Open Inference Protocol, through NVIDIA's own client."""

import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tensorwire.core.dtypes import BFLOAT16, REALS
from tensorwire.ops import OPS
from tests.support import assert_same_bits, random_values


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def tensor(name, array, binary=True):
    datatype = np_to_triton_dtype(array.dtype)
    return triton.InferInput(name, array.shape, datatype).set_data_from_numpy(array, binary)


def test_health_and_metadata(server, client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("inverse", "1")
    assert not client.is_model_ready("inverse", "2")
    assert not client.is_model_ready("invert")
    metadata = client.get_server_metadata()
    assert metadata.keys() == {"name", "version", "extensions"}
    assert {"binary_tensor_data", "parameters"} <= set(metadata["extensions"])
    stored = {entry["name"] for entry in server.http.get("/v1/store").json()["entries"]}
    index = [each for each in client.get_model_repository_index() if each["name"] not in stored]
    assert [(m["name"], m["version"], m["state"]) for m in index] == [
        (n, "1", "READY") for n in (*OPS, "pipeline", "evaluate")
    ]
    assert [i["name"] for i in client.get_model_metadata("transpose")["inputs"]] == ["x", "perm"]
    assert client.get_model_metadata("inverse")["inputs"][0]["shape"] == [-1, -1]
    assert client.get_model_metadata("argmax")["outputs"][0]["datatype"] == "INT64"


def from_config(tensors):
    return [
        {"name": t["name"], "datatype": t["data_type"].removeprefix("TYPE_"), "shape": t["dims"]}
        for t in tensors
    ]


def agrees(described, shape):
    return len(described) == len(shape) and all(
        length in (-1, actual) for length, actual in zip(described, shape, strict=True)
    )


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("route", ["metadata", "config"])
def test_a_request_built_from_a_models_description_works(server, op, route):
    """Names, datatypes, ranks and parameters are the description's; only the values are ours."""
    example = OPS[op].example
    if route == "metadata":
        model = server.http.get(f"/v2/models/{op}").json()
        inputs, outputs, parameters = model["inputs"], model["outputs"], model["parameters"]
    else:
        model = server.http.get(f"/v2/models/{op}/versions/1/config").json()
        inputs = from_config(t for t in model["input"] if t["name"] in example or not t["optional"])
        outputs = from_config(model["output"])
        parameters = {name: value["string_value"] for name, value in model["parameters"].items()}
    for described in inputs:
        field, _, number = described["name"].partition(".")
        given = example[field][int(number)] if number else example[field]
        given = given if isinstance(given, dict) else {"shape": [len(given)], "data": given}
        if "complex" in given.get("dtype", ""):
            given = given | {"shape": [*given["shape"], 2]}
        assert agrees(described["shape"], given["shape"])
        described.update(shape=given["shape"], data=given["data"])
    request = {"inputs": inputs, "parameters": parameters}
    reply = server.http.post(f"/v2/models/{op}/infer", json=request)
    assert reply.status_code == 200, reply.text
    for described, got in zip(outputs, reply.json()["outputs"], strict=True):
        assert (described["name"], described["datatype"]) == (got["name"], got["datatype"])
        assert agrees(described["shape"], got["shape"])


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False])
def test_every_dtype_in_either_direction(client, dtype, binary_in, binary_out):
    x = random_values(np.random.default_rng(10), (3, 5), dtype)
    # The client itself refuses BF16 in JSON.
    binary_in, binary_out = (wanted or dtype == BFLOAT16 for wanted in (binary_in, binary_out))
    inputs = [tensor("perm", np.array([1, 0], "i1")), tensor("x", x, binary_in)]
    outputs = [triton.InferRequestedOutput("result", binary_data=binary_out)]
    assert_same_bits(client.infer("transpose", inputs, outputs=outputs).as_numpy("result"), x.T)


def test_bf16_in_json(server):
    request = {
        "id": "7",
        "inputs": [{"name": "x", "datatype": "BF16", "shape": [1, 2], "data": [[0.3, "NaN"]]}],
    }
    assert server.http.post("/v2/models/transpose/versions/1/infer", json=request).json() == {
        "model_name": "transpose",
        "model_version": "1",
        "id": "7",
        "outputs": [
            {"name": "result", "datatype": "BF16", "shape": [2, 1], "data": [0.30078125, "NaN"]}
        ],
    }


@pytest.mark.parametrize("coding", [None, "gzip", "deflate"])
@pytest.mark.parametrize("side", [2, 700])
@pytest.mark.parametrize("binary", [True, False])
def test_compression_and_reserved_parameters(client, coding, side, binary):
    x = random_values(np.random.default_rng(11), (side, side), "f4")
    reply = client.infer(
        "transpose",
        [tensor("x", x)],
        outputs=None if binary else [triton.InferRequestedOutput("result", binary_data=False)],
        request_id="first",
        priority=1,
        timeout=10**7,
        sequence_id=3,
        request_compression_algorithm=coding,
        response_compression_algorithm=coding,
    )
    assert_same_bits(reply.as_numpy("result"), x.T)
    assert reply.get_response()["id"] == "first"


def mlservers_request(data):
    """As its NumpyRequestCodec encodes a matrix, and its models dump that."""
    hints = {"content_type": "np", "headers": None}
    tensor = {"name": "input-1", "shape": [1, 2], "datatype": "FP64", "parameters": hints}
    return {"id": None, "parameters": hints, "inputs": [tensor | {"data": data}], "outputs": None}


@pytest.mark.parametrize("op", ["transpose", "stack"])
def test_mlservers_request(server, op):
    reply = server.http.post(f"/v2/models/{op}/infer", json=mlservers_request([1, 2]))
    assert reply.json()["outputs"][0]["data"] == [1, 2]


def test_a_lone_input_of_any_name_beside_a_parameter(client):
    x = np.arange(6.0).reshape(1, 2, 3)
    reply = client.infer("transpose", [tensor("perm", np.int64([0, 2, 1])), tensor("images", x)])
    assert_same_bits(reply.as_numpy("result"), x.mT)
    with pytest.raises(InferenceServerException, match="'images' is not a field"):
        client.infer("matmul", [tensor("images", x)])


def test_a_shape_may_be_written_as_protobuf_or_lua_does(server):
    request = mlservers_request([1, 2])
    request["inputs"][0]["shape"] = ["1", 2.0]
    reply = server.http.post("/v2/models/transpose/infer", json=request)
    assert reply.json()["outputs"][0]["shape"] == [2, 1]


def test_null_in_data_points_to_binary_data(server):
    reply = server.http.post("/v2/models/sum/infer", json=mlservers_request([1, None]))
    assert reply.json()["error"].startswith("INVALID_TENSOR: x[0, 1] is null")
    assert "binary data" in reply.json()["error"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"shape": None}, "inputs[0].shape should be a valid list, not null"),
        ({"shape": [1, 2.5]}, "inputs[0].shape[1] should be a valid integer, not 2.5"),
        ({"shape": [1] * 99}, "inputs[0].shape should hold at most 32 numbers"),
        ({"shape": [1] * 33}, "over the limit of 32 axes"),
        ({"dtype": "FP64"}, "'dtype' is not a field here"),
        ({"parameters": {"shared_memory_region": "a"}}, "'shared_memory_region' is not a field"),
    ],
)
def test_a_bad_envelope(server, change, said):
    request = mlservers_request([1, 2])
    request["inputs"][0] |= change
    reply = server.http.post("/v2/models/sum/infer", json=request)
    assert (reply.status_code, said in reply.json()["error"]) == (400, True), reply.text


def test_empty_and_scalar(client):
    for x in (np.zeros((0, 3), "f4"), np.array(2, "i2")):
        assert_same_bits(client.infer("transpose", [tensor("x", x)]).as_numpy("result"), x.T)


def test_a_pipeline_with_outputs_of_both_kinds(client):
    a = np.array([[1.0, 0], [1, 1], [1, 2]])
    steps = [
        {"id": "at", "op": "transpose", "x": "a"},
        {"id": "gram", "op": "matmul", "a": "at", "b": "a"},
    ]
    outputs = [
        triton.InferRequestedOutput("at", binary_data=False),
        triton.InferRequestedOutput("gram"),
    ]
    reply = client.infer(
        "pipeline", [tensor("a", a)], outputs=outputs, parameters={"steps": json.dumps(steps)}
    )
    assert_same_bits(reply.as_numpy("at"), a.T)
    assert_same_bits(reply.as_numpy("gram"), a.T @ a)
    last = client.infer("pipeline", [tensor("a", a)], parameters={"steps": json.dumps(steps)})
    assert_same_bits(last.as_numpy("gram"), a.T @ a)


@pytest.mark.parametrize(
    ("model", "options", "status", "code"),
    [
        ("inverse", {}, "400", "SINGULAR_MATRIX"),
        ("inverse", {"response_compression_algorithm": "gzip"}, "400", "SINGULAR_MATRIX"),
        ("inverse", {"parameters": {"on_singlar": "nan"}}, "400", "INVALID_REQUEST"),
        ("inverse", {"outputs": [triton.InferRequestedOutput("y")]}, "400", "INVALID_REQUEST"),
        (
            "inverse",
            {"outputs": [triton.InferRequestedOutput("result", class_count=1)]},
            "400",
            "INVALID_REQUEST",
        ),
        ("inverse", {"model_version": "2"}, "404", "NOT_FOUND"),
        ("invert", {}, "404", "UNKNOWN_OP"),
        ("pipeline", {}, "400", "INVALID_REQUEST"),
    ],
)
def test_errors(client, model, options, status, code):
    with pytest.raises(InferenceServerException) as caught:
        client.infer(model, [tensor("x", np.zeros((2, 2)))], **options)
    assert (caught.value.status(), caught.value.message().partition(": ")[0]) == (status, code)


@pytest.mark.parametrize("length", ["abc", "-1", "999"])
def test_a_bad_header_length(server, length):
    headers = {"inference-header-content-length": length}
    reply = server.http.post("/v2/models/inverse/infer", content="{}", headers=headers)
    assert (reply.status_code, reply.json().keys(), reply.json()["code"]) == (
        400,
        {"error", "code"},
        "MALFORMED_BODY",
    )
