"""Keeps in step the lists and dicts within a library's objects, such as `Voronoi.regions`.

Each end has a copy, and either may change it. Nothing tells of a change to a list, so the copies
are compared with what they last held.
"""

import sys
from typing import Any

# Once there are so many, those that are no longer in use are looked for.
_FIRST_SWEEP = 8
# Its holder's reference, and that of `getrefcount`'s argument.
_UNSHARED = 2
CONTAINERS = (list, dict)


def _snapshot(value: Any) -> Any:
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    return [*map(_snapshot, value)] if type(value) is list else value


def _is_same(left: Any, right: Any) -> bool:
    try:
        return bool(left == right)
    except ValueError:
        # An array has taken another item's place.
        return False


def _is_in_use(holder: Any, key: Any) -> bool:
    """Whether anything else has the container at this key, or one within it."""
    if type(holder[key]) not in CONTAINERS:
        return False
    if sys.getrefcount(holder[key]) > _UNSHARED:
        return True
    inner = holder[key]
    keys = inner if type(inner) is dict else range(len(inner))
    return any(_is_in_use(inner, each) for each in keys)


class Parts:
    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}
        self._snapshots: dict[int, Any] = {}
        self._next_sweep = _FIRST_SWEEP

    def __contains__(self, number: int) -> bool:
        return number in self._copies

    def follow(self, number: int, contents: Any, is_change: bool = True) -> Any:
        """This end's copy, with these contents. It is always the same container, as in Python."""
        copy = self._copies.setdefault(number, contents)
        if copy is not contents and (is_change or not _is_same(copy, contents)):
            copy.clear()
            (copy.update if type(copy) is dict else copy.extend)(contents)
        self._snapshots[number] = _snapshot(copy)
        return copy

    def take_changed(self) -> list[tuple[int, Any]]:
        copies, snapshots = self._copies, self._snapshots
        # A program compares fractions by a message, which must not compare them again.
        self._copies, self._snapshots = {}, {}
        try:
            suspects = () if _is_same(copies, snapshots) else copies
            changed = [(n, copies[n]) for n in suspects if not _is_same(copies[n], snapshots[n])]
        finally:
            self._copies, self._snapshots = copies, snapshots
        snapshots |= {number: _snapshot(copy) for number, copy in changed}
        return changed

    def forget(self, number: int) -> None:
        self._copies.pop(number, None)
        self._snapshots.pop(number, None)

    def sweep(self) -> list[int]:
        """Forget those that are not in use, once their changes have been taken."""
        if len(self._copies) <= self._next_sweep:
            return []
        unused = [number for number in self._copies if not _is_in_use(self._copies, number)]
        for number in unused:
            self.forget(number)
        self._next_sweep = max(_FIRST_SWEEP, 2 * len(self._copies))
        return unused
