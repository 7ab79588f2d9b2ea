"""The functions of `scipy.special` that native code calls itself."""

from collections.abc import Sequence
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.loops import elementwise
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.float_errors import raised_kinds
from tensorwire.frontend.loops.flow import Flow
from tensorwire.frontend.loops.values import NotCompiledError, Value
from tensorwire.frontend.numpy.library.special import SERVED, may_change_errors
from tensorwire.ops.elementwise.special import Special, loop_dtype

__all__ = ["SERVED", "call"]


def call(t: Flow, function: Any, args: Sequence[Value]) -> Value:
    return t.all_cases(args, lambda *each: _of_one_type(t, function, each))


def _of_one_type(t: Flow, function: Any, args: Sequence[Any]) -> Value:
    name, work = function.name, Work(lambda *given: python.call(function, given), args)
    elementwise.operand_types(args)
    dtype = loop_dtype(SERVED[name], [each.type.dtype for each in args])
    if dtype is None or may_change_errors() or raised_kinds():
        raise NotCompiledError(f"it calls `{name}` in this way")
    parts = [elementwise.cast(t, elementwise.part_of(each), dtype) for each in args]
    result = elementwise.combine(t, Special(function=SERVED[name]), parts)
    return elementwise.result_of(t, result, args, work)
