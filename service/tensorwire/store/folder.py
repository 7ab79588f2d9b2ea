"""Entries in a folder, which any number of processes may share.

Files are written as drafts, and flushed. Then, under the space's lock, the head is checked against
the one that was read, and so is the quota. The new parts are renamed into place, and the head last.
"""

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from tensorwire.errors import TensorwireError
from tensorwire.request.store_names import STORE_NAME
from tensorwire.store.backend import Backend, Key, ListedFile, Result, Staged, Swap, listed_file
from tensorwire.store.drafts import Draft
from tensorwire.store.failures import disk_errors, logger, over_quota, uncertain
from tensorwire.store.files import Mapped, make_private, stamp_of, sync
from tensorwire.store.locks import Tally, check_locks_are_shared, locked, names_in
from tensorwire.store.manifest import Head, PartRef
from tensorwire.store.sealed import NewFile, new_id

_START_BYTES = 256


class Folder(Backend):
    has_local_heads = True

    def __init__(self, root: Path, quota: int) -> None:
        super().__init__(root, quota)
        self._root, self._prefix = root, f"{root}/"
        # The spaces whose mount this process has checked, and those that it has scanned: a file may
        # have been written over while no server ran, which a tally would not show.
        self._checked: set[str] = set()
        self._scanned: set[str] = set()

    async def stamp(self, key: Key) -> Hashable:
        """One `stat`, which the kernel answers from memory."""
        with disk_errors():
            return stamp_of(self._prefix + key.path)

    async def start_of(self, key: Key) -> bytes:
        def read() -> bytes:
            with contextlib.suppress(FileNotFoundError), (self._root / key.path).open("rb") as file:
                return file.read(_START_BYTES)
            return b""

        return await self.on_disk(read)

    async def read_head(
        self, key: Key, stamp: Hashable, parse: Callable[[Hashable, Mapped | None], Head]
    ) -> Head:
        def read() -> Head:
            file = self.files.open(self._prefix + key.path)
            return parse(file.origin.stamp if file and file.origin else None, file)

        return await self.on_disk(read)

    async def read_part(
        self, key: Key, ref: PartRef, parse: Callable[[Mapped], Result]
    ) -> Result | None:
        def read() -> Result | None:
            file = self.files.open(self._prefix + key.path_of(ref.id))
            return parse(file) if file else None

        return await self.on_disk(read)

    async def spaces(self) -> list[str]:
        def scan() -> list[str]:
            paths = self._root.iterdir() if self._root.exists() else ()
            return [
                each.name for each in paths if each.is_dir() and STORE_NAME.fullmatch(each.name)
            ]

        return await self.on_disk(scan)

    async def listing(self, space: str) -> list[ListedFile]:
        def scan() -> list[ListedFile]:
            with contextlib.suppress(FileNotFoundError):
                return list(self._files(space, names_in(self._root / space)))
            return []

        return await self.on_disk(scan)

    def _files(self, space: str, names: Iterable[str]) -> Iterator[ListedFile]:
        for name in names:
            # It may be deleted meanwhile.
            if stamp := stamp_of(f"{self._prefix}{space}/{name}"):
                modified = datetime.fromtimestamp(stamp.modified_ns / 1e9, UTC)
                if listed := listed_file(name, stamp.nbytes, modified, stamp):
                    yield listed

    def _locked(self, space: str) -> contextlib.AbstractContextManager[Tally]:
        if space not in self._checked:
            check_locks_are_shared(self._root / space)
            self._checked.add(space)
        return locked(self._root / space)

    async def used(self, space: str, recount: bool) -> int:
        def read() -> int:
            if not (self._root / space).is_dir():
                return 0
            with self._locked(space) as tally:
                return self._used(space, tally, recount)

        return await self.on_disk(read)

    def _used(self, space: str, tally: Tally, recount: bool) -> int:
        if recount or space not in self._scanned or (nbytes := tally.read()) is None:
            names = (path.name for path in (self._root / space).iterdir())
            nbytes = sum(each.nbytes for each in self._files(space, names))
            tally.write(nbytes)
            self._scanned.add(space)
        return nbytes

    async def stage(self, key: Key, file: NewFile) -> Staged:
        draft, checksum = await self.on_disk(self.drafts.written, file, True)
        return Staged(PartRef(id=new_id(), nbytes=file.nbytes, checksum=checksum), draft)

    async def stage_copy(self, key: Key, source: Key, ref: PartRef) -> Staged | None:
        def link() -> Draft | None:
            # It may be gone, or the file system may have no hard links.
            with contextlib.suppress(OSError):
                return self.drafts.link_to(self._root / source.path_of(ref.id))
            return None

        draft = await self.on_disk(link)
        return Staged(ref.copied(source.name), draft) if draft else None

    async def release(self, key: Key, staged: Staged, may_be_named: bool) -> None:
        assert staged.draft
        await self.on_disk(staged.draft.discard)

    async def swap(self, key: Key, swap: Swap) -> bool:
        return await self.on_disk(self._swap, key, swap)

    def _swap(self, key: Key, swap: Swap) -> bool:
        folder = self._root / key.space
        if swap.old.stamp is None:
            make_private(folder)
        # This first look only spares a draft that could not be used.
        if stamp_of(self._prefix + key.path) != swap.old.stamp:
            return False
        with contextlib.ExitStack() as stack:
            head = stack.enter_context(self.drafts.written(swap.new, True)[0]) if swap.new else None
            if head:
                self._preview(key, swap, head)
            is_swapped = False
            try:
                with self._locked(key.space) as tally:
                    if stamp_of(self._prefix + key.path) != swap.old.stamp:
                        return False
                    self._check_room(key.space, tally, swap)
                    with tally.changing(swap.growth):
                        self._move_into_place(key, swap, head)
                        is_swapped = True
                        if swap.dropped:
                            # A crash must not bring back a head whose parts are gone.
                            sync(folder)
                            self._remove(key, *swap.dropped)
                if not swap.dropped:
                    sync(folder)
            except OSError as error:
                if not is_swapped:
                    raise
                logger.error("The store's disk failed: %s", error)
                raise uncertain(key.name) from None
        if swap.old.file and not swap.old.is_whole:
            self.files.hold_a_while(swap.old.file.contents)
        if swap.old.nbytes or swap.dropped:
            self.drafts.note_removal()
        return True

    def _preview(self, key: Key, swap: Swap, head: Draft) -> None:
        """It only spares readers some work, so it never fails."""

        def mapped(draft: Draft | None, path: str) -> Mapped:
            assert draft
            # A mapping of its own descriptor would keep its lock, and so the drafts of its copies.
            with draft.path.open("rb", buffering=0) as file:
                return self.files.map(file, self._prefix + path)

        if swap.preview:
            with contextlib.suppress(OSError, TensorwireError):
                added = [(ref, mapped(draft, key.path_of(ref.id))) for ref, draft in swap.added]
                swap.preview(mapped(head, key.path), added)

    def _check_room(self, space: str, tally: Tally, swap: Swap) -> None:
        if (
            swap.needs_room
            and (growth := swap.growth) > 0
            and growth + self._used(space, tally, recount=False) > self.quota
            and growth + self._used(space, tally, recount=True) > self.quota
        ):
            raise over_quota(self.quota)

    def _move_into_place(self, key: Key, swap: Swap, head: Draft | None) -> None:
        try:
            for staged in swap.added:
                assert staged.draft
                staged.draft.move_to(self._prefix + key.path_of(staged.ref.id))
            if swap.added:
                # A crash must not leave a head whose parts have not arrived.
                sync(self._root / key.space)
        except OSError:
            self._remove(key, *[each.ref.id for each in swap.added])
            raise
        if head:
            head.move_to(self._prefix + key.path)
        else:
            (self._root / key.path).unlink(missing_ok=True)

    def _remove(self, key: Key, *part_ids: str) -> None:
        """A sweep takes what is left."""
        for part_id in part_ids:
            with contextlib.suppress(OSError):
                (self._root / key.path_of(part_id)).unlink()
