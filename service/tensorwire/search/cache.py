"""The sketches that this process keeps: one for each stored matrix that is being searched.

No request waits for a build. It scans the whole matrix instead, so any sketch may be dropped.
"""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

from tensorwire.core.arrays import Array, quietly
from tensorwire.core.job import Job
from tensorwire.core.snapshots import Placed, on_forgotten, snapshot_of
from tensorwire.search.sharing import WATCH_S
from tensorwire.search.sketch import CHUNK_TILES, Sketch, sketch_bytes, tile_count
from tensorwire.search.versions import Version

# A request brings a sketch up to date itself if at most one tile in this many has changed, which
# takes about as long as the whole scan that it is spared.
_TILES_TO_A_STALE_ONE = 32
# Only a sketch that has been idle for this long gives up its room, so that two never take turns.
IDLE_S = 60.0
_LOG = logging.getLogger(__name__)

# It takes a function to call often, which may raise to stop it.
_Build: TypeAlias = Callable[[Callable[[], None]], Sketch]


class _DroppedError(Exception):
    pass


class _Sketched(NamedTuple):
    version: Version
    sketch: Sketch


class _Kept:
    def __init__(self, nbytes: int) -> None:
        self.nbytes, self.used_at = nbytes, time.monotonic()
        # None while it is being built.
        self.latest: _Sketched | None = None
        # Held by the request that revises it, so that all with one version get one sketch.
        self.revising = threading.Lock()

    def wait_for_revision(self, job: Job) -> None:
        with job.without_turn():
            while not self.revising.acquire(timeout=WATCH_S):
                job.check()
            self.revising.release()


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
        while kept := self._kept.get(placed.place):
            kept.used_at, latest = time.monotonic(), kept.latest
            if latest is None or latest.version.snapshot is placed.snapshot:
                return latest.sketch if latest else None
            if not kept.revising.acquire(blocking=False):
                kept.wait_for_revision(job)
                continue
            try:
                return self._revise(job, kept, placed, matrix)
            finally:
                kept.revising.release()
        self._start_build(placed, matrix, functools.partial(Sketch.of, matrix))
        return None

    def forget(self, place: Hashable) -> None:
        with self._lock:
            self._kept.pop(place, None)

    def wait_until_idle(self) -> None:
        if builder := self._builder:
            builder.join()

    def _revise(self, job: Job, kept: _Kept, placed: Placed, matrix: Array) -> Sketch | None:
        assert kept.latest
        version, old = kept.latest
        if (rows := version.changed_rows(placed.snapshot, matrix)) is None:
            self._start_build(placed, matrix, functools.partial(Sketch.of, matrix))
            return None
        tiles = old.stale_tiles(len(matrix), rows)
        if len(tiles) > max(CHUNK_TILES, tile_count(len(matrix)) // _TILES_TO_A_STALE_ONE):
            self._start_build(placed, matrix, functools.partial(old.moved, matrix, tiles))
            return None
        if (sketch := old.revised(matrix, tiles, job.check)) is None:
            with self._lock:
                if not self._make_room(placed.place, nbytes := sketch_bytes(*matrix.shape)):
                    return None
                kept.nbytes = max(kept.nbytes, nbytes)
            sketch = old.moved(matrix, tiles, job.check)
        kept.latest, kept.nbytes = (
            _Sketched(Version(placed.snapshot, matrix), sketch),
            sketch.nbytes,
        )
        return sketch

    def _make_room(self, place: Hashable, nbytes: int) -> bool:
        """For a sketch that is to replace what a place has. If there is none, that is dropped."""
        others = [(other, kept) for other, kept in list(self._kept.items()) if other != place]
        lacking = nbytes + sum(kept.nbytes for _, kept in others) - self.most_bytes
        idle = [
            (other, kept) for other, kept in others if time.monotonic() - kept.used_at >= IDLE_S
        ]
        if sum(kept.nbytes for _, kept in idle) < lacking:
            self.forget(place)
            return False
        for other, kept in sorted(idle, key=lambda item: item[1].used_at):
            if lacking > 0:
                self.forget(other)
                lacking -= kept.nbytes
        return True

    def _start_build(self, placed: Placed, matrix: Array, build: _Build) -> None:
        """One at a time, and with no queue, which would keep old versions' files in use."""
        nbytes = sketch_bytes(*matrix.shape)
        with self._lock:
            is_busy = self._builder and self._builder.is_alive()
            if not is_busy and self._make_room(placed.place, nbytes):
                kept = self._kept[placed.place] = _Kept(nbytes)
                self._builder = threading.Thread(
                    target=quietly,
                    args=(self._build, placed, matrix, kept, build),
                    name="tensorwire-sketcher",
                    daemon=True,
                )
                self._builder.start()

    def _build(self, placed: Placed, matrix: Array, kept: _Kept, build: _Build) -> None:
        def check() -> None:
            if self._kept.get(placed.place) is not kept:
                raise _DroppedError

        try:
            with contextlib.suppress(_DroppedError):
                kept.latest = _Sketched(Version(placed.snapshot, matrix), build(check))
        except Exception:
            _LOG.exception("A matrix could not be sketched, so its searches scan all of it.")
            self.forget(placed.place)


# A server sets its size.
SKETCHES = SketchCache(0)
on_forgotten(SKETCHES.forget)
