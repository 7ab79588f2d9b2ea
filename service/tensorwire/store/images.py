"""Patched tensors as the dense arrays that programs read, with no copy for each version.

An image is a private mapping of a tensor's base, into which the patches are written. It shares all
other pages with the file. Once no request refers to it, it is brought to another version by writing
just the rows that differ. So a process needs as many images as it has versions in use at once.
"""

import contextlib
import gc
import mmap
import sys
import threading
import time
import weakref
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.snapshots import Snapshot
from tensorwire.request.sources import Scratch
from tensorwire.store.files import map_over, stamp_of
from tensorwire.store.layers import Layered
from tensorwire.store.parts import Part

# A tensor keeps its latest image, and any other that has been used within this long.
_SPARE_S = 5
# If so many of a tensor's are in use, some may be held only by a cycle that a program left.
_SUSPECT_IMAGES = 8
# So much is written in less time than a thread takes to wake. A head's patches come to less.
_NEAR_BYTES = 512 << 10
# However narrow a row is, the first write to its page copies the whole of that from the file.
_NEAR_PAGES = 1024
_WRITABLE = mmap.PROT_READ | mmap.PROT_WRITE
# Without this, Linux would refuse to map a table that is larger than its memory.
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0
_PRIVATE = mmap.MAP_PRIVATE | _MAP_NORESERVE


class _Image:
    # None while it is being written, and so for good if that fails.
    shows: Snapshot | None
    # If it has been an update's scratch since: which rows that may have written.
    is_written: Array | None = None
    used_at = 0.0
    _lent: "weakref.ref[Array] | None" = None

    def __init__(self, tensor: Layered, layer: Part | None) -> None:
        base, (self._dtype, shape) = tensor.base.values, tensor.spec
        self.layer = tensor.base.layer
        self._row_shape = shape[1:]
        # Room to grow takes only addresses.
        self.most_rows = 2 * max(len(base), shape[0])
        offset = base.ctypes.data - layer.file.contents.ctypes.data if layer else 0
        self._start = offset % mmap.PAGESIZE
        self._end = self._start + self.most_rows * tensor.row_bytes
        self._memory = mmap.mmap(-1, self._end, _PRIVATE, _WRITABLE)
        pages = np.frombuffer(self._memory, UINT8)
        self._rows = self._rows_in(pages)
        under_base = pages[: self._start + base.nbytes]
        if not (layer and base.size and _map(layer, offset - self._start, under_base)):
            self._rows[: len(base)] = base
        self.shows = Snapshot(tensor.base.identity, len(base), {})

    def _rows_in(self, pages: Array) -> Array:
        return pages[self._start : self._end].view(self._dtype).reshape(-1, *self._row_shape)

    @property
    def is_idle(self) -> bool:
        """Every view of what was lent refers to that one array."""
        return self._lent is None or self._lent() is None

    def move_to(self, tensor: Layered, snapshot: Snapshot) -> None:
        assert self.shows
        rows, self.shows = snapshot.rows_changed_since(self.shows), None
        assert rows is not None
        if self.is_written is not None:
            rows = np.union1d(rows, np.flatnonzero(self.is_written[: snapshot.length]))
            self.is_written = None
        top = tensor.patches[-1] if tensor.patches else None
        if top and top.rows is not None and np.array_equal(rows, top.rows):
            self._rows[rows] = top.values
        else:
            for run in tensor.runs_of(rows):
                self._rows[run] = tensor.take(run)
        self.shows = snapshot

    def can_show(self, snapshot: Snapshot) -> bool:
        shows = self.shows
        return bool(shows and shows.base == snapshot.base and self.most_rows >= snapshot.length)

    def lend(self) -> Array:
        assert self.shows
        if (pages := self._lent() if self._lent else None) is None:
            pages = np.frombuffer(memoryview(self._memory).toreadonly(), UINT8)
            self._lent = weakref.ref(pages)
        return self._rows_in(pages)[: self.shows.length]

    def lend_as_scratch(self) -> Scratch:
        assert self.shows
        pages = np.frombuffer(self._memory, UINT8)
        self._lent = weakref.ref(pages)
        is_written = self.is_written = np.zeros(self.shows.length, bool)

        def will_write(rows: Array) -> Array:
            new_rows: Array = rows[~is_written[rows]]
            is_written[new_rows] = True
            return new_rows

        return Scratch(self._rows_in(pages)[: self.shows.length], will_write)

    def is_showing(self, snapshot: Snapshot) -> bool:
        shows = self.shows
        return shows is not None and shows.identity == snapshot.identity and self.is_written is None


