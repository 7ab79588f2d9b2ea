"""Writes tensors as JSON a slice at a time, so that neither the GIL nor the whole text is held."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import orjson
import pybase64

from tensorwire.formats.reply import Encoding, Piece
from tensorwire.kernels.json.numbers import FLOAT, LAYOUTS
from tensorwire.kernels.json.writer import LONGEST_ELEMENT, SLACK, write_elements
from tensorwire.tensor import DTYPE_NAMES, FLOAT32, INT64, UINT8, Array, raw_bytes

_SLICE_BYTES = 3 << 18
_FEW_ELEMENTS = 1024
_NAMES = {dtype: name.encode() for dtype, name in DTYPE_NAMES.items()}


def _text(values: Array, shape: Array, start: int) -> bytes:
    kind, width, _ = LAYOUTS[values.dtype]
    if kind == FLOAT and width == 2:
        values, width = values.astype(FLOAT32), 4
    room = np.empty(values.size * (LONGEST_ELEMENT + 2 * shape.size) + SLACK, UINT8)
    return room.data[
        : write_elements(values.view(UINT8), kind, width, shape, start, room)
    ].tobytes()


def write_list(array: Array, nested: bool = False) -> Iterator[Piece]:
    """A C-contiguous array, as one list or as nested ones."""
    flat, shape = array.ravel(), _listed_shape(array, nested)
    step = _SLICE_BYTES // (LONGEST_ELEMENT + 2 * shape.size)
    if not flat.size:
        yield b"[]"
    for start in range(0, flat.size, step):
        yield _text(flat[start : start + step], shape, start)


def _listed_shape(array: Array, nested: bool) -> Array:
    return np.array(array.shape if nested and array.ndim else (array.size,), INT64)


def _head(array: Array) -> bytes:
    return b'{"dtype":"%b","shape":%b,' % (_NAMES[array.dtype], orjson.dumps(array.shape))


def _write_tensor(array: Array, encoding: Encoding) -> Iterator[Piece]:
    if encoding == "base64":
        yield _head(array) + b'"base64":"'
        raw = raw_bytes(array)
        for start in range(0, len(raw), _SLICE_BYTES):
            yield pybase64.b64encode(raw[start : start + _SLICE_BYTES])
        yield b'"}'
    else:
        yield _head(array) + b'"data":'
        yield from write_list(array, encoding == "nested")
        yield b"}"


def write_tensors(
    tensors: Mapping[str, Array], encoding: Encoding, under: str | None = None
) -> Iterator[Piece]:
    """An object of named tensors, which may itself stand `under` a key."""
    opening = b'{"%b":{' % under.encode() if under else b"{"
    for name, array in tensors.items():
        yield opening + orjson.dumps(name) + b":"
        yield from _write_tensor(array, encoding)
        opening = b","
    yield b"}}" if under else b"}"


def write_result(array: Array, encoding: Encoding) -> Iterable[Piece]:
    """One op's reply. A small one is ready at once."""
    if encoding == "base64" or not 0 < array.size < _FEW_ELEMENTS:
        return write_tensors({"result": array}, encoding)
    text = _text(array.ravel(), _listed_shape(array, encoding == "nested"), 0)
    return [b'{"result":%b"data":%b}}' % (_head(array), text)]
