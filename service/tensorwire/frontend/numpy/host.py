"""Gives NumPy's values their meaning for the interpreter of Python."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.errors import TensorwireError
from tensorwire.frontend import loops, python
from tensorwire.frontend.numpy import classes, library, operators, scalars, text
from tensorwire.frontend.numpy.boundary import inward, operands, outward
from tensorwire.frontend.numpy.exceptions import as_numpy_raises
from tensorwire.frontend.numpy.indexing import get_item, set_item
from tensorwire.frontend.numpy.library import builtins
from tensorwire.frontend.numpy.library.attributes import attribute_of, set_attribute
from tensorwire.frontend.numpy.library.datatypes import scalar_of
from tensorwire.frontend.numpy.objects import Function, NamedResults, Namespace, describe
from tensorwire.frontend.numpy.quoted import QUOTED_TYPES, QuotedNumber
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import Session
from tensorwire.frontend.numpy.tensors import Tensor, element_of

# Over all the times that a loop starts.
_ROUNDS_BEFORE_OFFER = 0
_INDEX_TYPES = frozenset({int, np.int64, np.int32, np.uint8, np.uint32, scalars.LooseInt})


def _is_element(x: Tensor, index: Any) -> bool:
    """Whether the index has an integer for each axis."""
    if type(index) is tuple:
        return len(index) == x.ndim and _INDEX_TYPES.issuperset(map(type, index))
    return type(index) in _INDEX_TYPES and x.ndim == 1


class NumpyHost(python.Host):
    def __init__(self, current: Session) -> None:
        self._session, self._eager = current, current.eager
        self.loops = loops.Loops(self)
        if self._eager:
            self.rounds_before_offer = _ROUNDS_BEFORE_OFFER

    def close(self, is_finished: bool) -> None:
        """The program's values go now, and not at the next collection of garbage."""
        self._session.run.close()
        if self._eager and self.loops.ran:
            self._eager.ran_native_loops = True

    def _in_numpy(self, action: Callable[..., Any], *args: Any, is_subscript: bool = False) -> Any:
        try:
            return outward(action(*args))
        except TensorwireError as error:
            raise as_numpy_raises(error, is_subscript) from None

    def poll(self) -> None:
        self._session.poll()

    def reserve(self, nbytes: int) -> None:
        self._session.tracer.reserve(nbytes)

    def write(self, text: str) -> None:
        self._session.tracer.write(text)

    def blame(self, error: TensorwireError, node: python.Node) -> TensorwireError:
        return self._session.origin_of(node).blame(error)

    def look_up(self, name: str, visible: Iterable[str]) -> Any:
        return library.look_up(name, visible)

    def module(self, name: str) -> Any | None:
        return library.module_named(name)

    def public_names(self, module: Any) -> Mapping[str, Any]:
        return {name: each for name, each in module.members.items() if not name.startswith("_")}

    def unary(self, op: python.Operator, value: Any) -> Any:
        if type(value) is QuotedNumber:
            return python.unary(op, value.number)
        return self._in_numpy(operators.unary, op, *operands(value))

    def binary(self, op: python.Operator, left: Any, right: Any) -> Any:
        kinds: tuple[Any, ...] = op, type(left), type(right)
        short_cut = scalars.short_cut(*kinds)
        if short_cut and not self._session.error_modes:
            result = short_cut(left, right)
            if result is not None:
                return result
        if type(left) in QUOTED_TYPES or type(right) in QUOTED_TYPES:
            return text.quoted_binary(op, left, right)
        if op is ast.BitOr and (classes.is_class(left) or classes.is_class(right)):
            return python.union_of(left, right)
        return self._in_numpy(operators.binary, op, *operands(left, right))

    def in_place(self, op: python.Operator, target: Any, value: Any) -> Any:
        if type(target) is not Tensor:
            # A tensor does not extend a list: NumPy's `+` is asked first.
            extends = type(target) is list and type(value) is not Tensor
            return NotImplemented if extends else self.binary(op, target, value)
        return self._in_numpy(operators.in_place, op, *operands(target, value))

    def identical(self, left: Any, right: Any) -> bool:
        return operators.are_identical(left, right)

    def get_item(self, holder: Any, index: Any) -> Any:
        if self._eager and type(holder) is Tensor and _is_element(holder, index):
            try:
                return element_of(holder, index)
            except (IndexError, OverflowError):
                pass
        if type(holder) is QuotedNumber:
            return python.get_item(str(holder), index)
        holder, index = operands(holder, index)
        if isinstance(holder, Tensor):
            return self._in_numpy(get_item, holder, index, is_subscript=True)
        if isinstance(holder, NamedResults):
            return python.get_item(tuple(holder), index)
        if isinstance(holder, Namespace):
            return self._in_numpy(holder.item, index)
        raise raises(TypeError, f"Cannot index {describe(holder)}.")

    def _set_element(self, x: Tensor, index: Any, value: Any) -> bool:
        if x.locked or not x.cell.owns_buffer or not scalars.goes_straight_into(value, x.dtype):
            return False
        try:
            x.writable()[index] = value  # type: ignore[index]
        except (IndexError, OverflowError):
            return False
        return True

    def set_item(self, holder: Any, index: Any, value: Any) -> None:
        is_element = type(holder) is Tensor and _is_element(holder, index)
        if not (is_element and self._set_element(holder, index, value)):
            holder, index = operands(holder, index)
            if not isinstance(holder, Tensor):
                raise raises(TypeError, f"Cannot assign to an item of {describe(holder)}.")
            if text.holds_text(holder):
                value = text.beside_text(value)
            self._in_numpy(set_item, holder, index, inward(value), is_subscript=True)

    def delete_item(self, holder: Any, index: Any) -> None:
        raise raises(ValueError, f"Cannot delete an item of {describe(holder)}; use np.delete.")

    def update_item(
        self, holder: Any, index: Any, op: python.Operator, operand: Callable[[], Any]
    ) -> None:
        run = self._session.run
        node, part = run.node, self.get_item(holder, index)
        value = operand()
        run.node = node
        if type(holder) is Tensor and type(part) is Tensor:
            result = self._in_numpy(operators.updated_part, op, *operands(part, value))
        else:
            result = python.in_place(op, part, value)
        self.set_item(holder, index, result)

    def get_attribute(self, holder: Any, name: str) -> Any:
        if type(holder) is Namespace and name in holder.members:
            return outward(holder.members[name])
        if type(holder) is QuotedNumber:
            return python.get_attribute(str(holder) if hasattr(str, name) else holder.number, name)
        return self._in_numpy(attribute_of, *operands(holder), name)

    def set_attribute(self, holder: Any, name: str, value: Any) -> None:
        self._in_numpy(set_attribute, *operands(holder), name, inward(value))

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(function, Function):
            args = text.arguments_met(function.name, args, kwargs)
        given = operands(*args, *kwargs.values())
        positional, named = given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))
        if isinstance(function, Function):
            return self._in_numpy(function.call, positional, named)
        if isinstance(function, np.dtype) and len(args) <= 1 and not named:
            return self._in_numpy(scalar_of, np.dtype(function.type), *positional)
        if function is classes.NDARRAY:
            raise invalid_program("np.ndarray() leaves its elements unset; use np.zeros.")
        raise raises(TypeError, f"Cannot call {describe(function)} like this.")

    def is_callable(self, value: Any) -> bool:
        return isinstance(value, Function | np.dtype)

    def type_of(self, value: Any) -> Any:
        return type(value.number) if type(value) is QuotedNumber else classes.type_of(value)

    def is_instance(self, value: Any, cls: Any) -> bool:
        if type(value) is QuotedNumber:
            return classes.is_subclass(type(value.number), cls)
        return classes.is_instance(value, cls)

    def is_subclass(self, cls: Any, base: Any) -> bool:
        return classes.is_subclass(cls, base)

    def copy(self, value: Any, deep: bool) -> Any:
        if isinstance(value, Tensor) and not value.scalar:
            return value.copied_to(value.value, value.in_c_order)
        if deep and isinstance(value, NamedResults):
            return NamedResults(value.names, [self.copy(each, deep) for each in value])
        return value

    def builtin(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if builtins.is_as_python_does_it(name, args, kwargs) or any(map(text.holds_text, args)):
            return NotImplemented
        given = operands(*args, *kwargs.values())
        positional, named = given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))
        return self._in_numpy(builtins.call, name, positional, named)

    def before_try(self) -> None:
        if self._eager:
            self._eager.compute_held()

    def run_loop(
        self, loop: ast.For | ast.While, frame: python.Frame, iterator: Iterator[Any] | None
    ) -> python.Jump | int:
        outcome: python.Jump | int = self.loops.run(loop, frame, iterator)
        return outcome
