"""Runs the stages of brief searches on the calling thread, in batches that share one pass."""

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from tensorwire.core.dtypes import UINT8
from tensorwire.engine.scheduler import Scheduler
from tensorwire.engine.served_job import REQUEST_BYTES, SMALL_BYTES, SMALL_WORK, NotSmallError
from tensorwire.engine.shares import Share
from tensorwire.engine.tenants import Tenant
from tensorwire.ir.tracer import Call
from tensorwire.search.cache import SKETCHES
from tensorwire.serving.inline import InlineJob
from tensorwire.serving.outlines import BRIEF_SEARCH_WORK
from tensorwire.serving.stages import Stages

_MOST_BATCH_S = 0.025
# Nothing interrupts the parsing of a program, and so many characters take about 3 ms.
_LONGEST_PROGRAM = 4 << 10


class InlineSearch(InlineJob):
    """It takes memory and workers that are free, and gives up where it would have to wait.

    At a new version of its table, it finds or makes the plan itself, and pins that. It does so only
    for a short program that the usual path has found to be a search.
    """

    may_wait = False
    # Only while there is no pinned plan for it.
    _call: Call | None = None
    _has_company = False
    _claimed = REQUEST_BYTES
    _most_work = SMALL_WORK
    _give_up_at = 0.0

    def __init__(self, stages: Stages, body: bytes, scheduler: Scheduler, tenant: Tenant) -> None:
        super().__init__(stages, body)
        self._scheduler, self._share = scheduler, Share(tenant)
        self.threads = scheduler.engine.pool.threads

    def check(self) -> None:
        if time.perf_counter() > self._give_up_at:
            raise NotSmallError

    def reserve(self, nbytes: int) -> None:
        self._claimed += nbytes
        if nbytes and not self._scheduler.budget.try_grow(self._share, self._claimed):
            raise NotSmallError

    def release(self, nbytes: int) -> None:
        self._claimed -= nbytes

    def expect_search(self) -> None:
        self._most_work = BRIEF_SEARCH_WORK

    def expect(self, work: float, result_bytes: int) -> None:
        if work > self._most_work or result_bytes > SMALL_BYTES:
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
        decode_ms, prepare_ms, compute_ms, encode_ms = self.stage_ms
        return total_s * 1e3 - sum(self.stage_ms), decode_ms, prepare_ms + compute_ms, encode_ms

    def _note_failure(self) -> None:
        # An entry that had to be opened first says nothing of the next request.
        if (self._call or self._prepared) and self.stages.outline:
            self.stages.outline.note_search(was_brief=False)

    def _decode(self) -> None:
        body = np.frombuffer(self.body, UINT8)
        if not ((outline := self.stages.recall(body)) and outline.is_brief_search):
            raise NotSmallError
        self._prepared = self.stages.prepare_pinned(self, body)
        if self._prepared:
            return
        call = self.stages.decode(self, body, is_small=True).call
        program = self.stages.stored_program(call)
        if program != outline.stored_program or len(program) > _LONGEST_PROGRAM:
            raise NotSmallError
        self._call = self.stages.bind(call)
        if self._call is None:
            raise NotSmallError

    def _prepare(self) -> None:
        if self._call:
            self._prepared = self.stages.prepare(self._scheduler.executor, self, self._call)
        if not (self._prepared and self._prepared.plan):
            raise NotSmallError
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
            job._give_up_at, job._has_company = give_up_at, len(jobs) > 1
        answered = cls._run_stages(jobs, cls._decode, cls._prepare, cls._compute, cls._encode)
        # No check follows a plan's last action.
        was_brief = time.perf_counter() <= give_up_at
        for job in jobs:
            job._call = None
            job._scheduler.budget.close(job._share)
        for job in answered:
            assert job.stages.outline
            job.stages.outline.note_search(was_brief)
