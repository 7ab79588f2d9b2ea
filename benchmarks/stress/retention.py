"""Programs that hold thousands of small arrays at once, between others that hold large ones."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import processes, servers
from benchmarks.errors import WrongResultError
from benchmarks.stress import Finding
from tensorwire.client import Client

_BUDGET = 256 << 20
_CLIENTS = 3
_ROUNDS = 4
_MOST_GROWTH = 1.25
# Buffers are kept for 10 s.
_IDLE_S = 12
# The plan cache may keep half of this.
_MOST_KEPT = 64 << 20
# Each part is needed again once all have been made.
_PROGRAM = """
parts = [np.cumsum(x + i) for i in range({count})]
total = sum(part[-1] for part in parts)
sum(part * total for part in parts)[0]
"""
# About 210 MiB either way.
_COUNTS_AND_LENGTHS = (1100, 25_000), (24, 1_000_000)


def _check(client: Client, count: int, length: int) -> None:
    found = client.evaluate(_PROGRAM.format(count=count), {"x": np.zeros(length)})
    if found["result"] != sum(range(count)) ** 2 * length:
        raise WrongResultError(f"got {found} for {count} parts")


def run(threads: int) -> Iterator[Finding]:
    with (
        servers.tensorwire(threads, "--memory-budget-bytes", _BUDGET) as server,
        Client(server.url, retries=20) as client,
        ThreadPoolExecutor(_CLIENTS) as clients,
    ):
        _check(client, 2, 1000)
        processes.reset_peak_memory(server.pid)
        before = processes.peak_memory(server.pid)
        work = _COUNTS_AND_LENGTHS * _ROUNDS + _COUNTS_AND_LENGTHS[:1]
        list(clients.map(lambda sizes: _check(client, *sizes), work))
        growth = processes.peak_memory(server.pid) - before
        time.sleep(_IDLE_S)
        processes.reset_peak_memory(server.pid)
        kept = processes.peak_memory(server.pid) - before
    yield Finding(
        f"Growth with over 1,000 arrays of 200 kB at once, a {_BUDGET >> 20} MiB budget",
        f"{growth >> 20} MiB, {growth / _BUDGET:.2f}× the budget",
        f"{_MOST_GROWTH}×",
        growth <= _MOST_GROWTH * _BUDGET,
    )
    yield Finding(
        f"What stays of that after {_IDLE_S} idle seconds",
        f"{kept >> 20} MiB",
        f"{_MOST_KEPT >> 20} MiB",
        kept <= _MOST_KEPT,
    )
