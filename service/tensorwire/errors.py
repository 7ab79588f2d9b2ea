"""The error codes, and the one exception that carries them."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, Protocol, runtime_checkable


class Meaning(NamedTuple):
    status: int
    text: str


CODES: dict[str, Meaning] = {
    "MALFORMED_BODY": Meaning(400, "The body is not valid JSON, or a file or stream is damaged."),
    "UNAUTHORIZED": Meaning(401, "The bearer key is missing or wrong."),
    "FORBIDDEN_ORIGIN": Meaning(403, "A web page of another site sent the request."),
    "FORBIDDEN": Meaning(
        403, "The key may not do this, or there are no keys and the caller is on another machine."
    ),
    "NOT_FOUND": Meaning(404, "There is no such route, entry or stored tensor."),
    "UNKNOWN_OP": Meaning(404, "There is no such op; the nearest name is suggested."),
    "METHOD_NOT_ALLOWED": Meaning(405, "The route does not take this HTTP method."),
    "REQUEST_TIMEOUT": Meaning(408, "The request stopped arriving."),
    "CONFLICT": Meaning(409, "Other writes to the entry kept this one out until the deadline."),
    "ALREADY_APPLIED": Meaning(
        409, "The write was applied before; its reply was too large to keep."
    ),
    "VERSION_MISMATCH": Meaning(
        412, "The entry's version fails `If-Match`, `If-None-Match` or `if_number`."
    ),
    "BODY_TOO_LARGE": Meaning(413, "The body is over the limit, as sent or after decompression."),
    "UNSUPPORTED_MEDIA_TYPE": Meaning(415, "The file format or content encoding is not supported."),
    "INVALID_REQUEST": Meaning(422, "A field is missing, unknown, repeated or of the wrong type."),
    "INVALID_PROGRAM": Meaning(
        422, "A program has bad syntax, or something that is not supported."
    ),
    "PROGRAM_RAISED": Meaning(422, "A program raised an exception, and did not catch it."),
    "INVALID_TENSOR": Meaning(422, "A tensor contradicts itself, or holds a value that it cannot."),
    "UNSUPPORTED_DTYPE": Meaning(422, "The dtype is unknown, or the op does not take it."),
    "DTYPE_MISMATCH": Meaning(422, "Inputs that must share a dtype do not."),
    "SHAPE_MISMATCH": Meaning(422, "A shape or rank does not suit the op."),
    "INVALID_AXIS": Meaning(422, "An axis is out of range, repeated or missing."),
    "INVALID_SEGMENT_IDS": Meaning(422, "A segment id is negative, too large or breaks `strict`."),
    "INDEX_OUT_OF_RANGE": Meaning(422, "An index lies outside its axis."),
    "SINGULAR_MATRIX": Meaning(422, "A matrix is singular to working precision."),
    "NOT_POSITIVE_DEFINITE": Meaning(422, "A matrix is not symmetric and positive definite."),
    "NOT_SYMMETRIC": Meaning(422, "A matrix is further from symmetric than rounding explains."),
    "NOT_CONVERGED": Meaning(
        422, "A SciPy solver or integral gave up, so its answer may be wrong."
    ),
    "NON_FINITE_INPUT": Meaning(422, "The input holds NaN or infinity, which the op cannot use."),
    "NUMERIC_OVERFLOW": Meaning(422, "The result does not fit its dtype."),
    "DIVISION_BY_ZERO": Meaning(422, "An integer was divided by 0."),
    "LIMIT_EXCEEDED": Meaning(
        422, "Result size, rank, nesting, count, work or memory is too large."
    ),
    "RATE_LIMITED": Meaning(429, "The key is past its `rate` or `concurrency`; see `Retry-After`."),
    "INTERNAL": Meaning(500, "A bug in the service, or a crash in a library call."),
    "STORE_DAMAGED": Meaning(500, "An entry's file is damaged, or is in a later format."),
    "OVERLOADED": Meaning(503, "There is no room just now; retry after `Retry-After` seconds."),
    "STORE_UNAVAILABLE": Meaning(503, "There is no store, or it is down. Nothing was changed."),
    "DEADLINE_EXCEEDED": Meaning(504, "Queueing and compute outlasted the deadline."),
    "WRITE_UNCERTAIN": Meaning(504, "A write to the store may or may not have been applied."),
    "STORE_FULL": Meaning(507, "The store's disk or the space's limit has no room for the entry."),
}


# A part of a detail that a program words otherwise: a kind, and two texts. `quote` escapes NUL.
_MARKED = re.compile("\0(operand|either)\0([^\0]*)\0([^\0]*)\0")


def operand(name: str) -> str:
    """An op's input, in a detail. A program's error shows what the program calls it instead."""
    return f"\0operand\0{name}\0\0"


def for_ops(text: str, for_programs: str = "") -> str:
    """Part of a detail that speaks of an op's own parameters, which programs do not have."""
    return f"\0either\0{text}\0{for_programs}\0"


