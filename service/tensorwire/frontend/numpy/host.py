"""Gives NumPy's values their meaning for the interpreter of Python."""

import ast
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from tensorwire.errors import TensorwireError
from tensorwire.frontend import libraries, loops, python
from tensorwire.frontend.libraries import hosting
from tensorwire.frontend.libraries.link import Link
from tensorwire.frontend.libraries.modules import OVERRIDES, LibraryModule, module_named
from tensorwire.frontend.libraries.objects import ClassOf, LibraryObject, as_array, operate
from tensorwire.frontend.numpy import (
    cached_calls,
    classes,
    library,
    operators,
    planned_calls,
    quick_arithmetic,
    quick_functions,
    quick_indexing,
    scalars,
    text,
)
from tensorwire.frontend.numpy.boundary import inward, operands, outward
from tensorwire.frontend.numpy.conversions import as_dtype
from tensorwire.frontend.numpy.exceptions import as_numpy_raises
from tensorwire.frontend.numpy.float_errors import unless_flagged
from tensorwire.frontend.numpy.indexing import get_item, overwrite, set_item
from tensorwire.frontend.numpy.library import builtins
from tensorwire.frontend.numpy.library.attributes import (
    FUNCTION_METHODS,
    attribute_of,
    set_attribute,
)
from tensorwire.frontend.numpy.library.creation import NEW_ARRAY
from tensorwire.frontend.numpy.library.datatypes import scalar_of
from tensorwire.frontend.numpy.library.long_tail import left_out, new_matrix
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.objects import Function, NamedResults, Namespace, describe
from tensorwire.frontend.numpy.quick_indexing import INDEX_TYPES
from tensorwire.frontend.numpy.quoted import QUOTED_TYPES, QuotedNumber
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import Session
from tensorwire.frontend.numpy.tensors import Tensor, element_of
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.tracer import NotTraceableError

# Over all the times that a loop starts.
_ROUNDS_BEFORE_OFFER = 0
_CALLS_TO_OFFER = 4
_QUICK_TICKS = 4
_PRODUCTS = MODULES["numpy"]["dot"], MODULES["numpy"]["matmul"]
_ABS = MODULES["numpy"]["abs"]
_METHOD_FUNCTIONS = {name: MODULES["numpy"][name] for name in FUNCTION_METHODS}
_METHOD_FUNCTIONS["astype"] = planned_calls.ASTYPE
# A tensor's own properties of these names are NumPy's.
_DIMENSIONS = frozenset({"ndim", "shape", "size"})
_SUMMED_AS_IN_PYTHON = (BOOL, INT64, FLOAT32, FLOAT64)
_REPEATED_TYPES = cached_calls.SCALARS | {Tensor}

scalars.tell_interpreter()


def _is_element(x: Tensor, index: Any) -> bool:
    """Whether the index has an integer for each axis."""
    if type(index) is tuple:
        return len(index) == x.ndim and INDEX_TYPES.issuperset(map(type, index))
    return type(index) in INDEX_TYPES and x.ndim == 1


