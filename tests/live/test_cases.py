"""Each line of cases.jsonl, against a real server."""

import json
from pathlib import Path

import numpy as np
import pytest

from tensorwire.core.dtypes import parse_dtype

LINES = (Path(__file__).parents[1] / "cases.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("case", CASES, ids=[f"{case['op']}: {case['name']}" for case in CASES])
def test_case(server, case):
    text = case["text"] if "text" in case else json.dumps(case["body"])
    reply = server.http.post(f"/v1/ops/{case['op']}", content=text.encode())
    answer = json.loads(reply.text, parse_constant=pytest.fail)
    if "code" in case:
        assert (reply.status_code, answer["code"]) == (case["status"], case["code"])
        assert reply.headers["content-type"] == "application/problem+json"
        assert answer["context"].items() >= case.get("context", {}).items()
        return
    assert reply.status_code == 200, answer
    got, expected = answer["result"], dict(case["result"])
    if "data" in expected:
        dtype = parse_dtype(expected["dtype"])
        values = [np.array(tensor.pop("data"), object).astype(dtype) for tensor in (got, expected)]
        if "rtol" in case:
            np.testing.assert_allclose(*values, rtol=case["rtol"], strict=True)
        else:
            np.testing.assert_array_equal(*values, strict=True)
    assert got == expected
