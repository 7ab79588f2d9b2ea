"""Brings a real dict or set up to date with a table's entries.

It gets the very additions and removals that the program made, in their order. A set then has the
order that it would have had, and an iterator that is open on a dict goes on as it would have.
"""

import itertools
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
    """Up to the last removal. The table has had the first `known` keys. Returns those that stay."""
    removed = np.flatnonzero(marks)
    removed = removed[np.argsort(marks[removed])]
    remove, nothing = table.pop if isinstance(table, dict) else table.remove, itertools.repeat(None)
    for position, count in zip(polled(removed.tolist()), marks[removed].tolist(), strict=True):
        if count > known:
            add_all(table, keys[known:count], nothing)
            known = count
        remove(keys[position])
    return itertools.compress(polled(keys), (marks == 0).tolist())
