"""Clients that stall, against a server whose clock moves only when the test moves it."""

import asyncio
import contextlib
import http.client
import json
import select
import socket
import threading

import numpy as np
import pytest
import uvicorn

from tensorwire.api import create_app
from tensorwire.api.transport.connection import Connection
from tensorwire.settings import Settings
from tests.server import ACCELERATED, read_reply, request_head, wait_until
from tests.support import assert_problem, npy_bytes

MIB = 1 << 20
BINARY = "/v1/ops/transpose/binary"
SMALL = json.dumps({"x": [[4, 2], [2, 2]]}).encode()
INVERSE = request_head("/v1/ops/inverse", len(SMALL)) + SMALL
PATIENCE_S = 100


class StoppedClockLoop(asyncio.SelectorEventLoop):
    now = 0.0

    def time(self):
        return self.now


class ClockedServer:
    """Runs an app on a thread of this process."""

    def __init__(self, transport):
        self.app = create_app(Settings(read_timeout_s=PATIENCE_S, threads=2, access_log=False))
        self._http = Connection if transport == ACCELERATED else "h11"

    def __enter__(self):
        self._listener, self._loop = socket.create_server(("127.0.0.1", 0)), StoppedClockLoop()
        options = {"ws": "none", "log_config": None, "proxy_headers": False}
        self._server = uvicorn.Server(
            uvicorn.Config(self.app, http=self._http, timeout_keep_alive=20 * PATIENCE_S, **options)
        )
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        wait_until(lambda: self._server.started)
        return self

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._server.serve([self._listener]))

    def __exit__(self, *_):
        def has_ended():
            self._loop.now += 1
            return not self._thread.is_alive()

        self._server.should_exit = True
        wait_until(has_ended, timeout=180)

    def connect(self):
        return socket.create_connection(self._listener.getsockname(), timeout=30)

    @property
    def reserved(self):
        return self.app.runtime.scheduler.budget.reserved

    def advance(self, seconds):
        """The server first deals with what has been sent, and then with the timers that are due."""

        async def settle_after(step):
            self._loop.now += step
            for _ in range(20):
                await asyncio.sleep(0)

        for step in (0, seconds):
            asyncio.run_coroutine_threadsafe(settle_after(step), self._loop).result(30)

    def advance_until(self, condition):
        wait_until(lambda: self.advance(PATIENCE_S / 2) or condition())


def has_answer(client):
    return bool(select.select([client], [], [], 0)[0])


@pytest.fixture(scope="module")
def clocked(transport):
    with ClockedServer(transport) as server:
        yield server


@pytest.mark.parametrize(
    "start",
    [
        pytest.param(b"POST /v1/ops/inverse HTTP/1.1\r\nHost:", marks=pytest.mark.accelerator_only),
        request_head(BINARY, 50 * MIB) + b"some",
        request_head(BINARY, None, {"Transfer-Encoding": "chunked"}) + b"9\r\nsome",
    ],
    ids=["headers", "body", "chunk"],
)
def test_a_stalled_request_gets_408(clocked, start):
    with clocked.connect() as client:
        client.sendall(start)
        clocked.advance(PATIENCE_S - 1)
        assert not has_answer(client)
        clocked.advance_until(lambda: has_answer(client))
        assert_problem(read_reply(client), 408, "REQUEST_TIMEOUT")
        clocked.advance_until(lambda: has_answer(client))
        assert client.recv(1) == b""
    wait_until(lambda: clocked.reserved == 0)


@pytest.mark.accelerator_only
def test_half_a_second_head_gets_408(clocked):
    with clocked.connect() as client:
        client.sendall(INVERSE + b"POST /v1/ops HT")
        assert read_reply(client).status_code == 200
        clocked.advance_until(lambda: has_answer(client))
        assert_problem(read_reply(client), 408, "REQUEST_TIMEOUT")


@pytest.mark.accelerator_only
def test_silence_closes_a_new_connection_but_not_a_kept_one(clocked):
    with clocked.connect() as kept:
        for _ in range(2):
            kept.sendall(INVERSE)
            assert read_reply(kept).status_code == 200
            with clocked.connect() as silent:
                clocked.advance(2 * PATIENCE_S)
                assert silent.recv(1) == b""


@pytest.mark.accelerator_only
def test_a_slow_but_steady_reader_is_served(clocked):
    body, pieces, piece_bytes = npy_bytes(np.array(True)), 8, 2 * MIB
    with clocked.connect() as client:
        client.sendall(request_head("/v1/ops/expand/binary?shape=50000000", len(body)) + body)
        with http.client.HTTPResponse(client) as reply:
            reply.begin()
            for _ in range(pieces):
                assert len(reply.read(piece_bytes)) == piece_bytes
                clocked.advance(PATIENCE_S / 3)
            assert len(reply.read()) > 50_000_000 - pieces * piece_bytes


@pytest.mark.parametrize("route", ["", "/binary?shape=50000000"])
def test_a_client_that_stops_reading_is_cut_off(clocked, route):
    body = npy_bytes(np.array(True)) if route else b'{"x": true, "shape": [50000000]}'
    with clocked.connect() as client:
        client.sendall(request_head("/v1/ops/expand" + route, len(body)) + body)
        assert client.recv(12) == b"HTTP/1.1 200"
        clocked.advance_until(lambda: clocked.reserved == 0)
        received = 0
        with contextlib.suppress(ConnectionResetError):
            while piece := client.recv(MIB):
                received += len(piece)
    assert received < 50_000_000


def test_a_body_that_stalls_in_middleware_gets_408():
    server = ClockedServer(ACCELERATED)

    @server.app.middleware("http")
    async def read_first(request, call_next):
        await request.body()
        return await call_next(request)

    with server, server.connect() as client:
        client.sendall(INVERSE[:-1])
        server.advance_until(lambda: has_answer(client))
        assert read_reply(client).status_code == 408
