"""The rows that a pass leaves, and how scoring a few of them rules out most of the others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array


class Hopefuls(NamedTuple):
    """One query's candidates, each with a bound on its score. One that may fail has infinity."""

    rows: Array
    uppers: Array

    def reaching(self, bar: float) -> "Hopefuls":
        kept = ~(self.uppers < bar)
        return Hopefuls(self.rows[kept], self.uppers[kept])


def _union(rows: Sequence[Array]) -> Array:
    if len(rows) > 1:
        return np.unique(np.concatenate(rows))
    ordered = rows[0].copy()
    ordered.sort()
    return ordered


def most_hopeful(queries: Sequence[Hopefuls], count: int) -> tuple[Array, list[float]]:
    """In order, the best `count` rows of each query, and each query's bound on all its others."""
    chosen, bounds = [], []
    for rows, uppers in queries:
        if (left_out := len(rows) - count) > 0:
            order = uppers.argpartition(left_out - 1)
            chosen.append(rows[order[left_out:]])
            bounds.append(uppers[order[left_out - 1]])
        else:
            chosen.append(rows)
            bounds.append(-np.inf)
    return _union(chosen), bounds


def reaching(queries: Sequence[Hopefuls], bars: Array) -> Array:
    """In order, the rows that may reach the bar of any query."""
    return _union([each.reaching(bar).rows for each, bar in zip(queries, bars, strict=True)])
