"""Prometheus metrics. Labels come from fixed sets, never from a request's text."""

import collections
import functools
import os
from pathlib import Path

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

from tensorwire.api.exchange import PHASES, Exchange
from tensorwire.engine.scheduler import Scheduler

SHARED_DIRECTORY = "PROMETHEUS_MULTIPROC_DIR"
_BUCKETS = (0.0001, 0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 20, 60)


class Metrics:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._registry = registry = CollectorRegistry()
        self._outcomes: list[tuple[str, str]] = []
        self._timings: list[tuple[float, ...]] = []
        self._requests = Counter(
            "tensorwire_requests", "Requests, by op and outcome.", ["op", "code"], registry=registry
        )
        phases = Histogram(
            "tensorwire_phase_seconds",
            "Time in each phase.",
            ["phase"],
            registry=registry,
            buckets=_BUCKETS,
        )
        self._phases = [phases.labels(phase) for phase in PHASES]
        gauge = functools.partial(Gauge, registry=registry, multiprocess_mode="livesum")
        self._queue = gauge("tensorwire_queue_depth", "Requests waiting for memory or the CPU.")
        self._reserved = gauge("tensorwire_reserved_bytes", "Memory held by requests in flight.")
        self._idle = gauge("tensorwire_idle_buffer_bytes", "Memory kept for reuse.")
        gauge("tensorwire_budget_bytes", "The memory budget.").set(scheduler.budget.total)

    def record(self, exchange: Exchange) -> None:
        """Noted here, and counted in bulk: one at a time would be a tenth of a small request."""
        if exchange.op or exchange.code != "OK":
            self._outcomes.append((exchange.op or "none", exchange.code))
        if exchange.phases:
            self._timings.append(exchange.phases)

    def refresh(self) -> None:
        for labels, count in collections.Counter(self._outcomes).items():
            self._requests.labels(*labels).inc(count)
        for histogram, seconds in zip(self._phases, np.array(self._timings).T, strict=False):
            # A histogram has no public way to take many values at once.
            histogram._sum.inc(float(seconds.sum()))
            for bucket, count in enumerate(np.bincount(np.searchsorted(_BUCKETS, seconds))):
                histogram._buckets[bucket].inc(int(count))
        self._outcomes.clear()
        self._timings.clear()
        self._queue.set(self._scheduler.queue_depth)
        self._reserved.set(self._scheduler.budget.reserved)
        self._idle.set(self._scheduler.engine.buffers.idle_bytes)

    def render(self) -> bytes:
        self.refresh()
        if SHARED_DIRECTORY not in os.environ:
            return generate_latest(self._registry)
        for path in Path(os.environ[SHARED_DIRECTORY]).glob("gauge_live*.db"):
            worker = int(path.stem.rpartition("_")[2])
            try:
                os.kill(worker, 0)
            except ProcessLookupError:
                path.unlink(missing_ok=True)
        every_worker = CollectorRegistry()
        multiprocess.MultiProcessCollector(every_worker)  # type: ignore[no-untyped-call]
        return generate_latest(every_worker)
