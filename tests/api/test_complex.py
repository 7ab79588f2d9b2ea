"""Complex tensors on every way in and out."""

import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import tritonclient.http as triton

from tensorwire.client import Client
from tensorwire.core.arrays import as_pairs, from_pairs
from tensorwire.core.casts import convert
from tensorwire.core.dtypes import BFLOAT16, COMPLEXES, DTYPES
from tensorwire.formats import safetensors as our_safetensors
from tests.support import (
    assert_problem,
    assert_same_bits,
    from_npy,
    npy_bytes,
    random_values,
    refused,
)

Z = np.array([[1 + 2j, 3 - 4j, 0.5j], [-6, 7 + 8j, 9]])
DEEPEST = np.ones((1,) * 32 + (2,)).tolist()
both_dtypes = pytest.mark.parametrize("dtype", COMPLEXES, ids=str)


@pytest.fixture(scope="module", params=["engine", "client"])
def service(request, engine, server):
    with Client(server.url) as client:
        yield engine if request.param == "engine" else client


def transpose(server, tensor, **fields):
    return server.http.post("/v1/ops/transpose", json={"x": tensor, **fields})


@pytest.mark.parametrize(
    ("tensor", "shape", "data"),
    [
        ({"data": [[[1, 2], [3, 4]]]}, [2, 1], [[[1, 2]], [[3, 4]]]),
        ({"data": [[1, 2]]}, [1], [[1, 2]]),
        ({"data": [1, 2, 3, "NaN"]}, [2], [[1, 2], [3, "NaN"]]),
        ({"shape": [1, 2], "data": [1, 2, 3, 4]}, [2, 1], [1, 2, 3, 4]),
        ({"shape": [2], "data": [[1, 2], [3, 4]]}, [2], [1, 2, 3, 4]),
        ({"shape": [], "data": [1, 2]}, [], [1, 2]),
        ({"shape": [0, 3], "data": []}, [3, 0], []),
        ({"data": DEEPEST}, [1] * 32, DEEPEST),
    ],
)
def test_json(server, tensor, shape, data):
    # The second request finds its outline known.
    for _ in range(2):
        result = transpose(server, {"dtype": "complex64", **tensor}).json()["result"]
        assert result == {"dtype": "complex64", "shape": shape, "data": data}


@pytest.mark.parametrize(
    ("tensor", "mentions"),
    [
        ({"data": [1, 2, 3]}, "real then imaginary"),
        ({"data": 1}, "real then imaginary"),
        ({"data": [[1, 2, 3]]}, "real then imaginary"),
        ({"shape": [2], "data": [1, 2]}, "4 numbers in pairs"),
        ({"shape": [2, 2], "data": [[1, 2], [3, 4]]}, "nested as [2, 2]"),
        ({"data": [[1, 2], [3, 1e39]]}, "x[1] is 1e+39, outside the range of complex64"),
        ({"data": [0] * 99_999 + [None]}, "x[49999] is null"),
    ],
)
def test_json_that_is_not_pairs(server, tensor, mentions):
    reply = transpose(server, {"dtype": "complex64", **tensor})
    assert_problem(reply, 422, "INVALID_TENSOR", mentions)


@both_dtypes
def test_json_numbers_with_no_dtype_are_real(server, dtype):
    reals = np.arange(70_000) / 4
    body = {"tensors": [{"dtype": dtype.name, "data": [1, 2]}, reals.tolist()]}
    data = server.http.post("/v1/ops/concat", json=body).json()["result"]["data"]
    assert data == [[1, 2], *([real, 0] for real in reals)]


@pytest.mark.parametrize("stored", ["<c8", ">c8", "<c16", ">c16"])
def test_npy(server, stored):
    body = npy_bytes(np.asfortranarray(Z.astype(stored)))
    reply = server.http.post("/v1/ops/transpose/binary", content=body)
    assert_same_bits(from_npy(reply.content), Z.T.astype(stored[1:]))


def test_safetensors_with_the_library(server, tmp_path):
    def call(x, metadata=None):
        body = safetensors.numpy.save({"x": x}, metadata)
        return server.http.post("/v1/ops/transpose/binary", content=body)

    narrow = Z.astype("c8")
    assert_same_bits(safetensors.numpy.load(call(narrow).content)["result"], narrow.T)
    (tmp_path / "reply").write_bytes(call(as_pairs(Z), {"complex128": "x"}).content)
    with safetensors.safe_open(tmp_path / "reply", "np") as file:
        assert file.metadata() == {"complex128": "result"}
        assert_same_bits(file.get_tensor("result"), as_pairs(Z.T))
    for x, name in [(Z.real.copy(), "x"), (as_pairs(narrow), "x"), (as_pairs(Z), "y")]:
        assert_problem(call(x, {"complex128": name}), 400, "MALFORMED_BODY", "as complex128")


@both_dtypes
@pytest.mark.parametrize("binary", [True, False])
def test_inference_protocol(server, dtype, binary):
    pairs, datatype = as_pairs(Z.astype(dtype)), DTYPES[dtype].datatype
    given = triton.InferInput("x", pairs.shape, datatype).set_data_from_numpy(pairs, binary)
    wanted = triton.InferRequestedOutput("result", binary_data=binary)
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        parameters = {"complex_inputs": "x"}
        reply = client.infer("transpose", [given], outputs=[wanted], parameters=parameters)
    assert_same_bits(from_pairs(reply.as_numpy("result")), Z.T.astype(dtype))
    assert reply.get_output("result")["parameters"]["complex"] is True


