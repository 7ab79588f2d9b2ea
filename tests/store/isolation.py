"""Spaces and read-only keys. Each back end's test file imports these, and gives `replicas`."""

import re

import numpy as np
import pytest

from tests.server import wait_until
from tests.support import assert_problem, npy_bytes

EMPTY_FILE = b"\2\0\0\0\0\0\0\0{}"


def reads_of(name):
    """Every way to use an entry that does not write it."""
    program, at = f"load('{name}')", f"/v1/store/{name}"
    step = {"id": "x", "op": "load", "name": name}
    return [
        ("GET", at, {}),
        ("GET", f"{at}/binary", {}),
        ("POST", f"{at}/evaluate", {"json": {}}),
        ("POST", f"{at}/evaluate/binary", {"content": EMPTY_FILE}),
        ("POST", "/v1/evaluate", {"json": {"program": program}}),
        ("POST", "/v1/evaluate/binary", {"content": EMPTY_FILE, "params": {"program": program}}),
        ("POST", "/v1/pipeline", {"json": {"steps": [step]}}),
        ("POST", "/v1/plan", {"json": {"program": program}}),
        ("POST", "/v1/plan", {"json": {"entry": name}}),
        (
            "POST",
            "/v2/models/evaluate/infer",
            {"json": {"inputs": [], "parameters": {"program": program}}},
        ),
        ("POST", f"/v2/models/{name}/infer", {"json": {"inputs": []}}),
        *[("GET", f"/v2/models/{name}{route}", {}) for route in ("", "/config", "/ready")],
    ]


def writes_of(name):
    at = f"/v1/store/{name}"
    return [
        ("PUT", f"{at}/program", {"json": {"program": "1"}}),
        ("POST", f"{at}/update", {"json": {"program": "x += 1"}}),
        ("POST", f"{at}/update/binary", {"content": EMPTY_FILE, "params": {"program": "x += 1"}}),
        ("POST", f"{at}/rows", {"json": {"delete": [1]}}),
        ("POST", f"{at}/rows/binary", {"files": {"delete": npy_bytes(np.ones(1, int))}}),
        ("PUT", at, {"json": {"from": name}}),
        ("DELETE", at, {}),
        ("PUT", at, {"json": {"tensors": {"x": 1}}}),
        ("PUT", f"{at}/binary", {"content": npy_bytes(np.ones(1))}),
    ]


def send(http, requests):
    return [
        http.request(method, path, headers={"x-request-id": "r"}, **more)
        for method, path, more in requests
    ]


def seen(replies, name):
    return [(reply.status_code, reply.text.replace(name, "NAME")) for reply in replies]


@pytest.mark.parametrize("key", ["other", "plain", None])
def test_another_spaces_entry_looks_like_none(replicas, key):
    replicas.store(replicas.b).put("secret", {"x": np.array([424242])}, "x")
    # Twice, to fill every cache.
    for _ in range(2):
        assert {reply.status_code for reply in send(replicas.b.http, reads_of("secret"))} == {200}
    stranger = replicas.http(replicas.b, key)
    there, absent = (
        seen(send(stranger, reads_of(name) + writes_of(name)[:4]), name)
        for name in ("secret", "sacred")
    )
    assert there == absent
    assert {status for status, _ in there} <= {401, 404}
    lists = (
        stranger.get("/v1/store"),
        stranger.post("/v2/repository/index"),
        stranger.get("/metrics"),
    )
    assert not any("secret" in reply.text or 'space="main"' in reply.text for reply in lists)
    assert "secret" in replicas.b.http.post("/v2/repository/index").text
    assert 'entry="secret"' in replicas.b.http.get("/metrics").text
    assert "sacred" not in stranger.get("/metrics").text


