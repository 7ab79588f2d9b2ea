"""What a program prints, and what a plan says of it, on every way in."""

import asyncio
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tensorwire.cli import app
from tensorwire.client import AsyncClient, Client
from tests.server import Server
from tests.support import assert_problem

PRINTS = "print('hush', int(k))\nprint('é\"')\ny = k + 1"
BRANCHES = "y = x if x.sum() > 0 else x[0]"
X = {"dtype": "float32", "shape": [1000, 4]}


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        with Client(server.url) as client:
            client.store.put("kept", {"w": np.float32([1, 2])}, program="y = exp(w * k)")
        yield server


def command(server, *words):
    done = CliRunner().invoke(app, [*words, "--url", server.url])
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize("path", ["/v1/evaluate", "/v1/store/kept/evaluate"])
def test_each_request_has_its_own_messages_however_often_it_comes(server, path):
    for k in range(10, 40):
        reply = server.http.post(path, json={"program": PRINTS, "inputs": {"k": k}}).json()
        assert reply["messages"] == [f"hush {k}", 'é"']
        assert reply["outputs"]["y"]["data"] == [k + 1]
        reply = server.http.post(path, json={"program": "print('hush')\nk + 1", "inputs": {"k": k}})
        assert reply.json()["messages"] == ["hush"]
    assert "hush" not in server.log


@pytest.mark.parametrize("path", ["evaluate", "store/kept/evaluate", "store/kept/update"])
@pytest.mark.parametrize(("first", "messages"), [("print(1, 2)", ["1 2"]), ("pass", None)])
def test_a_json_reply_has_messages_only_if_there_are_any(server, path, first, messages):
    program = first + ("\nw = w + 0" if "update" in path else "\nzeros(2000)")
    for reply in (
        server.http.post(f"/v1/{path}", json={"program": program}),
        server.http.post(f"/v1/{path}/binary", params={"program": program, "encoding": "base64"}),
    ):
        assert reply.status_code == 200, reply.text
        assert reply.json().get("messages") == messages
        assert ("messages" in reply.json()) == bool(messages)


def test_a_message_that_is_not_unicode_does_not_cost_the_answer(server):
    reply = server.http.post("/v1/evaluate", json={"program": "print('a' + chr(0xD800))\n1"})
    assert reply.json()["messages"][0].startswith("a")


def test_a_plan_is_explained_only_when_asked(server):
    def plan(**more):
        body = {"program": "exp(x).sum()", "inputs": {"x": X}, **more}
        return server.http.post("/v1/plan", json=body)

    assert "exp" in plan(explain=True).json()["explanation"]
    for reply in (plan(), plan(explain=False), plan(explain=None)):
        assert sorted(reply.json()) == ["lines", "peak_bytes", "tensors"]
    for wrong in ("false", 1, [True] * 99):
        assert_problem(plan(explain=wrong), 422, "INVALID_REQUEST", "true or false")


def test_the_python_clients_plan_on_an_entry_and_explain(server):
    async def plan():
        async with AsyncClient(server.url) as client:
            return await client.plan(None, {"k": 2}, entry="kept", explain=True)

    with Client(server.url) as client:
        own = client.plan(None, {"k": 2}, entry="kept", explain=True)
        assert client.plan("y = w[:1]", entry="kept")["tensors"]["y"]["shape"] == [1]
    assert own["tensors"]["y"] == {"dtype": "float32", "shape": [2]}
    assert "exp" in own["explanation"]
    assert asyncio.run(plan()) == own


def test_the_plan_command(server):
    words = ["exp(x).sum()", "x=float32[1000,4]"]
    shown = command(server, "plan", *words)
    assert shown == command(server, "evaluate", *words, "--plan")
    plan = json.loads(command(server, "plan", *words, "--explain", "-o", "-"))
    explained = command(server, "plan", *words, "--explain")
    assert explained.splitlines() == [*shown.splitlines(), "", *plan["explanation"].splitlines()]
    assert "y  float32   [2]" in command(server, "plan", "--entry", "kept", "k=2")


def test_what_depends_on_data_is_null(server):
    plan = server.http.post("/v1/plan", json={"program": BRANCHES, "inputs": {"x": X}}).json()
    assert (plan["tensors"]["y"], plan["peak_bytes"]) == ({"dtype": None, "shape": None}, None)
    assert command(server, "plan", BRANCHES, "x=float32[1000,4]").splitlines() == [
        "x  float32   [1000, 4]",
        "y  ?         ?",
        "Peak memory: depends on data",
    ]
