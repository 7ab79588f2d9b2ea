"""Answers tiny requests and brief searches on the event loop, in batches.

For such a request, a task, the layers of ASGI and a crossing to a thread cost twice what all the
rest does. The lane opens for a path only after the router has served brief requests to it, with no
middleware on the way. It gives nothing but answers: any other request takes the usual path, from
its beginning.

A batch is what the loop has read, so nothing waits for others to arrive. Searches take longer than
tiny requests, so the loop does its other work between their batches, and keys take turns.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from starlette.types import Scope

from tensorwire.api.request import Headers, ServedRequest, answer_headers
from tensorwire.api.runtime import Runtime
from tensorwire.core.arrays import quietly
from tensorwire.engine.convoys import ROUNDS_BETWEEN
from tensorwire.errors import TensorwireError
from tensorwire.serving.inline import InlineJob
from tensorwire.serving.inline_search import InlineSearch
from tensorwire.serving.work import Work

_MOST_TINY_BYTES, _MOST_SEARCH_BYTES = 4 << 10, 32 << 10
_MOST_QUERY_BYTES = 256
# Their bodies are outside the budget.
_MOST_WAITING_SEARCHES = 128
_MOST_ROUTES = 10_000
# Longer batches gain little more, and would hold more memory outside the budget.
_MOST_IN_BATCH = 16

# Takes the headers and body of a 200, or None for a request that must take the usual path.
Deliver: TypeAlias = Callable[[tuple[Headers, bytes] | None], None]


class _Route(NamedTuple):
    work_for: Callable[[ServedRequest], Work]
    # Whether its last brief request on the usual path was a search.
    is_search: bool


@dataclass(slots=True)
class _Taken:
    job: InlineJob
    request: ServedRequest
    deliver: Deliver


def _reply(request: ServedRequest, job: InlineJob) -> tuple[Headers, bytes] | None:
    if (text := job.text) is None:
        return None
    request.ended = time.perf_counter()
    request.phase_ms = job.phase_ms(request.ended - request.began)
    request.op, request.status = job.stages.work.op, 200
    request.bytes_in, request.bytes_out = len(job.body), len(text)
    if job.stages.store:
        request.note_entry(job.stages.store)
    headers = answer_headers(job.media_type, len(text), request.phase_ms)
    return [*headers, *job.headers, *request.reply_headers], text


class ExpressLane:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._most_bytes = min(_MOST_SEARCH_BYTES, runtime.body_limit.nbytes)
        # The spaces and paths that it is open for, as the router found them.
        self._routes: dict[tuple[str, str], _Route] = {}
        self._tiny: list[_Taken] = []
        # By key, with the one that is to be served next first.
        self._searches: dict[bytes, list[_Taken]] = {}
        self._waiting_searches = 0
        self._is_serving_searches = False

    def open_for(
        self, request: ServedRequest, work_for: Callable[[ServedRequest], Work], is_search: bool
    ) -> None:
        """For later requests to the same path, in the same space."""
        # Entries come and go, and each has paths of its own.
        if len(self._routes) >= _MOST_ROUTES:
            self._routes.clear()
        self._routes[request.caller.space, request.path] = _Route(work_for, is_search)

    def would_take(self, scope: Scope, body_bytes: int) -> bool:
        """For a request whose body is still to come."""
        if admitted := self._admit(scope, body_bytes):
            admitted[0].leave(refunded=True)
        return bool(admitted)

    def take(self, scope: Scope, body: bytes, deliver: Deliver) -> bool:
        """If the request joins a batch, `deliver` is called soon."""
        if not (admitted := self._admit(scope, len(body))):
            return False
        (request, work, is_search), scheduler = admitted, self._runtime.scheduler
        stages = self._runtime.stages(request, work)
        if is_search:
            job = InlineSearch(stages, body, scheduler, request.tenant)
            self._add_search(_Taken(job, request, deliver))
        else:
            if not self._tiny:
                asyncio.get_running_loop().call_soon(self._serve_tiny)
            tiny = InlineJob(stages, body, scheduler.executor)
            self._tiny.append(_Taken(tiny, request, deliver))
        return True

    def _admit(self, scope: Scope, body_bytes: int) -> tuple[ServedRequest, Work, bool] | None:
        """The request, which must `leave`, its work, and whether that is a search."""
        if scope["method"] != "POST" or body_bytes > self._most_bytes:
            return None
        request = ServedRequest(scope)
        if len(request.query) > _MOST_QUERY_BYTES or b"content-encoding" in request.headers:
            return None
        try:
            # First, so that a wait for its body tells nobody which entries another space has.
            self._runtime.access.check(request)
            route = self._routes.get((request.caller.space, request.path))
            if route and self._has_room(route.is_search, body_bytes):
                work = route.work_for(request)
                if work.reads_query or not request.query:
                    return request, work, route.is_search
        except TensorwireError:
            pass
        request.leave(refunded=True)
        return None

    def _has_room(self, is_search: bool, body_bytes: int) -> bool:
        """Large jobs would take the GIL from the loop at each kernel. Brief searches on threads
        keep no search out, or under a steady load none would ever come back from there."""
        scheduler = self._runtime.scheduler
        if is_search:
            is_full = self._waiting_searches >= _MOST_WAITING_SEARCHES
            return not (is_full or scheduler.has_more_than_brief_searches)
        return body_bytes <= _MOST_TINY_BYTES and not scheduler.has_large_jobs

    def settle(self, deliver: Deliver) -> None:
        """Deal now with the request that was taken with `deliver`.

        A search is given back. To answer it, and those ahead of it, would hold up the loop.
        """
        for key, waiting in self._searches.items():
            if own := [each for each in waiting if each.deliver == deliver]:
                self._take_out(key, own)
                return self._deliver(own)
        return self._serve_tiny()

    def _serve_tiny(self) -> None:
        while batch := self._tiny[:_MOST_IN_BATCH]:
            del self._tiny[:_MOST_IN_BATCH]
            quietly(InlineJob.run_batch, [each.job for each in batch])
            self._deliver(batch)

    def _add_search(self, taken: _Taken) -> None:
        self._searches.setdefault(taken.request.tenant.key, []).append(taken)
        self._waiting_searches += 1
        if not self._is_serving_searches:
            self._is_serving_searches = True
            asyncio.get_running_loop().call_soon(self._serve_searches, 0)

    def _serve_searches(self, rounds_first: int) -> None:
        loop = asyncio.get_running_loop()
        if rounds_first:
            loop.call_soon(self._serve_searches, rounds_first - 1)
        elif self._waiting_searches > 1:
            loop.call_soon(self._serve_searches, ROUNDS_BETWEEN)
            self._serve_next_searches()
        else:
            self._is_serving_searches = False
            if self._searches:
                self._serve_next_searches()

    def _serve_next_searches(self) -> None:
        key, batch = next(iter(self._searches.items()))
        # Beside large jobs, all are given back, to wait for their turns.
        if is_open := not self._runtime.scheduler.has_more_than_brief_searches:
            path = batch[0].request.path
            batch = [each for each in batch if each.request.path == path][:_MOST_IN_BATCH]
        self._take_out(key, batch)
        if is_open:
            quietly(InlineSearch.run_batch, [each.job for each in batch])
        self._deliver(batch)

    def _take_out(self, key: bytes, searches: list[_Taken]) -> None:
        """The key's other searches go to the back."""
        jobs = {each.job for each in searches}
        if rest := [each for each in self._searches.pop(key) if each.job not in jobs]:
            self._searches[key] = rest
        self._waiting_searches -= len(searches)

    def _deliver(self, batch: list[_Taken]) -> None:
        for each in batch:
            # One that is given back is admitted again on the usual path.
            each.request.leave(refunded=each.job.text is None)
            each.deliver(_reply(each.request, each.job))
        if answered := [each.request for each in batch if each.job.text is not None]:
            self._runtime.record(*answered)
