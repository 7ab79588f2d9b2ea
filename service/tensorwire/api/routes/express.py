"""Answers tiny requests of a familiar outline on the event loop, in batches.

For such a request, a task, the layers of ASGI and a crossing to a thread cost twice what all the
rest does. The lane opens for a path only after the router has served it with no middleware on the
way. It gives nothing but answers: any other request takes the usual path, from its beginning.

A batch is what one turn of the loop has read, so nothing waits for others to arrive. It goes a
stage at a time, since a stage's code fits the processor's caches and a whole request's does not.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from starlette.types import Scope

from tensorwire.api.observability.log import log_request
from tensorwire.api.request import Headers, ServedRequest
from tensorwire.api.routes.turn import TIMING, Familiar, Results, Work
from tensorwire.api.runtime import Runtime
from tensorwire.core.arrays import quietly
from tensorwire.core.dtypes import UINT8
from tensorwire.core.job import Job
from tensorwire.engine.served_job import NotSmallError
from tensorwire.errors import TensorwireError

_MOST_BODY_BYTES = 4 << 10
_MOST_ROUTES = 10_000
# Longer batches gain little more, and would hold more memory outside the budget.
_MOST_IN_BATCH = 16
_MOST_STAGE_S = 0.01

# Takes the headers and body of a 200, or None for a request that must take the usual path.
Deliver: TypeAlias = Callable[[tuple[Headers, bytes] | None], None]


class _BriefJob(Job):
    """One request in the lane. It gives up on anything that its plan did not show."""

    reply: tuple[Headers, bytes] | None = None
    _familiar: Familiar | None = None

    def __init__(
        self, runtime: Runtime, request: ServedRequest, work: Work, body: bytes, deliver: Deliver
    ) -> None:
        self._runtime, self._work, self._body = runtime, work, body
        self.request, self.deliver = request, deliver
        self._stage_ms: list[float] = []

    def check(self) -> None:
        if time.perf_counter() > self._stage_began + _MOST_STAGE_S:
            raise NotSmallError

    def reserve(self, nbytes: int) -> None:
        raise NotSmallError

    def charge(self, work: float, purpose: str) -> None:
        raise NotSmallError

    def attempt(self, stage: Callable[["_BriefJob"], None]) -> bool:
        """Whether it may go on to the next stage."""
        self._stage_began = time.perf_counter()
        try:
            stage(self)
        except Exception:
            # The usual path will meet the same error, and report it.
            if self._familiar:
                self._familiar.note_time(time.perf_counter() - self._stage_began)
            return False
        self._stage_ms.append((time.perf_counter() - self._stage_began) * 1e3)
        return True

    def decode(self) -> None:
        key = self._work.outline_key_for(self.request)
        recalled = self._runtime.outlines.recall(key, np.frombuffer(self._body, UINT8))
        if recalled is None:
            raise NotSmallError
        familiar: Familiar = recalled.decoded
        stored = familiar.stored
        if (plan := stored.plan if stored else familiar.plan) is None or not familiar.is_brief:
            raise NotSmallError
        arrays = plan.constants.copy()
        if stored:
            if (in_store := stored.fetch(self._runtime, self.request)) is None:
                raise NotSmallError
            arrays |= in_store
        self._familiar, self._plan, self._arrays = familiar, plan, arrays
        self._caller_id = recalled.caller_id
        for number, name, spec, _ in plan.loads:
            arrays[number] = recalled.load(self, name, spec.dtype)

    def compute(self) -> None:
        self._outputs = self._plan.results(self, self._arrays)

    def encode(self) -> None:
        assert self._familiar
        results = Results(self, self._outputs, self._caller_id)
        self._media_type, pieces, self._headers = self._familiar.write(results)
        self._text = b"".join(pieces)
        del self._outputs, self._arrays

    def finish(self) -> None:
        assert self._familiar
        request, text = self.request, self._text
        self._familiar.note_time(sum(self._stage_ms) / 1e3)
        request.ended = time.perf_counter()
        decode_ms, compute_ms, encode_ms = self._stage_ms
        # It waited for no memory and no turn.
        request.phase_ms = 0, decode_ms, compute_ms, encode_ms
        request.op, request.status = self._work.op, 200
        request.bytes_in, request.bytes_out = len(self._body), len(text)
        headers = [
            (b"content-type", self._media_type.encode()),
            (b"content-length", b"%d" % len(text)),
            (b"server-timing", TIMING % request.phase_ms),
            *self._headers,
            *request.reply_headers,
        ]
        self.reply = headers, text


def _run_stages(jobs: list[_BriefJob]) -> list[_BriefJob]:
    """Returns those that were answered."""
    for stage in (_BriefJob.decode, _BriefJob.compute, _BriefJob.encode):
        jobs = [job for job in jobs if job.attempt(stage)]
    for job in jobs:
        job.finish()
    return jobs


class ExpressLane:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._most_body_bytes = min(_MOST_BODY_BYTES, runtime.body_limit.nbytes)
        # The paths that it is open for, as the router found them.
        self._routes: dict[str, Callable[[ServedRequest], Work]] = {}
        self._waiting: list[_BriefJob] = []

    def open_for(self, path: str, work_for: Callable[[ServedRequest], Work]) -> None:
        # Entries come and go, and each has paths of its own.
        if len(self._routes) >= _MOST_ROUTES:
            self._routes.clear()
        self._routes[path] = work_for

    def take(self, scope: Scope, body: bytes, deliver: Deliver) -> bool:
        """Whether it joined the batch, in which case `deliver` is called at the next `flush`."""
        work_for = self._routes.get(scope["path"])
        if not work_for or scope["method"] != "POST" or len(body) > self._most_body_bytes:
            return False
        request, runtime = ServedRequest(scope), self._runtime
        is_plain = not request.query and b"content-encoding" not in request.headers
        # Large jobs would take the GIL from the loop at each kernel.
        if not is_plain or runtime.scheduler.has_large_jobs:
            return False
        try:
            runtime.access.check(request)
            work = work_for(request)
        except TensorwireError:
            return False
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self.flush)
        self._waiting.append(_BriefJob(runtime, request, work, body, deliver))
        return True

    def flush(self) -> None:
        """Deal with every request that has been taken."""
        while batch := self._waiting[:_MOST_IN_BATCH]:
            del self._waiting[:_MOST_IN_BATCH]
            answered = quietly(_run_stages, batch)
            for job in batch:
                job.deliver(job.reply)
            for job in answered:
                self._record(job.request)

    def _record(self, request: ServedRequest) -> None:
        self._runtime.metrics.record(request)
        if self._runtime.tracing:
            self._runtime.tracing.record(request)
        if self._runtime.settings.access_log:
            log_request(request)
