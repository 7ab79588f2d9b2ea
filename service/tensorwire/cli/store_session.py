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
from tensorwire.formats.entry_files import one_program


def _show(entry: Description) -> None:
    lines = [f"{entry['name']}: version {entry['version']}, {entry['size_bytes']:,} bytes"]
    lines += [f"  {name}: {t['dtype']} {t['shape']}" for name, t in entry["tensors"].items()]
    if entry["program"] is not None:
        lines.append(f"program, of {', '.join(entry['inputs']) or 'no inputs'}:")
        lines += [f"  {line.expandtabs()}" for line in entry["program"].splitlines()]
    typer.echo("\n".join(map(plain, lines)))


def _given_program(program: str | None, no_program: bool) -> str | None:
    """Empty to remove the entry's, and None if nothing was said."""
    if program is None:
        return "" if no_program else None
    if no_program:
        raise CallError("Give --program or --no-program, not both.")
    if not (text := read_text(program[1:]) if program.startswith("@") else program):
        raise CallError("The program is empty. To remove an entry's program, use --no-program.")
    return text


def put(
    entry: str,
    words: Sequence[str],
    program: str | None,
    no_program: bool,
    if_match: str | None,
    server: Server,
) -> None:
    program = _given_program(program, no_program)
    if words:
        tensors, filed_programs = arguments.entry_tensors(entry, words)
        message = requests.entry_message(
            entry, tensors, one_program(filed_programs) if program is None else program
        )
    elif program is not None:
        message = store_messages.program_message(entry, program or None)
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
