"""The memory of one native run. Python allocates it, and native code reuses it."""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8, DType
from tensorwire.core.job import Job
from tensorwire.cpu.loops.layout import (
    CAPACITY,
    ELEMENTS,
    HEADER_BYTES,
    HOLDERS,
    LIST_CAPACITY,
    LIST_ITEMS,
    LIST_LENGTH,
    SLOTS_PER_SITE,
    TOO_MANY_BYTES,
    WORD,
)

_Header = ctypes.c_int64 * (HEADER_BYTES // WORD)
_Slots = ctypes.c_int64 * SLOTS_PER_SITE
# So many holders that no count of them reaches 0.
_FOR_GOOD = 1 << 62
# What Python's own objects take for each piece of memory.
_BOOKKEEPING_BYTES = 320
_FEWEST_BYTES = 128
# Below this, memory that was too small is replaced by twice what is needed.
_SMALL_BYTES = 1 << 16
# Lists never let go of what they have held, so past this much the interpreter does better.
_MOST_DISPLACED_BYTES = 1 << 28


class UnrepresentableError(Exception):
    """Native code cannot go on, though the interpreter might."""


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


class Heap:
    """`account` is told how many bytes the heap is about to hold, and may refuse."""

    def __init__(self, job: Job, account: Callable[[int], None]) -> None:
        self._job, self._account = job, account
        self.nbytes = 0
        # By the address of a header: the memory that it starts, and a list's items.
        self._memory: dict[int, Array] = {}
        self._items: dict[int, Array] = {}
        self._lent: list[Any] = []
        # By a site's slots: the headers that were in use when their slots were needed.
        self._displaced: defaultdict[int, list[int]] = defaultdict(list)
        self._displaced_bytes = 0
        self.nobody = self.lend()

    def lend(self, elements: int = 0) -> int:
        """A header for memory that is not the heap's, and starts at `elements`."""
        self._lent.append(header := _Header(_FOR_GOOD))
        header[ELEMENTS] = elements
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
        address = ctypes.addressof(_Header.from_buffer(memory.data))
        address += -address % HEADER_BYTES
        header = _Header.from_address(address)
        header[:] = [holders, capacity, 0, 0, 0, address + HEADER_BYTES, 0, 0]
        self._memory[address] = memory
        return address

    def allocate(self, site: int, nbytes: int) -> int:
        """A header that nothing holds, put in one of the site's slots."""
        slots = _Slots.from_address(site)
        if slots[0] == self.nobody:
            slots[0] = self.new_header(nbytes, holders=0)
            return int(slots[0])
        displaced = self._displaced[site]
        for address in slots:
            header = _Header.from_address(address)
            if not header[HOLDERS] and header[CAPACITY] >= nbytes:
                return int(address)
        free = [at for at, each in enumerate(slots) if not _Header.from_address(each)[HOLDERS]]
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

    def _free(self, header: int) -> None:
        self._drop(self._memory.pop(header))
        self._drop(self._items.pop(header, None))

    def _size_of(self, header: int) -> int:
        return self._memory[header].nbytes + int(_Header.from_address(header)[LIST_CAPACITY])

    def _displace(self, displaced: list[int], header: int) -> None:
        """Whenever their number doubles, free those that nothing holds any more."""
        if len(displaced).bit_count() == 1:
            held = []
            for each in displaced:
                if _Header.from_address(each)[HOLDERS]:
                    held.append(each)
                else:
                    self._displaced_bytes -= self._size_of(each)
                    self._free(each)
            displaced[:] = held
        displaced.append(header)
        self._displaced_bytes += self._size_of(header) + _BOOKKEEPING_BYTES
        if self._displaced_bytes > _MOST_DISPLACED_BYTES:
            raise UnrepresentableError

    def grow(self, header: int, nbytes: int) -> Array:
        """Make room for a list's items. Returns the room."""
        fields, old = _Header.from_address(header), self._items.get(header)
        items = self.take(max(nbytes, 2 * fields[LIST_CAPACITY], _FEWEST_BYTES))
        if old is not None:
            items[: len(old)] = old
            self._drop(old)
        self._items[header] = items
        fields[LIST_ITEMS], fields[LIST_CAPACITY] = address_of(items), len(items)
        return items

    def fill_list(self, header: int, words: Array) -> None:
        """`words` has a row for each item."""
        self.grow(header, words.nbytes)[: words.nbytes] = words.reshape(-1).view(UINT8)
        _Header.from_address(header)[LIST_LENGTH] = len(words)

    def list_words(self, header: int, width: int) -> Array:
        if not (length := _Header.from_address(header)[LIST_LENGTH]):
            return np.empty((0, width), INT64)
        return self._items[header][: length * width * WORD].view(INT64).reshape(length, width)

    def owns(self, header: int) -> bool:
        return header in self._memory

    def elements(self, header: int, dtype: DType) -> Array:
        """All that the memory has room for."""
        memory = self._memory[header]
        count = _Header.from_address(header)[CAPACITY] // dtype.itemsize
        return np.ndarray((count,), dtype, memory, header + HEADER_BYTES - address_of(memory))

    def view(self, dtype: DType, words: Sequence[int]) -> Array:
        """The array that some words stand for. Its memory is the heap's."""
        owner, start, *layout = words
        rank, memory = len(layout) // 2, self._memory[owner]
        if 0 in layout[:rank]:
            return np.empty(layout[:rank], dtype)
        return np.ndarray(layout[:rank], dtype, memory, start - address_of(memory), layout[rank:])

    def hold_copy(self, site: int, array: Array) -> list[int]:
        """The words of a copy in the site's memory."""
        header = self.allocate(site, array.nbytes)
        copy = self.elements(header, array.dtype)[: array.size].reshape(array.shape)
        copy[...] = array
        return [header, header + HEADER_BYTES, *copy.shape, *copy.strides]
