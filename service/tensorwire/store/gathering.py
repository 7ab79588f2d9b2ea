"""Says when a batch stays open for more writes, as a database's commit delay does.

Each version takes some milliseconds from an entry's readers, however few rows it changes. So while
an entry is busy with reads and its writes follow one another closely, a few share a commit.
"""

import math
import time
from dataclasses import dataclass

from tensorwire.core.lru import LruCache
from tensorwire.store.backend import Key
from tensorwire.store.transaction import Batch

_ENOUGH_WRITES = 3
_LONGEST_WAIT_S = 0.045
# Of one version, for its entry to count as busy.
_MANY_READS = 3
# In a pause no batch waits. Each is twice as long as the one before, up to this.
_LONGEST_PAUSE_S = 10
_MOST_ENTRIES = 128


@dataclass(slots=True)
class _Pace:
    # When the last commit ended, if the entry was busy.
    committed_at: float = -math.inf
    paused_until: float = -math.inf
    pause_s: float = _LONGEST_WAIT_S


class Gathering:
    def __init__(self) -> None:
        self._paces: LruCache[_Pace] = LruCache(_MOST_ENTRIES)

    def patience_s(self, key: Key, batch: Batch) -> float:
        """How much longer it should stay open."""
        if batch.writes >= _ENOUGH_WRITES or (pace := self._paces.get(key)) is None:
            return 0
        is_close = pace.paused_until < batch.began < pace.committed_at + _LONGEST_WAIT_S / 2
        return max(0, batch.began + _LONGEST_WAIT_S - time.monotonic()) if is_close else 0

    def pause(self, key: Key) -> None:
        """For a wait in vain, as with a lone writer, or a batch that another process outran."""
        if (pace := self._paces.get(key)) and pace.paused_until < (now := time.monotonic()):
            pace.pause_s = min(2 * pace.pause_s, _LONGEST_PAUSE_S)
            pace.paused_until = now + pace.pause_s

    def note_commit(self, key: Key, batch: Batch) -> None:
        pace = self._paces.get(key) or _Pace()
        if batch.writes >= _ENOUGH_WRITES:
            pace = _Pace()
        pace.committed_at = time.monotonic() if batch.last.base.reads >= _MANY_READS else -math.inf
        self._paces.put(key, pace, 1)
