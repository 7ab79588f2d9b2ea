"""Values as they cross between a program and NumPy's functions.

The functions take and give tensors. In an eager run, a program holds a scalar as a real NumPy
scalar instead, which Python's own containers and the loop compiler can work with directly.
"""

import ast
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import is_text
from tensorwire.frontend import python
from tensorwire.frontend.numpy import scalars
from tensorwire.frontend.numpy.objects import NamedResults
from tensorwire.frontend.numpy.quoted import QuotedNumber, UnreadInput
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, element_of, new_result

# A longer tuple is no index, shape or list of results.
_LONGEST_TUPLE = 128


def inward(value: Any) -> Any:
    """A list is left as it is, and its items cross one by one."""
    kind = type(value)
    if kind is Tensor or kind is int or kind is float:
        return value
    if kind is QuotedNumber:
        return value.number
    if kind is UnreadInput:
        return inward(value.read())
    if isinstance(value, np.generic):
        untyped = kind in scalars.LOOSE_TYPES
        return new_result(session().tracer.constant(np.array(value), untyped))
    if kind is tuple and len(value) <= _LONGEST_TUPLE:
        return tuple([item if type(item) is tuple else inward(item) for item in value])
    inner = python.unwrap(value)
    if inner is not value and type(inner) in (int, float, complex):
        # NumPy gives a dtype to a subclass of a number, such as an `IntEnum`.
        return inward(np.array(inner)[()])
    return inner


def outward(value: Any) -> Any:
    kind = type(value)
    if kind is Tensor:
        is_at_hand = value.scalar and session().eager and not value.cell.value.node.step
        is_string = value.scalar and is_text(value.dtype)
        return element_of(value, ()) if is_at_hand or is_string else value
    if kind is tuple or kind is list:
        return kind(map(outward, value)) if len(value) <= _LONGEST_TUPLE else value
    if kind is NamedResults:
        return NamedResults(value.names, [*map(outward, value)])
    return value


def operands(*values: Any) -> list[Any]:
    """The operands of what the interpreter is carrying out, each with its words in the text."""
    current = session()
    current.locate()
    crossed = [*map(inward, values)]
    written = python.operands_of(current.run.node)
    # A function's module is written before its arguments.
    _label(crossed, written[max(0, len(written) - len(values)) :], current.run.source)
    return crossed


def _label(values: Sequence[Any], written: Sequence[ast.expr], source: python.Source) -> None:
    for value, node in zip(values, written, strict=False):
        if type(value) is Tensor:
            value.label = source.label(node)
        elif isinstance(node, ast.List | ast.Tuple) and type(value) in (list, tuple):
            _label(value, node.elts, source)
