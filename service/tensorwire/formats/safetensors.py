"""safetensors files, read in place. The library's NumPy side copies, and has no bfloat16."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.dtypes import (
    COMPLEX128,
    DTYPES,
    FLOAT64,
    UINT8,
    DType,
    is_text,
    unsupported_dtype,
)
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec, check_shape
from tensorwire.core.text import from_text_bytes, trimmed
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.reply import Piece
from tensorwire.request.fields import invalid_request, unique
from tensorwire.request.limits import MAX_TENSORS

# Metadata: the tensors, one to a line, that were written as plain numbers with no dtype.
UNTYPED = "untyped"
# Metadata: the tensors, one to a line, whose F64 pairs are complex128, which the format lacks.
_PAIRED = "complex128"
# Metadata: the lines that a program printed, as a JSON list.
MESSAGES = "messages"
# Metadata: the tensors, one to a line, whose U8 are text, with a last axis of zero-padded bytes.
_TEXT = "string"
_METADATA = "__metadata__"
SHORT_HEADER, LONGEST_HEADER = 4 << 10, 4 << 20
# What a byte of header may take once it is Python objects.
_OBJECT_BYTES = 40
_OPENING = re.compile(rb"\0{4}[ \t\r\n]*\{")
# `json.loads` and `json.dumps` would make these anew for each file.
_DECODER = json.JSONDecoder(object_pairs_hook=unique)
_ENCODER = json.JSONEncoder(separators=(",", ":"))
_DTYPES = {info.safetensors: dtype for dtype, info in DTYPES.items() if dtype != COMPLEX128}


def is_safetensors(body: Array) -> bool:
    """There is no magic number: only a header's length, under 4 GiB, and its opening brace."""
    return _OPENING.match(body.data[4 : 8 + LONGEST_HEADER]) is not None


def has_short_header(body: Array) -> bool:
    """Whether it is a safetensors file that is read in about a millisecond at most."""
    return int.from_bytes(body.data[:8], "little") <= SHORT_HEADER and is_safetensors(body)


def _damaged(problem: str) -> TensorwireError:
    return TensorwireError("MALFORMED_BODY", f"The safetensors file {problem}.")


def _lengths(value: Any) -> TypeGuard[list[int]]:
    return isinstance(value, list) and all(type(item) is int and item >= 0 for item in value)


def _read_header(job: Job, body: Array) -> tuple[dict[str, Any], Array]:
    length = int.from_bytes(body.data[:8], "little")
    if 8 + length > body.size:
        raise _damaged(f"is cut short: its header should have {length} bytes")
    if length > LONGEST_HEADER:
        detail = f"The safetensors header has {length} bytes, over the limit of {LONGEST_HEADER}."
        raise TensorwireError("LIMIT_EXCEEDED", detail)
    job.reserve(_OBJECT_BYTES * length)
    try:
        header = _DECODER.decode(str(body.data[8 : 8 + length], "utf-8"))
    except (ValueError, RecursionError):
        raise _damaged("has a header that is not valid JSON") from None
    return header, body[8 + length :]


def _take_metadata(header: dict[str, Any]) -> dict[str, str]:
    metadata = header.pop(_METADATA, None) or {}
    if not (isinstance(metadata, dict) and all(isinstance(v, str) for v in metadata.values())):
        raise _damaged("has metadata whose values are not all strings")
    return metadata


def read_metadata(job: Job, body: Array) -> dict[str, str]:
    return _take_metadata(_read_header(job, body)[0])


