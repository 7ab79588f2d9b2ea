"""The command lines of `tensorwire store`. Their work is in `store_session`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tensorwire.cli.call import DEFAULT_TIMEOUT_S, DEFAULT_URL, OutputFile, Timeout, Url

app = typer.Typer(
    help="Keep tensors and programs on a server.", no_args_is_help=True, rich_markup_mode=None
)
Entry = Annotated[str, typer.Argument(metavar="ENTRY", help="The entry's name.")]
IfMatch = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help="Only if it is at this version.", show_default=False),
]


@app.command()
def put(
    entry: Entry,
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME=VALUE|FILE", help="Its tensors.", show_default=False),
    ] = None,
    program: Annotated[
        str | None, typer.Option(metavar="TEXT", help="NumPy code, or @FILE.", show_default=False)
    ] = None,
    no_program: Annotated[bool, typer.Option("--no-program", help="Remove its program.")] = False,
    if_match: IfMatch = None,
    url: Url = DEFAULT_URL,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> None:
    """Create an entry, or replace its tensors, its program or both.

    \b
      tensorwire store put docs vectors=vectors.npy --program 'top_k(vectors @ q, 10)'
      tensorwire store put model weights.safetensors
      tensorwire store put model --program @forward.py
    """
    from tensorwire.cli import session, store_session

    command = partial(store_session.put, entry, words or [], program, no_program, if_match)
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
