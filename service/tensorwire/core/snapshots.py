"""What a stored tensor holds in one version, for caches that follow it from version to version."""

import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array


class Snapshot(NamedTuple):
    """It holds no file and no element, so it may be kept for any time."""

    base: Hashable
    length: int
    # The rows that each patch sets, by the patch's identity.
    patches: Mapping[Hashable, Array]

    @property
    def identity(self) -> Hashable:
        """Equal only for equal contents."""
        return self.base, self.length, *self.patches

    def rows_changed_since(self, other: "Snapshot") -> Array | None:
        """In order, all that differ or are new, and perhaps a few more. None if any may differ."""
        if self.base != other.base:
            return None
        rows = np.concatenate(self.unshared_rows(other))
        rows.sort()
        # `np.unique` takes several times as long over a few.
        is_kept = rows < self.length
        is_kept[1:] &= rows[1:] != rows[:-1]
        return np.asarray(rows[is_kept])

    def unshared_rows(self, other: "Snapshot") -> list[Array]:
        """Those that are new, and those of each patch that only one of the two has."""
        patches = {**other.patches, **self.patches}
        unshared = [patches[each] for each in self.patches.keys() ^ other.patches.keys()]
        return [np.arange(other.length, self.length), *unshared]


class Placed(NamedTuple):
    # The same for all versions of one tensor of one entry.
    place: Hashable
    snapshot: Snapshot


_stored: dict[int, tuple["weakref.ref[Array]", Placed]] = {}
_listeners: list[Callable[[Hashable], None]] = []


def mark_as_stored(array: Array, placed: Placed) -> None:
    number, stored = id(array), _stored
    stored[number] = weakref.ref(array, lambda _: stored.pop(number, None)), placed


def snapshot_of(array: Array) -> Placed | None:
    """None unless it is the very array of a stored tensor. Do not keep that past its request."""
    found = _stored.get(id(array))
    return found[1] if found and found[0]() is array else None


def on_forgotten(listener: Callable[[Hashable], None]) -> None:
    """It is called, on any thread, with the place of each tensor that this process lets go of."""
    _listeners.append(listener)


def forget(place: Hashable) -> None:
    for listener in _listeners:
        listener(place)
