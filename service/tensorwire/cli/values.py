"""Reads the value that a word stands for: inline JSON, or the contents of a file."""

import json
import mmap
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from tensorwire.cli.failure import CallError
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote, suggest
from tensorwire.formats.files import UNNAMED, read_file
from tensorwire.formats.json import mistakes
from tensorwire.request.fields import RESULT, Fields, unique

_FILE = re.compile(
    r"@.*|-|.*\.(np[yz]|json|safetensors|[ct]sv|txt|jpe?g|png|webp|wav)", re.IGNORECASE
)
_MEMBER = re.compile(r"(.*?\.(?:npz|json|safetensors)):(.+)", re.IGNORECASE)
_JSON_STRING = re.compile(r'"([^"\\]|\\.)*"')
_JSON_SCALAR = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?|true|false")
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|nan|inf|infinity)", re.I)
_TABLE_SUFFIXES = (".csv", ".tsv")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_JSON_OPENING = re.compile(rb"\s*([\[{]|[^\s,;]*\s*$)")
# Those of byte-order marks, and the zeros of UTF-16.
_ENCODING_BYTES = b"\xef\xbb\xbf\xfe\xff\0"
_MOST_NAMES_SHOWN = 8


class Archive(NamedTuple):
    """Named tensors: a .npz or safetensors file, or a reply that was saved as JSON."""

    tensors: Fields
    # The JSON text of the steps, if the file is a binary pipeline.
    recipe: str | None = None
    # What it may say of an entry's program, key and so on.
    metadata: Mapping[str, str] = {}
    # The file's own bytes, unless it is JSON.
    content: Array | None = None

    def pick(self, name: str, origin: str) -> Any:
        if name in self.tensors:
            return self.tensors[name]
        names = ", ".join(map(quote, list(self.tensors)[:_MOST_NAMES_SHOWN])) or "nothing"
        more = ", ..." * (len(self.tensors) > _MOST_NAMES_SHOWN)
        raise CallError(
            f"{origin} holds {names}{more}, but no {quote(name)}; choose a tensor as "
            f"{origin}:NAME.{suggest(name, self.tensors)}"
        )


class RawFile(NamedTuple):
    """A table, an image or sound, which is sent as it is for the server to read."""

    name: str
    content: Array
    # Whether it is to give all its tensors, under names of their own.
    is_whole: bool = False


def is_json(word: str) -> bool:
    return word.lstrip().startswith(("[", "{")) or bool(_JSON_STRING.fullmatch(word))


def names_file(word: str) -> bool:
    return bool(_FILE.fullmatch(word) or _MEMBER.fullmatch(word))


def parse_json(text: str | bytes, origin: str) -> Any:
    """Numbers keep their text, so that the server rounds each just once, to its dtype."""
    try:
        return json.loads(
            text,
            parse_int=orjson.Fragment,
            parse_float=orjson.Fragment,
            parse_constant=orjson.Fragment,
            object_pairs_hook=unique,
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        before = error.doc[max(error.pos - mistakes.CONTEXT, 0) : error.pos]
        problem = mistakes.explain(before, error.doc[error.pos : error.pos + mistakes.CONTEXT])
        raise CallError(f"{origin} is not valid JSON at {place}: {problem}.") from None
    except RecursionError:
        raise CallError(f"{origin} is nested too deeply.") from None
    except TensorwireError as error:
        raise CallError(f"{origin}: {error.detail}") from None


def _bytes_of(name: str) -> Array:
    if name == "-":
        return np.frombuffer(sys.stdin.buffer.read(), UINT8)
    try:
        path = Path(name).expanduser()
        with path.open("rb") as file:
            # Mapped, so that only the tensors that are sent are read. A pipe has no size.
            if path.stat().st_size and file.seekable():
                return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), UINT8)
            return np.frombuffer(file.read(), UINT8)
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or "No such home directory"
        raise CallError(f"Cannot read {quote(name, 200)}: {reason}.") from None


def read_text(name: str) -> str:
    try:
        return _bytes_of(name).tobytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise CallError(f"{quote(name, 200)} is not UTF-8 text; save it as that.") from None


def _is_json_text(body: Array) -> bool:
    """A list, an object or a lone value, in any of the encodings that JSON may have."""
    return _JSON_OPENING.match(bytes(body.data[:4096]).translate(None, _ENCODING_BYTES)) is not None


def _read_file(name: str, member: str | None = None) -> Any:
    body = _bytes_of(name)
    origin = "The standard input" if name == "-" else name
    suffix = Path(name).suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        raise CallError(f"{origin} is a workbook; save its sheet as CSV.")
    try:
        file = read_file(Job(), body)
    except TensorwireError as error:
        raise CallError(f"{origin}: {error.detail}") from None
    if file and file.format == "npy":
        return file.arrays[UNNAMED]
    if file and member is not None and member in file.unreadable:
        raise CallError(f"{origin}: {file.unreadable[member].detail}")
    if file and file.unreadable and member is None:
        # Only the server can tell whether what cannot be read is used.
        return RawFile(Path(name).name, body)
    if file:
        return Archive(file.arrays, file.metadata.get("pipeline"), file.metadata, body)
    if not body.size:
        raise CallError(f"{origin} is empty.")
    if suffix in _TABLE_SUFFIXES or not (suffix == ".json" or _is_json_text(body)):
        return RawFile(Path(name).name, body)
    try:
        value = parse_json(body.tobytes(), origin)
    except UnicodeDecodeError:
        raise CallError(f"{origin} is not .npy, .npz, safetensors or UTF-8 text.") from None
    match value:
        case dict() if value.keys() == {RESULT} and isinstance(value[RESULT], dict):
            return Archive(value)
        case {"outputs": dict(tensors), **others} if not others:
            return Archive(tensors)
    return value


def _numbers(word: str) -> Any:
    """`255` or `0,0,1`; None for anything else. The server reads what JSON cannot spell."""
    items = [item.strip() for item in word.removesuffix(",").split(",")]
    if not all(_JSON_SCALAR.fullmatch(item) or _NUMBER.fullmatch(item) for item in items):
        return None
    values = [orjson.Fragment(item) if _JSON_SCALAR.fullmatch(item) else item for item in items]
    return values if "," in word else values[0]


def is_inline(word: str) -> bool:
    return is_json(word) or _numbers(word) is not None


def read_value(word: str) -> Any:
    """An array, an `Archive`, a `RawFile` or a JSON value."""
    if is_json(word):
        return parse_json(word, quote(word))
    if (numbers := _numbers(word)) is not None:
        return numbers
    name = word.removeprefix("@")
    if not (member := _MEMBER.fullmatch(name)):
        return _read_file(name)
    holder = _read_file(member[1], member[2])
    if not isinstance(holder, Archive):
        holder = Archive(holder if isinstance(holder, dict) else {})
    return holder.pick(member[2], member[1])


def one_tensor(value: Any, name: str, word: str) -> Any:
    """Of an archive, its only tensor, or else the one that has the field's name."""
    if not isinstance(value, Archive):
        return value
    if len(value.tensors) == 1:
        return next(iter(value.tensors.values()))
    return value.pick(name, word)
