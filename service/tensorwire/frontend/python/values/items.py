"""Getting, setting, deleting and finding the items of containers."""

import ast
import functools
import operator
from typing import Any

from tensorwire.frontend.python.exceptions import ask, failure
from tensorwire.frontend.python.run import POINTER_BYTES, SMALL_BYTES, current
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values import sets
from tensorwire.frontend.python.values.arithmetic import bounded, check_length, make_like
from tensorwire.frontend.python.values.attributes import attribute_or
from tensorwire.frontend.python.values.comparison import dicts_are_equal, equal, search
from tensorwire.frontend.python.values.containers import DICTS, ITEM_VIEWS, KEY_VIEWS, Deque
from tensorwire.frontend.python.values.hashing import checked_key
from tensorwire.frontend.python.values.instances import Class, Instance, unwrap
from tensorwire.frontend.python.values.iteration import (
    PIECE,
    collect,
    copy_in_pieces,
    polled,
    unpack,
)
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    TEXTS,
    Alias,
    Missing,
    Own,
    call,
    is_foreign,
    type_name,
)
from tensorwire.frontend.python.values.operators import add_rule

_SEQUENCES = TEXTS | {list, tuple}


def make_slice(*bounds: Any) -> slice:
    # Python frees such a nest by recursion.
    if slice in map(type, bounds):
        raise invalid_program("A slice cannot be a bound of a slice.")
    return slice(*bounds)


def shift(items: Any) -> None:
    """Account for a step that may move or pass every item."""
    current().spend(1 + len(items) // SMALL_BYTES)


def _of_class(cls: Any, index: Any) -> Any:
    if isinstance(cls, Class) and "__class_getitem__" in cls.merged:
        return call(cls.attribute("__class_getitem__"), [index])
    return Alias(cls)


def get_item(holder: Any, index: Any) -> Any:
    kind = type(holder)
    if kind in DICTS:
        return holder[checked_key(index)]
    if kind in _SEQUENCES:
        if type(index) is not slice or len(holder) * POINTER_BYTES < SMALL_BYTES:
            return holder[index]
        places = range(*index.indices(len(holder)))
        if kind is list and len(places) > PIECE:
            return make_like(holder, len(places), copy_in_pieces, [], holder, places)
        return make_like(holder, len(places), operator.getitem, holder, index)
    if isinstance(holder, Instance) and holder.has("__getitem__"):
        by_default = type(holder.payload) in DICTS and holder.has("__missing__")
        if by_default and not holder.cls.redefines("__getitem__"):
            value = holder.payload.get(checked_key(index), ABSENT)
            return holder.special("__missing__", index) if value is ABSENT else value
        return holder.special("__getitem__", index)
    if is_foreign(holder):
        return ask(current().host.get_item, holder, index)
    if kind is Deque:
        shift(holder)
        return holder[index]
    if kind is range:
        part = holder[index]
        bounded(part.step if type(part) is range else part)
        return part
    if (
        isinstance(holder, Own)
        and not isinstance(holder, Instance)
        and hasattr(kind, "__getitem__")
    ):
        return holder[index]  # type: ignore[index]
    if isinstance(holder, type | Class):
        return _of_class(holder, index)
    if isinstance(holder, Alias | Missing):
        return holder
    raise failure(TypeError, f"'{type_name(holder)}' object is not subscriptable")


def _set_slice(holder: Any, index: slice, value: Any) -> None:
    if type(holder) is bytearray:
        items = value if type(value) in TEXTS else collect(value)
        check_length(len(holder) - len(range(*index.indices(len(holder)))) + len(items))
        current().charge(len(items))
    else:
        items = collect(value)
        current().charge(len(items) * POINTER_BYTES)
    shift(holder)
    holder[index] = items


def set_item(holder: Any, index: Any, value: Any) -> None:
    kind = type(holder)
    if kind in DICTS:
        holder[checked_key(index)] = value
    elif kind in (list, bytearray) and type(index) is slice:
        _set_slice(holder, index, value)
    elif kind in (list, bytearray, Deque):
        holder[index] = value
    elif isinstance(holder, Instance) and holder.has("__setitem__"):
        holder.special("__setitem__", index, value)
    elif is_foreign(holder):
        ask(current().host.set_item, holder, index, value)
    elif not (isinstance(holder, Missing) and holder.takes_changes):
        raise failure(TypeError, f"'{type_name(holder)}' object does not support item assignment")


def delete_item(holder: Any, index: Any) -> None:
    kind = type(holder)
    if kind in DICTS:
        del holder[checked_key(index)]
    elif kind in (list, bytearray, Deque):
        shift(holder)
        del holder[index]
    elif isinstance(holder, Instance) and holder.has("__delitem__"):
        holder.special("__delitem__", index)
    elif is_foreign(holder):
        ask(current().host.delete_item, holder, index)
    else:
        raise failure(TypeError, f"'{type_name(holder)}' object doesn't support item deletion")


def contains(holder: Any, item: Any) -> bool:
    kind = type(holder)
    if kind in DICTS or kind in KEY_VIEWS:
        return checked_key(item) in holder
    if kind in sets.SETS:
        return sets.has(holder, item)
    if kind in TEXTS:
        shift(holder)
        return item in holder
    if kind is range and type(item) in (int, bool):
        return item in holder
    if kind in ITEM_VIEWS and type(item) is tuple and len(item) == 2:
        key = checked_key(item[0])
        return key in holder.mapping and equal(holder.mapping[key], item[1])
    if isinstance(holder, Instance) and holder.has("__contains__"):
        return bool(holder.special("__contains__", item))
    if is_foreign(holder):
        return item in holder
    return search(holder, item)


def length(value: Any, /) -> int:
    if isinstance(value, Instance) and not value.has("__len__"):
        raise failure(TypeError, f"object of type '{value.cls.name}' has no len()")
    return len(value)


def is_mapping(value: Any) -> bool:
    if type(value) in DICTS:
        return True
    may_be = isinstance(value, Instance) or is_foreign(value)
    return may_be and attribute_or(value, "keys", ABSENT) is not ABSENT


def pairs_of(source: Any) -> Any:
    """The keys and values of a mapping, or of an iterable of pairs."""
    if type(unwrap(source)) in DICTS:
        return polled(unwrap(source).items())
    if is_mapping(source):
        keys = call(attribute_or(source, "keys", None), ())
        return ((key, get_item(source, key)) for key in polled(keys))
    return (unpack(pair, 2) for pair in polled(source))


def update_dict(target: dict[Any, Any], source: Any = (), /, **named: Any) -> None:
    for key, value in pairs_of(source):
        target[checked_key(key)] = value
    target.update(named)


def make_dict(source: Any = (), /, **named: Any) -> dict[Any, Any]:
    made: dict[Any, Any] = {}
    update_dict(made, source, **named)
    return made


def _compare_items(op: type[ast.AST], left: Any, right: Any) -> bool:
    """They need not be hashable, as a set's are."""
    return dicts_are_equal(make_dict(left), make_dict(right)) == (op is ast.Eq)


for _op in (ast.Eq, ast.NotEq):
    add_rule(_op, ITEM_VIEWS, ITEM_VIEWS, functools.partial(_compare_items, _op))
add_rule(ast.Eq, DICTS, DICTS, dicts_are_equal)
add_rule(ast.NotEq, DICTS, DICTS, lambda left, right: not dicts_are_equal(left, right))
