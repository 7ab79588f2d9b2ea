"""The path that work takes, whatever its route.

    event loop   read            [fetch]                    [write back]         send
    a turn             decode             plan, admit, run                encode

`Computation.serve` is that path, and its job's `phases` time it. Without the steps in brackets,
all the work fits in one turn. A step that waits, such as a fetch, is awaited between two turns.
"""

from collections.abc import Iterator

import numpy as np

from tensorwire.api.request import ServedRequest
from tensorwire.api.routes.store_visit import Visit
from tensorwire.api.routes.turn import Answer, Decoded, Turn, Work, next_batch
from tensorwire.api.runtime import Runtime
from tensorwire.api.transport.body import content_coding, decompress, read_body
from tensorwire.api.transport.channel import Channel
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.engine.phases import DECODE, ENCODE, Timeline
from tensorwire.engine.served_job import SMALL_BYTES, ClientGoneError
from tensorwire.errors import TensorwireError
from tensorwire.formats.reply import Piece
from tensorwire.request.fields import invalid_request

# A request that holds no more has a reply that the socket takes at once.
_QUICK_REPLY_BYTES = 2 * SMALL_BYTES
_NO_BODY: Array = np.empty(0, UINT8)


class Computation:
    """One request's way from its body to its reply."""

    _body = _NO_BODY

    def __init__(
        self,
        runtime: Runtime,
        request: ServedRequest,
        channel: Channel,
        work: Work,
        visit: Visit | None = None,
    ) -> None:
        self._runtime = runtime
        self._request = request
        self._channel = channel
        self._work = work
        self._job = runtime.scheduler.new_job(channel.client_gone, request.tenant)
        if runtime.tracing:
            self._job.phases = request.timeline = timeline = Timeline()
            self._job.note_lines = timeline.note_lines
        self._turn = Turn(runtime, request, self._job, work, visit)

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
            self._channel.watch_client()
            answer = await runtime.scheduler.run(job, self._answer)
            if isinstance(answer, Decoded):
                answer = await self._answer_after_fetching(answer)
            self._body = _NO_BODY
            if not job.small:
                job.keep_only(self._turn.kept_bytes)
            if job.claimed <= _QUICK_REPLY_BYTES and answer.rest is None:
                await self._send(answer)
            else:
                await self._send_at_clients_pace(answer)
        finally:
            self._body = _NO_BODY
            self._channel.close()
            job.end()
            if any(phase_ms := job.phases.milliseconds()):
                request.phase_ms = phase_ms

    async def _answer_after_fetching(self, decoded: Decoded) -> Answer:
        async def in_turn() -> Answer | Decoded:
            return await self._runtime.scheduler.run(self._job, lambda: self._turn.run(decoded))

        assert self._turn.visit
        answer = await self._turn.visit.run(self._job, decoded.call.recipe, in_turn)
        assert isinstance(answer, Answer)
        return answer

    def _answer(self) -> Answer | Decoded:
        """On a worker thread."""
        job = self._job
        job.phases.enter(DECODE)
        job.check()
        if self._coding:
            packed_bytes, limit = self._body.size, self._runtime.body_limit
            self._body = decompress(job, limit, self._coding, self._body, self._work.align_at)
            job.release(packed_bytes)
        return self._turn.answer(self._body)

    async def _send_at_clients_pace(self, answer: Answer) -> None:
        job = self._job
        job.begin_reply()
        job.wait_on_client()
        try:
            await job.unless_revoked(self._send(answer))
        except TensorwireError as error:
            if error.code != "OVERLOADED":
                raise
            # Its share was revoked, and it is too late to say so.
            raise ClientGoneError from None

    async def _send(self, answer: Answer) -> None:
        await self._channel.start(200, answer.reply_headers(self._job.phases.milliseconds()))
        await self._channel.write(answer.ready, more=answer.rest is not None)
        if answer.rest is not None:
            answer.ready.clear()
            await self._send_rest(answer.rest)

    async def _send_rest(self, pieces: Iterator[Piece]) -> None:
        def encode() -> tuple[list[Piece], bool]:
            self._job.phases.enter(ENCODE)
            return next_batch(pieces)

        self._job.stop_clock()
        more = True
        while more:
            if self._channel.client_gone():
                raise ClientGoneError
            batch, more = await self._runtime.scheduler.run(self._job, encode, refusable=False)
            await self._channel.write(batch, more)
            batch.clear()
