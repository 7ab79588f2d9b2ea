"""An entry's head: the one file that each write replaces, with the manifest of all its others."""

import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tensorwire.core.arrays import Array
from tensorwire.errors import TensorwireError
from tensorwire.formats.entry_files import FORMAT_KEY, properties_in
from tensorwire.store.failures import damaged
from tensorwire.store.files import Origin
from tensorwire.store.sealed import FORMAT, WHOLE_FORMAT, NewFile, SealedFile, Stream, new_id

Properties: TypeAlias = Mapping[str, Any]
# By its id: when it expires, in Unix time, and what it says.
Receipts: TypeAlias = Mapping[str, tuple[float, Any]]

# What stands for a deleted entry in a bucket. It is shorter than any safetensors file.
MARKER_BYTES = 7
# A tab is in no tensor's name.
_MANIFEST = "\tmanifest"
# The head of a deleted entry is as long as a marker, modulo this, to which a header is padded. So
# a listing, which shows only sizes, rules out nearly all others unread.
_SIZE_MODULUS = 64
_SIZE = re.compile(rb'"tensorwire_format":"2","size_bytes":"(\d+)"')


class PartRef(BaseModel):
    """Names a part: a file of an entry that never changes."""

    model_config = ConfigDict(frozen=True)

    id: str = Field(pattern="^[0-9a-f]{32}$")
    nbytes: int
    checksum: str
    # For receipts, when the last of them expires.
    expires: float = 0
    # The entry and the part that it is a copy of, which a replica may have cached.
    copy_of: tuple[str, str] | None = None
    # For a layer that a compaction made: the layers that gave what it and those under it give.
    replaces: tuple[str, ...] = ()

    def copied(self, source_name: str) -> "PartRef":
        copy_of = source_name, self.id
        return PartRef(id=new_id(), nbytes=self.nbytes, checksum=self.checksum, copy_of=copy_of)


class Manifest(BaseModel):
    # None if the entry is deleted, and only its receipts are left.
    version: str | None = None
    # The first length of each tensor, in their order. None for one with no axes.
    lengths: dict[str, int | None] = {}
    # Oldest first. The head's own tensors lie on top of them.
    layers: list[PartRef] = []
    properties: dict[str, Any] = {}
    properties_part: PartRef | None = None
    receipts: dict[str, tuple[float, Any]] = {}
    receipt_parts: list[PartRef] = []
    # While this lasts, no part is removed for being unused. See `commits`.
    epoch: str = ""
    # While this lasts, layers are only added on top, or dropped when nothing in them is in use.
    lineage: str = ""
    # Since when the layers may have held what is no longer in the entry, in Unix time.
    untidy_since: float | None = None
    # In a bucket, who won each of the last few swaps: by a digest of the stamp that it replaced.
    winners: dict[str, str] = {}

    @property
    def entry_parts(self) -> list[PartRef]:
        return [*self.layers, *filter(None, [self.properties_part])]

    @property
    def parts(self) -> list[PartRef]:
        return [*self.entry_parts, *self.receipt_parts]


class Head(NamedTuple):
    """As it was read. One that is missing, or damaged, has a manifest that names nothing."""

    # The back end's own mark of this very file, or None if there is no file.
    stamp: Hashable
    nbytes: int
    manifest: Manifest
    file: SealedFile | None = None
    damage: TensorwireError | None = None
    # None unless it is mapped from a local file.
    origin: Origin | None = None

    @property
    def has_entry(self) -> bool:
        return self.manifest.version is not None or self.damage is not None

    @property
    def tensors(self) -> dict[str, Array]:
        held = self.file.tensors if self.file else {}
        return {name: array for name, array in held.items() if name != _MANIFEST}

    @property
    def is_whole(self) -> bool:
        """Whether it is in format 1, and so holds all of its entry, however large."""
        return self.file is not None and self.file.metadata[FORMAT_KEY] == WHOLE_FORMAT

    @property
    def stored_bytes(self) -> int:
        return self.nbytes + sum(part.nbytes for part in self.manifest.parts)


def blank_head(stamp: Hashable, nbytes: int, damage: TensorwireError | None = None) -> Head:
    return Head(stamp, nbytes, Manifest(epoch=str(stamp)), None, damage)


def head_in(name: str, stamp: Hashable, file: SealedFile, origin: Origin | None) -> Head:
    try:
        if file.metadata[FORMAT_KEY] == FORMAT:
            manifest = Manifest.model_validate_json(file.tensors[_MANIFEST].tobytes())
        else:
            manifest = Manifest(
                version=file.metadata["version"],
                lengths={n: len(a) if a.ndim else None for n, a in file.tensors.items()},
                properties=properties_in(file.metadata),
                epoch=str(stamp),
                lineage=file.metadata["version"],
            )
    except (KeyError, ValidationError, TensorwireError):
        raise damaged(name, "is damaged: it has no valid version or manifest") from None
    return Head(stamp, file.contents.size, manifest, file, None, origin)


def new_head(manifest: Manifest, tensors: Mapping[str, Stream], download_bytes: int) -> NewFile:
    text = manifest.model_dump_json(exclude_defaults=True).encode()
    if manifest.version is None:
        text += b" " * ((MARKER_BYTES - len(text)) % _SIZE_MODULUS)
    # The id makes it unlike any other head, so that a stamp never comes back.
    metadata = {FORMAT_KEY: FORMAT, "size_bytes": str(download_bytes), "id": new_id()}
    return NewFile({**tensors, _MANIFEST: Stream.of_bytes(text)}, metadata)


def may_be_deleted(head_bytes: int) -> bool:
    return head_bytes % _SIZE_MODULUS == MARKER_BYTES


def download_bytes_in(start: bytes, head_bytes: int) -> int | None:
    """From the start of a head. None if its entry is deleted."""
    if head_bytes == MARKER_BYTES:
        return None
    return (int(found[1]) or None) if (found := _SIZE.search(start)) else head_bytes
