"""Every file of the store is a safetensors file that is sealed with a checksum.

That is BLAKE3 of the whole file, with zeros in place of the checksum's own digits.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from blake3 import blake3

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.dtypes import UINT8, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import safetensors
from tensorwire.formats.entry_files import FORMAT_KEY
from tensorwire.store.failures import damaged

# An entry in one file, as a download is, and an entry as the store now keeps it.
WHOLE_FORMAT, FORMAT = "1", "2"
SLAB_BYTES = 1 << 20
_ALGORITHM = "blake3:"
_BLANK_CHECKSUM = _ALGORITHM + "0" * 64


def new_id() -> str:
    return os.urandom(16).hex()


def native_dtype(array: Array) -> DType:
    return array.dtype if array.dtype.isnative else array.dtype.newbyteorder()


def slabs_of(array: Array) -> Iterator[memoryview]:
    """Its bytes in C order and native byte order, with no copy of the whole."""
    if array.flags.c_contiguous and array.dtype.isnative:
        raw = raw_bytes(array)
        yield from (raw[start : start + SLAB_BYTES] for start in range(0, len(raw), SLAB_BYTES))
        return
    slabs: Any = np.nditer(
        array,
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[native_dtype(array)],
        order="C",
        buffersize=max(1, SLAB_BYTES // array.itemsize),
    )
    yield from (raw_bytes(np.ascontiguousarray(slab)) for slab in slabs)


class Stream(NamedTuple):
    """A tensor that is yet to be written."""

    spec: TensorSpec
    slabs: Callable[[], Iterator[memoryview]]

    @classmethod
    def of(cls, array: Array) -> "Stream":
        return cls(TensorSpec(native_dtype(array), array.shape), lambda: slabs_of(array))

    @classmethod
    def of_bytes(cls, content: bytes) -> "Stream":
        return cls.of(np.frombuffer(content, UINT8))


class NewFile:
    def __init__(self, tensors: Mapping[str, Stream], metadata: Mapping[str, str]) -> None:
        specs = {name: each.spec for name, each in tensors.items()}
        self.header, order = safetensors.lay_out(specs, {"checksum": _BLANK_CHECKSUM, **metadata})
        self._streams = [tensors[name] for name in order]
        self.nbytes = len(self.header) + sum(spec.nbytes for spec in specs.values())

    def slabs(self) -> Iterator[memoryview]:
        """What follows the header. A slab may be overwritten by the next."""
        for stream in self._streams:
            yield from stream.slabs()

    def _seal(self, take: Callable[[memoryview], object]) -> tuple[str, bytes]:
        digest = blake3(self.header)
        for slab in self.slabs():
            digest.update(slab)
            take(slab)
        return self._header_for(digest)

    def _header_for(self, digest: blake3) -> tuple[str, bytes]:
        checksum = _ALGORITHM + digest.hexdigest()
        return checksum, self.header.replace(_BLANK_CHECKSUM.encode(), checksum.encode(), 1)

    def sealed_header(self) -> bytes:
        """It takes a pass over all the tensors."""
        return self._seal(lambda _: None)[1]

    def write_to(self, file: BinaryIO) -> str:
        """Gives its checksum."""
        if self.nbytes <= SLAB_BYTES:
            # Each call to hash or to write lets go of the GIL, which takes long to get back.
            whole = bytearray(self.header)
            for slab in self.slabs():
                whole += slab
            checksum, whole[: len(self.header)] = self._header_for(blake3(whole))
            file.write(whole)
            file.flush()
            return checksum
        file.write(self.header)
        checksum, header = self._seal(file.write)
        file.seek(0)
        file.write(header)
        file.flush()
        return checksum


def unknown_format(metadata: Mapping[str, str], known: Collection[str]) -> str:
    """What to say of a file that a later release wrote; empty for any other."""
    if (given := metadata.get(FORMAT_KEY, WHOLE_FORMAT)) in known:
        return ""
    return (
        f"is in format {quote(given)[1:-1]}, and this release of Tensorwire reads formats "
        f"{WHOLE_FORMAT} and {FORMAT}"
    )


def _read(contents: Array) -> tuple[dict[str, Array], dict[str, str]]:
    """A later format may lay out its tensors in another way, and then has none here."""
    try:
        return safetensors.read(Job(), contents)
    except TensorwireError:
        metadata = safetensors.read_metadata(Job(), contents)
        if unknown_format(metadata, (WHOLE_FORMAT, FORMAT)):
            return {}, metadata
        raise


class SealedFile:
    """A file of the entry `name`. `verify` must pass before it is used."""

    def __init__(self, name: str, contents: Array) -> None:
        self._name, self.contents = name, contents
        if not safetensors.is_safetensors(contents):
            raise damaged(name, "is damaged: it is not a safetensors file")
        try:
            self.tensors, self.metadata = _read(contents)
        except TensorwireError as error:
            raise damaged(name, f"is damaged. {error.detail.rstrip('.')}") from None
        if problem := unknown_format(self.metadata, (WHOLE_FORMAT, FORMAT)):
            detail = f"The entry {quote(name)} {problem}. Upgrade this server."
            raise TensorwireError("STORE_DAMAGED", detail, None, {"entry": name})
        if not self.metadata.keys() >= {FORMAT_KEY, "checksum"}:
            raise damaged(name, "lacks the store's format number or checksum")
        self.checksum = self.metadata["checksum"]

    def verify(self) -> None:
        header_bytes = 8 + int.from_bytes(self.contents.data[:8], "little")
        written = self.checksum.encode(errors="replace")
        digest = blake3(
            self.contents[:header_bytes].tobytes().replace(written, _BLANK_CHECKSUM.encode(), 1)
        )
        digest.update(self.contents.data[header_bytes:])
        if _ALGORITHM + digest.hexdigest() != self.checksum:
            raise damaged(self._name, "is damaged: it does not match its checksum")
