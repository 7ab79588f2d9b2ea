"""The `/binary` routes with forms and .npz files, and the formats of their replies."""

import json

import numpy as np
import pytest
import safetensors.numpy

from tensorwire.core.job import Job
from tensorwire.formats.files import read_file
from tests.support import as_body, assert_problem, assert_same_bits, from_npy, npy_bytes, npz_bytes

A = np.float32([[1, 2], [3, 4]])
NPY, EVALUATE, PIPELINE = npy_bytes(A), "/v1/evaluate/binary", "/v1/pipeline/binary"
STEPS = json.dumps([{"id": "t", "op": "transpose", "x": "a"}])


def post(server, path, *parts, **query):
    """A part is `(name, text)`, `(name, bytes)` or `(name, (file name, bytes))`."""
    files = [(name, (None, v) if isinstance(v, str) else v) for name, v in parts]
    path = path if path.startswith("/") else f"/v1/ops/{path}/binary"
    return server.http.post(path, files=files, params=query)


def tensors_in(reply, suffix):
    assert reply.status_code == 200, reply.text
    assert reply.headers["content-disposition"] == f'attachment; filename="result.{suffix}"'
    assert read_file(Job(), as_body(reply.content)).format == suffix
    if suffix == "safetensors":
        return read_file(Job(), as_body(reply.content)).arrays
    return {"result": from_npy(reply.content)} if suffix == "npy" else dict(from_npy(reply.content))


@pytest.mark.parametrize(
    ("path", "parts", "expected"),
    [
        ("matmul", [("b", npy_bytes(A.T)), ("a", NPY)], A @ A.T),
        ("matmul", [("a", NPY), ("b", npz_bytes(True, any=A))], A @ A),
        ("matmul", [("a", NPY), ("b", safetensors.numpy.save({"a": -A, "b": A}))], A @ A),
        ("multiply", [("a", NPY), ("b", "2")], A * 2),
        ("multiply", [("a", NPY), ("b", ".5")], A / 2),
        ("multiply", [("a", NPY), ("b", b"\xef\xbb\xbf[1, 0]\r\n")], A * np.float32([1, 0])),
        ("sum", [("x", NPY), ("axes", "0"), ("keepdims", "true")], A.sum(0, keepdims=True)),
        ("transpose", [("x", NPY), ("perm", npy_bytes(np.int8([0, 1])))], A),
        ("transpose", [("x", NPY), ("perm", ("perm", b"0,1"))], A),
        ("transpose", [("inputs", ("any.npy", NPY))], A.T),
        ("transpose", [("x", NPY), ("inputs", '{"perm": null}')], A.T),
        ("concat", [("tensors", NPY)], A),
        ("concat", [("tensors", NPY), ("tensors", "[[5, 6]]")], np.float32([*A, [5, 6]])),
        ("concat", [("tensors.1", NPY), ("tensors.0", npy_bytes(-A))], np.concat([-A, A])),
        (EVALUATE, [("program", "a[:k] * k"), ("a", NPY), ("k", "1")], A[:1]),
        (EVALUATE, [("program", ("job.py", "\ufeffµ = a\r\nµ + 1".encode())), ("a", NPY)], A + 1),
        (EVALUATE, [("program", "b = -a\nc = a"), ("a", NPY), ("outputs", "b")], -A),
        (EVALUATE, [("program", "-outputs"), ("inputs.outputs", NPY)], -A),
        (EVALUATE, [("program", "a * seed"), ("a", NPY), ("inputs.seed", "2")], A * 2),
        (EVALUATE, [("program", "-x"), ("inputs", ("tmp-1.npy", NPY))], -A),
        (
            EVALUATE,
            [("program", "a - b"), ("inputs", ("C:\\b.npy", NPY)), ("inputs", '{"a": 0}')],
            -A,
        ),
        (PIPELINE, [("steps", STEPS), ("a", NPY)], A.T),
        (PIPELINE, [("steps", f'{{"steps": {STEPS}}}'), ("a", NPY), ("outputs", "a")], A),
    ],
)
def test_forms(server, path, parts, expected):
    assert_same_bits(tensors_in(post(server, path, *parts), "npy")["result"], expected.copy())


