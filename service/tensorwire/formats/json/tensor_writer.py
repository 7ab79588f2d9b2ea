"""Writes tensors as JSON a slice at a time, which holds little text, and the GIL only briefly.

The command line uses this too, so it imports no kernel.
"""

import functools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import orjson
import pybase64

from tensorwire.core.arrays import Array, as_pairs, raw_bytes
from tensorwire.core.dtypes import BFLOAT16, DTYPE_NAMES, FLOAT16, FLOAT32, DType, is_text
from tensorwire.core.shapes import Shape
from tensorwire.core.text import trimmed
from tensorwire.formats.reply import Encoding, Piece

_SLICE_BYTES = 3 << 18
_FEW_ELEMENTS, _FEW_TENSORS = 1024, 4
# With its comma, as in "-2.2250738585072014e-308,".
_LONGEST_ELEMENT = 25
_WRITTEN_AS = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32}
# The one float32 whose shortest digits, read as float64 and then narrowed, give its neighbour.
AMBIGUOUS_FLOAT32 = np.float32("7.0385307e-26")


@functools.lru_cache(256)
def _head(dtype: DType, shape: Shape) -> bytes:
    return b'{"dtype":"%b","shape":%b,' % (DTYPE_NAMES[dtype].encode(), orjson.dumps(shape))


def _numbers(array: Array, nested: bool) -> Array:
    """In the shape of the lists, with a complex element as two numbers."""
    numbers = as_pairs(array) if array.dtype.kind == "c" else array
    return numbers if nested and numbers.ndim and numbers.size else numbers.ravel()


def longest_element(dtype: DType) -> int:
    """In bytes, with its comma. A byte of text may be written as an escape of six."""
    return 6 * dtype.itemsize + 3 if is_text(dtype) else _LONGEST_ELEMENT


def most_bytes(dtype: DType, depth: int, shape: Shape) -> int:
    """Of the text of so many elements, each of which may end and begin `depth` lists."""
    return (longest_element(dtype) + 2 * depth) * math.prod(shape)


def _is_short(array: Array) -> bool:
    return array.size < _FEW_ELEMENTS and array.nbytes < _SLICE_BYTES


def write_messages(messages: Sequence[str]) -> bytes:
    """What a program printed, as a further member of an object."""
    # A program can print a lone surrogate, which orjson refuses.
    return b',"messages":' + json.dumps(messages).encode() if messages else b""


def write_by_orjson(numbers: Array) -> bytes:
    """It is wrong for floats that are not finite, and for `AMBIGUOUS_FLOAT32` of either sign."""
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)


class TensorWriter:
    """`write_floats` gives the lists of a contiguous float32 or float64 array with elements."""

    def __init__(self, write_floats: Callable[[Array], bytes]) -> None:
        self._write_floats = write_floats

    def write_tensors(
        self,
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
                tensor = self._write_short_tensor(array, encoding)
                members.append(b"%b:%b" % (orjson.dumps(name), tensor))
            else:
                return [b"%b%b%b" % (opening, b",".join(members), closing)]
        return self._write_members(tensors, encoding, opening, closing)

    def _write_members(
        self, tensors: Mapping[str, Array], encoding: Encoding, opening: bytes, closing: bytes
    ) -> Iterator[Piece]:
        for name, array in tensors.items():
            yield opening + orjson.dumps(name) + b":"
            yield from self._write_tensor(array, encoding)
            opening = b","
        yield closing

    def _write_tensor(self, array: Array, encoding: Encoding) -> Iterator[Piece]:
        head = _head(array.dtype, array.shape)
        if encoding == "base64":
            yield head + b'"base64":"'
            raw = raw_bytes(trimmed(array) if is_text(array.dtype) else array)
            for start in range(0, len(raw), _SLICE_BYTES):
                yield pybase64.b64encode(raw[start : start + _SLICE_BYTES])
            yield b'"}'
        else:
            yield head + b'"data":'
            yield from self.write_list(array, encoding == "nested")
            yield b"}"

    def _write_short_tensor(self, array: Array, encoding: Encoding) -> bytes:
        text = self._text(_numbers(array, encoding == "nested"))
        return b'%b"data":%b}' % (_head(array.dtype, array.shape), text)

    def write_list(self, array: Array, nested: bool = False) -> Iterable[Piece]:
        """An array, as one list or as nested ones."""
        numbers = _numbers(array, nested)
        return [self._text(numbers)] if _is_short(array) else self._slices(numbers)

    def _slices(self, numbers: Array) -> Iterator[Piece]:
        """Each holds as many whole rows as fit. A row that is too long is itself sliced."""
        row_bytes = most_bytes(numbers.dtype, numbers.ndim, numbers.shape[1:])
        step = max(_SLICE_BYTES // row_bytes, numbers.ndim == 1)
        for start in range(0, len(numbers), step or 1):
            yield b"," if start else b"["
            if step:
                yield memoryview(self._text(numbers[start : start + step]))[1:-1]
            else:
                yield from self._slices(numbers[start])
        yield b"]"

    def _text(self, numbers: Array) -> bytes:
        if is_text(numbers.dtype):
            return orjson.dumps(numbers.tolist(), default=bytes.decode)
        numbers = np.ascontiguousarray(numbers, _WRITTEN_AS.get(numbers.dtype))
        has_floats = numbers.dtype.kind == "f" and numbers.size
        return self._write_floats(numbers) if has_floats else write_by_orjson(numbers)
