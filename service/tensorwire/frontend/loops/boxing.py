"""Turns a run's values into the words of native code, and words into values."""

import itertools
import struct
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, DType
from tensorwire.cpu.loops.gathering import joined_lists
from tensorwire.frontend import python
from tensorwire.frontend.loops.interpreted import REAL_TYPES
from tensorwire.frontend.loops.memory import Memory
from tensorwire.frontend.loops.places import Surroundings, forms_in, items_of, type_of_form
from tensorwire.frontend.loops.types import (
    OPAQUE,
    UNBOUND,
    ArrayType,
    Flavor,
    Key,
    ListType,
    NumberType,
    Object,
    Static,
    TupleType,
    Type,
    Types,
    Union,
    key_of,
    tag_key,
)
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.conversions import PackedNumbers
from tensorwire.frontend.numpy.objects import NamedResults
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.run import MAX_OBJECT_BYTES, current
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import ABSENT

_WORD, _FLOAT = struct.Struct("q"), struct.Struct("d")
# A pointer and an object.
_BYTES_PER_NUMBER = 40
_ITEMS_AT_A_TIME = 1 << 14
Path = tuple[int, ...]


def number_word(value: Any, dtype: DType) -> int:
    if type(value) is Tensor:
        value = value.array()[()]
    if dtype == FLOAT64:
        return _WORD.unpack(_FLOAT.pack(value))[0]  # type: ignore[no-any-return]
    if dtype in (INT64, BOOL):
        return int(value)
    return _WORD.unpack(np.array(value, dtype).tobytes().ljust(_WORD.size, b"\0"))[0]  # type: ignore[no-any-return]


def _number(word: int, kind: NumberType) -> Any:
    make = REAL_TYPES[kind]
    if kind.dtype == FLOAT64:
        return make(_FLOAT.unpack(_WORD.pack(word))[0])
    if kind.dtype in (INT64, BOOL):
        return make(word & 1 if kind.dtype == BOOL else word)
    return make(np.frombuffer(_WORD.pack(word), kind.dtype, 1)[0])


def _column(rows: Array, offsets: dict[Key, int], kind: NumberType, path: Path = ()) -> Array:
    """The numbers of one type and place in a list's rows of words."""
    per_word = INT64.itemsize // kind.dtype.itemsize
    return rows.view(kind.dtype)[:, offsets[key_of(kind, path)] * per_word]


def _array_words(rows: Array, offsets: dict[Key, int], kind: ArrayType, path: Path = ()) -> Array:
    first = offsets[key_of(kind, path)]
    return rows[:, first : first + 2 + 2 * kind.rank]


def _fields(types: Types, kind: Type) -> list[tuple[NumberType, Path]]:
    """The numbers of a plain tuple that holds nothing else, each of one type. Otherwise none."""
    if not isinstance(kind, TupleType) or kind.kind is not tuple or kind.names:
        return []
    tag = types.tag(kind)
    fields: list[tuple[NumberType, Path]] = [
        (union[0], (tag, at))
        for at, union in enumerate(kind.items)
        if len(union) == 1 and isinstance(union[0], NumberType)
    ]
    return fields if len(fields) == len(kind.items) else []


def _may_hold_arrays(kind: Any) -> bool:
    if isinstance(kind, TupleType):
        return any(_may_hold_arrays(each) for union in kind.items for each in union)
    if isinstance(kind, ListType):
        return any(map(_may_hold_arrays, kind.family))  # type: ignore[call-overload]
    return isinstance(kind, ArrayType)


def _numbers(column: Array, kind: NumberType) -> list[Any]:
    if kind.flavor is Flavor.NUMPY:
        return [*column]
    plain: list[Any] = column.tolist()
    return plain if kind.flavor is Flavor.PYTHON else [*map(REAL_TYPES[kind], plain)]


