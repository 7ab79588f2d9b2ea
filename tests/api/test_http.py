"""The JSON and binary routes, and HTTP itself."""

import base64
import gzip
import http.client
import json
import re
import socket
import struct
import zlib

import numpy as np
import pytest
import safetensors.numpy

from tensorwire.api.routes.catalog import PIPELINES
from tensorwire.core.dtypes import BFLOAT16
from tests.server import read_reply, request_head, wait_until
from tests.support import assert_problem, assert_same_bits, from_npy, npy_bytes, random_bits

TRANSPOSE = "/v1/ops/transpose"
BODY = b'{"x": [[1, 2]]}'
ANSWER = {"result": {"dtype": "int64", "shape": [2, 1], "data": [[1], [2]]}}


@pytest.fixture
def server(each_server):
    return each_server


def test_integers_in_quotes_serve_as_parameters(server):
    body = {
        "x": {"shape": ["1", "2"], "data": ["1", "2"]},
        "perm": ["1", "0"],
        "encoding": "nested",
    }
    assert server.http.post(TRANSPOSE, json=body).json() == ANSWER


def test_the_headline_request(server):
    form = {"content-type": "application/x-www-form-urlencoded", "accept": "text/html"}
    reply = server.http.post("/v1/ops/inverse", content='{"x": [[4, 2], [2, 2]]}', headers=form)
    assert (
        reply.text == '{"result":{"dtype":"float64","shape":[2,2],"data":[[0.5,-0.5],[-0.5,1.0]]}}'
    )
    phases = re.findall(r"(\w+);dur=\d+\.\d+", reply.headers["server-timing"])
    assert phases == ["queue", "decode", "compute", "encode"]


