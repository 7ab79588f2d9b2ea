"""deploy/nginx.conf never repeats a write to the store. The replicas here are stand-ins."""

import contextlib
import socket
from http.server import BaseHTTPRequestHandler

import httpx
import pytest

from tests.ecosystem.test_nginx import KEY, Proxy
from tests.mock_servers import mock_server
from tests.server import free_port, read_reply, request_head
from tests.store.isolation import writes_of
from tests.support import assert_problem


class Replica(BaseHTTPRequestHandler):
    """Passes the check of a key. It reads any other request, and then does as X-Then says."""

    def handle_any(self):
        status = 200 if self.headers["authorization"] == f"Bearer {KEY}" else 401
        if self.path not in ("/v2", "/health/live"):
            length = left = int(self.headers["content-length"] or 0)
            while left and (piece := self.rfile.read(min(left, 1 << 20))):
                left -= len(piece)
            self.server.seen.append(length - left)
            if self.headers["x-then"] == "die":
                return
            status = int(self.headers["x-then"])
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()

    do_GET = do_PUT = do_POST = do_DELETE = handle_any  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    seen = []
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(mock_server(Replica)) for _ in "ab"]
        for replica in replicas:
            replica.seen = seen
        proxy = stack.enter_context(
            Proxy(tmp_path_factory.mktemp("nginx"), [r.server_port for r in replicas])
        )
        proxy.seen, proxy.replicas = seen, replicas
        yield proxy


@pytest.fixture
def seen(front):
    front.seen.clear()
    return front.seen


@pytest.mark.parametrize(
    ("method", "path", "body"), [*writes_of("docs"), ("POST", "/v1/%73tore/docs%2Fupdate", {})]
)
def test_a_write_reaches_one_replica_once(front, seen, method, path, body):
    reply = front.http.request(method, path, headers={"x-then": "die"}, **body)
    assert_problem(reply, 504, "WRITE_UNCERTAIN")
    assert front.http.request(method, path, headers={"x-then": "503"}, **body).status_code == 503
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("method", "route"), [("GET", ""), ("GET", "/binary"), ("POST", "/evaluate")]
)
def test_a_read_is_repeated(front, seen, method, route):
    reply = front.http.request(method, f"/v1/store/docs{route}", headers={"x-then": "die"})
    assert_problem(reply, 503, "OVERLOADED")
    assert len(seen) > 1


def test_an_upload_needs_a_key_but_is_not_held_to_the_body_limit(front, seen):
    length, path = 257 << 20, "/v1/store/docs/binary"
    with socket.create_connection(("127.0.0.1", httpx.URL(front.url).port), 10) as sender:
        sender.sendall(b"PUT" + request_head(path, length).removeprefix(b"POST"))
        assert read_reply(sender).status_code == 401
    headers = {"x-then": "200", "content-length": str(length)}
    assert front.http.put(path, content=iter([bytes(1 << 20)] * 257), headers=headers).is_success
    assert seen == [length]


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_a_write_that_reached_no_replica_may_be_sent_again(front, tmp_path, size):
    with Proxy(tmp_path, [front.replicas[0].server_port, free_port()]) as proxy:
        replies = [
            proxy.http.put("/v1/store/docs", content=bytes(size), headers={"x-then": "200"})
            for _ in range(8)
        ]
    assert {reply.status_code for reply in replies} <= {200, 503}
    refusals = [reply for reply in replies if reply.status_code == 503]
    assert size > 1 or refusals
    assert all(reply.headers["connection"] == "close" for reply in refusals)
