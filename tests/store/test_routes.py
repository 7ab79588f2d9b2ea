"""The store's routes, over both transports and with no keys."""

import functools
import gzip
import json

import numpy as np
import pytest
import safetensors.numpy
import tritonclient.http as triton

from tensorwire.client import Client
from tensorwire.core.dtypes import ALL_DTYPES
from tests.store.isolation import reads_of, writes_of
from tests.store.replicas import by_express_lane, post_at_once
from tests.support import assert_problem, assert_same_bits, npy_bytes, random_bits

SEARCH = "scores, ids = top_k(vectors @ q, 2)"
VECTORS = np.array([[1, 0], [0, 1], [3, 4]], np.float32)


@pytest.fixture
def http(each_server):
    """With the entry `found`."""
    file = safetensors.numpy.save({"vectors": VECTORS}, {"program": SEARCH})
    assert each_server.http.put("/v1/store/found/binary", content=file).status_code == 200
    return each_server.http


def data_of(reply):
    assert reply.status_code == 200, reply.text
    return {name: tensor["data"] for name, tensor in reply.json()["outputs"].items()}


def test_upload_set_a_program_and_call(http):
    first = http.put("/v1/store/vectors/binary", content=npy_bytes(VECTORS)).json()
    assert (first["program"], first["inputs"]) == (None, [])
    assert_problem(http.post("/v1/store/vectors/evaluate"), 422, "INVALID_REQUEST", "no program")
    reply = http.put("/v1/store/vectors/program", json={"program": SEARCH})
    version = reply.json()["version"]
    assert (
        reply.json()
        == http.get("/v1/store/vectors").json()
        == {
            "name": "vectors",
            "version": version,
            "size_bytes": len(http.get("/v1/store/vectors/binary").content),
            "tensors": {"vectors": {"dtype": "float32", "shape": [3, 2]}},
            "program": SEARCH,
            "program_number": 1,
            "has_example": False,
            "inputs": ["q"],
            "key": None,
            "columns": None,
        }
    )
    assert version != first["version"]
    for q in range(2, 16):
        reply = http.post("/v1/store/vectors/evaluate", json={"inputs": {"q": [1, q]}})
        assert data_of(reply) == {"scores": [3 + 4 * q, q], "ids": [2, 1]}
        assert reply.headers["etag"] == f'"{version}"'
    # The same request again, which by now is a familiar one.
    http.put("/v1/store/vectors/program", json={"program": "vectors.T @ vectors @ q"})
    assert data_of(http.post("/v1/store/vectors/evaluate", json={"inputs": {"q": [1, 0]}})) == {
        "result": [10, 12]
    }
    assert http.put("/v1/store/vectors/program", json={"program": None}).json()["program"] is None
    assert http.delete("/v1/store/vectors").status_code == 204
    assert_problem(http.delete("/v1/store/vectors"), 404, "NOT_FOUND", "'vectors'")
    assert_problem(
        http.post("/v1/store/vectors/evaluate", json={"inputs": {"q": [1, 0]}}), 404, "NOT_FOUND"
    )


@pytest.mark.accelerator_only
@pytest.mark.parametrize(
    ("path", "fields"),
    [("/v1/store/quick/evaluate", {}), ("/v1/evaluate", {"program": "load('quick') * k"})],
)
def test_the_express_lane_follows_every_change(each_server, http, path, fields):
    call = functools.partial(post_at_once, each_server, path, fields | {"inputs": {"k": [2.0]}})
    for w, program in (([1.0], "w * k"), ([2.0], "w * k"), ([0.5, 4], "k * w")):
        put = http.put("/v1/store/quick", json={"tensors": {"w": w}, "program": program})
        for reply in (call(), by_express_lane(call)):
            assert data_of(reply) == {"result": [2 * each for each in w]}
            assert reply.headers.get("etag") == (None if fields else put.headers["etag"])
    assert_problem(call({"Host": "rebound.example"}), 403, "FORBIDDEN_ORIGIN")
    assert fields or call({"If-Match": '"old"'}).status_code == 412
    http.delete("/v1/store/quick")
    assert_problem(call(), 404, "NOT_FOUND")


def test_every_dtype_and_layout_comes_back_bit_for_bit(each_server):
    random = np.random.default_rng(0)
    tensors = {dtype.name: random_bits(random, (3, 5), dtype) for dtype in ALL_DTYPES}
    tensors |= {"layer.0/é": np.float32(2), "empty": np.zeros((0, 3))}
    wide = random.normal(size=(700, 300))
    with Client(each_server.url) as client:
        client.store.put("every", tensors)
        got = client.store.get("every")
        assert list(got) == list(tensors)
        for name, array in tensors.items():
            assert_same_bits(got[name], array)
            assert_same_bits(client.evaluate(f"load('every/{name}')")["result"], array)
        for body, headers in (
            (npy_bytes(np.asfortranarray(wide).astype(">f8")), {}),
            (iter([npy_bytes(wide)]), {}),
            (gzip.compress(npy_bytes(wide), 1), {"content-encoding": "gzip"}),
        ):
            assert each_server.http.put(
                "/v1/store/every/binary", content=body, headers=headers
            ).is_success
            assert_same_bits(client.store.get("every")["every"], wide)


