"""A remembered plan must give what a fresh one would."""

import codecs
import itertools
import json

import pytest

from tensorwire.core.job import Job
from tensorwire.formats.json.forms import KnownOutlines
from tensorwire.formats.json.request import JsonReader
from tensorwire.ops import OPS
from tests.support import as_body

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
        ("/v1/pipeline", '{"inputs": {"v": %s}, "steps": [{"id": "s", "op": "sum", "x": "v"}]}'),
    ],
)
def test_look_alikes_get_their_own_answers(server, path, template):
    def answer(body):
        return server.http.post(path, content=body, headers={"x-request-id": "same"}).text

    bodies = [(template % value).encode() for value in VALUES]
    # A body with a byte-order mark is always planned afresh.
    fresh = {body: answer(codecs.BOM_UTF8 + body) for body in bodies}
    for body in itertools.chain(bodies, reversed(bodies)):
        assert answer(body) == fresh[body], body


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
    decoded, inputs = outlines.recall(Job(), "/", request([30, 40]))
    assert (decoded, inputs["x"].load(Job(), inputs["x"].dtype).tolist()) == ("first", [30, 40])
    assert outlines.recall(Job(), "/other", request([1, 2])) is None
    for axis in range(1, 300):
        remember(request([1, 2], axis), "later")
    assert outlines.recall(Job(), "/", request([1, 2])) is None
