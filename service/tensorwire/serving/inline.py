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
from tensorwire.engine.executor import Executor
from tensorwire.engine.served_job import SMALL_BYTES, SMALL_WORK, NotSmallError
from tensorwire.ir.tracer import Call
from tensorwire.serving.history import BRIEF_BYTES, History
from tensorwire.serving.stages import Prepared, Stages
from tensorwire.serving.work import Describer, Results, Writer

_MOST_STAGE_S = 0.01
# Nothing interrupts the parsing of a program, and so many characters take about 3 ms.
_LONGEST_PROGRAM = 4 << 10


class InlineJob(Job):
    """It runs a plan that the usual path has made and found brief, and gives up on anything else.

    The plan is its outline's. Failing that, the body is decoded in the ordinary way, and the plan
    is the executor's, which asks the inputs all that it depends on.
    """

    def __init__(self, stages: Stages, body: bytes, executor: Executor) -> None:
        self.stages, self.body, self._executor = stages, body, executor
        self.stage_ms: list[float] = []
        # The whole reply, unless it gave up.
        self.text: bytes | None = None
        self._is_search = False
        self._claimed = 0
        self._most_work = SMALL_WORK
        # These refer to the job, so they are cleared, or their arrays would wait for a collection.
        self._call: Call | None = None
        self._write: Writer | None = None
        self._prepared: Prepared | None = None
        self._results: Results | None = None

    def check(self) -> None:
        if time.perf_counter() > self._stage_began + _MOST_STAGE_S:
            raise NotSmallError

    def reserve(self, nbytes: int) -> None:
        self._claimed += nbytes
        if self._claimed > BRIEF_BYTES:
            raise NotSmallError

    def release(self, nbytes: int) -> None:
        self._claimed -= nbytes

    def expect(self, work: float, result_bytes: int) -> None:
        if work > self._most_work or result_bytes > SMALL_BYTES:
            raise NotSmallError

    def expect_tracing(self, is_eager: bool) -> None:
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
            # An entry that had to be opened first says nothing of the next request.
            if (self._call or self._prepared) and self.stages.history:
                self._note_failure(self.stages.history)
            self._clear()
            return False
        self.stage_ms.append((time.perf_counter() - self._stage_began) * 1e3)
        return True

    def _note_failure(self, history: History) -> None:
        history.note_time(time.perf_counter() - self._stage_began)

    def _clear(self) -> None:
        self._call = self._write = self._prepared = self._results = None

    def _check_history(self, history: History | None) -> None:
        if not (history and history.is_brief and history.is_search == self._is_search):
            raise NotSmallError

    def _decode(self) -> None:
        stages, body = self.stages, np.frombuffer(self.body, UINT8)
        if outline := stages.recall(body):
            self._check_history(outline.history)
            self._write, self._prepared = outline.write, stages.prepare_pinned(self)
            if self._prepared:
                return
        elif not (stages.work.is_quick and stages.work.is_quick(body)):
            raise NotSmallError
        call, write, *_ = stages.decode(self, body, is_small=True)
        self._check_history(stages.history)
        if len(stages.program) > _LONGEST_PROGRAM or isinstance(write, Describer):
            raise NotSmallError
        self._write, self._call = write, stages.bind(call)
        if self._call is None:
            raise NotSmallError

    def _prepare(self) -> Prepared:
        assert self._call
        return self.stages.prepare(self._executor, self, self._call)

    def _compute(self) -> None:
        self._results = self.stages.compute(self, self._prepared or self._prepare())

    def _encode(self) -> None:
        assert self._write
        assert self._results
        self.media_type, pieces, self.headers = self._write(self._results)
        self.text = b"".join(pieces)
        self._clear()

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
        for job in cls._run_stages(jobs, cls._decode, cls._compute, cls._encode):
            assert job.stages.history
            job.stages.history.note_time(sum(job.stage_ms) / 1e3)
