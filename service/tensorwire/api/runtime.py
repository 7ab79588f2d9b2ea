"""What one app keeps while it runs, and the threads that look after it."""

import functools
import logging
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from starlette.types import Scope

from tensorwire.api.access import Access
from tensorwire.api.observability.log import OUTPUT, log_requests
from tensorwire.api.observability.metrics import Metrics
from tensorwire.api.observability.tracing import start_tracing
from tensorwire.api.request import ServedRequest
from tensorwire.api.transport.body import BodyLimit
from tensorwire.api.transport.heads import UnfinishedHeads
from tensorwire.cpu.codegen.warm_up import compile_all
from tensorwire.engine import Engine
from tensorwire.engine.scheduler import Scheduler
from tensorwire.errors import TensorwireError
from tensorwire.formats.json.outlines import KnownOutlines
from tensorwire.search.cache import SKETCHES
from tensorwire.serving.history import Histories
from tensorwire.serving.outlines import CachedOutline
from tensorwire.serving.repeats import Repeatable
from tensorwire.serving.stages import Stages
from tensorwire.serving.store_session import StoreSession
from tensorwire.serving.work import Work
from tensorwire.settings import Settings
from tensorwire.store.conditions import Conditions
from tensorwire.store.store import Store

_logger = logging.getLogger("tensorwire")
_TICK_S = 0.25
_NO_STORE = (
    "This server has no store. Set TENSORWIRE_STORE to a folder that outlasts it, or to "
    "s3://bucket/prefix."
)


class Hosting(NamedTuple):
    """What only the owner of the process may do. By default the app is a guest in it."""

    on_ready: Callable[[], None] = lambda: None
    on_failure: Callable[[], None] = lambda: None
    # Told a few times a second whether long jobs are running.
    on_load: Callable[[bool], None] = lambda _: None
    # Where several workers add up their metrics, and each key's requests.
    metrics_folder: Path | None = None
    # Whether requests may skip FastAPI's layers, since it gets no handlers and no telemetry.
    takes_shortcuts: bool = False


class Runtime:
    def __init__(self, settings: Settings, hosting: Hosting) -> None:
        self.settings = settings
        self._hosting = hosting
        engine = Engine(
            max(1, settings.threads // settings.workers),
            max_result_bytes=int(settings.max_result_bytes),
            memory_budget_bytes=settings.memory_budget_bytes // settings.workers,
        )
        SKETCHES.most_bytes = settings.sketch_bytes // settings.workers
        self.access = Access(settings, hosting.metrics_folder)
        self.scheduler = Scheduler(engine, settings.deadline_s)
        self.store = Store(settings) if settings.store else None
        self.body_limit = BodyLimit(int(settings.max_body_bytes), self.scheduler.budget.total)
        self.heads = UnfinishedHeads(self.scheduler.budget)
        self.outlines: KnownOutlines[CachedOutline] = KnownOutlines()
        self.histories = Histories()
        self.metrics = Metrics(self.scheduler, hosting.metrics_folder)
        self.tracing = start_tracing()
        self.ready = self.failed = self._stopping = False
        # Not an Event: `stop` is a finalizer, so it must take no lock.
        self._stop: queue.SimpleQueue[None] = queue.SimpleQueue()
        # No daemon, because a process that ends in the middle of compiling may crash.
        self._compiler = threading.Thread(
            target=self._warm_up, name="tensorwire-warm-up", daemon=False
        )
        self._keeper = threading.Thread(target=self._keep, name="tensorwire-keeper", daemon=True)
        self._compiler.start()
        self._keeper.start()

    def store_session(self, request: ServedRequest, writes: bool = False) -> StoreSession:
        """Raises if the request may not use the store."""
        self.access.check_store(request, writes)
        if self.store is None:
            raise TensorwireError("STORE_UNAVAILABLE", _NO_STORE)
        session = StoreSession(self.store, request.caller.space, Conditions.of(request.headers))
        if writes and (key := request.headers.get(b"idempotency-key")) is not None:
            asked = request.method, request.path, request.query
            session.repeatable = Repeatable(request.tenant.key, key, *asked)
        return session

    def stages(self, request: ServedRequest, work: Work) -> Stages:
        open_store = functools.partial(self.store_session, request)
        caller, query = request.caller, request.query
        return Stages(self.outlines, self.histories, work, query, caller, open_store)

    def record(self, *requests: ServedRequest) -> None:
        """Once they have ended."""
        for request in requests:
            self.metrics.record(request)
            if self.tracing:
                self.tracing.record(request)
        if self.settings.access_log:
            log_requests(requests)

    def stop(self) -> None:
        self._stopping = True
        self._stop.put(None)

    def join(self) -> None:
        self._keeper.join()
        self._compiler.join()
        OUTPUT.flush()

    def _should_stop(self) -> bool:
        return self._stopping or not threading.main_thread().is_alive()

    def _warm_up(self) -> None:
        try:
            compile_all(self._should_stop)
        except Exception:
            _logger.exception("The kernels did not compile")
            self.failed = True
            self._hosting.on_failure()
            return
        if not self._should_stop():
            self._hosting.on_ready()
            self.ready = True
            _logger.info("Ready")

    def _keep(self) -> None:
        while True:
            self.scheduler.free_idle_memory()
            self._hosting.on_load(self.scheduler.poll_long_jobs())
            self.metrics.refresh()
            try:
                self._stop.get(timeout=_TICK_S)
            except queue.Empty:
                continue
            break
        self.metrics.refresh()
        self.scheduler.close()
        if self.store:
            self.store.close()
        self.scheduler.engine.close()
        if self.tracing:
            self.tracing.close()


def runtime_of(scope: Scope) -> Runtime:
    runtime: Runtime = scope["app"].runtime
    return runtime
