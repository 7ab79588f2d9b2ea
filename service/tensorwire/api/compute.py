"""The one path that all work takes, whatever its route: read, decode, plan, admit, run, encode."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import orjson

from tensorwire.api.body import BodyReader, content_coding
from tensorwire.api.exchange import Exchange
from tensorwire.engine.calls import Call
from tensorwire.engine.planner import Planner
from tensorwire.engine.program import Program
from tensorwire.engine.scheduler import REQUEST_BYTES, ClientGoneError, Scheduler, ServedJob
from tensorwire.formats.reply import JSON, Piece, Reply
from tensorwire.job import Job
from tensorwire.tensor import DTYPE_NAMES, Array

# A request is small if its body, its result and its work (about a millisecond) all are.
_SMALL_BYTES = 64 << 10
_SMALL_WORK = 2e7
# Text is encoded this far ahead of the socket. A reply that ends within it has a Content-Length.
_BATCH_BYTES = 1 << 20
# The most that encoding holds, and what one byte of a small result may become.
_ENCODING_BYTES = 8 << 20
_TEXT_PER_BYTE = 48
_TIMING = b"queue;dur=%.3f, decode;dur=%.3f, compute;dur=%.3f, encode;dur=%.3f"


class Decoded(NamedTuple):
    call: Call
    # Writes the outputs. None: answer with the plan, and run nothing.
    write: Callable[[Mapping[str, Array]], Reply] | None
    writes_text: bool = True


Decoder: TypeAlias = Callable[[Job, Array], Decoded]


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


def _plan_reply(planner: Planner, program: Program) -> Reply:
    tensors = {
        name: {"dtype": DTYPE_NAMES[spec.dtype], "shape": spec.shape}
        for name, spec in planner.specs().items()
    }
    return Reply(JSON, [orjson.dumps({"tensors": tensors, "peak_bytes": program.peak_bytes})])


class Computation:
    """One request's way through the scheduler."""

    def __init__(self, exchange: Exchange, scheduler: Scheduler, reader: BodyReader) -> None:
        self._exchange = exchange
        self._scheduler = scheduler
        self._reader = reader
        self._job = ServedJob(scheduler, exchange.link.client_gone)
        self._body: Array | None = None
        self._kept_bytes = 0

    async def serve(self, decode: Decoder, align_at: int = 0) -> None:
        job = self._job
        try:
            coding = content_coding(self._exchange)
            self._body = await self._reader.read(self._exchange, job, align_at)
            job.small = coding is None and self._body.size <= _SMALL_BYTES
            job.start_clock()
            queued = time.perf_counter() - job.queued_s
            answer = await self._scheduler.run(
                job, lambda: self._work(decode, coding, align_at, queued)
            )
            self._body = None
            if not job.small:
                job.keep_only(self._kept_bytes)
            await self._send(answer)
        finally:
            self._body = None
            job.keep_only(0)

    def _work(self, decode: Decoder, coding: str | None, align_at: int, queued: float) -> _Answer:
        """On a worker thread."""
        job, began, body = self._job, time.perf_counter(), self._body
        assert body is not None
        job.queued_s = 0.0
        job.check()
        if coding:
            packed_bytes = body.size
            body = self._body = self._reader.decompress(job, coding, body, align_at)
            job.claimed -= packed_bytes
        call, write, writes_text = decode(job, body)
        planner = Planner(job, call, self._scheduler.limits)
        program = planner.plan()
        if write is None:
            decoded = computed = time.perf_counter()
            reply = _plan_reply(planner, program)
        else:
            self._admit(program, writes_text)
            program.load(job)
            decoded = time.perf_counter()
            outputs = program.run(job)
            computed, claimed = time.perf_counter(), job.claimed
            reply = write(outputs)
            self._kept_bytes += job.claimed - claimed

        if isinstance(reply.pieces, list):
            ready, rest = reply.pieces, None
        else:
            pieces = iter(reply.pieces)
            ready, more = _next_batch(pieces)
            rest = pieces if more else None
        self._exchange.phases = (
            began - queued + job.queued_s,
            max(0.0, decoded - began - job.queued_s),
            computed - decoded,
            time.perf_counter() - computed,
        )
        return _Answer(reply.media_type, reply.headers, ready, rest)

    def _admit(self, program: Program, writes_text: bool) -> None:
        result_bytes = sum([value.nbytes for value in program.outputs.values()])
        if program.work > _SMALL_WORK or result_bytes > _SMALL_BYTES:
            self._job.needs_a_turn()
        encoding_bytes = min(_ENCODING_BYTES, _TEXT_PER_BYTE * result_bytes) if writes_text else 0
        self._job.reserve(program.load_bytes + program.working_bytes + encoding_bytes)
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
        await exchange.start(200, headers)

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
