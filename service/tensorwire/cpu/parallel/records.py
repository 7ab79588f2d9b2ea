"""Records of int64 fields, which Python lays out and kernels read and write by name."""

from collections.abc import Iterable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.simd import I64, Emitter, primitive

WORD_BYTES = 8


def record(fields: str) -> Any:
    return np.dtype([(name, np.int64) for name in fields.split()])


def record_of(kind: Any) -> Any:
    """The dtype with a `NamedTuple`'s fields."""
    return record(" ".join(kind._fields))


def reader_of(dtype: Any) -> Any:
    """Makes `record_at(address, index)`."""
    kind = numba.from_dtype(dtype)

    def emit(context: Any, builder: Any, table: Any, index: Any) -> Any:
        address = builder.add(table, builder.mul(index, I64(dtype.itemsize)))
        return builder.inttoptr(address, context.get_value_type(kind))

    @primitive
    def record_at(_table: Any, _index: Any) -> Emitter:
        return kind, emit

    return record_at


@primitive
def words_at(_address: Any) -> Emitter:
    return types.CPointer(types.int64), lambda _, b, address: b.inttoptr(address, I64.as_pointer())


class Packer:
    """Packs a header and its tables into one array. It holds no address, and so can be copied."""

    def __init__(self, header_kind: Any) -> None:
        self.words: list[int] = [0] * len(header_kind._fields)

    def add(self, rows: Iterable[Sequence[int]]) -> int:
        """Returns the number of the table's first word, for a field of the header."""
        first = len(self.words)
        for row in rows:
            self.words += row
        return first

    def finish(self, header: Sequence[int]) -> Array:
        return np.array([*header, *self.words[len(header) :]], np.int64)


def table_reader(header_kind: Any, field: str, row_kind: Any = None) -> Any:
    """Makes `row_at(header, index)` for a packed table. With no kind, that is a pointer."""
    kind = numba.from_dtype(record_of(row_kind)) if row_kind else types.CPointer(types.int64)
    row_words, field_number = (
        len(row_kind._fields) if row_kind else 1,
        header_kind._fields.index(field),
    )

    def emit(context: Any, builder: Any, header: Any, index: Any) -> Any:
        words = builder.bitcast(header, I64.as_pointer())
        first = builder.load(builder.gep(words, [I64(field_number)]))
        row = builder.gep(words, [builder.add(first, builder.mul(index, I64(row_words)))])
        return builder.bitcast(row, context.get_value_type(kind))

    @primitive
    def row_at(_header: Any, _index: Any) -> Emitter:
        return kind, emit

    return row_at
