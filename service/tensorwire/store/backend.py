"""What a place that keeps entries must do, and what the folder and the bucket share."""

import abc
import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tensorwire.engine.served_job import ServedJob
from tensorwire.request.store_names import STORE_NAME
from tensorwire.store.drafts import Draft, Drafts
from tensorwire.store.entry import MappedEntry, NewEntry
from tensorwire.store.failures import disk_errors
from tensorwire.store.files import MappedFiles
from tensorwire.store.turns import Turns

Result = TypeVar("Result")

SUFFIX = ".safetensors"
# A stamp is a back end's own mark of a version, and None stands for no entry. As what a write
# expects to find, this one matches both.
ANY_STAMP: Hashable = object()
_THREADS = 32


class Key(NamedTuple):
    space: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.space}/{self.name}{SUFFIX}"


class Found(NamedTuple):
    entry: MappedEntry
    stamp: Hashable


class Listed(NamedTuple):
    name: str
    nbytes: int
    modified: datetime


def entry_named_by(file_name: str) -> str | None:
    name = file_name.removesuffix(SUFFIX)
    return name if name != file_name and STORE_NAME.fullmatch(name) else None


class Backend(abc.ABC):
    """`local` is the folder of its files on this machine, and `quota` is for each space."""

    def __init__(self, local: Path, quota: int) -> None:
        self.quota = quota
        self._files = MappedFiles()
        self.drafts = Drafts(local, self._files.drop_stale)
        # So that many requests for a new version verify it once.
        self._opening = Turns()
        self._threads = ThreadPoolExecutor(_THREADS, "tensorwire-store")

    async def on_disk(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run what waits for the disk, away from the event loop and the CPU's turns."""
        guarded = disk_errors()(work)
        return await asyncio.wrap_future(self._threads.submit(guarded, *arguments))

    @contextlib.asynccontextmanager
    async def draft(self) -> AsyncIterator[Draft]:
        draft = await self.on_disk(self.drafts.new)
        try:
            yield draft
        finally:
            await self.on_disk(draft.discard)

    def at_hand(self, key: Key) -> Found | None:
        """The current version, if that can be had with no wait."""
        return None

    def check_size(self, nbytes: int) -> None:
        """Refuse an entry that is too large for this back end, whatever the quota."""
        return

    async def check_writable(self, space: str) -> None:
        """Refuse early what `write` would refuse whatever the entry."""
        return

    @abc.abstractmethod
    async def stamp(self, key: Key) -> Hashable: ...

    @abc.abstractmethod
    async def size(self, key: Key) -> int:
        """The bytes of its file, or 0 if there is none."""

    @abc.abstractmethod
    async def used(self, space: str, recount: bool) -> int:
        """The bytes in a space. Without `recount` it is quick, but too rough to refuse a write."""

    @abc.abstractmethod
    async def open(self, key: Key) -> Found | None: ...

    @abc.abstractmethod
    async def listing(self, space: str) -> list[Listed]: ...

    @abc.abstractmethod
    async def write(self, job: ServedJob, key: Key, entry: NewEntry, expected: Hashable) -> bool:
        """False, with nothing changed, if the entry's stamp is not the expected one."""

    @abc.abstractmethod
    async def delete(self, key: Key, expected: Hashable) -> bool:
        """False, with nothing changed, if there is no entry with the expected stamp."""

    def tidy(self) -> None:
        self._files.drop_stale()
        self.drafts.sweep()

    def close(self) -> None:
        self._threads.shutdown()
        self._files.clear()
