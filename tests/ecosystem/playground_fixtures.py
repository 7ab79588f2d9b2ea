"""Fixtures of the browser tests. Every page is watched for errors and outside requests."""

from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.ecosystem.playground_page import KEY, PATIENCE_MS, Playground, chromium
from tests.mock_servers import mock_server
from tests.server import Server

PREFIX = "/behind/proxy"


@pytest.fixture(scope="session")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    faults = []

    def on_console(message):
        # Chromium logs each refused request, and the tests make many on purpose.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def on_request(request):
        address = urlsplit(request.url)
        if address.scheme not in ("data", "blob") and address.hostname != "127.0.0.1":
            faults.append(f"outside request: {request.url}")

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE_MS)
        opened = context.new_page()
        opened.on("console", on_console)
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("request", on_request)
        opened.on("response", lambda reply: reply.status == 404 and faults.append(reply.url))
        yield opened
    assert faults == []


@pytest.fixture
def playground(page, server):
    """Open at `transpose`, with no `perm`: an op that takes any tensor."""
    opened = Playground(page).open(server.url, "transpose")
    opened.control("perm").fill("")
    return opened


@pytest.fixture(scope="session")
def keyed_server():
    with Server(api_keys=f"{KEY},plain-key") as running:
        yield running


@pytest.fixture
def prefixed_url(server):
    """The server behind a proxy that serves it under a path, and nothing outside that."""

    class Forwarder(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            path = self.path.removeprefix(PREFIX)
            reply = server.http.request(
                self.command, path, content=body, headers=self.headers.items()
            )
            self.send_response(reply.status_code)
            for name in ("content-type", "content-security-policy", "server-timing"):
                if name in reply.headers:
                    self.send_header(name, reply.headers[name])
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PUT = forward  # noqa: N815

        def log_message(self, *_):
            pass

    with mock_server(Forwarder) as proxy:
        yield f"{proxy.url}{PREFIX}"
