"""The command lines of `tensorwire store`. Their work is in `store_session`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from tensorwire.cli.call import DEFAULT_TIMEOUT_S, DEFAULT_URL, OutputFile, Timeout, Url

app = typer.Typer(
    help="Keep tensors and programs on a server.", no_args_is_help=True, rich_markup_mode=None
)
Entry = Annotated[str, typer.Argument(metavar="ENTRY", help="The entry's name.")]
Tensors = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME=VALUE|FILE", help="The tensors.", show_default=False),
]
IfMatch = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help="Only if it is at this version.", show_default=False),
]


def _text(metavar: str, meaning: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=meaning, show_default=False)


IfNumber = Annotated[
    int | None,
    typer.Option(min=0, max=2**63 - 1, metavar="N", help="Only if its program has this number."),
]


@app.command()
def put(
    entry: Entry,
    words: Tensors = None,
    program: Annotated[str | None, _text("TEXT", "NumPy code, or @FILE.")] = None,
    key: Annotated[str | None, _text("NAME", "Make it a table with this key.")] = None,
    columns: Annotated[str | None, _text("A,B", "The table's columns, if not all.")] = None,
    example: Annotated[str | None, _text("JSON", "Inputs that must run, or @FILE.")] = None,
    no_program: Annotated[bool, typer.Option("--no-program", help="Remove its program.")] = False,
    no_key: Annotated[bool, typer.Option("--no-key", help="Make it no table.")] = False,
    no_columns: Annotated[bool, typer.Option("--no-columns", help="Make all columns.")] = False,
    no_example: Annotated[bool, typer.Option("--no-example", help="Remove its example.")] = False,
    source: Annotated[str | None, _text("ENTRY", "Copy this entry.", "--from")] = None,
    if_number: IfNumber = None,
    if_match: IfMatch = None,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Create an entry, or replace its tensors, its program or both.

    \b
      tensorwire store put docs vectors=vectors.npy --program 'top_k(vectors @ q, 10)'
      tensorwire store put docs ids=ids.npy vectors=vectors.npy --key ids
      tensorwire store put model weights.safetensors
      tensorwire store put model --program @forward.py
      tensorwire store put live --from staging
    """
    from tensorwire.cli import session, store_session

    changes = store_session.Changes(
        {"program": program, "key": key, "columns": columns, "example": example},
        {"program": no_program, "key": no_key, "columns": no_columns, "example": no_example},
    )
    command = partial(store_session.put, entry, words or [], source, changes, if_number, if_match)
    raise typer.Exit(session.run(command, url, timeout))


@app.command()
def rows(
    entry: Entry,
    words: Tensors = None,
    keys: Annotated[
        list[str] | None, _text("KEY", "Delete this row; repeat it.", "--delete")
    ] = None,
    if_match: IfMatch = None,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Insert, update and delete a table's rows, in one write.

    \b
      tensorwire store rows docs 'ids=["a-17"]' vectors=new.npy --delete a-3
      tensorwire store rows docs delete=keys.npy
    """
    from tensorwire.cli import session, store_session

    command = partial(store_session.rows, entry, words or [], keys or [], if_match)
    raise typer.Exit(session.run(command, url, timeout))


@app.command()
def programs(entry: Entry, url: Url = DEFAULT_URL, timeout: Timeout = DEFAULT_TIMEOUT_S) -> None:
    """Show an entry's last 20 programs with their numbers, newest first."""
    from tensorwire.cli import session, store_session

    raise typer.Exit(session.run(partial(store_session.programs, entry), url, timeout))


@app.command()
def rollback(
    entry: Entry,
    number: Annotated[int, typer.Argument(min=1, max=2**63 - 1, help="As `programs` shows it.")],
    if_number: IfNumber = None,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Store an earlier program again, under a new number."""
    from tensorwire.cli import session, store_session

    command = partial(store_session.roll_back, entry, number, if_number)
    raise typer.Exit(session.run(command, url, timeout))


@app.command()
def get(
    entry: Entry,
    output: OutputFile = None,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Describe an entry or, with -o, download it. A .safetensors file keeps its program."""
    from tensorwire.cli import session, store_session

    raise typer.Exit(session.run(partial(store_session.get, entry, output), url, timeout))


@app.command("list")
def list_entries(url: Url = DEFAULT_URL, timeout: Timeout = DEFAULT_TIMEOUT_S) -> None:
    """List the entries: on each line a name, a size in bytes, and when it was written."""
    from tensorwire.cli import session, store_session

    raise typer.Exit(session.run(store_session.list_entries, url, timeout))


@app.command()
def delete(
    entry: Entry,
    if_match: IfMatch = None,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Delete an entry."""
    from tensorwire.cli import session, store_session

    raise typer.Exit(session.run(partial(store_session.delete, entry, if_match), url, timeout))


BackupFolder = Annotated[Path, typer.Argument(metavar="FOLDER", help="The backup.")]
Place = Annotated[
    str | None,
    typer.Option(
        metavar="FOLDER|URL", help="The store, if not TENSORWIRE_STORE.", show_default=False
    ),
]


@app.command()
def backup(folder: BackupFolder, store: Place = None) -> None:
    """Copy every space's entries into a new folder. Run it with the server's own settings."""
    from tensorwire.cli import store_backup

    raise typer.Exit(store_backup.run(folder, store, restores=False))


@app.command()
def restore(folder: BackupFolder, store: Place = None) -> None:
    """Put a backup's entries back, in place of any of the same names. Servers may be running."""
    from tensorwire.cli import store_backup

    raise typer.Exit(store_backup.run(folder, store, restores=True))
