"""How a write becomes the entry's next version, in a folder and in a bucket alike.

1. New parts are written under names that were never used, and made to last.
2. The head is swapped, if it is still the one that was read. This alone is the commit.
3. The parts that the old head named, and the new one does not, are removed.

A head names only parts that the head before it named, or that its own writer wrote. So a part that
has been dropped is never needed again, and step 3 is safe.

A writer that dies leaves parts that no head names. These look like those of a writer between steps
1 and 2. So a sweep lists them, then swaps in a head with a new epoch, and only then removes them.
And a writer names a part only in the epoch in which it began to write it. No clock is trusted.
"""

import contextlib
import functools
import time
from collections.abc import AsyncIterator, Collection, Hashable, Mapping, Sequence
from typing import Any

import orjson
from blake3 import blake3

from tensorwire.errors import TensorwireError
from tensorwire.store.backend import Key, Staged, Swap
from tensorwire.store.entry import Entry
from tensorwire.store.failures import OutageError, over_quota, unless_damaged
from tensorwire.store.layers import streams_outside
from tensorwire.store.manifest import Manifest, PartRef, Receipts, new_head
from tensorwire.store.parts import Part, new_document, new_layer
from tensorwire.store.reader import Reader
from tensorwire.store.receipts import kept_receipts
from tensorwire.store.sealed import SLAB_BYTES, NewFile, Stream, new_id
from tensorwire.store.versions import Version
from tensorwire.store.waste import adds_waste, is_tidy, tidy_layers

# Past these, tensors and properties go from the head to a part. Each write rewrites the head.
MOST_TENSOR_BYTES_IN_HEAD = 128 << 10
_MOST_PROPERTY_BYTES_IN_HEAD = 32 << 10
_MOST_WINNERS = 32


def _digest(stamp: Hashable) -> str:
    return blake3(str(stamp).encode()).hexdigest(8)


