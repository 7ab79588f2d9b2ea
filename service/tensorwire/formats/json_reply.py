"""Writes tensors as JSON a slice at a time, so that neither the GIL nor the whole text is held."""

from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

import numpy as np
import orjson
import pybase64

from tensorwire.formats.reply import Piece
from tensorwire.tensor import BFLOAT16, DTYPE_NAMES, FLOAT16, FLOAT32, Array, raw_bytes

Encoding: TypeAlias = Literal["flat", "nested", "base64"]

_SLICE_ELEMENTS = 1 << 16
_SLICE_BYTES = 3 << 18
_NON_FINITE = np.array([b'"NaN"', b'"Infinity"', b'"-Infinity"'], dtype=object)
# The one float32 whose shortest digits, read as float64 and then narrowed, give its neighbour.
_AMBIGUOUS, _UNAMBIGUOUS = b"7.038531e-26", b"7.0385307e-26"
_AMBIGUOUS_BITS = 0x15AE43FD
_FEW_ELEMENTS = 256


def _list(values: Array) -> bytes:
    if values.dtype in (FLOAT16, BFLOAT16):
        values = values.astype(FLOAT32)
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)
    if values.dtype.kind != "f":
        return text
    if values.dtype == FLOAT32 and (
        values.size < _FEW_ELEMENTS or (values.view(np.uint32) << 1 == _AMBIGUOUS_BITS << 1).any()
    ):
        text = text.replace(_AMBIGUOUS, _UNAMBIGUOUS)
    # orjson writes `null` for all three non-finite values.
    if b"n" in text:
        special = values[~np.isfinite(values)]
        text = text.replace(b"null", b"%b") % tuple(_NON_FINITE[(special > 0) + 2 * (special < 0)])
    return text


def write_list(values: Array) -> Iterator[Piece]:
    """A C-contiguous array of rank 1 or more, as nested lists."""
    # Each further axis may add two brackets to an element.
    most = _SLICE_ELEMENTS * 4 // (3 + values.ndim)
    if values.size <= most:
        yield _list(values) if values.size else b"[]"
        return
    step = most * len(values) // values.size
    for start in range(0, len(values), max(step, 1)):
        yield b"," if start else b"["
        if step:
            yield memoryview(_list(values[start : start + step]))[1:-1]
        else:
            yield from write_list(values[start])
    yield b"]"


def _write_tensor(array: Array, encoding: Encoding) -> Iterator[Piece]:
    head = b'{"dtype":"%b","shape":%b,' % (
        DTYPE_NAMES[array.dtype].encode(),
        orjson.dumps(array.shape),
    )
    if encoding == "base64":
        yield head + b'"base64":"'
        raw = raw_bytes(array)
        for start in range(0, len(raw), _SLICE_BYTES):
            yield pybase64.b64encode(raw[start : start + _SLICE_BYTES])
        yield b'"}'
    else:
        yield head + b'"data":'
        yield from write_list(array if encoding == "nested" and array.ndim else array.reshape(-1))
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
