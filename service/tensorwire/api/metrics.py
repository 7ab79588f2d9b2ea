"""Prometheus metrics. Labels come from fixed sets, never from a request's text."""

import functools
import os
from pathlib import Path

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
        requests = Counter(
            "tensorwire_requests", "Requests, by op and outcome.", ["op", "code"], registry=registry
        )
        self._requests = functools.cache(requests.labels)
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
        if exchange.op or exchange.code != "OK":
            self._requests(exchange.op or "none", exchange.code).inc()
        for histogram, seconds in zip(self._phases, exchange.phases, strict=False):
            histogram.observe(seconds)

    def refresh(self) -> None:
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
