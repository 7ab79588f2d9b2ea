"""Helpers for NumPy arrays."""

import contextvars
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tensorwire.core.dtypes import complex_dtype, is_complex, real_dtype
from tensorwire.core.shapes import Shape

Array: TypeAlias = NDArray[Any]
Result = TypeVar("Result")

_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def quietly(function: Callable[..., Result], *arguments: Any) -> Result:
    """With NumPy's floating-point warnings off. `np.errstate` takes ten times as long."""
    return _QUIET.copy().run(function, *arguments)


def window(array: Array, box: Sequence[slice]) -> Array:
    """`array[box]`, but a view even of a scalar."""
    index: Any = (*box, ...)
    return np.asarray(array[index])


def as_pairs(array: Array) -> Array:
    """A view of a complex array with a last axis of real and imaginary. Others are as they are."""
    return array[..., None].view(real_dtype(array.dtype)) if is_complex(array.dtype) else array


def from_pairs(pairs: Array) -> Array:
    """The complex view of float32 or float64 whose last axis is contiguous and of length 2."""
    return pairs.view(complex_dtype(pairs.dtype))[..., 0]


def raw_bytes(array: Array) -> memoryview:
    """A C-contiguous array's bytes, uncopied. bfloat16 and empty arrays defeat `memoryview`."""
    return array.reshape(-1).view(np.uint8).data


def phantom(
    dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int] | None = None
) -> Array:
    """An array with no memory behind it, to try views on. Reading it would crash the process."""
    if strides is None:
        strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return as_strided(np.empty(1, f"V{dtype.itemsize}"), shape, strides)


def can_reshape(array: Array, shape: Shape) -> bool:
    """Whether that needs no copy."""
    try:
        array.reshape(shape, copy=False)
    except ValueError:
        return False
    return True
