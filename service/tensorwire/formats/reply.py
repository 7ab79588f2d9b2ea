"""An encoded reply, before HTTP."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

Piece: TypeAlias = bytes | memoryview
Encoding: TypeAlias = Literal["flat", "nested", "base64"]

JSON = "application/json"
BINARY = "application/octet-stream"


class Reply(NamedTuple):
    media_type: str
    # A list is ready to send; any other iterable does its encoding as it is read.
    pieces: Iterable[Piece]
    headers: tuple[tuple[bytes, bytes], ...] = ()
