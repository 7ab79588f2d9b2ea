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
    IS_FIXED,
    LIST_CAPACITY,
    LIST_ITEMS,
    LIST_LENGTH,
    MOST_FROM_ARENA,
    SLOTS_PER_SITE,
    TOO_MANY_BYTES,
    WORD,
)

_Header = ctypes.c_int64 * (HEADER_BYTES // WORD)
_Slots = ctypes.c_int64 * SLOTS_PER_SITE
# A view of all memory from some address on. Only the words that are asked for are touched.
_Words: Any = ctypes.c_int64 * (1 << 54)
# So many holders that no count of them reaches 0.
_FOR_GOOD = 1 << 62
# What Python's own objects take for each piece of memory.
_BOOKKEEPING_BYTES = 320
_MOST_ARENA_BYTES = 1 << 18
# Below this, memory that was too small is replaced by twice what is needed.
_SMALL_BYTES = 1 << 16
# Lists never let go of what they have held, so past this much the interpreter does better.
_MOST_DISPLACED_BYTES = 1 << 28


class UnrepresentableError(Exception):
    """Native code cannot go on, though the interpreter might."""


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def _words_from(address: int, count: int) -> Array:
    return np.frombuffer(_Words.from_address(address), np.int64, count)


def _words_at(addresses: Array) -> tuple[Array, Array]:
    """A view that spans some scattered words, and their positions in it."""
    lowest = int(addresses.min())
    positions = (addresses - lowest) // WORD
    return _words_from(lowest, int(positions.max()) + 1), positions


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
        self.arena = (ctypes.c_int64 * 2)()
        # The arena's pieces, and the lists that came in. They last as long as the heap.
        self._lasting: list[Array] = []
        self._arena_bytes = 2 * MOST_FROM_ARENA

    def lend(self, elements: int = 0, is_fixed: bool = False) -> int:
        """A header for memory that is not the heap's, and starts at `elements`."""
        self._lent.append(header := _Header(_FOR_GOOD))
        header[ELEMENTS], header[IS_FIXED] = elements, is_fixed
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
        self._drop(self._memory.pop(header, None))
        self._drop(self._items.pop(header, None))

    def _size_of(self, header: int) -> int:
        """One from the arena is counted as it grows."""
        if header not in self._memory:
            return 0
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
        self._count_displaced(self._size_of(header) + _BOOKKEEPING_BYTES)

    def _count_displaced(self, nbytes: int) -> None:
        self._displaced_bytes += nbytes
        if self._displaced_bytes > _MOST_DISPLACED_BYTES:
            raise UnrepresentableError

    def renew_arena(self) -> None:
        self._arena_bytes = min(2 * self._arena_bytes, _MOST_ARENA_BYTES)
        self._count_displaced(self._arena_bytes)
        self._lasting.append(piece := self.take(self._arena_bytes))
        self.arena[:] = [address_of(piece), address_of(piece) + len(piece)]

    def grow(self, header: int, nbytes: int) -> None:
        """Move a list's items to where they have so much room."""
        fields, items = _Header.from_address(header), self.take(nbytes)
        if header not in self._memory:
            self._count_displaced(nbytes - fields[LIST_CAPACITY])
        ctypes.memmove(address_of(items), fields[LIST_ITEMS], fields[LIST_CAPACITY])
        self._drop(self._items.get(header))
        self._items[header] = items
        fields[LIST_ITEMS], fields[LIST_CAPACITY] = address_of(items), nbytes

    def new_lists(self, rows: Array, lengths: Array) -> Array:
        """The headers of lists that share out these rows of words."""
        items = self.take(rows.nbytes)
        items.view(INT64)[:] = rows.reshape(-1)
        if len(lengths) == 1:
            header = self.new_header(0)
            self._items[header] = items
            fields: Any = [0, len(rows), address_of(items), rows.nbytes, 0]
            _Header.from_address(header)[CAPACITY : ELEMENTS + 1] = fields
            return np.array([header])
        memory, sizes = self.take(len(lengths) * HEADER_BYTES), lengths * rows.shape[1] * WORD
        self._lasting += [items, memory]
        headers = memory.view(INT64).reshape(len(lengths), -1)
        headers[:] = 0
        headers[:, HOLDERS], headers[:, LIST_LENGTH] = _FOR_GOOD, lengths
        headers[:, LIST_ITEMS] = address_of(items) + sizes.cumsum() - sizes
        headers[:, LIST_CAPACITY] = sizes
        return address_of(memory) + np.arange(len(lengths)) * HEADER_BYTES

    @staticmethod
    def fields(headers: Array, field: int) -> list[int]:
        """One word of each header."""
        if len(headers) == 1:
            return [_Header.from_address(int(headers[0]))[field]]
        words, positions = _words_at(headers + field * WORD)
        return words[positions].tolist()  # type: ignore[no-any-return]

    @staticmethod
    def set_fields(headers: Array, field: int, values: Array | int) -> None:
        words, positions = _words_at(headers + field * WORD)
        words[positions] = values

    def list_words(self, headers: Array, width: int) -> tuple[Array, list[int]]:
        """A row for each item of some lists, and their lengths. Those of one list are a view."""
        lengths, starts = self.fields(headers, LIST_LENGTH), self.fields(headers, LIST_ITEMS)
        if not (count := sum(lengths) * width):
            return np.empty((0, width), INT64), lengths
        if len(headers) == 1:
            return _words_from(starts[0], count).reshape(-1, width), lengths
        self._account(self.nbytes + 3 * count * WORD)
        sizes = np.array(lengths) * width
        shifts = np.repeat(starts - (sizes.cumsum() - sizes) * WORD, sizes)
        words, positions = _words_at(shifts + np.arange(count) * WORD)
        return words[positions].reshape(-1, width), lengths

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
