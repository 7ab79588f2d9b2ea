"""The one path that all work takes, whatever its route: read, decode, plan, admit, run, encode."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import orjson

from tensorwire.api.body import BodyReader, content_coding
from tensorwire.api.exchange import Exchange
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.core.job import Job
from tensorwire.engine.describe import Description, describe
from tensorwire.engine.scheduler import (
    REQUEST_BYTES,
    SMALL_BYTES,
    ClientGoneError,
    Scheduler,
    ServedJob,
)
from tensorwire.formats.json.forms import KnownOutlines
from tensorwire.formats.reply import JSON, Piece, Reply
from tensorwire.graph.tracer import Call

# Text is encoded this far ahead of the socket. A reply that ends within it has a Content-Length.
_BATCH_BYTES = 1 << 20
# The most that encoding holds, which leaves a small request's share small, and what one byte of
# a small result may become.
_ENCODING_BYTES = 7 << 19
_TEXT_PER_BYTE = 48
_TIMING = b"queue;dur=%.3f, decode;dur=%.3f, compute;dur=%.3f, encode;dur=%.3f"


Writer: TypeAlias = Callable[[Mapping[str, Array]], Reply]


class Decoded(NamedTuple):
    call: Call
    # Writes the outputs. None: answer with the plan, and run nothing.
    write: Writer | None
    writes_text: bool = True


class WorkRoute(NamedTuple):
    # Its name in the log and the metrics.
    op: str
    decode: Callable[[Exchange, Job, Array], Decoded]
    # Whether a JSON body alone decides what `decode` gives, so that it can be remembered.
    plain_json: bool = False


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


def _plan_reply(description: Description) -> Reply:
    tensors = {
        name: {"dtype": DTYPE_NAMES[dtype], "shape": shape}
        for name, (dtype, shape) in description.tensors.items()
    }
    return Reply(JSON, [orjson.dumps({"tensors": tensors, "peak_bytes": description.peak_bytes})])


class Workshop(NamedTuple):
    """What all of a server's computations share."""

    scheduler: Scheduler
    reader: BodyReader
    forms: KnownOutlines[Decoded]


class Computation:
    """One request's way through the scheduler."""

    _body: Array | None = None
    _kept_bytes = 0

    def __init__(self, workshop: Workshop, route: WorkRoute, exchange: Exchange) -> None:
        self._scheduler, self._reader, self._forms = workshop
        self._route = route
        self._exchange = exchange
        self._job = ServedJob(workshop.scheduler, exchange.link.client_gone)

    async def serve(self, align_at: int) -> None:
        job = self._job
        try:
            self._coding, self._align_at = content_coding(self._exchange), align_at
            self._body = await self._reader.read(self._exchange, job, align_at)
            job.small = self._coding is None and self._body.size <= SMALL_BYTES
            job.start_clock()
            self._queued = time.perf_counter() - job.queued_s
            answer = await self._scheduler.run(job, self._work)
            self._body = None
            if not job.small:
                job.keep_only(self._kept_bytes)
            await self._send(answer)
        finally:
            self._body = None
            job.keep_only(0)

    def _decode(self, body: Array) -> Decoded:
        job, scope = self._job, self._exchange.scope
        familiar = job.small and self._route.plain_json and not scope["query_string"]
        if familiar and (known := self._forms.recall(job, scope["path"], body)):
            (call, write, writes_text), inputs = known
            return Decoded(Call(call.recipe, inputs), write, writes_text)
        decoded = self._route.decode(self._exchange, job, body)
        if familiar:
            bare = decoded._replace(call=Call(decoded.call.recipe, {}))
            self._forms.remember(scope["path"], body, bare, decoded.call.inputs)
        return decoded

    def _work(self) -> _Answer:
        """On a worker thread."""
        job, began, body = self._job, time.perf_counter(), self._body
        assert body is not None
        job.queued_s = 0.0
        job.check()
        if self._coding:
            packed_bytes = body.size
            body = self._body = self._reader.decompress(job, self._coding, body, self._align_at)
            job.claimed -= packed_bytes
        call, write, writes_text = self._decode(body)
        if write is None:
            reply = _plan_reply(describe(self._scheduler.executor, job, call))
            decoded = computed = time.perf_counter()
            claimed = job.claimed
        else:
            execution = self._scheduler.executor.prepare(job, call)
            self._reserve_reply(execution.plan.result_bytes, writes_text)
            decoded = time.perf_counter()
            outputs = execution.finish()
            computed, claimed = time.perf_counter(), job.claimed
            reply = write(outputs)
        media_type, pieces, headers = reply
        self._kept_bytes += job.claimed - claimed

        if isinstance(pieces, list):
            ready, rest = pieces, None
        else:
            pieces = iter(pieces)
            ready, more = _next_batch(pieces)
            rest = pieces if more else None
        self._exchange.phases = (
            began - self._queued + job.queued_s,
            max(0.0, decoded - began - job.queued_s),
            computed - decoded,
            time.perf_counter() - computed,
        )
        return _Answer(media_type, headers, ready, rest)

    def _reserve_reply(self, result_bytes: int, writes_text: bool) -> None:
        encoding_bytes = min(_ENCODING_BYTES, _TEXT_PER_BYTE * result_bytes) * writes_text
        self._job.reserve(encoding_bytes)
        self._kept_bytes = REQUEST_BYTES + result_bytes + encoding_bytes

    async def _send(self, answer: _Answer) -> None:
        exchange, job = self._exchange, self._job
        media_type, extra_headers, batch, rest = answer
        queue, decode, compute, encode = exchange.phases
        headers = [
            (b"content-type", media_type.encode()),
            (b"server-timing", _TIMING % (queue * 1e3, decode * 1e3, compute * 1e3, encode * 1e3)),
            *extra_headers,
        ]
        if rest is None:
            headers.append((b"content-length", b"%d" % sum(map(len, batch))))
        exchange.start(200, headers)

        job.deadline, job.small = math.inf, False
        more = rest is not None
        while True:
            await exchange.write(batch, more)
            batch.clear()
            if exchange.link.client_gone() and more:
                raise ClientGoneError
            if rest is None or not more:
                return
            began = time.perf_counter()
            batch, more = await self._scheduler.run(job, lambda: _next_batch(rest), refusable=False)
            encode += time.perf_counter() - began
            exchange.phases = queue, decode, compute, encode
