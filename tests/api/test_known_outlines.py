"""A remembered plan must give what a fresh one would."""

import base64
import codecs
import itertools
import json

import pytest

from tensorwire.core.dtypes import INT64
from tensorwire.core.job import Job
from tensorwire.formats.json.outlines import KnownOutlines
from tensorwire.formats.json.request import JsonReader
from tensorwire.ops import OPS
from tests.server import read_reply, request_head
from tests.support import as_body

INFER = "/v2/models/transpose/infer"
TENSOR = '{"name": "x", "datatype": "INT8", "shape": [2], "data": [1, 2]}'
VALUES = [
    "[1, 2]",
    "[3, 400]",
    "[1, 0]",
    "[0, 5]",
    "[1.5, 2]",
    "[1.0, 2]",
    "[1000000000000000000, 2]",
    "[10000000000000000000, 2]",
    "[true, false]",
    '["1", "NaN"]',
    "[null, 1]",
    "[[1, 2]]",
    "[[1], [2]]",
    "[[1], 2]",
    "[1, 2, 3]",
    "[]",
    "[[]]",
    "2.5",
    "3.0",
    f'"2.{"5" * 100}"',
]


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("/v1/ops/transpose", '{"x": %s}'),
        ("/v1/ops/transpose", '{"x": {"dtype": "int8", "shape": [2], "data": %s}}'),
        ("/v1/ops/transpose", '{"x": {"shape": %s, "data": [7, 8]}}'),
        ("/v1/ops/transpose", '{"x": [[1, 2]], "perm": %s}'),
        ("/v1/ops/expand", '{"x": [7], "shape": {"data": %s}}'),
        ("/v1/ops/clip", '{"x": [1.5, 9], "max": %s}'),
        ("/v1/ops/add", '{"a": {"dtype": "uint8", "data": [1, 254]}, "b": %s}'),
        ("/v1/ops/gather", '{"x": [7, 8, 9], "indices": %s}'),
        ("/v1/ops/concat", '{"tensors": [[7], %s]}'),
        ("/v1/ops/concat", '{"tensors": [{"data": [7]}, %s]}'),
        ("/v1/ops/segment_sum", '{"x": [7, 8], "segment_ids": %s}'),
        ("/v1/ops/segment_sum", '{"x": [7, 8], "segment_ids": %s, "num_segments": 3}'),
        (INFER, '{"id": "7", "inputs": [' + TENSOR.replace("[1, 2]", "%s") + "]}"),
        (INFER, '{"inputs": [' + TENSOR.replace("[2]", "%s") + "]}"),
        ("/v1/pipeline", '{"inputs": {"v": %s}, "steps": [{"id": "s", "op": "sum", "x": "v"}]}'),
    ],
)
def test_look_alikes_get_their_own_answers(server, path, template):
    assert_own_answers(server, path, [template % value for value in VALUES])


def test_a_plan_for_numbers_that_fit_serves_no_others(server):
    template = '{"a": {"dtype": "float32", "data": [1e30, 1e-30]}, "b": %s}'
    values = [
        "[0.5, 2.5]",
        "[1.5, 3.5]",
        "[1e-60, 0.5]",
        "[0.0, 0.5]",
        "[0.5, 1e60]",
        "[0.5, 1e99]",
    ]
    assert_own_answers(server, "/v1/ops/multiply", [template % value for value in values])


def assert_own_answers(server, path, texts):
    def answer(body):
        """In one packet, as the express lane needs."""
        client.sendall(request_head(path, len(body), {"X-Request-ID": "same"}) + body)
        return read_reply(client).text

    bodies = [text.encode() for text in texts]
    with server.connect() as client:
        # A body with a byte-order mark is always planned afresh.
        fresh = {body: answer(codecs.BOM_UTF8 + body) for body in bodies}
        for body in bodies[:2]:
            # Often enough for the express lane, which then meets the others.
            assert {answer(body) for _ in range(12)} == {fresh[body]}
        for body in itertools.chain(bodies, reversed(bodies)):
            assert answer(body) == fresh[body], body


@pytest.mark.parametrize("length", [3, 90])
def test_base64_look_alikes_get_their_own_answers(server, length):
    one, two = (base64.b64encode(bytes([value]) * length).decode() for value in (1, 255))
    texts = [one, two, two.replace("/", "\\/"), one[:-4], one + "AAAA", "!" + one[1:], ""]
    tensor = f'{{"dtype": "int8", "shape": [{length}], "base64": "%s"}}'
    pairs = [(one, one), *itertools.product([one, two], texts)]
    bodies = [f'{{"b": {tensor % b}, "a": {tensor % a}}}' for a, b in pairs]
    assert_own_answers(server, "/v1/ops/subtract", bodies)


def test_an_inference_is_answered_with_its_own_id_and_coding(server):
    # Enough of them that the later ones are answered on the event loop.
    ids = [*map(str, range(30)), "", 'a"b', "é", "x" * 200, 5, None]
    texts = [f'{{"id": {json.dumps(each)}, "inputs": [{TENSOR}]}}' for each in ids]
    texts += [f'{{"inputs": [{TENSOR}], "id": "{each}"}}' for each in "ab"]
    assert_own_answers(server, INFER, texts)
    for coding in ("gzip", "identity", "deflate"):
        reply = server.http.post(INFER, content=texts[0], headers={"accept-encoding": coding})
        assert reply.headers.get("content-encoding", "identity") == coding


@pytest.mark.parametrize("length", [3, 90])
def test_base64_is_recalled_with_new_elements(length):
    def request(value):
        text = base64.b64encode(bytes([value]) * length).decode()
        return as_body(json.dumps({"x": {"dtype": "uint8", "shape": [length], "base64": text}}))

    outlines, first = KnownOutlines(), request(1)
    fields = JsonReader(Job()).op_fields(first, OPS["transpose"].inputs)
    outlines.remember("/", first, "first", fields)
    x = outlines.recall("/", request(2)).inputs(Job())["x"]
    assert x.load(Job(), x.dtype).tolist() == [2] * length


def test_a_known_form_still_refuses_a_query(server):
    for query, status in (("", 200), ("", 200), ("?perm=0", 422)):
        assert server.http.post("/v1/ops/transpose" + query, json={"x": [1]}).status_code == status


def test_outlines_are_recalled_with_new_elements_and_are_few():
    outlines = KnownOutlines()

    def request(values, axis=0):
        return as_body(json.dumps({"x": values, "axis": axis}))

    def remember(body, decoded):
        fields = JsonReader(Job()).op_fields(body, OPS["softmax"].inputs)
        outlines.remember("/", body, decoded, {"x": fields["x"]})

    remember(request([1, 2]), "first")
    recalled = outlines.recall("/", request([30, 40]))
    assert (recalled.decoded, recalled.load(Job(), "x", INT64).tolist()) == ("first", [30, 40])
    assert outlines.recall("/other", request([1, 2])) is None
    for axis in range(1, 300):
        remember(request([1, 2], axis), "later")
    assert outlines.recall("/", request([1, 2])) is None
