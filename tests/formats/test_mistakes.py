"""JSON as people mistype it, and as other languages write it unasked."""

import json

import pytest

from tensorwire.core.job import Job
from tensorwire.formats.json import text as json_text
from tests.support import as_body, refused

SYNTAX = [
    ('{"x": [[1, 2], [3, 4],]}', "comma may not follow the last item"),
    ('{"x": [1],\n}', "comma may not follow the last item"),
    ('{"x": [1,, 2]}', "no value stands before this comma"),
    ('{"x": [1 2]}', "comma is missing"),
    ('{"x": [[1, 2]\n [3, 4]]}', "comma is missing"),
    ('{"x": [[1][2]]}', "comma is missing"),
    ('{"x": [1] "axis": 0}', "comma is missing"),
    ('{"x": [1; 2]}', "separated by commas"),
    ('{"x": [1]}\n{"x": [2]}', "second object"),
    ("{'x': [[1, 2], [3, 4]]}", "double quotes, not single"),
    ('{"x": {"dtype": \'int8\'}}', "double quotes, not single"),
    ("'{x: [1]}'", "the shell"),
    ('{\\"x\\": [1]}', "escaped once too often"),
    ("{x: [1]}", "key needs double quotes"),
    ('{"x": [1], keepdims: true}', "key needs double quotes"),
    ('{"x" = [1]}', "colon"),
    ('{"dtype": float32}', "text needs double quotes"),
    ("{\u201cx\u201d: [1]}", "curly quote"),
    ('{"x\u201d: [1]}', "curly quote"),
    ('{"x\u201d: [1], "axis": 0}', "curly quote"),
    ('{"x":\xa0[1]}', "plain space"),
    ('{"x": [1] // the input\n}', "no comments"),
    ('/* a */ {"x": [1]}', "no comments"),
    ('{\n# a\n"x": [1]}', "no comments"),
    ('{"x": [True]}', "lower case"),
    ('{"keepdims": FALSE}', "lower case"),
    ('{"axes": None}', "null for a field"),
    ('{"x": [1, undefined]}', '"NaN" for a missing number'),
    ('{"x": [nan]}', '"NaN", "Infinity"'),
    ('{"x": [-inf]}', '"NaN", "Infinity"'),
    ('{"x": [+Inf]}', '"NaN", "Infinity"'),
    ('{"shape": (2, 2)}', "square brackets"),
    ('{"x": array([1])}', "tolist()"),
    ('{"x": [np.float32(1)]}', "tolist()"),
    ('{"x": [1, 2, ..., 9]}', "values left out"),
    ('{"x": [1+2j]}', "[real, imaginary]"),
    *[(f'{{"x": [{number}]}}', "both sides") for number in ("1.", "-.5", "+1", "01", "\u22121")],
    ("x=%5B1%2C2%5D", "form-encoded"),
    ("x=1&x=2", "form-encoded"),
    ("%7B%22x%22%3A1%7D=", "form-encoded"),
    ("------1f\r\nContent-Disposition: form-data", "multipart"),
    ('```json\n{"x": [1]}\n```', "code fence"),
    ("@body.json", "file's name"),
    ("[object Object]", "JSON.stringify"),
    (" \n", "empty"),
    ('{"x": [1, 2', "ends too soon."),
    ('{"x": [1, 2.', "ends too soon."),
    ('{"x": [1, ?]}', "unexpected '?]}'."),
    ('{"x": [1}', "unexpected '}'."),
]


@pytest.mark.parametrize(("text", "advice"), SYNTAX)
def test_a_syntax_error_names_its_cause(text, advice):
    with refused("MALFORMED_BODY", advice):
        json_text.parse(Job(), as_body(text))


BUFFER = {"type": "Buffer", "data": [1, 2]}
BYTES = {"dtype": "uint8", "shape": [3]}
LOOKALIKES = [
    ({"x": {"dtype": ["float32"], "data": [1]}}, "no list around it"),
    ({"x": [1], "keepdims": [True]}, "no list around it"),
    ({"x": [1], "encoding": ["flat"]}, "auto_unbox"),
    ({"x": BYTES | {"base64": ["AQIE"]}}, 'one string, not ["AQIE"]'),
    ({"x": BYTES | {"data": "AQIE"}}, "field base64"),
    ({"x": BYTES | {"data": "1234"}}, "field base64"),
    ({"x": {"data": "AQIE" * 100}}, "field base64"),
    ({"x": {"0": 1.5, "1": 2}}, "Array.from"),
    ({"x": {"data": {"0": 1.5}}}, "Array.from"),
    ({"x": [{"0": 1.5}, {"0": 2}]}, "Array.from"),
    ({"x": {"shape": {"0": 1}, "data": [1]}}, "Array.from"),
    ({"x": [1], "axes": {"0": 0}}, "Array.from"),
    ({"x": dict.fromkeys(range(100_000), 0.5)}, "Array.from"),
    ({"x": BUFFER}, "Node.js Buffer"),
    ({"x": BYTES | {"data": BUFFER}}, "Node.js Buffer"),
    ({"x": BYTES | {"base64": BUFFER}}, "Node.js Buffer"),
    (BUFFER, "Node.js Buffer"),
    (json.dumps({"x": [1]}), "encoded twice"),
    (json.dumps({"x": [1] * 100}), "encoded twice"),
    ({"x": "[1, 2]"}, "encoded twice"),
    ({"x": {"data": str([1] * 100)}}, "encoded twice"),
]


@pytest.mark.parametrize(("body", "advice"), LOOKALIKES, ids=range(len(LOOKALIKES)))
def test_what_a_language_writes_unasked_is_named(server, body, advice):
    reply = server.http.post("/v1/ops/sum", json=body)
    assert reply.status_code == 422
    assert advice in reply.json()["detail"]