class Unboxer:
    def __init__(self, types: Types, surroundings: Surroundings, memory: Memory) -> None:
        self._types, self._surroundings, self._memory = types, surroundings, memory
        self._headers: dict[int, int] = {}
        # By their headers.
        self.lists: dict[int, tuple[list[Any], ListType]] = {}

    def tensors(self, value: Any, kind: Type, holder: Hashable, path: Path = ()) -> Iterator[Any]:
        """Each array within a value, with its holder and its key there."""
        if isinstance(kind, ArrayType):
            yield value, (holder, key_of(kind, path))
        elif isinstance(kind, TupleType):
            within = (*path, self._types.tag(kind))
            for at, (item, (own,)) in enumerate(zip(items_of(value), kind.items, strict=True)):
                yield from self.tensors(item, own, holder, (*within, at))
        elif isinstance(kind, ListType) and _may_hold_arrays(kind):
            for item in python.iterate(value):
                yield from self.tensors(item, self._surroundings.type_of(item), kind)

    def words(self, value: Any, kind: Type, union: Union) -> list[int]:
        offsets, width = self._types.offsets(union)
        words = [0] * width
        self._put(value, kind, (), offsets, words)
        return words

    def _put(
        self, value: Any, kind: Type, path: Path, offsets: dict[Key, int], words: list[int]
    ) -> None:
        if (at := offsets.get(tag_key(path))) is not None:
            words[at] = self._types.tag(kind)
        if isinstance(kind, TupleType):
            within = (*path, self._types.tag(kind))
            for at, (item, (own,)) in enumerate(zip(items_of(value), kind.items, strict=True)):
                self._put(item, own, (*within, at), offsets, words)
        elif isinstance(kind, NumberType):
            words[offsets[key_of(kind, path)]] = number_word(value, kind.dtype)
        elif isinstance(kind, ListType):
            words[offsets[key_of(kind, path)]] = self._header(value, kind)
        elif isinstance(kind, ArrayType):
            first, lent = offsets[key_of(kind, path)], self._memory.lend(value)
            words[first : first + len(lent)] = lent

    def _header(self, items: list[Any], kind: ListType) -> int:
        if id(items) not in self._headers:
            heap = self._memory.heap
            header = self._headers[id(items)] = heap.new_header(0)
            self.lists[header] = items, kind
            if items:
                heap.fill_list(header, self._rows(items, self._types.items_of(kind)))
        return self._headers[id(items)]

    def _rows(self, items: list[Any], union: Union) -> Array:
        offsets, width = self._types.offsets(union)
        rows, forms = np.zeros((len(items), max(1, width)), INT64), forms_in(items)
        try:
            if forms and len(forms) == 1:
                kind = type_of_form(*forms)
                if len(union) > 1:
                    rows[:, offsets[tag_key(())]] = self._types.tag(kind)
                self._fill_columns(rows, offsets, kind, items)
            elif width:
                type_of = self._surroundings.type_of
                for row, item in zip(rows, python.iterate(items), strict=True):
                    if (own := type_of(item)) == OPAQUE:
                        raise OverflowError
                    words = [0] * width
                    self._put(item, own, (), offsets, words)
                    row[:] = words
        except OverflowError:
            raise NotCompiledError("an integer has more than 64 bits") from None
        return rows

    def _fill_columns(
        self, rows: Array, offsets: dict[Key, int], kind: Type, items: list[Any]
    ) -> None:
        """The items are numbers, or tuples of numbers, of one type."""
        if isinstance(kind, NumberType):
            _column(rows, offsets, kind)[:] = np.array(items, kind.dtype)
        for at, (number, path) in enumerate(_fields(self._types, kind)):
            numbers = [item[at] for item in polled(items)]
            _column(rows, offsets, number, path)[:] = np.array(numbers, number.dtype)


