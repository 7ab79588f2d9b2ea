"""The sketches that this process keeps: one for each stored matrix that is being searched.

No request waits for a build. It scans the whole matrix instead, so any sketch may be dropped.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass

from tensorwire.core.arrays import Array, quietly
from tensorwire.core.job import Job
from tensorwire.core.snapshots import Snapshot, on_forgotten, snapshot_of
from tensorwire.search.sketch import CHUNK_TILES, Sketch, sketch_bytes, tile_count

# A request brings a sketch up to date itself if at most one tile in this many has changed, which
# takes about as long as the whole scan that it is spared.
_TILES_TO_A_STALE_ONE = 128
# Only a sketch that has been idle for this long gives up its room, so that two never take turns.
IDLE_S = 60.0
_LOG = logging.getLogger(__name__)


class _DroppedError(Exception):
    pass


@dataclass(eq=False, slots=True)
class _Kept:
    snapshot: Snapshot
    # None while it is being built.
    sketch: Sketch | None
    nbytes: int
    used_at: float


class SketchCache:
    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        # A collection may drop an entry, and so call `forget`, on a thread that holds this.
        self._lock = threading.RLock()
        self._kept: dict[Hashable, _Kept] = {}
        self._builder: threading.Thread | None = None
        # How many searches there have been, by the way in which they were answered.
        self.searches = {"sketch": 0, "whole": 0}

    @property
    def nbytes(self) -> int:
        return sum(kept.nbytes for kept in list(self._kept.values()))

    def get(self, job: Job, matrix: Array) -> Sketch | None:
        """The sketch of this very version. If that is not to be had now, a build may start."""
        if (placed := snapshot_of(matrix)) is None:
            return None
        place, snapshot = placed
        kept, earlier = self._kept.get(place), None
        if kept:
            kept.used_at = time.monotonic()
            if kept.sketch is None or kept.snapshot is snapshot:
                return kept.sketch
            if (rows := snapshot.rows_changed_since(kept.snapshot)) is not None:
                tiles = kept.sketch.stale_tiles(len(matrix), rows)
                most = max(CHUNK_TILES, tile_count(len(matrix)) // _TILES_TO_A_STALE_ONE)
                if len(tiles) <= most and (sketch := kept.sketch.revised(matrix, tiles, job.check)):
                    return self._replace(place, kept, snapshot, sketch)
                earlier = kept.sketch, tiles
        self._start_build(place, snapshot, matrix, earlier)
        return None

    def _replace(self, place: Hashable, old: _Kept, snapshot: Snapshot, sketch: Sketch) -> Sketch:
        """Another request may have done the same, and only those with one sketch share a pass."""
        with self._lock:
            if (latest := self._kept.get(place)) is old:
                self._kept[place] = _Kept(snapshot, sketch, sketch.nbytes, old.used_at)
        return (latest.sketch or sketch) if latest and latest.snapshot is snapshot else sketch

    def forget(self, place: Hashable) -> None:
        with self._lock:
            self._kept.pop(place, None)

    def wait_until_idle(self) -> None:
        if builder := self._builder:
            builder.join()

    def _make_room(self, place: Hashable, snapshot: Snapshot, matrix: Array) -> _Kept | None:
        """In place of what the matrix had. None if there is none."""
        self.forget(place)
        now, nbytes = time.monotonic(), sketch_bytes(*matrix.shape)
        if (lacking := self.nbytes + nbytes - self.most_bytes) > 0:
            by_age = sorted(self._kept.items(), key=lambda item: item[1].used_at)
            idle = [(other, kept) for other, kept in by_age if now - kept.used_at >= IDLE_S]
            if sum(kept.nbytes for _, kept in idle) < lacking:
                return None
            for other, kept in idle:
                if lacking > 0:
                    self.forget(other)
                    lacking -= kept.nbytes
        kept = self._kept[place] = _Kept(snapshot, None, nbytes, now)
        return kept

    def _start_build(
        self,
        place: Hashable,
        snapshot: Snapshot,
        matrix: Array,
        earlier: tuple[Sketch, Array] | None = None,
    ) -> None:
        """One at a time, and with no queue, which would keep old versions' files in use."""
        with self._lock:
            if self._builder and self._builder.is_alive():
                return
            if kept := self._make_room(place, snapshot, matrix):
                self._builder = threading.Thread(
                    target=quietly,
                    args=(self._build, place, kept, matrix, earlier),
                    name="tensorwire-sketcher",
                    daemon=True,
                )
                self._builder.start()

    def _build(
        self, place: Hashable, kept: _Kept, matrix: Array, earlier: tuple[Sketch, Array] | None
    ) -> None:
        def check() -> None:
            if self._kept.get(place) is not kept:
                raise _DroppedError

        try:
            with contextlib.suppress(_DroppedError):
                if earlier:
                    kept.sketch = earlier[0].moved(matrix, earlier[1], check)
                else:
                    kept.sketch = Sketch.of(matrix, check)
        except Exception:
            _LOG.exception("A matrix could not be sketched, so its searches scan all of it.")
            self.forget(place)


# A server sets its size.
SKETCHES = SketchCache(0)
on_forgotten(SKETCHES.forget)
