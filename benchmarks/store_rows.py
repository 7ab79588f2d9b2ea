"""One row of a large table is changed, and then read, over HTTP and in a folder."""

import io
import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import httpx
import numpy as np

from benchmarks import processes, servers
from benchmarks.errors import WrongResultError
from benchmarks.options import Options
from benchmarks.report.tables import Figures

ROWS, WIDTH = 200_000, 384
MOST_MS, MOST_BYTES = 30, 2 << 20
_CHANGES = 400
_AT = "/v1/store/rows"

# Gives the route and the fields that set the row at a position to a vector.
_Change = Callable[[int, list[float]], tuple[str, dict[str, object]]]


def _key(row: int) -> str:
    return f"doc-{row}"


def _upsert(row: int, vector: list[float]) -> tuple[str, dict[str, object]]:
    return "rows", {"upsert": {"ids": [_key(row)], "vectors": [vector]}}


def _assign(row: int, vector: list[float]) -> tuple[str, dict[str, object]]:
    return "update", {"program": "vectors[i] = v", "inputs": {"i": row, "v": vector}}


def _bytes_written(pid: int) -> int:
    """As the kernel counts them for the disk, so in whole pages."""
    lines = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(lines["write_bytes"])


def _timed(server: servers.Server, job: str, change: _Change) -> list[str]:
    random, times_ms, written = np.random.default_rng(len(job)), [], []
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as http:
        for row in random.integers(ROWS, size=_CHANGES).tolist():
            vector = random.standard_normal(WIDTH, np.float32).tolist()
            route, fields = change(row, vector)
            write, read = json.dumps(fields), json.dumps({"inputs": {"i": row}})
            before, began = _bytes_written(server.pid), time.perf_counter()
            http.post(f"{_AT}/{route}", content=write).raise_for_status()
            reply = http.post(f"{_AT}/evaluate", content=read).raise_for_status()
            times_ms.append(1e3 * (time.perf_counter() - began))
            written.append(_bytes_written(server.pid) - before)
            if np.float32(reply.json()["outputs"]["result"]["data"]).tolist() != vector:
                raise WrongResultError(f"Row {row} was not read as it was written.")
    is_met = median(times_ms) <= MOST_MS and max(written) <= MOST_BYTES
    return [
        job,
        f"{median(times_ms):.1f} ms",
        f"{np.percentile(times_ms, 99):.1f} ms",
        f"{np.mean(written) / 1024:,.0f} KiB",
        f"{max(written) / 1024:,.0f} KiB",
        f"{MOST_MS} ms and {MOST_BYTES >> 20} MiB: {'met' if is_met else 'missed'}",
    ]


def run(options: Options) -> Figures | None:
    if not options.wants("store row"):
        return None
    ids = np.array([*map(_key, range(ROWS))])
    vectors = np.random.default_rng(0).random((ROWS, WIDTH), np.float32)
    np.savez(file := io.BytesIO(), ids=ids, vectors=vectors)
    with servers.tensorwire(options.threads) as server:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=600) as http:
            table = {"key": "ids", "program": "vectors[i]"}
            http.put(f"{_AT}/binary", params=table, content=file.getvalue()).raise_for_status()
        processes.wait_until_idle(server.pid)
        rows = [_timed(server, "`rows`", _upsert), _timed(server, "`update`", _assign)]
    header = [f"One row of {ROWS:,}×{WIDTH}, by", "Median", "99%", "Written", "At most", "Target"]
    return Figures(header, rows, text_columns=1)
