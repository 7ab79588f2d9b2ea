"""Turns the words of native code into a run's values.

A list or a container is made empty, and filled later along with others of its type.
"""

import ast
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64, INT64
from tensorwire.cpu.loops import UnrepresentableError, layout
from tensorwire.frontend.loops import journals
from tensorwire.frontend.loops.containers import (
    ENTRIES,
    FACTORY,
    INDEX,
    KEYS,
    VALUES,
    OpenTuple,
    entry_width,
)
from tensorwire.frontend.loops.interpreted import REAL_TYPES
from tensorwire.frontend.loops.memory import Memory
from tensorwire.frontend.loops.places import Surroundings
from tensorwire.frontend.loops.types import (
    OPAQUE,
    UNBOUND,
    ArrayType,
    Closure,
    Flavor,
    Key,
    ListType,
    NumberType,
    Object,
    Static,
    TupleType,
    Types,
    Union,
    key_of,
    tag_key,
)
from tensorwire.frontend.loops.unboxing import (
    FLOAT,
    WORD,
    Batch,
    Path,
    column,
    has_headers,
    header_places,
    lists_in,
)
from tensorwire.frontend.numpy.conversions import PackedNumbers
from tensorwire.frontend.numpy.objects import NamedResults
from tensorwire.frontend.python.run import MAX_OBJECT_BYTES, current
from tensorwire.frontend.python.values.containers import DefaultDict, Deque
from tensorwire.frontend.python.values.objects import ABSENT

# A pointer and an object, and for a table's entry a key, a value and their place in it.
_BYTES_PER_ITEM, _BYTES_PER_ENTRY = 40, 120
# What it takes to remember a list or a container by its header.
_BYTES_PER_HOLDER = 192
_ITEMS_AT_A_TIME = 1 << 14


def _number(word: int, kind: NumberType) -> Any:
    make = REAL_TYPES[kind]
    if kind.dtype == FLOAT64:
        return make(FLOAT.unpack(WORD.pack(word))[0])
    if kind.dtype in (INT64, BOOL):
        return make(word & 1 if kind.dtype == BOOL else word)
    return make(np.frombuffer(WORD.pack(word), kind.dtype, 1)[0])


def _numbers(numbers: Array, kind: NumberType) -> list[Any]:
    if kind.flavor is Flavor.NUMPY:
        return [*numbers]
    plain: list[Any] = numbers.tolist()
    return plain if kind.flavor is Flavor.PYTHON else [*map(REAL_TYPES[kind], plain)]


def _array_words(rows: Array, offsets: dict[Key, int], kind: ArrayType, path: Path = ()) -> Array:
    first = offsets[key_of(kind, path)]
    return rows[:, first : first + 2 + 2 * kind.rank]


def _charge_growth(objects: list[Any], count: int, item_bytes: int) -> None:
    """For objects that are about to hold `count` items in all."""
    added_bytes = (count + len(objects) - sum(map(len, objects))) * item_bytes
    for charged in range(0, added_bytes, MAX_OBJECT_BYTES):
        current().charge(min(added_bytes - charged, MAX_OBJECT_BYTES))


