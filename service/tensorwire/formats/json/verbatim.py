"""Writes part of a parsed request as JSON again, with every number spelt as it came."""

import json
import re
from typing import Any

from tensorwire.formats.json.text import Span, decode_utf8

_STRING_OR_BARE_WORD = re.compile(r'"(?:[^"\\]++|\\.)*+"|(NaN|-?Infinity)|(\s+)')


def _strict(found: re.Match[str]) -> str:
    return f'"{found[1]}"' if found[1] else "" if found[2] else found[0]


def verbatim(value: Any) -> str:
    """Strict JSON with no white space, in which NaN and the infinities are in quotes."""
    if isinstance(value, Span):
        written = decode_utf8(value.text.data[value.start : value.stop])
        return _STRING_OR_BARE_WORD.sub(_strict, written)
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{verbatim(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(verbatim, value)) + "]"
    return json.dumps(value)


def written_bytes(value: Any) -> int:
    """Of its lists and long strings, which is all of a value that can be large."""
    if isinstance(value, dict | list):
        return sum(map(written_bytes, value.values() if isinstance(value, dict) else value))
    return value.stop - value.start if isinstance(value, Span) else 0
