"""Tells in which rows one version of a stored matrix differs from another."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8
from tensorwire.core.snapshots import Snapshot

_MOST_COPIED_BYTES = 256 << 10


class Version:
    """The store writes its newest patch again with each change, so by the snapshots alone all of
    that patch's rows would differ. A copy of those rows tells which really do."""

    def __init__(self, snapshot: Snapshot, matrix: Array) -> None:
        self.snapshot = snapshot
        newest = next(reversed([*snapshot.patches.values()]), np.empty(0, INT64))
        self._rows = newest[newest < len(matrix)][: _MOST_COPIED_BYTES // matrix[0].nbytes]
        self._copies = matrix[self._rows].view(UINT8)

    def changed_rows(self, snapshot: Snapshot, matrix: Array) -> Array | None:
        """Of another version: in order, all that differ or are new. None if any may differ."""
        if (rows := snapshot.rows_changed_since(self.snapshot)) is None:
            return None
        remain = self._rows < len(matrix)
        are_equal = (matrix[self._rows[remain]].view(UINT8) == self._copies[remain]).all(axis=1)
        if not len(same := self._rows[remain][are_equal]):
            return rows
        return np.asarray(rows[same.take(same.searchsorted(rows), mode="clip") != rows])
