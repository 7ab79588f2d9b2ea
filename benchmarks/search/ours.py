"""Tensorwire's table, searched over HTTP while its rows stay as they are or change."""

import itertools
import json
import queue
import re
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import orjson

from benchmarks import processes
from benchmarks.errors import BenchmarkError
from benchmarks.search import table
from benchmarks.served import wrk
from benchmarks.servers import Server
from tensorwire.client import Client

CHANGES_A_SECOND = 50
_PROGRAM = f"scores, rows = top_k(vectors @ q, {table.BEST}%s)\nfound = ids[rows]\nscores, found"
_SCRIPT = Path(__file__).with_name("queries.lua")
# Any two make a query.
_HALVES = 1024
_MOST_CHECKED = 16
_WARM_UP_S = 120
# Under load a write takes longer than the time between two.
_WRITERS = 32


class _Entry(NamedTuple):
    name: str
    program: str
    further_inputs: dict[str, str]

    @property
    def path(self) -> str:
        return f"/v1/store/{self.name}"


_PLAIN = _Entry("docs", _PROGRAM % "", {})
_FILTERED = _Entry("shared", _PROGRAM % ", where=tenants == tenant", {"tenant": table.TENANT})


class Ours:
    def __init__(self, server: Server, vectors: np.ndarray, folder: Path) -> None:
        self._server, self._vectors, self._folder = server, vectors, folder
        self._http = httpx.Client(base_url=server.url, trust_env=False, timeout=300)
        self._client = Client(server.url)
        self._random = np.random.default_rng(2)
        self._halves = self._random.standard_normal((_HALVES, table.WIDTH // 2), np.float32)
        np.savetxt(folder / "halves", self._halves, "%.9g", ",")
        self._sent = 0
        # By the number of connections, the rows a second that each turn really changed.
        self.change_rates: dict[int, list[float]] = defaultdict(list)
        # httpx would take a tenth of two cores to send the writes.
        self._idle_writers = queue.LifoQueue[HTTPConnection]()
        for _ in range(_WRITERS):
            self._idle_writers.put(HTTPConnection(server.url.removeprefix("http://"), timeout=300))
        self._new_ids = itertools.count(len(vectors))

    def fill(self, file: Path, is_filtered: bool = False) -> None:
        """Stores the table, and waits until it has been sketched."""
        entry, rows = _FILTERED if is_filtered else _PLAIN, len(self._vectors)
        columns = {"ids": np.arange(rows)}
        if is_filtered:
            columns["tenants"] = table.make_tenants(rows)
        np.savez(others := self._folder / "columns.npz", allow_pickle=False, **columns)
        with file.open("rb") as vectors_file, others.open("rb") as others_file:
            files = {"vectors": vectors_file, "inputs": others_file}
            fields = {"key": "ids", "program": entry.program}
            self._http.put(f"{entry.path}/binary", files=files, params=fields).raise_for_status()
        before, ends = self._searches_by_sketch(), time.monotonic() + _WARM_UP_S
        while self._searches_by_sketch() == before:
            if time.monotonic() > ends:
                raise BenchmarkError("The table was never sketched.")
            self._search(entry, self._query(0))
            processes.wait_until_idle(self._server.pid)

    def _searches_by_sketch(self) -> list[str]:
        return re.findall('searches_total{way="sketch"} .*', self._http.get("/metrics").text)

    def _search(self, entry: _Entry, query: np.ndarray) -> np.ndarray:
        inputs = {"q": query, **entry.further_inputs}
        return self._client.store.evaluate(entry.name, inputs)["found"]

    def _query(self, number: int) -> np.ndarray:
        return self._halves[[number % _HALVES, number // _HALVES % _HALVES]].ravel()

    def _checked_rate(self, load: wrk.Load, is_filtered: bool) -> float:
        if load.errors:
            raise BenchmarkError(f"{load.errors} searches failed.")
        lines = (self._folder / "replies").read_text().splitlines()
        pairs = [line.split(" ", 1) for line in lines[:: len(lines) // _MOST_CHECKED + 1]]
        queries = np.array([self._query(int(number)) for number, _ in pairs])
        found = [json.loads(reply)["outputs"]["found"]["data"] for _, reply in pairs]
        table.check("Tensorwire", self._vectors, queries, found, is_filtered)
        return load.requests / load.seconds

    def turn_of_client(self, is_filtered: bool, seconds: int) -> float:
        entry, first, found = _FILTERED if is_filtered else _PLAIN, self._sent, []
        began = time.perf_counter()
        while (elapsed := time.perf_counter() - began) < seconds:
            found.append(self._search(entry, self._query(self._sent)).tolist())
            self._sent += 1
        processes.wait_until_idle(self._server.pid)
        step = len(found) // _MOST_CHECKED + 1
        queries = np.array([self._query(number) for number in range(first, self._sent, step)])
        table.check("Tensorwire", self._vectors, queries, found[::step], is_filtered)
        return len(found) / elapsed

    def turn(self, connections: int, is_changing: bool, is_filtered: bool, seconds: int) -> float:
        entry, stop = _FILTERED if is_filtered else _PLAIN, threading.Event()
        url = f"{self._server.url}{entry.path}/evaluate"
        further = "".join(f', "{name}": "{text}"' for name, text in entry.further_inputs.items())
        arguments = [self._folder / "halves", self._sent, self._folder / "replies", further]
        with ThreadPoolExecutor(1) as thread:
            writing = thread.submit(self._keep_changing, stop) if is_changing else None
            try:
                load = wrk.with_script(_SCRIPT, url, connections, seconds, arguments)
            finally:
                stop.set()
        if writing:
            self.change_rates[connections].append(writing.result())
        self._sent += load.requests + connections + 1
        processes.wait_until_idle(self._server.pid)
        return self._checked_rate(load, is_filtered)

    def _change(self, number: int) -> dict[str, object]:
        """Of four writes, one replaces a row, two add one, and one deletes one."""
        volatile = table.VOLATILE_STEP * self._random.integers(
            len(self._vectors) // table.VOLATILE_STEP
        )
        if number % 4 == 3:
            return {"delete": [int(volatile)]}
        vector = self._random.standard_normal(table.WIDTH) * table.VOLATILE_SCALE
        key = next(self._new_ids) if number % 4 else int(volatile)
        return {"upsert": {"ids": [key], "vectors": [vector.round(6).tolist()]}}

    def _write(self, change: dict[str, object]) -> None:
        connection = self._idle_writers.get()
        connection.request("POST", f"{_PLAIN.path}/rows", orjson.dumps(change))
        reply = connection.getresponse()
        text = reply.read()
        self._idle_writers.put(connection)
        if reply.status != httpx.codes.OK:
            raise BenchmarkError(f"A write failed: {text!r}")

    def _keep_changing(self, stop: threading.Event) -> float:
        """Each write is one row, and is sent on time. Gives the rate at which they were done."""
        began, writes = time.monotonic(), []
        with ThreadPoolExecutor(_WRITERS) as writers:
            while not stop.wait(began + len(writes) / CHANGES_A_SECOND - time.monotonic()):
                writes.append(writers.submit(self._write, self._change(len(writes))))
            rate = sum(write.done() for write in writes) / (time.monotonic() - began)
        for write in writes:
            write.result()
        return rate

    def close(self) -> None:
        self._http.close()
        self._client.close()
        while not self._idle_writers.empty():
            self._idle_writers.get().close()
