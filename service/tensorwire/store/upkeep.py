"""Compaction, and the removal of what no entry needs. Neither changes an entry's version."""

import asyncio
import collections
import contextlib
import fcntl
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence

from tensorwire.errors import TensorwireError
from tensorwire.store.backend import Key, ListedFile, Staged
from tensorwire.store.commits import Committer
from tensorwire.store.entry import Entry
from tensorwire.store.failures import disk_errors, logger
from tensorwire.store.files import TIDY_S, opened
from tensorwire.store.layers import streams_outside
from tensorwire.store.manifest import MARKER_BYTES, Manifest, PartRef, may_be_deleted
from tensorwire.store.parts import new_layer
from tensorwire.store.reader import OutdatedError, Reader
from tensorwire.store.sealed import Stream, new_id
from tensorwire.store.transaction import Transaction
from tensorwire.store.versions import Version
from tensorwire.store.waste import adds_waste, layers_to_keep, tidy_layers
from tensorwire.store.writer import Writer

SURVEY_S = 60
# However little, waste stays no longer than this, and none stays in a space that is this full.
_LONGEST_UNTIDY_S = 3600
_CROWDED = 0.9
# A part that no head names is left for this long, or a sweep would make its writer start again.
_STRAY_AFTER_S = 60
_MOST_ATTEMPTS = 50
_MOST_REPLACED = 32
# An entry with more is looked at now, and any other within a second.
_URGENT_LAYERS = 16
_LOCK_FILE = ".upkeep"


