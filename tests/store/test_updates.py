"""What an update writes back."""

import numpy as np
import pytest

from tensorwire.client import Client
from tensorwire.frontend.free_names import free_names
from tests.support import assert_same_bits, refused

BEFORE = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "n": np.array(3, np.int32)}


@pytest.fixture
def store(server):
    with Client(server.url) as client:
        client.store.put("state", BEFORE, "x * n")
        yield client.store


@pytest.mark.parametrize(
    "program",
    [
        "x = x * 2",
        "x += 1; n += 1",
        "x[0] = v",
        "alias = x\nalias[1, 1:] = -1",
        "row = x[1]\nrow *= 2",
        "x.T[0] = 7",
        "def bump(a):\n    a += 1\nbump(x)",
        "alias = x\nx = x + 1\nalias[0] = 100",
        "copy = x.copy()\ncopy[0] = 9\nn += 1",
        "x = np.concatenate([x, v[None]])",
        "x = x[x[:, 0] > 0]",
        "for i in range(n):\n    x[0, i] = i * i",
    ],
)
def test_it_stores_what_numpy_would_leave_in_those_names(store, program):
    v = np.float32([7, 8, 9])
    names = {name: array.copy() for name, array in BEFORE.items()} | {"v": v, "np": np}
    exec(program, names)
    reply = store.update("state", program, {"v": v})
    assert reply == store.describe("state") | {"outputs": {}}
    assert reply["program"] == "x * n"
    after = store.get("state")
    assert list(after) == ["x", "n"]
    for name, array in after.items():
        assert_same_bits(array, names[name])


def test_what_it_loads_from_its_own_entry_is_the_same_array(store):
    store.put("steps", np.float32([1, 1, 1]))
    store.update(
        "state", "mine = load('state/x')\nsteps = load('steps')\nsteps *= 2\nmine += steps"
    )
    assert_same_bits(store.get("state")["x"], BEFORE["x"] + 2)
    assert store.get("steps")["steps"].tolist() == [1, 1, 1]


def test_evaluating_changes_nothing_and_nor_does_an_idle_update(store):
    version = store.describe("state")["version"]
    assert store.evaluate("state", program="x += 1\nx.sum()") == {"result": 21}
    assert store.update("state", "x = x\ntotal = x.sum()", None, ["total"])["outputs"] == {
        "total": 15
    }
    assert store.describe("state")["version"] == version


def test_a_dtype_changes_only_if_save_names_it(store):
    with refused("DTYPE_MISMATCH", "`save`", expected="int32", got="float64"):
        store.update("state", "n = n / 2")
    with refused("DTYPE_MISMATCH"):
        store.update("state", "n = given", {"given": 0.5})
    with refused("NUMERIC_OVERFLOW"):
        store.update("state", "n = 2 ** 40")
    store.update("state", "x = given; n = 0", {"given": [1, 2.5]})
    assert_same_bits(store.get("state")["x"], np.float32([1, 2.5]))
    assert_same_bits(store.get("state")["n"], np.int32(0))
    tensors = store.update("state", "n = n / 2; extra = x[:1]", save=["n", "extra"])["tensors"]
    assert [each["dtype"] for each in tensors.values()] == ["float32", "float64", "float32"]


@pytest.mark.parametrize(
    ("program", "save", "code"),
    [
        ("x += 1; del n", None, "INVALID_PROGRAM"),
        ("x += 1", ["typo"], "INVALID_REQUEST"),
        ("x = 'text'", None, "DTYPE_MISMATCH"),
        ("x = len", None, "INVALID_PROGRAM"),
        ("x += 1; n = n // (n - 3)", None, "DIVISION_BY_ZERO"),
    ],
)
def test_one_that_fails_writes_nothing(store, program, save, code):
    version = store.describe("state")["version"]
    with refused(code):
        store.update("state", program, save=save)
    assert store.describe("state")["version"] == version


def test_it_creates_a_missing_entry(server):
    request = {"program": "total = x.sum()", "inputs": {"x": [1, 2]}, "outputs": ["total"]}
    assert "`save`" in server.http.post("/v1/store/born/update", json=request).json()["detail"]
    reply = server.http.post("/v1/store/born/update", json=request | {"save": ["x", "total"]})
    assert list(reply.json()["tensors"]) == ["x", "total"]
    assert reply.json()["outputs"]["total"]["data"] == [3]
    assert reply.headers["etag"] == server.http.get("/v1/store/born").headers["etag"]


@pytest.mark.parametrize(
    ("program", "inputs"),
    [
        ("import numpy as n\ny = n.sum(a) + pi\ny * b", "a b"),
        ("x = x + 1\nk += 1\nw[i] = 0", "x k w i"),
        ("def f(a, b=c):\n    d = a\n    return d + later + g\nlater = 1\nf(h)", "c h g"),
        ("for i in range(n):\n    t = i\n[j * m for j in js], (lambda u: u + t)(j)", "n js m j"),
    ],
)
def test_a_programs_inputs_are_the_names_that_it_reads_before_it_sets_them(program, inputs):
    assert free_names(program) == tuple(inputs.split())


def test_an_engine_says_that_it_has_no_store(engine):
    with refused("STORE_UNAVAILABLE", "Engine", line=1):
        engine.evaluate("load('docs')")
    with refused("STORE_UNAVAILABLE", "Engine", step="v"):
        engine.pipeline({}, [{"id": "v", "op": "load", "name": "docs"}])
