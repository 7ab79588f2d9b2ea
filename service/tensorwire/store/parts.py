"""The files that a manifest names, as this process has mapped and verified them."""

import functools
from typing import Any

import orjson

from tensorwire.formats.entry_files import FORMAT_KEY
from tensorwire.store.backend import Key
from tensorwire.store.files import Origin
from tensorwire.store.layers import Segment, segments_in
from tensorwire.store.manifest import PartRef
from tensorwire.store.sealed import FORMAT, NewFile, SealedFile, Stream, new_id

_JSON = "json"


class Part:
    """A layer has `segments`. Any other part has a `document`."""

    def __init__(self, owner: Key, ref: PartRef, file: SealedFile, origin: Origin) -> None:
        self.owner, self.ref, self.file, self.origin = owner, ref, file, origin

    @functools.cached_property
    def segments(self) -> dict[str, Segment]:
        return segments_in(self.file.tensors, self.ref.checksum, self.ref.checksum)

    @functools.cached_property
    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = orjson.loads(self.file.tensors[_JSON].data)
        return document


def new_layer(streams: dict[str, Stream]) -> NewFile:
    # The id gives it a checksum of its own, by which it is known, and so are its copies.
    return NewFile(streams, {FORMAT_KEY: FORMAT, "id": new_id()})


def new_document(text: bytes) -> NewFile:
    return new_layer({_JSON: Stream.of_bytes(text)})
