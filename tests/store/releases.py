"""Releases and repeats. Each back end's test file imports these, and gives `replicas`."""

import gzip
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

from tensorwire.errors import CODES
from tests.server import request_head, wait_until
from tests.support import assert_problem, npy_bytes

WEIGHTS = {"w": {"dtype": "float32", "data": [1, 2, 3]}}
EXAMPLE = {"x": {"dtype": "float32", "data": [1, 0, 1]}}


@pytest.fixture
def at(replicas):
    """The path of an entry of the test's own."""
    path = f"/v1/store/r{uuid.uuid4().hex[:8]}"
    yield path
    replicas.a.http.delete(path)


def ok(reply):
    assert reply.is_success, reply.text
    return reply


def problem_in(reply, code):
    return assert_problem(reply, CODES[code].status, code)


def keyed(key="k"):
    return {"Idempotency-Key": key}


def value(http, at, program):
    reply = ok(http.post(f"{at}/evaluate", json={"program": program, "encoding": "flat"}))
    return reply.json()["outputs"]["result"]["data"]


def history(http, at):
    programs = ok(http.get(f"{at}/programs")).json()["programs"]
    return [(each["number"], each["program"]) for each in programs]


def test_a_release_that_fails_its_example_changes_nothing(replicas, at):
    a, b = replicas.a.http, replicas.b.http
    entry = {"tensors": WEIGHTS, "program": "x @ w", "example": EXAMPLE}
    described = ok(a.put(at, json=entry)).json()
    assert (described["program_number"], described["has_example"]) == (1, True)
    for reply in (
        b.put(f"{at}/program", json={"program": "x @ w[:2]"}),
        b.put(f"{at}/program", json={"example": {"x": [1, 2]}}),
        b.put(at, json={"tensors": {"w": [1, 2]}}),
        b.put(f"{at}/binary", files={"w": npy_bytes(np.ones(2))}),
    ):
        assert problem_in(reply, "SHAPE_MISMATCH")["context"]["example"] is True
    assert a.get(at).json() == described
    ok(b.put(f"{at}/binary", files={"w": npy_bytes(np.ones(3))}))
    assert a.get(f"{at}/programs").json()["example"] == EXAMPLE
    assert not ok(b.put(at, json={"tensors": {"w": [1, 2]}, "example": None})).json()["has_example"]


def test_the_example_gives_the_models_metadata_and_travels_in_a_download(replicas, at):
    a, b, model = replicas.a.http, replicas.b.http, at.replace("v1/store", "v2/models")
    body = (
        '{"tensors": {"w": [[1.5, 2]], "ids": {"dtype": "string", "data": ["a"]}},'
        "\"program\": \"{'found': ids[np.isin(ids, some) & (ids == t)], 'y': w * e + x}\","
        '"example": {"some": ["a", "b"], "t": "a", "e": 0.10000000000000000001, "x": [NaN]}}'
    )
    assert ok(a.put(at, content=body)).json()["inputs"] == ["some", "t", "x", "e"]
    metadata = b.get(model).json()
    assert [tuple(each.values()) for each in metadata["inputs"] + metadata["outputs"]] == [
        ("some", "BYTES", [2]),
        ("t", "BYTES", []),
        ("e", "FP64", []),
        ("x", "FP64", [1]),
        ("found", "BYTES", [1]),
        ("y", "FP64", [1, 2]),
    ]
    assert b.get(f"{model}/config").json()["input"][0]["data_type"] == "TYPE_STRING"
    assert '0.10000000000000000001,"x":["NaN"]' in b.get(f"{at}/programs").text
    download = a.get(f"{at}/binary").content
    ok(a.put(at, json={"tensors": WEIGHTS, "program": None, "example": None}))
    bare = a.get(f"{at}/binary").content
    ok(b.put(f"{at}/binary", content=download))
    assert a.get(model).json() == metadata
    assert not ok(b.put(f"{at}/binary", content=bare)).json()["has_example"]


def test_only_an_unchanged_download_is_restored_though_its_example_fails(replicas, at):
    http = replicas.a.http
    ok(http.put(at, json={"tensors": WEIGHTS, "program": "x @ w", "example": EXAMPLE}))
    ok(http.post(f"{at}/update", json={"program": "w = w[:2]"}))
    download = http.get(f"{at}/binary").content
    assert ok(http.put(f"{at}/binary", content=download)).json()["has_example"]
    problem_in(http.put(f"{at}/binary?program=x-w", content=download), "SHAPE_MISMATCH")
    form = {"inputs": download}
    assert ok(http.put(f"{at}/binary", files=form)).json()["has_example"]
    problem_in(http.put(f"{at}/binary", files=form, data={"program": "x-w"}), "SHAPE_MISMATCH")
    problem_in(http.put(f"{at}/binary", content=download[:-1] + b"\1"), "SHAPE_MISMATCH")


