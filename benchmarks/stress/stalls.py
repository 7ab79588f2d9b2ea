"""Senders that begin a request and stop, and what becomes of everyone else."""

import contextlib
import resource
import socket
import time
from collections.abc import Iterator

from benchmarks import inputs, processes, servers
from benchmarks.stress import Finding, jobs
from benchmarks.stress.overload import outcome

_BUDGET = 1 << 30
_REQUESTS = 20
_MOST_GROWTH = 48 << 20


def _head(length: int) -> bytes:
    return b"POST /v1/ops/sum/binary HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % length


# How many senders there are, and all that each one sends.
_STALLS = {
    "send only the head of a 256 MiB upload": (500, _head(256 << 20)),
    "stop 8 MiB into a 256 MiB upload": (20, _head(256 << 20) + bytes(8 << 20)),
    "stop 60 kB into a head": (2000, b"POST / HTTP/1.1\r\n" + (b"X: " + b"a" * 995 + b"\r\n") * 60),
}


def run(threads: int) -> Iterator[Finding]:
    # The server inherits this.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 14), most_files))
    honest = [
        jobs.as_npy("transpose", inputs.noise((1000, 1000))),
        jobs.as_lists("inverse", inputs.well_conditioned((2, 2))),
    ]
    for stall, (senders, sent) in _STALLS.items():
        with (
            servers.tensorwire(threads, "--memory-budget-bytes", _BUDGET) as server,
            contextlib.ExitStack() as sockets,
        ):
            work = [(job, job.right_reply(server)) for job in honest] * (_REQUESTS // 2)
            connection = jobs.connect(server)
            processes.reset_peak_memory(server.pid)
            before = processes.peak_memory(server.pid)
            for _ in range(senders):
                address = connection.host, connection.port
                sockets.enter_context(socket.create_connection(address, 30)).sendall(sent)
            began = time.monotonic()
            right = sum(outcome(job.send(connection), reply) == "right" for job, reply in work)
            seconds = time.monotonic() - began
            growth = processes.peak_memory(server.pid) - before
        bodies = senders * len(sent.partition(b"\r\n\r\n")[2])
        yield Finding(
            f"{senders:,} clients {stall}",
            f"{right} of {_REQUESTS} others right in {seconds:.1f} s, {growth >> 20} MiB more",
            f"all right, {(bodies + _MOST_GROWTH) >> 20} MiB",
            right == _REQUESTS and growth <= bodies + _MOST_GROWTH,
        )
