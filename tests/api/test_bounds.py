"""Limits, overload, deadlines, and clients that stall or leave."""

import contextlib
import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorwire.engine.served_job import REQUEST_BYTES
from tests.server import Server, read_reply, request_head, wait_until
from tests.support import assert_problem, assert_same_bits, from_npy, npy_bytes, npz_bytes

MIB = 1 << 20
BINARY = "/v1/ops/transpose/binary"
SMALL = {"x": [[4, 2], [2, 2]]}


def endless_pipeline():
    """A small request whose steps each fit the deadline, but which would run for minutes."""
    steps = [{"id": "s0", "op": "expand", "x": "zero", "shape": [1000, 1000]}]
    steps += [{"id": f"s{i + 1}", "op": "matmul", "a": f"s{i}", "b": f"s{i}"} for i in range(999)]
    return json.dumps({"inputs": {"zero": 0}, "steps": steps}).encode()


def reserved(server):
    return server.metric("tensorwire_reserved_bytes")


@pytest.fixture(scope="module")
def tight(transport):
    with Server(
        memory_budget_bytes="64MiB",
        max_body_bytes="48MiB",
        max_result_bytes="100MiB",
        threads=2,
        transport=transport,
    ) as server:
        yield server
        assert "INTERNAL" not in server.log


@pytest.fixture(scope="module")
def patient(transport):
    """As tight, but a request waits for memory until the test frees some."""
    constants = {"tensorwire.engine.served_job._WAIT_S": 600}
    limits = {"memory_budget_bytes": "64MiB", "max_body_bytes": "48MiB", "threads": 2}
    with Server(constants=constants, transport=transport, **limits) as server:
        yield server


@pytest.fixture(scope="module")
def impatient(transport):
    with Server(read_timeout_s=0.5, transport=transport) as server:
        yield server
        assert "INTERNAL" not in server.log


@pytest.fixture(scope="module")
def hurried(transport):
    with Server(deadline_s=0.5, threads=2, transport=transport) as server:
        yield server
        assert "INTERNAL" not in server.log


@contextlib.contextmanager
def holding_memory(server, nbytes):
    with server.connect() as client:
        client.sendall(request_head(BINARY, nbytes + 1) + bytes(nbytes))
        # Room that was lent for its result is taken back once it has stalled.
        wait_until(lambda: nbytes <= reserved(server) < nbytes + MIB)
        yield client
    wait_until(lambda: reserved(server) == 0)


def test_a_body_over_the_limit_however_it_comes(tight):
    with tight.connect() as client:
        client.sendall(request_head(BINARY, 10**15, {"Expect": "100-continue"}))
        assert_problem(read_reply(client), 413, "BODY_TOO_LARGE", "MAX_BODY_BYTES")
    body = bytes(49 * MIB)
    assert_problem(tight.http.post(BINARY, content=body), 413, "BODY_TOO_LARGE")
    assert_problem(tight.http.post(BINARY, content=iter([body])), 413, "BODY_TOO_LARGE")
    bomb = gzip.compress(body, 1) * 40
    reply = tight.http.post(BINARY, content=bomb, headers={"content-encoding": "gzip"})
    assert_problem(reply, 413, "BODY_TOO_LARGE", "decompressed")
    assert reserved(tight) == 0


def test_limits_hold_for_a_compressed_npz(tight):
    def post(op, **files):
        return tight.http.post(f"/v1/ops/{op}/binary", files=files)

    zeros = npz_bytes(True, x=np.zeros(33 * MIB, "u1"))
    assert from_npy(post("max", x=zeros).content)["result"] == 0
    assert_problem(post("add", a=zeros, b=zeros), 413, "BODY_TOO_LARGE", "once decompressed")
    # It fits in the budget, but not beside the result.
    assert_problem(post("add", a=zeros, b=b"1"), 422, "LIMIT_EXCEEDED", "budget")
    wait_until(lambda: reserved(tight) == 0)


@pytest.mark.parametrize(
    ("mebibytes", "mentions"), [(101, "over the limit"), (70, "budget"), (63, "budget")]
)
def test_what_can_never_fit_is_refused_even_when_busy(tight, mebibytes, mentions):
    with holding_memory(tight, 40 * MIB):
        reply = tight.http.post("/v1/ops/expand", json={"x": True, "shape": [mebibytes * MIB]})
    assert_problem(reply, 422, "LIMIT_EXCEEDED", mentions)


def test_overload_is_readable_mid_upload(tight):
    x = np.ones((2000, 1500))
    with holding_memory(tight, 40 * MIB):
        reply = tight.http.post(BINARY, content=npy_bytes(x))
    assert_problem(reply, 503, "OVERLOADED")
    assert reply.headers["retry-after"] == "1"
    assert_same_bits(from_npy(tight.http.post(BINARY, content=npy_bytes(x)).content), x.T)


