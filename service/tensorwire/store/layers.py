"""A stored tensor as a base, with patches of rows on top of it. Nothing here ever changes."""

import functools
import math
import mmap
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from blake3 import blake3

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.shapes import TensorSpec
from tensorwire.core.snapshots import Snapshot
from tensorwire.store.sealed import SLAB_BYTES, Stream, native_dtype, slabs_of

# In a layer, a whole tensor has its own name, and a patch is two tensors with these endings.
_ROWS, _VALUES = "\trows", "\tvalues"
# A patch takes two tensors of a file's header, which has room for only so many.
_MOST_TENSORS_TO_PATCH = 1000


class Segment:
    """A whole tensor, or with `rows`, which are in order, a patch.

    `layer` is the checksum of the layer that holds it. None if it is in a head, or unwritten.
    """

    def __init__(
        self,
        values: Array,
        rows: Array | None = None,
        layer: str | None = None,
        identity: Hashable = None,
    ) -> None:
        self.values, self.rows, self.layer = values, rows, layer
        self.identity = identity or object()

    @functools.cached_property
    def order(self) -> Array:
        """What sorts its values, if they are a table's keys."""
        return np.argsort(self.values)

    @property
    def is_ordered(self) -> bool:
        """Whether `order` is at hand."""
        return "order" in vars(self)

    @functools.cached_property
    def touched_bytes(self) -> int:
        """Of a patch: about what it takes of a process's memory, which comes in whole pages."""
        assert self.rows is not None
        pages = self.rows * self.values[:1].nbytes // mmap.PAGESIZE
        return self.values.nbytes + mmap.PAGESIZE * (1 + int(np.count_nonzero(np.diff(pages))))


def _digest(*arrays: Array) -> Hashable:
    digest = blake3()
    for array in arrays:
        digest.update(raw_bytes(array))
    return digest.digest(), arrays[0].dtype, arrays[0].shape


def segments_in(
    tensors: Mapping[str, Array], checksum: str | None, layer: str | None
) -> dict[str, Segment]:
    """With no `checksum` of their file they are known by their contents, which outlast a head."""
    segments = {}
    for name, values in tensors.items():
        if name.endswith(_VALUES):
            name = name.removesuffix(_VALUES)
            # A copy, so that a snapshot keeps no file.
            rows = tensors[name + _ROWS].copy()
            identity = (checksum, name) if checksum else _digest(values, rows)
            segments[name] = Segment(values, rows, layer, identity)
        elif not name.endswith(_ROWS):
            identity = (checksum, name) if checksum else _digest(values)
            segments[name] = Segment(values, None, layer, identity)
    return segments


class Layered(NamedTuple):
    """Each row below `length` is in the base or in a patch, and the last that has it counts."""

    base: Segment
    patches: tuple[Segment, ...]
    # None if it has no axes.
    length: int | None

    @classmethod
    def of(cls, array: Array) -> "Layered":
        """The array may have any layout and byte order."""
        return cls(Segment(array), (), len(array) if array.ndim else None)

    @classmethod
    def from_segments(cls, segments: Sequence[Segment], length: int | None) -> "Layered":
        """They are oldest first. Raises `ValueError` if none is whole."""
        last_whole = max(at for at, each in enumerate(segments) if each.rows is None)
        return cls(segments[last_whole], tuple(segments[last_whole + 1 :]), length)

    @property
    def segments(self) -> tuple[Segment, ...]:
        return self.base, *self.patches

    @property
    def spec(self) -> TensorSpec:
        shape = () if self.length is None else (self.length, *self.base.values.shape[1:])
        return TensorSpec(native_dtype(self.base.values), shape)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.base.values.shape[1:]) * self.base.values.itemsize

    @property
    def is_its_base(self) -> bool:
        return not self.patches and self.spec.shape == self.base.values.shape

    @property
    def snapshot(self) -> Snapshot:
        patches = {each.identity: each.rows for each in self.patches if each.rows is not None}
        return Snapshot(self.base.identity, self.length or 0, patches)

    def unpatched(self) -> Array | None:
        """Its elements, if they need no patch."""
        if self.patches:
            return None
        return self.base.values if self.is_its_base else self.base.values[: self.length]

    def take(self, rows: Array) -> Array:
        dtype, shape = self.spec
        base = self.base.values
        if len(base) and len(rows):
            # Any row past its end is in a patch.
            taken: Array = np.ascontiguousarray(base[np.minimum(rows, len(base) - 1)], dtype)
        else:
            taken = np.empty((len(rows), *shape[1:]), dtype)
        for patch in self.patches if len(rows) else ():
            assert patch.rows is not None
            places = patch.rows.searchsorted(rows)
            if len(patched := (patch.rows.take(places, mode="clip") == rows).nonzero()[0]):
                taken[patched] = patch.values[places[patched]]
        return taken

    def runs_of(self, rows: Array | range) -> Iterator[Array]:
        """The same rows, a slab's worth at a time."""
        step = max(1, SLAB_BYTES // max(8, self.row_bytes))
        for start in range(0, len(rows), step):
            run = rows[start : start + step]
            yield np.arange(run.start, run.stop) if isinstance(run, range) else run

    def _stream_of(self, rows: Array | range) -> Stream:
        dtype, shape = self.spec
        spec = TensorSpec(dtype, (len(rows), *shape[1:]))
        return Stream(
            spec, lambda: (s for run in self.runs_of(rows) for s in slabs_of(self.take(run)))
        )

    def stream(self) -> Stream:
        whole = self.unpatched()
        return self._stream_of(range(self.length or 0)) if whole is None else Stream.of(whole)

    def patched(self, rows: Array, values: Array, length: int) -> "Layered":
        """`rows` are distinct, and include any that `length` adds."""
        dtype, shape = self.spec
        assert (values.dtype, values.shape) == (dtype, (len(rows), *shape[1:]))
        assert np.count_nonzero(rows >= shape[0]) == max(0, length - shape[0])
        # All that is in no layer becomes one patch, in which no old value of a row is left.
        kept = tuple(each for each in self.patches if each.layer)
        loose = [each for each in self.patches if not each.layer and each.rows is not None]
        all_rows = np.concatenate([rows, *[each.rows for each in loose[::-1]]])
        all_values = np.concatenate([values, *[each.values for each in loose[::-1]]])
        distinct, newest = np.unique(all_rows, return_index=True)
        if not (count := int(np.searchsorted(distinct, length))):
            return Layered(self.base, kept, length)
        top = Segment(all_values[newest[:count]], distinct[:count].astype(np.int64))
        return Layered(self.base, (*kept, top), length)


def streams_outside(tensors: Mapping[str, Layered], kept: Collection[str]) -> dict[str, Stream]:
    """The layer that gives these tensors if it is put on top of the `kept` layers alone."""
    streams = {}
    for name, tensor in tensors.items():
        patched = [p.rows for p in tensor.patches if p.layer not in kept and p.rows is not None]
        if tensor.base.layer not in kept or (patched and len(tensors) > _MOST_TENSORS_TO_PATCH):
            streams[name] = tensor.stream()
        elif patched:
            rows = patched[0] if len(patched) == 1 else np.unique(np.concatenate(patched))
            if len(rows := rows[rows < tensor.spec.shape[0]]):
                streams[name + _ROWS] = Stream.of(rows)
                top = tensor.patches[-1]
                is_top = len(patched) == 1 and patched[0] is top.rows
                values = Stream.of(top.values[: len(rows)]) if is_top else tensor._stream_of(rows)
                streams[name + _VALUES] = values
    return streams