def test_an_inference_output_serves_as_an_input(server):
    def infer(tensor, **parameters):
        request = {"inputs": [tensor], "parameters": parameters}
        return server.http.post("/v2/models/transpose/infer", json=request).json()

    x = {"name": "x", "datatype": "FP64", "shape": [1, 2, 2], "data": [1, 2, 3, 4]}
    (once,) = infer(x, complex_inputs="x")["outputs"]
    assert once["shape"] == [2, 1, 2]
    assert infer(once)["outputs"] == [x | {"name": "result", "parameters": {"complex": True}}]
    assert "names 'y'" in infer(x, complex_inputs="x, y")["error"]
    assert "[..., 2]" in infer(x | {"shape": [4]}, complex_inputs="x")["error"]
    assert "FP32 or FP64" in infer(x | {"datatype": "FP16"}, complex_inputs="x")["error"]


def test_python_numbers(service):
    narrow = np.complex64([1j])
    assert_same_bits(service.run("transpose", x=[1, 2.5j]), np.array([1, 2.5j]))
    assert_same_bits(service.run("transpose", x=-1j), np.array(-1j))
    joined = service.run("concat", tensors=[narrow, [2 + 3j], [4]])
    assert_same_bits(joined, np.complex64([1j, 2 + 3j, 4]))
    step = {"id": "all", "op": "concat", "tensors": ["x", [2 + 3j], narrow]}
    assert_same_bits(service.pipeline({"x": [4]}, [step])["all"], np.complex64([4, 2 + 3j, 1j]))
    with refused("INVALID_TENSOR", "[1] is complex, but the dtype is float32"):
        service.run("concat", tensors=[np.float32([1]), [2, 3j]])
    with refused("INVALID_TENSOR", "outside the range of complex64"):
        service.run("concat", tensors=[narrow, [1e39j]])


def test_casts(engine):
    def cast(x, dtype):
        return engine.run("cast", x=x, dtype=dtype)

    for real in (np.array([True, False]), np.int8([1, 0]), np.array([1, 0], BFLOAT16), [1, 0]):
        assert_same_bits(cast(real, "complex64"), np.complex64([1, 0]))
    assert_same_bits(cast(Z / 3, "complex64"), (Z / 3).astype("c8"))
    assert cast(np.array([0, 1j, 2]), "bool").tolist() == [False, True, True]
    for x in (Z, [1j]):
        with refused("UNSUPPORTED_DTYPE", "drop the imaginary parts"):
            cast(x, "float64")
    with refused("NUMERIC_OVERFLOW", index=[1]):
        cast(np.array([complex(0, np.inf), 1e39j, 1e39]), "complex64")
    assert convert(np.empty(3), np.array([1, 2 + 1e-300j, 3j])) == 1


@both_dtypes
@pytest.mark.parametrize("shape", [(2, 3), (301, 77)])
def test_ops_that_choose_elements(engine, dtype, shape):
    x = random_values(np.random.default_rng(0), shape, dtype)
    keep = x.real > 0
    chosen = engine.run("where", condition=keep, a=1j * x.imag.astype(dtype), b=0)
    assert_same_bits(chosen, np.where(keep, 1j * x.imag.astype(dtype), 0))
    assert_same_bits(engine.run("nonzero", x=chosen), np.array(np.nonzero(keep)))
    padded = engine.run("pad", x=x, before=[1, 0], after=[0, 90], value=2.5)
    assert_same_bits(padded, np.pad(x, [(1, 0), (0, 90)], constant_values=2.5))


def test_command_line(server, tmp_path):
    def call(*words):
        command = [sys.executable, "-m", "tensorwire", "call", *words, "--url", server.url]
        return subprocess.check_output(command, text=True, cwd=tmp_path)

    (tmp_path / "z.safetensors").write_bytes(b"".join(our_safetensors.write({"z": Z})))
    shown = call("tile", "z.safetensors", "repeats=10,10")
    assert "complex128 [20, 30]" in shown
    assert "3.-4.j" in shown.replace(" ", "")
    assert f"600 elements of magnitude from 0.5 to {abs(7 + 8j)}" in shown
    written = json.loads(call("concat", "z.safetensors", "[[1, 2, 3]]", "-o", "-"))["result"]
    assert written["data"] == as_pairs(np.vstack([Z, [1, 2, 3]])).tolist()


def test_numbers_with_no_dtype_in_arithmetic(engine):
    turned = engine.run("multiply", a=np.float32([2]), b=1j)
    assert_same_bits(turned, np.complex64([2j]))
    assert_same_bits(engine.run("add", a=np.int8([2]), b=1j), np.complex128([2 + 1j]))
    # The factor alone would be 0 in complex64.
    scaled = engine.run("multiply", a=np.complex64([2.0**100 * 1j]), b=2.0**-200)
    assert_same_bits(scaled, np.complex64([2.0**-100 * 1j]))
