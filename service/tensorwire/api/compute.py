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
from tensorwire.engine.calls import Call
from tensorwire.engine.planner import Planner
from tensorwire.engine.program import Arrays, Program
from tensorwire.engine.scheduler import REQUEST_BYTES, ClientGoneError, Scheduler, ServedJob
from tensorwire.formats.json.forms import KnownForms
from tensorwire.formats.reply import JSON, Piece, Reply

# A request is small if its body, its result and its work (about a millisecond) all are.
_SMALL_BYTES = 64 << 10
_SMALL_WORK = 2e7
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
    # Whether a JSON body alone decides what `decode` gives, so that its plan can be used again.
    plain_json: bool = False


class Prepared(NamedTuple):
    program: Program
    write: Writer
    encoding_bytes: int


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


def _plan_only(planner: Planner, program: Program) -> Prepared:
    """An empty program, whose reply describes this one."""
    tensors = {
        name: {"dtype": DTYPE_NAMES[spec.dtype], "shape": spec.shape}
        for name, spec in planner.specs().items()
    }
    text = orjson.dumps({"tensors": tensors, "peak_bytes": program.peak_bytes})
    return Prepared(Program([], [], {}, 0, 0, 0, 0), lambda _: Reply(JSON, [text]), 0)


class Workshop(NamedTuple):
    """What all of a server's computations share."""

    scheduler: Scheduler
    reader: BodyReader
    forms: KnownForms[Prepared]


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
            job.small = self._coding is None and self._body.size <= _SMALL_BYTES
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

    def _prepare(self, body: Array) -> tuple[Prepared, Arrays]:
        """Plan, claim the memory, and read the inputs."""
        job, scope = self._job, self._exchange.scope
        familiar = job.small and self._route.plain_json and not scope["query_string"]
        if familiar and (known := self._forms.recall(scope["path"], body)):
            self._admit(known[0])
            return known[0], dict(zip(known[0].program.inputs, known[1], strict=True))
        call, write, writes_text = self._route.decode(self._exchange, job, body)
        planner = Planner(job, call, self._scheduler.limits)
        program, arrays = planner.plan(), planner.loaded
        if write is None:
            return _plan_only(planner, program), {}
        encoding_bytes = min(_ENCODING_BYTES, _TEXT_PER_BYTE * program.result_bytes) * writes_text
        prepared = Prepared(program, write, encoding_bytes)
        self._admit(prepared)
        if familiar and not arrays:
            wanted = [(call.inputs[value.input], value.dtype) for value in program.inputs]
            self._forms.remember(scope["path"], body, prepared, wanted)
        program.load(job, call.inputs, arrays)
        return prepared, arrays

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
        (program, write, _), arrays = self._prepare(body)
        decoded = time.perf_counter()
        outputs = program.run(job, arrays)
        computed, claimed = time.perf_counter(), job.claimed
        media_type, pieces, headers = write(outputs)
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

    def _admit(self, prepared: Prepared) -> None:
        program, _, encoding_bytes = prepared
        if program.work > _SMALL_WORK or program.result_bytes > _SMALL_BYTES:
            self._job.needs_a_turn()
        self._job.reserve(program.load_bytes + program.working_bytes + encoding_bytes)
        self._kept_bytes = REQUEST_BYTES + program.result_bytes + encoding_bytes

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
