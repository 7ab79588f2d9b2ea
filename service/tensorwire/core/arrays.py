"""Helpers for NumPy arrays."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def window(array: Array, box: Sequence[slice]) -> Array:
    """`array[box]`, but a view even of a scalar."""
    index: Any = (*box, ...)
    return np.asarray(array[index])


def raw_bytes(array: Array) -> memoryview:
    """A C-contiguous array's bytes, uncopied. bfloat16 and empty arrays defeat `memoryview`."""
    return array.reshape(-1).view(np.uint8).data
