"""`create_app()` as an ordinary FastAPI app: test clients, mounts and middleware."""

import asyncio
import contextlib
import gc
import gzip
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import uvicorn
from fastapi import FastAPI, HTTPException, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.testclient import TestClient

from tensorwire.api import create_app
from tensorwire.api.transport.connection import Connection
from tensorwire.settings import Settings
from tests.server import ACCELERATED, wait_until
from tests.support import assert_problem, assert_same_bits, from_npy, npy_bytes

INVERSE, BINARY = "/v1/ops/inverse", "/v1/ops/transpose/binary"
BODY = {"x": [[4]]}
ANSWER = {"result": {"dtype": "float64", "shape": [1, 1], "data": [[0.25]]}}
LARGE = np.arange(400_000).reshape(500, 800)


@pytest.fixture
def make_app():
    with contextlib.ExitStack() as stack:

        def make(**settings):
            app = create_app(Settings(access_log=False, threads=2, **settings))
            return stack.enter_context(contextlib.closing(app))

        yield make


@pytest.fixture
def serve(transport):
    """Runs an app on a thread of this process, and gives a client."""

    def start(app):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        http = Connection if transport == ACCELERATED else "h11"
        server = uvicorn.Server(
            uvicorn.Config(app, http=http, ws="none", log_config=None, proxy_headers=False)
        )
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        wait_until(lambda: server.started)
        return stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=30))

    with contextlib.ExitStack() as stack:
        yield start


def test_a_test_client_with_and_without_lifespan(make_app):
    app = make_app()
    for _ in range(2):
        with TestClient(app) as client:
            assert client.post(INVERSE, json=BODY).json() == ANSWER
    # Each of these requests has an event loop of its own.
    client = TestClient(app)
    with ThreadPoolExecutor(4) as threads:
        replies = threads.map(lambda n: client.post(INVERSE, json={"x": [[n]]}), range(1, 40))
    assert [reply.json()["result"]["data"] for reply in replies] == [
        [[1 / n]] for n in range(1, 40)
    ]
    assert_same_bits(from_npy(client.post(BINARY, content=npy_bytes(LARGE)).content), LARGE.T)
    wait_until(lambda: client.get("/health/ready").status_code == 200, timeout=180)


def test_httpx_calls_it_in_process(make_app):
    async def pieces():
        body = npy_bytes(LARGE)
        for start in range(0, len(body), 100_000):
            yield body[start : start + 100_000]

    async def call():
        transport = httpx.ASGITransport(make_app())
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await client.post(BINARY, content=pieces())

    assert_same_bits(from_npy(asyncio.run(call()).content), LARGE.T)


@pytest.mark.parametrize("prefix", ["/math/tensors", "/{version}"])
def test_mounted_at_a_prefix(make_app, prefix):
    host, key = FastAPI(), {"authorization": "Bearer sesame"}
    host.mount(prefix, make_app(api_keys="sesame"))
    at, client = prefix.format(version="v7"), TestClient(host)
    assert_problem(client.post(at + INVERSE, json=BODY), 401, "UNAUTHORIZED")
    assert client.post(at + INVERSE, json=BODY, headers=key).json() == ANSWER
    for path in ("/", "/docs", "/health/live", "/static/playground/main.js", "/v2/health/live"):
        assert client.get(at + path).status_code == 200, path
    for path in ("/openapi.json", "/openapi/core.json"):
        assert client.get(at + path).json()["servers"] == [{"url": at}]
    assert_problem(client.get(at + "/nowhere", headers=key), 404, "NOT_FOUND")
    reply = client.post(at + "/v2/models/inverse/infer", json={}, headers=key)
    assert (reply.status_code, reply.json().keys()) == (400, {"error", "code"})


def our_threads():
    ours = (each for each in threading.enumerate() if each.name.startswith("tensorwire-"))
    return {each for each in ours if each.name != "tensorwire-log"}


def test_apps_are_apart_and_end_when_dropped(make_app):
    strict = TestClient(make_app(max_body_bytes=5))
    assert_problem(strict.post(INVERSE, json=BODY), 413, "BODY_TOO_LARGE")
    before = our_threads()
    other = TestClient(create_app(Settings(access_log=False)))
    assert other.post(INVERSE, json=BODY).json() == ANSWER
    assert "BODY_TOO_LARGE" in strict.get("/metrics").text
    assert "BODY_TOO_LARGE" not in other.get("/metrics").text
    assert our_threads() - before
    del other
    # Test clients' event loops take a moment to let go of it.
    wait_until(lambda: gc.collect() >= 0 and our_threads() <= before)


