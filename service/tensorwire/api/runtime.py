"""What one server process keeps while it runs."""

import asyncio
import contextlib
import gc
import logging
import signal
from collections.abc import AsyncIterator

from tensorwire.api.access import Access
from tensorwire.api.metrics import Metrics
from tensorwire.engine import IDLE_BUFFER_S, Engine
from tensorwire.engine.scheduler import Scheduler
from tensorwire.kernels.jit.warm_up import compile_all
from tensorwire.settings import Settings

_logger = logging.getLogger("tensorwire")
_TICK_S = 0.25


class Runtime:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.settings = settings
        self.access = Access(settings)
        self.scheduler = Scheduler(engine, settings.deadline_s)
        self.metrics = Metrics(self.scheduler)
        self.ready = False
        self._stopping = False

    async def _warm_up(self) -> None:
        try:
            await asyncio.to_thread(compile_all, lambda: self._stopping, self.settings.workers > 1)
        except Exception:
            _logger.exception("The kernels did not compile")
            signal.raise_signal(signal.SIGTERM)
            return
        # All that exists now stays, so later collections need not walk it.
        gc.collect()
        gc.freeze()
        self.ready = True
        _logger.info("Ready")

    async def _keep_house(self) -> None:
        budget, buffers = self.scheduler.budget, self.scheduler.engine.buffers
        while True:
            buffers.trim(budget.total - budget.reserved, IDLE_BUFFER_S)
            self.metrics.refresh()
            await asyncio.sleep(_TICK_S)

    @classmethod
    @contextlib.asynccontextmanager
    async def running(cls, settings: Settings) -> AsyncIterator["Runtime"]:
        with Engine(
            max(1, settings.threads // settings.workers),
            max_result_bytes=int(settings.max_result_bytes),
            memory_budget_bytes=settings.memory_budget_bytes // settings.workers,
        ) as engine:
            runtime = cls(settings, engine)
            tasks = [
                asyncio.create_task(job) for job in (runtime._warm_up(), runtime._keep_house())
            ]
            try:
                yield runtime
            finally:
                runtime._stopping = True
                for task in tasks:
                    task.cancel()
                runtime.scheduler.close()
