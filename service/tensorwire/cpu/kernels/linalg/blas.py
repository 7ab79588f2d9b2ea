"""BLAS and LAPACK, on the calling thread alone, without the GIL and without copies.

Every call goes through here. NumPy's `@`, `dot` and `linalg`, and SciPy's `linalg`, would run on
the host's threads, and their bits would depend on how many those are.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, DType
from tensorwire.cpu.kernels.linalg.blas_library import ARGUMENTS, Library, library
from tensorwire.errors import TensorwireError

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_ROUTINE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * ARGUMENTS)


class Each(NamedTuple):
    """An argument of `call` that differs for each member of a batch, along its first axis."""

    stack: Array


def integers(*shape: int) -> Array:
    """Zeros of the library's integer type, for pivots, `iwork` and `info`."""
    return np.zeros(shape, library().integer)


def _integer(value: int, dtype: DType) -> Any:
    if dtype == INT64:
        return ctypes.c_int64(value)
    if value >= 2**31:
        detail = f"A length of {value:,} is past the 32-bit integers of this machine's BLAS."
        raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": 2**31 - 1, "got": value})
    return ctypes.c_int32(value)


def is_column_major(matrices: Array) -> bool:
    """Whether BLAS can read the last two axes where they are."""
    rows, columns = matrices.shape[-2:]
    down, across = matrices.strides[-2:]
    size = matrices.itemsize
    return (rows <= 1 or down == size) and (
        columns <= 1 or (across >= rows * size and across % size == 0)
    )


def _leading_dimension(matrices: Array) -> int:
    if matrices.size and not is_column_major(matrices):
        raise ValueError(f"BLAS cannot read a matrix with the strides {matrices.strides}.")
    rows, columns = matrices.shape[-2:]
    return max(1, rows, matrices.strides[-1] // matrices.itemsize if columns > 1 else 0)


@functools.cache
def _look_up(found: Library, routine: str) -> tuple[int, Callable[..., None]]:
    address = found.address(routine)
    return address, _ROUTINE(address)


def call(routine: str, dtype: DType, *arguments: Array | Each | bytes | complex) -> None:
    """Run `routine`, named without its letter for `dtype`, with the arguments of its manual.

    A flag is `bytes`, an integer an `int`, and a scalar of `dtype` a `float` or `complex`. A matrix
    is column-major, and brings its leading dimension as the next argument. If some arguments are
    `Each`, the routine runs once for each member.
    """
    found = library()
    real = ctypes.c_float if dtype.char in "fF" else ctypes.c_double
    addresses: list[int] = []
    steps, count, scalars = np.zeros(ARGUMENTS, INT64), 1, []
    for argument in arguments:
        scalar: Any
        if isinstance(argument, bytes):
            scalar = ctypes.c_char(argument)
        elif isinstance(argument, int | np.integer):
            scalar = _integer(int(argument), found.integer)
        elif isinstance(argument, float | complex):
            scalar = (real * 2)(argument.real, argument.imag)
        else:
            batched = isinstance(argument, Each)
            array = argument.stack if isinstance(argument, Each) else argument
            if batched:
                count, steps[len(addresses)] = len(array), array.strides[0]
            addresses.append(array.ctypes.data)
            if array.ndim - batched < 2:
                continue
            scalar = _integer(_leading_dimension(array), found.integer)
        scalars.append(scalar)
        addresses.append(ctypes.addressof(scalar))
    addresses += [1] * (ARGUMENTS - len(addresses))
    address, function = _look_up(found, _PREFIXES[dtype.char] + routine)
    with found.one_thread():
        if count == 1:
            function(*addresses)
        else:
            # Imported here, so that a helper process, which gets one matrix, never loads numba.
            from tensorwire.cpu.kernels.linalg.blas_loop import call_repeatedly

            call_repeatedly(address, np.array(addresses, INT64), steps, count)


def _as_transposed(matrices: Array) -> tuple[bytes, Array]:
    """The flag and the column-major matrices with which `gemm` reads their transposes."""
    if is_column_major(matrices):
        return b"T", matrices
    return b"N", (matrices if is_column_major(matrices.mT) else matrices.copy()).mT


def multiply(target: Array, left: Array, right: Array, scale: float = 1, keep: float = 0) -> None:
    """`target = scale * left @ right + keep * target`, for matrices or equally long stacks.

    `target` is row-major or column-major. So are the factors, or they are copied.
    """
    if not is_column_major(target.mT):
        target, left, right = target.mT, right.mT, left.mT
    (first_flag, first), (second_flag, second) = _as_transposed(right), _as_transposed(left)
    a, b, c = (Each(x) if x.ndim == 3 else x for x in (first, second, target.mT))
    sizes = target.shape[-1], target.shape[-2], left.shape[-1]
    call("gemm", target.dtype, first_flag, second_flag, *sizes, float(scale), a, b, float(keep), c)
