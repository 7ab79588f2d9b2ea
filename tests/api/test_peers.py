"""With no keys, an app serves only its own machine. Peers are made up, and no socket is opened."""

import asyncio
import contextlib

import httpx
import pytest
from fastapi import FastAPI
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from tensorwire.api import create_app
from tensorwire.settings import Settings
from tests.support import assert_problem

REMOTE, OUR_ADDRESS = "192.0.2.7", "192.0.2.1"
ENTRY = {"tensors": {"x": [1]}, "program": "x"}


def new_app(folder, **settings):
    return contextlib.closing(
        create_app(Settings(store=folder, threads=1, access_log=False, **settings))
    )


def call(app, peer, method="GET", path="/v1/store", at="127.0.0.1", **options):
    """`at` is the server's own end of the connection."""

    async def connected(scope, receive, send):
        await app(scope | {"client": peer and (peer, 50000), "server": (at, 80)}, receive, send)

    async def request():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(connected)) as client:
            return await client.request(method, f"http://localhost{path}", **options)

    return asyncio.run(request())


def assert_refused(reply):
    assert "API_KEYS" in assert_problem(reply, 403, "FORBIDDEN", "ALLOW_ANONYMOUS")["detail"]


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with new_app(tmp_path_factory.mktemp("store")) as keyless:
        call(keyless, "127.0.0.1", "PUT", "/v1/store/private", json=ENTRY).raise_for_status()
        yield keyless


@pytest.mark.parametrize(
    "peer", ["127.0.0.1", "127.0.0.6", "::1", "::ffff:127.0.0.1", "testclient", "/run/a.sock", None]
)
def test_a_local_peer_is_served(app, peer):
    assert call(app, peer).json()["entries"][0]["name"] == "private"


@pytest.mark.parametrize(
    "peer", [REMOTE, "10.0.0.2", "2001:db8::7", f"::ffff:{REMOTE}", "fe80::1%eth0", "0.0.0.0"]
)
def test_any_other_is_told_what_to_set(app, peer):
    assert_refused(call(app, peer))
    assert_refused(call(app, peer, "DELETE", "/v1/store/private"))
    assert_refused(call(app, peer, "POST", "/v1/evaluate", json={"program": "1"}))
    assert call(app, "::1", path="/v1/store/private").status_code == 200


def test_only_probes_and_pages_are_open_and_they_hide_the_store(app):
    for path in ("/", "/docs", "/health/live", "/v2/health/live"):
        assert call(app, REMOTE, path=path).status_code == 200
    paths = call(app, REMOTE, path="/openapi.json").json()["paths"]
    closed = [(method, path) for path in paths for method in paths[path] if "health" not in path]
    closed += [("post", "/v2/models/private/infer"), ("post", "/v2/repository/index")]
    assert {call(app, REMOTE, *route).status_code for route in closed} == {403}

    def probe(peer, model):
        return call(app, peer, path=f"/v2/models/{model}/ready").status_code

    assert probe(REMOTE, "private") == probe(REMOTE, "missing") != probe("::1", "private")


def test_mounted_it_refuses_only_its_own_routes(app):
    host = FastAPI()
    host.mount("/tensors", app)
    assert_refused(call(host, REMOTE, path="/tensors/v1/store"))
    assert call(host, REMOTE, path="/openapi.json").status_code == 200


@pytest.mark.parametrize("claimed", ["127.0.0.1", "[::1]:80", "unknown"])
@pytest.mark.parametrize("trusted", ["127.0.0.1", "*"])
def test_no_header_makes_a_peer_local(app, trusted, claimed):
    headers = {"x-forwarded-for": claimed}
    behind = ProxyHeadersMiddleware(app, trusted)
    assert_refused(call(behind, REMOTE, at=OUR_ADDRESS, headers=headers))
    assert call(behind, "127.0.0.1", headers=headers).status_code == 200


def test_a_local_proxys_caller_counts_if_the_server_reports_it(app):
    headers = {"x-forwarded-for": REMOTE}
    assert_refused(call(ProxyHeadersMiddleware(app), "127.0.0.1", headers=headers))
    assert call(app, "127.0.0.1", headers=headers).status_code == 200


def test_keys_or_allow_anonymous_let_others_in(tmp_path):
    with new_app(tmp_path, allow_anonymous=True) as anonymous:
        assert call(anonymous, REMOTE, "PUT", "/v1/store/a", json=ENTRY).status_code == 200
    with new_app(tmp_path, api_keys="sesame") as keyed:
        assert_problem(call(keyed, REMOTE), 401, "UNAUTHORIZED")
        assert call(keyed, REMOTE, headers={"authorization": "Bearer sesame"}).status_code == 200
