"""Small servers on loopback, which stand in for a proxy, a replica or a server that misbehaves."""

import contextlib
import threading
from http.server import ThreadingHTTPServer


@contextlib.contextmanager
def mock_server(handler, tls=None):
    """`seen` is for the handler to note requests in."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        if tls:
            running.socket = tls.wrap_socket(running.socket, server_side=True)
        running.address, running.seen = f"127.0.0.1:{running.server_port}", []
        running.url = f"{'https' if tls else 'http'}://{running.address}"
        threading.Thread(target=running.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield running
        finally:
            running.shutdown()