def test_programs_are_numbered_and_can_be_brought_back(replicas, at):
    a, b = replicas.a.http, replicas.b.http
    ok(a.put(at, json={"tensors": WEIGHTS}))
    assert history(b, at) == []
    ok(a.put(f"{at}/program", json={"program": "w + 1", "if_number": 0}))
    ok(b.post(f"{at}/update", json={"program": "w += 1"}))
    ok(b.put(at, json={"tensors": WEIGHTS, "program": "w + 1"}))
    ok(a.put(f"{at}/program", json={"program": "w + 2", "if_number": 1}))
    stale = b.put(f"{at}/program", json={"program": "w + 3", "if_number": 1})
    assert problem_in(stale, "VERSION_MISMATCH")["context"]["number"] == 2
    assert ok(b.put(f"{at}/program", json={"program": None})).json()["program_number"] is None
    assert ok(b.put(f"{at}/program", json={"number": 1})).json()["program"] == "w + 1"
    assert history(a, at) == [(3, "w + 1"), (2, "w + 2"), (1, "w + 1")]
    ok(a.put(f"{at}-next", json={"tensors": WEIGHTS, "program": "w + 4"}))
    ok(a.put(at, json={"from": at.rpartition("/")[2] + "-next"}))
    ok(a.delete(f"{at}-next"))
    assert history(b, at)[:2] == [(4, "w + 4"), (3, "w + 1")]
    for number in range(5, 23):
        ok(b.put(f"{at}/program", json={"program": f"w + {number} # {'long ' * 500}"}))
    assert [number for number, _ in history(a, at)] == [*range(22, 2, -1)]
    problem_in(a.put(f"{at}/program", json={"number": 2}), "NOT_FOUND")
    for fields in {}, {"if_number": 22}, {"number": 3, "program": "w"}, {"example": [1]}:
        problem_in(a.put(f"{at}/program", json=fields), "INVALID_REQUEST")


def test_of_racing_releases_with_one_if_number_one_wins(replicas, at):
    ok(replicas.a.http.put(at, json={"tensors": WEIGHTS, "program": "w"}))

    def release(n):
        http = (replicas.a, replicas.b)[n % 2].http
        return http.put(f"{at}/program", json={"program": f"w + {n}", "if_number": 1}).status_code

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(release, range(6))) == [200] + [412] * 5


TABLE = {"tensors": {"ids": [1, 2], "n": [0, 0]}, "key": "ids"}
FILE = safetensors.numpy.save({"ids": np.array([7]), "n": np.array([7])})
WRITES = {
    "put": ("PUT", "", json.dumps(TABLE)),
    "put a file": ("PUT", "/binary", FILE),
    "put a program": ("PUT", "/program", '{"program": "n", "if_number": 0}'),
    "delete": ("DELETE", "", b""),
    "update": ("POST", "/update", '{"program": "n += 1; print(n)", "outputs": ["n"]}'),
    "update by a file": ("POST", "/update/binary?program=n[0]=5&outputs=n", b""),
    "rows": ("POST", "/rows", '{"delete": [1]}'),
    "rows by a file": ("POST", "/rows/binary", FILE),
    "rows that change nothing": ("POST", "/rows", '{"delete": [9]}'),
}


@pytest.mark.parametrize("write", WRITES)
def test_a_repeat_gets_the_first_reply_and_changes_nothing(replicas, at, write):
    (method, route, body), a, b = WRITES[write], replicas.a.http, replicas.b.http
    headers = keyed() | {"If-Match": ok(a.put(at, json=TABLE)).headers["etag"]}
    first = ok(a.request(method, at + route, content=body, headers=headers))
    assert "idempotent-replayed" not in first.headers

    def assert_replayed(http):
        before = http.get(at).headers.get("etag")
        again = http.request(method, at + route, content=body, headers=headers)
        assert (again.status_code, again.content) == (first.status_code, first.content)
        for name in "etag", "content-type":
            assert again.headers.get(name) == first.headers.get(name)
        assert again.headers["idempotent-replayed"] == "true"
        assert http.get(at).headers.get("etag") == before

    assert_replayed(b)
    ok(b.put(at, json={"tensors": {"ids": [1, 9], "n": [3, 3]}, "key": "ids"}))
    assert_replayed(a)
    ok(a.delete(at))
    assert_replayed(b)
    assert at.rpartition("/")[2] not in b.get("/v1/store").text


