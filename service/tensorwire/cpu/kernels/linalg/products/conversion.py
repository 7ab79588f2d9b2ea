"""Widens a block of a factor to the dtype in which it is multiplied."""

import functools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT16, DType, is_float
from tensorwire.cpu.codegen.emitting import Buffer, Code, is_loadable
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.numba.simd import VECTOR_BYTES


@functools.cache
def is_read_as(source: DType, target: DType) -> bool:
    """Whether an emitted kernel can convert as it loads."""
    narrows = is_float(source) and source.itemsize > target.itemsize
    return is_loadable(source) and is_loadable(target) and not narrows


@emitted
def _widen_rows(code: Code, out: Buffer, source: Buffer) -> None:
    """A row fills a vector. Its last vector may overlap the one before."""
    (count, rows, columns), lanes = out.shape, VECTOR_BYTES // out.dtype.itemsize
    for member in code.range(0, count):
        for row in code.range(0, rows):
            for column in code.range(0, columns, lanes):
                index = member, row, column.at_most(columns - lanes)
                out.dense().store(source.dense().load(*index, lanes=lanes, dtype=out.dtype), *index)


def converted(matrices: Array, dtype: DType) -> Array:
    """A stack in `dtype`: itself, or a copy that is transposed if it was."""
    if matrices.dtype == dtype:
        return matrices
    if matrices.strides[2] != matrices.itemsize == matrices.strides[1]:
        return converted(matrices.mT, dtype).mT
    # NumPy widens float16 an element at a time.
    if (
        matrices.dtype == FLOAT16
        and is_read_as(FLOAT16, dtype)
        and matrices.strides[2] == matrices.itemsize
        and matrices.shape[2] * dtype.itemsize >= VECTOR_BYTES
    ):
        out = np.empty(matrices.shape, dtype)
        _widen_rows(out, matrices)
        return out
    return matrices.astype(dtype, order="C")