def _map(layer: Part, offset: int, pages: Array) -> bool:
    """False if its file has been removed since it was read."""
    with contextlib.suppress(FileNotFoundError), Path(layer.origin.path).open("rb") as file:
        if stamp_of(file.fileno()) == layer.origin.stamp:
            map_over(pages, file, offset, _WRITABLE, _PRIVATE)
            return True
    return False


class Images:
    """Those of one entry. Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By tensor, the latest in use first.
        self._images: dict[str, list[_Image]] = {}

    def dense(self, name: str, tensor: Layered, layer: Part | None) -> Array:
        """`layer` holds its base. The array never changes while anything refers to it."""
        if (whole := tensor.unpatched()) is not None:
            if whole.flags.c_contiguous and whole.flags.aligned and whole.dtype.isnative:
                return whole
            return np.array(whole, tensor.spec.dtype, order="C")
        if not tensor.spec.size:
            return np.empty(tensor.spec.shape, tensor.spec.dtype)
        with self._lock:
            return self._image_of(name, tensor, layer, may_share=True).lend()

    def are_near(self, tensors: Mapping[str, Layered]) -> bool:
        """Whether `dense` would now wait for nothing, make no image, and write only a few rows."""
        nbytes = pages = 0
        for name, tensor in tensors.items():
            if not tensor.patches:
                continue
            snapshot = tensor.snapshot
            images = [each for each in self._images.get(name, ()) if each.can_show(snapshot)]
            if any(each.is_showing(snapshot) for each in images):
                continue
            image = next((each for each in images if each.is_idle), None)
            if not (image and (shows := image.shows) and image.is_written is None):
                return False
            rows = sum(map(len, snapshot.unshared_rows(shows)))
            nbytes += rows * tensor.row_bytes
            pages += min(rows, snapshot.length * tensor.row_bytes // mmap.PAGESIZE)
        return nbytes <= _NEAR_BYTES and pages <= _NEAR_PAGES and not self._lock.locked()

    def scratch(self, name: str, tensor: Layered, layer: Part) -> Scratch:
        with self._lock:
            return self._image_of(name, tensor, layer, may_share=False).lend_as_scratch()

    def _image_of(self, name: str, tensor: Layered, layer: Part | None, may_share: bool) -> _Image:
        snapshot = tensor.snapshot
        images = [each for each in self._images.get(name, ()) if each.can_show(snapshot)]
        image = next((each for each in images if may_share and each.is_showing(snapshot)), None)
        if image is None:
            image = self._idle_among(images) or _Image(tensor, layer)
            image.move_to(tensor, snapshot)
        image.used_at = time.monotonic()
        others = [each for each in images if each is not image]
        self._images[name] = [image, *others] if layer else []
        return image

    def _idle_among(self, images: list[_Image]) -> _Image | None:
        if len(images) >= _SUSPECT_IMAGES and not any(each.is_idle for each in images):
            gc.collect()
        return next((each for each in images if each.is_idle), None)

    def drop_spares(self) -> None:
        """It takes no lock, so that it never waits. A race only keeps or loses an image."""
        since = time.monotonic() - _SPARE_S
        for name, images in list(self._images.items()):
            if images[1:] and images[-1].used_at < since:
                self._images[name] = [images[0], *[e for e in images[1:] if e.used_at >= since]]

    def keep_only(self, layers: Collection[str]) -> None:
        """Those whose bases are in these layers. Nor does this take the lock."""
        for name, images in list(self._images.items()):
            self._images[name] = [each for each in images if each.layer in layers]
