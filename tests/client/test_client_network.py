"""Which way the client's calls go, whatever proxies and certificates the environment names."""

import asyncio
import os
import ssl
import subprocess
import sys
import tomllib
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import httpx
import numpy as np
import pytest
from packaging.requirements import Requirement

from tensorwire.client import AsyncClient, Client, network
from tensorwire.formats import safetensors
from tests.mock_servers import mock_server
from tests.server import free_port, wait_until

# Only ever named to the mock proxy, or to a client that sends nothing.
REMOTE = "tensors.invalid:8000"


class AnswersSeven(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append(self.path)
        body = b"".join(safetensors.write({"result": np.array(7)}))
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy():
    with mock_server(AnswersSeven) as running:
        yield running


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT"):
            monkeypatch.delenv(name)

    def set_variables(variables, address=""):
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(proxy=address))

    return set_variables


def sums(url, **options):
    """What each kind of client gets for 1 + 2."""

    async def awaited():
        async with AsyncClient(url, "key", **options) as client:
            return await client.run("sum", x=[1, 2])

    with Client(url, "key", **options) as client:
        return [client.run("sum", x=[1, 2]), asyncio.run(awaited())]


NEEDLESS = [
    {"NO_PROXY": "[::1]"},
    {"ALL_PROXY": "socks5://{proxy}"},
    {"ALL_PROXY": "socks://{proxy}"},
    {"SSL_CERT_FILE": "/no/such/file.pem"},
]


@pytest.mark.parametrize("variables", [{}, *NEEDLESS], ids=str)
def test_loopback_goes_direct_and_the_rest_through_the_proxy(server, proxy, environment, variables):
    environment({"http_proxy": "{proxy}", **variables}, proxy.address)
    assert sums(server.url) == sums(f"localhost:{server.port}") == [3, 3]
    assert proxy.seen == []
    assert sums(REMOTE) == [7, 7]
    assert proxy.seen == [f"http://{REMOTE}/v1/ops/sum/binary"] * 2


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        *[(host, "", True) for host in ("127.8.9.1", "[::1]", "[::ffff:127.0.0.1]", "0.0.0.0")],
        *[(host, "", True) for host in ("LOCALHOST.", "app.localhost")],
        ("localhost.invalid", "", False),
        (REMOTE, "[::1], .invalid", True),
        (REMOTE, REMOTE, True),
        (REMOTE, "*", True),
        (REMOTE, "sors.invalid", False),
        ("[2001:db8::1]:8000", "[2001:db8::1]", True),
        ("[2001:db8::1]:8000", "2001:db8::1", True),
    ],
)
def test_which_hosts_need_no_proxy(environment, host, no_proxy, direct):
    environment({"http_proxy": "127.0.0.1:1", "NO_PROXY": no_proxy})
    assert (network.proxy_for(httpx.URL(f"http://{host}")) is None) == direct


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"ALL_PROXY": "socks5://me:secret@127.0.0.1:1"}, "ALL_PROXY names a SOCKS.*socksio"),
        ({"https_proxy": "ftp://me:secret@127.0.0.1:1"}, "HTTPS_PROXY is not .*NO_PROXY"),
        ({"https_proxy": "http://me:secret@127.0.0.1:port"}, "HTTPS_PROXY is not"),
        ({"SSL_CERT_FILE": "/no/such/file.pem"}, "SSL_CERT_FILE names /no/such.*No such file"),
        ({"SSL_CERT_FILE": __file__}, "SSL_CERT_FILE names .* no certificates"),
        ({"SSL_CERT_DIR": "/no/such/folder"}, "SSL_CERT_DIR names /no/such"),
    ],
)
def test_a_bad_variable_that_is_needed_is_named(environment, monkeypatch, variables, message):
    monkeypatch.setitem(sys.modules, "socksio", None)
    environment(variables)
    with pytest.raises(ValueError, match=message) as caught:
        Client(f"https://{REMOTE}")
    assert "secret" not in str(caught.value)


def test_a_proxy_that_does_not_answer_is_named(environment):
    address = f"127.0.0.1:{free_port()}"
    environment({"http_proxy": f"http://me:secret@{address}"})
    with pytest.raises(httpx.ConnectError, match=f"through the proxy http://{address}$"):
        sums(REMOTE)


def test_the_command_needs_nothing_that_windows_lacks(server):
    lacking = ["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "uvloop"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({lacking})); "
        "from tensorwire.cli import app; app()"
    )
    command = [sys.executable, "-c", code, "call", "sum", "x=1,2", "--url", server.url]
    assert subprocess.check_output(command, text=True).split()[-1] == "3"

    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (uvloop,) = (r for r in map(Requirement, project["dependencies"]) if r.name == "uvloop")
    assert not uvloop.marker.evaluate({"sys_platform": "win32"})


@pytest.fixture
def secure(tmp_path):
    """A mock on https, with a certificate of its own."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -days 1 -subj /CN=mock"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    with mock_server(AnswersSeven, context) as running:
        yield running.url, certificate


def test_verify(secure):
    url, certificate = secure
    for verify in (
        certificate,
        str(certificate),
        ssl.create_default_context(cafile=certificate),
        False,
    ):
        assert sums(url, verify=verify) == [7, 7]
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        sums(url)
    with pytest.raises(ValueError, match=r"verify names absent\.pem"):
        Client(url, verify="absent.pem")


def test_headers(server):
    assert sums(server.url, headers={"X-Request-ID": "own-header"}) == [3, 3]
    wait_until(lambda: server.log.count('"request_id":"own-header"') == 2)
    for key, headers in [(None, {"X-Token": "se\ncret"}), ("key", {"Authorization": "secret"})]:
        with pytest.raises(ValueError, match="header") as caught:
            Client(server.url, key, headers=headers)
        assert "cret" not in str(caught.value)
