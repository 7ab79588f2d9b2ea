"""Where a program's values meet text. What came in quotes with no dtype is text there."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import STRING, is_text
from tensorwire.frontend import python
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.quoted import QUOTED_TYPES, QuotedNumber, UnreadInput
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array, python_number
from tensorwire.ops.text import as_text
from tensorwire.request.sources import Probe

# The functions whose arguments meet each other, with the positions of those that do.
_MEETING: dict[str, Sequence[int]] = {
    **dict.fromkeys(("column_stack", "concat", "concatenate", "hstack", "stack", "vstack"), (0,)),
    **dict.fromkeys(
        """add append array_equal equal greater greater_equal in1d intersect1d isin less
        less_equal not_equal searchsorted setdiff1d setxor1d union1d""".split(),  # noqa: SIM905
        (0, 1),
    ),
    "insert": (0, 2),
    "full_like": (0, 1),
    "where": (1, 2),
}
# Of a longer list, the first items tell whether it is text.
_ITEMS_LOOKED_AT = 64
# A width is no limit here, since text is never cut short.
_TEXT_CODE = re.compile(r"[<=|]?U\d*|str_?|string|unicode")


def names_text(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return is_text(dtype)
    return dtype is str or (type(dtype) is str and bool(_TEXT_CODE.fullmatch(dtype)))


def holds_text(value: Any, depth: int = 0) -> bool:
    if type(value) in (list, tuple):
        return depth < 2 and any(holds_text(each, depth + 1) for each in value[:_ITEMS_LOOKED_AT])
    return is_text(value.dtype) if type(value) is Tensor else type(value) is str


def beside_text(value: Any, depth: int = 0) -> Any:
    """A value that cannot be text stays as it is, and is refused where it is used."""
    kind = type(value)
    if kind is QuotedNumber:
        return str(value)
    if kind in (list, tuple) and depth < 2:
        return kind([beside_text(each, depth + 1) for each in python.iterate(value)])
    if kind is Tensor and value.untyped and value.cell.value.node.input is not None:
        return Tensor(Cell(as_text(session().tracer, value.cell.value), True), value.lenses)
    return value


def spelled(x: Tensor) -> Tensor:
    """Where a program asks for text, an input that came in quotes keeps its spelling."""
    name = x.cell.value.node.input
    is_quoted = x.untyped and name is not None and session().tracer.probe(name, Probe(STRING))
    return beside_text(x) if is_quoted else x


def arguments_met(
    function: str, arguments: Sequence[Any], named: Mapping[str, Any]
) -> Sequence[Any]:
    if function in ("array", "asarray") and any(map(names_text, (*arguments[1:], *named.values()))):
        return [each if type(each) is Tensor else beside_text(each) for each in arguments]
    places = _MEETING.get(function, ())
    if not any(holds_text(arguments[at]) for at in places if at < len(arguments)):
        return arguments
    session().locate()
    return [beside_text(each) if at in places else each for at, each in enumerate(arguments)]


def _resolved(op: python.Operator, value: Any, other: Any) -> Any:
    """What an operand stands for beside the other one."""
    if type(value) is UnreadInput:
        if type(other) is not Tensor or not other.ndim:
            value = value.read()
        elif is_text(other.dtype) or is_text(value.value.dtype):
            return new_array(as_text(session().tracer, value.value))
        else:
            return python_number(value.value)
    if type(value) is not QuotedNumber:
        return value
    return str(value) if holds_text(other) and op is not ast.Mult else value.number


def quoted_binary(op: python.Operator, left: Any, right: Any) -> Any:
    """An operator of which an operand is one of `QUOTED_TYPES`."""
    session().locate()
    if type(left) in QUOTED_TYPES and type(right) in QUOTED_TYPES:
        left, right = (each.read() if type(each) is UnreadInput else each for each in (left, right))
        if type(left) is type(right) is QuotedNumber and op in (ast.Eq, ast.NotEq):
            raise left.ambiguous("when two such inputs are compared")
    return python.binary(op, _resolved(op, left, right), _resolved(op, right, left))
