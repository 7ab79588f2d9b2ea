"""`multipart/form-data`, read as views of the body. Streaming parsers hand out copies."""

import itertools
import re
import secrets
from collections.abc import Iterator, Sequence
from email.message import Message
from email.parser import HeaderParser
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.reply import Piece
from tensorwire.request.limits import MAX_TENSORS

FORM = "multipart/form-data"
# The tensors, and room for parameters.
_MOST_PARTS = MAX_TENSORS + 100
_LONGEST_HEAD = 2048
# About what a part takes as Python objects, with its name and its tensor's description.
_PART_BYTES = 4096
# A slice is searched while it is in the cache, and other threads run between two.
_SLICE_BYTES = 1 << 18
_HEAD = re.compile(rb"[ \t]*\r\n(.*?\r\n)\r\n", re.DOTALL)


class Part(NamedTuple):
    name: str
    file_name: str | None
    media_type: str
    charset: str | None
    content: Array


def _damaged(problem: str) -> TensorwireError:
    return TensorwireError("MALFORMED_BODY", f"The multipart body {problem}.")


def is_form(content_type: str) -> bool:
    return content_type.lstrip().lower().startswith(FORM)


def _option(headers: Message, header: str, name: str) -> str | None:
    """RFC 7578 rules out the `name*=` form of options."""
    try:
        value = headers.get_param(name, header=header)
    except (TypeError, ValueError):
        return None
    return value if isinstance(value, str) else None


def _delimiter(content_type: str) -> bytes:
    headers = Message()
    headers["content-type"] = content_type[:_LONGEST_HEAD]
    if not (boundary := _option(headers, "content-type", "boundary")):
        raise _damaged("has no boundary in its Content-Type; let your HTTP library set that header")
    return b"\r\n--" + boundary.encode("latin-1", "replace")


def _delimiter_ends(job: Job, body: Array, delimiter: bytes) -> Iterator[int]:
    # The first may begin the body, with no line break before it.
    if bytes(body.data[: len(delimiter) - 2]) == delimiter[2:]:
        yield len(delimiter) - 2
    for start in range(0, body.size, _SLICE_BYTES):
        job.check()
        window, at = bytes(body.data[start : start + _SLICE_BYTES + len(delimiter) - 1]), -1
        while (at := window.find(delimiter, at + 1)) >= 0:
            yield start + at + len(delimiter)


def _part(section: Array) -> Part:
    if not (head := _HEAD.match(section.data[:_LONGEST_HEAD])):
        raise _damaged(f"has a part whose headers do not end within {_LONGEST_HEAD} bytes")
    try:
        headers = HeaderParser().parsestr(head[1].decode())
    except UnicodeDecodeError:
        raise _damaged("has a part whose name or file name is not UTF-8") from None
    if not (name := _option(headers, "content-disposition", "name")):
        raise _damaged("has a part with no name")
    coding = headers.get("content-transfer-encoding", "binary").strip().lower()
    if coding not in ("binary", "8bit", "7bit"):
        detail = f"The part {quote(name)} is encoded as {quote(coding)}; send its own bytes."
        raise TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail)
    return Part(
        name,
        _option(headers, "content-disposition", "filename"),
        headers.get_content_type(),
        _option(headers, "content-type", "charset"),
        section[head.end() :],
    )


def read(job: Job, body: Array, content_type: str) -> list[Part]:
    delimiter = _delimiter(content_type)
    ends = []
    for end in _delimiter_ends(job, body, delimiter):
        ends.append(end)
        if bytes(body.data[end : end + 2]) == b"--":
            break
        if len(ends) > _MOST_PARTS:
            detail = f"The form has too many parts; a request may have {MAX_TENSORS} tensors."
            raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": MAX_TENSORS})
    else:
        raise _damaged("is cut short, or has another boundary than its Content-Type names")
    job.reserve(_PART_BYTES * len(ends))
    parts = []
    for start, end in itertools.pairwise(ends):
        job.check()
        parts.append(_part(body[start : end - len(delimiter)]))
    # A browser sends a file chooser in which nothing was chosen.
    return [part for part in parts if part.file_name != "" or part.content.size]


def _quoted(text: str) -> str:
    escaped = re.sub(r'["\\]', r"\\\g<0>", text)
    return '"' + re.sub(r"[\r\n]", " ", escaped) + '"'


def write(
    parts: Sequence[tuple[str, Sequence[Piece]]], files: Sequence[tuple[str, str, Piece]] = ()
) -> tuple[str, list[Piece]]:
    """The media type and the body. The first part suits any dtype.

    Each of `files` has a part's name, a file's name and its contents.
    """
    boundary = secrets.token_hex(16)
    options = [(f"name={_quoted(name)}", content) for name, content in parts]
    options += [(f"name={_quoted(n)}; filename={_quoted(f)}", [piece]) for n, f, piece in files]
    pieces: list[Piece] = []
    for named, content in options:
        head = f"--{boundary}\r\nContent-Disposition: form-data; {named}".encode(errors="replace")
        pieces += [head + b" " * (-(len(head) + 4) % 64) + b"\r\n\r\n", *content, b"\r\n"]
    return f"{FORM}; boundary={boundary}", [*pieces, f"--{boundary}--\r\n".encode()]
