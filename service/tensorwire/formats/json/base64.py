"""A tensor whose bytes are base64 text."""

import binascii
import json
import math
import string
from collections.abc import Iterator

import pybase64

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, UINT8, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.core.text import from_text_bytes
from tensorwire.errors import TensorwireError, quote
from tensorwire.request.sources import ArraySource, Source

# Characters decoded at a time: a multiple of 4 that stays in the cache.
_SLICE = 1 << 19
_ALPHABET = (string.ascii_letters + string.digits + "+/=").encode()
_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_LONGEST_ESCAPE = len("\\u0000")


class _NotPlainError(Exception):
    pass


class Base64(Source):
    has_data = True

    def __init__(self, text: memoryview, dtype: DType, shape: Shape, pointer: str) -> None:
        """`text` is the inside of a JSON string, escapes and all."""
        super().__init__(dtype, shape, pointer)
        self.text = text
        self._nbytes = self.size * dtype.itemsize
        self._described = f"{DTYPE_NAMES[dtype]} of shape {list(shape)} is {self._nbytes} bytes"
        if len(text) * 3 // 4 < self._nbytes:
            raise self._refusal(f"is too short: {self._described}")

    def _refusal(self, problem: str) -> TensorwireError:
        detail = f"The base64 of {self.label} {problem}."
        return TensorwireError("INVALID_TENSOR", detail, self.pointer + "/base64")

    def load(self, job: Job, dtype: DType) -> Array:
        flat = job.empty((self._nbytes,), UINT8)
        try:
            self._decode_plain(job, flat.data)
        except (_NotPlainError, binascii.Error):
            self._decode_any(job, flat.data)
        array = flat.view(dtype).reshape(self.shape)
        if dtype == BOOL:
            self.checked_booleans(job, array)
        return array

    def _decode_plain(self, job: Job, out: memoryview) -> None:
        """The standard form, whose slices can be decoded apart."""
        if len(self.text) != -(-self._nbytes // 3) * 4:
            raise _NotPlainError

        def task(start: int, stop: int) -> None:
            decoded = pybase64.b64decode(self.text[start:stop], validate=True)
            place = out[start // 4 * 3 : stop // 4 * 3]
            if len(decoded) != len(place):
                raise _NotPlainError
            place[:] = decoded

        job.split_range(len(self.text), _SLICE, task)

    def standard_slices(self) -> Iterator[bytes]:
        start = 0
        while start < len(self.text):
            piece = bytes(self.text[start : start + _SLICE // 4])
            last_escape = piece.rfind(b"\\", -_LONGEST_ESCAPE)
            if last_escape > 0 and start + len(piece) < len(self.text):
                piece = piece[:last_escape]
            start += len(piece)
            if b"\\" in piece:
                try:
                    piece = json.loads(f'"{piece.decode()}"').encode()
                except ValueError:
                    raise self._refusal("holds a character that is not base64") from None
            piece = piece.translate(_TO_STANDARD, b"\r\n")
            if stray := piece.translate(None, _ALPHABET):
                character = stray[:4].decode(errors="replace")[0]
                raise self._refusal(f"holds {quote(character)}, which is not base64")
            yield piece

    def _decode_any(self, job: Job, out: memoryview) -> None:
        written = padding = 0
        pending = b""

        def put(text: bytes) -> int:
            decoded = pybase64.b64decode(text, validate=True)
            if written + len(decoded) <= len(out):
                out[written : written + len(decoded)] = decoded
            return len(decoded)

        for piece in self.standard_slices():
            job.check()
            digits = piece.rstrip(b"=")
            if b"=" in digits or (padding and digits):
                raise self._refusal("has padding before its end")
            padding += len(piece) - len(digits)
            pending += digits
            whole = len(pending) // 4 * 4
            written, pending = written + put(pending[:whole]), pending[whole:]
        missing = -len(pending) % 4
        if missing == 3 or padding > missing:
            raise self._refusal("ends with a stray character or too much padding")
        written += put(pending + b"=" * missing)
        if written != self._nbytes:
            raise self._refusal(f"holds {written} bytes, but {self._described}")


def read_text(job: Job, digits: memoryview, shape: Shape, pointer: str) -> Source:
    """The elements are padded to one width, which follows from the number of bytes."""
    pieces = Base64(digits, UINT8, (0,), pointer).standard_slices()
    count = sum(len(each.rstrip(b"=")) for each in pieces)
    width = count * 3 // 4 // max(math.prod(shape), 1)
    padded = Base64(digits, UINT8, (*shape, width), pointer)
    job.reserve(padded.size)
    return ArraySource(from_text_bytes(padded.load(job, UINT8)), pointer)
