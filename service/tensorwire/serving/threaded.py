"""Runs a request's stages through the scheduler, on the small thread or on the pool.

    event loop           [fetch]                            [write back]
    a thread     decode            bind, prepare, compute                 encode

Without the steps in brackets, which wait for the store, it goes to a thread only once.
"""

import functools
import time
from collections.abc import Awaitable, Callable, Iterator

from tensorwire.core.arrays import Array
from tensorwire.engine.convoys import Paused
from tensorwire.engine.phases import COMPUTE, ENCODE
from tensorwire.engine.scheduler import Scheduler
from tensorwire.engine.served_job import REQUEST_BYTES, ServedJob
from tensorwire.formats.reply import Piece, Reply
from tensorwire.serving.history import BRIEF_SEARCH_WORK
from tensorwire.serving.stages import Prepared, Stages
from tensorwire.serving.work import Answer, Decoded, Describer, Writer

# Text is encoded this far ahead of its reader. A reply that ends within it has a known length.
_BATCH_BYTES = 1 << 20


def _next_batch(pieces: Iterator[Piece]) -> tuple[list[Piece], bool]:
    """The next pieces, and whether there may be more."""
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece)
        if size >= _BATCH_BYTES:
            return batch, True
    return batch, False


def _begin_encoding(reply: Reply) -> Answer:
    media_type, pieces, headers = reply
    if isinstance(pieces, list):
        return Answer(media_type, headers, pieces, None)
    pieces = iter(pieces)
    ready, more = _next_batch(pieces)
    return Answer(media_type, headers, ready, pieces if more else None)


class ThreadedRun:
    # What the request still needs once its reply is ready to send.
    _kept_bytes = REQUEST_BYTES

    def __init__(self, scheduler: Scheduler, job: ServedJob, stages: Stages) -> None:
        self._scheduler, self._job, self._stages = scheduler, job, stages

    async def answer(self, take_body: Callable[[], Array]) -> Answer:
        """`take_body` is called on the thread, and perhaps twice."""
        answer = await self._run(lambda: self._from_body(take_body()))
        return await self._after_fetching(answer) if isinstance(answer, Decoded) else answer

    def _run(self, work: Callable[[], Answer | Decoded | Paused]) -> Awaitable[Answer | Decoded]:
        entry_names = tuple(self._stages.store.entries) if self._stages.store else ()
        return self._scheduler.run(self._job, work, convoy=entry_names)

    def keep_only_reply(self) -> None:
        """For when the body has been freed."""
        if not self._job.small:
            self._job.keep_only(self._kept_bytes)

    async def encode_more(self, pieces: Iterator[Piece]) -> tuple[list[Piece], bool]:
        def encode() -> tuple[list[Piece], bool]:
            self._job.phases.enter(ENCODE)
            return _next_batch(pieces)

        self._job.stop_clock()
        return await self._scheduler.run(self._job, encode, refusable=False)

    async def _after_fetching(self, decoded: Decoded) -> Answer:
        async def resume() -> Answer:
            answer = await self._run(lambda: self._from_decoded(decoded))
            assert isinstance(answer, Answer)
            return answer

        return await self._stages.session().run(self._job, decoded.call.recipe, resume)

    def _from_body(self, body: Array) -> Answer | Decoded | Paused:
        job = self._job
        # Until now, that was only a guess.
        job.is_search = False
        decoded = self._stages.decode(job, body, job.small)
        job.seems_brief = bool(self._stages.history and self._stages.history.is_brief)
        began = time.thread_time()
        answer = self._from_decoded(decoded)
        if not isinstance(answer, Decoded):
            self._add_to_history(time.thread_time() - began)
        return answer

    def _add_to_history(self, seconds: float) -> None:
        job, stages = self._job, self._stages
        if (history := stages.history) is None:
            return
        # An entry's program may change under the same outline.
        if stages.outline:
            stages.outline.history = history
        history.is_large, history.is_search = job.has_much_work, job.is_search
        if not stages.has_plan:
            history.note(was_brief=False)
        elif job.is_search:
            history.note(was_brief=job.most_work <= BRIEF_SEARCH_WORK)
        else:
            history.note_time(seconds)

    def _from_decoded(self, decoded: Decoded) -> Answer | Decoded | Paused:
        """A call that must wait for the store is given back."""
        job, stages, write = self._job, self._stages, decoded.write
        if (call := stages.bind(decoded.call)) is None:
            return decoded
        if isinstance(write, Describer):
            job.begin_computing()
            reply = write.describe(call)
            job.phases.enter(ENCODE)
            return _begin_encoding(reply)
        job.writes_text = decoded.writes_text
        prepared = stages.prepare(self._scheduler.executor, job, call)
        if not job.has_company:
            return self._from_prepared(prepared, write)
        prepared.run_to_search()
        return Paused(functools.partial(self._from_prepared, prepared, write))

    def _from_prepared(self, prepared: Prepared, write: Writer) -> Answer:
        job = self._job
        job.phases.enter(COMPUTE)
        results = self._stages.compute(job, prepared)
        job.phases.enter(ENCODE)
        claimed = job.claimed
        answer = _begin_encoding(write(results))
        output_bytes = sum(each.nbytes for each in results.outputs.values())
        writer_bytes = job.encoding_bytes + job.claimed - claimed
        self._kept_bytes = REQUEST_BYTES + output_bytes + writer_bytes
        return answer
