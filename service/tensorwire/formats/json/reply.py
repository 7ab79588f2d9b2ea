"""The service's JSON replies, whose floats are written by a kernel."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, UINT8
from tensorwire.core.shapes import Shape
from tensorwire.formats.json.kernels import writer
from tensorwire.formats.json.tensor_writer import TensorWriter, most_bytes
from tensorwire.formats.reply import Encoding, Piece
from tensorwire.request.fields import RESULT

# For its `unchecked`, since numba's look at the types would take longer than a short list.
_WRITE_LISTS: Any = writer.write_lists


@functools.lru_cache(256)
def _list_sizes(shape: Shape) -> tuple[Array, int]:
    """How many numbers a list holds at each level, and the room for all their text."""
    return np.cumprod(shape[::-1]), most_bytes(FLOAT64, len(shape), shape) + writer.SLACK


def write_floats(numbers: Array) -> bytes:
    sizes, room = _list_sizes(numbers.shape)
    raw, text = np.frombuffer(numbers, UINT8), np.empty(room, UINT8)
    return text[: _WRITE_LISTS.unchecked(raw, numbers.itemsize == 4, sizes, text)].tobytes()


_WRITER = TensorWriter(write_floats)
write_tensors, write_list = _WRITER.write_tensors, _WRITER.write_list


def write_results(results: Mapping[str, Array], encoding: Encoding) -> Iterable[Piece]:
    """One op's reply."""
    return write_tensors(results, encoding, None if RESULT in results else "outputs")
