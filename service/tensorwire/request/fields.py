"""What every format decodes a request to: named fields, which hold tensors and parameters."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from tensorwire.core.shapes import MAX_RANK
from tensorwire.errors import TensorwireError, pointer_to, quote
from tensorwire.request.sources import label_of

Fields: TypeAlias = dict[str, Any]

# The wire's conventions: the name of an op's only output, and of an input that is a list.
RESULT = "result"
TENSOR_LIST = "tensors"

# Every list parameter has at most an entry an axis. The slack lets ops name a smaller excess.
MAX_LIST_PARAMETER = 2 * MAX_RANK
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}(\.0*)?")
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_NUMBERED = re.compile(TENSOR_LIST + r"\.([0-9]{1,9})")


def integer_or_text(text: str) -> int | str:
    return int(text.partition(".")[0]) if _INTEGER.fullmatch(text) else text


def read_decimal(text: str) -> int | float | str:
    """A float, unless that would round a 64-bit integer. What no float can hold stays text."""
    value = float(text)
    if value in (0, math.inf, -math.inf) and re.search("[1-9]", text.lower().partition("e")[0]):
        return text
    if 2**53 <= abs(value) <= 2**64 and (exact := Decimal(text)) == int(exact):
        return int(exact)
    return value


class Text(str):
    """A parameter as typed in a query or a command, which is parsed once its type is known."""

    __slots__ = ()

    def parse(self, kind: str | None) -> object:
        """What does not parse stays text, for validation to name."""
        text = self.strip()
        if kind == "array":
            items = re.split(r"\s*,\s*|\s+", text.strip("[]() ").removesuffix(","))
            return [] if items == [""] else [integer_or_text(item) for item in items]
        if kind == "integer":
            return integer_or_text(text)
        if kind == "boolean" or (kind == "number" and text.isalpha()):
            return _BOOLEANS.get(text.lower(), text)
        return text


def lone_or_all(outputs: Mapping[str, Any]) -> Any:
    """What `run` returns: an op's only result, or all of them by name."""
    return outputs.get(RESULT, outputs)


def names_in(text: str) -> list[str]:
    """A program's names, from `a,b` or from JSON's `["a", "b"]`."""
    return re.findall(r"""[^\s,"'\[\]]+""", text)


def is_tensor_object(value: Any) -> bool:
    return isinstance(value, dict) and ("data" in value or "base64" in value)


def invalid_request(detail: str, pointer: str | None = None) -> TensorwireError:
    return TensorwireError("INVALID_REQUEST", detail, pointer)


def list_too_long(pointer: str) -> TensorwireError:
    detail = f"{label_of(pointer)} is too long: a tensor has at most {MAX_RANK} axes."
    return TensorwireError("LIMIT_EXCEEDED", detail, pointer, {"limit": MAX_RANK})


def unique(pairs: Iterable[tuple[str, Any]]) -> Fields:
    fields: Fields = {}
    for name, value in pairs:
        if name in fields:
            raise invalid_request(f"{quote(name)} is given twice; keep one.")
        fields[name] = value
    return fields


def group_numbered(tensors: Fields) -> Fields:
    """Gather `tensors.0`, `tensors.1`, ... into one list, in numeric order."""
    matches = {name: _NUMBERED.fullmatch(name) for name in tensors}
    numbered = sorted((int(match[1]), name) for name, match in matches.items() if match)
    for expected, (number, name) in enumerate(numbered):
        if number != expected:
            due = f"{TENSOR_LIST}.{expected}"
            detail = f"Found {quote(name)} where {due} belongs; number them 0, 1, 2, ..."
            raise invalid_request(detail, pointer_to(TENSOR_LIST, expected))
    others = [(name, tensors[name]) for name, match in matches.items() if not match]
    grouped = [(TENSOR_LIST, [tensors[name] for _, name in numbered])] if numbered else []
    return unique(others + grouped)
