"""The HTTP around a request's stages: it reads the body, has them run, and sends the reply."""

from collections.abc import Callable

from starlette.types import Receive, Scope, Send

from tensorwire.api.request import ServedRequest, answer_headers
from tensorwire.api.routes.exchange import NO_BODY, Exchange
from tensorwire.engine.phases import Timeline
from tensorwire.engine.served_job import SMALL_BYTES, ClientGoneError
from tensorwire.errors import TensorwireError
from tensorwire.request.fields import invalid_request
from tensorwire.serving.store_session import StoreSession
from tensorwire.serving.threaded import ThreadedRun
from tensorwire.serving.work import Answer, Work

# A request that holds no more has a reply that the socket takes at once.
_QUICK_REPLY_BYTES = 2 * SMALL_BYTES


class Computation(Exchange):
    def __init__(
        self, scope: Scope, receive: Receive, send: Send, work: Work, store: StoreSession | None
    ) -> None:
        super().__init__(scope, receive, send)
        self._app, self._align_at = scope["app"], work.align_at
        if self._runtime.tracing:
            self.job.phases = self.request.timeline = timeline = Timeline()
            self.job.note_lines = timeline.note_lines
        self._stages = self._runtime.stages(self.request, work)
        self._stages.store = store
        self._unhashed = store.repeatable if store else None
        self._run = ThreadedRun(self._runtime.scheduler, self.job, self._stages)

    async def serve(self, work_for: Callable[[ServedRequest], Work]) -> None:
        """`work_for` is for the express lane, which may take later requests to the same path."""
        request, job, work = self.request, self.job, self._stages.work
        request.op = work.op
        try:
            if request.query and not work.reads_query:
                # A parameter that is silently ignored would give a wrong answer.
                raise invalid_request(
                    "This route takes no query string; put parameters in the JSON body."
                )
            await self._read_body()
            self._start_clock(small=self._seems_small())
            try:
                answer = await self._run.answer(self._unpacked_body)
            finally:
                request.is_decoded = self._stages.is_decoded
                if self._stages.store:
                    request.note_entry(self._stages.store)
            self._body = NO_BODY
            self._run.keep_only_reply()
            if job.claimed <= _QUICK_REPLY_BYTES and answer.rest is None:
                await self._send(answer)
            else:
                await self._send_at_clients_pace(answer)
        finally:
            self.end()
            if any(phase_ms := job.phases.milliseconds()):
                request.phase_ms = phase_ms
        if self._channel.accelerator and self._runtime.ready:
            self._open_lane(work_for)

    def _open_lane(self, work_for: Callable[[ServedRequest], Work]) -> None:
        history, store = self._stages.history, self._stages.store
        if history and history.is_brief and not (store and store.always_waits):
            self._app.express.open_for(self.request, work_for, history.is_search)

    def _seems_small(self) -> bool:
        """A small body may ask much of an entry, and would then only start twice."""
        if self._coding is not None or self._body.size > SMALL_BYTES:
            return False
        # Until then, the scan of its body might have to be compiled, here on the event loop.
        may_recall = self._stages.store and self._runtime.ready
        if not (may_recall and (outline := self._stages.recall(self._body))):
            return True
        history = outline.history
        self.job.is_search, self.job.seems_brief = history.is_search, history.is_brief
        return not history.is_large

    async def _send_at_clients_pace(self, answer: Answer) -> None:
        job = self.job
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
        media_type, more_headers, batch, rest = answer
        length = sum(map(len, batch)) if rest is None else None
        headers = answer_headers(media_type, length, self.job.phases.milliseconds())
        await self._channel.start(200, [*headers, *more_headers])
        await self._channel.write(batch, more := rest is not None)
        while rest is not None and more:
            batch.clear()
            if self._channel.client_gone():
                raise ClientGoneError
            batch, more = await self._run.encode_more(rest)
            await self._channel.write(batch, more)