def read(
    job: Job, body: Array, unreadable: dict[str, TensorwireError] | None = None
) -> tuple[dict[str, Array], dict[str, str]]:
    """Views of the file's tensors, which may be unaligned, and its metadata.

    A tensor of an unknown dtype is refused, or else is listed in `unreadable`.
    """
    header, data = _read_header(job, body)
    metadata = _take_metadata(header)
    if len(header) > MAX_TENSORS + 1:
        detail = f"A request may have {MAX_TENSORS} tensors, not {len(header)}; split it."
        raise TensorwireError("LIMIT_EXCEEDED", detail)

    paired = set(metadata.pop(_PAIRED, "").split("\n")) - {""}
    tensors, extents = {}, []
    for name, entry in header.items():
        fields = entry if isinstance(entry, dict) else {}
        dtype_name, shape, offsets = (fields.get(key) for key in ("dtype", "shape", "data_offsets"))
        if not (isinstance(dtype_name, str) and _lengths(shape) and _lengths(offsets)):
            raise _damaged(f"gives no valid dtype, shape and data_offsets for {quote(name)}")
        if (dtype := _DTYPES.get(dtype_name)) is None:
            if unreadable is None or len(offsets) != 2 or offsets[0] > offsets[1]:
                raise unsupported_dtype(dtype_name, None)
            unreadable[name] = unsupported_dtype(dtype_name, None)
            extents.append(offsets)
            continue
        if name in paired:
            if dtype != FLOAT64 or shape[-1:] != [2]:
                raise _damaged(f"marks {quote(name)} as complex128, but it is not F64 [..., 2]")
            dtype, shape = COMPLEX128, shape[:-1]
        nbytes = math.prod(check_shape(shape)) * dtype.itemsize
        if len(offsets) != 2 or offsets[1] - offsets[0] != nbytes:
            raise _damaged(f"has offsets for {quote(name)} that do not span its {nbytes} bytes")
        if offsets[1] > data.size:
            raise _damaged(f"is cut short: the data ends at byte {data.size}, inside {quote(name)}")
        tensors[name] = data[offsets[0] : offsets[1]].view(dtype).reshape(shape)
        extents.append(offsets)
    if absent := paired - tensors.keys():
        raise _damaged(f"marks {quote(min(absent))} as complex128, but has no such tensor")
    for name in set(metadata.pop(_TEXT, "").split("\n")) - {""}:
        if name not in tensors or tensors[name].dtype != UINT8 or not tensors[name].ndim:
            raise _damaged(f"marks {quote(name)} as text, but has no such U8 [..., width] tensor")
        tensors[name] = from_text_bytes(tensors[name])
    extents.sort()
    if [0, *(stop for _, stop in extents)] != [*(start for start, _ in extents), data.size]:
        raise _damaged("has tensors that overlap, or bytes that belong to none")
    return tensors, metadata


def messages_metadata(messages: Sequence[str]) -> dict[str, str]:
    return {MESSAGES: json.dumps(messages)} if messages else {}


def _alignment(dtype: DType) -> int:
    """Text is read a word at a time where its width allows."""
    return math.gcd(dtype.itemsize, 8) if is_text(dtype) else dtype.itemsize


def _written_shape(spec: TensorSpec | Array) -> Shape:
    if is_text(spec.dtype):
        return (*spec.shape, spec.dtype.itemsize)
    return (*spec.shape, 2) if spec.dtype == COMPLEX128 else spec.shape


def lay_out(
    specs: Mapping[str, TensorSpec | Array], metadata: Mapping[str, str] | None = None
) -> tuple[bytes, list[str]]:
    """The header, and the order of the tensors behind it: widest first, to keep them aligned."""
    if _METADATA in specs:
        raise invalid_request(f"safetensors reserves the name {_METADATA}; choose another.")
    if paired := [name for name, spec in specs.items() if spec.dtype == COMPLEX128]:
        metadata = {**(metadata or {}), _PAIRED: "\n".join(paired)}
    if texts := [name for name, spec in specs.items() if is_text(spec.dtype)]:
        metadata = {**(metadata or {}), _TEXT: "\n".join(texts)}
    header: dict[str, Any] = {_METADATA: dict(metadata)} if metadata else {}
    header |= dict.fromkeys(specs)
    order, offset = sorted(specs, key=lambda name: -_alignment(specs[name].dtype)), 0
    for name in order:
        spec = specs[name]
        offsets = [offset, offset := offset + spec.nbytes]
        shape, written_as = _written_shape(spec), DTYPES[spec.dtype].safetensors
        header[name] = {"dtype": written_as, "shape": shape, "data_offsets": offsets}
    text = _ENCODER.encode(header).encode()
    text += b" " * (-(8 + len(text)) % 64)
    return len(text).to_bytes(8, "little") + text, order


def write(tensors: Mapping[str, Array], metadata: Mapping[str, str] | None = None) -> list[Piece]:
    """The header, then the C-contiguous arrays' own memory."""
    tensors = {name: trimmed(x) if is_text(x.dtype) else x for name, x in tensors.items()}
    head, order = lay_out(tensors, metadata)
    return [head, *[raw_bytes(tensors[name]) for name in order]]