def test_small_requests_have_room_beside_the_largest_upload(tight):
    with holding_memory(tight, 47 * MIB):
        for x in (np.eye(50), np.eye(150, dtype=bool)):
            assert tight.http.post("/v1/ops/transpose", json={"x": x.tolist()}).status_code == 200
        assert tight.http.post(BINARY, content=npy_bytes(np.eye(300))).status_code == 200


@pytest.mark.parametrize(("steps", "each"), [(1000, 2800), (30, 2800)])
def test_a_pipelines_arguments_are_counted_as_they_come(server, steps, each):
    listed = [{"id": f"s{i}", "op": "concat", "tensors": ["a"] * each} for i in range(steps)]
    reply = server.http.post("/v1/pipeline", json={"inputs": {"a": [1]}, "steps": listed})
    problem = assert_problem(reply, 422, "LIMIT_EXCEEDED")
    assert problem["context"].get("got", 0) <= 20_000 + each


def test_a_slow_job_with_a_small_body_leaves_the_small_thread(server):
    steps = [{"id": f"s{i}", "op": "inverse", "x": "a", "on_singular": "nan"} for i in range(800)]
    body = json.dumps(
        {
            "inputs": {"a": np.ones((3, 3)).tolist()},
            "steps": steps,
            "outputs": [step["id"] for step in steps],
        },
        separators=(",", ":"),
    ).encode()
    gone = 'tensorwire_requests_total{code="CLIENT_GONE",op="pipeline"}'
    before = server.metric(gone)
    with server.connect() as client:
        client.sendall(request_head("/v1/pipeline", len(body)) + body)
        client.shutdown(socket.SHUT_WR)
        # Only large jobs notice that their client has left.
        wait_until(lambda: server.metric(gone) == before + 1)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (BINARY, npy_bytes(np.ones((2000, 1500)))),
        ("/v1/ops/expand", json.dumps({"x": 1, "shape": [3 * MIB], "encoding": "base64"})),
    ],
    ids=["to upload", "to compute"],
)
def test_a_waiting_request_spares_small_ones_and_goes_on_when_memory_is_freed(patient, path, body):
    with ThreadPoolExecutor() as clients:
        with holding_memory(patient, 40 * MIB):
            waiting = clients.submit(patient.http.post, path, content=body)
            wait_until(lambda: patient.metric("tensorwire_queue_depth") == 1)
            assert patient.http.post("/v1/ops/inverse", json=SMALL).status_code == 200
            assert not waiting.done()
        assert waiting.result().status_code == 200


def test_crowds_get_their_own_answers_or_a_503(tight):
    """Each upload is small and each result large, so all hold some memory while wanting more."""

    def call(number):
        x = np.full((1, 300_000 + 1000 * (number % 3)), number, "i4")
        reply = tight.http.post("/v1/ops/expand/binary?shape=24,-1", content=npy_bytes(x))
        if reply.status_code == 200:
            assert (from_npy(reply.content) == number).all()
        return reply.status_code

    with ThreadPoolExecutor(12) as clients:
        statuses = list(clients.map(call, range(36)))
    assert {200} <= set(statuses) <= {200, 503}
    wait_until(lambda: reserved(tight) == 0)


def test_long_jobs_share_the_cpu_and_stop_when_their_clients_leave(each_server):
    server = each_server
    before = server.metric('tensorwire_requests_total{code="CLIENT_GONE",op="pipeline"}')
    body, x = endless_pipeline(), np.ones((500, 400))
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(server.connect()).sendall(
                request_head("/v1/pipeline", len(body)) + body
            )
        wait_until(lambda: reserved(server) > 64 * MIB)
        assert server.http.post("/v1/ops/inverse", json=SMALL).status_code == 200
        assert_same_bits(from_npy(server.http.post(BINARY, content=npy_bytes(x)).content), x.T)
    wait_until(lambda: reserved(server) == 0)
    assert (
        server.metric('tensorwire_requests_total{code="CLIENT_GONE",op="pipeline"}') == before + 4
    )


@pytest.fixture(scope="module")
def one_thread():
    with Server(deadline_s=30, threads=1, memory_budget_bytes="64GiB") as server:
        yield server


def test_an_exact_determinant_that_could_not_end_in_time(one_thread):
    x = np.random.default_rng(1).integers(-(2**40), 2**40, (1500, 1500))
    x[0] = x[1] + x[2]
    reply = one_thread.http.post("/v1/ops/det/binary", content=npy_bytes(x))
    assert_problem(reply, 422, "LIMIT_EXCEEDED", "exact arithmetic")


def test_the_deadline(hurried):
    reply = hurried.http.post("/v1/pipeline", content=endless_pipeline())
    assert_problem(reply, 504, "DEADLINE_EXCEEDED", "0.5 s")
    (line,) = wait_until(lambda: [x for x in hurried.log_lines() if x.get("status") == 504])
    assert 0 < line["queue_ms"] + line["decode_ms"] + line["compute_ms"] <= line["duration_ms"]
    assert line["encode_ms"] == 0