def test_a_route_that_is_added_is_guarded_and_published(make_app):
    app = make_app(api_keys="sesame")

    @app.put("/notes/{name}")
    def note(name: str):
        raise HTTPException(404, f"No note {name}")

    client = TestClient(app)
    assert client.put("/notes/a").status_code == 401
    reply = client.put("/notes/a", headers={"authorization": "Bearer sesame"})
    assert reply.json() == {"detail": "No note a"}
    assert {"/notes/{name}", INVERSE} <= client.get("/openapi.json").json()["paths"].keys()


def test_middleware_sees_every_request_and_reply(make_app, serve):
    app, seen = make_app(), []

    @app.middleware("http")
    async def inspect(request, call_next):
        if "x-deny" in request.headers:
            return Response(status_code=418)
        body = await request.body()
        reply = await call_next(request)
        pieces = [piece async for piece in reply.body_iterator]
        assert {type(piece) for piece in pieces} == {bytes}
        seen.append((body, reply.status_code, b"".join(pieces)))
        return Response(b"".join(pieces), reply.status_code, reply.headers)

    app.add_middleware(GZipMiddleware, compresslevel=1)
    client = serve(app)
    for path in (INVERSE, BINARY, "/v1/pipeline", "/v1/plan", "/v2/models/add/infer"):
        assert client.post(path, headers={"x-deny": "1"}).status_code == 418
    for path, body, headers, status in (
        (INVERSE, b'{"x": [[4]]}', {}, 200),
        (INVERSE, b'{"x": [[4]]}', {"origin": "https://other.example"}, 403),
        (INVERSE, b"{", {}, 400),
        ("/v1/ops/expand", b'{"x": 7, "shape": [1000000]}', {}, 200),
        (BINARY, npy_bytes(LARGE), {}, 200),
    ):
        reply = client.post(path, content=body, headers=headers)
        assert seen.pop() == (body, status, reply.content)
    assert reply.headers["content-encoding"] == "gzip"
    assert_same_bits(from_npy(reply.content), LARGE.T)


def counting(app, statuses):
    async def middleware(scope, receive, send):
        async def note(message):
            if scope.get("path") == INVERSE and "status" in message:
                statuses.append(message["status"])
            await send(message)

        await app(scope, receive, note)

    return middleware


@pytest.mark.accelerator_only
@pytest.mark.parametrize("slipped_in", [False, True])
def test_the_express_lane_never_passes_middleware(make_app, serve, slipped_in):
    app, statuses = make_app(), []
    if slipped_in:
        app.middleware_stack = counting(app.build_middleware_stack(), statuses)
    else:
        app.add_middleware(counting, statuses=statuses)
    client = serve(app)
    wait_until(lambda: client.get("/health/ready").status_code == 200, timeout=180)
    for _ in range(40):
        assert client.post(INVERSE, json=BODY).json() == ANSWER
    assert statuses == [200] * 40


def rewriting(app, change):
    """It leaves Content-Length as it was, as much middleware does."""

    async def middleware(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message["body"], message.get("more_body")
        body = change(body)
        pieces = [body[start : start + 50_000] for start in range(0, len(body), 50_000)]

        async def changed():
            if not pieces:
                return await receive()
            return {"type": "http.request", "body": pieces.pop(0), "more_body": bool(pieces)}

        await app(scope, changed, send)

    return middleware


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda body: gzip.compress(body, 1), gzip.decompress),
        (lambda body: body.hex().encode(), lambda body: bytes.fromhex(body.decode())),
    ],
    ids=["longer", "shorter"],
)
def test_middleware_may_rewrite_a_body(make_app, serve, pack, unpack):
    app = make_app()
    app.add_middleware(rewriting, change=unpack)
    client = serve(app)
    for x in (LARGE, LARGE[:2], np.zeros_like(LARGE)):
        assert_same_bits(from_npy(client.post(BINARY, content=pack(npy_bytes(x))).content), x.T)


def test_a_request_that_is_cancelled_gives_its_memory_back(make_app):
    steps = [{"id": "s0", "op": "expand", "x": "zero", "shape": [1000, 1000]}]
    steps += [{"id": f"s{i + 1}", "op": "matmul", "a": f"s{i}", "b": f"s{i}"} for i in range(999)]

    async def reserved(client):
        return "tensorwire_reserved_bytes 0.0" not in (await client.get("/metrics")).text

    async def call():
        transport = httpx.ASGITransport(app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            body = {"inputs": {"zero": 0}, "steps": steps}
            running = asyncio.create_task(client.post("/v1/pipeline", json=body))
            while app.runtime.scheduler.budget.reserved < 1 << 24 and not running.done():
                await asyncio.sleep(0.01)
            running.cancel()
            with pytest.raises(asyncio.CancelledError):
                await running
            return await reserved(client)

    app = make_app()
    assert not asyncio.run(call())
