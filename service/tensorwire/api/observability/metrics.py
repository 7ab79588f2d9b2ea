"""Prometheus metrics. Labels come from fixed sets or name stored entries, and are bounded.

Requests are noted one by one and counted in bulk, and a collector shows the totals: going through
Prometheus's own counters each time would be a tenth of a small request. Workers add up their
totals through a file each.
"""

import collections
import contextlib
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from tensorwire.api.observability.latency import Latency, Timing, Totals, latency_histogram
from tensorwire.api.observability.log import OUTPUT
from tensorwire.api.request import ServedRequest
from tensorwire.engine.scheduler import Scheduler

_GAUGES = {
    "queue_depth": "Requests waiting for memory or the CPU.",
    "reserved_bytes": "Memory held by requests in flight.",
    "idle_buffer_bytes": "Memory kept for reuse.",
    "budget_bytes": "The memory budget.",
}


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


class _Shown(Collector):
    def __init__(self, metrics: Iterator[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        return self._metrics


class Metrics:
    def __init__(self, scheduler: Scheduler, shared_folder: Path | None) -> None:
        self._scheduler = scheduler
        # A later worker may be given this one's process id.
        self._file = shared_folder and shared_folder / f"{os.getpid()}-{os.urandom(4).hex()}.json"
        self._lock = threading.Lock()
        self._totals: Totals = collections.defaultdict(float)
        self._outcomes: list[tuple[str, str]] = []
        self._key_names: list[str] = []
        self._timings: list[Timing] = []
        self._latency = Latency()

    def record(self, request: ServedRequest) -> None:
        if request.op or request.was_turned_away:
            self._outcomes.append((request.op or "none", request.code))
            if request.caller.name:
                self._key_names.append(request.caller.name)
        if request.phase_ms:
            self._timings.append((request.op, request.entry, request.phase_ms))

    def record_refusal(self, code: str) -> None:
        """Count something that never became a request."""
        self._outcomes.append(("none", code))

    def refresh(self) -> Totals:
        """This process's totals."""
        with self._lock:
            before = self._totals.copy()
            self._count_noted()
            self._read_gauges()
            if self._file and self._totals != before:
                self._share(self._file)
            return self._totals.copy()

    def _count_noted(self) -> None:
        # Requests go on appending meanwhile, so only what was copied is removed.
        outcomes, timings = self._outcomes.copy(), self._timings.copy()
        del self._outcomes[: len(outcomes)], self._timings[: len(timings)]
        key_names = self._key_names.copy()
        del self._key_names[: len(key_names)]
        for name, count in collections.Counter(key_names).items():
            self._totals["key_requests", name] += count
        for labels, count in collections.Counter(outcomes).items():
            self._totals["requests", *labels] += count
        self._latency.count(timings, self._totals)

    def _read_gauges(self) -> None:
        scheduler = self._scheduler
        for name, value in {
            "queue_depth": scheduler.queue_depth,
            "reserved_bytes": scheduler.budget.reserved,
            "idle_buffer_bytes": scheduler.engine.buffers.idle_bytes,
            "budget_bytes": scheduler.budget.total,
            "log_lines_dropped": OUTPUT.dropped_lines,
        }.items():
            self._totals[name,] = value

    def _share(self, file: Path) -> None:
        # The folder goes with the parent process.
        with contextlib.suppress(FileNotFoundError):
            partial = file.with_suffix(".partial")
            partial.write_text(json.dumps(list(self._totals.items())))
            partial.replace(file)

    def _over_all_workers(self) -> Totals:
        """A worker that has died still counts, except in the gauges."""
        totals = self.refresh()
        for file in set(self._file.parent.glob("*.json")) - {self._file} if self._file else ():
            running = _is_running(int(file.name.partition("-")[0]))
            for key, value in json.loads(file.read_text()):
                if running or key[0] not in _GAUGES:
                    totals[tuple(key)] += value
        return totals

    def _collect(self, space: str | None) -> Iterator[Metric]:
        totals = self._over_all_workers()
        requests = CounterMetricFamily(
            "tensorwire_requests", "Requests, by op and outcome.", labels=["op", "code"]
        )
        by_key = CounterMetricFamily(
            "tensorwire_key_requests", "Requests, by the name of their key.", labels=["key"]
        )
        counters = {"requests": requests, "key_requests": by_key}
        for (name, *labels), count in totals.items():
            if name in counters:
                counters[name].add_metric(labels, count)
        yield from counters.values()
        yield latency_histogram(totals, space)
        yield CounterMetricFamily(
            "tensorwire_log_lines_dropped",
            "Log lines lost because standard output did not take them.",
            totals["log_lines_dropped",],
        )
        for name, text in _GAUGES.items():
            yield GaugeMetricFamily(f"tensorwire_{name}", text, totals[name,])

    def render(self, space: str | None) -> bytes:
        """Entries are named only if they are in `space`."""
        return generate_latest(_Shown(self._collect(space)))
