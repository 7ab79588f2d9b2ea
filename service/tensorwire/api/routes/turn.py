"""The part of a request's path that takes a turn on the CPU: decode, plan, admit, run, encode."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import orjson

from tensorwire.api.request import Headers, ServedRequest
from tensorwire.api.routes.store_express import StoredPlan, stored_plan
from tensorwire.api.routes.store_visit import Visit, uses_store
from tensorwire.api.runtime import Runtime
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.engine.describe import describe
from tensorwire.engine.executor import Execution
from tensorwire.engine.phases import COMPUTE, ENCODE
from tensorwire.engine.planning.plan import Plan
from tensorwire.engine.served_job import REQUEST_BYTES, ServedJob
from tensorwire.formats.json.outlines import Recalled
from tensorwire.formats.reply import JSON, Piece, Reply
from tensorwire.ir.tracer import Call, Recipe

# Text is encoded this far ahead of the socket. A reply that ends within it has a Content-Length.
_BATCH_BYTES = 1 << 20
TIMING = b"queue;dur=%.3f, decode;dur=%.3f, compute;dur=%.3f, encode;dur=%.3f"
# An outline is brief while nearly all of its requests take less than this time and memory. A quick
# one scores 1, and a slow one, which may only have been interrupted, costs `_SLOW_COST`.
_BRIEF_S = 0.001
_BRIEF_BYTES = 1 << 20
_BRIEF_SCORE, _MOST_SCORE, _SLOW_COST = 8, 32, 4


class Results(NamedTuple):
    job: Job
    outputs: Mapping[str, Array]
    caller_id: str | None
    # What the program printed.
    messages: Sequence[str] = ()


# It holds nothing of one request, so that it can answer the next with the same outline.
Writer: TypeAlias = Callable[[Results], Reply]


class Decoded(NamedTuple):
    call: Call
    # Writes the outputs. None: answer with the plan, and run nothing.
    write: Writer | None
    writes_text: bool = True
    # The caller's own name for the request, which the inference protocol's reply repeats.
    caller_id: str | None = None
    # Whether a plan is to come with its text.
    explains: bool = False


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

    def outline_key_for(self, request: ServedRequest) -> Hashable:
        """Spaces share no outlines, so that a quick answer tells one nothing of another's."""
        return self.outline_key and (self.outline_key, request.caller.space)


@dataclass(slots=True)
class Familiar:
    """What requests with one outline decode to, but for their inputs."""

    recipe: Recipe
    write: Writer
    writes_text: bool
    # Set once it is brief, if its requests all have the same plan.
    plan: Plan | None = None
    # Set in place of `plan` if they use the store.
    stored: StoredPlan | None = None
    _score: int = 0

    @property
    def is_brief(self) -> bool:
        return self._score >= _BRIEF_SCORE

    def note_time(self, seconds: float) -> None:
        if seconds >= _BRIEF_S:
            self._score = max(0, self._score - _SLOW_COST)
        elif self._score < _MOST_SCORE:
            self._score += 1


class Answer(NamedTuple):
    media_type: str
    headers: tuple[tuple[bytes, bytes], ...]
    ready: list[Piece]
    rest: Iterator[Piece] | None

    def reply_headers(self, phase_ms: tuple[float, ...]) -> Headers:
        headers = [
            (b"content-type", self.media_type.encode()),
            (b"server-timing", TIMING % phase_ms),
            *self.headers,
        ]
        if self.rest is None:
            headers.append((b"content-length", b"%d" % sum(map(len, self.ready))))
        return headers


def next_batch(pieces: Iterator[Piece]) -> tuple[list[Piece], bool]:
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
    ready, more = next_batch(pieces)
    return Answer(media_type, headers, ready, pieces if more else None)


class Turn:
    """From a request's body to the beginning of its reply."""

    # What the request still needs once its reply is ready to send.
    kept_bytes = REQUEST_BYTES
    # The plan that it ran, if that would serve any request with the same outline.
    _fixed_plan: Plan | None = None
    _stored_plan: StoredPlan | None = None
    _body_bytes = 0

    def __init__(
        self,
        runtime: Runtime,
        request: ServedRequest,
        job: ServedJob,
        work: Work,
        visit: Visit | None,
    ) -> None:
        self._runtime = runtime
        self._request = request
        self._job = job
        self._work = work
        self.visit = visit

    def answer(self, body: Array) -> Answer | Decoded:
        """A call that must wait for the store is given back, for `run`."""
        job, outlines = self._job, self._runtime.outlines
        self._body_bytes = body.size
        key = job.small and self._work.outline_key_for(self._request)
        if key and (recalled := outlines.recall(key, body)):
            return self._answer_familiar(recalled)
        decoded = self._work.decode(job, body)
        if key and decoded.write:
            familiar = Familiar(decoded.call.recipe, decoded.write, decoded.writes_text)
            outlines.remember(key, body, familiar, decoded.call.inputs, decoded.caller_id)
        return self.run(decoded)

    def _answer_familiar(self, recalled: Recalled[Familiar]) -> Answer | Decoded:
        familiar, began = recalled.decoded, time.thread_time()
        call = Call(familiar.recipe, recalled.inputs(self._job))
        answer = self.run(Decoded(call, familiar.write, familiar.writes_text, recalled.caller_id))
        familiar.note_time(time.thread_time() - began)
        plan = self._fixed_plan
        if familiar.is_brief and plan and plan.peak_bytes <= _BRIEF_BYTES:
            if self.visit:
                familiar.stored = self._stored_plan
            else:
                familiar.plan = plan
        return answer

    def run(self, decoded: Decoded) -> Answer | Decoded:
        call, write, writes_text, caller_id, explains = decoded
        if uses_store(call.recipe):
            self.visit = self.visit or Visit(self._runtime, self._request)
            if (bound := self.visit.bind(call)) is None:
                return decoded
            call = bound
        if write is None:
            return _begin_encoding(self._describe(call, explains))
        self._job.writes_text = writes_text
        execution = self._runtime.scheduler.executor.prepare(self._job, call)
        # The room for text, if the plan itself claimed nothing.
        self._job.reserve(0)
        if plan := execution.fixed_plan:
            self._fixed_plan = plan
            if self.visit and plan.peak_bytes <= _BRIEF_BYTES:
                self._stored_plan = stored_plan(plan, call.inputs, self.visit)
        return self._finish(execution, write, caller_id)

    def _finish(self, execution: Execution, write: Writer, caller_id: str | None) -> Answer:
        job = self._job
        job.phases.enter(COMPUTE)
        outputs = execution.finish()
        job.phases.enter(ENCODE)
        claimed = job.claimed
        answer = _begin_encoding(write(Results(job, outputs, caller_id, execution.messages)))
        reply_bytes = (
            sum(each.nbytes for each in outputs.values())
            + job.encoding_bytes
            + job.claimed
            - claimed
        )
        self.kept_bytes = REQUEST_BYTES + reply_bytes
        return answer

    def _describe(self, call: Call, explains: bool) -> Reply:
        self._job.begin_computing()
        description = describe(self._runtime.scheduler.executor, self._job, call, explains)
        # The body of the real request is about this one, with the data that it leaves out.
        left_out = sum(
            source.size * source.dtype.itemsize
            for source in call.inputs.values()
            if source.dtype is not None and not source.has_data
        )
        body_bytes = self._body_bytes + left_out
        self._runtime.body_limit.check(
            body_bytes, f"With its data, a body of {body_bytes:,} bytes is"
        )
        self._job.phases.enter(ENCODE)
        return Reply(JSON, [orjson.dumps(description.as_json())])
