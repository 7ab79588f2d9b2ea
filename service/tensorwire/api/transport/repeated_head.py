"""Spares the parser a head that repeats its connection's last one, but for the body's length.

That is what a client sends when it makes one call again and again. Only the parse is kept: the
key, and all else that the head says, is checked for each request.
"""

import re
from typing import Any, NamedTuple

# It is kept outside the budget, for as long as its connection.
_MOST_HEAD_BYTES, _MOST_HEADERS = 1 << 10, 20
_NAME = b"content-length"
_LENGTH_LINE = b"\r\n%b: " % _NAME
_LENGTH = re.compile(rb"[0-9]{1,9}(?=\r\n)")


class RepeatedHead(NamedTuple):
    # Its bytes on each side of the length's digits.
    before: bytes
    after: bytes
    # Its own length is still among the headers.
    scope: dict[str, Any]

    @classmethod
    def of(cls, head: bytes, scope: dict[str, Any]) -> "RepeatedHead | None":
        """For one that the parser has taken. None unless it has one length, plainly written."""
        headers = scope["headers"]
        if len(head) > _MOST_HEAD_BYTES or len(headers) > _MOST_HEADERS:
            return None
        start, found, rest = head.lower().partition(_LENGTH_LINE)
        digits = _LENGTH.match(head, len(start) + len(found))
        if not digits or _NAME in start + rest or (_NAME, digits[0]) not in headers:
            return None
        return cls(head[: digits.start()], head[digits.end() :], scope)

    def match(self, data: bytes) -> tuple[int, int] | None:
        """The lengths of the head and of its body, if `data` begins with such a head."""
        before, after, _ = self
        digits = data.startswith(before) and _LENGTH.match(data, len(before))
        if digits and data.startswith(after, end := digits.end()):
            return end + len(after), int(digits[0])
        return None
