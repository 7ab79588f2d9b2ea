"""The state of one run of a program, and its accounts of time and memory."""

import gc
import sys
from collections.abc import Callable
from contextvars import ContextVar
from time import perf_counter
from typing import Any, TypeVar

from tensorwire.frontend.python.census import live_bytes
from tensorwire.frontend.python.host import Host, Node
from tensorwire.frontend.python.source import Source, too_large

Made = TypeVar("Made")

# A tick is a round, a call or an item. The clock is read after this many.
_TICKS = 64
_POLL_SECONDS = 0.001
_POLLS_PER_COUNT = 4
_BYTES_PER_TICK = 1024
POINTER_BYTES = 8
# Objects below this size are not charged one by one, but guessed from the allocator's count.
SMALL_BYTES = 512
_BYTES_PER_BLOCK = 64
# What a run may hold without asking.
_FREE_BYTES = 1 << 20
# Filling more than this in one native call would keep other threads waiting.
MAX_OBJECT_BYTES = 128 << 20
_RECENT_OBJECTS = 8
# Python's collector counts objects, so it may leave a few vast ones in dead cycles for long.
_COLLECT_AFTER_BYTES = 128 << 20


class Run:
    """Everything that a program can change is reached from here, and ends with it."""

    def __init__(self, source: Source, host: Host) -> None:
        self.source = source
        self.host = host
        self.globals: dict[str, Any] = {"__name__": "__main__", "__doc__": None}
        # What is being carried out.
        self.node: Node = source.tree.body[0]
        self.fuel = _TICKS
        self.depth = 0
        # For each `try` that is under way, whether it would catch an `ImportError`.
        self.tries: list[bool] = []
        # The deadline's or the budget's error, which is raised again if something swallows it.
        self.ended: BaseException | None = None
        self.loops: dict[Node, Any] = {}
        # By a set's id: a weak reference to it, and its items in the order of their arrival.
        self.set_orders: dict[int, tuple[Any, dict[Any, None]]] = {}
        # How many `__hash__` methods are under way, and whether they met a hash that varies.
        self.hashing = 0
        self.hash_varies = False
        self._state: dict[Any, Any] = {}
        self._next_poll = perf_counter() + _POLL_SECONDS
        self._polls = 0
        self._blocks: int | None = None
        self._reserved = _FREE_BYTES
        # Bytes as of the last census, those charged since, and those guessed since.
        self._live = self._charged = self._guessed = 0
        # Charged since the last collection.
        self._uncollected = 0
        self._recent: list[tuple[Any, int]] = []

    @property
    def in_try(self) -> bool:
        """Whether the program may see an error that is raised now."""
        return bool(self.tries)

    def close(self) -> None:
        """Let go of the program's values, whose cycles would wait for the collector."""
        for held in (self.globals, self.loops, self.set_orders, self._state, self._recent):
            held.clear()
        # Its traceback holds the frames of whoever ran the program, and so its inputs.
        self.ended = None

    def state(self, make: Callable[[], Made]) -> Made:
        """This run's own `make()`, for a library that remembers something."""
        if make not in self._state:
            self._state[make] = make()
        return self._state[make]  # type: ignore[no-any-return]

    def has_state(self, make: Callable[[], Any]) -> bool:
        return make in self._state

    def spend(self, ticks: int = 1) -> None:
        self.fuel -= ticks
        if self.fuel < 0:
            self.refuel()

    def refuel(self) -> None:
        # Any tick may have added a reference to a container.
        self._guessed += _TICKS * POINTER_BYTES
        self.fuel = _TICKS
        if self.poll_if_due():
            self._polls += 1
            if self._polls % _POLLS_PER_COUNT == 1:
                self._count_blocks()
            self._settle(0)

    def poll_if_due(self) -> bool:
        """For work that makes no objects, this is all of `refuel` that is needed."""
        if self.ended:
            raise self.ended
        if perf_counter() < self._next_poll:
            return False
        self._insist(self.host.poll)
        self._next_poll = perf_counter() + _POLL_SECONDS
        return True

    def _insist(self, request: Callable[..., None], *args: int) -> None:
        try:
            request(*args)
        except BaseException as error:
            self.ended, self.fuel = error, -1
            raise

    def _count_blocks(self) -> None:
        """The count is the whole process's, so it only says when a census is worth its cost."""
        before, self._blocks = self._blocks, sys.getallocatedblocks()
        if before is not None:
            self._guessed = max(0, self._guessed + (self._blocks - before) * _BYTES_PER_BLOCK)

    def charge(self, nbytes: int) -> None:
        """Account for memory that is about to be taken."""
        if nbytes > MAX_OBJECT_BYTES:
            detail = f"A Python object may take {MAX_OBJECT_BYTES:,} bytes; use an array."
            raise too_large(detail, MAX_OBJECT_BYTES)
        self.spend(1 + nbytes // _BYTES_PER_TICK)
        self._settle(nbytes)
        self._charged += nbytes

    def allocate(self, nbytes: int, make: Callable[..., Made], *args: Any) -> Made:
        """Charge for `make(*args)`. If it is soon dropped, that is noticed without a census."""
        recent, self._recent = self._recent[-_RECENT_OBJECTS:], []
        for entry in recent:
            # One reference is the entry's, and one the argument's.
            if sys.getrefcount(entry[0]) > 2:
                self._recent.append(entry)
            else:
                self._charged -= entry[1]
        recent.clear()
        self.charge(nbytes)
        value = make(*args)
        self._recent.append((value, nbytes))
        return value

    def _settle(self, coming: int) -> None:
        # A census is as slow as what is live is large, so it waits until that may have doubled.
        spare = self.host.spare_bytes
        if self._charged + self._guessed > self._live + max(spare, _FREE_BYTES):
            self._recent.clear()
            roots = [self.globals, self.set_orders, self._state]
            self._live = live_bytes(roots, self.poll_if_due)
            self._uncollected += self._charged
            if self._uncollected > self._live + _COLLECT_AFTER_BYTES:
                self._uncollected = 0
                gc.collect()
            self._charged = self._guessed = 0
            self._blocks = sys.getallocatedblocks()
        # Half as much again stands for the small objects that come before the next census.
        uncounted = self._charged + coming + min(self._guessed, spare)
        needed = self._live + max(self._live // 2, uncounted)
        if needed > self._reserved:
            more = max(needed - self._reserved, _FREE_BYTES)
            self._insist(self.host.reserve, more)
            self._reserved += more


CURRENT: ContextVar[Run] = ContextVar("run")
current = CURRENT.get


def allocate(nbytes: int, make: Callable[..., Made], *args: Any) -> Made:
    """`make(*args)`, which takes about `nbytes`."""
    if nbytes < SMALL_BYTES:
        return make(*args)
    return current().allocate(nbytes, make, *args)
