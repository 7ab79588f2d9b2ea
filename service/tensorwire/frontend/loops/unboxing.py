"""Turns a run's values into the words of native code.

Lists and containers of one type go over together, so that many short ones cost little.
"""

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, DType
from tensorwire.frontend import python
from tensorwire.frontend.loops.containers import (
    CONTAINERS,
    KEYS,
    key_shape,
    key_words,
    list_count,
)
from tensorwire.frontend.loops.forms import (
    column_of,
    columns_of,
    form_of,
    forms_in,
    not_in,
    type_of_form,
)
from tensorwire.frontend.loops.memory import Memory
from tensorwire.frontend.loops.places import Surroundings, items_of
from tensorwire.frontend.loops.types import (
    OPAQUE,
    ArrayType,
    Key,
    ListType,
    NumberType,
    TupleType,
    Type,
    Types,
    Union,
    key_of,
    tag_key,
)
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.values.containers import Deque
from tensorwire.frontend.python.values.iteration import polled

WORD, FLOAT = struct.Struct("q"), struct.Struct("d")
Path = tuple[int, ...]


class Batch(NamedTuple):
    """Some lists or containers of one type."""

    kind: Any
    objects: list[Any]
    # A row for each, with a header for each of its lists.
    headers: Array


def has_headers(kind: Type) -> bool:
    return isinstance(kind, ListType) or (isinstance(kind, TupleType) and kind.kind in CONTAINERS)


def lists_in(kind: Any) -> list[Any]:
    """The types of the lists that a list or a container is made of."""
    if isinstance(kind, ListType):
        return [kind]
    return [own for (own,) in kind.items[: list_count(kind.kind)]]


def header_places(types: Types, kind: Any, path: Path, offsets: dict[Key, int]) -> list[int]:
    """Where the headers of those lists lie in a row of words."""
    if isinstance(kind, ListType):
        return [offsets[key_of(kind, path)]]
    within = (*path, types.tag(kind))
    return [offsets[key_of(own, (*within, at))] for at, own in enumerate(lists_in(kind))]


def number_word(value: Any, dtype: DType) -> int:
    if type(value) is Tensor:
        value = value.array()[()]
    if dtype == FLOAT64:
        return WORD.unpack(FLOAT.pack(value))[0]  # type: ignore[no-any-return]
    if dtype in (INT64, BOOL):
        return int(value)
    return WORD.unpack(np.array(value, dtype).tobytes().ljust(WORD.size, b"\0"))[0]  # type: ignore[no-any-return]


def column(rows: Array, offsets: dict[Key, int], kind: NumberType, path: Path = ()) -> Array:
    """The numbers of one type and place in a list's rows of words."""
    per_word = INT64.itemsize // kind.dtype.itemsize
    return rows.view(kind.dtype)[:, offsets[key_of(kind, path)] * per_word]


def _may_hold_arrays(kind: Any) -> bool:
    if isinstance(kind, TupleType):
        return any(_may_hold_arrays(each) for union in kind.items for each in union)
    if isinstance(kind, ListType):
        return any(map(_may_hold_arrays, kind.family))  # type: ignore[call-overload]
    return isinstance(kind, ArrayType)


def _entries_of(keys: list[Any], union: Union) -> Array:
    """As `ir.tables` describes them."""
    if (shape := key_shape(union)) is None:
        return np.zeros((0, 1), INT64)
    words = key_words(keys, shape, column_of)
    rows = np.zeros((len(keys), 1 + len(words)), INT64)
    for at, (numbers, dtype) in enumerate(words, 1):
        if Tensor in map(type, numbers) or np.isnan(array := np.array(numbers, dtype)).any():
            raise NotCompiledError("a key is NaN, or is yet to be computed")
        # The sum makes the two zeros one.
        rows[:, at] = (array + 0).view(INT64)
    return rows


