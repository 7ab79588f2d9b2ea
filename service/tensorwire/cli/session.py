"""One run of a command that uses a server: read the words, ask, and deliver the answer."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

import httpx
import orjson
import typer

from tensorwire.cli import arguments, display, requests
from tensorwire.cli.failure import CallError, plain
from tensorwire.cli.output import STDOUT, SUFFIXES, Output
from tensorwire.cli.progress import progress_bar
from tensorwire.cli.values import RawFile
from tensorwire.client import Client
from tensorwire.core.arrays import Array
from tensorwire.errors import TensorwireError, quote, suggest
from tensorwire.formats.reply import Encoding
from tensorwire.request.fields import Fields

_KEY_VARIABLE = "TENSORWIRE_API_KEY"
_PIPELINE, _PLAN = "pipeline", "plan"


class Server(NamedTuple):
    url: httpx.URL
    timeout: float

    @contextlib.contextmanager
    def connect(self) -> Iterator[Client]:
        shown = self.url.copy_with(userinfo=b"")
        with progress_bar() as progress:
            try:
                key = os.environ.get(_KEY_VARIABLE)
                client = Client(str(self.url), key, timeout=self.timeout, progress=progress)
            except ValueError as error:
                raise CallError(str(error)) from None
            try:
                with client:
                    yield client
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                raise CallError(
                    f"No server answers at {shown} ({error}). Start one with `tensorwire serve`, "
                    "or name another with --url or TENSORWIRE_URL."
                ) from None
            except httpx.TimeoutException:
                raise CallError(
                    f"{shown} was silent for {self.timeout:g} s; --timeout allows it longer."
                ) from None
            except httpx.HTTPError as error:
                reason = str(error) or type(error).__name__
                raise CallError(f"The connection to {shown} failed: {reason}") from None


def _parse_url(text: str) -> httpx.URL:
    text = text.strip()
    with contextlib.suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(text if "://" in text else f"http://{text}")
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 1 << 16:
            return url
    raise CallError("The server's URL is not valid; write it like http://localhost:8000.")


def _take_encoding(fields: Fields) -> Encoding:
    """The form of a JSON output. It is not sent: results always travel as bytes."""
    asked = fields.pop("encoding", None) or "nested"
    known: tuple[Encoding, ...] = get_args(Encoding)
    if not (isinstance(asked, str) and asked in known):
        raise CallError(f"encoding must be one of {', '.join(known)}.")
    return known[known.index(asked)]


def _signature(client: Client, op: str) -> arguments.OpSignature:
    signatures = client.send(requests.signatures_message())
    if op not in signatures:
        names = [*signatures, _PIPELINE, _PLAN]
        advice = suggest(op, names) or f" The choices are {', '.join(names)}."
        raise TensorwireError("UNKNOWN_OP", f"There is no op {quote(op)}.{advice}")
    return signatures[op]


def _plan(server: Server, fields: Fields, output: Output | None) -> None:
    _take_encoding(fields)
    with server.connect() as client:
        inputs = fields["inputs"]
        if files := {name: each for name, each in inputs.items() if isinstance(each, RawFile)}:
            others = {name: each for name, each in inputs.items() if name not in files}
            fields["inputs"] = others | client.send(requests.outlines_message(files))
        plan = client.send(requests.plan_message(fields))
    if output:
        output.write([orjson.dumps(plan, option=orjson.OPT_APPEND_NEWLINE)])
    else:
        typer.echo(display.show_plan(plan))


def _deliver(
    tensors: Mapping[str, Array], encoding: Encoding, output: Output | None, of_one_op: bool
) -> None:
    if not output:
        typer.echo(display.show_tensors(tensors))
        return
    output.write_tensors(tensors, encoding, None if of_one_op and len(tensors) == 1 else "outputs")
    if output.name != STDOUT:
        for name, array in tensors.items():
            typer.echo(f"{display.heading(name, array)} -> {plain(output.name)}")


def _show_messages(messages: Sequence[str]) -> None:
    """Not on the standard output, which may hold the results as JSON."""
    for line in messages:
        typer.echo(plain(line.expandtabs()), err=True)


def _output(name: str | None, is_plan: bool) -> Output | None:
    return None if name is None else Output(name, [".json"] if is_plan else SUFFIXES)


def call(op: str, words: Sequence[str], output_name: str | None, server: Server) -> None:
    output = _output(output_name, op == _PLAN)
    if op == _PLAN:
        _plan(server, arguments.pipeline_fields(words), output)
        return
    with server.connect() as client:
        if op == _PIPELINE:
            fields = arguments.pipeline_fields(words)
            encoding = _take_encoding(fields)
            tensors = client.send(requests.pipeline_message(fields))
        else:
            signature = _signature(client, op)
            fields = arguments.op_fields(signature, words)
            encoding = _take_encoding(fields)
            tensors = client.send(requests.op_message(signature, fields))
    _deliver(tensors, encoding, output, of_one_op=op != _PIPELINE)


def _program_fields(words: Sequence[str], entry: str | None) -> Fields:
    """The first word is the program, which an entry's own may stand in for."""
    has_program = bool(words) and not (entry is not None and arguments.is_input(words[0]))
    if not has_program and entry is None:
        raise CallError("Give a program, as in 'inv(a)' or @job.py, or an --entry that has one.")
    fields = arguments.program_fields(words[0] if has_program else None, words[has_program:])
    return fields if entry is None else fields | {"entry": entry}


def plan(
    words: Sequence[str],
    entry: str | None,
    output_name: str | None,
    server: Server,
    explain: bool = False,
) -> None:
    output = _output(output_name, is_plan=True)
    _plan(server, _program_fields(words, entry) | {"explain": explain}, output)


def evaluate(
    words: Sequence[str],
    entry: str | None,
    output_name: str | None,
    server: Server,
    seed: int | None = None,
) -> None:
    output = _output(output_name, is_plan=False)
    fields = _program_fields(words, entry) | ({} if seed is None else {"seed": seed})
    encoding = _take_encoding(fields)
    with server.connect() as client:
        tensors = client.send(requests.program_message(fields))
    _show_messages(tensors.messages)
    _deliver(tensors, encoding, output, of_one_op=False)


def run(command: Callable[[Server], None], url: str, timeout: float) -> int:
    """Returns the exit status."""
    try:
        command(Server(_parse_url(url), timeout))
    except (CallError, TensorwireError) as error:
        _show_messages(error.messages if isinstance(error, TensorwireError) else ())
        unauthorized = isinstance(error, TensorwireError) and error.code == "UNAUTHORIZED"
        message = f"{error} This command takes it from {_KEY_VARIABLE}." if unauthorized else error
        if isinstance(error, TensorwireError) and "file" in error.context:
            message = f"{error.context['file']}: {error}"
    except (UnicodeEncodeError, httpx.InvalidURL):
        message = "A parameter is far too long, or is not valid text."
    else:
        return 0
    typer.echo(plain(f"tensorwire: {message}"), err=True)
    return 1