def test_json_tensors_with_no_dtype_are_stored_as_they_suggest(http):
    tensors = {"n": 0, "mean": [0.5, 1], "half": {"dtype": "float16", "data": [1]}}
    described = http.put("/v1/store/typed", json={"tensors": tensors}).json()["tensors"]
    assert [each["dtype"] for each in described.values()] == ["int64", "float64", "float16"]


@pytest.mark.parametrize(
    ("method", "route", "body", "code", "mentions"),
    [
        ("PUT", "found", {"tensors": {}}, "INVALID_REQUEST", "empty"),
        ("PUT", "found", {"tensor": {"x": 1}}, "INVALID_REQUEST", "Did you mean 'tensors'"),
        ("PUT", "found", {"tensors": {"x": 1}, "program": "x +"}, "INVALID_PROGRAM", "Line 1"),
        ("PUT", "found", {"tensors": {"__metadata__": 1}}, "INVALID_REQUEST", "reserves"),
        ("PUT", "found/program", {"program": "x\nx +"}, "INVALID_PROGRAM", "Line 2"),
        ("PUT", "found", {"tensors": {"x": 1}, "program": ""}, "INVALID_PROGRAM", "empty"),
        ("PUT", "found/program", {}, "INVALID_REQUEST", "program is missing"),
        ("PUT", "absent/program", {"program": "1"}, "NOT_FOUND", "'absent'"),
        ("PUT", "found/binary", {"tensors": {"x": 1}}, "UNSUPPORTED_MEDIA_TYPE", "JSON goes"),
        ("PUT", "found/binary", npy_bytes(VECTORS)[:-1], "MALFORMED_BODY", "cut short"),
        ("PUT", "found/binary", b"", "INVALID_REQUEST", "empty"),
        ("PUT", "found/binary", npy_bytes(np.uint8([2]).view(bool)), "INVALID_TENSOR", "bool"),
        ("PUT", "found/binary?progam=1", npy_bytes(VECTORS), "INVALID_REQUEST", "'progam'"),
        ("DELETE", "found?force=1", b"", "INVALID_REQUEST", "query"),
        ("POST", "found/evaluate", {"inputs": {"vectors": 1}}, "INVALID_REQUEST", "'vectors'"),
        ("POST", "found/evaluate", {"program": ""}, "INVALID_PROGRAM", "empty"),
        ("POST", "found/evaluate", {}, "INVALID_PROGRAM", "'q'"),
        ("POST", "found/update", {}, "INVALID_REQUEST", "program is missing"),
        ("POST", "found", {}, "METHOD_NOT_ALLOWED", "PUT"),
        ("POST", "add/update", {"program": "x = 1", "save": ["x"]}, "INVALID_REQUEST", "an op"),
        *[
            ("PUT", name, {"tensors": {"x": 1}}, "INVALID_REQUEST", name)
            for name in ("add", "pipeline", "evaluate", "Docs", "-a")
        ],
    ],
)
def test_a_refusal_changes_nothing(http, method, route, body, code, mentions):
    before = http.get("/v1/store").json()
    content = body if isinstance(body, bytes) else json.dumps(body)
    problem = http.request(method, f"/v1/store/{route}", content=content).json()
    assert (problem["code"], mentions in problem["detail"]) == (code, True), problem
    assert http.get("/v1/store").json() == before


def test_conditions(http):
    etag = http.get("/v1/store/found").headers["etag"]
    for route in ("", "/binary"):
        assert (
            http.get(f"/v1/store/found{route}", headers={"if-none-match": etag}).status_code == 304
        )
        assert (
            http.head(f"/v1/store/found{route}", headers={"if-none-match": '"old"'}).status_code
            == 200
        )
    for method, path, more in reads_of("found")[:4] + writes_of("found"):
        reply = http.request(method, path, headers={"if-match": '"old"'}, **more)
        assert assert_problem(reply, 412, "VERSION_MISMATCH")["context"]["version"] == etag.strip(
            '"'
        )
    for name, header in (("found", "if-none-match"), ("absent", "if-match")):
        for method, path, more in writes_of(name):
            assert_problem(
                http.request(method, path, headers={header: "*"}, **more), 412, "VERSION_MISMATCH"
            )
    for spelling in ("{}", "W/{}", '"old", {}', "*"):
        reply = http.put(
            "/v1/store/found/program",
            json={"program": "1"},
            headers={"if-match": spelling.format(etag)},
        )
        etag = reply.headers["etag"]
    assert http.delete("/v1/store/found", headers={"if-match": etag.strip('"')}).status_code == 204