def test_work_that_could_not_meet_the_deadline_is_refused(one_thread):
    steps = [
        {"id": "big", "op": "expand", "x": "one", "shape": [11_000, 11_000]},
        {"id": "inv", "op": "inverse", "x": "big"},
    ]
    reply = one_thread.http.post("/v1/pipeline", json={"inputs": {"one": 1}, "steps": steps})
    assert_problem(reply, 422, "LIMIT_EXCEEDED", "deadline of 30 s")


@pytest.mark.parametrize(
    "start",
    [
        pytest.param(b"POST / HTTP/1.1\r\nX: ", marks=pytest.mark.accelerator_only),
        request_head(BINARY, 50 * MIB),
        request_head(BINARY, 1000),
    ],
    ids=["headers", "body", "small body"],
)
def test_a_trickle_does_not_hold_its_place(impatient, start):
    with impatient.stopped():
        client = impatient.connect()
        client.sendall(start)
    with client:
        client.settimeout(0.1)
        for _ in range(200):
            client.sendall(b"a")
            with contextlib.suppress(TimeoutError):
                assert client.recv(12) == b"HTTP/1.1 408"
                return
    pytest.fail("the trickle was never cut off")


def test_a_plan_refuses_what_the_body_limit_would(tight):
    def plan(mebibytes):
        inputs = {"x": {"dtype": "uint8", "shape": [mebibytes * MIB]}}
        steps = [{"id": "top", "op": "max", "x": "x"}]
        return tight.http.post("/v1/plan", json={"inputs": inputs, "steps": steps})

    assert plan(47).status_code == 200
    assert_problem(plan(48), 413, "BODY_TOO_LARGE", "MAX_BODY_BYTES")


@pytest.mark.parametrize(("senders", "sent"), [(60, 0), (60, 100_000), (3, 4 * MIB)])
def test_a_stalled_sender_holds_only_what_it_has_sent(tight, senders, sent):
    x = np.ones((1000, 1000))
    with contextlib.ExitStack() as stack:
        for _ in range(senders):
            client = stack.enter_context(tight.connect())
            client.sendall(request_head(BINARY, 30 * MIB) + bytes(sent))
        wait_until(lambda: reserved(tight) == senders * (sent + REQUEST_BYTES))
        assert tight.http.post("/v1/ops/inverse", json=SMALL).status_code == 200
        assert_same_bits(from_npy(tight.http.post(BINARY, content=npy_bytes(x)).content), x)
    wait_until(lambda: reserved(tight) == 0)


def test_uploads_that_pause_arrive_whole_and_do_not_block_one_another(tight):
    """Any one fits, but side by side they would fill the budget when little over half sent."""
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 256, (3072, 12 << 10), "u1") for _ in range(3)]
    bodies, first = [npy_bytes(x) for x in arrays], 3 * MIB + 17

    def finish(client, body):
        client.sendall(body[first:])
        return read_reply(client)

    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as threads:
        clients = [stack.enter_context(tight.connect()) for _ in bodies]
        for count, (client, body) in enumerate(zip(clients, bodies, strict=True), 1):
            client.sendall(request_head("/v1/ops/max/binary?axes=0", len(body)) + body[:first])
            wait_until(lambda count=count: reserved(tight) == count * (first + REQUEST_BYTES))
        replies = list(threads.map(finish, clients, bodies))
    assert {200} <= {reply.status_code for reply in replies} <= {200, 503}
    for reply, x in zip(replies, arrays, strict=True):
        if reply.status_code == 200:
            assert_same_bits(from_npy(reply.content), x.max(axis=0))


def test_the_first_in_line_outwaits_a_long_job(tight):
    endless, x = endless_pipeline(), np.ones((1500, 2200))
    with ThreadPoolExecutor() as clients:
        with tight.connect() as long_job:
            long_job.sendall(request_head("/v1/pipeline", len(endless)) + endless)
            wait_until(lambda: reserved(tight) > 16 * MIB)
            largest = clients.submit(tight.http.post, BINARY, content=npy_bytes(x))
            wait_until(lambda: tight.metric("tensorwire_queue_depth") >= 1)
            later = tight.http.post(BINARY, content=npy_bytes(x[:300]))
            assert_problem(later, 503, "OVERLOADED")
        assert_same_bits(from_npy(largest.result().content), x.T)


@pytest.mark.accelerator_only
def test_unfinished_heads_are_counted_and_the_oldest_make_way(tight):
    head = b"POST / HTTP/1.1\r\n" + b"X-Padding: %b\r\n" % (b"a" * 1000) * 60
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(tight.connect()) for _ in range(100)]
        clients[0].sendall(head)
        wait_until(lambda: reserved(tight) >= len(head))
        for client in clients[1:]:
            client.sendall(head)
        assert_problem(read_reply(clients[0]), 503, "OVERLOADED")
        refused = 'tensorwire_requests_total{code="OVERLOADED",op="none"}'
        wait_until(lambda: tight.metric(refused) >= 80)
        assert len(head) <= reserved(tight) <= 2 * MIB
        assert tight.http.post("/v1/ops/inverse", json=SMALL).status_code == 200
    wait_until(lambda: reserved(tight) == 0)
