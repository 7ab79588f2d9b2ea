"""Bounds the memory of request heads that have begun to arrive and have not ended."""

from typing import Protocol

from tensorwire.engine.budget import Budget

_MOST_BYTES = 8 << 20
# Room for one head of the largest size that the parser takes.
_LEAST_BYTES = 128 << 10


class HeadSender(Protocol):
    def evict(self) -> None:
        """Refuse the head, and call `forget`."""


class UnfinishedHeads:
    """They count in the budget. Past their limit the oldest go, so a prompt client never does."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._limit = max(_LEAST_BYTES, min(_MOST_BYTES, budget.headroom // 2))
        self._sizes: dict[HeadSender, int] = {}
        self._total = 0

    def add(self, sender: HeadSender, nbytes: int) -> None:
        self._sizes[sender] = self._sizes.get(sender, 0) + nbytes
        self._count(nbytes)
        while self._total > self._limit:
            next(iter(self._sizes)).evict()

    def forget(self, sender: HeadSender) -> None:
        self._count(-self._sizes.pop(sender, 0))

    def _count(self, change: int) -> None:
        self._total += change
        self._budget.count(change)
