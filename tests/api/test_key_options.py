"""Keys that are run-only, or have a rate or a concurrency."""

import contextlib
import json
import re
import subprocess
import sys

import httpx
import numpy as np
import pytest

from tensorwire.api import create_app, key_limits
from tensorwire.api.key_limits import KeyLimits
from tensorwire.errors import TensorwireError
from tensorwire.keys import Caller, keys_in
from tensorwire.settings import Settings
from tests.server import ACCELERATED, Server, bearer, read_reply, request_head, wait_until
from tests.support import npy_bytes

KEYS = "owner\nrunner run-only\nslow rate=1\nnarrow concurrency=2\nsingle concurrency=1\n"
SECRET = 731_942
# `result` is a variable too, which `outputs` would reach.
PROGRAM = "hidden_name = result = vault\nprint(vault)\n(vault > q).sum() - 1 / inf"
AT = "/v1/store/model"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, transport):
    path = tmp_path_factory.mktemp("keys") / "keys"
    path.write_text(KEYS)
    workers = 2 if transport == ACCELERATED else 1
    with Server(api_keys_file=path, transport=transport, workers=workers) as server:
        yield server


def put(server, program):
    entry = {"tensors": {"vault": [SECRET, 2], "fc.weight": [1]}, "program": program}
    assert server.http.put(AT, json=entry, headers=bearer("owner")).status_code == 200


def run(server, key="runner", **fields):
    body = {"inputs": {"q": 5}} | fields
    return server.http.post(f"{AT}/evaluate", json=body, headers=bearer(key))


def infer(server, model="model", **fields):
    body = {"inputs": [{"name": "q", "datatype": "INT64", "shape": [], "data": [5]}]} | fields
    return server.http.post(f"/v2/models/{model}/infer", json=body, headers=bearer("runner"))


def run_file(server, query=""):
    return server.http.post(
        f"{AT}/evaluate/binary?{query}", content=npy_bytes(np.array(5)), headers=bearer("runner")
    )


def assert_tells_nothing(reply):
    told = reply.content + str(reply.headers).encode()
    assert not re.search(rb"%d|vault|hidden|Line|\"line|messages" % SECRET, told), told


def test_it_gets_the_programs_results_and_no_messages(keyed):
    put(keyed, PROGRAM)
    assert str(SECRET) in run(keyed, "owner").json()["messages"][0]
    one = {"dtype": "float64", "shape": [], "data": [1.0]}
    for reply in run(keyed), run(keyed, outputs=["result"]), run_file(keyed, "encoding=flat"):
        assert reply.json() == {"outputs": {"result": one}}
    assert infer(keyed, outputs=[{"name": "result"}]).json()["outputs"][0]["data"] == [1.0]
    for path in "", "/config", "/ready":
        reply = keyed.http.get(f"/v2/models/model{path}", headers=bearer("runner"))
        assert reply.status_code == 200
        assert_tells_nothing(reply)


def test_it_cannot_make_a_run_give_more(keyed):
    put(keyed, PROGRAM)
    replies = [
        run(keyed, program="vault"),
        run(keyed, program=""),
        run(keyed, outputs=["vault"]),
        run(keyed, outputs=["hidden_name"]),
        run(keyed, seed=1),
        *[run(keyed, inputs={"q": 5, name: 1}) for name in ("inf", "np.inf", "vault", "print")],
        run_file(keyed, "program=vault"),
        run_file(keyed, "outputs=vault"),
        infer(keyed, outputs=[{"name": "vault"}]),
        infer(keyed, parameters={"program": "vault"}),
        infer(keyed, "evaluate", parameters={"program": "load('model/vault')"}),
        infer(keyed, "negative"),
    ]
    assert [reply.json()["code"] for reply in replies] == ["FORBIDDEN"] * len(replies)
    assert not any("Line " in reply.text for reply in replies)


@pytest.mark.parametrize("name", ["fc", "fc.bias", "tensors"])
def test_it_cannot_hide_a_stored_tensor_behind_an_input(keyed, name):
    put(keyed, "fc.weight + tensors['vault'] + q")
    assert run(keyed).status_code == 200
    assert run(keyed, inputs={"q": 5, name: 1}).json()["code"] == "FORBIDDEN"


def test_the_example_names_its_further_inputs_and_stays_hidden(keyed):
    entry = {"tensors": {"vault": 1}, "program": "vault + e", "example": {"e": SECRET}}
    assert keyed.http.put(AT, json=entry, headers=bearer("owner")).is_success
    assert run(keyed, inputs={"e": 2}).json()["outputs"]["result"]["data"] == [3]
    for path in "", "/config":
        reply = keyed.http.get(f"/v2/models/model{path}", headers=bearer("runner"))
        assert "INT64" in reply.text
        assert_tells_nothing(reply)
    keyed.http.delete(AT, headers=bearer("owner"))


def test_what_another_key_made_quick_stays_closed_to_it(keyed):
    put(keyed, "vault + q")
    for _ in range(40):
        assert run(keyed, "owner", program="vault * 1", inputs={}).status_code == 200
    for _ in range(40):
        assert run(keyed, program="vault * 1", inputs={}).status_code == 403


