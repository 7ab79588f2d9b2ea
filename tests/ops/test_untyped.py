"""Numbers with no dtype take the other operand's, unless that would damage them."""

import json

import numpy as np
import pytest

from tensorwire.client import Client
from tensorwire.core.dtypes import BFLOAT16
from tensorwire.errors import TensorwireError
from tests.support import assert_same_bits, example_array, refused

F16, F32 = np.float16, np.float32
RIGHT = [
    ("multiply", {"a": F16([49984]), "b": 1e-8}, F16([49984e-8])),
    ("multiply", {"a": 1e-8, "b": F16([49984])}, F16([49984e-8])),
    ("multiply", {"a": F16([60000]), "b": 2}, F16([np.inf])),
    ("add", {"a": F16([2048]), "b": 1.001}, F16([2050])),
    ("multiply", {"a": F32([2.0**100]), "b": 2.0**-200}, F32([2.0**-100])),
    ("multiply", {"a": F32([2.0**-100]), "b": [2.0**200]}, F32([2.0**100])),
    ("multiply", {"a": F32([3]), "b": 0.1}, F32([3]) * F32(0.1)),
    ("matmul", {"a": F16([[2.0**15]]), "b": [2.0**-30]}, F16([2.0**-15])),
    ("solve", {"a": [[2.0**20]], "b": F16([2.0**15])}, F16([2.0**-5])),
    ("add", {"a": np.int8([1, 2]), "b": 2.0}, np.int8([3, 4])),
    ("add", {"a": np.int8([1, 2]), "b": [2, 0.5]}, np.float64([3, 2.5])),
    ("matmul", {"a": np.uint8([2, 4]), "b": [0.5, 0.25]}, np.float64(2)),
    ("divide", {"a": np.uint8([3]), "b": -300}, np.float64([-0.01])),
    ("less", {"a": np.uint8([3, 200]), "b": 300}, np.array([True, True])),
    ("less", {"a": np.int64([2**63 - 1]), "b": 2**63}, np.array([True])),
    ("greater", {"a": np.int64([-(2**63)]), "b": -(2**63) - 1}, np.array([True])),
    ("equal", {"a": np.uint64([2**64 - 1, 0]), "b": 2**64}, np.array([False, False])),
    ("clip", {"x": [0, 1, 2], "max": 1.5}, np.float64([0, 1, 1.5])),
    ("clip", {"x": [0, 1, 2], "max": 1}, np.int64([0, 1, 1])),
    ("clip", {"x": F32([0]), "max": -1e-60}, F32([-1e-45])),
    ("pad", {"x": [1], "before": 1, "after": 0, "value": 0.5}, np.float64([0.5, 1])),
    ("cast", {"x": [1.7, -2], "dtype": "int8"}, np.int8([1, -2])),
    ("cast", {"x": [True], "dtype": "float32"}, F32([1])),
    ("cast", {"x": [2**64 - 1], "dtype": "uint64"}, np.uint64([2**64 - 1])),
    ("transpose", {"x": [2**63 - 1, -(2**63)]}, np.int64([2**63 - 1, -(2**63)])),
    ("transpose", {"x": [10**19] + [1] * 40}, np.uint64([10**19] + [1] * 40)),
    ("transpose", {"x": [1] * 40 + [10**20] + [1] * 40}, np.float64([1] * 40 + [1e20] + [1] * 40)),
    ("transpose", {"x": [-1, 2**63]}, np.float64([-1, 2.0**63])),
    ("where", {"condition": [1, 0], "a": F16([1, 2]), "b": 7}, F16([1, 7])),
]
REFUSED = [
    ("add", {"a": np.int8([1]), "b": 300}, "INVALID_TENSOR"),
    ("equal", {"a": [2**63 - 1, -1], "b": 2**63}, "INVALID_TENSOR"),
    ("concat", {"tensors": [np.int8([1]), [0.5]]}, "INVALID_TENSOR"),
    ("matmul", {"a": F16([60000]), "b": [2]}, "NUMERIC_OVERFLOW"),
    ("cast", {"x": [300], "dtype": "int8"}, "NUMERIC_OVERFLOW"),
    ("cast", {"x": [2**53 + 1, 0.5], "dtype": "int64"}, "INVALID_TENSOR"),
    ("pad", {"x": F16([1]), "before": 1, "after": 0, "value": 1e-9}, "INVALID_REQUEST"),
    ("add", {"a": F32([1]), "b": np.float64([1])}, "DTYPE_MISMATCH"),
]


@pytest.fixture(scope="module", params=["engine", "binary", "json"])
def run(request, engine, server):
    def over_json(op, **fields):
        def full(x):
            return {"dtype": x.dtype.name, "shape": x.shape, "data": x.ravel().tolist()}

        body = json.dumps(fields | {"encoding": "flat"}, default=full)
        answer = server.http.post(f"/v1/ops/{op}", content=body).json()
        if "code" in answer:
            raise TensorwireError(answer["code"], answer["detail"])
        return example_array(answer["result"])

    with Client(server.url) as client:
        yield {"engine": engine.run, "binary": client.run, "json": over_json}[request.param]


@pytest.mark.parametrize(("op", "fields", "expected"), RIGHT)
def test_untyped_numbers_keep_their_value(run, op, fields, expected):
    assert_same_bits(run(op, **fields), expected)


@pytest.mark.parametrize(("op", "fields", "code"), REFUSED)
def test_or_are_refused(run, op, fields, code):
    with refused(code):
        run(op, **fields)


def test_bfloat16_meets_them_as_float32(engine):
    x = np.array([256], BFLOAT16)
    assert_same_bits(engine.run("add", a=x, b=1.001), np.array([258], BFLOAT16))


@pytest.mark.parametrize("value", ["1e400", "-1e400", "1e-400", '"1e400"', "null"])
def test_a_parameter_that_was_damaged_on_its_way_is_refused(server, value):
    body = '{"x": [1.5], "before": 1, "after": 0, "value": %s}' % value  # noqa: UP031
    assert server.http.post("/v1/ops/pad", content=body).json()["code"] == "INVALID_REQUEST"


@pytest.mark.parametrize(
    ("name", "advice"),
    [("inv", "'inverse'"), ("concatenate", "'concat'"), ("invers", "'inverse'"), ("train", "")],
)
def test_an_unknown_op_gets_a_synonym_a_spelling_or_nothing(engine, name, advice):
    with refused("UNKNOWN_OP", advice) as caught:
        engine.run(name)
    assert ("Did you mean" in caught.value.detail) == bool(advice)
