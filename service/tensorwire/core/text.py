"""Tensors of text, which are NumPy's byte strings: UTF-8, padded with zeros to one width.

No element holds NUL, so padding is never mistaken for text, and bytes sort as code points do.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import STRING, UINT8, is_text, text_dtype
from tensorwire.errors import TensorwireError

WORD_BYTES = 8
_SLICE_BYTES = 1 << 20
_FIRST_NON_ASCII = 0x80
_NUL, _NOT_UNICODE = "holds NUL, which text may not", "is not valid Unicode"
# A file may claim any number of empty strings, since they take none of its bytes.
_MOST_WITHOUT_BYTES = 1 << 24


def _refusal(problem: str, label: str, pointer: str | None) -> TensorwireError:
    return TensorwireError("INVALID_TENSOR", f"{label} {problem}.", pointer)


def whole_words(width: int) -> int:
    """Such widths compare fastest, and there are few of them to plan for."""
    return max(1, -(-width // WORD_BYTES)) * WORD_BYTES


def text_bytes(text: Array) -> Array:
    """A view with a last axis of bytes."""
    return text[..., None].view(UINT8)


def from_text_bytes(padded: Array) -> Array:
    """The view of bytes whose last axis is contiguous. Its elements have not been checked."""
    *shape, width = padded.shape
    if width:
        return padded.view(text_dtype(width))[..., 0]
    empty = np.broadcast_to(np.zeros((), STRING), shape)
    if empty.size > _MOST_WITHOUT_BYTES:
        raise TensorwireError("LIMIT_EXCEEDED", "So many empty strings need a byte each.")
    return empty


def _slices(text: Array) -> Iterator[Array]:
    """Contiguous vectors of its elements, in C order."""
    step = max(1, _SLICE_BYTES // text.itemsize)
    flat = text.reshape(-1) if text.flags.c_contiguous else text.flat
    return (flat[start : start + step] for start in range(0, text.size, step))


def _problem_in(vector: Array) -> str | None:
    rows = text_bytes(vector)
    if np.count_nonzero(rows) != np.strings.str_len(vector).sum():
        return _NUL
    if rows.max() < _FIRST_NON_ASCII:
        return None
    try:
        str(rows.data, "utf-8")
    except UnicodeDecodeError:
        return _NOT_UNICODE
    # A character may not run on from one element into the next.
    return _NOT_UNICODE if (rows[:, 0] >> 6 == 0b10).any() else None


def encode_strings(
    strings: Sequence[str], label: str = "The text", pointer: str | None = None
) -> list[bytes]:
    try:
        encoded = [*map(str.encode, strings)]
    except UnicodeEncodeError:
        raise _refusal(_NOT_UNICODE, label, pointer) from None
    if b"\0" in b"".join(encoded):
        raise _refusal(_NUL, label, pointer)
    return encoded


def dtype_for(encoded: Sequence[bytes]) -> np.dtype[Any]:
    return text_dtype(whole_words(max(map(len, encoded), default=0)))


def _from_unicode(text: Array, label: str, pointer: str | None) -> Array:
    parts = [np.empty(0, STRING)]
    for vector in _slices(text) if text.itemsize else [np.zeros(text.size, "U1")]:
        points = vector.astype(vector.dtype.newbyteorder("="))[:, None].view(np.uint32)
        if points.max(initial=0) > 0x10FFFF:
            raise _refusal(_NOT_UNICODE, label, pointer)
        if points.max(initial=0) < _FIRST_NON_ASCII:
            parts.append(from_text_bytes(points.astype(UINT8)))
        else:
            parts.append(np.array(encode_strings(vector.tolist(), label, pointer)))
    return np.concatenate(parts).reshape(text.shape)


def encode_text(values: Any, label: str = "The text", pointer: str | None = None) -> Array:
    """From a `str`, nested lists of them, or any of NumPy's arrays of strings. It is checked."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "SU"):
        strings = np.array(values, object)
        if not all(issubclass(kind, str) for kind in set(map(type, strings.flat))):
            raise _refusal("holds other values among its strings", label, pointer)
        encoded = encode_strings(strings.reshape(-1).tolist(), label, pointer)
        return np.array(encoded, dtype_for(encoded)).reshape(strings.shape)
    text = values if is_text(values.dtype) else _from_unicode(values, label, pointer)
    repeats_one = text.size and text.ndim and not any(text.strides)
    for vector in _slices(text.flat[:1] if repeats_one else text):
        if problem := _problem_in(vector):
            raise _refusal(problem, label, pointer)
    return text


def trimmed(text: Array) -> Array:
    """C-contiguous, and as narrow as its longest element: equal texts then have equal bytes."""
    width = max((int(np.strings.str_len(each).max()) for each in _slices(text)), default=0)
    return text.astype(text_dtype(width), order="C", copy=False)


def decode_text(text: Array) -> Array:
    """As an array of NumPy's dtype `U`, which takes four bytes for each character."""
    parts = [np.empty(0, "U1")]
    for vector in _slices(trimmed(text)):
        if (rows := text_bytes(vector)).max() < _FIRST_NON_ASCII:
            parts.append(rows.astype(np.uint32).view(f"U{vector.itemsize}")[:, 0])
        else:
            parts.append(np.array([*map(bytes.decode, vector.tolist())]))
    return np.concatenate(parts).reshape(text.shape)
