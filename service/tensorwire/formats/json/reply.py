"""Writes tensors as JSON a slice at a time, which holds little text, and the GIL only briefly."""

import functools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pybase64

from tensorwire.core.arrays import Array, as_pairs, raw_bytes
from tensorwire.core.dtypes import (
    BFLOAT16,
    DTYPE_NAMES,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    UINT8,
    DType,
    is_text,
)
from tensorwire.core.shapes import Shape
from tensorwire.core.text import trimmed
from tensorwire.formats.json.kernels import writer
from tensorwire.formats.reply import Encoding, Piece
from tensorwire.request.fields import RESULT

_SLICE_BYTES = 3 << 18
_FEW_ELEMENTS, _FEW_TENSORS = 1024, 4
# With its comma, as in "-2.2250738585072014e-308,".
_LONGEST_ELEMENT = 25
_WRITTEN_AS = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32}
# For its `unchecked`, since numba's look at the types would take longer than a short list.
_WRITE_LISTS: Any = writer.write_lists


@functools.lru_cache(256)
def _head(dtype: DType, shape: Shape) -> bytes:
    return b'{"dtype":"%b","shape":%b,' % (DTYPE_NAMES[dtype].encode(), orjson.dumps(shape))


def _numbers(array: Array, nested: bool) -> Array:
    """In the shape of the lists, with a complex element as two numbers."""
    numbers = as_pairs(array) if array.dtype.kind == "c" else array
    return numbers if nested and numbers.ndim and numbers.size else numbers.ravel()


@functools.lru_cache(256)
def _list_sizes(shape: Shape) -> tuple[Array, int]:
    """How many numbers a list holds at each level, and the room for all their text."""
    return np.cumprod(shape[::-1]), _most_bytes(FLOAT64, len(shape), shape) + writer.SLACK


def _text(numbers: Array) -> bytes:
    if is_text(numbers.dtype):
        return orjson.dumps(numbers.tolist(), default=bytes.decode)
    numbers = np.ascontiguousarray(numbers, _WRITTEN_AS.get(numbers.dtype))
    if numbers.dtype.kind != "f" or not numbers.size:
        return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)
    sizes, room = _list_sizes(numbers.shape)
    raw, text = np.frombuffer(numbers, UINT8), np.empty(room, UINT8)
    return text[: _WRITE_LISTS.unchecked(raw, numbers.itemsize == 4, sizes, text)].tobytes()


def write_list(array: Array, nested: bool = False) -> Iterable[Piece]:
    """An array, as one list or as nested ones."""
    numbers = _numbers(array, nested)
    return [_text(numbers)] if _is_short(array) else _slices(numbers)


def longest_element(dtype: DType) -> int:
    """In bytes, with its comma. A byte of text may be written as an escape of six."""
    return 6 * dtype.itemsize + 3 if is_text(dtype) else _LONGEST_ELEMENT


def _most_bytes(dtype: DType, depth: int, shape: Shape) -> int:
    """Of the text of so many elements, each of which may end and begin `depth` lists."""
    return (longest_element(dtype) + 2 * depth) * math.prod(shape)


def _is_short(array: Array) -> bool:
    return array.size < _FEW_ELEMENTS and array.nbytes < _SLICE_BYTES


def _slices(numbers: Array) -> Iterator[Piece]:
    """Each holds as many whole rows as fit. A row that is too long is itself sliced."""
    row_bytes = _most_bytes(numbers.dtype, numbers.ndim, numbers.shape[1:])
    step = max(_SLICE_BYTES // row_bytes, numbers.ndim == 1)
    for start in range(0, len(numbers), step or 1):
        yield b"," if start else b"["
        if step:
            yield memoryview(_text(numbers[start : start + step]))[1:-1]
        else:
            yield from _slices(numbers[start])
    yield b"]"


def _write_tensor(array: Array, encoding: Encoding) -> Iterator[Piece]:
    head = _head(array.dtype, array.shape)
    if encoding == "base64":
        yield head + b'"base64":"'
        raw = raw_bytes(trimmed(array) if is_text(array.dtype) else array)
        for start in range(0, len(raw), _SLICE_BYTES):
            yield pybase64.b64encode(raw[start : start + _SLICE_BYTES])
        yield b'"}'
    else:
        yield head + b'"data":'
        yield from write_list(array, encoding == "nested")
        yield b"}"


def _write_short_tensor(array: Array, encoding: Encoding) -> bytes:
    text = _text(_numbers(array, encoding == "nested"))
    return b'%b"data":%b}' % (_head(array.dtype, array.shape), text)


def write_messages(messages: Sequence[str]) -> bytes:
    """What a program printed, as a further member of an object."""
    # A program can print a lone surrogate, which orjson refuses.
    return b',"messages":' + json.dumps(messages).encode() if messages else b""


def write_tensors(
    tensors: Mapping[str, Array],
    encoding: Encoding,
    under: str | None = None,
    messages: Sequence[str] = (),
) -> Iterable[Piece]:
    """An object of named tensors, which may itself stand `under` a key, beside any `messages`.

    A few short lists are ready at once, since generators would double their cost.
    """
    opening, closing = b"{", b"}"
    if under:
        opening, closing = b'{"%b":{' % under.encode(), b"}%b}" % write_messages(messages)
    if 0 < len(tensors) <= _FEW_TENSORS and encoding != "base64":
        members, nbytes = [], 0
        for name, array in tensors.items():
            if not _is_short(array) or (nbytes := nbytes + array.nbytes) >= _SLICE_BYTES:
                break
            members.append(b"%b:%b" % (orjson.dumps(name), _write_short_tensor(array, encoding)))
        else:
            return [b"%b%b%b" % (opening, b",".join(members), closing)]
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
