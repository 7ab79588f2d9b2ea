"""The core specification: current, a true part of the whole, and true of a real server."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

from tensorwire.api.openapi.core import OP_PATH
from tensorwire.ops import OPS

FOLDER = Path(__file__).parents[2] / "openapi"
CORE, WHOLE = (json.loads((FOLDER / f"{name}.json").read_text()) for name in ("core", "openapi"))


def test_the_server_publishes_the_committed_file(server):
    is_current = server.http.get("/openapi/core.json").json() == CORE
    assert is_current, "openapi/core.json is stale; run `make generate`."


def test_it_has_every_route_for_work_under_the_same_names():
    wanted = {p for p in WHOLE["paths"] if p.startswith("/v1/") and not p.startswith("/v1/ops")}
    assert CORE["paths"].keys() == wanted | {OP_PATH}
    assert [path for path in wanted if CORE["paths"][path] != WHOLE["paths"][path]] == []
    schemas = WHOLE["components"]["schemas"]
    own = {
        name for name, each in CORE["components"]["schemas"].items() if each != schemas.get(name)
    }
    assert own == {"OpFields", "OpResults", "Step"}


def test_the_op_route_describes_one_result_and_several(server):
    results = CORE["components"]["schemas"]["OpResults"] | {"additionalProperties": False}
    validator = Draft202012Validator(results | {"components": CORE["components"]})
    for op, field in (("inverse", "result"), ("top_k", "outputs")):
        reply = server.http.post(OP_PATH.format(op=op), json=OPS[op].example).json()
        assert reply.keys() == {field}
        validator.validate(reply)
