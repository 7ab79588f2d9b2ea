"""Gives NumPy's values their meaning for the interpreter of Python."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.errors import TensorwireError
from tensorwire.frontend import libraries, loops, python
from tensorwire.frontend.libraries import hosting
from tensorwire.frontend.libraries.link import Link
from tensorwire.frontend.libraries.modules import OVERRIDES, LibraryModule, module_named
from tensorwire.frontend.libraries.objects import ClassOf, LibraryObject, as_array, operate
from tensorwire.frontend.numpy import classes, library, operators, scalars, text
from tensorwire.frontend.numpy.boundary import inward, operands, outward
from tensorwire.frontend.numpy.conversions import as_dtype
from tensorwire.frontend.numpy.exceptions import as_numpy_raises
from tensorwire.frontend.numpy.indexing import get_item, overwrite, set_item
from tensorwire.frontend.numpy.library import builtins
from tensorwire.frontend.numpy.library.attributes import attribute_of, set_attribute
from tensorwire.frontend.numpy.library.creation import NEW_ARRAY
from tensorwire.frontend.numpy.library.datatypes import scalar_of
from tensorwire.frontend.numpy.library.long_tail import left_out, new_matrix
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.objects import Function, NamedResults, Namespace, describe
from tensorwire.frontend.numpy.quoted import QUOTED_TYPES, QuotedNumber
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import Session, session
from tensorwire.frontend.numpy.short_ways import METHOD_FUNCTIONS, ShortWays, on_scalars
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.exceptions import ask
from tensorwire.ir.tracer import NotTraceableError

# Over all the times that a loop starts.
_ROUNDS_BEFORE_OFFER = 0
_CALLS_TO_OFFER = 4
_SPARE_SHARE, _MOST_SPARE = 256, 16 << 20


def _as_rule(op: python.Operator, short_cut: scalars.ShortCut) -> scalars.ShortCut:
    def rule(left: Any, right: Any) -> Any:
        current: Any = session()
        result = on_scalars(current, short_cut, left, right)
        return ask(current.run.host.binary_of_any, op, left, right) if result is None else result

    return rule


scalars.tell_interpreter(_as_rule)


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
        self._short = ShortWays(current, current.eager) if current.eager else None
        self._reserved = 0
        self.loops = loops.Loops(self)
        self._functions = loops.WholeFunctions(self.loops)
        current.libraries = Link(current, _numpy_name)
        if self._eager:
            self.spare_bytes = min(self._eager.runner.budget_bytes // _SPARE_SHARE, _MOST_SPARE)
            self.rounds_before_offer = _ROUNDS_BEFORE_OFFER
            self.calls_to_offer = 0 if self.watches_statements else _CALLS_TO_OFFER

    def close(self, is_finished: bool) -> None:
        """The program's values go now, and not at the next collection of garbage."""
        self._session.libraries.close()
        self._session.run.close()
        if self._eager and self.loops.ran:
            self._eager.ran_native_loops = True
        if self._eager and not is_finished:
            # The program may start again, and then needs the room that this run has taken.
            self._eager.runner.live_bytes -= self._reserved

    def _in_numpy(self, action: Callable[..., Any], *args: Any, is_subscript: bool = False) -> Any:
        try:
            return outward(action(*args))
        except TensorwireError as error:
            raise as_numpy_raises(error, is_subscript) from None

    def poll(self) -> None:
        self._session.poll()

    def reserve(self, nbytes: int) -> None:
        self._session.tracer.reserve(nbytes)
        self._reserved += nbytes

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
        if self._short and (result := self._short.unary(op, value)) is not None:
            return result
        return self._in_numpy(operators.unary, op, *operands(value))

    def binary(self, op: python.Operator, left: Any, right: Any) -> Any:
        kinds: tuple[Any, ...] = op, type(left), type(right)
        short_cut = scalars.short_cut(*kinds)
        result = short_cut and on_scalars(self._session, short_cut, left, right)
        return self.binary_of_any(op, left, right) if result is None else result

    def binary_of_any(self, op: python.Operator, left: Any, right: Any) -> Any:
        """`binary`, past the short cuts for scalars."""
        if isinstance(left, LibraryObject) or isinstance(right, LibraryObject):
            return hosting.binary(op, left, right)
        if type(left) in QUOTED_TYPES or type(right) in QUOTED_TYPES:
            return text.quoted_binary(op, left, right)
        if self._short and (result := self._short.binary(op, left, right)) is not None:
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
        if self._short and (result := self._short.updated(op, target, value)) is not None:
            if not (target.lenses or target.locked):
                target.cell.change(result.value)
            elif not self._short.set_item(target, (), result):
                self._in_numpy(overwrite, *operands(target), result)
            return target
        return self._in_numpy(operators.in_place, op, *operands(target, value))

    def identical(self, left: Any, right: Any) -> bool:
        if isinstance(left, LibraryObject) and isinstance(right, LibraryObject):
            return left == right or operate("is", left, right)
        return operators.are_identical(left, right)

    def get_item(self, holder: Any, index: Any) -> Any:
        short = self._short if type(holder) is Tensor else None
        if short and (part := short.get_item(holder, index)) is not None:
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

    def set_item(self, holder: Any, index: Any, value: Any) -> None:
        if self._short and type(holder) is Tensor and self._short.set_item(holder, index, value):
            return
        if isinstance(holder, LibraryObject):
            operate("setitem", holder, index, value)
        else:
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
            result = self._short and self._short.updated(op, part, value)
            if result is None:
                result = self._in_numpy(operators.updated_part, op, *operands(part, value))
        else:
            result = python.in_place(op, part, value)
        self.set_item(holder, index, result)

    def get_attribute(self, holder: Any, name: str) -> Any:
        if type(holder) is Namespace and name in holder.members:
            return outward(holder.members[name])
        short = self._short if type(holder) is Tensor else None
        if short and (member := short.attribute(holder, name)) is not None:
            return member
        if type(holder) is LibraryModule:
            return holder.attribute(name)
        if isinstance(holder, LibraryObject):
            return hosting.attribute(holder, name)
        if type(holder) is QuotedNumber:
            return python.get_attribute(str(holder) if hasattr(str, name) else holder.number, name)
        member = self._in_numpy(attribute_of, *operands(holder), name)
        if type(holder) is Tensor and name in METHOD_FUNCTIONS:
            member.bound = METHOD_FUNCTIONS[name], holder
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
            if self._short and (result := self._short.call(unbound, given, kwargs)) is not None:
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
        if self._short and not kwargs and (result := self._short.builtin(name, args)) is not None:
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
