"""Tables and copies, as a caller sees them."""

import json

import numpy as np
import pytest
import safetensors.numpy

from tests.support import assert_problem, npy_bytes

AT = "/v1/store/table"
COLUMNS = {
    "ids": {"dtype": "string", "data": ["a-1", "é", "007"]},
    "vectors": {"dtype": "float32", "data": [[1, 0], [0, 1], [3, 4]]},
    "rank": [10, 20, 30],
}


@pytest.fixture
def http(server):
    table = {"tensors": COLUMNS, "key": "ids", "columns": None, "program": "rank.sum()"}
    assert server.http.put(AT, json=table).json()["columns"] == [*COLUMNS]
    return server.http


def rows_in(http, at=AT):
    outputs = http.post(f"{at}/evaluate", json={"program": "ids, vectors, rank"}).json()["outputs"]
    ids, vectors, rank = (each["data"] for each in outputs.values())
    assert len(set(ids)) == len(ids)
    return {key: (vectors[n], rank[n]) for n, key in enumerate(ids)}


def counts_of(reply):
    assert reply.status_code == 200, reply.text
    assert reply.headers["etag"] == f'"{reply.json()["version"]}"'
    return [reply.json()[name] for name in ("inserted", "updated", "deleted")]


def test_one_write_inserts_updates_and_deletes(http):
    long = "a-1, and then much longer than any key so far"
    upsert = {"ids": [long, "007"], "vectors": [[0.5, 2], [5, 6]], "rank": [40, 31]}
    reply = http.post(f"{AT}/rows", json={"upsert": upsert, "delete": ["a-1", "missing"]})
    assert counts_of(reply) == [1, 1, 1]
    assert reply.json()["tensors"]["vectors"] == {"dtype": "float32", "shape": [3, 2]}
    assert rows_in(http) == {"é": ([0, 1], 20), "007": ([5, 6], 31), long: ([0.5, 2], 40)}
    # The row that fills the gap is itself given only some columns.
    change = {"upsert": {"ids": ["007"], "rank": [32]}, "delete": ["é", long]}
    assert counts_of(http.post(f"{AT}/rows", json=change)) == [0, 1, 2]
    assert rows_in(http) == {"007": ([5, 6], 32)}
    assert counts_of(http.post(f"{AT}/rows", json={"delete": ["007"]})) == [0, 0, 1]
    assert counts_of(http.post(f"{AT}/rows", json={"upsert": upsert})) == [2, 0, 0]


@pytest.mark.parametrize("change", [{"delete": []}, {"delete": ["a"]}, {"upsert": {"ids": []}}])
def test_a_change_of_nothing_keeps_the_version(http, change):
    version = http.get(AT).json()["version"]
    reply = http.post(f"{AT}/rows", json=change)
    assert (counts_of(reply), reply.json()["version"]) == ([0, 0, 0], version)


def test_rows_from_a_file_or_a_form(http):
    file = safetensors.numpy.save({"n": np.arange(4), "x": np.zeros(4), "scale": np.array(2.0)})
    http.put("/v1/store/table-of-numbers/binary?key=n&columns=x", content=file)
    change = {"n": np.array([9, 1]), "x": np.array([0.5, 1.5]), "delete": np.array([0])}
    at = "/v1/store/table-of-numbers/rows/binary"
    assert counts_of(http.post(at, content=safetensors.numpy.save(change))) == [1, 1, 1]
    form = {"delete": ("keys.npy", npy_bytes(np.array([2, 3])))}
    assert counts_of(http.post(at, files=form)) == [0, 0, 2]
    table = safetensors.numpy.load(http.get("/v1/store/table-of-numbers/binary").content)
    assert (dict(zip(table["n"], table["x"], strict=True)), table["scale"]) == ({9: 0.5, 1: 1.5}, 2)
    assert_problem(http.post(at, content=npy_bytes(np.ones(1))), 422, "INVALID_REQUEST", "names")