class Committer:
    """For one request. What it has staged serves its next attempt too, if that is safe."""

    def __init__(self, reader: Reader, key: Key) -> None:
        self._reader, self._backend, self._key = reader, reader.backend, key
        # By the epoch in which each was begun, and what it holds.
        self._staged: dict[tuple[str, Hashable], Staged] = {}
        # The ids of those that a head names, or may.
        self._named: set[str] = set()

    @classmethod
    @contextlib.asynccontextmanager
    async def open(cls, reader: Reader, key: Key) -> AsyncIterator["Committer"]:
        committer = cls(reader, key)
        try:
            yield committer
        finally:
            await committer._release(but=())

    async def _release(self, but: Collection[Staged]) -> None:
        for name, staged in list(self._staged.items()):
            if staged not in but:
                del self._staged[name]
                await self._backend.release(self._key, staged, staged.ref.id in self._named)

    async def stage(self, old: Version, file: NewFile, contents: Hashable = None) -> Staged:
        """Files with equal `contents` are taken to be the same."""
        name = old.head.manifest.epoch, contents or object()
        self._staged[name] = self._staged.get(name) or await self._backend.stage(self._key, file)
        return self._staged[name]

    async def _stage_copy(self, old: Version, layer: Part) -> Staged:
        name = old.head.manifest.epoch, layer.ref.id
        staged = self._staged.get(name) or await self._backend.stage_copy(
            self._key, layer.owner, layer.ref
        )
        if staged is None:
            streams = {each: Stream.of(array) for each, array in layer.file.tensors.items()}
            return await self.stage(old, new_layer(streams), layer.ref.id)
        self._staged[name] = staged
        return staged

    async def commit(self, old: Version, entry: Entry | None, receipts: Receipts) -> bool:
        """False if it was outrun. `entry` is None to leave none, and `receipts` are to be added."""
        if entry is None:
            return await self._delete(old, receipts)
        self._backend.check_size(entry.nbytes)
        try:
            return await self._commit(old, entry, receipts, [*entry.layers])
        except TensorwireError as error:
            if error.code != "STORE_FULL" or "limit" not in error.context or is_tidy(entry):
                raise
        # The entry's own waste may be all that is in the way.
        return await self._commit(old, entry, receipts, tidy_layers(entry))

    async def _delete(self, old: Version, receipts: Receipts) -> bool:
        try:
            return await self.swap(old, Manifest(), {}, 0, [], receipts, needs_room=False)
        except TensorwireError as error:
            if error.code != "STORE_FULL" or not old.head.has_entry:
                raise
        # Even the receipts go, since only a delete can make room on a full disk.
        dropped = {ref.id: ref.nbytes for ref in old.head.manifest.parts}
        return await self._swap(Swap(old.head, None, (), dropped, needs_room=False))

    async def _commit(
        self, old: Version, entry: Entry, receipts: Receipts, kept: Sequence[str]
    ) -> bool:
        before = old.head.manifest
        streams = streams_outside(entry.layered, kept)
        top_bytes = sum(each.spec.nbytes + len(name) for name, each in streams.items())
        kept_layers = [entry.layers[checksum] for checksum in kept]
        own = {ref.id: ref for ref in before.layers}
        if top_bytes > MOST_TENSOR_BYTES_IN_HEAD or any(p.ref.id not in own for p in kept_layers):
            await self._check_room(old, top_bytes + sum(part.ref.nbytes for part in kept_layers))
        layers, added = [], []
        for layer in kept_layers:
            if layer.ref.id not in own:
                added.append(await self._stage_copy(old, layer))
            layers.append(own.get(layer.ref.id) or added[-1].ref)
        if top_bytes > MOST_TENSOR_BYTES_IN_HEAD:
            contents = *entry.layered.items(), *kept
            added.append(await self.stage(old, new_layer(streams), contents))
            layers, streams = [*layers, added[-1].ref], {}
        is_compacted = len(kept) < len(entry.layers)
        has_waste = not is_tidy(entry) if before.untidy_since else adds_waste(old.entry, entry)
        is_untidy = has_waste and not is_compacted
        manifest = Manifest(
            version=entry.version,
            lengths={name: tensor.length for name, tensor in entry.layered.items()},
            layers=layers,
            lineage=new_id() if is_compacted else entry.lineage,
            untidy_since=(before.untidy_since or time.time()) if is_untidy else None,
        )
        added += await self._set_properties(old, manifest, entry.properties)
        return await self.swap(old, manifest, streams, entry.nbytes, added, receipts)

    async def _check_room(self, old: Version, least_bytes: int) -> None:
        """This only spares a long write that could not be kept."""
        backend, growth = self._backend, least_bytes - old.head.stored_bytes
        if (
            growth > 0
            and not old.head.damage
            and not self._staged
            and growth + await backend.used(self._key.space, recount=False) > backend.quota
            and growth + await backend.used(self._key.space, recount=True) > backend.quota
        ):
            raise over_quota(backend.quota)

    async def _set_properties(
        self, old: Version, manifest: Manifest, properties: Mapping[str, Any]
    ) -> list[Staged]:
        if (ref := old.head.manifest.properties_part) and properties == await unless_damaged(
            self._reader.properties(old)
        ):
            manifest.properties_part = ref
        elif len(text := orjson.dumps(properties)) <= _MOST_PROPERTY_BYTES_IN_HEAD:
            manifest.properties = dict(properties)
        else:
            staged = await self.stage(old, new_document(text), text)
            manifest.properties_part = staged.ref
            return [staged]
        return []

    async def swap(
        self,
        old: Version,
        manifest: Manifest,
        tensors: Mapping[str, Stream],
        download_bytes: int,
        added: Sequence[Staged],
        receipts: Receipts,
        *,
        needs_room: bool = True,
        strays: Mapping[str, int] | None = None,
    ) -> bool:
        """It gives `manifest` its receipts and its epoch. `strays` are parts to sweep away, by
        their ids and sizes, from a listing that was made before this call."""
        before = old.head.manifest
        if old.head.damage:
            listed = await self._backend.listing(self._key.space)
            strays = {f.part_id: f.nbytes for f in listed if f.part_id and f.name == self._key.name}
        added = [*added, *await self._set_receipts(old, manifest, receipts)]
        await self._release(but=added)
        manifest.epoch = new_id() if strays else before.epoch
        own_mark = new_id()[:16]
        if not self._backend.has_local_heads:
            earlier = [*before.winners.items()][1 - _MOST_WINNERS :]
            manifest.winners = dict(earlier) | {_digest(old.head.stamp): own_mark}
        named = {ref.id for ref in manifest.parts}
        candidates = {**(strays or {}), **{ref.id: ref.nbytes for ref in before.parts}}
        dropped = {each: nbytes for each, nbytes in candidates.items() if each not in named}
        is_empty = manifest.version is None and not (manifest.receipts or manifest.receipt_parts)
        head = None if is_empty else new_head(manifest, tensors, download_bytes)
        is_small = not dropped and sum(each.ref.nbytes for each in added) <= SLAB_BYTES
        preview = functools.partial(self._reader.open_successor, old) if is_small else None
        try:
            return await self._swap(Swap(old.head, head, added, dropped, needs_room, preview))
        except OutageError as error:
            winner = await self._winner_after(old) if error.code == "WRITE_UNCERTAIN" else None
            if winner is None:
                raise
        finally:
            self._reader.settle_successor(old)
        if winner != own_mark:
            self._named -= {each.ref.id for each in added}
        return winner == own_mark

    async def _winner_after(self, old: Version) -> str | None:
        """For a swap whose reply was lost, and whose outcome later swaps have hidden."""
        with contextlib.suppress(TensorwireError):
            winners = (await self._reader.current(self._key)).head.manifest.winners
            return winners.get(_digest(old.head.stamp))
        return None

    async def _set_receipts(self, old: Version, manifest: Manifest, new: Receipts) -> list[Staged]:
        in_head, manifest.receipt_parts, to_write = await kept_receipts(self._reader, old, new)
        manifest.receipts = dict(in_head)
        if not to_write:
            return []
        staged = await self.stage(old, new_document(orjson.dumps(to_write)))
        expires = max(each[0] for each in to_write.values())
        ref: PartRef = staged.ref.model_copy(update={"expires": expires})
        manifest.receipt_parts.append(ref)
        return [staged]

    async def _swap(self, swap: Swap) -> bool:
        added = {each.ref.id for each in swap.added}
        self._named |= added
        try:
            is_swapped = await self._backend.swap(self._key, swap)
        except TensorwireError as error:
            if error.code != "WRITE_UNCERTAIN":
                self._named -= added
                await self._release(but=())
            raise
        if not is_swapped:
            self._named -= added
        return is_swapped