def test_every_other_route_is_closed_to_it(keyed):
    is_open = re.compile(r"/(docs|openapi.*|static.*|health.*|v2(?!/repo).*|.*\}/evaluate.*)?")
    spec = create_app(Settings()).openapi()["paths"]
    routes = [(method, path) for path in spec for method in spec[path] if method != "parameters"]
    routes = [(m, p) for m, p in routes if not is_open.fullmatch(p) and "/ops/" not in p]
    assert len(routes) > 15
    for method, path in [*routes, ("post", "/v1/ops/add"), ("post", "/v2/repository/index")]:
        url = re.sub(r"\{.*\}", "model", path)
        reply = keyed.http.request(method, url, headers=bearer("runner"))
        assert reply.json()["code"] == "FORBIDDEN", path


@pytest.mark.parametrize(
    ("program", "code"),
    [
        ("print(vault)\nraise ValueError(vault[0] + q)", "PROGRAM_RAISED"),
        ("vault[vault[0] + q]", "INDEX_OUT_OF_RANGE"),
        ("np.zeros((vault[0], vault[0])) + q", "LIMIT_EXCEEDED"),
        ("hidden = vault\nhidden @ q", "SHAPE_MISMATCH"),
        ("load('hidden') + q", "NOT_FOUND"),
        ("{'hidden': q}[int(vault[0])]", "INVALID_PROGRAM"),
    ],
)
def test_an_error_keeps_only_its_code(keyed, program, code):
    put(keyed, program)
    assert run(keyed, "owner").json()["context"]["line"]
    for reply in run(keyed), run(keyed), infer(keyed), run_file(keyed):
        assert reply.json()["code"] == code
        assert_tells_nothing(reply)


def test_it_is_told_what_is_wrong_with_its_own_request(keyed):
    put(keyed, "vault + q")
    assert "rectangular" in run(keyed, inputs={"q": [[1], []]}).json()["detail"]
    assert run(keyed, inputs={"q": [1, None]}).json()["pointer"] == "/inputs/q"


def test_a_rate_holds_in_the_express_lane_and_on_v2(keyed):
    body = {"a": 1, "b": 2}
    for _ in range(40):
        keyed.http.post("/v1/ops/add", json=body, headers=bearer("owner"))

    def refusal(method, path):
        reply = keyed.http.request(method, path, json=body, headers=bearer("slow"))
        return reply.status_code == 429 and [reply]

    for route in ("POST", "/v1/ops/add"), ("GET", "/v2/models/add"), ("GET", "/v1/store"):
        (reply,) = wait_until(lambda route=route: refusal(*route))
        assert (reply.json()["code"], reply.headers["retry-after"]) == ("RATE_LIMITED", "1")
    assert keyed.http.get("/health/ready", headers=bearer("slow")).status_code == 200
    wait_until(lambda: not refusal("POST", "/v1/ops/add"))


def test_concurrency_counts_the_requests_of_all_workers(keyed):
    body = json.dumps({"a": 1, "b": 2}).encode()

    def status(key="narrow"):
        url = f"{keyed.url}/v1/ops/add"
        return fresh.post(url, content=body, headers=bearer(key)).status_code

    with contextlib.ExitStack() as stack:
        fresh = stack.enter_context(httpx.Client(headers={"Connection": "close"}, trust_env=False))
        held = [stack.enter_context(keyed.connect()) for _ in range(2)]
        for each in held:
            headers = bearer("narrow") | {"Expect": "100-continue"}
            each.sendall(request_head("/v1/ops/add", len(body), headers))
            assert each.recv(100).startswith(b"HTTP/1.1 100")
        assert {status() for _ in range(10)} == {429}
        held[0].sendall(body)
        assert read_reply(held[0]).status_code == 200
        assert {status() for _ in range(10)} == {200}
        assert {status("single") for _ in range(30)} == {200}
    assert {run(keyed, "single").status_code for _ in range(40)} <= {200, 404}


def admitted(limits, count):
    found = []
    for _ in range(count):
        with contextlib.suppress(TensorwireError):
            found.append(limits.admit(b"k"))
    return found


def test_a_rate_is_shared_and_refills_evenly(tmp_path, monkeypatch):
    now = [10**12]
    monkeypatch.setattr(key_limits.time, "monotonic_ns", lambda: now[0])
    first, second = (KeyLimits({b"k": Caller(rate=10)}, 2, tmp_path) for _ in range(2))
    assert [len(admitted(first, 7)), len(admitted(second, 7))] == [7, 3]
    now[0] += 250_000_000
    given_back, _ = admitted(first, 9)
    given_back.end(refunded=True)
    assert len(admitted(second, 9)) == 1
    now[0] += 10**11
    assert len(admitted(second, 99)) == 10


def test_a_dead_workers_requests_are_forgotten(tmp_path):
    code = (
        "import pathlib, sys; from tensorwire.api.key_limits import *;"
        "KeyLimits({b'k': Caller(concurrency=1)}, 2, pathlib.Path(sys.argv[1])).admit(b'k')"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert len(admitted(KeyLimits({b"k": Caller(concurrency=1)}, 2, tmp_path), 3)) == 1


@pytest.mark.parametrize(
    "options", ["rate=0", "rate=1.5", "rate=", "concurrency=-1", "run-only all-metrics", "rate"]
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(ValueError, match="line 1"):
        keys_in(f"secret {options}")