def test_the_metrics_show_a_space_nothing_of_another(replicas):
    stranger, operator = (replicas.http(replicas.b, key) for key in ("other", "operator"))
    stranger.post("/v1/evaluate", json={"program": "1"})
    before = stranger.get("/metrics").text
    assert 'tensorwire_key_requests_total{key="other-team"}' in before
    store = replicas.store(replicas.b)
    store.put("watched", {"x": np.ones(50_000)}, "x * 2")
    store.evaluate("watched")
    replicas.b.http.post("/v1/ops/inverse", json={"x": [[0]]})
    replicas.http(replicas.b, "wrong").get("/v1/store")
    assert stranger.get("/metrics").text == before
    assert "main-team" not in before
    # Requests with no key are not those of the default space.
    assert "UNAUTHORIZED" not in replicas.http(replicas.b, "plain").get("/metrics").text
    everything = operator.get("/metrics").text
    for sample in (
        'tensorwire_key_requests_total{key="main-team",space="main"}',
        'tensorwire_key_requests_total{key="other-team",space="other"}',
        'tensorwire_requests_total{code="SINGULAR_MATRIX",op="inverse",space="main"}',
        'tensorwire_requests_total{code="UNAUTHORIZED",op="none",space=""}',
        '_count{entry="watched",op="store_evaluate",phase="compute",space="main"} 1.0',
        'tensorwire_store_bytes{space="main"}',
        'tensorwire_store_bytes{space="other"}',
        "tensorwire_queue_depth 0.0",
    ):
        assert sample in everything
    store.delete("watched")


def test_spaces_may_use_one_name(replicas):
    for key, value in (("main", 1), ("other", 2), ("plain", 3)):
        replicas.store(replicas.a, key).put("twin", {"k": value}, "arange(k)")
    for key, value in (("main", 1), ("other", 2), ("plain", 3), ("reader", 1)):
        http = replicas.http(replicas.b, key)
        for _ in range(2):
            assert http.post("/v1/store/twin/evaluate", json={}).json()["outputs"]["result"][
                "shape"
            ] == [value]
    assert "default/twin.safetensors" in replicas.place.paths()


def test_a_read_only_key_cannot_write(replicas):
    store, reader = replicas.store(replicas.b), replicas.http(replicas.b, "reader")
    version = store.put("shown", {"x": np.ones(1)}, "x += 1")["version"]
    assert {reply.status_code for reply in send(reader, reads_of("shown"))} == {200}
    for reply in send(reader, writes_of("shown") + writes_of("unborn")):
        assert_problem(reply, 403, "FORBIDDEN", "read-only")
    assert store.describe("shown")["version"] == version


@pytest.mark.parametrize(
    "name", ["%2E%2E", "..%2Fother%2Ftwin", ".drafts", "a%00", "a%0A", "A", "a" * 129]
)
def test_a_name_stays_in_its_space(replicas, name):
    before = replicas.place.paths()
    replies = send(replicas.b.http, reads_of(name) + writes_of(name))
    assert {reply.status_code for reply in replies} <= {400, 404, 422}
    for path in ("../other/twin", "twin/../../other/twin", "/etc/passwd"):
        reply = replicas.b.http.post("/v1/evaluate", json={"program": f"load('{path}')"})
        assert reply.status_code in (404, 422)
    assert replicas.place.paths() == before


def test_the_log_and_the_metrics_name_the_key(replicas):
    store, server = replicas.store(replicas.b), replicas.b
    before = server.metric('tensorwire_key_requests_total{key="main-team"}')
    store.put("counted", [1])
    assert server.metric('tensorwire_key_requests_total{key="main-team"}') == before + 1
    listed = store.list()
    assert server.metric('tensorwire_store_entries{space="main"}') == len(listed)
    files = [each for each in replicas.place.paths() if re.match(r"main/\w", each)]
    stored = sum(len(replicas.place.read(each)) for each in files)
    assert server.metric('tensorwire_store_bytes{space="main"}') == stored
    server.http.get("/v1/store", headers={"x-request-id": "named"})
    line = wait_until(lambda: [each for each in server.log.splitlines() if '"named"' in each])[0]
    assert '"op":"store_list"' in line
    assert '"key":"main-team"' in line
