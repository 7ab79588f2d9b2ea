"""Each line of the case files, against a real server."""

import json
from pathlib import Path

import numpy as np
import pytest

from tensorwire.core.dtypes import parse_dtype

CASES = [
    json.loads(line)
    for path in sorted(Path(__file__).parents[1].glob("*.jsonl"))
    for line in path.read_text().splitlines()
]


def assert_tensor(got, expected, rtol):
    got, expected = dict(got), dict(expected)
    if "data" in expected:
        dtype = parse_dtype(expected["dtype"])
        dtype = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
        values = [np.array(tensor.pop("data"), object).astype(dtype) for tensor in (got, expected)]
        if rtol:
            np.testing.assert_allclose(*values, rtol=rtol, strict=True)
        else:
            np.testing.assert_array_equal(*values, strict=True)
    assert got == expected


@pytest.mark.parametrize(
    "case", CASES, ids=[f"{c.get('op', 'program')}: {c['name']}" for c in CASES]
)
def test_case(server, case):
    text = case["text"] if "text" in case else json.dumps(case["body"])
    path = f"/v1/ops/{case['op']}" if "op" in case else "/v1/evaluate"
    reply = server.http.post(path, content=text.encode())
    answer = json.loads(reply.text, parse_constant=pytest.fail)
    if "code" in case:
        assert reply.status_code == case["status"], answer
        assert answer["code"] in case["code"].split("|"), answer
        assert reply.headers["content-type"] == "application/problem+json"
        assert answer["context"].items() >= case.get("context", {}).items()
        assert case.get("mentions", "") in answer["detail"]
    elif reply.status_code != 200:
        assert answer["code"] == case.get("or_code"), answer
    elif "outputs" in case:
        assert list(answer["outputs"]) == list(case["outputs"])
        for name, expected in case["outputs"].items():
            assert_tensor(answer["outputs"][name], expected, case.get("rtol"))
    else:
        assert_tensor(answer["result"], case["result"], case.get("rtol"))
