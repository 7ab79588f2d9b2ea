"""One run of the load generator."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from benchmarks import processes
from benchmarks.errors import BenchmarkError
from benchmarks.served.messages import Request

_SCRIPT = Path(__file__).with_name("load.lua")


@dataclass(frozen=True)
class Load:
    requests: int
    bytes: int
    seconds: float
    p50: float
    p99: float
    errors: int


def require() -> None:
    if not shutil.which("wrk"):
        raise BenchmarkError(
            "The served part needs wrk, which is not on PATH. On Debian: apt-get install wrk"
        )


def load(
    url: str, request: Request, connections: int, seconds: int, right_reply: bytes | None = None
) -> Load:
    """Given `right_reply`, any other reply is an error; else only a status of 400 or more is."""
    with tempfile.TemporaryDirectory() as folder:
        body, reply = Path(folder, "body"), Path(folder, "reply")
        body.write_bytes(request.body)
        reply.write_bytes(right_reply or b"")
        arguments = [body, reply if right_reply else "", *chain(*request.headers.items())]
        return with_script(_SCRIPT, url + request.path, connections, seconds, arguments)


def with_script(
    script: Path, url: str, connections: int, seconds: int, arguments: Sequence[object]
) -> Load:
    """The script's last line of output must be a `Load` in JSON."""
    flags = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", f"-s{script}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = ["wrk", *flags, url, "--", *arguments]
    with processes.running(command, processes.environment(1), **pipes) as process:
        output = process.communicate()[0].decode()
    if process.returncode:
        raise BenchmarkError(f"wrk failed: {output}")
    return Load(**json.loads(output.splitlines()[-1]))
