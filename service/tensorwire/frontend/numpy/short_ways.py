"""Chooses among the short ways of an eager run.

Each gives the usual way's bits, and leaves it whatever is unusual, errors included. For that it
gives None, or False where it has no result, and has changed nothing.
"""

import ast
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from tensorwire.frontend import python
from tensorwire.frontend.numpy import (
    cached_calls,
    planned_calls,
    quick_arithmetic,
    quick_functions,
    quick_indexing,
    scalars,
)
from tensorwire.frontend.numpy.blind_tracing import SCALARS
from tensorwire.frontend.numpy.float_errors import unless_flagged
from tensorwire.frontend.numpy.library import builtins
from tensorwire.frontend.numpy.library.attributes import FUNCTION_METHODS
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.objects import Function
from tensorwire.frontend.numpy.quick_indexing import INDEX_TYPES
from tensorwire.frontend.numpy.session import Session
from tensorwire.frontend.numpy.tensors import Tensor, element_of
from tensorwire.ir.eager import EagerTracer
from tensorwire.ops.shapes.views import Transpose

# The functions whose short ways serve a tensor's methods.
METHOD_FUNCTIONS = {name: MODULES["numpy"][name] for name in FUNCTION_METHODS}
METHOD_FUNCTIONS["astype"] = planned_calls.ASTYPE
_TICKS = 4
_PRODUCTS = MODULES["numpy"]["dot"], MODULES["numpy"]["matmul"]
_ABS = MODULES["numpy"]["abs"]
# A tensor's own properties of these names are NumPy's.
_DIMENSIONS = frozenset({"ndim", "shape", "size"})
_SUMMED_AS_IN_PYTHON = (BOOL, INT64, FLOAT32, FLOAT64)
_OPERAND_TYPES = SCALARS | {Tensor}
_TRANSPOSE = Transpose(perm=None)


def on_scalars(current: Session, short_cut: scalars.ShortCut, left: Any, right: Any) -> Any:
    """This one serves a plan too."""
    if current.raises_float_errors:
        return unless_flagged(short_cut, left, right)
    return short_cut(left, right)


def _is_element(x: Tensor, index: Any) -> bool:
    """Whether the index has an integer for each axis."""
    if type(index) is tuple:
        return len(index) == x.ndim and INDEX_TYPES.issuperset(map(type, index))
    return type(index) in INDEX_TYPES and x.ndim == 1


def _set_element(x: Tensor, index: Any, value: Any) -> bool:
    if x.locked or not x.cell.owns_buffer or not scalars.goes_straight_into(value, x.dtype):
        return False
    try:
        x.writable()[index] = value  # type: ignore[index]
    except (IndexError, OverflowError):
        return False
    return True


class ShortWays:
    def __init__(self, current: Session, eager: EagerTracer) -> None:
        self._session, self._eager = current, eager

    def unary(self, op: python.Operator, value: Any) -> Any:
        return cached_calls.repeat(self._session, op, (value,))

    def binary(self, op: python.Operator, left: Any, right: Any) -> Any:
        if type(left) not in _OPERAND_TYPES and type(right) not in _OPERAND_TYPES:
            return None
        if self._session.raises_float_errors:
            self._session.spend(_TICKS)
            return unless_flagged(quick_arithmetic.binary, self._eager, op, left, right)
        if (result := quick_arithmetic.binary(self._eager, op, left, right)) is not None:
            self._session.spend(_TICKS)
            return result
        return None if op is ast.MatMult else cached_calls.repeat(self._session, op, (left, right))

    def updated(self, op: python.Operator, target: Tensor, value: Any) -> Tensor | None:
        """`target + value`, if that can take the target's place as it is."""
        if target.rebinds or target.untyped:
            return None
        result = self.binary(op, target, value)
        return result if type(result) is Tensor and result.spec == target.spec else None

    def call(self, function: Function, args: list[Any], kwargs: Mapping[str, Any]) -> Any:
        current, eager = self._session, self._eager
        if function in _PRODUCTS and len(args) == 2 and not kwargs:
            return self.binary(ast.MatMult, *args)
        if function in quick_functions.FUNCTIONS:
            current.spend(_TICKS)
            call = functools.partial(quick_functions.call, eager, function, args, kwargs)
            result = unless_flagged(call) if current.raises_float_errors else call()
            if result is not None:
                return result
        if function in planned_calls.FUNCTIONS:
            return planned_calls.call(current, function, args, kwargs)
        if function not in cached_calls.FUNCTIONS:
            return None
        if function in cached_calls.REDUCTIONS and args and type(args[0]) is list:
            if (tensor := quick_functions.list_as_tensor(eager, args[0])) is None:
                return None
            args = [tensor, *args[1:]]
        return cached_calls.repeat(current, function, args, kwargs)

    def builtin(self, name: str, args: Sequence[Any]) -> Any:
        """By NumPy's function, where that surely agrees."""
        if len(args) != 1 or type(x := args[0]) not in _OPERAND_TYPES:
            return None
        if name == "abs":
            return cached_calls.repeat(self._session, _ABS, args)
        if name not in builtins.TWO_MINDED or x.ndim != 1 or x.dtype not in _SUMMED_AS_IN_PYTHON:
            return None
        result = cached_calls.repeat(self._session, MODULES["numpy"][name], args)
        if result is None or result != result:
            return None
        return bool(result) if name in ("any", "all") else result

    def attribute(self, x: Tensor, name: str) -> Any:
        if name in _DIMENSIONS:
            return getattr(x, name)
        is_transposed = name == "T" and x.ndim == 2 and quick_indexing.at_hand(x) is not None
        return x.view(_TRANSPOSE) if is_transposed else None

    def get_item(self, x: Tensor, index: Any) -> Any:
        if _is_element(x, index):
            try:
                return element_of(x, index)
            except (IndexError, OverflowError):
                return None
        if (part := quick_indexing.get_item(self._eager, x, index)) is not None:
            self._session.spend(_TICKS)
        return part

    def set_item(self, x: Tensor, index: Any, value: Any) -> bool:
        if _is_element(x, index):
            return _set_element(x, index, value)
        self._session.spend(_TICKS)
        return quick_indexing.set_item(self._eager, x, index, value)