def test_a_key_serves_one_request_of_one_api_key_to_one_entry(replicas, at):
    a, b, add = replicas.a.http, replicas.b.http, {"program": "n += 1"}
    ok(a.put(at, json={"tensors": {"n": 0}}))
    problem_in(a.post(f"{at}/update", json={"program": "m"}, headers=keyed()), "INVALID_PROGRAM")
    ok(a.post(f"{at}/update", json=add, headers=keyed()))
    for other in (
        b.post(f"{at}/update", json={"program": "n += 2"}, headers=keyed()),
        b.put(f"{at}/binary", content=npy_bytes(np.ones(1)), headers=keyed()),
        b.delete(at, headers=keyed()),
        b.delete(at, headers=keyed("two words")),
        b.delete(at, headers=keyed("")),
    ):
        assert "Idempotency-Key" in problem_in(other, "INVALID_REQUEST")["detail"]
    ok(replicas.http(replicas.b, "second").post(f"{at}/update", json=add, headers=keyed()))
    ok(a.put(f"{at}-copy", json={"from": at.rpartition("/")[2]}))
    ok(a.post(f"{at}-copy/update", json=add, headers=keyed()))
    assert (value(b, at, "n"), value(b, f"{at}-copy", "n")) == ([2], [3])
    ok(a.delete(f"{at}-copy"))


def test_the_body_of_a_file_or_a_compressed_request_is_matched_whole(replicas, at):
    a, b = replicas.a.http, replicas.b.http
    file, creating = npy_bytes(np.ones(50_000)), keyed() | {"If-None-Match": "*"}
    first = ok(a.put(f"{at}/binary", content=file, headers=creating))
    assert ok(b.put(f"{at}/binary", content=file, headers=creating)).content == first.content
    other = b.put(f"{at}/binary", content=file[:-1] + b"\0", headers=creating)
    problem_in(other, "INVALID_REQUEST")
    packed, headers = gzip.compress(b'{"program": "n = 1", "save": ["n"]}'), keyed("z")
    headers["Content-Encoding"] = "gzip"
    replies = [ok(http.post(f"{at}/update", content=packed, headers=headers)) for http in (a, b)]
    assert replies[0].content == replies[1].content


@pytest.mark.parametrize("count", [40_000, 600_000])
def test_a_reply_too_large_to_keep_says_that_the_write_was_applied(replicas, at, count):
    a, b = replicas.a.http, replicas.b.http
    ok(a.put(at, json={"tensors": {"n": 0}}))
    body = {"program": f"n += 1; big = np.zeros({count}, int)", "outputs": ["big"]}
    first = ok(a.post(f"{at}/update", json=body, headers=keyed())).json()
    again = problem_in(b.post(f"{at}/update", json=body, headers=keyed()), "ALREADY_APPLIED")
    assert (again["context"]["version"], value(b, at, "n")) == (first["version"], [1])


def test_racing_repeats_on_all_workers_and_replicas_are_applied_once(replicas, at):
    ok(replicas.a.http.put(at, json={"tensors": {"n": 0}}))
    # Large enough that the receipts move from the head to parts.
    body = {"program": "n += 1; noise = np.sin(np.arange(100) + n)", "outputs": ["n", "noise"]}

    def send(n):
        http = (replicas.a, replicas.b)[n % 2].http
        reply = ok(http.post(f"{at}/update", json=body, headers=keyed(f"k{n // 4}")))
        return n // 4, reply.json()["outputs"]["n"]["data"][0]

    with ThreadPoolExecutor(8) as pool:
        answers = set(pool.map(send, range(100)))
    assert sorted(count for _, count in answers) == [*range(1, 26)]
    assert {send(0), send(51)} <= answers
    assert value(replicas.b.http, at, "n") == [25]


def test_a_write_whose_reply_was_lost_is_not_applied_again(replicas, at):
    b = replicas.b.http
    ok(b.put(at, json={"tensors": {"n": 0}}))
    body = b'{"program": "n += 1", "outputs": ["n"]}'
    headers = keyed() | {"Authorization": "Bearer main"}
    with replicas.a.connect() as lost:
        lost.sendall(request_head(f"{at}/update", len(body), headers) + body)
        wait_until(lambda: value(b, at, "n") == [1])
    again = ok(b.post(f"{at}/update", content=body, headers=headers))
    assert again.json()["outputs"]["n"]["data"] == value(b, at, "n") == [1]


def test_support_for_repeats_is_announced(replicas):
    for path in "/health/live", "/health/ready", "/v1/store", "/v1/store/missing":
        assert replicas.b.http.get(path).headers["idempotency-window"] == "900"
