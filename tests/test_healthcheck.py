"""The image's health check, against a stand-in for the server."""

import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "deploy/image/healthcheck.py"


class Ready(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/health/ready" else 404)
        self.end_headers()


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("0.0.0.0", "127.0.0.1"),
        ("", "127.0.0.1"),
        ("localhost", "127.0.0.1"),
        (" 127.0.0.2 ", "127.0.0.2"),
        ("::", "::1"),
        ("::1", "::1"),
    ],
)
def test_it_asks_where_the_server_listens(host, address):
    class Listener(HTTPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

    try:
        listener = Listener((address, 0), Ready)
    except OSError:
        pytest.skip(f"this machine has no {address}")
    environment = {"TENSORWIRE_HOST": host, "TENSORWIRE_PORT": str(listener.server_port)}

    def check():
        command = [sys.executable, "-I", "-S", SCRIPT]
        return subprocess.run(command, env=environment, check=False).returncode

    with listener:
        threading.Thread(target=listener.handle_request, daemon=True).start()
        assert check() == 0
    assert check() == 1