class Boxer:
    """With no `originals`, native code is only waiting, so it gives copies and borrowed arrays."""

    def __init__(
        self,
        types: Types,
        surroundings: Surroundings,
        memory: Memory,
        originals: list[Batch] | None = None,
    ) -> None:
        self._types, self._objects, self._heap = types, surroundings.objects, memory.heap
        self._memory, self._gives_copies = memory, originals is None
        self._tensor_of = memory.borrowed if originals is None else memory.tensor
        self._tensors_of = memory.borrowed_rows if originals is None else memory.tensors
        # By their first headers.
        self._made: dict[int, Any] = {}
        for _, objects, headers in originals or ():
            self._made.update(zip(headers[:, 0].tolist(), objects, strict=True))
        # The tables that the loop has made and `compact` has seen, by their type and first header.
        self._compacted: dict[tuple[TupleType, int], Any] = {}
        self._unfilled: list[Batch] = []
        self._frame = surroundings.frame_of(None)
        self._functions: dict[ast.AST, Any] = {}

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
        self.refill()
        return values

    def _value(
        self,
        words: Sequence[int],
        union: Union,
        path: Path,
        offsets: dict[Key, int],
        lengths_only: bool = False,
    ) -> Any:
        kind = union[0] if len(union) == 1 else self._types.by_tag[words[offsets[tag_key(path)]]]
        if isinstance(kind, Static) and isinstance(kind.value, Closure):
            return self._function(kind.value.node)
        if isinstance(kind, Static):
            return ABSENT if kind in (UNBOUND, OPAQUE) else kind.value
        if isinstance(kind, Object):
            return self._objects[kind.number]
        if has_headers(kind):
            headers = [words[at] for at in header_places(self._types, kind, path, offsets)]
            return self._with_headers(np.array([headers]), kind)[0]
        if isinstance(kind, TupleType) and kind.kind is OpenTuple:
            (own,), places = lists_in(kind), header_places(self._types, kind, path, offsets)
            return tuple(self._items(self._rows(np.array([words[places[0]]]), own)[0], own))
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
        assert isinstance(kind, ArrayType)
        if lengths_only:
            return Memory.stand_in(kind, words[at : at + kind.rank])
        return self._tensor_of(kind, words[at : at + 2 + 2 * kind.rank])

    def _column(self, rows: Array, union: Union, path: Path, offsets: dict[Key, int]) -> list[Any]:
        """As `_value`, for many rows at once."""
        if len(union) > 1:
            tags, by_tag = rows[:, offsets[tag_key(path)]], self._types.by_tag
            groups = {
                tag: iter(self._column(rows[tags == tag], (by_tag[tag],), path, offsets))
                for tag in {*tags.tolist()}
            }
            return [*map(next, map(groups.__getitem__, tags.tolist()))]
        (kind,) = union
        if isinstance(kind, NumberType):
            return _numbers(column(rows, offsets, kind, path), kind)
        if isinstance(kind, ArrayType):
            return self._tensors_of(kind, _array_words(rows, offsets, kind, path))
        if has_headers(kind):
            places = header_places(self._types, kind, path, offsets)
            return self._with_headers(rows[:, places], kind)
        if isinstance(kind, TupleType) and kind.kind is tuple and kind.items and not kind.names:
            within, items = (*path, self._types.tag(kind)), enumerate(kind.items)
            parts = [self._column(rows, each, (*within, at), offsets) for at, each in items]
            return [*zip(*parts, strict=True)]
        return [self._value(row, union, path, offsets) for row in rows.tolist()]

    def _function(self, node: ast.FunctionDef | ast.Lambda) -> Any:
        """One that the loop's own statements define. It needs only their frame."""
        if self._gives_copies:
            raise UnrepresentableError
        if node not in self._functions and isinstance(node, ast.Lambda):
            self._functions[node] = self._frame.evaluate(node)
        elif node not in self._functions and isinstance(node, ast.FunctionDef):
            self._frame.execute(node)
            self._functions[node] = self._frame[node.name]
        return self._functions[node]

    def _empty(self, kind: Any) -> Any:
        if self._gives_copies and kind.kind in (set, DefaultDict):
            # The copy of a set would have another order, and a look at the other may change it.
            raise UnrepresentableError
        made = kind.kind()
        if kind.kind is DefaultDict:
            made.default_factory = self._value((), kind.items[FACTORY], (), {})
        return made

    def _with_headers(self, headers: Array, kind: Any) -> list[Any]:
        if not self._gives_copies:
            self._heap.count(len(headers) * _BYTES_PER_HOLDER)
        made, firsts = self._made, headers[:, 0].tolist()
        if fresh := {first: at for at, first in enumerate(firsts) if first not in made}:
            if isinstance(kind, ListType):
                objects: list[Any] = [[] for _ in fresh]
            else:
                objects = [self._empty(kind) for _ in fresh]
            if self._compacted:
                keys = ((kind, first) for first in fresh)
                objects = [*map(self._compacted.get, keys, objects)]
            made.update(zip(fresh, objects, strict=True))
            self._unfilled.append(Batch(kind, objects, headers[[*fresh.values()]]))
        return [*map(made.__getitem__, firsts)]

    def _rows(self, headers: Array, kind: ListType) -> tuple[Array, list[int]]:
        """The words of the items of some lists, and their lengths."""
        width = self._types.offsets(self._types.items_of(kind))[1]
        return self._heap.list_words(headers, max(1, width))

    def _items(self, rows: Array, kind: ListType) -> Iterator[Any]:
        union = self._types.items_of(kind)
        offsets, _ = self._types.offsets(union)

        def piece(first: int) -> list[Any]:
            current().refuel()
            return self._column(rows[first : first + _ITEMS_AT_A_TIME], union, (), offsets)

        return itertools.chain.from_iterable(map(piece, range(0, len(rows), _ITEMS_AT_A_TIME)))

    def packed(self, header: int, kind: ListType) -> PackedNumbers | None:
        """One list as an array, if its items are numbers of one type, or arrays of one shape."""
        rows, _ = self._rows(np.array([header]), kind)
        union = self._types.items_of(kind)
        offsets, _ = self._types.offsets(union)
        if len(union) > 1 and len(tags := np.unique(rows[:, offsets[tag_key(())]])) == 1:
            union = (self._types.by_tag[tags[0]],)
        only = union[0] if len(union) == 1 and len(rows) else None
        if isinstance(only, NumberType):
            return PackedNumbers(column(rows, offsets, only).copy())
        if not isinstance(only, ArrayType):
            return None
        stack = self._memory.stacked(only, _array_words(rows, offsets, only))
        return None if stack is None else PackedNumbers(stack)

    def refill(self, *batches: Batch) -> None:
        """These, and whatever new lists and containers they hold."""
        self._unfilled += batches
        while self._unfilled:
            batch = self._unfilled.pop()
            is_sequence = isinstance(batch.kind, ListType) or batch.kind.kind is Deque
            (self._refill_sequences if is_sequence else self._refill_tables)(batch)

    def _refill_sequences(self, batch: Batch) -> None:
        (kind,), headers = lists_in(batch.kind), batch.headers[:, 0]
        rows, lengths = self._rows(headers, kind)
        _charge_growth(batch.objects, len(rows), _BYTES_PER_ITEM)
        items, changes = self._items(rows, kind), self._heap.fields(headers, layout.CHANGES)
        for sequence, length, is_changed in zip(batch.objects, lengths, changes, strict=True):
            # Any change to a deque ends the iterators that are open on it.
            if type(sequence) is Deque and not is_changed and len(sequence) == length:
                next(itertools.islice(items, length, length), None)
            else:
                sequence.clear()
                sequence.extend(itertools.islice(items, length))

    def _refill_tables(self, batch: Batch, has_values: bool = True) -> None:
        heap, kinds, headers = self._heap, lists_in(batch.kind), batch.headers.T
        entries, lengths = heap.list_words(headers[ENTRIES], entry_width(self._types, kinds[KEYS]))
        marks, values = entries[:, 0], itertools.repeat(None)
        _charge_growth(batch.objects, len(marks), _BYTES_PER_ENTRY)
        keys = self._items(self._rows(headers[KEYS], kinds[KEYS])[0], kinds[KEYS])
        if has_values and len(kinds) > VALUES:
            rows, _ = self._rows(headers[VALUES], kinds[VALUES])
            values = self._items(rows[marks == 0], kinds[VALUES])  # type: ignore[assignment]
        counts = (
            heap.fields(headers[INDEX], layout.KNOWN),
            heap.fields(headers[ENTRIES], layout.REMOVED),
        )
        stop = 0
        for table, length, known, removed in zip(batch.objects, lengths, *counts, strict=True):
            own, stop = itertools.islice(keys, length), stop + length
            if known == layout.CLEARED or self._gives_copies:
                table.clear()
                known = 0
            if removed:
                own = journals.replay(table, [*own], marks[stop - length : stop], known)  # type: ignore[assignment]
            journals.add_all(table, own, values)

    def compact(self, kind: TupleType, words: Sequence[int]) -> None:
        """Take the removed entries out of a table, once its real one has seen them go."""
        heap, kinds, headers = self._heap, lists_in(kind), np.array([words[: len(lists_in(kind))]])
        if (table := self._made.get(words[ENTRIES])) is None:
            table = self._compacted.setdefault((kind, words[ENTRIES]), self._empty(kind))
        self._refill_tables(Batch(kind, [table], headers), has_values=False)
        entries, _ = heap.list_words(headers[:, ENTRIES], entry_width(self._types, kinds[KEYS]))
        stays = entries[:, 0] == 0
        entries[: len(table)] = entries[stays]
        for at in range(KEYS, len(kinds)):
            rows, _ = self._rows(headers[:, at], kinds[at])
            rows[: len(table)] = rows[stays]
        for at, header in enumerate(words[: len(kinds)]):
            heap.set_field(header, layout.LIST_LENGTH, 0 if at == INDEX else len(table))
        heap.set_field(words[INDEX], layout.KNOWN, len(table))
        heap.set_field(words[ENTRIES], layout.REMOVED, 0)
