"""The field `seed` on every way in, and fresh numbers without it."""

import random

import httpx
import numpy as np
import pytest
import safetensors.numpy

from tensorwire.client import Client
from tensorwire.engine import Engine
from tests.server import ACCELERATED
from tests.support import assert_problem

PROGRAM = """import random
np.array([np.random.rand(), random.random(), np.random.default_rng().random()]) + x"""
FRESH = "[np.random.default_rng().random() for _ in 'ab'] + [np.random.RandomState().rand()]"


def expected(seed):
    generators = np.random.RandomState(seed), random.Random(seed), np.random.default_rng(seed)
    return [each.random() for each in generators]


@pytest.fixture(scope="module")
def http(shared_server):
    url = shared_server(ACCELERATED).url
    with Client(url) as client, httpx.Client(base_url=url) as http:
        client.store.put("seeded", {"x": np.zeros(3)}, program=PROGRAM)
        yield http
        client.store.delete("seeded")


def result_of(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["outputs"]["result"]["data"]


def test_no_cache_repeats_a_draw_or_keeps_a_seed(http):
    body = {"program": PROGRAM, "inputs": {"x": 0}}
    drawn = [x for _ in range(30) for x in result_of(http.post("/v1/evaluate", json=body))]
    assert len({*drawn}) == len(drawn)
    for seed in [7, 8] * 10:
        assert result_of(http.post("/v1/evaluate", json=body | {"seed": seed})) == expected(seed)


def test_the_store(http):
    assert result_of(http.post("/v1/store/seeded/evaluate", json={"seed": 3})) == expected(3)
    assert result_of(
        http.post("/v1/store/seeded/evaluate/binary?seed=4&encoding=flat")
    ) == expected(4)
    body = {"program": PROGRAM, "outputs": ["result"], "seed": 5}
    assert result_of(http.post("/v1/store/seeded/update", json=body)) == expected(5)


def test_a_files_metadata(http):
    file = safetensors.numpy.save({"x": np.zeros(3)}, {"program": PROGRAM, "seed": "6"})
    reply = http.post("/v1/evaluate/binary", content=file)
    assert safetensors.numpy.load(reply.content)["result"].tolist() == expected(6)


def test_the_inference_protocol(http):
    reply = http.post("/v2/models/seeded/infer", json={"inputs": [], "parameters": {"seed": 9}})
    assert reply.json()["outputs"][0]["data"] == expected(9), reply.text


@pytest.mark.parametrize("seed", [-1, 2**63, 1.5, "one", [1]])
def test_a_bad_seed_is_refused(http, seed):
    reply = http.post("/v1/evaluate", json={"program": "1", "seed": seed})
    assert_problem(reply, 422, "INVALID_REQUEST")
    assert reply.json()["pointer"] == "/seed"


def test_a_plan_draws_nothing(http):
    reply = http.post("/v1/plan", json={"program": PROGRAM, "inputs": {"x": 0}, "seed": 1})
    assert reply.json()["tensors"]["result"] == {"dtype": None, "shape": None}


@pytest.mark.parametrize("seed", [0, 2**40])
def test_a_seed_fixes_every_generator_and_no_two_are_alike(engine, seed):
    text = f"{PROGRAM}\nresult = np.concatenate([{PROGRAM.splitlines()[1]}, {FRESH}])"
    first, second = (engine.evaluate(text, {"x": 0}, seed=seed)["result"].tolist() for _ in "ab")
    assert first == second
    assert len({*first}) == len(first)


def test_scipys_own_generators_follow_the_seed_from_the_first_call():
    text = "from scipy.stats import qmc\nqmc.Halton(2).random(1)"
    with Engine(threads=1) as engine:
        drawn = [engine.evaluate(text, seed=seed)["result"].tolist() for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
