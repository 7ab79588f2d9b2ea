"""Starts each server on a free loopback port, in a folder of its own."""

import contextlib
import json
import os
import shutil
import socket
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks import processes
from benchmarks.errors import BenchmarkError

_HOST = "127.0.0.1"
_PEERS = Path(__file__).parent / "served/peers"
_START_S = 300


@dataclass(frozen=True)
class Server:
    url: str
    pid: int

    def wait_for(self, path: str, running: Callable[[], bool] = lambda: True) -> bool:
        """Whether `path` came to answer 200."""
        deadline = time.monotonic() + _START_S
        with httpx.Client(trust_env=False) as http:
            while running() and time.monotonic() < deadline:
                with contextlib.suppress(httpx.TransportError):
                    if http.get(self.url + path).status_code == 200:
                        return True
                time.sleep(0.05)
        return False


Starting = contextlib.AbstractContextManager[Server]


def tensorwire(threads: int, *more_flags: object, probe: str = "/health/ready") -> Starting:
    port = _free_port()
    flags = ["--port", port, "--threads", threads, *more_flags]
    # In the folder that it is started in, and so never the user's own.
    flags += ["--store", "store"]
    return _serving([sys.executable, "-m", "tensorwire", "serve", *flags], port, probe)


def textbook() -> Starting:
    port = _free_port()
    app = "benchmarks.served.peers.textbook:app"
    flags = ["--host", _HOST, "--port", port, "--no-access-log"]
    return _serving([sys.executable, "-m", "uvicorn", app, *flags], port)


def echo(body_bytes: int) -> Starting:
    port = _free_port()
    return _serving([sys.executable, _PEERS / "echo.py", port, body_bytes], port)


@contextlib.contextmanager
def mlserver(op: str) -> Iterator[Server]:
    program = processes.peer_venv("mlserver") / "bin/mlserver"
    port = _free_port()
    settings = {
        "host": _HOST,
        "http_port": port,
        "grpc_port": 0,
        "metrics_endpoint": None,
        "debug": False,
        "gzip_enabled": False,
        # Its fast setting: worker processes cost a pickle each way.
        "parallel_workers": 0,
    }
    model = {"name": op, "implementation": "benchmarks.served.peers.mlserver_model.Model"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.json").write_text(json.dumps(settings))
        Path(folder, "model-settings.json").write_text(json.dumps(model))
        with _serving([program, "start", folder], port, f"/v2/models/{op}/ready") as server:
            yield server


@contextlib.contextmanager
def triton(op: str, datatype: str, rank: int, threads: int) -> Iterator[Server]:
    venv = processes.peer_venv("triton")
    version = sysconfig.get_python_version()
    packages = venv / f"lib/python{version}/site-packages"
    home = packages / "pytriton/tritonserver"
    tensor = f"data_type: TYPE_{datatype} dims: {[-1] * rank}"
    config = f"""
        backend: "python"
        input {{ name: "x" {tensor} }}
        output {{ name: "result" {tensor} }}
        instance_group {{ kind: KIND_CPU count: {threads} }}
    """
    libraries = packages / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")
    env = {
        # The backend's embedded Python finds its packages by the first python3 on the path.
        "PATH": f"{venv / 'bin'}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
    }
    port = _free_port()
    with tempfile.TemporaryDirectory() as folder:
        backend, model = Path(folder, "backends/python"), Path(folder, "models", op)
        shutil.copytree(home / "backends/python", backend)
        shutil.copy(home / f"python_backend_stubs/{version}/triton_python_backend_stub", backend)
        (model / "1").mkdir(parents=True)
        shutil.copy(_PEERS / "triton_model.py", model / "1/model.py")
        (model / "config.pbtxt").write_text(config)
        command = [
            home / "bin/tritonserver",
            f"--model-repository={model.parent}",
            f"--backend-directory={backend.parent}",
            f"--http-address={_HOST}",
            f"--http-port={port}",
            "--allow-grpc=false",
            "--allow-metrics=false",
            "--disable-auto-complete-config",
            "--log-info=false",
        ]
        with _serving(command, port, f"/v2/models/{op}/ready", env) as server:
            yield server


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def _serving(
    command: Sequence[object],
    port: int,
    ready: str = "/health/ready",
    env: Mapping[str, str] | None = None,
) -> Iterator[Server]:
    # Servers get their parallelism from requests; BLAS threads on top only slow them.
    env = {**processes.environment(blas_threads=1), **(env or {})}
    with (
        tempfile.TemporaryDirectory() as folder,
        (log := Path(folder, "log")).open("wb") as output,
        processes.running(command, env, cwd=folder, stdout=output, stderr=output) as process,
    ):
        server = Server(f"http://{_HOST}:{port}", process.pid)
        if not server.wait_for(ready, lambda: process.poll() is None):
            words = " ".join(map(str, command))
            raise BenchmarkError(f"`{words}` did not start:\n{log.read_text()[-3000:]}")
        yield server
