"""deploy/nginx.conf in a real nginx, over two real servers."""

import contextlib
import io
import itertools
import json
import os
import re
import signal
import socket
import socketserver
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import httpx
import numpy as np
import pytest

from tests.server import Server, free_port, read_reply, request_head, wait_until

CONFIG = Path(__file__).parents[2] / "deploy/nginx.conf"
# The release that deploy/compose.yml runs. Debian's is too old to follow DNS.
RECENT_NGINX = Path(__file__).parents[2] / "build/deploy-tools/sbin/nginx"
KEY = "a-key-for-tests"
SMALL = {"x": [[1, 2]]}
CLIENTS = 6


def replace_once(pattern, replacement, text):
    text, count = re.subn(pattern, replacement, text)
    assert count == 1, pattern
    return text


class Proxy:
    """Runs the committed configuration, with only its addresses changed."""

    def __init__(self, folder, replica_ports, dns_port=None):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        text = replace_once("listen 8080;", f"listen 127.0.0.1:{port};", CONFIG.read_text())
        if dns_port:
            text = replace_once("127.0.0.11", f"127.0.0.1:{dns_port}", text)
            text = replace_once("tensorwire:8000", f"tensorwire:{replica_ports[0]}", text)
        else:
            text = replace_once(r"resolver .*;", "", text)
            servers = "".join(rf"server 127.0.0.1:{each}\1" for each in replica_ports)
            text = replace_once(r"server tensorwire:8000 resolve(.*;)", servers, text)
        self._program = RECENT_NGINX if dns_port else "nginx"
        self._folder = folder
        (folder / "nginx.conf").write_text(text)

    def __enter__(self):
        folder = self._folder
        command = [self._program, "-p", folder, "-e", "stderr", "-c", folder / "nginx.conf"]
        if os.geteuid() == 0:
            # The workers would become nobody, who may not enter the folder.
            command += ["-g", "user root;"]
        with (folder / "access").open("ab") as access, (folder / "errors").open("ab") as errors:
            self._process = subprocess.Popen(command, stdout=access, stderr=errors)
        self.http = self.client()
        try:
            wait_until(self.answers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def answers(self):
        assert self._process.poll() is None, (self._folder / "errors").read_text()
        with contextlib.suppress(httpx.TransportError):
            return self.http.get("/health/live", timeout=1).is_success

    def __exit__(self, *_):
        self.http.close()
        self._process.terminate()
        self._process.wait()

    def client(self):
        headers = {"authorization": f"Bearer {KEY}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def log_lines(self):
        lines = (self._folder / "access").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def replica_statuses(self):
        """For each POST so far, what the replicas that it was sent to said, such as "502, 200"."""
        return [line["replica_statuses"] for line in self.log_lines() if line["method"] == "POST"]


def replica(**settings):
    return Server(api_keys=KEY, threads=1, **settings)


@pytest.fixture(scope="module")
def survivor():
    with replica() as running:
        yield running


@pytest.fixture
def victim():
    with replica() as running:
        yield running


@pytest.fixture
def pair(tmp_path, survivor, victim):
    with Proxy(tmp_path, [survivor.port, victim.port]) as running:
        yield running


@pytest.fixture
def proxy(tmp_path, survivor):
    with Proxy(tmp_path, [survivor.port]) as running:
        yield running


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def small_call(http, number):
    reply = http.post("/v1/ops/transpose", json={"x": [[number, 1]]})
    assert reply.status_code == 200, reply.text
    assert reply.json()["result"]["data"] == [[number], [1]]


def large_upload(http, number):
    x = np.arange(1 << 18) + number
    reply = http.post("/v1/ops/sum/binary", content=npy(x))
    assert reply.status_code == 200, reply.text
    assert np.load(io.BytesIO(reply.content)) == x.sum()


def large_reply(http, number):
    x = np.arange(1 << 18).reshape(256, -1) + number
    reply = http.post("/v1/ops/transpose/binary", content=npy(x))
    assert reply.status_code == 200, reply.text
    np.testing.assert_array_equal(np.load(io.BytesIO(reply.content)), x.T)


@contextlib.contextmanager
def load(proxy, *calls):
    """Clients that never retry call without pause. One failed or wrong reply fails the test."""
    stop, numbers = threading.Event(), itertools.count()

    def work(call):
        with proxy.client() as http:
            while not stop.is_set():
                call(http, next(numbers))

    def carry_on():
        goal = len(proxy.replica_statuses()) + 100
        wait_until(lambda: len(proxy.replica_statuses()) >= goal or any(c.done() for c in clients))

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(work, calls[index % len(calls)]) for index in range(CLIENTS)]
        try:
            carry_on()
            yield
            carry_on()
        finally:
            stop.set()
    for client in clients:
        client.result()


def served(server):
    return sum(line.get("op") is not None and line["status"] == 200 for line in server.log_lines())


def test_stopping_a_replica_under_load_loses_no_request(pair, victim):
    with load(pair, small_call, large_upload, large_reply):
        victim.process.terminate()
        assert victim.process.wait(60) == 0
    assert served(victim) > 0
    assert "502, 200" in pair.replica_statuses()


def has_unread_request(server):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return any(
        local.endswith(f":{server.port:04X}") and state == "01" and int(queues[-8:], 16)
        for _, local, _, state, queues, *_ in rows
    )


def test_killing_a_replica_under_load_loses_no_request(pair, victim):
    with load(pair, small_call, large_upload):
        # Frozen first, so that it is certain to die with a request that nginx has sent.
        victim.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: has_unread_request(victim))
        victim.process.kill()
    assert served(victim) > 0
    assert "502, 200" in pair.replica_statuses()