class Unboxer:
    def __init__(self, types: Types, surroundings: Surroundings, memory: Memory) -> None:
        self._types, self._surroundings, self._memory = types, surroundings, memory
        # For each of an object's lists, its header by the object's id.
        self._headers: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self.batches: list[Batch] = []

    def tensors(self, value: Any, kind: Type, holder: Hashable, path: Path = ()) -> Iterator[Any]:
        """Each array within a value, with its holder and its key there."""
        if isinstance(kind, ArrayType):
            yield value, (holder, key_of(kind, path))
        elif has_headers(kind):
            last = lists_in(kind)[-1]
            for item in python.iterate(columns_of([value])[-1]) if _may_hold_arrays(last) else ():
                yield from self.tensors(item, self._surroundings.type_of(item), last)
        elif isinstance(kind, TupleType):
            within = (*path, self._types.tag(kind))
            for at, (item, (own,)) in enumerate(zip(items_of(value), kind.items, strict=True)):
                yield from self.tensors(item, own, holder, (*within, at))

    def words(self, value: Any, kind: Type, union: Union) -> list[int]:
        offsets, width = self._types.offsets(union)
        words = [0] * width
        try:
            self._put(value, kind, (), offsets, words)
        except OverflowError:
            raise NotCompiledError("an integer has more than 64 bits") from None
        return words

    def _put(self, value: Any, kind: Type, path: Path, offsets: dict[Key, int], words: Any) -> None:
        if (at := offsets.get(tag_key(path))) is not None:
            words[at] = self._types.tag(kind)
        if isinstance(kind, NumberType):
            words[offsets[key_of(kind, path)]] = number_word(value, kind.dtype)
        elif isinstance(kind, ArrayType):
            first, lent = offsets[key_of(kind, path)], self._memory.lend(value)
            words[first : first + len(lent)] = lent
        elif has_headers(kind):
            places = header_places(self._types, kind, path, offsets)
            for at, header in zip(places, self._headers_of([value], kind)[0].tolist(), strict=True):
                words[at] = header
        elif isinstance(kind, TupleType):
            within = (*path, self._types.tag(kind))
            for at, (item, (own,)) in enumerate(zip(items_of(value), kind.items, strict=True)):
                self._put(item, own, (*within, at), offsets, words)

    def _headers_of(self, objects: list[Any], kind: Any) -> Array:
        """A row for each object."""
        known = [self._headers[at] for at, _ in enumerate(lists_in(kind))]
        if fresh := not_in(known[0], objects):
            headers = self._new_lists(ordered := [*fresh.values()], kind)
            for by_id, new in zip(known, headers, strict=True):
                by_id.update(zip(fresh, new.tolist(), strict=True))
            self.batches.append(Batch(kind, ordered, np.array(headers).T))
            if len(fresh) == len(objects):
                return self.batches[-1].headers
        return np.array([[*map(by_id.__getitem__, map(id, objects))] for by_id in known]).T

    def _new_lists(self, objects: list[Any], kind: Any) -> list[Array]:
        """The headers of each of the lists that the objects are made of."""
        heap, lengths = self._memory.heap, np.fromiter(map(len, objects), INT64, len(objects))
        columns, kinds = columns_of(objects), lists_in(kind)
        headers = [
            heap.new_lists(self._rows(items, self._types.items_of(own)), lengths)
            for items, own in zip(columns, kinds[-len(columns) :], strict=True)
        ]
        if isinstance(kind, ListType) or kind.kind is Deque:
            return headers
        rows = _entries_of(columns[0], self._types.items_of(kinds[KEYS]))
        # Native code builds an index when it first needs one.
        index = heap.new_lists(rows[:0], np.zeros_like(lengths), known=lengths)
        return [heap.new_lists(rows, lengths), index, *headers]

    def _rows(self, items: list[Any], union: Union) -> Array:
        offsets, width = self._types.offsets(union)
        rows, forms = np.zeros((len(items), max(1, width)), INT64), forms_in(items)
        if forms and len(forms) == 1:
            self._fill(rows, items, type_of_form(*forms), offsets, are_plain=True)
        elif len(known := self._surroundings.known_types(items)) == 1 and None not in known:
            self._fill(rows, items, next(iter(known)), offsets, are_plain=False)
        elif width:
            for kind, positions in self._grouped(items, bool(forms)).items():
                some = rows[positions]
                self._fill(some, [*map(items.__getitem__, positions)], kind, offsets, bool(forms))
                rows[positions] = some
        return rows

    def _grouped(self, items: list[Any], are_plain: bool) -> dict[Type, list[int]]:
        """The positions of the items of each type."""
        if are_plain:
            kinds: list[Type] = [*map(type_of_form, map(form_of, polled(items)))]
        else:
            kinds = [*map(self._surroundings.type_of, polled(items))]
        # Most are one object, and a type is slow to hash.
        by_identity = defaultdict(list)
        groups: defaultdict[Type, list[int]] = defaultdict(list)
        for position, identity in enumerate(map(id, kinds)):
            by_identity[identity].append(position)
        for positions in by_identity.values():
            groups[kinds[positions[0]]] += positions
        if OPAQUE in groups:
            raise OverflowError
        return groups

    def _fill(
        self, rows: Array, items: list[Any], kind: Any, offsets: dict[Key, int], are_plain: bool
    ) -> None:
        """The items have one type. Plain ones are real numbers, or tuples of those."""
        if (at := offsets.get(tag_key(()))) is not None:
            rows[:, at] = self._types.tag(kind)
        if has_headers(kind):
            rows[:, header_places(self._types, kind, (), offsets)] = self._headers_of(items, kind)
        elif not are_plain:
            for row, item in zip(rows, python.iterate(items), strict=True):
                self._put(item, kind, (), offsets, row)
        elif isinstance(kind, NumberType):
            column(rows, offsets, kind)[:] = np.array(items, kind.dtype)
        else:
            tag = self._types.tag(kind)
            for at, (own,) in enumerate(kind.items):
                column(rows, offsets, own, (tag, at))[:] = np.array(column_of(items, at), own.dtype)
