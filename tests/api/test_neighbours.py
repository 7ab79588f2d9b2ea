"""One key's requests never end, and another's are answered all the same."""

import contextlib
import json
import mmap
import select
from pathlib import Path

import numpy as np
import pytest

from tests.processes import helper_processes_of
from tests.server import Server, read_reply, request_head, wait_until
from tests.support import assert_problem, assert_same_bits, from_npy, npy_bytes

MIB = 1 << 20
HEAVY = {"authorization": "Bearer the-heavy-key"}
OTHER = {"authorization": "Bearer the-other-key"}
TRANSPOSE = "/v1/ops/transpose/binary"
ENDLESS = "x = np.zeros((1000, 1000))\nfor _ in range(999):\n    x = x @ x\nx.sum()"
# Minutes in one call to LAPACK.
UNSTOPPABLE = "np.linalg.eigvals(np.sin(np.arange(16e6) ** 1.5).reshape(4000, 4000))"


def serving(**settings):
    defaults = {"api_keys": "the-heavy-key,the-other-key", "threads": 2, "deadline_s": 600}
    return Server(**defaults | settings)


@pytest.fixture(scope="module")
def tight(transport):
    with serving(memory_budget_bytes="128MiB", read_timeout_s=600, transport=transport) as server:
        yield server
        assert "INTERNAL" not in server.log
        assert "Traceback" not in server.log


@pytest.fixture(scope="module")
def roomy():
    with serving(memory_budget_bytes="4GiB") as server:
        yield server


def reserved(server):
    return server.metric("tensorwire_reserved_bytes", headers=OTHER)


def evaluation(program, headers=HEAVY):
    body = json.dumps({"program": program}).encode()
    return request_head("/v1/evaluate", len(body), headers) + body


@contextlib.contextmanager
def sending(server, requests):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in requests]
        for client, request in zip(clients, requests, strict=True):
            client.sendall(request)
        yield clients
    wait_until(lambda: reserved(server) == 0)


def answered(clients):
    return select.select(clients, [], [], 0)[0]


def assert_ordinary_requests_are_answered(server, rows=100):
    x = np.arange(rows * 100.0).reshape(rows, 100)
    reply = server.http.post(TRANSPOSE, content=npy_bytes(x), headers=OTHER)
    assert reply.status_code == 200, reply.text
    assert_same_bits(from_npy(reply.content), x.T)
    reply = server.http.put("/v1/store/note", json={"tensors": {"x": [1.5, 2.5]}}, headers=OTHER)
    assert reply.is_success, reply.text


def test_a_key_that_fills_the_queue_is_refused_alone(roomy):
    with sending(roomy, [evaluation(ENDLESS)] * 273) as clients:
        (refused,) = wait_until(lambda: answered(clients), 120)
        assert_problem(read_reply(refused), 503, "OVERLOADED")
        assert_ordinary_requests_are_answered(roomy)
        assert not answered(clients)


def test_connections_share_where_there_are_no_keys():
    with (
        Server(threads=2, deadline_s=600, memory_budget_bytes="4GiB") as server,
        sending(server, [evaluation(ENDLESS)] * 20) as clients,
    ):
        wait_until(lambda: reserved(server) > 17 * 16e6, 120)
        assert_ordinary_requests_are_answered(server)
        assert not answered(clients)


def test_memory_is_taken_from_a_key_whose_jobs_fill_the_budget(tight):
    with sending(tight, [evaluation(ENDLESS.replace("1000", "1900"))]) as (client,):
        wait_until(lambda: reserved(tight) > 82 * MIB)
        assert_ordinary_requests_are_answered(tight, rows=30_000)
        assert_problem(read_reply(client), 503, "OVERLOADED")


def test_memory_is_taken_from_a_keys_stalled_upload(tight):
    upload = request_head(TRANSPOSE, 100 * MIB + 1, HEAVY) + bytes(100 * MIB)
    with sending(tight, [upload]) as (client,):
        wait_until(lambda: 100 * MIB < reserved(tight) < 101 * MIB)
        assert_ordinary_requests_are_answered(tight, rows=25_000)
        assert_problem(read_reply(client), 503, "OVERLOADED")


@pytest.mark.parametrize("route", ["", f"/binary?shape={100 * MIB}"])
def test_memory_is_taken_from_a_keys_unread_reply(tight, route):
    body = npy_bytes(np.array(True)) if route else b'{"x": true, "shape": [%d]}' % (100 * MIB)
    request = request_head(f"/v1/ops/expand{route}", len(body), HEAVY) + body
    with sending(tight, [request]) as (client,):
        assert client.recv(12) == b"HTTP/1.1 200"
        assert_ordinary_requests_are_answered(tight, rows=25_000)
        wait_until(lambda: reserved(tight) == 0)


def test_calls_that_cannot_be_interrupted_hold_up_nobody_and_end_with_their_clients(roomy):
    with sending(roomy, [evaluation(UNSTOPPABLE)] * 2) as clients:
        wait_until(lambda: len(helper_processes_of(roomy.process.pid)) == 2, 120)
        assert_ordinary_requests_are_answered(roomy)
        assert not answered(clients)
    wait_until(lambda: not helper_processes_of(roomy.process.pid))


def test_a_library_call_is_judged_by_the_deadline_and_not_by_an_estimate():
    with serving(deadline_s=1, memory_budget_bytes="4GiB") as server:
        reply = server.http.post("/v1/evaluate", json={"program": UNSTOPPABLE}, headers=HEAVY)
        assert_problem(reply, 504, "DEADLINE_EXCEEDED")
        wait_until(lambda: not helper_processes_of(server.process.pid))
        # LAPACK reads these eigenvalues off the diagonal.
        triangular = {"program": "np.linalg.eigvals(np.eye(2000))"}
        assert server.http.post("/v1/plan", json=triangular, headers=HEAVY).status_code == 200


def test_the_memory_of_many_small_arrays_does_not_stay():
    def resident():
        return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * mmap.PAGESIZE

    program = """
parts = [np.cumsum(x + i) for i in range(1100)]
total = sum(part[-1] for part in parts)
sum(part * total for part in parts)[0]
"""
    fields = {"program": program, "inputs": {"x": {"dtype": "float64", "data": [0] * 25_000}}}
    with serving(memory_budget_bytes="4GiB") as server:
        before = resident()
        for _ in range(2):
            assert server.http.post("/v1/evaluate", json=fields, headers=OTHER).status_code == 200
        wait_until(lambda: resident() < before + 64 * MIB)