@pytest.mark.parametrize(
    ("tensors", "extra", "expected"),
    [
        ([[[1]], [[2]]], {}, {"data": [[1], [2]]}),
        ([[[1]], {"data": [2], "shape": [1, 1]}], {}, {"data": [1, 2]}),
        ([[[1]], {"dtype": "int8", "shape": [1, 1], "base64": "Ag"}], {}, {"base64": "AQI="}),
        ([[[1]], {"data": [2], "shape": [1, 1]}], {"encoding": "nested"}, {"data": [[1], [2]]}),
    ],
)
def test_the_reply_follows_the_request(server, tensors, extra, expected):
    result = server.http.post("/v1/ops/concat", json={"tensors": tensors} | extra).json()["result"]
    assert result.items() >= expected.items()


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code", "mentions"),
    [
        ("GET", "/nowhere", "", 404, "NOT_FOUND", "/nowhere"),
        ("GET", "/static/none.js", "", 404, "NOT_FOUND", ""),
        ("POST", "/v1/ops/transpoze/binary", "", 404, "UNKNOWN_OP", "'transpose'"),
        ("POST", "/v1/ops/" + "é" * 1000, "", 404, "UNKNOWN_OP", ""),
        ("GET", TRANSPOSE, "", 405, "METHOD_NOT_ALLOWED", "POST"),
        ("POST", "/health/live", "", 405, "METHOD_NOT_ALLOWED", "GET"),
        ("POST", TRANSPOSE, "", 400, "MALFORMED_BODY", "empty"),
        ("POST", TRANSPOSE, "[1]", 422, "INVALID_REQUEST", "object"),
        ("POST", TRANSPOSE, '{"x": [1], "x": [2]}', 422, "INVALID_REQUEST", "twice"),
        ("POST", TRANSPOSE, '{"x": [1], "encoding": "hex"}', 422, "INVALID_REQUEST", "'flat'"),
        ("POST", TRANSPOSE, '{"x": [1], "perm": [NaN]}', 422, "INVALID_REQUEST", "perm[0]"),
        (
            "POST",
            TRANSPOSE,
            '{"x": [1], "perm": [1%s]}' % ("0" * 5000),
            422,
            "INVALID_REQUEST",
            "perm",
        ),
        ("POST", TRANSPOSE, '{"x": [1], "\\ud800": 1}', 422, "INVALID_REQUEST", "\\ud800"),
        ("POST", TRANSPOSE, json.dumps({"😀" * 9000: 1}), 422, "INVALID_REQUEST", ""),
        (
            "POST",
            TRANSPOSE,
            json.dumps({"x": [1], "perm": [0] * 99_999}),
            422,
            "LIMIT_EXCEEDED",
            "perm",
        ),
        ("POST", TRANSPOSE + "?perm=0,1", '{"x": [[1]]}', 422, "INVALID_REQUEST", "query"),
        ("POST", "/v1/pipeline?outputs=a", "{}", 422, "INVALID_REQUEST", "query"),
        ("POST", "/v1/plan?outputs=a", "{}", 422, "INVALID_REQUEST", "query"),
        ("POST", TRANSPOSE + "/binary", '{"x": [[1]]}', 415, "UNSUPPORTED_MEDIA_TYPE", ".npy"),
        ("POST", "/v1/ops/concat", '{"tensors": [1, 2]}', 422, "SHAPE_MISMATCH", "scalar"),
        (
            "POST",
            "/v1/ops/concat",
            '{"tensors": [[1]], "axis": true}',
            422,
            "INVALID_REQUEST",
            "axis",
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_every_failure_is_a_problem(server, method, path, body, status, code, mentions):
    reply = server.http.request(method, path, content=body)
    assert_problem(reply, status, code, mentions)
    assert ("allow" in reply.headers) == (status == 405)


def test_the_contracts_example_of_a_problem(server):
    tensors = [np.zeros((2, 3)).tolist(), np.zeros((2, 4)).tolist()]
    reply = server.http.post(
        "/v1/ops/concat", json={"tensors": tensors}, headers={"x-request-id": "abc-1"}
    )
    assert reply.json() == {
        "type": "about:blank",
        "title": "Unprocessable Content",
        "status": 422,
        "code": "SHAPE_MISMATCH",
        "detail": "concat along axis 0: tensors[1] has shape [2, 4] but tensors[0] has [2, 3]; "
        "they must agree on axis 1.",
        "pointer": "/tensors/1",
        "context": {"axis": 1, "expected": 3, "got": 4},
        "request_id": "abc-1",
    }


@pytest.mark.parametrize("given", ["a" * 200, 'a"b', "a b", "<x>"])
def test_an_odd_request_id_is_replaced(server, given):
    replaced = server.http.get("/health/live", headers={"x-request-id": given}).headers[
        "x-request-id"
    ]
    assert re.fullmatch("[0-9a-f]+-[0-9a-f]+", replaced)


def test_compressed_and_chunked_bodies(server):
    for coding, packed in [
        ("gzip", gzip.compress(BODY)),
        ("Deflate", zlib.compress(BODY)),
        ("identity", BODY),
    ]:
        for content in (packed, iter([packed[:3], packed[3:]])):
            assert (
                server.http.post(
                    TRANSPOSE, content=content, headers={"content-encoding": coding}
                ).json()
                == ANSWER
            )
    for coding, status, code in [
        ("gzip", 400, "MALFORMED_BODY"),
        ("br", 415, "UNSUPPORTED_MEDIA_TYPE"),
    ]:
        assert_problem(
            server.http.post(TRANSPOSE, content=BODY, headers={"content-encoding": coding}),
            status,
            code,
        )


@pytest.mark.parametrize("encoding", ["flat", "nested", "base64"])
@pytest.mark.parametrize("chunked", [False, True])
def test_large_json(server, encoding, chunked):
    x = np.random.default_rng(9).standard_normal((500, 700))
    body = json.dumps({"x": x.tolist(), "encoding": encoding}).encode()
    result = server.http.post(TRANSPOSE, content=iter([body]) if chunked else body).json()["result"]
    values = (
        np.frombuffer(base64.b64decode(result["base64"]))
        if encoding == "base64"
        else result["data"]
    )
    assert_same_bits(np.reshape(values, (700, 500)), x.T)


def test_many_tensors(server):
    tensors = [{"dtype": "int16", "shape": [1], "data": [i]} for i in range(10_001)]
    reply = server.http.post("/v1/ops/concat", json={"tensors": tensors[:-1]})
    assert reply.json()["result"]["data"] == list(range(10_000))
    assert_problem(
        server.http.post("/v1/ops/concat", json={"tensors": tensors}), 422, "LIMIT_EXCEEDED"
    )


@pytest.mark.parametrize(
    "query", ["perm=2,0,1", "perm=-1,%200,1", "perm=[2,0,1]", "perm=(2,+0,+1)"]
)
def test_npy_and_lists_as_people_type_them(server, query):
    x = np.asfortranarray(random_bits(np.random.default_rng(0), (70, 300, 50), "i4").astype(">i4"))
    reply = server.http.post(f"{TRANSPOSE}/binary?{query}", content=npy_bytes(x))
    assert_same_bits(from_npy(reply.content), x.transpose(2, 0, 1).astype("<i4"))


@pytest.mark.parametrize(
    "query", ["perm=1,a", "perm=1&perm=0", "prem=1,0", "x=1", "perm=1,,0", "perm=%ff"]
)
def test_bad_queries(server, query):
    assert_problem(
        server.http.post(f"{TRANSPOSE}/binary?{query}", content=npy_bytes(np.eye(2))),
        422,
        "INVALID_REQUEST",
    )


def test_safetensors_names(server):
    def post(path, tensors):
        return server.http.post(f"/v1/ops/{path}", content=safetensors.numpy.save(tensors))

    half = np.array([[1, 2]], BFLOAT16)
    ((name, tensor),) = safetensors.deserialize(post("transpose/binary", {"weights": half}).content)
    assert (name, tensor) == ("result", {"dtype": "BF16", "shape": [2, 1], "data": half.tobytes()})
    numbered = {f"tensors.{i}": np.array([i]) for i in range(12)}
    assert safetensors.numpy.load(post("concat/binary", numbered).content)[
        "result"
    ].tolist() == list(range(12))
    del numbered["tensors.4"]
    assert_problem(post("concat/binary", numbered), 422, "INVALID_REQUEST", "tensors.4")
    assert_problem(post("transpose/binary", {"a": half, "b": half}), 422, "INVALID_REQUEST", "'a'")
    reply = server.http.post("/v1/ops/add/binary", content=npy_bytes(np.eye(2)))
    assert_problem(reply, 422, "INVALID_REQUEST", "safetensors")
    reply = server.http.post("/v1/ops/cast/binary?dtype=bf16", content=npy_bytes(np.eye(2)))
    assert b'"dtype":"BF16"' in reply.content


@pytest.mark.parametrize("pipeline", PIPELINES, ids=lambda pipeline: pipeline.name)
def test_pipelines_agree_across_routes(server, pipeline):
    body = dict(pipeline.example)
    outputs = server.http.post("/v1/pipeline", json=body).json()["outputs"]
    planned = server.http.post("/v1/plan", json=body).json()
    inputs = {
        n: np.array(t["data"], t["dtype"]).reshape(t["shape"])
        for n, t in body.pop("inputs").items()
    }
    file = safetensors.numpy.save(inputs, {"pipeline": json.dumps(body)})
    from_file = safetensors.numpy.load(
        server.http.post("/v1/pipeline/binary", content=file).content
    )
    assert from_file.keys() == outputs.keys()
    for name, tensor in outputs.items():
        assert_same_bits(from_file[name].ravel(), np.array(tensor.pop("data"), tensor["dtype"]))
        assert planned["tensors"][name] == tensor
    assert planned["peak_bytes"] > sum(array.nbytes for array in inputs.values())


def test_a_plan_needs_no_data_and_gives_the_same_answer(server):
    body = PIPELINES[0].example
    bare = body | {"inputs": {"a": {"dtype": "float64", "shape": [3, 2]}}}
    assert (
        server.http.post("/v1/plan", json=bare).json()
        == server.http.post("/v1/plan", json=body).json()
    )
    assert_problem(server.http.post("/v1/pipeline", json=bare), 422, "INVALID_REQUEST", "data")


def test_an_upgrade_header_keeps_its_body(server):
    upgrade = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAEAAEAA",
    }
    with server.connect() as client:
        for padding in (b"", b" " * 300_000, b""):
            client.sendall(request_head(TRANSPOSE, len(BODY + padding), upgrade) + BODY + padding)
            assert read_reply(client).json() == ANSWER


def test_expect_continue(server):
    with server.connect() as client:
        client.sendall(request_head(TRANSPOSE, len(BODY), {"Expect": "100-continue"}))
        assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(BODY)
        assert read_reply(client).json() == ANSWER


def test_requests_sent_back_to_back_or_a_byte_at_a_time(server):
    bodies = [b'{"x": %d}' % i + b" " * (100_000 * (i % 3)) for i in range(9)]
    with server.connect() as client, client.makefile("rb") as stream:
        client.sendall(b"".join(request_head(TRANSPOSE, len(body)) + body for body in bodies))
        for i in range(9):
            assert stream.readline() == b"HTTP/1.1 200 OK\r\n"
            length = int(http.client.parse_headers(stream)["content-length"])
            assert json.loads(stream.read(length))["result"]["data"] == [i]
        for byte in request_head(TRANSPOSE, len(BODY)) + BODY:
            client.send(bytes([byte]))
        assert read_reply(client).json() == ANSWER


@pytest.mark.parametrize(
    "head",
    [
        b"\r\n" + request_head(TRANSPOSE, len(BODY)),
        request_head("http://localhost:1" + TRANSPOSE, len(BODY)),
        request_head(TRANSPOSE, "0" * 5000 + str(len(BODY))),
    ],
    ids=["empty line", "absolute", "zeros"],
)
@pytest.mark.accelerator_only
def test_rare_but_valid_heads_and_a_half_close(server, head):
    with server.connect() as client:
        client.sendall(head + BODY)
        client.shutdown(socket.SHUT_WR)
        assert read_reply(client).json() == ANSWER
        assert client.recv(1) == b""


def test_a_refusal_that_nobody_reads_is_still_logged(server):
    for number in range(20):
        with server.connect() as client:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.sendall(
                request_head(TRANSPOSE, 3, {"X-Request-ID": f"unread-{number}"}) + b"{x}"
            )
    wait_until(lambda: server.log.count('"unread-') == 20)
    assert "traceback" not in server.log


def test_a_range_of_an_asset_is_ignored(server):
    reply = server.http.get("/static/playground/main.js", headers={"range": "bytes=9-1"})
    assert reply.status_code == 200


@pytest.mark.parametrize(
    "spelling", ["9007199254740993.0", '"9007199254740993.0"', "9.007199254740993e15"]
)
def test_an_integer_parameter_is_exact_in_any_spelling(server, spelling):
    body = f'{{"x": [9007199254740999], "max": {spelling}}}'
    assert server.http.post("/v1/ops/clip", content=body).json()["result"]["data"] == [2**53 + 1]


def test_a_parameter_just_past_int64_is_not_rounded_into_it(server):
    body = {"x": [1], "before": [1], "after": [0], "value": -(2**63) - 1}
    assert_problem(server.http.post("/v1/ops/pad", json=body), 422, "INVALID_REQUEST", "value")


@pytest.mark.accelerator_only
def test_http_1_0_and_head(server):
    body = b'{"x": 7, "shape": [1000000]}'
    with server.connect() as client:
        client.sendall(
            request_head("/v1/ops/expand", len(body)).replace(b"HTTP/1.1", b"HTTP/1.0") + body
        )
        reply = read_reply(client)
    assert "transfer-encoding" not in reply.headers
    assert reply.json()["result"]["data"] == [7] * 1_000_000
    assert [
        server.http.head(path).status_code for path in ("/health/live", "/nowhere", "/health/ready")
    ] == [200, 404, 200]


@pytest.mark.parametrize(
    "garbage",
    [
        b"\x16\x03\x01\x02\x00\r\n\r\n",
        request_head(TRANSPOSE, "-1"),
        request_head(TRANSPOSE, 1, {"X-Long": "a" * 200_000}),
        request_head(TRANSPOSE, None, {"Transfer-Encoding": "chunked"}) + b"zz\r\n",
    ],
    ids=range(4),
)
@pytest.mark.accelerator_only
def test_broken_http_is_a_problem_too(server, garbage):
    with server.connect() as client:
        client.sendall(garbage)
        assert_problem(read_reply(client), 400, "MALFORMED_BODY")
        assert client.recv(1) == b""


@pytest.mark.parametrize("version", ["", "/versions/1"])
def test_an_inference_refuses_a_query(server, version):
    tensor = {"datatype": "FP32", "shape": [1, 1], "data": [1]}
    body = {"inputs": [tensor | {"name": f"tensors.{i}"} for i in range(2)]}
    reply = server.http.post(f"/v2/models/concat{version}/infer?axis=1", json=body)
    assert (reply.status_code, reply.json()["code"]) == (400, "INVALID_REQUEST")
    assert "query" in reply.json()["error"]


def test_a_repeated_header_is_not_half_read(server):
    twice = gzip.compress(gzip.compress(BODY))
    for codings, body in ((["gzip", "gzip"], twice), (["gzip", "identity"], BODY)):
        headers = [("content-encoding", coding) for coding in codings]
        reply = server.http.post(TRANSPOSE, content=body, headers=headers)
        assert_problem(reply, 415, "UNSUPPORTED_MEDIA_TYPE", ", ".join(codings))
    lengths = [("inference-header-content-length", length) for length in ("1", "2")]
    reply = server.http.post("/v2/models/transpose/infer", content=b"{}", headers=lengths)
    assert reply.json()["code"] == "MALFORMED_BODY"


def in_chunks(body, coding="chunked"):
    head = request_head(TRANSPOSE, None, {"Transfer-Encoding": coding})
    return head + b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)


@pytest.mark.parametrize("coding", ["gzip, chunked", "x\r\nTransfer-Encoding: chunked"])
def test_an_unknown_transfer_coding_is_refused(server, coding):
    with server.connect() as client:
        client.sendall(in_chunks(BODY, coding))
        assert_problem(read_reply(client), 400, "MALFORMED_BODY", "Transfer-Encoding")


@pytest.mark.accelerator_only
@pytest.mark.parametrize("size", [1, 3, 50, 1000])
def test_stray_line_breaks_between_requests_however_they_are_cut(server, size):
    blank_lines = BODY + b"\r\n\r\n"
    requests = [request_head(TRANSPOSE, len(blank_lines)) + blank_lines, in_chunks(blank_lines)] * 2
    sent = b"\r\n".join(requests)
    with server.connect() as client, client.makefile("rb") as stream:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(sent), size):
            client.sendall(sent[start : start + size])
        for _ in requests:
            assert stream.readline() == b"HTTP/1.1 200 OK\r\n"
            length = int(http.client.parse_headers(stream)["content-length"])
            assert json.loads(stream.read(length)) == ANSWER
