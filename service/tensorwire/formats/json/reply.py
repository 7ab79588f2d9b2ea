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
from tensorwire.request.fields import RESULT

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
    return (as_pairs(array) if array.dtype.kind == "c" else array).ravel()


def _text(values: Array, listing: _Listing, start: int) -> bytes:
    kind, width, _ = LAYOUTS[values.dtype]
    if kind == FLOAT and width == 2:
        values, width = values.astype(FLOAT32), 4
    room = np.empty(values.size * listing.element_bytes + SLACK, UINT8)
    length = write_elements(values.view(UINT8), kind, width, listing.shape, start, room)
    return room[:length].tobytes()


def write_list(array: Array, nested: bool = False) -> Iterable[Piece]:
    """A C-contiguous array, as one list or as nested ones."""
    flat, listing = _numbers(array), _listing(array.dtype, array.shape, nested)
    return [_text(flat, listing, 0)] if _is_short(array) else _slices(flat, listing)


def _is_short(array: Array) -> bool:
    return 0 < array.size < _FEW_ELEMENTS


def _slices(flat: Array, listing: _Listing) -> Iterator[Piece]:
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


def _write_short_tensor(array: Array, encoding: Encoding) -> bytes:
    listing = _listing(array.dtype, array.shape, encoding == "nested")
    return b'%b"data":%b}' % (listing.head, _text(_numbers(array), listing, 0))


def write_tensors(
    tensors: Mapping[str, Array], encoding: Encoding, under: str | None = None
) -> Iterable[Piece]:
    """An object of named tensors, which may itself stand `under` a key.

    One short list is ready at once, since generators would double its cost.
    """
    opening, closing = (b'{"%b":{' % under.encode(), b"}}") if under else (b"{", b"}")
    if len(tensors) == 1 and encoding != "base64":
        ((name, array),) = tensors.items()
        if _is_short(array):
            tensor = _write_short_tensor(array, encoding)
            return [b"%b%b:%b%b" % (opening, orjson.dumps(name), tensor, closing)]
    return _write_members(tensors, encoding, opening, closing)


def _write_members(
    tensors: Mapping[str, Array], encoding: Encoding, opening: bytes, closing: bytes
) -> Iterator[Piece]:
    for name, array in tensors.items():
        yield opening + orjson.dumps(name) + b":"
        yield from _write_tensor(array, encoding)
        opening = b","
    yield closing


def write_results(results: Mapping[str, Array], encoding: Encoding) -> Iterable[Piece]:
    """One op's reply."""
    return write_tensors(results, encoding, None if RESULT in results else "outputs")
