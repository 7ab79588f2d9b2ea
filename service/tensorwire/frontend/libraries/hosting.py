"""What a program's syntax means for a `LibraryObject`. The host asks here first."""

import ast
import collections.abc
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.libraries.modules import OVERRIDES, named
from tensorwire.frontend.libraries.objects import BoundMethod, HeldObject, LibraryObject, operate
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.python.values.operators import BINARY, UNARY
from tensorwire.library_host.wire import METHOD

_ABSTRACT_MODULES = (collections.abc.__name__, numbers.__name__)
# A longer list is taken to hold what its first items do.
_ITEMS_LOOKED_AT = 16


def unary(op: python.Operator, value: LibraryObject) -> Any:
    return operate(UNARY[op].method.strip("_"), value)


def binary(op: python.Operator, left: Any, right: Any, in_place: bool = False) -> Any:
    if op is ast.BitOr and any("class" in getattr(each, "traits", ()) for each in (left, right)):
        return python.union_of(left, right)
    return operate("i" * in_place + BINARY[op].method.strip("_"), left, right)


def attribute(holder: LibraryObject, name: str) -> Any:
    if type(holder) is LibraryObject and (member := f"{holder.name}.{name}") in OVERRIDES:
        return named(member)
    methods, key = session().libraries.methods, (holder.name, name)
    # A held class has the name that its instances have.
    has_kind = type(holder) is LibraryObject or "class" not in holder.traits
    if not (has_kind and key in methods):
        value = operate("attribute", holder, name)
        if type(value) is not str or value != METHOD:
            return value
        if has_kind:
            methods.add(key)
    return BoundMethod(holder, name)


def call(function: LibraryObject, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    request = session().libraries.request
    if type(function) is LibraryObject:
        return request("name", function.name, args, kwargs)
    if isinstance(function, BoundMethod):
        return request("method", function.name, [function.holder, *args], kwargs)
    return request("method", "", [function, *args], kwargs)


def is_data(value: Any) -> bool:
    """Whether it is something that only the real NumPy knows what to make of."""
    return type(value) is HeldObject and ("array" in value.traits or "callable" not in value.traits)


def _with_first_items(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield from value[:_ITEMS_LOOKED_AT] if type(value) in (list, tuple) else (value,)


def has_data_among(values: Iterable[Any]) -> bool:
    return any(map(is_data, _with_first_items(values)))


def has_objects_among(values: Iterable[Any]) -> bool:
    return HeldObject in map(type, _with_first_items(values))


def is_instance(value: Any, cls: Any, real_class: type | None, of_class: bool = False) -> bool:
    """Either is a `LibraryObject`. `real_class` is what `cls` stands for, if it is not one."""
    if not isinstance(value, LibraryObject):
        return False
    if isinstance(cls, LibraryObject):
        return bool(operate("issubclass" if of_class else "isinstance", value, cls))
    if real_class is None:
        return False
    if real_class.__module__ in _ABSTRACT_MODULES and not of_class:
        return bool(operate("is abstractly", value, real_class.__name__))
    return f"{real_class.__module__}.{real_class.__name__}" in operate("ancestry", value, of_class)
