"""Reads entries: the head, then the parts that this process has not seen, and then the arrays."""

import asyncio
import contextlib
import functools
import threading
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import Future

from tensorwire.core.lru import LruCache
from tensorwire.errors import TensorwireError
from tensorwire.store.backend import Backend, Key
from tensorwire.store.entry import Entry, MappedEntry
from tensorwire.store.failures import damaged
from tensorwire.store.files import Mapped
from tensorwire.store.keyed_locks import KeyedLocks
from tensorwire.store.layers import Layered, Segment, segments_in
from tensorwire.store.manifest import MARKER_BYTES, Head, PartRef, Properties, blank_head, head_in
from tensorwire.store.parts import Part
from tensorwire.store.sealed import SLAB_BYTES, SealedFile
from tensorwire.store.versions import Version, Versions

_MOST_VERIFIED = 20_000
# So few are put together in less time than a thread takes to wake.
_FEW_SEGMENTS = 100


class OutdatedError(Exception):
    """A later write has removed a part of the version that was being read."""


class _Opening:
    """One request's opening of an entry, for which others wait."""

    found: MappedEntry | None = None

    def __init__(self) -> None:
        self.began, self.ended = time.monotonic(), Future[None]()
        # So that no waiter can cancel it.
        self.ended.set_running_or_notify_cancel()