def test_a_typed_number_is_rounded_once(server):
    # As a float64 this is halfway between two float32s, and would be rounded down.
    reply = post(server, "multiply", ("a", NPY), ("b", "1.00000005960464477539062500001"))
    assert from_npy(reply.content)[0, 0] == np.nextafter(np.float32(1), np.float32(2))


@pytest.mark.parametrize("compressed", [False, True])
def test_npz_on_each_route(each_server, compressed):
    body = npz_bytes(compressed, a=A, b=A.T)
    for path, query, expected in [
        ("/v1/ops/matmul/binary", {}, {"result": A @ A.T}),
        (EVALUATE, {"program": "p, q = a + b, a - b"}, {"p": A + A.T, "q": A - A.T}),
        (PIPELINE, {"steps": STEPS, "outputs": "t, a"}, {"t": A.T, "a": A}),
    ]:
        got = tensors_in(each_server.http.post(path, content=body, params=query), "npz")
        np.testing.assert_equal(got, expected)


def test_a_lone_npy_is_the_programs_only_input(server):
    reply = server.http.post(EVALUATE, content=NPY, params={"program": "m = m @ m\nsum(m, axis=0)"})
    assert tensors_in(reply, "npy")["result"].tolist() == [22, 32]
    reply = server.http.post(EVALUATE, content=NPY, params={"program": "a @ b"})
    assert_problem(reply, 422, "INVALID_REQUEST", "reads 'a' and 'b'")


def test_what_the_first_format_cannot_hold_comes_as_safetensors(server):
    assert len(tensors_in(post(server, "qr", ("x", NPY)), "safetensors")) == 2
    assert tensors_in(post(server, "sum", ("x", "[1, 2]")), "safetensors")["result"] == 3
    for file in (NPY, npz_bytes(x=A)):
        reply = post(server, "cast", ("x", file), dtype="bfloat16")
        assert_same_bits(tensors_in(reply, "safetensors")["result"], A.astype("bfloat16"))


@pytest.mark.parametrize("encoding", ["flat", "nested", "base64"])
def test_encoding_asks_for_the_json_routes_reply(server, encoding):
    a = {"dtype": "float32", "data": A.tolist()}
    for path, fields, reply in [
        ("/v1/ops/inverse", {"x": a}, post(server, "inverse", ("x", NPY), encoding=encoding)),
        (
            "/v1/evaluate",
            {"program": "-a", "inputs": {"a": a}},
            post(server, EVALUATE, ("a", NPY), ("program", "-a"), ("encoding", encoding)),
        ),
    ]:
        assert reply.content == server.http.post(path, json=fields | {"encoding": encoding}).content
        assert reply.headers["content-type"] == "application/json"
        assert "content-disposition" not in reply.headers


@pytest.mark.parametrize(
    ("path", "parts", "status", "mentions"),
    [
        ("sum", [("x", "a.npy")], 400, "after an @"),
        ("sum", [("x", b"ID3\x04\0")], 415, "In the part 'x'"),
        ("sum", [("x", NPY[:-1])], 400, "In the part 'x': The .npy file is cut short"),
        ("sum", [("x", NPY), ("x", NPY)], 422, "twice"),
        ("sum", [("file", NPY)], 422, "'file' is not a field"),
        ("sum", [("x", npz_bytes(p=A, q=A))], 422, "call the part inputs"),
        ("sum", [("x", NPY), ("encoding", "csv")], 422, "'flat'"),
        ("sum", [("x", NPY), ("axes", "0" * (5 << 20))], 422, "4,194,304 bytes"),
        ("concat", [("tensors", npz_bytes(**{"tensors.0": A, "tensors.1": A}))], 422, "unclear"),
        ("add", [("a", NPY), ("b", "1,5")], 400, "In the part 'b'"),
        (EVALUATE, [("a", NPY)], 422, "the part `program`"),
        (EVALUATE, [("program", b"\xff\xfea\0"), ("a", NPY)], 400, "UTF-8"),
        (EVALUATE, [("program", "b"), ("a", NPY)], 422, "'b' is not an input"),
        (PIPELINE, [("a", NPY)], 422, "the part `steps`"),
    ],
)
def test_refusals(server, path, parts, status, mentions):
    reply = post(server, path, *parts)
    assert (reply.status_code, mentions in reply.json()["detail"]) == (status, True), reply.text
