"""A real S3 server on loopback, and a relay in front of it that can fail in several ways."""

import contextlib
import os
import socket
import socketserver
import subprocess
import threading
from pathlib import Path

import httpx
import pytest
from obstore.store import S3Store

from tests.server import free_port, wait_until

MINIO = Path(__file__).parents[2] / "build/s3-tools/bin/minio"
# Always given, or the library would ask a cloud's metadata service for some.
ACCESS_KEY, SECRET_KEY = "test-access", "test-secret"
BUCKET, PREFIX = "tensors", "some/prefix"


@contextlib.contextmanager
def without_own_account():
    """The user's own account and proxy must play no part."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        yield patch


@contextlib.contextmanager
def minio(folder):
    """Yields its port."""
    port, data = free_port(), folder / "minio"
    (data / BUCKET).mkdir(parents=True)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    command = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{port}", data]

    def is_ready():
        assert process.poll() is None, (folder / "minio.log").read_text()
        with contextlib.suppress(httpx.TransportError):
            url = f"http://127.0.0.1:{port}/minio/health/cluster"
            return httpx.get(url, trust_env=False).is_success

    with (folder / "minio.log").open("wb") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        wait_until(is_ready, timeout=60)
        yield port
    finally:
        process.kill()
        process.wait()


def status_reply(status):
    return b"HTTP/1.1 %b\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status


class Relay(socketserver.ThreadingTCPServer):
    """`fault` is "down", "silent", or the bytes that take the place of a write's reply."""

    daemon_threads = True
    request_queue_size = 128
    fault = None

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target_port = self.server_address[1], target_port
        self._written = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        writing = threading.Event()

        def answer():
            with contextlib.suppress(OSError):
                while piece := target.recv(1 << 16):
                    if writing.is_set() and isinstance(self.fault, bytes):
                        client.sendall(self.fault)
                        break
                    client.sendall(piece)
                client.shutdown(socket.SHUT_RDWR)

        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self._target_port)) as target,
        ):
            for each in (client, target):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=answer, daemon=True).start()
            while (piece := client.recv(1 << 16)) and self.fault != "down":
                if piece.startswith((b"PUT /", b"DELETE /", b"POST /")):
                    self._written.append(piece.split()[1].decode())
                    writing.set()
                elif piece.startswith((b"GET /", b"HEAD /")):
                    writing.clear()
                if self.fault != "silent":
                    target.sendall(piece)
            target.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def failing(self, fault):
        self.fault, self._written = fault, []
        try:
            yield
        finally:
            self.fault = None

    def writes_to(self, entry):
        """Since the last fault began. The quota and upkeep write other objects now and then."""
        return sum(path.startswith(f"/{BUCKET}/{PREFIX}/{entry}.") for path in self._written)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class BucketPlace:
    """The store as its operator sees it. Replica `b` reaches it through the relay."""

    CACHE_BYTES = 6 << 20

    def __init__(self, folder, port, relay):
        self._folder, self._port, self.relay = folder, port, relay
        self._bucket = S3Store(
            BUCKET,
            prefix=PREFIX,
            endpoint=f"http://127.0.0.1:{port}",
            access_key_id=ACCESS_KEY,
            secret_access_key=SECRET_KEY,
            region="us-east-1",
            client_options={"allow_http": True},
        )

    def environment(self, replica):
        port = self.relay.port if replica == "b" else self._port
        return {
            "TENSORWIRE_STORE": f"s3://{BUCKET}/{PREFIX}",
            "TENSORWIRE_STORE_CACHE": str(self.local_folder(replica)),
            "TENSORWIRE_STORE_CACHE_BYTES": str(self.CACHE_BYTES),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": "us-east-1",
        }

    def local_folder(self, replica):
        return self._folder / f"cache-{replica}"

    def read(self, path):
        return bytes(self._bucket.get(path).bytes())

    def write(self, path, content):
        self._bucket.put(path, content)

    def paths(self):
        return {each["path"] for each in self._bucket.list().collect()}
