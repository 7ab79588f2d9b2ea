"""Writes tensors as JSON a slice at a time, so that neither the GIL nor the whole text is held."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import orjson
import pybase64

from tensorwire.core.arrays import Array, as_pairs, raw_bytes
from tensorwire.core.dtypes import DTYPE_NAMES, FLOAT32, INT64, UINT8, DType, is_complex
from tensorwire.core.shapes import Shape
from tensorwire.formats.json.kernels.numbers import FLOAT, LAYOUTS
from tensorwire.formats.json.kernels.writer import LONGEST_ELEMENT, SLACK, write_elements
from tensorwire.formats.reply import Encoding, Piece
from tensorwire.graph.fields import RESULT

_SLICE_BYTES = 3 << 18
_FEW_ELEMENTS = 1024


class _Listing(NamedTuple):
    """How an array of some dtype and shape is written."""

    head: bytes
    shape: Array
    element_bytes: int


@functools.lru_cache(256)
def _listing(dtype: DType, shape: Shape, nested: bool) -> _Listing:
    head = b'{"dtype":"%b","shape":%b,' % (DTYPE_NAMES[dtype].encode(), orjson.dumps(shape))
    if is_complex(dtype):
        shape = (*shape, 2)
    lengths = shape if nested and shape else (math.prod(shape),)
    return _Listing(head, np.array(lengths, INT64), LONGEST_ELEMENT + 2 * len(lengths))


def _numbers(array: Array) -> Array:
    """A C-contiguous array, flat, with a complex element as two numbers."""
    return as_pairs(array).ravel()


def _text(values: Array, listing: _Listing, start: int) -> bytes:
    kind, width, _ = LAYOUTS[values.dtype]
    if kind == FLOAT and width == 2:
        values, width = values.astype(FLOAT32), 4
    room = np.empty(values.size * listing.element_bytes + SLACK, UINT8)
    length = write_elements(values.view(UINT8), kind, width, listing.shape, start, room)
    return room[:length].tobytes()


def write_list(array: Array, nested: bool = False) -> Iterator[Piece]:
    """A C-contiguous array, as one list or as nested ones."""
    flat, listing = _numbers(array), _listing(array.dtype, array.shape, nested)
    step = _SLICE_BYTES // listing.element_bytes
    if not flat.size:
        yield b"[]"
    for start in range(0, flat.size, step):
        yield _text(flat[start : start + step], listing, start)


def _write_tensor(array: Array, encoding: Encoding) -> Iterator[Piece]:
    head = _listing(array.dtype, array.shape, encoding == "nested").head
    if encoding == "base64":
        yield head + b'"base64":"'
        raw = raw_bytes(array)
        for start in range(0, len(raw), _SLICE_BYTES):
            yield pybase64.b64encode(raw[start : start + _SLICE_BYTES])
        yield b'"}'
    else:
        yield head + b'"data":'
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


def write_results(results: Mapping[str, Array], encoding: Encoding) -> Iterable[Piece]:
    """One op's reply. A small one is ready at once."""
    if (array := results.get(RESULT)) is None:
        return write_tensors(results, encoding, "outputs")
    if encoding == "base64" or not 0 < array.size < _FEW_ELEMENTS:
        return write_tensors(results, encoding)
    listing = _listing(array.dtype, array.shape, encoding == "nested")
    text = _text(_numbers(array), listing, 0)
    return [b'{"%b":%b"data":%b}}' % (RESULT.encode(), listing.head, text)]
