"""The one path that all work takes, whatever its route.

    event loop   read            [fetch]                    [write back]         send
    a turn             decode             plan, admit, run                encode

`Computation.serve` is that path, and its job's `phases` time it. Without the steps in brackets,
all the work fits in one turn. A step that waits, such as a fetch, is awaited between two turns.
"""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import orjson

from tensorwire.api.request import ServedRequest
from tensorwire.api.routes.store_visit import Visit, uses_store
from tensorwire.api.runtime import Runtime
from tensorwire.api.transport.body import content_coding, decompress, read_body
from tensorwire.api.transport.channel import Channel
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.job import Job
from tensorwire.engine.describe import describe
from tensorwire.engine.phases import COMPUTE, DECODE, ENCODE
from tensorwire.engine.served_job import REQUEST_BYTES, SMALL_BYTES, ClientGoneError
from tensorwire.formats.reply import JSON, Piece, Reply
from tensorwire.graph.fields import invalid_request
from tensorwire.graph.sources import Source
from tensorwire.graph.tracer import Call, Recipe

# Text is encoded this far ahead of the socket. A reply that ends within it has a Content-Length.
_BATCH_BYTES = 1 << 20
_TIMING = b"queue;dur=%.3f, decode;dur=%.3f, compute;dur=%.3f, encode;dur=%.3f"
# A request is answered on the event loop if its body is this short, and the last few with its
# outline each took less than this time.
_BRIEF_BYTES = 4 << 10
_BRIEF_S = 0.0005
_BRIEF_RUNS = 8
_NO_BODY: Array = np.empty(0, UINT8)

Writer: TypeAlias = Callable[[Job, Mapping[str, Array]], Reply]


class Decoded(NamedTuple):
    call: Call
    # Writes the outputs. None: answer with the plan, and run nothing.
    write: Writer | None
    writes_text: bool = True


class Work(NamedTuple):
    """What a route wants done with a request's body."""

    # Its name in the log and the metrics.
    op: str
    decode: Callable[[Job, Array], Decoded]
    # Given if this key and a JSON body decide what `decode` gives, so that can be remembered.
    outline_key: Hashable = None
    reads_query: bool = False
    # The body's byte at which tensors begin, if they do not begin at a multiple of 64.
    align_at: int = 0


@dataclass(slots=True)
class _Familiar:
    """What requests with one outline decode to, but for their inputs."""

    recipe: Recipe
    write: Writer | None
    writes_text: bool
    brief_runs: int = 0


class _Answer(NamedTuple):
    media_type: str
    headers: tuple[tuple[bytes, bytes], ...]
    ready: list[Piece]
    rest: Iterator[Piece] | None


