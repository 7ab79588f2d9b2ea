"""Text in every format, against the libraries that users read and write them with."""

import base64
import io

import numpy as np
import pytest
import safetensors.numpy
import tritonclient.http as triton

WORDS = np.array([["b", "é"], ["", 'a "long" [one], \\ 𝄞\n']])
FLIPPED = WORDS[::-1, ::-1].tolist()
PADDED = np.strings.encode(WORDS)


def padded_bytes(text):
    return text[..., None].view(np.uint8)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def marked(array):
    return safetensors.numpy.save({"x": array}, {"string": "x"})


@pytest.mark.parametrize(
    "given", [{"data": WORDS.tolist()}, {"data": WORDS.ravel().tolist(), "shape": [2, 2]}]
)
def test_json(server, given):
    body = {"x": {"dtype": "string", **given}, "encoding": "nested"}
    for _ in range(3):
        reply = server.http.post("/v1/ops/flip", json=body).json()
        assert reply == {"result": {"dtype": "string", "shape": [2, 2], "data": FLIPPED}}


def test_a_long_list_is_read_and_written_in_slices(server):
    ids = [f"id-{n}" * (1 + n // 69_999) for n in range(70_000)]
    reply = server.http.post("/v1/ops/flip", json={"x": {"dtype": "string", "data": ids}})
    assert reply.json()["result"]["data"] == ids[::-1]


def test_base64(server):
    digits = base64.b64encode(PADDED.astype("S40")).decode()
    body = {"x": {"dtype": "string", "shape": [2, 2], "base64": digits}}
    result = server.http.post("/v1/ops/flip", json=body).json()["result"]
    assert base64.b64decode(result["base64"]) == PADDED[::-1, ::-1].tobytes()


@pytest.mark.parametrize("array", [WORDS, WORDS.astype(">U40", order="F"), PADDED])
def test_npy(server, array):
    reply = server.http.post("/v1/ops/flip/binary", content=npy(array))
    result = np.load(io.BytesIO(reply.content))
    assert (result.dtype, result.tolist()) == (WORDS.dtype, FLIPPED)


def test_safetensors(server):
    reply = server.http.post("/v1/ops/flip/binary", content=marked(padded_bytes(PADDED)))
    result = safetensors.numpy.load(reply.content)["result"]
    assert result.tolist() == padded_bytes(PADDED)[::-1, ::-1].tolist()
    assert b'"string":"result"' in reply.content
    empty = marked(np.zeros((2, 0), np.uint8))
    reply = server.http.post("/v1/ops/flip/binary?encoding=flat", content=empty)
    assert reply.json()["result"]["data"] == ["", ""]


@pytest.mark.parametrize("binary", [True, False])
def test_tritons_client(server, binary):
    given = triton.InferInput("x", [2, 2], "BYTES")
    given.set_data_from_numpy(PADDED.astype(object), binary)
    wanted = triton.InferRequestedOutput("result", binary)
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        result = client.infer("flip", [given], outputs=[wanted]).as_numpy("result")
    assert result.tolist() == (PADDED[::-1, ::-1].tolist() if binary else FLIPPED)


def test_quoted_values_are_text_beside_text_in_an_op(server):
    ids = {"dtype": "string", "data": ["7", "007", "a"]}

    def equal(b):
        reply = server.http.post("/v1/ops/equal", json={"a": ids, "b": b}).json()
        return reply.get("code") or reply["result"]["data"]

    assert equal("007") == [False, True, False]
    assert equal("a") == [False, False, True]
    assert equal(["7", "7", "a longer one"]) == [True, False, False]
    assert equal(7) == equal([7, 7, 7]) == "DTYPE_MISMATCH"


def test_a_stored_filter_follows_each_request(server):
    tenants = {"dtype": "string", "data": ["acme", "12", "012"]}
    entry = {"tensors": {"tenant": tenants}, "program": "np.isin(tenant, some) | (tenant == t)"}
    assert server.http.put("/v1/store/text", json=entry).json()["tensors"] == {
        "tenant": {"dtype": "string", "shape": [3]}
    }
    for t, some in [("acme", "x"), ("12", "012"), ("x", "12"), ("012", "acme")] * 8:
        body = {"inputs": {"t": t, "some": [some]}}
        reply = server.http.post("/v1/store/text/evaluate", json=body).json()
        assert reply["outputs"]["result"]["data"] == [x in (t, some) for x in tenants["data"]]
    update = {"program": "tenant[1] = t", "inputs": {"t": "longer than the column"}}
    assert server.http.post("/v1/store/text/update", json=update).status_code == 200
    file = server.http.get("/v1/store/text/binary").content
    assert server.http.put("/v1/store/text/binary", content=file).status_code == 200
    reply = server.http.post("/v1/store/text/evaluate", json={"program": "tenant"}).json()
    assert reply["outputs"]["result"]["data"] == ["acme", "longer than the column", "012"]
    server.http.delete("/v1/store/text")


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [
        ('["a\\u0000"]', "INVALID_TENSOR", "NUL"),
        ('["\\ud800"]', "INVALID_TENSOR", "Unicode"),
        ('["a", 1]', "INVALID_TENSOR", "holds 1; put it in quotes"),
        ('["a", null]', "INVALID_TENSOR", "holds null"),
        ('[["a"], []]', "INVALID_TENSOR", "rectangular"),
        pytest.param(
            '["' + "x" * 3_000_000 + '"' + ',""' * 30_000 + "]", "LIMIT_EXCEEDED", "", id="vast"
        ),
    ],
)
def test_bad_json(server, data, code, words):
    body = f'{{"x": {{"dtype": "string", "data": {data}}}}}'
    problem = server.http.post("/v1/ops/flip", content=body).json()
    assert problem["code"] == code
    assert words in problem["detail"]


@pytest.mark.parametrize(
    ("file", "code"),
    [
        (marked(np.uint8([[97, 0, 98]])), "INVALID_TENSOR"),
        (marked(np.uint8([[0xFF]])), "INVALID_TENSOR"),
        (marked(np.uint8([[0xC3], [0xA9]])), "INVALID_TENSOR"),
        (marked(np.int8([[97]])), "MALFORMED_BODY"),
        (npy(np.array(["a\0b"])), "INVALID_TENSOR"),
        (npy(np.uint32([0xD800]).view("U1")), "INVALID_TENSOR"),
        (npy(np.uint32([0x110000]).view("U1")), "INVALID_TENSOR"),
    ],
    ids=range(7),
)
def test_bad_files(server, file, code):
    assert server.http.post("/v1/ops/flip/binary", content=file).json()["code"] == code


@pytest.mark.parametrize("data", [b"\5\0\0\0ab", b"\1\0\0\0ab", b"\2\0\0\0a\0", b"\1\0\0\0\xff"])
def test_bad_binary_strings(server, data):
    head = b'{"inputs":[{"name":"x","shape":[1],"datatype":"BYTES",'
    head += b'"parameters":{"binary_data_size":%d}}]}' % len(data)
    headers = {"Inference-Header-Content-Length": str(len(head))}
    reply = server.http.post("/v2/models/flip/infer", content=head + data, headers=headers)
    assert "INVALID_TENSOR" in reply.text
