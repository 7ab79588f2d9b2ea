"""Lets an errand read, by their addresses, the words and records that Python laid out for it."""

from typing import Any

import numba
import numpy as np
from numba import types

from tensorwire.cpu.numba.simd import I64, Emitter, primitive


def record(fields: str) -> Any:
    return np.dtype([(name, np.int64) for name in fields.split()])


def reader_of(dtype: Any) -> Any:
    """Makes `record_at(table, index)`."""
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
