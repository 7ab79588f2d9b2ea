"""Runs the stages of brief searches on the calling thread, in batches that share one pass."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Self

from tensorwire.engine.scheduler import Scheduler
from tensorwire.engine.served_job import REQUEST_BYTES, NotSmallError
from tensorwire.engine.shares import Share
from tensorwire.engine.tenants import Tenant
from tensorwire.search.cache import SKETCHES
from tensorwire.serving.history import BRIEF_SEARCH_WORK, History
from tensorwire.serving.inline import InlineJob
from tensorwire.serving.stages import Stages

_MOST_BATCH_S = 0.025


class InlineSearch(InlineJob):
    """It takes memory and workers that are free, and gives up where it would have to wait.

    At a new length of its table, or a new `k`, it makes the plan itself. It does so only for a
    short program that the usual path has found to be a search.
    """

    may_wait = False

    def __init__(self, stages: Stages, body: bytes, scheduler: Scheduler, tenant: Tenant) -> None:
        super().__init__(stages, body, scheduler.executor)
        self._is_search, self._has_company = True, False
        self._claimed, self._give_up_at = REQUEST_BYTES, 0.0
        self._scheduler, self._share = scheduler, Share(tenant)
        self.threads = scheduler.engine.pool.threads
        self._deadline = time.perf_counter() + scheduler.limits.deadline_s

    def check(self) -> None:
        if time.perf_counter() > self._give_up_at:
            raise NotSmallError

    def reserve(self, nbytes: int) -> None:
        self._claimed += nbytes
        if nbytes and not self._scheduler.budget.try_grow(self._share, self._claimed):
            raise NotSmallError

    def expect_search(self) -> None:
        self._most_work = BRIEF_SEARCH_WORK

    def expect_tracing(self, is_eager: bool) -> None:
        if is_eager:
            raise NotSmallError

    def without_turn(self) -> contextlib.AbstractContextManager[None]:
        raise NotSmallError

    def parallel_for(
        self, most_threads: int, lead: Callable[..., bool], *arguments: object
    ) -> bool:
        if most_threads > 1:
            return self._scheduler.engine.pool.parallel_for(most_threads, lead, arguments)
        return super().parallel_for(most_threads, lead, *arguments)

    def phase_ms(self, total_s: float) -> tuple[float, float, float, float]:
        decode_ms, announce_ms, compute_ms, encode_ms = self.stage_ms
        return total_s * 1e3 - sum(self.stage_ms), decode_ms, announce_ms + compute_ms, encode_ms

    def _note_failure(self, history: History) -> None:
        history.note(was_brief=False)

    def _decode(self) -> None:
        self.check()
        super()._decode()

    def _announce(self) -> None:
        self._prepared = self._prepared or self._prepare()
        if self._has_company:
            self._prepared.run_to_search()

    def _compute(self) -> None:
        counts = SKETCHES.searches.copy()
        try:
            super()._compute()
        except Exception:
            # The usual path will count it.
            SKETCHES.searches.update(counts)
            raise

    @classmethod
    def run_batch(cls, jobs: Sequence[Self]) -> None:
        give_up_at = time.perf_counter() + _MOST_BATCH_S
        for job in jobs:
            job._give_up_at, job._has_company = min(give_up_at, job._deadline), len(jobs) > 1
        answered = cls._run_stages(jobs, cls._decode, cls._announce, cls._compute, cls._encode)
        # No check follows a plan's last action.
        was_brief = time.perf_counter() <= give_up_at
        for job in jobs:
            job._scheduler.budget.close(job._share)
        for job in answered:
            assert job.stages.history
            job.stages.history.note(was_brief)
