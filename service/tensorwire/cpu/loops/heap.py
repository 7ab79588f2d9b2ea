"""The memory of one native run. Python allocates it, and native code reuses it.

Where a program keeps what a step makes, that step's site gets a slab, from which native code
carves its own headers. A slab is freed when nothing holds any of them.
"""

import bisect
import ctypes
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorwire.core.addresses import start_address
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8, DType
from tensorwire.core.job import Job
from tensorwire.cpu.loops.gathering import headers_at, joined_lists
from tensorwire.cpu.loops.layout import (
    CAPACITY,
    ELEMENTS,
    HEADER_BYTES,
    HOLDERS,
    IS_FIXED,
    KNOWN,
    LIST_CAPACITY,
    LIST_ITEMS,
    LIST_LENGTH,
    MOST_FROM_ARENA,
    NEW_SLAB,
    SITE_WORDS,
    SLAB_END,
    SLAB_NEXT,
    SLOTS_PER_SITE,
    TOO_MANY_BYTES,
    WORD,
)

_Header = ctypes.c_int64 * (HEADER_BYTES // WORD)
_Slots = ctypes.c_int64 * SLOTS_PER_SITE
_Site = ctypes.c_int64 * SITE_WORDS
# It gives a view of any length at an address, with no new class for each length.
_Words: Any = ctypes.c_int64 * (TOO_MANY_BYTES // WORD)
# So many holders that no count of them reaches 0.
_FOR_GOOD = 1 << 62
# What Python's own objects take for each piece of memory.
_BOOKKEEPING_BYTES = 320
# Below this, memory that was too small is replaced by twice what is needed.
_SMALL_BYTES = 1 << 16
# Lists never let go of what they have held, so past this much the interpreter does better.
_MOST_DISPLACED_BYTES = 1 << 28
# A site's first slab has room for a few, and each is twice as large as the one before.
_FEWEST_CARVED, _MOST_SLAB_BYTES = 8, 1 << 18
_MOST_CARVED_BYTES = _MOST_SLAB_BYTES // (2 * _FEWEST_CARVED)


class UnrepresentableError(Exception):
    """Native code cannot go on, though the interpreter might."""


def _words_at(address: int, count: int) -> Array:
    return np.frombuffer(_Words.from_address(address), np.int64, count)


def _is_held(header: int) -> bool:
    return bool(_Header.from_address(header)[HOLDERS])


class Heap:
    """`account` is told how many bytes the heap is about to hold, and may refuse."""

    def __init__(self, job: Job, account: Callable[[int], None]) -> None:
        self._job, self._account = job, account
        self.nbytes = 0
        # By the address of a header: the memory that it starts, and a list's items.
        self._memory: dict[int, Array] = {}
        self._items: dict[int, Array] = {}
        self._lent: dict[int, Any] = {}
        # A slab starts with a header too. These are all of them in order, each site's latest, and
        # how far the earlier ones were used.
        self._slabs: list[int] = []
        self._open_slabs: dict[int, int] = {}
        self._slab_ends: dict[int, int] = {}
        # By a site's slots: the headers that were in use when their slots were needed.
        self._displaced: defaultdict[int, list[int]] = defaultdict(list)
        self.displaced_bytes = 0
        # That of the lists which came in, and the pieces of the arena.
        self._lasting: list[Array] = []
        self.arena, self._arena_bytes = (ctypes.c_int64 * 2)(), 4 * MOST_FROM_ARENA
        self.nobody = self.lend()

    def lend(self, elements: int = 0, is_fixed: bool = False) -> int:
        """A header for memory that is not the heap's, and starts at `elements`."""
        header = _Header(_FOR_GOOD)
        header[ELEMENTS], header[IS_FIXED] = elements, is_fixed
        self._lent[ctypes.addressof(header)] = header
        return ctypes.addressof(header)

    def count(self, nbytes: int) -> None:
        if nbytes >= TOO_MANY_BYTES:
            raise UnrepresentableError
        self._account(self.nbytes + nbytes + _BOOKKEEPING_BYTES)
        self.nbytes += nbytes + _BOOKKEEPING_BYTES

    def take(self, nbytes: int) -> Array:
        self.count(nbytes)
        return self._job.empty((nbytes,), UINT8)

    def _drop(self, memory: Array | None) -> None:
        if memory is not None:
            self.nbytes -= memory.nbytes + _BOOKKEEPING_BYTES

    def new_header(self, capacity: int, holders: int = _FOR_GOOD) -> int:
        # The elements start on a cache line.
        memory = self.take(capacity + 2 * HEADER_BYTES)
        address = start_address(memory)
        address += -address % HEADER_BYTES
        header = _Header.from_address(address)
        header[:] = [holders, capacity, 0, 0, 0, address + HEADER_BYTES, 0, 0]
        self._memory[address] = memory
        return address

    def allocate(self, site: int, nbytes: int) -> int:
        """What native code gets when it has no memory to reuse: a header, or `NEW_SLAB`."""
        slots = _Slots.from_address(site)
        are_kept = self.nobody not in slots and all(map(_is_held, slots))
        if not (are_kept or site in self._open_slabs) or nbytes > _MOST_CARVED_BYTES:
            return self._lone_header(site, nbytes)
        room = _FEWEST_CARVED * (nbytes + 2 * HEADER_BYTES)
        if latest := self._open_slabs.get(site):
            room = max(room, min(2 * _Header.from_address(latest)[CAPACITY], _MOST_SLAB_BYTES))
        self._vacate(site)
        slab = self._open_slabs[site] = self.new_header(room, holders=0)
        bisect.insort(self._slabs, slab)
        words = _Site.from_address(site)
        words[SLAB_NEXT], words[SLAB_END] = slab + HEADER_BYTES, slab + HEADER_BYTES + room
        return NEW_SLAB

    def _vacate(self, site: int) -> None:
        """Displace the site's slab, or else the headers in its slots."""
        words = _Site.from_address(site)
        if slab := self._open_slabs.pop(site, None):
            self._slab_ends[slab] = words[SLAB_NEXT]
        for header in [slab] if slab else words[:SLOTS_PER_SITE]:
            self._displace(self._displaced[site], header)
        words[:] = [self.nobody] * SITE_WORDS

    def _lone_header(self, site: int, nbytes: int) -> int:
        """One that nothing holds, with memory of its own, put in one of the site's slots."""
        if site in self._open_slabs:
            self._vacate(site)
        slots = _Slots.from_address(site)
        if slots[0] == self.nobody:
            slots[0] = self.new_header(nbytes, holders=0)
            return int(slots[0])
        displaced = self._displaced[site]
        for address in slots:
            header = _Header.from_address(address)
            if not header[HOLDERS] and header[CAPACITY] >= nbytes:
                return int(address)
        free = [at for at, each in enumerate(slots) if not _is_held(each)]
        if free:
            at, nbytes = free[0], nbytes + (nbytes if nbytes < _SMALL_BYTES else nbytes // 8)
            self._free(slots[at])
        elif self.nobody in slots:
            at = list(slots).index(self.nobody)
        else:
            at = len(displaced) % SLOTS_PER_SITE
            self._displace(displaced, slots[at])
        slots[at] = self.nobody
        slots[at] = self.new_header(nbytes, holders=0)
        return int(slots[at])

    def _carved_from(self, header: int) -> Iterator[int]:
        """There are none unless it starts a displaced slab."""
        carved = header + HEADER_BYTES
        while carved < self._slab_ends.get(header, 0):
            yield carved
            carved += HEADER_BYTES + _Header.from_address(carved)[CAPACITY]

    def _free(self, header: int) -> None:
        if header in self._slab_ends:
            for carved in self._items.keys() & self._carved_from(header):
                self.displaced_bytes -= self._items[carved].nbytes
                self._drop(self._items.pop(carved))
            del self._slab_ends[header]
            self._slabs.remove(header)
        self._drop(self._memory.pop(header))
        self._drop(self._items.pop(header, None))

    def _size_of(self, header: int) -> int:
        return self._memory[header].nbytes + int(_Header.from_address(header)[LIST_CAPACITY])

    def _displace(self, displaced: list[int], header: int) -> None:
        """Whenever their number doubles, free those that nothing holds any more."""
        if len(displaced).bit_count() == 1:
            held = []
            for each in displaced:
                if _is_held(each) or any(map(_is_held, self._carved_from(each))):
                    held.append(each)
                else:
                    self.displaced_bytes -= self._size_of(each)
                    self._free(each)
            displaced[:] = held
        displaced.append(header)
        self._count_displaced(self._size_of(header) + _BOOKKEEPING_BYTES)

    def _count_displaced(self, nbytes: int) -> None:
        self.displaced_bytes += nbytes
        if self.displaced_bytes > _MOST_DISPLACED_BYTES:
            raise UnrepresentableError

    def renew_arena(self) -> None:
        self._arena_bytes = min(2 * self._arena_bytes, _MOST_SLAB_BYTES)
        self._count_displaced(self._arena_bytes)
        self._lasting.append(piece := self.take(self._arena_bytes))
        self.arena[:] = [start_address(piece), start_address(piece) + len(piece)]

    def grow(self, header: int, nbytes: int) -> None:
        """Move a list's items to where they have so much room."""
        fields, old = _Header.from_address(header), self._items.get(header)
        items = self.take(nbytes)
        ctypes.memmove(start_address(items), fields[LIST_ITEMS], fields[LIST_CAPACITY])
        self._drop(old)
        came_in = fields[HOLDERS] >= _FOR_GOOD
        if self.is_carved(header) and not came_in:
            self._count_displaced(items.nbytes - (0 if old is None else old.nbytes))
        self._items[header] = items
        fields[LIST_ITEMS], fields[LIST_CAPACITY] = start_address(items), len(items)

    def new_lists(self, rows: Array, lengths: Array, known: Array | int = 0) -> Array:
        """The headers of lists that share out these rows of words. An index also takes `known`."""
        header_bytes = len(lengths) * HEADER_BYTES
        self._lasting.append(memory := self.take(header_bytes + rows.nbytes))
        memory[header_bytes:].view(INT64)[:] = rows.reshape(-1)
        headers = memory[:header_bytes].view(INT64).reshape(len(lengths), -1)
        first, sizes = start_address(memory), lengths * (rows.shape[1] * WORD)
        headers[:] = 0
        headers[:, HOLDERS], headers[:, KNOWN] = _FOR_GOOD, known
        headers[:, LIST_LENGTH], headers[:, LIST_CAPACITY] = lengths, sizes
        headers[:, LIST_ITEMS] = sizes.cumsum() - sizes + (first + header_bytes)
        return np.arange(first, first + header_bytes, HEADER_BYTES)

    @staticmethod
    def fields(headers: Array, field: int) -> list[int]:
        """One word of each header."""
        if len(headers) == 1:
            return [_Header.from_address(int(headers[0]))[field]]
        return headers_at(headers)[:, field].tolist()  # type: ignore[no-any-return]

    @staticmethod
    def set_field(header: int, field: int, value: int) -> None:
        _Header.from_address(header)[field] = value

    @staticmethod
    def list_words(headers: Array, width: int) -> tuple[Array, list[int]]:
        """A row for each item of some lists, and their lengths. Those of one list are a view."""
        if len(headers) > 1:
            lengths, rows = joined_lists(headers, width)
            return rows, lengths.tolist()
        fields = _Header.from_address(int(headers[0]))
        if not (length := fields[LIST_LENGTH]):
            return np.empty((0, width), INT64), [0]
        return _words_at(fields[LIST_ITEMS], length * width).reshape(length, width), [length]

    def owns(self, header: int) -> bool:
        return header not in self._lent

    def is_carved(self, header: int) -> bool:
        """Whether one of the heap's headers shares its memory with others."""
        return header not in self._memory

    def _memory_of(self, header: int) -> Array:
        if self.is_carved(header):
            header = self._slabs[bisect.bisect(self._slabs, header) - 1]
        return self._memory[header]

    def elements(self, header: int, dtype: DType) -> Array:
        """All that the memory has room for."""
        memory = self._memory_of(header)
        count = _Header.from_address(header)[CAPACITY] // dtype.itemsize
        return np.ndarray((count,), dtype, memory, header + HEADER_BYTES - start_address(memory))

    def view(self, dtype: DType, words: Sequence[int]) -> Array:
        """The array that some words stand for. Its memory is the heap's."""
        owner, start, *layout = words
        rank, memory = len(layout) // 2, self._memory_of(owner)
        if 0 in layout[:rank]:
            return np.empty(layout[:rank], dtype)
        return np.ndarray(
            layout[:rank], dtype, memory, start - start_address(memory), layout[rank:]
        )

    def hold_copy(self, site: int, array: Array) -> list[int]:
        """The words of a copy in the site's memory."""
        header = self._lone_header(site, array.nbytes)
        copy = self.elements(header, array.dtype)[: array.size].reshape(array.shape)
        copy[...] = array
        return [header, header + HEADER_BYTES, *copy.shape, *copy.strides]
