"""More large requests at once than the memory budget can hold."""

import collections
import http.client
import json
import multiprocessing
import random
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np

from benchmarks import processes, servers
from benchmarks.stress import Finding, jobs

_CLIENTS = 24
_BUDGET = 512 << 20
_SECONDS = 30
_MOST_GROWTH = 1.25
_MOST_P99_S = 0.25
_PIECE = 1 << 20


def outcome(response: http.client.HTTPResponse, right: bytes) -> str:
    if response.status != 200:
        code = json.loads(response.read())["code"]
        return "refused" if code == "OVERLOADED" and response.getheader("Retry-After") else code
    same, at = True, 0
    while piece := response.read(_PIECE):
        same &= right.startswith(piece, at)
        at += len(piece)
    return "right" if same and at == len(right) else "wrong"


def _probe(server: servers.Server, seconds: float) -> list[float]:
    connection, waits, end = jobs.connect(server), [], time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        connection.request("GET", "/health/live")
        assert json.loads(connection.getresponse().read()) == {"status": "live"}
        waits.append(time.monotonic() - began)
        time.sleep(0.02)
    return waits


def run(threads: int) -> Iterator[Finding]:
    with servers.tensorwire(threads) as calm:
        work = [(job, job.right_reply(calm)) for job in jobs.mixed()]

    def client(number: int) -> Iterator[str]:
        chooser, connection = random.Random(number), jobs.connect(server)
        while time.monotonic() < end:
            job, right = chooser.choice(work)
            try:
                yield outcome(job.send(connection), right)
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                yield type(error).__name__

    with (
        servers.tensorwire(threads, "--memory-budget-bytes", _BUDGET) as server,
        # The probe has a process of its own, so that it never waits for the clients' GIL.
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as prober,
        ThreadPoolExecutor(_CLIENTS) as clients,
    ):
        prober.submit(_probe, server, 0).result()
        processes.reset_peak_memory(server.pid)
        before, end = processes.peak_memory(server.pid), time.monotonic() + _SECONDS
        probing = prober.submit(_probe, server, _SECONDS)
        counts = sum(
            clients.map(collections.Counter, map(client, range(_CLIENTS))), collections.Counter()
        )
        growth, waits = processes.peak_memory(server.pid) - before, probing.result()

    yield Finding(
        f"{_CLIENTS} clients, jobs of 8 to 100 MB, a {_BUDGET >> 20} MiB budget, {_SECONDS} s",
        ", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common()),
        "only right answers and 503s",
        {"right"} <= counts.keys() <= {"right", "refused"},
    )
    yield Finding(
        "Growth of resident memory meanwhile",
        f"{growth >> 20} MiB, {growth / _BUDGET:.2f}× the budget",
        f"{_MOST_GROWTH}×",
        growth <= _MOST_GROWTH * _BUDGET,
    )
    p99 = float(np.quantile(waits, 0.99))
    yield Finding(
        "`/health/live` meanwhile",
        f"p99 {p99 * 1e3:.0f} ms, slowest {max(waits) * 1e3:.0f} ms",
        f"p99 {_MOST_P99_S * 1e3:.0f} ms",
        p99 < _MOST_P99_S,
    )
