"""Runs the stages of tiny requests on the calling thread, in batches.

A batch goes a stage at a time, since a stage's code fits the processor's caches and a whole
request's does not.
"""

import time
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.engine.served_job import NotSmallError
from tensorwire.serving.stages import Prepared, Stages
from tensorwire.serving.work import Results

_MOST_STAGE_S = 0.01


class InlineJob(Job):
    """It gives up on anything that its pinned plan did not show."""

    # The whole reply, unless it gave up.
    text: bytes | None = None
    # These refer to the job, so they are cleared, or their arrays would wait for a collection.
    _prepared: Prepared | None = None
    _results: Results | None = None

    def __init__(self, stages: Stages, body: bytes) -> None:
        self.stages, self.body = stages, body
        self.stage_ms: list[float] = []

    def check(self) -> None:
        if time.perf_counter() > self._stage_began + _MOST_STAGE_S:
            raise NotSmallError

    def reserve(self, nbytes: int) -> None:
        raise NotSmallError

    def charge(self, work: float, purpose: str) -> None:
        raise NotSmallError

    def split(self, count: int, task: Callable[[int], object]) -> None:
        for index in range(count):
            self.check()
            task(index)

    def call_library(
        self,
        function: Callable[..., tuple[Array, ...]],
        memory_bytes: int,
        /,
        *arrays: Array,
        **options: object,
    ) -> tuple[Array, ...]:
        raise NotSmallError

    def phase_ms(self, total_s: float) -> tuple[float, float, float, float]:
        decode_ms, compute_ms, encode_ms = self.stage_ms
        # It waited for no memory and no turn.
        return 0, decode_ms, compute_ms, encode_ms

    def _attempt(self, stage: Callable[[Self], None]) -> bool:
        """Whether it may go on to the next stage."""
        self._stage_began = time.perf_counter()
        try:
            stage(self)
        except Exception:
            # A threaded run will meet the same error, and report it.
            self._note_failure()
            self._prepared = self._results = None
            return False
        self.stage_ms.append((time.perf_counter() - self._stage_began) * 1e3)
        return True

    def _note_failure(self) -> None:
        if outline := self.stages.outline:
            outline.note_time(time.perf_counter() - self._stage_began)

    def _prepare(self) -> None:
        self._prepared = self.stages.prepare_pinned(self, np.frombuffer(self.body, UINT8))
        if self._prepared is None:
            raise NotSmallError

    def _compute(self) -> None:
        assert self._prepared
        self._results = self.stages.compute(self, self._prepared)

    def _encode(self) -> None:
        assert self.stages.outline
        assert self._results
        self.media_type, pieces, self.headers = self.stages.outline.write(self._results)
        self.text = b"".join(pieces)
        self._prepared = self._results = None

    @classmethod
    def _run_stages(cls, jobs: Sequence[Self], *stages: Callable[[Self], None]) -> Sequence[Self]:
        """Gives the jobs that came through them all."""
        COMPILER.caller.may_build = False
        try:
            for stage in stages:
                jobs = [job for job in jobs if job._attempt(stage)]
        finally:
            COMPILER.caller.may_build = True
        return jobs

    @classmethod
    def run_batch(cls, jobs: Sequence[Self]) -> None:
        for job in cls._run_stages(jobs, cls._prepare, cls._compute, cls._encode):
            assert job.stages.outline
            job.stages.outline.note_time(sum(job.stage_ms) / 1e3)
