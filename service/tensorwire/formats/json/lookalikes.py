"""Valid JSON that a language writes, unasked, where its user meant a list of numbers."""

from typing import Any

from tensorwire.errors import TensorwireError
from tensorwire.formats.json.text import Span
from tensorwire.request.sources import label_of


def opening_of(value: Any) -> str | None:
    """The first characters of a JSON string, kept or lifted. None for any other value."""
    if isinstance(value, Span) and value.is_string:
        return value.in_words()[1:]
    return value if isinstance(value, str) else None


def _holds_json(value: Any) -> bool:
    return (opening_of(value) or "").lstrip().startswith(("[", "{"))


def _is_buffer(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "Buffer"


def _problem(value: Any) -> str | None:
    if _holds_json(value):
        return "is JSON inside a string, so it was encoded twice. Send the value itself"
    if not isinstance(value, dict):
        return None
    if "0" in value:
        return (
            "is an object with numbers for keys, which is how JavaScript writes a typed array. "
            "Pass that through Array.from"
        )
    if _is_buffer(value):
        return (
            'is a Node.js Buffer. Send buffer.toString("base64") as the tensor\'s base64, '
            "beside its dtype and shape"
        )
    return None


def refuse_wrapped_body(body: Any) -> None:
    if _holds_json(body):
        problem = "JSON inside a string, so it was encoded twice. Encode it once"
    elif _is_buffer(body):
        problem = "a Node.js Buffer that was written as JSON. Send its own bytes"
    else:
        return
    raise TensorwireError("INVALID_REQUEST", f"The body is {problem}.", "")


def refuse_lookalike(value: Any, pointer: str) -> None:
    if problem := _problem(value):
        raise TensorwireError("INVALID_TENSOR", f"{label_of(pointer)} {problem}.", pointer)