def test_load_is_a_function_and_a_step(http):
    program = "v = load('found')\nv[0] = 9\nv.sum(), np.load('found/vectors').sum()"
    assert data_of(http.post("/v1/evaluate", json={"program": program})) == {
        "result.0": [26],
        "result.1": [9],
    }
    steps = [
        {"id": "v", "op": "load", "name": "found/vectors"},
        {"id": "s", "op": "matmul", "a": "v", "b": [1, 1]},
    ]
    assert data_of(http.post("/v1/pipeline", json={"steps": steps})) == {"s": [1, 1, 7]}
    steps[0]["name"] = "found/vector"
    problem = assert_problem(
        http.post("/v1/pipeline", json={"steps": steps}), 404, "NOT_FOUND", "Did you mean 'vectors'"
    )
    assert problem["context"]["step"] == "v"
    http.put(
        "/v1/store/pair", json={"tensors": {"a": 1, "b": 2}, "program": "load('found')[a] * b"}
    )
    assert data_of(http.post("/v1/store/pair/evaluate")) == {"result": [0, 2]}
    for program, code, mentions in (
        ("1\nload('absent')", "NOT_FOUND", "Line 2, column 1: There is no entry 'absent'"),
        ("name = 'found'\nload(name)", "INVALID_PROGRAM", "in the call itself"),
    ):
        problem = http.post("/v1/evaluate", json={"program": program}).json()
        assert (problem["code"], mentions in problem["detail"]) == (code, True), problem
    by_name = {"program": "pair = load('pair')\npair['a'] + pair['b']"}
    assert data_of(http.post("/v1/evaluate", json=by_name)) == {"result": [3]}
    whole = {"steps": [{"id": "v", "op": "load", "name": "pair"}]}
    assert_problem(http.post("/v1/pipeline", json=whole), 422, "INVALID_REQUEST", "'pair/a'")
    own = "def load(name):\n    return 1\nload('absent')"
    assert data_of(http.post("/v1/evaluate", json={"program": own})) == {"result": [1]}


def test_a_plan_counts_no_memory_for_stored_tensors(http):
    http.put(
        "/v1/store/large/binary",
        content=npy_bytes(np.zeros((500, 1000))),
        params={"program": "large[3] * q"},
    )
    inputs = {"q": {"dtype": "float64", "shape": [1000]}}
    for recipe in (
        {"entry": "large"},
        {"entry": "large", "program": "q - large[0]"},
        {"program": "load('large')[1] + q"},
    ):
        plan = http.post("/v1/plan", json=recipe | {"inputs": inputs}).json()
        assert plan["tensors"]["result"] == {"dtype": "float64", "shape": [1000]}
        assert plan["peak_bytes"] < 2_000_000


def test_an_entry_is_a_model_for_tritons_client(each_server, http):
    client = triton.InferenceServerClient(each_server.url.removeprefix("http://"))
    assert client.is_model_ready("found")
    assert not client.is_model_ready("absent")
    metadata = client.get_model_metadata("found")
    assert [[each["name"] for each in metadata[side]] for side in ("inputs", "outputs")] == [
        ["q"],
        ["scores", "ids"],
    ]
    q = triton.InferInput("q", [2], "FP32").set_data_from_numpy(np.float32([1, 2]))
    result = client.infer(
        "found", [q], outputs=[triton.InferRequestedOutput("ids")], request_id="7"
    )
    assert result.as_numpy("ids").tolist() == [2, 1]
    assert (result.get_response()["model_name"], result.get_response()["id"]) == ("found", "7")
    client.close()
    for n in range(12):
        q = {"name": "q", "shape": [2], "datatype": "FP32", "data": [n, 0]}
        assert http.post("/v2/models/found/infer", json={"inputs": [q]}).json()["outputs"][0][
            "data"
        ] == [3 * n, n]


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example:8000"},
        {
            "host": "rebound.example",
            "origin": "http://rebound.example",
            "sec-fetch-site": "same-origin",
        },
        {"origin": "https://evil.example"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_a_page_of_another_site_can_neither_read_nor_write(http, headers):
    http.put("/v1/store/found/program", json={"program": "vectors"})
    for _ in range(2):
        assert all(
            http.request(method, path, **more).is_success
            for method, path, more in reads_of("found")[2::2]
        )
    for name in ("found", "absent"):
        for method, path, more in [*reads_of(name), *writes_of(name), ("GET", "/v1/store", {})]:
            code = http.request(method, path, headers=headers, **more).json()["code"]
            assert code == ("UNKNOWN_OP" if path.endswith("/ready") else "FORBIDDEN_ORIGIN"), path
    assert "found" not in http.post("/v2/repository/index", headers=headers).text
    assert "tensorwire_store" not in http.get("/metrics", headers=headers).text
    assert http.get("/v1/store/found", headers={"sec-fetch-site": "same-origin"}).is_success
