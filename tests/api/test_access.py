"""Keys, origins, and what the log and the metrics show."""

import pytest

from tests.server import Server, bearer, read_reply, request_head, wait_until
from tests.support import assert_problem

BODY = {"x": [[424242]]}
INVERSE = "/v1/ops/inverse"
PARTNER = "https://app.example.com"


@pytest.fixture(scope="module")
def locked(tmp_path_factory, transport):
    keys = tmp_path_factory.mktemp("secrets") / "keys"
    keys.write_bytes(b"\xef\xbb\xbffiled-secret\r\n")
    with Server(
        api_keys=" old-secret, new-secret",
        api_keys_file=keys,
        cors_origins=PARTNER + "/",
        transport=transport,
    ) as server:
        yield server


@pytest.mark.parametrize("key", ["old-secret", "new-secret", "filed-secret"])
def test_each_key_works(locked, key):
    assert locked.http.post(INVERSE, json=BODY, headers=bearer(key)).status_code == 200


@pytest.mark.parametrize(
    "header",
    ["", "Bearer", "Bearer old", "Bearer old-secret,new-secret", "Basic old-secret", "old-secret"],
)
def test_other_keys_do_not(locked, header):
    reply = locked.http.post(INVERSE, json=BODY, headers={"authorization": header})
    assert_problem(reply, 401, "UNAUTHORIZED")
    assert reply.headers["www-authenticate"] == "Bearer"


def test_only_probes_and_pages_are_open(locked):
    for path in (
        "/",
        "/docs",
        "/openapi.json",
        "/openapi/core.json",
        "/health/live",
        "/v2/health/ready",
        "/v2/models/add/ready",
    ):
        assert locked.http.get(path).status_code == 200
    spec = locked.http.get("/openapi.json").json()["paths"]
    closed = [
        (method, path)
        for path, methods in spec.items()
        for method in methods
        if "health" not in path
    ]
    closed += [
        ("post", "/v2/models/add/infer"),
        ("get", "/v2/models/add"),
        ("post", "/v2/repository/index"),
    ]
    assert {locked.http.request(*route).status_code for route in closed} == {401}


def test_the_key_is_checked_before_the_body(locked):
    with locked.connect() as client:
        client.sendall(request_head(INVERSE, 10**8))
        assert_problem(read_reply(client), 401, "UNAUTHORIZED")


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({"origin": "https://evil.example"}, False),
        ({"origin": "null"}, False),
        ({"origin": "http://localhost:3000", "host": "localhost:8000"}, False),
        ({"origin": "http://localhost:8000", "host": "localhost:8000"}, True),
        (
            {
                "origin": "http://localhost:8080",
                "host": "backend:8000",
                "sec-fetch-site": "same-origin",
            },
            True,
        ),
        ({"origin": "http://rebound.example:8000", "host": "rebound.example:8000"}, False),
    ],
)
def test_pages_of_other_sites_cannot_submit_work(each_server, headers, allowed):
    reply = each_server.http.post(INVERSE, json=BODY, headers=headers)
    if allowed:
        assert reply.status_code == 200
    else:
        assert_problem(reply, 403, "FORBIDDEN_ORIGIN", "CORS_ORIGINS")
    assert "access-control-allow-origin" not in reply.headers


def test_a_listed_origin(locked):
    asking = {"origin": PARTNER, "access-control-request-method": "POST"}
    preflight = locked.http.options(INVERSE, headers=asking)
    assert preflight.status_code == 204
    assert "authorization" in preflight.headers["access-control-allow-headers"]
    for key, status in (("new-secret", 200), ("wrong", 401)):
        reply = locked.http.post(INVERSE, json=BODY, headers={"origin": PARTNER} | bearer(key))
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (
            status,
            PARTNER,
        )
    assert (
        locked.http.options(INVERSE, headers=asking | {"origin": PARTNER + ".evil"}).status_code
        == 403
    )


def test_one_log_line_a_request_with_no_secrets_or_data(locked):
    locked.http.post(INVERSE, json=BODY, headers=bearer("old-secret") | {"x-request-id": "good"})
    locked.http.post(
        INVERSE, json={"x": ["424242x"]}, headers=bearer("old-secret") | {"x-request-id": "bad"}
    )
    locked.http.get(
        "/a%0Ab?key=old-secret", headers=bearer("wrong-secret") | {"x-request-id": "odd"}
    )
    wait_until(lambda: '"odd"' in locked.log)
    lines = [
        line for line in locked.log_lines() if line.get("request_id") in ("good", "bad", "odd")
    ]
    assert [(line["op"], line["status"], line["code"]) for line in lines] == [
        ("inverse", 200, "OK"),
        ("inverse", 422, "SHAPE_MISMATCH"),
        (None, 401, "UNAUTHORIZED"),
    ]
    assert lines[0]["compute_ms"] > 0
    assert "secret" not in locked.log
    assert "424242" not in locked.log


def test_metric_labels_never_come_from_the_caller(locked):
    for name in ("made-up-1", "made-up-2"):
        locked.http.post(f"/v1/ops/{name}", headers=bearer("old-secret"))
    sample = 'tensorwire_requests_total{code="UNKNOWN_OP",op="none"}'
    assert locked.metric(sample, headers=bearer("old-secret")) == 2
    assert "made-up" not in locked.http.get("/metrics", headers=bearer("old-secret")).text


@pytest.mark.accelerator_only
def test_the_express_lane_checks_counts_and_logs_as_the_usual_path_does(locked):
    key = bearer("new-secret")
    sample = 'tensorwire_requests_total{code="OK",op="inverse"}'

    def post(path=INVERSE, headers=key, x=4):
        """In one packet, as the lane needs."""
        body = b'{"x": [[%d]]}' % x
        client.sendall(request_head(path, len(body), headers) + body)
        return read_reply(client)

    def is_express(reply):
        return reply.headers["server-timing"].startswith("queue;dur=0.000,")

    with locked.connect() as client:
        wait_until(lambda: is_express(post()))
        before = locked.metric(sample, headers=key)
        reply = post(headers=key | {"origin": PARTNER, "x-request-id": "express"}, x=8)
        assert reply.json()["result"]["data"] == [[0.125]]
        assert reply.headers["access-control-allow-origin"] == PARTNER
        assert_problem(post(headers=bearer("wrong")), 401, "UNAUTHORIZED")
        assert_problem(post(headers=key | {"origin": "https://x.example"}), 403, "FORBIDDEN_ORIGIN")
        assert_problem(post(INVERSE + "?a=1"), 422, "INVALID_REQUEST")
        assert_problem(post(headers=key | {"content-encoding": "gzip"}), 400, "MALFORMED_BODY")
        assert_problem(post(x=0), 422, "SINGULAR_MATRIX")
    assert locked.metric(sample, headers=key) == before + 1
    (line,) = wait_until(
        lambda: [x for x in locked.log_lines() if x.get("request_id") == "express"]
    )
    assert (line["op"], line["status"], line["bytes_out"]) == ("inverse", 200, len(reply.content))