class Upkeep:
    """It works on a thread of its own, and of a machine's workers one does at a time."""

    writer: Writer

    def __init__(self, reader: Reader, spaces: Sequence[str]) -> None:
        self._reader, self._backend, self._spaces = reader, reader.backend, spaces
        self._wanted: set[Key] = set()
        # By entry: its files at the last survey, and when it needs another look if they stay so.
        self._seen: dict[Key, tuple[object, float]] = {}
        self._wake, self._is_closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="tensorwire-upkeep", daemon=True)

    def start(self, writer: Writer) -> None:
        self.writer = writer
        self._thread.start()

    def note_commit(self, transaction: Transaction) -> None:
        if transaction.written and transaction.written.layers:
            self._wanted.add(transaction.key)
            if len(transaction.written.layers) > _URGENT_LAYERS:
                self._wake.set()

    def _run(self) -> None:
        survey_at = time.monotonic() + SURVEY_S
        while not self._is_closed:
            self._wake.wait(TIDY_S)
            self._wake.clear()
            is_survey_due = time.monotonic() >= survey_at
            if self._is_closed or not (self._wanted or is_survey_due):
                continue
            with _logging_failures(), disk_errors(), self._machines_lock():
                for key in list(self._wanted):
                    self._wanted.discard(key)
                    with _logging_failures():
                        asyncio.run(self.compact_if_due(key))
                if is_survey_due:
                    survey_at = time.monotonic() + SURVEY_S
                    asyncio.run(self.survey())

    @contextlib.contextmanager
    def _machines_lock(self) -> Iterator[None]:
        """It only spares work: compactions that race are safe."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                path = self._backend.local / _LOCK_FILE
                lock = stack.enter_context(opened(path, os.O_RDWR | os.O_CREAT))
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def close(self) -> None:
        """A compaction that is under way is left to fail, as if its process had been killed."""
        self._is_closed = True
        self._wake.set()

    async def compact_if_due(self, key: Key) -> None:
        version = await self._reader.current(key)
        entry = await self._reader.entry(version)
        if entry and (kept := layers_to_keep(entry)) is not None:
            await self._compact(version, entry, kept)

    async def compact(self, key: Key) -> None:
        """Leave no waste in its layers."""
        version = await self._reader.current(key)
        if entry := await self._reader.entry(version):
            await self._compact(version, entry, tidy_layers(entry))

    async def _compact(self, start: Version, entry: Entry, kept: list[str]) -> None:
        """Merge its other layers. Writes go on meanwhile, and what they add stays on top."""
        began, key, first = time.time(), start.key, start.head.manifest
        in_layers = {name: each for name, each in entry.layered.items() if each.base.layer}
        streams = streams_outside(in_layers, kept)
        async with Committer.open(self._reader, key) as committer:
            merged = [await committer.stage(start, new_layer(streams))] if streams else []
            for _ in range(_MOST_ATTEMPTS):
                async with self.writer.locks.hold(key):
                    await self.writer.flush(key)
                    now = await self._reader.current(key)
                    manifest = now.head.manifest.model_copy()
                    if (manifest.lineage, manifest.epoch) != (first.lineage, first.epoch):
                        return
                    if set(kept) <= set(tidy_layers(entry)):
                        # New layers are not read for this, since writers are waiting.
                        has_waste = manifest.layers != first.layers or adds_waste(
                            entry, await self._reader.entry(now)
                        )
                        manifest.untidy_since = began if has_waste else None
                    manifest.layers = _layers_after(first, manifest, kept, merged)
                    manifest.lineage = new_id()
                    if await _rewrite_head(committer, now, manifest, merged):
                        return

    async def survey(self) -> None:
        """Find what no write will: waste that has grown old, strays, and expired receipts."""
        seen, self._seen = self._seen, {}
        for space in self._spaces:
            listed, by_name = await self._backend.survey(space), collections.defaultdict(list)
            is_crowded = sum(each.nbytes for each in listed) > _CROWDED * self._backend.quota
            for file in listed:
                by_name[file.name].append(file)
            for name, files in by_name.items():
                if self._is_closed or not any(map(_may_need_upkeep, files)):
                    continue
                key, state = Key(space, name), (is_crowded, {each.stamp for each in files})
                if key in seen and seen[key][0] == state and seen[key][1] > time.time():
                    self._seen[key] = seen[key]
                    continue
                with _logging_failures():
                    self._seen[key] = state, await self._look_after(key, files, is_crowded)

    async def _look_after(self, key: Key, files: list[ListedFile], is_crowded: bool) -> float:
        """Gives the Unix time at which it next needs a look, if its files stay as they are."""
        version, now = await self._reader.current(key), time.time()
        head, manifest = version.head, version.head.manifest
        if head.damage or head.is_whole:
            return math.inf
        named = {ref.id for ref in manifest.parts}
        unnamed = [each for each in files if each.part_id and each.part_id not in named]
        strays = {
            str(each.part_id): each.nbytes
            for each in unnamed
            if each.modified.timestamp() + _STRAY_AFTER_S <= now
        }
        expiries = [ref.expires for ref in manifest.receipt_parts]
        if manifest.receipts and manifest.version is None:
            expiries.append(max(each[0] for each in manifest.receipts.values()))
        if strays or min(expiries, default=math.inf) <= now:
            async with Committer.open(self._reader, key) as committer:
                await _rewrite_head(committer, version, manifest.model_copy(), [], strays)
        tidy_at = (manifest.untidy_since or math.inf) + _LONGEST_UNTIDY_S
        if manifest.untidy_since and (is_crowded or tidy_at <= now):
            await self.compact(key)
        return now if unnamed else min([tidy_at, *expiries])


def _may_need_upkeep(file: ListedFile) -> bool:
    return bool(file.part_id) or (file.nbytes > MARKER_BYTES and may_be_deleted(file.nbytes))


def _layers_after(
    first: Manifest, now: Manifest, kept: list[str], merged: list[Staged]
) -> list[PartRef]:
    """The merged layer also has what was in the first head. The same, or newer, lies on top."""
    first_ids = {ref.id for ref in first.layers}
    old = [ref for ref in now.layers if ref.id in first_ids]
    replaces = tuple(ref.id for ref in old) if len(old) <= _MOST_REPLACED else ()
    return [
        *[ref for ref in old if ref.checksum in kept],
        *[each.ref.model_copy(update={"replaces": replaces}) for each in merged],
        *[ref for ref in now.layers if ref.id not in first_ids],
    ]


async def _rewrite_head(
    committer: Committer,
    old: Version,
    manifest: Manifest,
    added: list[Staged],
    strays: Mapping[str, int] | None = None,
) -> bool:
    tensors = {name: Stream.of(array) for name, array in old.head.tensors.items()}
    nbytes = int(old.head.file.metadata["size_bytes"]) if old.head.file else 0
    return await committer.swap(
        old, manifest, tensors, nbytes, added, {}, needs_room=False, strays=strays
    )


@contextlib.contextmanager
def _logging_failures() -> Iterator[None]:
    """The next write or survey tries again."""
    try:
        yield
    except TensorwireError as error:
        logger.warning("The store's upkeep failed: %s", error.detail)
    except (OutdatedError, RuntimeError):
        # No thread can be started once the server is closing.
        pass
    except Exception:
        logger.exception("The store's upkeep failed")
