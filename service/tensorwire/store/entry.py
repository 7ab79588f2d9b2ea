"""One version of an entry, and format 1, which holds it in a safetensors file.

The checksum is BLAKE3 of the whole file, with zeros in place of the checksum's own digits.
"""

import os
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from blake3 import blake3

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.dtypes import DTYPE_NAMES, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError, pointer_to, quote
from tensorwire.formats import safetensors
from tensorwire.formats.entry_files import FORMAT_KEY
from tensorwire.frontend.free_names import free_names
from tensorwire.frontend.program import as_python_reads
from tensorwire.request.fields import invalid_request
from tensorwire.request.limits import MAX_TENSORS
from tensorwire.request.sources import Source
from tensorwire.store.failures import damaged

FORMAT = "1"
_ALGORITHM = "blake3:"
_BLANK_CHECKSUM = _ALGORITHM + "0" * 64
_SLAB_BYTES = 1 << 20


class StoredTensor(Source):
    """A view of a mapped file. It was checked when it was written, so no request scans it."""

    has_data = is_stored = True

    def __init__(self, array: Array, entry: str, name: str) -> None:
        super().__init__(array.dtype, array.shape, pointer_to("tensors", name))
        self.entry, self.name = entry, name
        self._array = array

    @property
    def in_place(self) -> bool:
        return True

    def load(self, job: Job, dtype: DType) -> Array:
        return self._array


class Entry:
    name: str
    version: str
    tensors: Mapping[str, Array]
    program: str | None
    # Of its file.
    nbytes: int

    def inputs(self) -> list[str]:
        own = set(map(as_python_reads, self.tensors))
        return (
            [name for name in free_names(self.program) if name not in own] if self.program else []
        )

    def description(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "version": self.version,
            "size_bytes": self.nbytes,
            "tensors": {
                name: {"dtype": DTYPE_NAMES[_native(array)], "shape": array.shape}
                for name, array in self.tensors.items()
            },
            "program": self.program,
            "inputs": self.inputs(),
        }


def _native(array: Array) -> DType:
    return array.dtype if array.dtype.isnative else array.dtype.newbyteorder()


class NewEntry(Entry):
    """A version that is yet to be written. Its arrays may have any layout and byte order."""

    def __init__(self, name: str, tensors: Mapping[str, Array], program: str | None) -> None:
        self.name, self.tensors, self.program = name, tensors, program
        self.version = os.urandom(16).hex()
        metadata = {"checksum": _BLANK_CHECKSUM, FORMAT_KEY: FORMAT, "version": self.version}
        if program is not None:
            metadata["program"] = program
        specs = {key: TensorSpec(_native(array), array.shape) for key, array in tensors.items()}
        self._head, self._order = safetensors.lay_out(specs, metadata)
        self.nbytes = len(self._head) + sum(array.nbytes for array in tensors.values())
        if len(tensors) > MAX_TENSORS or len(self._head) > safetensors.LONGEST_HEADER:
            detail = (
                f"An entry may have {MAX_TENSORS:,} tensors, and {safetensors.LONGEST_HEADER:,} "
                "bytes for their names and shapes; split it."
            )
            raise TensorwireError("LIMIT_EXCEEDED", detail)
        if len(set(map(as_python_reads, tensors))) < len(tensors):
            raise invalid_request("Two tensors have names that Python reads alike; rename one.")

    def write_to(self, file: BinaryIO) -> None:
        digest = blake3(self._head)
        file.write(self._head)
        for name in self._order:
            for slab in _slabs(self.tensors[name]):
                digest.update(slab)
                file.write(slab)
        file.seek(self._head.index(_BLANK_CHECKSUM.encode()) + len(_ALGORITHM))
        file.write(digest.hexdigest().encode())
        file.flush()


def _slabs(array: Array) -> Iterator[memoryview]:
    """Its bytes in C order and native byte order, with no copy of the whole."""
    if array.flags.c_contiguous and array.dtype.isnative:
        raw = raw_bytes(array)
        yield from (raw[start : start + _SLAB_BYTES] for start in range(0, len(raw), _SLAB_BYTES))
        return
    slabs: Any = np.nditer(
        array,
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[_native(array)],
        order="C",
        buffersize=_SLAB_BYTES // array.itemsize,
    )
    yield from (raw_bytes(np.ascontiguousarray(slab)) for slab in slabs)


def unknown_format(metadata: Mapping[str, str]) -> str:
    """What to say of a file that a later release wrote; empty for any other."""
    if (given := metadata.get(FORMAT_KEY, FORMAT)) == FORMAT:
        return ""
    return (
        f"is in format {quote(given)[1:-1]}, and this release of Tensorwire reads format {FORMAT}"
    )


class MappedEntry(Entry):
    """A version as it lies in a file. `verify` must pass before it is used."""

    def __init__(self, name: str, file: Array) -> None:
        self.name, self.file, self.nbytes = name, file, file.size
        if not safetensors.is_safetensors(file):
            raise damaged(name, "is damaged: it is not a safetensors file")
        try:
            metadata = safetensors.read_metadata(Job(), file)
            tensors = {} if unknown_format(metadata) else safetensors.read(Job(), file)[0]
        except TensorwireError as error:
            raise damaged(name, f"is damaged. {error.detail.rstrip('.')}") from None
        if problem := unknown_format(metadata):
            detail = f"The entry {quote(name)} {problem}. Upgrade this server."
            raise TensorwireError("STORE_DAMAGED", detail, None, {"entry": name})
        if not metadata.keys() >= {FORMAT_KEY, "checksum", "version"}:
            raise damaged(name, "lacks the store's format number, version or checksum")
        self.tensors, self.program = tensors, metadata.get("program")
        self.version, self.checksum = metadata["version"], metadata["checksum"]
        self.names_in_scope = frozenset(map(as_python_reads, tensors))
        self.sources = {key: StoredTensor(array, name, key) for key, array in tensors.items()}

    def verify(self) -> None:
        head_bytes = 8 + int.from_bytes(self.file.data[:8], "little")
        written = self.checksum.encode(errors="replace")
        digest = blake3(
            self.file[:head_bytes].tobytes().replace(written, _BLANK_CHECKSUM.encode(), 1)
        )
        digest.update(self.file.data[head_bytes:])
        if _ALGORITHM + digest.hexdigest() != self.checksum:
            raise damaged(self.name, "is damaged: it does not match its checksum")