def _crossed(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    given = operands(*args, *kwargs.values())
    return given[: len(args)], dict(zip(kwargs, given[len(args) :], strict=True))


def _numpy_name(function: Function) -> str | None:
    """That of the real function that it stands for, if a helper may call that."""
    homes = (
        module for module, members in MODULES.items() if members.get(function.name) is function
    )
    return next(filter(libraries.is_allowed, (f"{home}.{function.name}" for home in homes)), None)


class NumpyHost(python.Host):
    def __init__(self, current: Session) -> None:
        self._session, self._eager = current, current.eager
        self.loops = loops.Loops(self)
        self._functions = loops.WholeFunctions(self.loops)
        current.libraries = Link(current, _numpy_name)
        if self._eager:
            self.rounds_before_offer = _ROUNDS_BEFORE_OFFER
            self.calls_to_offer = 0 if self.watches_statements else _CALLS_TO_OFFER

    def close(self, is_finished: bool) -> None:
        """The program's values go now, and not at the next collection of garbage."""
        self._session.libraries.close()
        self._session.run.close()
        if self._eager and self.loops.ran:
            self._eager.ran_native_loops = True

    def _in_numpy(self, action: Callable[..., Any], *args: Any, is_subscript: bool = False) -> Any:
        try:
            return outward(action(*args))
        except TensorwireError as error:
            raise as_numpy_raises(error, is_subscript) from None

    def _repeat(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any] = {}) -> Any:
        return self._eager and cached_calls.repeat(self._session, function, args, kwargs)

    def _binary_quickly(self, op: python.Operator, left: Any, right: Any) -> Any:
        """None leaves it to the usual way."""
        if not self._eager:
            return None
        if self._session.raises_float_errors:
            self._session.spend(_QUICK_TICKS)
            return unless_flagged(quick_arithmetic.binary, self._eager, op, left, right)
        if (result := quick_arithmetic.binary(self._eager, op, left, right)) is not None:
            self._session.spend(_QUICK_TICKS)
            return result
        return None if op is ast.MatMult else self._repeat(op, (left, right))

    def _call_quickly(
        self, eager: EagerTracer, function: Function, args: list[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """None leaves it to the usual way."""
        if function in _PRODUCTS and len(args) == 2 and not kwargs:
            return self._binary_quickly(ast.MatMult, *args)
        if function in quick_functions.FUNCTIONS:
            self._session.spend(_QUICK_TICKS)
            call = functools.partial(quick_functions.call, eager, function, args, kwargs)
            result = unless_flagged(call) if self._session.raises_float_errors else call()
            if result is not None:
                return result
        if function in planned_calls.FUNCTIONS:
            return planned_calls.call(self._session, function, args, kwargs)
        if function in cached_calls.REDUCTIONS and args and type(args[0]) is list:
            if (tensor := quick_functions.list_as_tensor(eager, args[0])) is None:
                return None
            args = [tensor, *args[1:]]
        return self._repeat(function, args, kwargs) if function in cached_calls.FUNCTIONS else None

    def _builtin_quickly(self, name: str, x: Any) -> Any:
        """By NumPy's function, where that surely agrees. None leaves it to the usual way."""
        if name == "abs":
            return self._repeat(_ABS, [x])
        if name not in builtins.TWO_MINDED or x.ndim != 1 or x.dtype not in _SUMMED_AS_IN_PYTHON:
            return None
        result = self._repeat(MODULES["numpy"][name], [x])
        if result is None or result != result:
            return None
        return bool(result) if name in ("any", "all") else result

    def _updated_quickly(self, op: python.Operator, target: Tensor, value: Any) -> Tensor | None:
        """`target + value`, if that can take the target's place as it is."""
        if target.rebinds or target.untyped:
            return None
        result = self._binary_quickly(op, target, value)
        return result if type(result) is Tensor and result.spec == target.spec else None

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
        if (module := module_named(name)) is None:
            return library.module_named(name)
        self._session.imports_numpy = True
        self._session.libraries.modules.add(module.name)
        return module

    def public_names(self, module: Any) -> Mapping[str, Any]:
        if not isinstance(module, Namespace):
            raise invalid_program(f"`import *` takes a module, not {describe(module)}.")
        return {name: each for name, each in module.members.items() if not name.startswith("_")}

    def unary(self, op: python.Operator, value: Any) -> Any:
        if isinstance(value, LibraryObject):
            return hosting.unary(op, value)
        if type(value) is QuotedNumber:
            return python.unary(op, value.number)
        if op is ast.USub and type(value) in scalars.FLOAT_TYPES and value == value:
            return -value
        if (result := self._repeat(op, (value,))) is not None:
            return result
        return self._in_numpy(operators.unary, op, *operands(value))

    def binary(self, op: python.Operator, left: Any, right: Any) -> Any:
        kinds: tuple[Any, ...] = op, type(left), type(right)
        if short_cut := scalars.short_cut(*kinds):
            may_raise = self._session.raises_float_errors
            result = unless_flagged(short_cut, left, right) if may_raise else short_cut(left, right)
            if result is not None:
                return result
        if isinstance(left, LibraryObject) or isinstance(right, LibraryObject):
            return hosting.binary(op, left, right)
        if type(left) in QUOTED_TYPES or type(right) in QUOTED_TYPES:
            return text.quoted_binary(op, left, right)
        may_repeat = not _REPEATED_TYPES.isdisjoint(kinds)
        if may_repeat and (result := self._binary_quickly(op, left, right)) is not None:
            return result
        if op is ast.BitOr and (classes.is_class(left) or classes.is_class(right)):
            return python.union_of(left, right)
        return self._in_numpy(operators.binary, op, *operands(left, right))

    def in_place(self, op: python.Operator, target: Any, value: Any) -> Any:
        if isinstance(target, LibraryObject) or (type(target) is Tensor and hosting.is_data(value)):
            return hosting.binary(op, target, value, in_place=True)
        if type(target) is not Tensor:
            # A tensor does not extend a list: NumPy's `+` is asked first.
            extends = type(target) is list and type(value) is not Tensor
            return NotImplemented if extends else self.binary(op, target, value)
        if (result := self._updated_quickly(op, target, value)) is not None:
            if not (target.lenses or target.locked):
                target.cell.change(result.value)
            elif not self._set_quickly(target, (), result):
                self._in_numpy(overwrite, *operands(target), result)
            return target
        return self._in_numpy(operators.in_place, op, *operands(target, value))

    def identical(self, left: Any, right: Any) -> bool:
        if isinstance(left, LibraryObject) and isinstance(right, LibraryObject):
            return left == right or operate("is", left, right)
        return operators.are_identical(left, right)

    def get_item(self, holder: Any, index: Any) -> Any:
        if self._eager and type(holder) is Tensor and _is_element(holder, index):
            try:
                return element_of(holder, index)
            except (IndexError, OverflowError):
                pass
        if (
            self._eager
            and (part := quick_indexing.get_item(self._eager, holder, index)) is not None
        ):
            self._session.spend(_QUICK_TICKS)
            return part
        if type(holder) is QuotedNumber:
            return python.get_item(str(holder), index)
        if isinstance(holder, LibraryObject):
            return operate("getitem", holder, index)
        if classes.is_generic(holder):
            return python.union_of(holder)
        holder, index = operands(holder, as_array(index))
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

    def _set_quickly(self, holder: Any, index: Any, value: Any) -> bool:
        if not self._eager or type(holder) is not Tensor:
            return False
        if _is_element(holder, index):
            return self._set_element(holder, index, value)
        self._session.spend(_QUICK_TICKS)
        return quick_indexing.set_item(self._eager, holder, index, value)

    def set_item(self, holder: Any, index: Any, value: Any) -> None:
        if isinstance(holder, LibraryObject):
            operate("setitem", holder, index, value)
        elif not self._set_quickly(holder, index, value):
            value = as_array(value)
            holder, index = operands(holder, as_array(index))
            if not isinstance(holder, Tensor | Namespace):
                raise raises(TypeError, f"Cannot assign to an item of {describe(holder)}.")
            if text.holds_text(holder):
                value = text.beside_text(value)
            assign = set_item if isinstance(holder, Tensor) else type(holder).set_item
            self._in_numpy(assign, holder, index, inward(value), is_subscript=True)

    def delete_item(self, holder: Any, index: Any) -> None:
        if not isinstance(holder, LibraryObject):
            raise raises(ValueError, f"Cannot delete an item of {describe(holder)}; use np.delete.")
        operate("delitem", holder, index)

    def update_item(
        self, holder: Any, index: Any, op: python.Operator, operand: Callable[[], Any]
    ) -> None:
        run = self._session.run
        node, part = run.node, self.get_item(holder, index)
        value = operand()
        run.node = node
        if type(holder) is Tensor and type(part) is Tensor:
            if (result := self._updated_quickly(op, part, value)) is None:
                result = self._in_numpy(operators.updated_part, op, *operands(part, value))
        else:
            result = python.in_place(op, part, value)
        self.set_item(holder, index, result)

    def get_attribute(self, holder: Any, name: str) -> Any:
        if type(holder) is Namespace and name in holder.members:
            return outward(holder.members[name])
        if self._eager and type(holder) is Tensor:
            if name in _DIMENSIONS:
                return getattr(holder, name)
            if name == "T" and (view := quick_indexing.transposed(self._eager, holder)) is not None:
                return view
        if type(holder) is LibraryModule:
            return holder.attribute(name)
        if isinstance(holder, LibraryObject):
            return hosting.attribute(holder, name)
        if type(holder) is QuotedNumber:
            return python.get_attribute(str(holder) if hasattr(str, name) else holder.number, name)
        member = self._in_numpy(attribute_of, *operands(holder), name)
        if type(holder) is Tensor and name in _METHOD_FUNCTIONS:
            member.bound = _METHOD_FUNCTIONS[name], holder
        return member

    def set_attribute(self, holder: Any, name: str, value: Any) -> None:
        if isinstance(holder, LibraryObject):
            operate("set attribute", holder, name, value)
        else:
            self._in_numpy(set_attribute, *operands(holder), name, inward(value))

    def _call_library(
        self, function: LibraryObject, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        is_overridden = type(function) is LibraryObject and function.name in OVERRIDES
        if is_overridden and not hosting.has_data_among((*args, *kwargs.values())):
            for implementation in OVERRIDES[function.name]:
                result = self._in_numpy(implementation, *_crossed(args, kwargs))
                if result is not NotImplemented:
                    return result
        return hosting.call(function, args, kwargs)

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(function, LibraryObject):
            return self._call_library(function, args, kwargs)
        if isinstance(function, Function):
            unbound, *first = function.bound or (function,)
            given = [*first, *args]
            is_foreign_data = self._session.libraries.is_open and hosting.has_data_among(args)
            if is_foreign_data and (name := _numpy_name(unbound)):
                return libraries.call(name, given, kwargs)
            result = self._eager and self._call_quickly(self._eager, unbound, given, kwargs)
            if result is not None:
                return result
            # A method has its first argument already.
            args = text.arguments_met(function.name, given, kwargs)[len(first) :]
        positional, named = _crossed(args, kwargs)
        if isinstance(function, Function):
            return self._in_numpy(function.call, positional, named)
        if isinstance(function, np.dtype) and len(args) <= 1 and not named:
            return self._in_numpy(scalar_of, as_dtype(function, "A dtype"), *positional)
        if function is classes.NDARRAY:
            return self._in_numpy(NEW_ARRAY.call, positional, named)
        if function is classes.MATRIX:
            return new_matrix(args, kwargs)
        if classes.is_class(function) and (reason := left_out(getattr(function, "name", ""))):
            raise invalid_program(f"{function.name} cannot be called here.{reason}")
        raise raises(TypeError, f"Cannot call {describe(function)} like this.")

    def is_callable(self, value: Any) -> bool:
        if isinstance(value, LibraryObject):
            return "callable" in value.traits
        return isinstance(value, Function | np.dtype) or classes.is_class(value)

    def type_of(self, value: Any) -> Any:
        if isinstance(value, LibraryObject):
            if "class" in value.traits:
                return type
            return classes.MATRIX if value.name == classes.MATRIX.name else ClassOf(value)
        return type(value.number) if type(value) is QuotedNumber else classes.type_of(value)

    def is_instance(self, value: Any, cls: Any) -> bool:
        if isinstance(value, LibraryObject) or isinstance(cls, LibraryObject):
            return hosting.is_instance(value, cls, classes.real_class(cls))
        if type(value) is QuotedNumber:
            return classes.is_subclass(type(value.number), cls)
        return classes.is_instance(value, cls)

    def is_subclass(self, cls: Any, base: Any) -> bool:
        if isinstance(cls, LibraryObject) or isinstance(base, LibraryObject):
            return hosting.is_instance(cls, base, classes.real_class(base), of_class=True)
        return classes.is_subclass(cls, base)

    def copy(self, value: Any, deep: bool) -> Any:
        if isinstance(value, LibraryObject):
            return operate("deep copy" if deep else "copy", value)
        if isinstance(value, Tensor) and not value.scalar:
            return value.copied_to(value.value, value.in_c_order)
        if deep and isinstance(value, NamedResults):
            return NamedResults(value.names, [self.copy(each, deep) for each in value])
        return value

    def builtin(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self._session.libraries.is_open and hosting.has_objects_among(args):
            return operate(name, *args) if name in ("abs", "round", "divmod") else NotImplemented
        if builtins.is_as_python_does_it(name, args, kwargs) or any(map(text.holds_text, args)):
            return NotImplemented
        is_extreme = name in ("max", "min") and len(args) > 1 and not kwargs
        if is_extreme and (winner := scalars.extreme(name, args)) is not None:
            return winner
        is_of_one = len(args) == 1 and not kwargs and type(args[0]) in _REPEATED_TYPES
        if is_of_one and (result := self._builtin_quickly(name, args[0])) is not None:
            return result
        return self._in_numpy(builtins.call, name, *_crossed(args, kwargs))

    def before_try(self) -> None:
        if self._eager:
            self._eager.compute_held()

    def before_clock(self) -> None:
        if not self._eager:
            raise NotTraceableError("the program reads a clock")
        # A timer must not stop before the work that it times.
        self._eager.compute_held()

    def run_loop(
        self, loop: ast.For | ast.While, frame: python.Frame, iterator: Iterator[Any] | None
    ) -> python.Jump | int:
        outcome: python.Jump | int = self.loops.run(loop, frame, iterator)
        return outcome

    def run_call(self, function: python.Function, args: Sequence[Any]) -> python.Jump | None:
        return self._functions.run(function, args)

    def after_call(self, function: python.Function) -> None:
        self._functions.note_return(function)
