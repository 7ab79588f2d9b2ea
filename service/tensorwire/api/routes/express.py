"""Answers tiny requests of a cached outline on the event loop, in batches.

For such a request, a task, the layers of ASGI and a crossing to a thread cost twice what all the
rest does. The lane opens for a path only after the router has served it with no middleware on the
way. It gives nothing but answers: any other request takes the usual path, from its beginning.

A batch is what one iteration of the loop has read, so nothing waits for others to arrive.
"""

import asyncio
import time
from collections.abc import Callable
from typing import TypeAlias

from starlette.types import Scope

from tensorwire.api.observability.log import log_request
from tensorwire.api.request import Headers, ServedRequest, answer_headers
from tensorwire.api.runtime import Runtime
from tensorwire.core.arrays import quietly
from tensorwire.errors import TensorwireError
from tensorwire.serving.inline import InlineJob
from tensorwire.serving.work import Work

_MOST_BODY_BYTES = 4 << 10
_MOST_ROUTES = 10_000
# Longer batches gain little more, and would hold more memory outside the budget.
_MOST_IN_BATCH = 16

# Takes the headers and body of a 200, or None for a request that must take the usual path.
Deliver: TypeAlias = Callable[[tuple[Headers, bytes] | None], None]


def _reply(request: ServedRequest, job: InlineJob) -> tuple[Headers, bytes] | None:
    if (text := job.text) is None:
        return None
    request.ended = time.perf_counter()
    decode_ms, compute_ms, encode_ms = job.stage_ms
    # It waited for no memory and no turn.
    request.phase_ms = 0, decode_ms, compute_ms, encode_ms
    request.op, request.status = job.stages.work.op, 200
    request.bytes_in, request.bytes_out = len(job.body), len(text)
    if job.stages.store:
        request.note_entry(job.stages.store)
    headers = answer_headers(job.media_type, len(text), request.phase_ms)
    return [*headers, *job.headers, *request.reply_headers], text


class ExpressLane:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._most_body_bytes = min(_MOST_BODY_BYTES, runtime.body_limit.nbytes)
        # The paths that it is open for, as the router found them.
        self._routes: dict[str, Callable[[ServedRequest], Work]] = {}
        self._waiting: list[tuple[InlineJob, ServedRequest, Deliver]] = []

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
            request.leave(refunded=True)
            return False
        if not self._waiting:
            asyncio.get_running_loop().call_soon(self.flush)
        self._waiting.append((InlineJob(runtime.stages(request, work), body), request, deliver))
        return True

    def flush(self) -> None:
        """Deal with every request that has been taken."""
        while batch := self._waiting[:_MOST_IN_BATCH]:
            del self._waiting[:_MOST_IN_BATCH]
            quietly(InlineJob.run_batch, [job for job, _, _ in batch])
            for job, request, deliver in batch:
                # One that is given back is admitted again on the usual path.
                request.leave(refunded=job.text is None)
                deliver(_reply(request, job))
            for job, request, _ in batch:
                if job.text is not None:
                    self._record(request)

    def _record(self, request: ServedRequest) -> None:
        self._runtime.metrics.record(request)
        if self._runtime.tracing:
            self._runtime.tracing.record(request)
        if self._runtime.settings.access_log:
            log_request(request)
