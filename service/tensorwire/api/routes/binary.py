"""What every `/binary` route starts from."""

import functools
from collections.abc import Callable

from tensorwire.api.request import ServedRequest
from tensorwire.api.runtime import Runtime
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.formats.binary_request import BinaryReader, Envelope
from tensorwire.formats.safetensors import has_short_header
from tensorwire.ir.tracer import Call
from tensorwire.serving.work import Decoded, Work


def binary_reader(runtime: Runtime, request: ServedRequest, job: Job, body: Array) -> BinaryReader:
    check_size = functools.partial(runtime.body_limit.check, when=" once decompressed")
    envelope = Envelope(
        request.query.decode("latin-1"), request.header(b"content-type"), check_size
    )
    return BinaryReader(job, body, envelope)


def binary_work(op: str, decode: Callable[[Job, Array], Decoded]) -> Work:
    """For a route that only computes. Our clients send it one safetensors file."""
    return Work(op, decode, is_quick=has_short_header, reads_query=True)


def answered_in_kind(reader: BinaryReader, call: Call) -> Decoded:
    """The reply has the format of the request, or the one that it asked for."""
    return Decoded(
        call, lambda done: reader.reply(done.job, done.outputs, done.messages), reader.writes_text
    )