@contextlib.contextmanager
def name_server(addresses):
    """Stands in for Docker's DNS: any name has the addresses now in the list. Yields its port."""

    def answer(request, client, _server):
        query, channel = request
        record = struct.pack(">HHHIH", 0xC00C, 1, 1, 600, 4)
        records = [record + socket.inet_aton(address) for address in addresses]
        counts = struct.pack(">5H", 0x8180, 1, len(records), 0, 0)
        channel.sendto(b"".join([query[:2], counts, query[12:], *records]), client)

    with socketserver.UDPServer(("127.0.0.1", 0), answer) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@pytest.mark.parametrize("send", [small_call, large_upload])
def test_a_request_outlives_a_change_in_the_list_of_replicas(tmp_path, survivor, send):
    """The replica dies with a small request, or with the check of a large one's key."""
    addresses = ["127.0.0.2"]
    victim = replica(host=addresses[0], port=survivor.port)
    victim.url = f"http://{addresses[0]}:{victim.port}"
    with (
        ThreadPoolExecutor() as pool,
        victim,
        name_server(addresses) as dns_port,
        Proxy(tmp_path, [victim.port], dns_port) as proxy,
    ):
        victim.process.send_signal(signal.SIGSTOP)
        call = pool.submit(send, proxy.http, 1)
        wait_until(lambda: has_unread_request(victim))
        addresses[0] = "127.0.0.1"
        wait_until(proxy.answers)
        victim.process.kill()
        call.result()
        assert "recv() failed" in (tmp_path / "errors").read_text()


def test_a_reply_cut_short_by_a_kill_is_an_error_and_so_is_having_no_replica(tmp_path, victim):
    body = {"x": 0.123456789, "shape": [30_000_000]}
    with Proxy(tmp_path, [victim.port]) as proxy:
        with proxy.http.stream("POST", "/v1/ops/expand", json=body) as reply:
            victim.process.kill()
            assert reply.status_code == 200
            with pytest.raises(httpx.RemoteProtocolError):
                reply.read()
        for size in (1, 1 << 20):
            reply = proxy.http.post("/v1/ops/transpose", content=bytes(size))
            assert (reply.status_code, reply.json()["code"]) == (503, "OVERLOADED")
            assert reply.headers["retry-after"] == "1"


