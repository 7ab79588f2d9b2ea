"""Other libraries' tables and tensors as inputs, and plans, in the Python clients."""

import asyncio
import sys
import types

import numpy as np
import pandas as pd
import pytest

from tensorwire.client import AsyncClient, Client
from tensorwire.client.plans import plan_message
from tensorwire.core.dtypes import BFLOAT16
from tests.support import assert_same_bits, refused


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as opened:
        yield opened


@pytest.fixture(params=["client", "engine"])
def runner(request):
    return request.getfixturevalue(request.param)


def test_a_data_frames_columns_get_their_common_dtype(runner):
    frame = pd.DataFrame({"a": [1, 2], "b": [True, False], "c": pd.array([0.5, None], "Float64")})
    assert_same_bits(runner.run("transpose", x=frame), [[1, 2], [1, 0], [0.5, np.nan]])
    assert_same_bits(runner.run("sum", x=frame[["a", "a"]], axes=[0]), [3, 3])
    assert_same_bits(runner.run("sum", x=frame["a"]), 3)


@pytest.mark.parametrize(
    ("column", "code"),
    [
        (["x", "y"], "UNSUPPORTED_DTYPE"),
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), "UNSUPPORTED_DTYPE"),
        (pd.Categorical(["x", "y"]), "UNSUPPORTED_DTYPE"),
        ([2**53 + 1, 0], "INVALID_TENSOR"),
    ],
)
def test_the_column_at_fault_is_named(runner, column, code):
    with refused(code, "The column 'id' of inputs.t", column="id"):
        runner.evaluate("t", {"t": pd.DataFrame({"price": [1.5, 2.5], "id": column})})


def test_a_torch_bfloat16_tensor_is_read_by_its_bits(runner, monkeypatch):
    """PyTorch is too large to be a test requirement, so this stands in for what is used of it."""

    class Tensor:
        def __init__(self, array):
            self._array, self.dtype = array, array.dtype

        def __array__(self, *_, **__):
            raise TypeError("Got unsupported ScalarType BFloat16")

        def view(self, dtype):
            return Tensor(self._array.view(dtype))

        def numpy(self, force):
            return self.__array__() if self.dtype == BFLOAT16 else self._array

        detach = resolve_neg = lambda self: self

    torch = types.SimpleNamespace(Tensor=Tensor, bfloat16=BFLOAT16, int16=np.int16)
    monkeypatch.setitem(sys.modules, "torch", torch)
    x = np.array([[1.5, -3e38]], BFLOAT16)
    assert_same_bits(runner.run("transpose", x=Tensor(x.T)), x)


def test_the_plan_of_a_program(client):
    inputs = {"x": np.ones((50, 3), "f4"), "w": {"dtype": "float32", "shape": [3]}, "k": 2}
    plan = client.plan("s = x @ w * k\ns[:k], s[s > 0]", inputs)
    assert plan["lines"]["1"] == {"s": {"dtype": "float32", "shape": [50]}}
    assert [plan["tensors"][f"result.{i}"]["shape"] for i in (0, 1)] == [[2], [None]]
    with refused("SHAPE_MISMATCH", line=1):
        client.plan("w @ x", inputs)


def test_the_plan_of_a_pipeline(server):
    async def plan():
        steps = [{"id": "s", "op": "segment_sum", "x": "x", "segment_ids": "ids"}]
        async with AsyncClient(server.url) as client:
            return await client.plan(steps, {"x": np.ones((2, 3), "f4"), "ids": np.int8([0, 6])})

    assert asyncio.run(plan())["tensors"]["s"] == {"dtype": "float32", "shape": [7, 3]}


def test_a_plan_sends_no_data():
    (body,) = plan_message("x", {"x": np.zeros((1000, 1000))}, None, None, False).pieces
    assert len(body) < 200


def test_a_parameter_too_long_for_python_to_write(engine):
    x = np.int8([1])
    assert_same_bits(engine.run("clip", x=x, max=10**5000), x)
    with refused("INVALID_REQUEST", "over 300 digits"):
        engine.run("pad", x=[1.0], before=[0], after=[1], value=10**5000)
