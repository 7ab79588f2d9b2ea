"""One run of a `tensorwire store` command."""

from collections.abc import Sequence

import typer

from tensorwire.cli import arguments, requests
from tensorwire.cli.failure import CallError, plain
from tensorwire.cli.output import STDOUT, SUFFIXES, Output
from tensorwire.cli.session import Server
from tensorwire.cli.values import read_text
from tensorwire.client import store_messages
from tensorwire.client.store_messages import Description
from tensorwire.core.job import Job
from tensorwire.formats import safetensors


def _show(entry: Description) -> None:
    lines = [f"{entry['name']}: version {entry['version']}, {entry['size_bytes']:,} bytes"]
    lines += [f"  {name}: {t['dtype']} {t['shape']}" for name, t in entry["tensors"].items()]
    if entry["program"] is not None:
        lines.append(f"program, of {', '.join(entry['inputs']) or 'no inputs'}:")
        lines += [f"  {line.expandtabs()}" for line in entry["program"].splitlines()]
    typer.echo("\n".join(map(plain, lines)))


def put(
    entry: str, words: Sequence[str], program: str | None, if_match: str | None, server: Server
) -> None:
    if program is not None and program.startswith("@"):
        program = read_text(program[1:])
    if words:
        tensors, filed_program = arguments.entry_tensors(entry, words)
        message = requests.entry_message(
            entry, tensors, filed_program if program is None else program
        )
    elif program is not None:
        message = store_messages.program_message(entry, program)
    else:
        raise CallError("Give the entry's tensors, as in vectors=a.npy, or a --program.")
    with server.connect() as client:
        described = client.send(store_messages.as_write(message, if_match))
    _show(described)


def get(entry: str, output_name: str | None, server: Server) -> None:
    output = None if output_name is None else Output(output_name, SUFFIXES)
    with server.connect() as client:
        if output is None:
            _show(client.store.describe(entry))
            return
        file = client.send(store_messages.file_message(entry))
    if output.name.lower().endswith(".safetensors"):
        output.write([file.data])
    else:
        output.write_tensors(safetensors.read(Job(), file)[0], "nested", "tensors")
    if output.name != STDOUT:
        typer.echo(plain(f"{entry} -> {output.name}"))


def list_entries(server: Server) -> None:
    with server.connect() as client:
        entries = client.store.list()
    for each in entries:
        typer.echo("\t".join(plain(str(each[key])) for key in ("name", "size_bytes", "modified")))


def delete(entry: str, if_match: str | None, server: Server) -> None:
    with server.connect() as client:
        client.store.delete(entry, if_match=if_match)