def test_a_full_replica_passes_its_work_on(tmp_path, survivor):
    with replica(memory_budget_bytes="8MiB") as full, full.connect() as stalled:
        stalled.sendall(
            b"POST /v1/ops/sum/binary HTTP/1.1\r\nHost: x\r\nContent-Length: 7000000\r\n"
            b"Authorization: Bearer %b\r\nExpect: 100-continue\r\n\r\n" % KEY.encode()
        )
        assert stalled.recv(100).startswith(b"HTTP/1.1 100")
        stalled.sendall(bytes(6_999_000))
        key = {"authorization": f"Bearer {KEY}"}
        wait_until(lambda: full.metric("tensorwire_reserved_bytes", headers=key) > 6_999_000)
        with Proxy(tmp_path, [full.port, survivor.port]) as proxy:
            for number in range(2):
                large_upload(proxy.http, number)
                # The check of the key and the upload take a turn each; this swaps their replicas.
                small_call(proxy.http, number)
            wait_until(lambda: "503, 200" in proxy.replica_statuses())


def test_the_body_limit_is_the_servers_and_the_refusal_has_its_form(proxy, survivor):
    def announce(url, path, length):
        with contextlib.closing(HTTPConnection(url.removeprefix("http://"), timeout=30)) as http:
            headers = {"authorization": f"Bearer {KEY}", "content-length": str(length)}
            http.request("POST", path, headers=headers)
            reply = http.getresponse()
            return reply.status, reply.headers["content-type"], json.load(reply)

    limit = announce(survivor.url, "/v1/ops/sum", 1 << 40)[2]["context"]["limit"]
    assert f"client_max_body_size {limit >> 20}m;" in CONFIG.read_text()
    for path in ("/v1/ops/sum", "/v2/models/sum/infer"):
        *ours, document = announce(proxy.url, path, limit + 1)
        *theirs, expected = announce(survivor.url, path, limit + 1)
        assert ours == theirs
        assert document.keys() == expected.keys()
        for name in document.keys() - {"detail", "error", "context", "request_id"}:
            assert document[name] == expected[name]


def test_the_servers_refusals_pass_through_once(proxy):
    reply = proxy.http.post("/v1/ops/inverse", json={"x": [[0]]})
    assert (reply.status_code, reply.json()["code"]) == (422, "SINGULAR_MATRIX")
    reply = proxy.http.post("/v1/ops/sum", json=SMALL, headers={"authorization": "x"})
    assert (reply.status_code, reply.json()["code"]) == (401, "UNAUTHORIZED")
    wait_until(lambda: sorted(proxy.replica_statuses()) == ["401", "422"])


@pytest.mark.parametrize("length", [60_000, 200 << 20, None])
@pytest.mark.parametrize("path", ["/v1/ops/sum", "/v2/models/sum/infer", "/health/live"])
def test_a_body_without_a_key_is_refused_before_it_is_read(proxy, survivor, path, length):
    headers = {"Authorization": "Bearer wrong", "Transfer-Encoding": None if length else "chunked"}
    with socket.create_connection(("127.0.0.1", httpx.URL(proxy.url).port), 10) as sender:
        sender.sendall(request_head(path, length, headers))
        ours = read_reply(sender)
    theirs = survivor.http.post(path.replace("/health/live", "/v1/plan"))
    assert ours.status_code == theirs.status_code == 401
    for name in ("content-type", "www-authenticate"):
        assert ours.headers[name] == theirs.headers[name]
    assert ours.json() | {"request_id": ""} == theirs.json() | {"request_id": ""}


def test_a_body_of_unknown_length_passes_with_a_key(proxy):
    reply = proxy.http.post("/v1/ops/sum", content=iter([b'{"x": ', b"[1, 2]}"]))
    assert reply.json()["result"]["data"] == [3]


def test_the_proxys_own_pages_may_call_and_other_sites_may_not(proxy):
    def status(origin):
        headers = {"origin": origin}
        return proxy.http.post("/v1/ops/transpose", json=SMALL, headers=headers).status_code

    assert (status(proxy.url), status("http://example.com")) == (200, 403)


@pytest.mark.parametrize("given", [None, "trace:1/2", 'not "plain"'])
def test_both_logs_name_a_request_alike(proxy, survivor, given):
    headers = {"x-request-id": given} if given else {}
    reply = proxy.http.post("/v1/ops/transpose", json=SMALL, headers=headers)
    name = reply.headers["x-request-id"]
    assert (name == given) == (given == "trace:1/2")
    for log in (proxy.log_lines, survivor.log_lines):
        wait_until(lambda log=log: any(line.get("request_id") == name for line in log()))
