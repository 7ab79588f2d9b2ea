"""Copies every entry of one store into another, while servers use either. Each is one version."""

import contextlib
from collections.abc import AsyncIterator
from typing import NamedTuple

from tensorwire.errors import TensorwireError
from tensorwire.store.backend import Backend, Key
from tensorwire.store.commits import Committer
from tensorwire.store.entry import Entry
from tensorwire.store.listings import Lister
from tensorwire.store.reader import OutdatedError, Reader
from tensorwire.store.sealed import new_id


class Copied(NamedTuple):
    key: Key
    # Or else why it could not be copied.
    version: str | TensorwireError


async def _read(reader: Reader, key: Key) -> Entry | None:
    while True:
        with contextlib.suppress(OutdatedError):
            return await reader.entry(await reader.current(key))


async def _write(reader: Reader, key: Key, entry: Entry) -> None:
    """With none of its layers, so that it is written whole."""
    whole = Entry(key.name, entry.version, entry.layered, entry.properties, (), new_id())
    async with Committer.open(reader, key) as committer:
        while True:
            with contextlib.suppress(OutdatedError):
                if await committer.commit(await reader.current(key), whole, {}):
                    return


async def copy_entries(source: Backend, target: Backend) -> AsyncIterator[Copied]:
    """It replaces the target's entries of the same names, and leaves its others."""
    reading, writing = Reader(source), Reader(target)
    for space in sorted(await source.spaces()):
        for head in (await Lister(source).listing(space)).heads:
            key = Key(space, head.name)
            try:
                if entry := await _read(reading, key):
                    await _write(writing, key, entry)
                    yield Copied(key, entry.version)
            except TensorwireError as error:
                yield Copied(key, error)
            reading.close()
            writing.close()