def _next_batch(pieces: Iterator[Piece]) -> tuple[list[Piece], bool]:
    """The next pieces, and whether there may be more."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece)
        if size >= _BATCH_BYTES:
            return batch, True
    return batch, False


def _begin_encoding(reply: Reply) -> _Answer:
    media_type, pieces, headers = reply
    if isinstance(pieces, list):
        return _Answer(media_type, headers, pieces, None)
    pieces = iter(pieces)
    ready, more = _next_batch(pieces)
    return _Answer(media_type, headers, ready, pieces if more else None)


class Computation:
    """One request's way from its body to its reply."""

    _body = _NO_BODY
    # What the request still needs once its reply is ready to send.
    _kept_bytes = REQUEST_BYTES

    def __init__(
        self,
        runtime: Runtime,
        request: ServedRequest,
        channel: Channel,
        work: Work,
        visit: Visit | None = None,
    ) -> None:
        self._visit = visit
        # Spaces share no outlines, so that a quick answer tells one nothing of another's.
        self._outline_key = work.outline_key and (work.outline_key, request.caller.space)
        self._runtime = runtime
        self._request = request
        self._channel = channel
        self._work = work
        self._job = runtime.scheduler.new_job(channel.client_gone)

    async def serve(self) -> None:
        request, job, work, runtime = self._request, self._job, self._work, self._runtime
        request.op = work.op
        try:
            if request.query and not work.reads_query:
                # A parameter that is silently ignored would give a wrong answer.
                raise invalid_request(
                    "This route takes no query string; put parameters in the JSON body."
                )
            self._coding = content_coding(request)
            self._body = await read_body(
                request, self._channel, job, runtime.body_limit, work.align_at
            )
            job.start_clock(small=self._coding is None and self._body.size <= SMALL_BYTES)
            answer = self._answer_at_once() or await self._answer_in_turn()
            await self._send(answer)
        finally:
            self._body = _NO_BODY
            self._channel.close()
            job.end()
            if any(phase_ms := job.phases.milliseconds()):
                request.phase_ms = phase_ms

    def _answer_at_once(self) -> _Answer | None:
        job, runtime = self._job, self._runtime
        if (
            job.small
            and self._body.size <= _BRIEF_BYTES
            and self._work.outline_key
            and runtime.ready
        ):
            return runtime.scheduler.run_on_the_loop(job, self._answer_if_brief)
        return None

    async def _answer_in_turn(self) -> _Answer:
        self._channel.watch_client()
        answer = await self._runtime.scheduler.run(self._job, self._answer)
        if isinstance(answer, Decoded):
            answer = await self._answer_after_fetching(answer)
        self._body = _NO_BODY
        if not self._job.small:
            self._job.keep_only(self._kept_bytes)
            self._job.wait_on_client()
        return answer

    async def _answer_after_fetching(self, decoded: Decoded) -> _Answer:
        async def in_turn() -> _Answer | Decoded:
            return await self._runtime.scheduler.run(self._job, lambda: self._run(*decoded))

        assert self._visit
        answer = await self._visit.run(self._job, decoded.call.recipe, in_turn)
        assert isinstance(answer, _Answer)
        return answer

    def _answer_if_brief(self) -> _Answer | None:
        self._job.phases.enter(DECODE)
        known = self._runtime.outlines.recall(self._job, self._outline_key, self._body)
        if known and known[0].brief_runs >= _BRIEF_RUNS:
            answer = self._answer_familiar(*known)
            return None if isinstance(answer, Decoded) else answer
        return None

    def _answer(self) -> _Answer | Decoded:
        """On a worker thread."""
        job, work, outlines = self._job, self._work, self._runtime.outlines
        job.phases.enter(DECODE)
        job.check()
        if self._coding:
            packed_bytes, limit = self._body.size, self._runtime.body_limit
            self._body = decompress(job, limit, self._coding, self._body, work.align_at)
            job.release(packed_bytes)
        memorable = job.small and work.outline_key
        if memorable and (known := outlines.recall(job, self._outline_key, self._body)):
            return self._answer_familiar(*known)
        call, write, writes_text = work.decode(job, self._body)
        if memorable:
            familiar = _Familiar(call.recipe, write, writes_text)
            outlines.remember(self._outline_key, self._body, familiar, call.inputs)
        return self._run(call, write, writes_text)

    def _answer_familiar(
        self, familiar: _Familiar, inputs: Mapping[str, Source]
    ) -> _Answer | Decoded:
        began = time.perf_counter()
        try:
            return self._run(Call(familiar.recipe, inputs), familiar.write, familiar.writes_text)
        finally:
            brief = time.perf_counter() - began < _BRIEF_S
            familiar.brief_runs = familiar.brief_runs + 1 if brief else 0

    def _run(self, call: Call, write: Writer | None, writes_text: bool) -> _Answer | Decoded:
        """A call that must wait for the store is given back."""
        if uses_store(call.recipe):
            self._visit = self._visit or Visit(self._runtime, self._request)
            if (bound := self._visit.bind(call)) is None:
                return Decoded(call, write, writes_text)
            call = bound
        if write is None:
            return _begin_encoding(self._describe(call))
        job = self._job
        job.writes_text = writes_text
        execution = self._runtime.scheduler.executor.prepare(job, call)
        # The room for text, if the plan itself claimed nothing.
        job.reserve(0)
        job.phases.enter(COMPUTE)
        outputs = execution.finish()
        job.phases.enter(ENCODE)
        claimed = job.claimed
        answer = _begin_encoding(write(job, outputs))
        reply_bytes = execution.plan.result_bytes + job.encoding_bytes + job.claimed - claimed
        self._kept_bytes = REQUEST_BYTES + reply_bytes
        return answer

    def _describe(self, call: Call) -> Reply:
        description = describe(self._runtime.scheduler.executor, self._job, call)
        # The body of the real request is about this one, with the data that it leaves out.
        left_out = sum(
            source.size * source.dtype.itemsize
            for source in call.inputs.values()
            if source.dtype is not None and not source.has_data
        )
        body_bytes = self._body.size + left_out
        self._runtime.body_limit.check(
            body_bytes, f"With its data, a body of {body_bytes:,} bytes is"
        )
        return Reply(JSON, [orjson.dumps(description.as_json())])

    async def _send(self, answer: _Answer) -> None:
        channel, job = self._channel, self._job
        media_type, extra_headers, batch, rest = answer
        headers = [
            (b"content-type", media_type.encode()),
            (b"server-timing", _TIMING % job.phases.milliseconds()),
            *extra_headers,
        ]
        if rest is None:
            headers.append((b"content-length", b"%d" % sum(map(len, batch))))
        await channel.start(200, headers)
        await channel.write(batch, more=rest is not None)
        if rest is not None:
            batch.clear()
            await self._send_rest(rest)

    async def _send_rest(self, pieces: Iterator[Piece]) -> None:
        def encode() -> tuple[list[Piece], bool]:
            self._job.phases.enter(ENCODE)
            return _next_batch(pieces)

        self._job.stop_clock()
        more = True
        while more:
            if self._channel.client_gone():
                raise ClientGoneError
            batch, more = await self._runtime.scheduler.run(self._job, encode, refusable=False)
            await self._channel.write(batch, more)
            batch.clear()
