"""What every declared op must do, on every way in. A new op is covered by its example."""

import base64
import gzip
import json

import numpy as np
import pytest
import safetensors.numpy
import tritonclient.http as triton
from tritonclient.utils import np_to_triton_dtype

from tensorwire.client import Client
from tensorwire.core.dtypes import ALL_DTYPES, DTYPE_NAMES
from tensorwire.errors import CODES
from tensorwire.ops import OPS
from tests.support import assert_problem, assert_same_bits, from_npy, npy_bytes

every_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)


def to_array(tensor):
    return np.array(tensor["data"], tensor["dtype"]).reshape(tensor["shape"])


def parts(op):
    """An example's tensors under their flat names, its fields for Python, and its parameters."""
    parameters, named, fields = dict(op.example), {}, {}
    for input_ in op.inputs:
        given = parameters.pop(input_.name)
        if input_.variadic:
            fields[input_.name] = [to_array(tensor) for tensor in given]
            named |= {f"{input_.name}.{i}": array for i, array in enumerate(fields[input_.name])}
        else:
            named[input_.name] = fields[input_.name] = to_array(given)
    return named, fields | parameters, parameters


def test_the_list_has_every_op(server):
    listed = server.http.get("/v1/ops").json()["ops"]
    assert [op["name"] for op in listed] == list(OPS)
    assert len(listed) == 33
    for op in listed:
        assert op.keys() == {"name", "summary", "inputs", "parameters", "dtypes", "example"}
        assert op["summary"].endswith(".")
        assert set(OPS[op["name"]].errors) <= set(CODES)


@every_op
def test_every_way_in_gives_the_same_bits(server, engine, op):
    named, fields, parameters = parts(op)
    expected, path = engine.run(op.name, **fields), f"/v1/ops/{op.name}"

    assert_same_bits(to_array(server.http.post(path, json=op.example).json()["result"]), expected)
    packed = gzip.compress(json.dumps(op.example | {"encoding": "base64"}).encode())
    reply = server.http.post(path, content=packed, headers={"content-encoding": "gzip"})
    assert base64.b64decode(reply.json()["result"]["base64"]) == expected.tobytes()

    query = {k: ",".join(map(str, v)) if isinstance(v, list) else v for k, v in parameters.items()}
    reply = server.http.post(path + "/binary", params=query, content=safetensors.numpy.save(named))
    assert_same_bits(safetensors.numpy.load(reply.content)["result"], expected)
    if len(named) == 1:
        reply = server.http.post(path + "/binary", params=query, content=npy_bytes(*named.values()))
        assert_same_bits(from_npy(reply.content), expected)

    names = {i.name: list(named) if i.variadic else i.name for i in op.inputs}
    steps = [{"id": "out", "op": op.name, **names, **parameters}]
    with Client(server.url) as client:
        assert_same_bits(client.run(op.name, **fields), expected)
        assert_same_bits(client.pipeline(named, steps)["out"], expected)
    specs = {name: {"dtype": a.dtype.name, "shape": a.shape} for name, a in named.items()}
    if op.name.startswith("segment_"):
        steps[0]["num_segments"] = len(expected)
    planned = server.http.post("/v1/plan", json={"inputs": specs, "steps": steps}).json()
    assert planned["tensors"]["out"] == {
        "dtype": expected.dtype.name,
        "shape": list(expected.shape),
    }


@every_op
@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client(server, engine, op, binary):
    named, fields, parameters = parts(op)
    named |= {name: np.array(v) for name, v in parameters.items() if isinstance(v, list)}
    inputs = [
        triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, binary
        )
        for name, array in named.items()
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        reply = client.infer(
            op.name,
            inputs,
            outputs=[triton.InferRequestedOutput("result", binary_data=binary)],
            parameters={name: value for name, value in parameters.items() if name not in named},
        )
    assert_same_bits(reply.as_numpy("result"), engine.run(op.name, **fields))


@every_op
def test_missing_and_unknown_fields(server, op):
    path, first = f"/v1/ops/{op.name}", op.inputs[0].name
    problem = assert_problem(
        server.http.post(path, json=op.example | {first: None}), 422, "INVALID_REQUEST"
    )
    assert problem["pointer"] == f"/{first}"
    assert_problem(
        server.http.post(path, json=op.example | {"bogus": [[1]]}), 422, "INVALID_REQUEST", "bogus"
    )
    nulls = {name: None for name in (*op.model_fields, "encoding") if name not in op.example}
    assert (
        server.http.post(path, json=op.example | nulls).text
        == server.http.post(path, json=op.example).text
    )


@every_op
def test_the_listed_dtypes_are_the_ones_taken(server, op):
    for dtype in ALL_DTYPES:
        body = json.loads(json.dumps(op.example))
        for input_ in op.inputs:
            for tensor in body[input_.name] if input_.variadic else [body[input_.name]]:
                if not input_.indices:
                    # Ones and zeros that are a regular, positive definite matrix when there are 4.
                    tensor |= {
                        "dtype": DTYPE_NAMES[dtype],
                        "data": [1, 0, 0, 1, 0, 0][: len(tensor["data"])],
                    }
        if op.name == "subtract":
            body["b"]["data"] = [0, 0]
        reply = server.http.post(f"/v1/ops/{op.name}", json=body)
        if dtype in op.inputs[0].dtypes:
            assert reply.status_code == 200, reply.text
        else:
            assert_problem(reply, 422, "UNSUPPORTED_DTYPE")
