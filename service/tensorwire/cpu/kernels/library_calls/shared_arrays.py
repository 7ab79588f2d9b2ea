"""Arrays in an anonymous file that two processes map, and their descriptions in JSON."""

import mmap
import os
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES

_ALIGNMENT = 64
_DTYPES = {name: dtype for dtype, name in DTYPE_NAMES.items()}


class Placement(TypedDict):
    dtype: str
    shape: list[int]
    # The axes, outermost first. A layout is kept, since a sum's bits may depend on it.
    order: list[int]
    offset: int


def _view(memory: mmap.mmap, placement: Placement) -> Array:
    """Raises for a dtype that is not ours, and for elements that lie outside the file."""
    shape, order = placement["shape"], placement["order"]
    stored = [shape[axis] for axis in order]
    if min([placement["offset"], *stored]) < 0:
        raise ValueError("A length or an offset is negative.")
    array: Array = np.ndarray(stored, _DTYPES[placement["dtype"]], memory, placement["offset"])
    return array.transpose(np.argsort(order))


def write(
    file: int, arrays: Sequence[Array], copy: Callable[[Array, Array], Any]
) -> list[Placement]:
    placements, end = [], 0
    for array in arrays:
        order = np.argsort(-np.abs(array.strides), stable=True).tolist()
        dtype = DTYPE_NAMES[array.dtype]
        placements.append(Placement(dtype=dtype, shape=list(array.shape), order=order, offset=end))
        end += -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
    # An empty file cannot be mapped.
    os.ftruncate(file, max(end, 1))
    for target, array in zip(read(file, placements, writable=True), arrays, strict=True):
        if array.size:
            copy(target, array)
    return placements


def read(file: int, placements: Sequence[Placement], writable: bool) -> list[Array]:
    """The file's memory is freed once it is closed and these arrays are gone."""
    memory = mmap.mmap(file, 0, access=mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ)
    return [_view(memory, placement) for placement in placements]
