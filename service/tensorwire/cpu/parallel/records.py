"""Records of int64 fields, which Python lays out and kernels read and write by name."""

from collections.abc import Iterable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types

from tensorwire.core.arrays import Array
from tensorwire.cpu.codegen.assembler import POINTER, Assembler
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.numba.primitive import Typed, primitive

WORD_BYTES = 8


def record(fields: str) -> Any:
    return np.dtype([(name, np.int64) for name in fields.split()])


def record_of(kind: Any) -> Any:
    """The dtype with a `NamedTuple`'s fields."""
    return record(" ".join(kind._fields))


def reader_of(dtype: Any) -> Any:
    """Makes `record_at(address, index)`."""
    kind = numba.from_dtype(dtype)

    @primitive
    def record_at(_code: Assembler, table: Elements, index: Elements) -> Typed:
        return Typed((table + index * dtype.itemsize).convert(POINTER), kind)

    return record_at


@primitive
def words_at(_code: Assembler, address: Elements) -> Typed:
    return Typed(address.convert(POINTER), types.CPointer(types.int64))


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

    @primitive
    def row_at(code: Assembler, header: Elements, index: Elements) -> Typed:
        word = code.integer(code.word(header, field_number)) + index * row_words
        return Typed(code.pointer(code.advance(header, word, WORD_BYTES)), kind)

    return row_at