class TensorwireError(Exception):
    """A refusal: `code` is for programs, `detail` for people.

    `pointer` is the JSON pointer of the field at fault, and `context` holds the values involved.
    """

    # What a program had printed before it failed.
    messages: Sequence[str] = ()

    def __init__(
        self,
        code: str,
        detail: str,
        pointer: str | None = None,
        context: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(code, detail, pointer, context)
        self.code = code
        self.marked_detail = detail
        self.detail = _MARKED.sub(r"\2", detail)
        self.pointer = pointer
        self.context = context or {}

    @property
    def status(self) -> int:
        return CODES.get(self.code, CODES["INTERNAL"]).status

    def word_for_program(self, names: Mapping[str, str]) -> None:
        """`names` has the program's own words for the inputs of the op that failed."""

        def reword(part: re.Match[str]) -> str:
            if part[1] == "either":
                return part[3]
            return names.get(part[2]) or ("the tensor" if len(names) < 2 else f"operand {part[2]}")

        for_op = _MARKED.sub(r"\2", self.marked_detail)
        self.detail = self.detail.replace(for_op, _MARKED.sub(reword, self.marked_detail), 1)

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


@runtime_checkable
class Describable(Protocol):
    """A part of a request that has no plain value, and so words itself for `quote`."""

    def in_words(self) -> str: ...


def _spelled(value: object, room: int) -> str:
    """A value as JSON writes it, or in words. It may stop once it is longer than `room`."""
    if isinstance(value, Describable):
        return value.in_words()
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 1024:
        return "a number of over 300 digits"
    if value is None or isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, complex):
        return f"{value.real}{value.imag:+}j"
    if isinstance(value, str):
        return json.dumps(value[: room + 1])
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, list | tuple | range):
        text = "["
        for item in value:
            if len(text) > room:
                break
            text += ", " * (text != "[") + _spelled(item, room - len(text))
        return text + "]"
    return f"a value of type {type(value).__name__}"


def quote(value: object, limit: int = 48) -> str:
    """A caller's value as it may appear in a message: short, and with control codes escaped.

    Callers write many languages, so nothing is shown in Python's own spelling.
    """
    if isinstance(value, bytes):
        value = value[: 4 * limit + 4].decode(errors="replace")
    if isinstance(value, str):
        return repr(str(value) if len(value) <= limit else value[:limit] + "...")
    text = _spelled(value, limit)
    return text if len(text) <= limit else text[:limit] + "..."


# Ours first, then what other libraries call the same op or field.
_SYNONYMS = (
    "inverse inv invert", "concat concatenate cat join", "expand broadcast broadcast_to",
    "transpose permute permute_dims", "gather take index_select", "cast astype convert to",
    "multiply mul times", "subtract sub minus", "divide div true_divide", "pow power",
    "matmul dot mm bmm gemm", "clip clamp", "det determinant", "mean average avg", "reshape view",
    "top_k topk", "arange range", "max amax", "min amin", "norm vector_norm",
    "segment_sum index_add scatter_add", "cumulative_sum cumsum", "cumulative_prod cumprod",
    "axes axis dim dims", "axis axes dim", "perm axes dims", "keepdims keepdim keep_dims",
    "x input data tensor matrix", "a x1 left", "b x2 y other right", "segment_ids ids segments",
    "dtype type to", "value constant_values fill_value", "repeats reps", "shape size newshape",
)  # fmt: skip


def suggest(name: str, known: Iterable[str], may_be_misspelt: bool = True) -> str:
    """A sentence, led by a space, that offers a synonym or a near spelling; empty if none fits."""
    name, known = name[:64].lower(), list(known)
    meant = [
        ours for ours, *others in map(str.split, _SYNONYMS) if name in others and ours in known
    ]
    if may_be_misspelt:
        meant += [each for each in known if sorted(each) == sorted(name)]
        meant += get_close_matches(name, known, n=1, cutoff=0.76)
    return f" Did you mean {quote(meant[0])}?" if meant else ""


def pointer_to(*path: str | int) -> str:
    return "".join(["/" + str(part).replace("~", "~0").replace("/", "~1") for part in path])
