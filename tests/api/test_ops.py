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
from tensorwire.core.arrays import as_pairs
from tensorwire.core.dtypes import ALL_DTYPES
from tensorwire.errors import CODES
from tensorwire.ir.tracer import Composite
from tensorwire.ops import OPS
from tensorwire.request.validation import parameter_kinds
from tests.support import (
    assert_problem,
    assert_same_bits,
    example_array,
    from_npy,
    npy_bytes,
    refused,
    results_of,
)

every_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)


def parts(op):
    """An example's tensors under their flat names, its fields for Python, and its parameters."""
    parameters, named, fields = dict(op.example), {}, {}
    for input_ in op.inputs:
        given = parameters.pop(input_.name)
        if input_.variadic:
            fields[input_.name] = [example_array(tensor) for tensor in given]
            named |= {f"{input_.name}.{i}": array for i, array in enumerate(fields[input_.name])}
        else:
            named[input_.name] = fields[input_.name] = example_array(given)
    return named, fields | parameters, parameters


def test_the_list_has_every_op(server):
    listed = server.http.get("/v1/ops").json()["ops"]
    assert [op["name"] for op in listed] == list(OPS)
    for op in listed:
        assert op.keys() == {
            "name",
            "summary",
            "inputs",
            "parameters",
            "outputs",
            "dtypes",
            "example",
        }
        assert op["summary"].endswith(".")
        assert set(OPS[op["name"]].errors) <= set(CODES)


def assert_same_results(got, expected):
    assert got.keys() == expected.keys()
    for name, array in expected.items():
        assert_same_bits(got[name], array)


def tensors_in(reply):
    answer = reply.raise_for_status().json()
    return answer.get("outputs", answer)


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as connected:
        yield connected


@every_op
def test_every_way_in_gives_the_same_bits(server, engine, client, op):
    named, fields, parameters = parts(op)
    expected, path = results_of(engine, op, fields), f"/v1/ops/{op.name}"
    assert tuple(expected) == op.outputs

    reply = tensors_in(server.http.post(path, json=op.example))
    assert_same_results({name: example_array(tensor) for name, tensor in reply.items()}, expected)
    packed = gzip.compress(json.dumps(op.example | {"encoding": "base64"}).encode())
    reply = tensors_in(server.http.post(path, content=packed, headers={"content-encoding": "gzip"}))
    for name, array in expected.items():
        assert base64.b64decode(reply[name]["base64"]) == array.tobytes()

    query = {k: ",".join(map(str, v)) if isinstance(v, list) else v for k, v in parameters.items()}
    reply = server.http.post(path + "/binary", params=query, content=safetensors.numpy.save(named))
    assert_same_results(safetensors.numpy.load(reply.content), expected)
    if len(named) == 1:
        reply = server.http.post(path + "/binary", params=query, content=npy_bytes(*named.values()))
        if len(expected) == 1:
            assert_same_bits(from_npy(reply.content), expected["result"])
        else:
            assert_same_results(safetensors.numpy.load(reply.content), expected)

    assert_same_results(results_of(client, op, fields), expected)
    names = {i.name: list(named) if i.variadic else i.name for i in op.inputs}
    steps = [{"id": "out", "op": op.name, **names, **parameters}]
    expected = {"out" if n == "result" else f"out.{n}": array for n, array in expected.items()}
    assert_same_results(client.pipeline(named, steps), expected)
    specs = {name: {"dtype": a.dtype.name, "shape": a.shape} for name, a in named.items()}
    planned = server.http.post("/v1/plan", json={"inputs": specs, "steps": steps}).json()["tensors"]
    for name, array in expected.items():
        assert planned[name]["dtype"] == array.dtype.name
        for length, real in zip(planned[name]["shape"], array.shape, strict=True):
            assert length == real or (length is None and issubclass(op, Composite))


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
            outputs=[triton.InferRequestedOutput(name, binary_data=binary) for name in op.outputs],
            parameters={name: value for name, value in parameters.items() if name not in named},
        )
    got = {name: reply.as_numpy(name) for name in op.outputs}
    expected = results_of(engine, op, fields)
    assert_same_results(got, {name: as_pairs(array) for name, array in expected.items()})


@every_op
def test_missing_and_unknown_fields(server, op):
    path = f"/v1/ops/{op.name}"
    for input_ in op.inputs:
        reply = server.http.post(path, json=op.example | {input_.name: None})
        if input_.optional:
            assert reply.status_code == 200
            continue
        assert assert_problem(reply, 422, "INVALID_REQUEST")["pointer"] == f"/{input_.name}"
    assert_problem(
        server.http.post(path, json=op.example | {"bogus": [[1]]}), 422, "INVALID_REQUEST", "bogus"
    )
    # Null for a number with a default may be JavaScript's infinity, and is refused.
    optional = [
        name
        for name, kind in parameter_kinds(op.model()).items()
        if kind != "number" or op.parameters[name].default is None
    ]
    nulls = {name: None for name in (*optional, "encoding") if name not in op.example}
    assert (
        server.http.post(path, json=op.example | nulls).text
        == server.http.post(path, json=op.example).text
    )


@every_op
def test_the_listed_dtypes_are_the_ones_taken(engine, op):
    sharing = [input_ for input_ in op.inputs if not input_.own_dtype]
    alone = len(sharing) == 1 or op.name == "solve"
    for dtype in ALL_DTYPES if sharing else ():

        def plain(array, dtype=dtype):
            """Ones, or where the shape allows, regular and positive definite matrices."""
            square = array.ndim > 1 and array.shape[-1] == array.shape[-2] and alone
            # 0 is the only unsigned integer whose negative fits.
            values = np.eye(array.shape[-1]) if square else int(op.name != "negative")
            return np.broadcast_to(values, array.shape).astype(dtype)

        # bool is the one dtype that every other can be cast to.
        fields = parts(op)[1] | ({"dtype": "bool"} if op.name == "cast" else {})
        for name in (input_.name for input_ in sharing):
            given = fields[name]
            fields[name] = [*map(plain, given)] if isinstance(given, list) else plain(given)
        if dtype in sharing[0].dtypes:
            assert tuple(results_of(engine, op, fields)) == op.outputs
        else:
            with refused("UNSUPPORTED_DTYPE"):
                engine.run(op.name, **fields)
