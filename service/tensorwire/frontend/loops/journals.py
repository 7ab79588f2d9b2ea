"""Brings a real dict or set up to date with a table's entries.

It gets the very additions and removals that the program made, in their order. A set then has the
order that it would have had, and an iterator that is open on a dict goes on as it would have.
"""

import collections
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.frontend.python.values.iteration import polled


def add_all(table: Any, keys: Iterable[Any], values: Iterator[Any]) -> None:
    """It takes a value for each key of a dict. A key that is there already stays where it is."""
    if type(table) is set:
        table.update(keys)
    else:
        dict.update(table, zip(keys, values, strict=False))


def replay(table: Any, keys: list[Any], marks: Array, known: int) -> Iterator[Any]:
    """The table has had the first `known` keys. Returns the keys that stay."""
    added, removed = np.arange(known, len(keys)), np.flatnonzero(marks)
    # A mark counts the keys that were added before the removal.
    order = np.argsort(np.concatenate([2 * added + 1, 2 * marks[removed]]))
    actions = (table.add, table.remove) if type(table) is set else (table.setdefault, table.pop)
    events = map(actions.__getitem__, (order >= len(added)).tolist())
    positions = np.concatenate([added, removed])[order].tolist()
    collections.deque(polled(map(operator.call, events, map(keys.__getitem__, positions))), 0)
    return itertools.compress(polled(keys), (marks == 0).tolist())
