"""What a route wants done with a request's body."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.formats.json.outlines import has_short_outline
from tensorwire.formats.json.reply import write_tensors
from tensorwire.formats.reply import JSON, Encoding, Piece, Reply
from tensorwire.ir.tracer import Call


@dataclass(slots=True)
class Results:
    job: Job
    outputs: Mapping[str, Array]
    caller_id: str | None
    # What the program printed.
    messages: Sequence[str] = ()


# It holds nothing of one request, so that it can answer the next with the same outline.
Writer: TypeAlias = Callable[[Results], Reply]


class Answer(NamedTuple):
    """A reply whose encoding has begun."""

    media_type: str
    headers: tuple[tuple[bytes, bytes], ...]
    ready: list[Piece]
    rest: Iterator[Piece] | None


class Describer(NamedTuple):
    """Answers for a call without running it."""

    describe: Callable[[Call], Reply]


class Decoded(NamedTuple):
    call: Call
    write: Writer | Describer
    writes_text: bool = True
    # The caller's own name for the request, which the inference protocol's reply repeats.
    caller_id: str | None = None


class Work(NamedTuple):
    # Its name in the log and the metrics.
    op: str
    decode: Callable[[Job, Array], Decoded]
    # Given if this key and a JSON body decide what `decode` gives, so that can be remembered.
    outline_key: Hashable = None
    # Given if the event loop may serve the route. It tells which bodies are quick to decode.
    is_quick: Callable[[Array], bool] | None = None
    reads_query: bool = False
    # The body's byte at which tensors begin, if they do not begin at a multiple of 64.
    align_at: int = 0


def json_work(op: str, decode: Callable[[Job, Array], Decoded], outline_key: Hashable) -> Work:
    return Work(op, decode, outline_key, has_short_outline)


def json_writer(encoding: Encoding) -> Writer:
    return lambda done: Reply(JSON, write_tensors(done.outputs, encoding, "outputs", done.messages))
