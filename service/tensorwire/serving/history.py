"""How earlier requests went that differed only in their inputs' values. It decides where the next
one runs, and never what it gives."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

from tensorwire.core.lru import LruCache

# Requests are brief while nearly all have a plan, and take less than this time and memory. A quick
# one scores 1, and a slow one, which may only have been interrupted, costs `_SLOW_COST`.
_BRIEF_S = 0.001
BRIEF_BYTES = 1 << 20
_BRIEF_SCORE, _MOST_SCORE, _SLOW_COST = 8, 32, 4
# A search is brief by its work, since it may share its time. One pass then takes up to about 4 ms.
BRIEF_SEARCH_WORK = 1e9
_CACHE_BYTES, _ITEM_BYTES = 512 << 10, 256


@dataclass(slots=True)
class History:
    # Whether the last request had too much work to be small, and whether that was a search.
    is_large: bool = False
    is_search: bool = False
    _score: int = 0

    @property
    def is_brief(self) -> bool:
        return self._score >= _BRIEF_SCORE

    def note(self, was_brief: bool) -> None:
        self.note_time(0 if was_brief else math.inf)

    def note_time(self, seconds: float) -> None:
        if seconds >= _BRIEF_S:
            self._score = max(0, self._score - _SLOW_COST)
        elif self._score < _MOST_SCORE:
            self._score += 1


class Histories:
    """Safe to share among threads."""

    def __init__(self) -> None:
        self._known: LruCache[History] = LruCache(_CACHE_BYTES)

    def of(self, *key: Hashable) -> History:
        # The key may hold a long program, and a clash of hashes costs only time.
        if (history := self._known.get(hashed := hash(key))) is None:
            self._known.put(hashed, history := History(), _ITEM_BYTES)
        return history