class Reader:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._versions = Versions()
        self._verified: LruCache[bool] = LruCache(_MOST_VERIFIED)
        # So that many requests for a new head or part read it once.
        self._reading = KeyedLocks()
        self._openings: dict[Key, _Opening] = {}
        self._prefetching: set[str] = set()
        backend.drafts.release = self.drop_stale

    def at_hand(self, key: Key) -> MappedEntry | None:
        """The current version, if that can be had with no wait."""
        version = self._versions.latest(key) if self.backend.has_local_heads else None
        if version and not version.is_intact():
            version = self._versions.advance(version)
        if version is None:
            return None
        version.reads += 1
        return version.mapped or _mapped_at_once(version)

    def open_successor(
        self, old: Version, new_head: Mapped, added: Sequence[tuple[PartRef, Mapped]]
    ) -> None:
        """For a writer's thread, so that no request waits to open what a small write leaves."""
        assert new_head.origin
        head = self._parse_head(old.key, new_head.origin.stamp, new_head)
        new_parts = {ref.id: self._parse_part(old.key, ref, file) for ref, file in added}
        manifest, parts = head.manifest, old.parts | new_parts
        is_alike = manifest.version and manifest.lengths.keys() == old.head.manifest.lengths.keys()
        if not (is_alike and all(ref.id in parts for ref in manifest.entry_parts)):
            return
        version, kept_in = Version(old.key, head, time.monotonic(), old), manifest.properties_part
        layers = [parts[ref.id] for ref in manifest.layers]
        version.origins |= {part.origin for part in layers}
        properties = parts[kept_in.id].document if kept_in else manifest.properties
        version.entry = _assemble(version, layers, properties)
        version.new_parts, old.successor = new_parts, version

    def settle_successor(self, old: Version) -> None:
        """For when the swap has ended, in whatever way."""
        self._versions.advance(old)
        old.successor = None

    async def open(self, key: Key) -> MappedEntry | None:
        if not self.backend.has_local_heads:
            return await self._open(key)
        asked_at = time.monotonic()
        # Requests that wait for a new version all go on together, and so can share their work.
        while not (mapped := self.at_hand(key)):
            own = _Opening()
            if (opening := self._openings.setdefault(key, own)) is own:
                return await self._open_for_all(key, own)
            await asyncio.wrap_future(opening.ended)
            if opening.found and opening.began > asked_at:
                return opening.found
        return mapped

    async def _open_for_all(self, key: Key, opening: _Opening) -> MappedEntry | None:
        try:
            opening.found = await self._open(key)
            return opening.found
        finally:
            del self._openings[key]
            opening.ended.set_result(None)

    async def _open(self, key: Key) -> MappedEntry | None:
        while True:
            with contextlib.suppress(OutdatedError):
                return await self.mapped(await self.current(key))

    async def current(self, key: Key) -> Version:
        asked_at = time.monotonic()
        stamp = await self.backend.stamp(key)
        if version := self._known(key, stamp, asked_at):
            return version
        async with self._reading.hold(key):
            if version := self._known(key, stamp, asked_at):
                return version
            parse = functools.partial(self._parse_head, key)
            head = await self.backend.read_head(key, stamp, parse)
            version, unwanted = self._versions.add(key, head, asked_at)
        if unwanted and not self.backend.has_local_heads:
            await self.backend.on_disk(self.backend.forget, key, [*unwanted])
        return version

    def _known(self, key: Key, stamp: Hashable, asked_at: float) -> Version | None:
        version = self._versions.latest(key)
        is_current = version and (version.head.stamp == stamp or version.asked_at > asked_at)
        return version if version and is_current and version.is_intact() else None

    def _verified_file(self, key: Key, given: Mapped) -> SealedFile:
        file = SealedFile(key.name, given.contents)
        is_worth_noting = given.origin and given.contents.size > SLAB_BYTES
        proof = given.origin and given.origin.stamp, file.checksum
        if not (is_worth_noting and self._verified.get(proof)):
            file.verify()
            if is_worth_noting:
                self._verified.put(proof, True, 1)
        return file

    def _parse_head(self, key: Key, stamp: Hashable, given: Mapped | None) -> Head:
        nbytes = given.contents.size if given else 0
        if given is None or nbytes == MARKER_BYTES:
            return blank_head(stamp, nbytes)
        try:
            return head_in(key.name, stamp, self._verified_file(key, given), given.origin)
        except TensorwireError as error:
            return blank_head(stamp, nbytes, error.with_traceback(None))

    def _parse_part(self, key: Key, ref: PartRef, given: Mapped) -> Part:
        file = self._verified_file(key, given)
        if file.checksum != ref.checksum:
            raise damaged(key.name, "is damaged: one of its files is not the one that was written")
        assert given.origin
        return Part(key, ref, file, given.origin)

    async def part(self, version: Version, ref: PartRef) -> Part:
        if part := version.parts.get(ref.id):
            return part
        key = version.key
        async with self._reading.hold(ref.id):
            parse = functools.partial(self._parse_part, key, ref)
            part = version.parts.get(ref.id) or await self.backend.read_part(key, ref, parse)
            if part:
                version.parts[ref.id] = part
                return part
        if await self.backend.stamp(key) != version.head.stamp:
            raise OutdatedError
        raise damaged(key.name, "is damaged: one of its files is missing")

    async def properties(self, version: Version) -> Properties:
        manifest = version.head.manifest
        if manifest.properties_part is None:
            return manifest.properties
        return (await self.part(version, manifest.properties_part)).document

    async def entry(self, version: Version) -> Entry | None:
        if version.head.damage:
            raise version.head.damage
        if version.entry is None and version.head.has_entry:
            version.entry = await self._entry_of(version, [], version.head.manifest.layers)
        return version.entry

    async def _entry_of(
        self, version: Version, under: list[Part], refs: Sequence[PartRef]
    ) -> Entry:
        layers = [await self.part(version, ref) for ref in refs]
        version.origins = version.origins | {part.origin for part in layers}
        arguments = version, [*under, *layers], await self.properties(version)
        if _has_few_segments(version):
            return _assemble(*arguments)
        return await self.backend.on_disk(_assemble, *arguments)

    async def mapped(self, version: Version) -> MappedEntry | None:
        if mapped := version.mapped:
            return mapped
        async with self._reading.hold(version):
            if (mapped := version.mapped) is None:
                entry = await self._from_old_layers(version) or await self.entry(version)
                version.mapped = mapped = await self.with_arrays(version, entry) if entry else None
        return mapped

    async def with_arrays(self, version: Version, entry: Entry) -> MappedEntry:
        """`entry` is this version's own, or one that is to follow it."""
        return await self.backend.on_disk(MappedEntry, entry, version.images, version.key)

    async def _from_old_layers(self, version: Version) -> Entry | None:
        """So that no request waits while the result of a compaction is fetched and verified."""
        refs = version.head.manifest.layers
        for position, ref in enumerate(refs):
            old = [*filter(None, map(version.parts.get, ref.replaces))]
            if old and len(old) == len(ref.replaces) and ref.id not in version.parts:
                if ref.id not in self._prefetching:
                    self._prefetching.add(ref.id)
                    threading.Thread(
                        target=self._prefetch, args=(version, ref), daemon=True
                    ).start()
                return await self._entry_of(version, old, refs[position + 1 :])
        return None

    def _prefetch(self, version: Version, ref: PartRef) -> None:
        try:
            # Nor can threads be started once the server is closing.
            with contextlib.suppress(TensorwireError, OutdatedError, RuntimeError):
                asyncio.run(self.part(version, ref))
        finally:
            self._prefetching.discard(ref.id)
            self._versions.expire(version.key)

    def drop_stale(self) -> None:
        self._versions.drop_stale(self.backend.files.find_stale())

    def close(self) -> None:
        self._versions.clear()


def _has_few_segments(version: Version) -> bool:
    manifest = version.head.manifest
    return len(manifest.lengths) * (1 + len(manifest.layers)) <= _FEW_SEGMENTS


def _mapped_at_once(version: Version) -> MappedEntry | None:
    """None unless that takes only the writing of a few rows."""
    entry, images = version.entry, version.images
    if not (entry and _has_few_segments(version) and images.are_near(entry.layered)):
        return None
    version.mapped = mapped = MappedEntry(entry, images, version.key)
    return mapped


def _assemble(version: Version, layers: list[Part], properties: Properties) -> Entry:
    head, name = version.head, version.key.name
    assert head.file
    assert head.manifest.version
    own = segments_in(head.tensors, head.file.checksum if head.is_whole else None, None)
    found: dict[str, list[Segment]] = {}
    for segments in (*[part.segments for part in layers], own):
        for tensor, segment in segments.items():
            found.setdefault(tensor, []).append(segment)
    try:
        layered = {
            tensor: Layered.from_segments(found.get(tensor, []), length)
            for tensor, length in head.manifest.lengths.items()
        }
    except ValueError:
        raise damaged(name, "is damaged: its files lack one of its tensors") from None
    return Entry(name, head.manifest.version, layered, properties, layers, head.manifest.lineage)
