"""A real server process on a free loopback port."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

# `tensorwire serve`, and the same app under stock uvicorn.
TRANSPORTS = ACCELERATED, PLAIN = "accelerated", "plain"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=30):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def clean_environment(**settings):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("TENSORWIRE_", "OTEL_"))
    }
    return kept | {f"TENSORWIRE_{name.upper()}": str(value) for name, value in settings.items()}


def _python_running(module, constants):
    if not constants:
        return [sys.executable, "-m", module]
    lines = ["import runpy", "from unittest import mock"]
    lines += [f"mock.patch({name!r}, {value!r}).start()" for name, value in constants.items()]
    lines += [f"runpy.run_module({module!r}, run_name='__main__')"]
    return [sys.executable, "-c", "\n".join(lines)]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def request_head(path, length, headers=None):
    """The start of a POST, for tests that need the socket itself."""
    fields = {"Host": "localhost", "Content-Length": length} | (headers or {})
    lines = [f"{name}: {value}\r\n" for name, value in fields.items() if value is not None]
    return f"POST {path} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


def read_reply(client):
    with http.client.HTTPResponse(client) as reply:
        reply.begin()
        return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


class Server:
    """Use it in a `with`. Keywords are settings: `Server(api_keys="k", workers=2)`.

    `constants` replaces constants of the service, by their full names, so that no test races one.
    """

    def __init__(
        self,
        *flags,
        env=None,
        command=None,
        wait_for="/health/ready",
        transport=ACCELERATED,
        stdout=None,
        constants=None,
        **settings,
    ):
        self.port = int(settings.pop("port", 0)) or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*(command or _python_running("tensorwire", constants)), "serve", *flags]
        if transport == PLAIN:
            self._command = [*_python_running("uvicorn", constants), "tensorwire.api:create_app"]
            self._command += ["--factory", f"--port={self.port}", "--log-level=critical", *flags]
        self._stdout = stdout
        self._env = clean_environment(port=self.port, **settings) | (env or {})
        self._wait_for = wait_for

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        own_store = {
            "TENSORWIRE_STORE": f"{self._folder.name}/store",
            "TENSORWIRE_STORE_CACHE": f"{self._folder.name}/cache",
        }
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                self._command,
                env=own_store | self._env,
                cwd=self._folder.name,
                stdout=self._stdout or log,
                stderr=log,
                start_new_session=True,
            )
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        try:
            wait_until(lambda: self.answers(self._wait_for), timeout=180)
        except BaseException:
            self.__exit__()
            raise
        return self

    def answers(self, path):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get(path).status_code == 200
        except httpx.TransportError:
            return False

    def __exit__(self, *_):
        self.http.close()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._folder.cleanup()

    @property
    def log(self):
        return self._log.read_text()

    def log_lines(self):
        return [json.loads(line) for line in self.log.split("\n")[:-1]]

    @contextlib.contextmanager
    def stopped(self):
        """All that is sent meanwhile is read in one turn of the server's loop."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)

    def metric(self, sample, **options):
        """The value of one sample, such as `tensorwire_reserved_bytes`; 0 if it is absent."""
        for line in self.http.get("/metrics", **options).text.splitlines():
            name, _, value = line.rpartition(" ")
            if name == sample:
                return float(value)
        return 0
