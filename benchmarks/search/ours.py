"""Tensorwire's table, searched over HTTP while its rows stay as they are or change."""

import itertools
import json
import queue
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import httpx
import numpy as np
import orjson

from benchmarks import processes
from benchmarks.errors import BenchmarkError
from benchmarks.search import table
from benchmarks.served import wrk
from benchmarks.servers import Server

CHANGES_A_SECOND = 50
_PATH = "/v1/store/docs"
_PROGRAM = f"scores, rows = top_k(vectors @ q, {table.BEST})\nfound = ids[rows]\nscores, found"
_SCRIPT = Path(__file__).with_name("queries.lua")
# Any two make a query.
_HALVES = 1024
_MOST_CHECKED = 16
_WARM_UP_S = 120
# Under load a write takes longer than the time between two.
_WRITERS = 32


class Ours:
    def __init__(self, server: Server, vectors: np.ndarray, folder: Path) -> None:
        self._server, self._vectors, self._folder = server, vectors, folder
        self._http = httpx.Client(base_url=server.url, trust_env=False, timeout=300)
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

    def fill(self, file: Path) -> None:
        """Stores the table, and waits until it has been sketched."""
        np.save(ids := self._folder / "ids.npy", np.arange(len(self._vectors)))
        with file.open("rb") as vectors_file, ids.open("rb") as ids_file:
            files, fields = (
                {"vectors": vectors_file, "ids": ids_file},
                {"key": "ids", "program": _PROGRAM},
            )
            self._http.put(f"{_PATH}/binary", files=files, params=fields).raise_for_status()
        fields_of_a_search = {"inputs": {"q": self._query(0).tolist()}}
        ends = time.monotonic() + _WARM_UP_S
        while 'searches_total{way="sketch"} 0.0' in self._http.get("/metrics").text:
            if time.monotonic() > ends:
                raise BenchmarkError("The table was never sketched.")
            self._http.post(f"{_PATH}/evaluate", json=fields_of_a_search).raise_for_status()
            processes.wait_until_idle(self._server.pid)

    def _query(self, number: int) -> np.ndarray:
        return self._halves[[number % _HALVES, number // _HALVES % _HALVES]].ravel()

    def _checked_rate(self, load: wrk.Load) -> float:
        if load.errors:
            raise BenchmarkError(f"{load.errors} searches failed.")
        lines = (self._folder / "replies").read_text().splitlines()
        pairs = [line.split(" ", 1) for line in lines[:: len(lines) // _MOST_CHECKED + 1]]
        queries = np.array([self._query(int(number)) for number, _ in pairs])
        found = [json.loads(reply)["outputs"]["found"]["data"] for _, reply in pairs]
        table.check("Tensorwire", self._vectors, queries, found)
        return load.requests / load.seconds

    def turn(self, connections: int, is_changing: bool, seconds: int) -> float:
        url, stop = f"{self._server.url}{_PATH}/evaluate", threading.Event()
        arguments = [self._folder / "halves", self._sent, self._folder / "replies"]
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
        return self._checked_rate(load)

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
        connection.request("POST", f"{_PATH}/rows", orjson.dumps(change))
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
        while not self._idle_writers.empty():
            self._idle_writers.get().close()
