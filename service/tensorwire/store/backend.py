"""What a place that keeps entries must do, and what the folder and the bucket share."""

import abc
import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tensorwire.request.store_names import STORE_NAME
from tensorwire.store.drafts import Draft, Drafts
from tensorwire.store.failures import disk_errors
from tensorwire.store.files import Mapped, MappedFiles
from tensorwire.store.manifest import Head, PartRef
from tensorwire.store.sealed import NewFile

Result = TypeVar("Result")

SUFFIX = ".safetensors"
_FILE_NAME = re.compile(rf"({STORE_NAME.pattern})\.(?:safetensors|([0-9a-f]{{32}})\.part)")
_THREADS = 32


class Key(NamedTuple):
    space: str
    name: str

    @property
    def path(self) -> str:
        """Of its head."""
        return f"{self.space}/{self.name}{SUFFIX}"

    def path_of(self, part_id: str) -> str:
        return f"{self.space}/{self.name}.{part_id}.part"


class ListedFile(NamedTuple):
    name: str
    # None for the entry's head.
    part_id: str | None
    nbytes: int
    modified: datetime
    stamp: Hashable


def listed_file(
    file_name: str, nbytes: int, modified: datetime, stamp: Hashable
) -> ListedFile | None:
    """None if the file is no entry's."""
    found = _FILE_NAME.fullmatch(file_name)
    return ListedFile(found[1], found[2], nbytes, modified, stamp) if found else None


class Staged(NamedTuple):
    """A part that is written, but that no manifest names yet."""

    ref: PartRef
    # The local file, if there is one.
    draft: Draft | None


class Swap(NamedTuple):
    """The change of one head for another."""

    old: Head
    # None to leave no entry.
    new: NewFile | None
    added: Sequence[Staged]
    # The parts to remove afterwards, with their sizes.
    dropped: dict[str, int]
    # A delete, or a compaction, is let through even if the space is past its quota.
    needs_room: bool
    # Where heads are local files, it is shown the new one and the `added` parts, just before the
    # swap and on its thread.
    preview: Callable[[Mapped, Sequence[tuple[PartRef, Mapped]]], None] | None = None

    @property
    def growth(self) -> int:
        added = sum(each.ref.nbytes for each in self.added) + (self.new.nbytes if self.new else 0)
        return added - self.old.nbytes - sum(self.dropped.values())


class Backend(abc.ABC):
    """`local` is the folder of its files on this machine, and `quota` is for each space.

    A stamp is a back end's own mark of one head, and None stands for no file.
    """

    # Whether a head is a local file, so that a `stat` shows whether it is current.
    has_local_heads = False

    def __init__(self, local: Path, quota: int) -> None:
        self.local, self.quota = local, quota
        self.files = MappedFiles()
        self.drafts = Drafts(local)
        self._threads = ThreadPoolExecutor(_THREADS, "tensorwire-store")

    async def on_disk(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Run what waits for the disk, away from the event loop and the CPU's turns."""
        with disk_errors():
            return await asyncio.wrap_future(self._threads.submit(work, *arguments))

    @contextlib.asynccontextmanager
    async def draft(self) -> AsyncIterator[Draft]:
        draft = await self.on_disk(self.drafts.new)
        try:
            yield draft
        finally:
            await self.on_disk(draft.discard)

    def check_size(self, nbytes: int) -> None:
        """Refuse an entry that is too large for this back end, whatever the quota."""
        return

    async def check_writable(self, space: str) -> None:
        """Refuse early what `swap` would refuse whatever the entry."""
        return

    def forget(self, key: Key, part_ids: Sequence[str]) -> None:
        """These parts are no longer the entry's. It may wait for the disk."""
        return

    async def survey(self, space: str) -> list[ListedFile]:
        """A listing. This machine's copies of files that are no longer in it are removed."""
        return await self.listing(space)

    @abc.abstractmethod
    async def stamp(self, key: Key) -> Hashable: ...

    @abc.abstractmethod
    async def start_of(self, key: Key) -> bytes:
        """The first 256 bytes of its head."""

    @abc.abstractmethod
    async def used(self, space: str, recount: bool) -> int:
        """The bytes in a space. Without `recount` it is quick, but too rough to refuse a write."""

    @abc.abstractmethod
    async def spaces(self) -> list[str]: ...

    @abc.abstractmethod
    async def listing(self, space: str) -> list[ListedFile]: ...

    @abc.abstractmethod
    async def read_head(
        self, key: Key, stamp: Hashable, parse: Callable[[Hashable, Mapped | None], Head]
    ) -> Head:
        """The head with this stamp, or a later one. `parse` is called on a thread."""

    @abc.abstractmethod
    async def read_part(
        self, key: Key, ref: PartRef, parse: Callable[[Mapped], Result]
    ) -> Result | None:
        """None if it is missing. `parse` is called on a thread, and raises if it is damaged."""

    @abc.abstractmethod
    async def stage(self, key: Key, file: NewFile) -> Staged:
        """Write a part, so that it lasts. `release` must follow."""

    @abc.abstractmethod
    async def stage_copy(self, key: Key, source: Key, ref: PartRef) -> Staged | None:
        """The same for another entry's part, without moving its bytes. None if that cannot be."""

    @abc.abstractmethod
    async def release(self, key: Key, staged: Staged, may_be_named: bool) -> None:
        """Remove what is left of a staged part. It never fails."""

    @abc.abstractmethod
    async def swap(self, key: Key, swap: Swap) -> bool:
        """False, with nothing changed, if the head is no longer `swap.old`.

        Any refusal but `WRITE_UNCERTAIN` also means that nothing was changed.
        """

    def close(self) -> None:
        self._threads.shutdown()
