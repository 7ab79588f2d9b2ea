"""Iterators over tuples from some sequences. They know their place, so a host can take over."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from tensorwire.frontend.python.census import Counted

Pools = tuple[Sequence[Any], ...]
# With more, the native iterators are much the quicker.
MOST_POOLS = 6


class Grid(Counted):
    """`itertools.product`, which need not list a range first."""

    __slots__ = ("length", "pools", "position")

    def __init__(self, pools: Pools) -> None:
        self.pools, self.position, self.length = pools, 0, math.prod(map(len, pools))

    def __iter__(self) -> Iterator[Any]:
        return self

    def __length_hint__(self) -> int:
        return self.length - self.position

    def __next__(self) -> tuple[Any, ...]:
        if self.position >= self.length:
            raise StopIteration
        self.position += 1
        return self._item(self.position - 1)

    def _item(self, position: int) -> tuple[Any, ...]:
        items = []
        for pool in reversed(self.pools):
            position, index = divmod(position, len(pool))
            items.append(pool[index])
        return tuple(reversed(items))


class Pairs(Grid):
    """`itertools.combinations` of two."""

    __slots__ = ()

    def __init__(self, pool: Sequence[Any]) -> None:
        self.pools, self.position, self.length = (pool,), 0, math.comb(len(pool), 2)

    def places(self, position: int) -> tuple[int, int]:
        """Those of a pair's items in the pool. From the end, rows of pairs have 1, 2, 3... each."""
        later, last = self.length - 1 - position, len(self.pools[0]) - 1
        rows = (math.isqrt(8 * later + 1) - 1) // 2 if later >= 0 else -1
        return last - 1 - rows, last - (later - rows * (rows + 1) // 2)

    def _item(self, position: int) -> tuple[Any, ...]:
        first, second = self.places(position)
        return self.pools[0][first], self.pools[0][second]
