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
from tensorwire.api.observability.view import View
from tensorwire.api.request import ServedRequest
from tensorwire.engine.scheduler import Scheduler
from tensorwire.search.cache import SKETCHES

# Each one's text, and its labels beside the space.
_COUNTERS = {
    "requests": ("Requests, by op and outcome.", ("op", "code")),
    "key_requests": ("Requests, by the name of their key.", ("key",)),
}
_GAUGES = {
    "queue_depth": "Requests waiting for memory or the CPU.",
    "reserved_bytes": "Memory held by requests in flight.",
    "idle_buffer_bytes": "Memory kept for reuse.",
    "budget_bytes": "The memory budget.",
    "sketch_bytes": "Memory held by the sketches of stored matrices.",
}


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _counter(name: str, totals: Totals, view: View) -> CounterMetricFamily:
    counts: Totals = collections.defaultdict(float)
    for (counted, *labels), count in totals.items():
        if counted == name and view.shows(labels[0]):
            counts[view.labels(*labels[1:], space=labels[0])] += count
    text, label_names = _COUNTERS[name]
    family = CounterMetricFamily(
        f"tensorwire_{name}", text, labels=view.labels(*label_names, space="space")
    )
    for shown, count in sorted(counts.items()):
        family.add_metric(shown, count)
    return family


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
        # Each request's space, key's name, op and code.
        self._outcomes: list[tuple[str, str, str, str]] = []
        self._timings: list[Timing] = []
        self._latency = Latency()

    def record(self, request: ServedRequest) -> None:
        caller, entry = request.caller, request.entry
        space = caller.space if request.has_key else ""
        if request.op or request.was_turned_away:
            self._outcomes.append((space, caller.name, request.op or "none", request.code))
        if request.phase_ms:
            self._timings.append((request.op, space, entry[1] if entry else "", request.phase_ms))

    def record_refusal(self, code: str) -> None:
        """Count something that never became a request."""
        self._outcomes.append(("", "", "none", code))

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
        for (space, key_name, op, code), count in collections.Counter(outcomes).items():
            self._totals["requests", space, op, code] += count
            if key_name:
                self._totals["key_requests", space, key_name] += count
        self._latency.count(timings, self._totals)

    def _read_gauges(self) -> None:
        scheduler = self._scheduler
        for name, value in {
            "queue_depth": scheduler.queue_depth,
            "reserved_bytes": scheduler.budget.reserved,
            "idle_buffer_bytes": scheduler.engine.buffers.idle_bytes,
            "budget_bytes": scheduler.budget.total,
            "sketch_bytes": SKETCHES.nbytes,
            "log_lines_dropped": OUTPUT.dropped_lines,
        }.items():
            self._totals[name,] = value
        for way, count in SKETCHES.searches.items():
            self._totals["searches", way] = count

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

    def _collect(self, view: View) -> Iterator[Metric]:
        totals = self._over_all_workers()
        for name in _COUNTERS:
            yield _counter(name, totals, view)
        yield latency_histogram(totals, view)
        # The rest would tell one space how busy the others are.
        if view.only_space is not None:
            return
        yield CounterMetricFamily(
            "tensorwire_log_lines_dropped",
            "Log lines lost because standard output did not take them.",
            totals["log_lines_dropped",],
        )
        text = "Searches of stored matrices, by whether a sketch spared them the whole scan."
        searches = CounterMetricFamily("tensorwire_searches", text, labels=["way"])
        for way in SKETCHES.searches:
            searches.add_metric([way], totals["searches", way])
        yield searches
        for name, text in _GAUGES.items():
            yield GaugeMetricFamily(f"tensorwire_{name}", text, totals[name,])

    def render(self, view: View) -> bytes:
        return generate_latest(_Shown(self._collect(view)))
