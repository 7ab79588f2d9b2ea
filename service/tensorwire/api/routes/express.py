"""Answers tiny requests of a familiar outline at once, on the event loop.

For such a request, a task, the layers of ASGI and a crossing to a thread cost twice what all the
rest does. The lane opens for a path only after the router has served it with no middleware on the
way. It gives nothing but answers: any other request takes the usual path, from its beginning.
"""

import asyncio
import time
from collections.abc import Callable, Iterable

import numpy as np

from tensorwire.api.observability.log import log_request
from tensorwire.api.request import Headers, ServedRequest
from tensorwire.api.routes.turn import TIMING, Familiar, Results, Work
from tensorwire.api.runtime import Runtime
from tensorwire.core.dtypes import UINT8
from tensorwire.core.job import Job
from tensorwire.engine.served_job import NotSmallError

_MOST_BODY_BYTES = 4 << 10
_MOST_ROUTES = 10_000
_MOST_S = 0.01


class _BriefJob(Job):
    """Runs on the event loop, and gives up on anything that its plan did not show."""

    def __init__(self, began: float) -> None:
        self._give_up_at = began + _MOST_S

    def check(self) -> None:
        if time.perf_counter() > self._give_up_at:
            raise NotSmallError

    def reserve(self, nbytes: int) -> None:
        raise NotSmallError

    def charge(self, work: float, purpose: str) -> None:
        raise NotSmallError


class ExpressLane:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.most_body_bytes = min(_MOST_BODY_BYTES, runtime.body_limit.nbytes)
        # The paths that it is open for, as the router found them.
        self.routes: dict[str, Callable[[ServedRequest], Work]] = {}
        self._unlogged: list[ServedRequest] = []

    def open_for(self, path: str, work_for: Callable[[ServedRequest], Work]) -> None:
        # Entries come and go, and each has paths of its own.
        if len(self.routes) >= _MOST_ROUTES:
            self.routes.clear()
        self.routes[path] = work_for

    def answer(self, request: ServedRequest, body: bytes) -> tuple[Headers, bytes] | None:
        """The headers and body of a 200, for a POST to one of `routes`."""
        runtime = self._runtime
        # Large jobs would take the GIL from the loop at each kernel.
        if (
            request.query
            or b"content-encoding" in request.headers
            or runtime.scheduler.has_large_jobs
        ):
            return None
        try:
            runtime.access.check(request)
            work = self.routes[request.path](request)
            reply = self._run(request, work, body)
        except Exception:
            # The usual path will meet the same error, and report it.
            return None
        if reply is None:
            return None
        text, media_type, headers = reply
        request.op, request.status = work.op, 200
        request.bytes_in, request.bytes_out = len(body), len(text)
        self._record(request)
        return [
            (b"content-type", media_type.encode()),
            (b"content-length", b"%d" % len(text)),
            (b"server-timing", TIMING % request.phase_ms),
            *headers,
            *request.reply_headers,
        ], text

    @np.errstate(all="ignore")
    def _run(
        self, request: ServedRequest, work: Work, body: bytes
    ) -> tuple[bytes, str, Iterable[tuple[bytes, bytes]]] | None:
        began = request.began
        key = work.outline_key_for(request)
        recalled = self._runtime.outlines.recall(key, np.frombuffer(body, UINT8))
        if recalled is None:
            return None
        familiar: Familiar = recalled.decoded
        stored = familiar.stored
        if (plan := stored.plan if stored else familiar.plan) is None or not familiar.is_brief:
            return None
        job, arrays = _BriefJob(began), plan.constants.copy()
        if stored:
            if (in_store := stored.fetch(self._runtime, request)) is None:
                return None
            arrays |= in_store
        try:
            for number, name, spec, _ in plan.loads:
                arrays[number] = recalled.load(job, name, spec.dtype)
            decoded = time.perf_counter()
            outputs = plan.run(job, arrays)
            computed = time.perf_counter()
            media_type, pieces, headers = familiar.write(Results(job, outputs, recalled.caller_id))
            text = b"".join(pieces)
        finally:
            ended = time.perf_counter()
            familiar.note_time(ended - began)
        request.ended = ended
        request.phase_ms = (
            0,
            (decoded - began) * 1e3,
            (computed - decoded) * 1e3,
            (ended - computed) * 1e3,
        )
        return text, media_type, headers

    def _record(self, request: ServedRequest) -> None:
        """Lines that are written together cost much less than each by itself."""
        self._runtime.metrics.record(request)
        if self._runtime.tracing:
            self._runtime.tracing.record(request)
        if self._runtime.settings.access_log:
            if not self._unlogged:
                asyncio.get_running_loop().call_soon(self._log)
            self._unlogged.append(request)

    def _log(self) -> None:
        requests, self._unlogged = self._unlogged, []
        for request in requests:
            log_request(request)
