"""Lets an errand read, by their addresses, the words and records that Python laid out for it."""

from typing import Any

import numba
import numpy as np
from numba import types

from tensorwire.cpu.codegen.assembler import POINTER, Assembler
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.numba.primitive import Typed, primitive


def record(fields: str) -> Any:
    return np.dtype([(name, np.int64) for name in fields.split()])


def reader_of(dtype: Any) -> Any:
    """Makes `record_at(table, index)`."""
    kind = numba.from_dtype(dtype)

    @primitive
    def record_at(_code: Assembler, table: Elements, index: Elements) -> Typed:
        return Typed((table + index * dtype.itemsize).convert(POINTER), kind)

    return record_at


@primitive
def words_at(_code: Assembler, address: Elements) -> Typed:
    return Typed(address.convert(POINTER), types.CPointer(types.int64))
