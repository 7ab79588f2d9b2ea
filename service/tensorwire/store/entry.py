"""One version of an entry: its tensors, and its properties, such as its program."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, DType
from tensorwire.core.job import Job
from tensorwire.core.snapshots import Placed, mark_as_stored
from tensorwire.errors import TensorwireError, pointer_to
from tensorwire.formats import safetensors
from tensorwire.formats.entry_files import FORMAT_KEY, metadata_for
from tensorwire.frontend.free_names import inputs_of
from tensorwire.frontend.program import as_python_reads
from tensorwire.request.fields import invalid_request
from tensorwire.request.limits import MAX_TENSORS
from tensorwire.request.sources import Source
from tensorwire.store import history
from tensorwire.store.images import Images
from tensorwire.store.layers import Layered
from tensorwire.store.manifest import Properties
from tensorwire.store.parts import Part
from tensorwire.store.sealed import WHOLE_FORMAT, NewFile, new_id


class StoredTensor(Source):
    """A view of a mapped file. It was checked when it was written, so no request scans it."""

    has_data = is_stored = True

    def __init__(self, array: Array, entry: str, name: str, placed: Placed) -> None:
        super().__init__(array.dtype, array.shape, pointer_to("tensors", name))
        self.entry, self.name = entry, name
        self.place, self.snapshot = placed
        self._array = array
        mark_as_stored(array, placed)

    @property
    def in_place(self) -> bool:
        return True

    def load(self, job: Job, dtype: DType) -> Array:
        return self._array


class Entry:
    """`layers` hold the segments of its tensors that have been written, oldest first."""

    def __init__(
        self,
        name: str,
        version: str,
        layered: Mapping[str, Layered],
        properties: Properties,
        layers: Sequence[Part],
        lineage: str,
    ) -> None:
        self.name, self.version, self.lineage = name, version, lineage
        self.layered, self.properties = layered, properties
        used = {segment.layer for tensor in layered.values() for segment in tensor.segments}
        self.layers = {part.ref.checksum: part for part in layers if part.ref.checksum in used}
        self.program: str | None = properties.get("program")
        self.key: str | None = properties.get("key")

    @staticmethod
    def of(name: str, tensors: Mapping[str, Layered], properties: Properties) -> "Entry":
        """A version that owes nothing to an earlier one."""
        return Entry(name, new_id(), tensors, properties, (), new_id())._checked()

    def revised(
        self, tensors: Mapping[str, Layered] | None = None, properties: Properties | None = None
    ) -> "Entry":
        """The next version, with these tensors beside the others, and just these properties."""
        layered, layers = {**self.layered, **(tensors or {})}, [*self.layers.values()]
        properties = self.properties if properties is None else properties
        return Entry(self.name, new_id(), layered, properties, layers, self.lineage)._checked()

    def copied_as(self, name: str) -> "Entry":
        layers = [*self.layers.values()]
        return Entry(name, new_id(), self.layered, self.properties, layers, new_id())._checked()

    def _checked(self) -> "Entry":
        names = self.layered
        if len(names) > MAX_TENSORS or len(self.download.header) > safetensors.LONGEST_HEADER:
            detail = (
                f"An entry may have {MAX_TENSORS:,} tensors, and {safetensors.LONGEST_HEADER:,} "
                "bytes for their names and shapes; split it."
            )
            raise TensorwireError("LIMIT_EXCEEDED", detail)
        if len(set(map(as_python_reads, names))) < len(names):
            raise invalid_request("Two tensors have names that Python reads alike; rename one.")
        return self

    @functools.cached_property
    def download(self) -> NewFile:
        metadata = {FORMAT_KEY: WHOLE_FORMAT, "version": self.version}
        streams = {name: tensor.stream() for name, tensor in self.layered.items()}
        return NewFile(streams, metadata | metadata_for(self.properties))

    @property
    def nbytes(self) -> int:
        return self.download.nbytes

    @property
    def columns(self) -> list[str] | None:
        """None unless it is a table."""
        if self.key is None:
            return None
        named = self.properties.get("columns") or [*self.layered]
        return [*named] if self.key in named else [self.key, *named]

    def inputs(self) -> list[str]:
        """Only an example can show one that has a name of NumPy's or Python's own."""
        found = inputs_of(self.program, self.layered) if self.program else []
        shown = self.properties.get("signature", {}).get("inputs", ())
        return [*dict.fromkeys((*found, *shown))]

    def description(self) -> dict[str, Any]:
        specs = {name: tensor.spec for name, tensor in self.layered.items()}
        return {
            "name": self.name,
            "version": self.version,
            "size_bytes": self.nbytes,
            "tensors": {
                name: {"dtype": DTYPE_NAMES[dtype], "shape": shape}
                for name, (dtype, shape) in specs.items()
            },
            "program": self.program,
            "program_number": history.current_number(self.properties),
            "has_example": "example" in self.properties,
            "inputs": self.inputs(),
            "key": self.key,
            "columns": self.columns,
        }


class MappedEntry(Entry):
    """A version with its tensors as dense arrays. `place` is the same for all of an entry's."""

    def __init__(self, entry: Entry, images: Images, place: Hashable) -> None:
        vars(self).update(vars(entry))
        self.tensors = {
            name: images.dense(name, tensor, entry.layers.get(tensor.base.layer or ""))
            for name, tensor in entry.layered.items()
        }
        self.names_in_scope = frozenset(map(as_python_reads, self.tensors))
        self.sources = {
            name: StoredTensor(
                array, self.name, name, Placed((place, name), entry.layered[name].snapshot)
            )
            for name, array in self.tensors.items()
        }
        for name, tensor in entry.layered.items():
            if layer := entry.layers.get(tensor.base.layer or ""):
                opener = functools.partial(images.scratch, name, tensor, layer)
                self.sources[name].open_scratch = opener