@pytest.mark.parametrize(
    ("path", "body", "code", "mentions"),
    [
        ("/rows", {}, "INVALID_REQUEST", "`upsert`, `delete` or both"),
        ("/rows", {"upsert": {"rank": [1]}}, "INVALID_REQUEST", "needs the key"),
        ("/rows", {"upsert": {"ids": ["é"], "rnak": [1]}}, "INVALID_REQUEST", "'rank'"),
        ("/rows", {"upsert": {"ids": ["new"], "rank": [1]}}, "INVALID_REQUEST", "'vectors'"),
        ("/rows", {"upsert": {"ids": ["é", "é"]}}, "INVALID_REQUEST", "twice"),
        ("/rows", {"upsert": {"ids": ["é"]}, "delete": ["é"]}, "INVALID_REQUEST", "twice"),
        ("/rows", {"upsert": {"ids": ["é"], "rank": [1, 2]}}, "SHAPE_MISMATCH", "2 rows"),
        ("/rows", {"upsert": {"ids": ["é"], "vectors": [1, 2]}}, "SHAPE_MISMATCH", "[rows, 2]"),
        ("/rows", {"upsert": {"ids": ["é"], "rank": [1.5]}}, "INVALID_TENSOR", "rank"),
        ("/rows", {"upsert": {"ids": ["é"], "rank": ["high"]}}, "INVALID_TENSOR", "rank"),
        ("/rows", {"delete": [7]}, "DTYPE_MISMATCH", "ext"),
        ("/rows", {"upsert": {"ids": ["é"], "rank": {"dtype": "int8", "data": [1]}}},
         "DTYPE_MISMATCH", "int64"),
        ("/update", {"program": "rank = rank[1:]"}, "SHAPE_MISMATCH", "'rank'"),
        ("/update", {"program": "ids[0] = ids[1]"}, "INVALID_REQUEST", "twice"),
        ("/update", {"program": "n = 1", "save": ["n"]}, "SHAPE_MISMATCH", "`columns`"),
        ("", {"tensors": {"x": [1]}}, "INVALID_REQUEST", "A PUT keeps key"),
        ("", {"tensors": {"ids": [1, 1]}}, "INVALID_REQUEST", "twice"),
        ("", {"tensors": {"ids": [1.5]}}, "DTYPE_MISMATCH", "integers or strings"),
        ("", {"tensors": {"ids": [1], "delete": [1]}}, "INVALID_REQUEST", "'delete'"),
        ("", {"tensors": {"ids": [1]}, "columns": ["y"]}, "INVALID_REQUEST", "'y'"),
        ("", {"tensors": {"x": [1]}, "key": None, "columns": ["x"]}, "INVALID_REQUEST", "`key`"),
        ("", {"from": "absent"}, "NOT_FOUND", "'absent'"),
        ("", {"from": "../other/table"}, "INVALID_REQUEST", "cannot name"),
        ("", {"from": "table", "program": "1"}, "INVALID_REQUEST", "exact"),
    ],
)  # fmt: skip
def test_a_refusal_changes_nothing(http, path, body, code, mentions):
    before = http.get(AT).json()
    reply = http.request("POST" if path else "PUT", AT + path, json=body)
    assert_problem(reply, 404 if code == "NOT_FOUND" else 422, code, mentions)
    assert http.get(AT).json() == before


def test_rows_need_a_table_at_the_version_that_is_named(http):
    change = {"json": {"delete": ["é"]}}
    assert_problem(http.post("/v1/store/absent/rows", **change), 404, "NOT_FOUND")
    stale = {"if-match": "0"}
    assert_problem(http.post(f"{AT}/rows", headers=stale, **change), 412, "VERSION_MISMATCH")
    http.put(AT, json={"tensors": COLUMNS, "key": None})
    assert_problem(http.post(f"{AT}/rows", **change), 422, "INVALID_REQUEST", "no table")


def test_a_put_keeps_the_key_and_a_download_restores_exactly_its_own(http):
    def kept(reply):
        return [reply.json()[name] for name in ("key", "columns", "program")]

    tensors = {"n": [1], "x": [2], "scale": 3}
    table = {"tensors": tensors, "key": "n", "columns": ["x"], "program": "x"}
    assert kept(http.put(AT, json=table)) == ["n", ["n", "x"], "x"]
    assert kept(http.put(AT, json={"tensors": tensors})) == ["n", ["n", "x"], "x"]
    assert kept(http.put(AT, json={"tensors": tensors, "columns": []}))[1] == ["n", "x"]
    with_key = http.get(f"{AT}/binary").content
    header = json.loads(with_key[8 : 8 + int.from_bytes(with_key[:8], "little")])
    assert header["__metadata__"]["columns"] == '["x"]'
    assert kept(http.put(AT, json={"tensors": tensors, "key": None})) == [None, None, "x"]
    without = http.get(f"{AT}/binary").content
    assert kept(http.put(f"{AT}/binary", content=with_key)) == ["n", ["n", "x"], "x"]
    assert kept(http.put(f"{AT}/binary", content=without)) == [None, None, "x"]


def test_a_copy_goes_its_own_way(http):
    rows, original = rows_in(http), http.get(AT).json()
    copy = http.put("/v1/store/table-copy", json={"from": "table"}).json()
    assert copy["version"] != original["version"]
    assert copy == original | {
        "name": "table-copy",
        "version": copy["version"],
        "program_number": 1,
    }
    http.post("/v1/store/table-copy/rows", json={"delete": ["é"]})
    assert rows_in(http) == rows
    http.delete(AT)
    assert rows_in(http, "/v1/store/table-copy") == {key: rows[key] for key in ("a-1", "007")}