class Boxer:
    """With no `originals`, native code is only waiting, so it gives copies and borrowed arrays."""

    def __init__(
        self,
        types: Types,
        surroundings: Surroundings,
        memory: Memory,
        originals: dict[int, tuple[list[Any], ListType]] | None = None,
    ) -> None:
        self._types, self._objects, self._memory = types, surroundings.objects, memory
        self._tensor_of = memory.borrowed if originals is None else memory.tensor
        self._tensors_of = memory.borrowed_rows if originals is None else memory.tensors
        self._lists = {header: items for header, (items, _) in (originals or {}).items()}

    def values(
        self, words: Sequence[int], unions: Sequence[Union], lengths_only: bool = False
    ) -> list[Any]:
        """A value is ABSENT if its variable has none, or has been left as it was."""
        values, first = [], 0
        for union in unions:
            offsets = {}
            for key in self._types.keys(union):
                offsets[key], rank = first, key[2]
                first += 1 if not rank else rank if lengths_only else 2 + 2 * rank
            values.append(self._value(words, union, (), offsets, lengths_only))
        return values

    def _value(
        self,
        words: Sequence[int],
        union: Union,
        path: Path,
        offsets: dict[Key, int],
        lengths_only: bool,
    ) -> Any:
        kind = union[0] if len(union) == 1 else self._types.by_tag[words[offsets[tag_key(path)]]]
        if isinstance(kind, Static):
            return ABSENT if kind in (UNBOUND, OPAQUE) else kind.value
        if isinstance(kind, Object):
            return self._objects[kind.number]
        if isinstance(kind, TupleType):
            within = (*path, self._types.tag(kind))
            items = [
                self._value(words, each, (*within, at), offsets, lengths_only)
                for at, each in enumerate(kind.items)
            ]
            if kind.names:
                return NamedResults(kind.names, items)
            return tuple(items) if kind.kind is tuple else kind.kind(*items)
        at = offsets[key_of(kind, path)]
        if isinstance(kind, NumberType):
            return _number(words[at], kind)
        if isinstance(kind, ListType):
            if words[at] not in self._lists:
                self.refill(self._lists.setdefault(words[at], []), words[at], kind)
            return self._lists[words[at]]
        if lengths_only:
            return Memory.stand_in(kind, words[at : at + kind.rank])
        return self._tensor_of(kind, words[at : at + 2 + 2 * kind.rank])

    def _layout(self, kind: ListType) -> tuple[Union, dict[Key, int], int]:
        """The types that its items may have, where their parts lie in a row, and a row's width."""
        union = self._types.items_of(kind)
        offsets, width = self._types.offsets(union)
        return union, offsets, max(1, width)

    def _types_in(
        self, rows: Array, union: Union, path: Path, offsets: dict[Key, int]
    ) -> Sequence[Type]:
        """Those that a place has in some row."""
        if len(union) == 1:
            return union
        return [self._types.by_tag[tag] for tag in np.unique(rows[:, offsets[tag_key(path)]])]

    def packed(self, header: int, kind: ListType) -> PackedNumbers | None:
        """A list as one array, if its items are numbers of one type, or arrays of one shape."""
        union, offsets, width = self._layout(kind)
        rows = self._memory.heap.list_words(header, width)
        kinds = self._types_in(rows, union, (), offsets) if len(rows) else ()
        only = kinds[0] if len(kinds) == 1 else None
        if isinstance(only, NumberType):
            return PackedNumbers(_column(rows, offsets, only).copy())
        if not isinstance(only, ArrayType):
            return None
        stack = self._memory.stacked(only, _array_words(rows, offsets, only))
        return None if stack is None else PackedNumbers(stack)

    def refill(self, items: list[Any], header: int, kind: ListType) -> None:
        self._fill(items, self._memory.heap.list_words(header, self._layout(kind)[2]), kind)

    def _fill(self, items: list[Any], rows: Array, kind: ListType) -> None:
        (union, offsets, _), run = self._layout(kind), current()
        added_bytes = (len(rows) - len(items)) * _BYTES_PER_NUMBER
        for charged in range(0, added_bytes, MAX_OBJECT_BYTES):
            run.charge(min(added_bytes - charged, MAX_OBJECT_BYTES))
        items.clear()
        for first in range(0, len(rows), _ITEMS_AT_A_TIME):
            run.refuel()
            items += self._values_at(rows[first : first + _ITEMS_AT_A_TIME], union, (), offsets)

    def _values_at(
        self, rows: Array, union: Union, path: Path, offsets: dict[Key, int]
    ) -> list[Any]:
        """What one place holds in each row."""
        if len(kinds := self._types_in(rows, union, path, offsets)) == 1:
            return self._values_of(kinds[0], rows, path, offsets)
        tags = rows[:, offsets[tag_key(path)]]
        by_tag = {
            tag: iter(self._values_of(kind, rows[tags == tag], path, offsets))
            for tag, kind in zip(map(self._types.tag, kinds), kinds, strict=True)
        }
        return [next(by_tag[tag]) for tag in tags.tolist()]

    def _values_of(self, kind: Type, rows: Array, path: Path, offsets: dict[Key, int]) -> list[Any]:
        if isinstance(kind, NumberType):
            return _numbers(_column(rows, offsets, kind, path), kind)
        if isinstance(kind, ArrayType):
            return self._tensors_of(kind, _array_words(rows, offsets, kind, path))
        if isinstance(kind, ListType):
            return self._lists_at(rows[:, offsets[key_of(kind, path)]].tolist(), kind)
        if isinstance(kind, TupleType) and kind.kind is tuple and kind.items and not kind.names:
            within = (*path, self._types.tag(kind))
            columns = [
                self._values_at(rows, each, (*within, at), offsets)
                for at, each in enumerate(kind.items)
            ]
            return [*zip(*columns, strict=True)]
        return [self._value(row, (kind,), path, offsets, False) for row in rows.tolist()]

    def _lists_at(self, headers: list[int], kind: ListType) -> list[list[Any]]:
        # They are known before they are filled, since one may hold another.
        new: dict[int, list[Any]] = {each: [] for each in headers if each not in self._lists}
        self._lists |= new
        lengths, rows = joined_lists(np.array([*new], INT64), self._layout(kind)[2])
        joined: list[Any] = []
        self._fill(joined, rows, kind)
        bounds = itertools.pairwise([0, *lengths.cumsum().tolist()])
        for items, (start, stop) in zip(new.values(), bounds, strict=True):
            items += joined[start:stop]
        return [self._lists[each] for each in headers]
