"""`tensorwire store backup` and `restore`. They use the store itself, and need no server."""

import asyncio
import contextlib
import sys
from pathlib import Path

import typer

from tensorwire.cli.failure import CallError, plain
from tensorwire.errors import TensorwireError
from tensorwire.settings import SettingsError, load_settings
from tensorwire.store.backend import Backend
from tensorwire.store.backups import copy_entries
from tensorwire.store.folder import Folder
from tensorwire.store.store import open_backend


def _open(store: str | None) -> tuple[Backend, str]:
    settings = load_settings() if store is None else load_settings(store=store)
    if not settings.store:
        raise CallError("There is no store; name one with --store or TENSORWIRE_STORE.")
    return open_backend(settings), settings.store


async def _copy(source: Backend, target: Backend, source_name: str) -> None:
    count = failed = 0
    async for key, outcome in copy_entries(source, target):
        count += 1
        if isinstance(outcome, TensorwireError):
            failed += 1
            typer.echo(plain(f"{key.space}/{key.name}: {outcome}"), err=True)
        else:
            typer.echo(plain(f"{key.space}/{key.name}") + "\t" + plain(outcome))
    if not count:
        raise CallError(f"{source_name} has no entries.")
    if failed:
        raise CallError(f"{failed} of {count} entries were not copied.")


def run(folder: Path, store: str | None, restores: bool) -> int:
    """Returns the exit status."""
    try:
        if not restores and folder.exists() and any(folder.iterdir()):
            raise CallError(f"{folder} is not empty; back up into a new folder.")
        live, name = _open(store)
        with contextlib.closing(live), contextlib.closing(Folder(folder, sys.maxsize)) as backup:
            asyncio.run(_copy(backup, live, str(folder)) if restores else _copy(live, backup, name))
    except (CallError, SettingsError, TensorwireError, OSError) as error:
        typer.echo(plain(f"tensorwire: {error}"), err=True)
        return 1
    return 0
