"""The builtins that are not arithmetic."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from tensorwire.frontend.python.exceptions import EXCEPTIONS, failure, is_caught_as, report_of
from tensorwire.frontend.python.library.arithmetic import offer
from tensorwire.frontend.python.run import POINTER_BYTES, allocate
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values import classes, text
from tensorwire.frontend.python.values.attributes import (
    Super,
    attribute_or,
    get_attribute,
    set_attribute,
)
from tensorwire.frontend.python.values.comparison import equal, in_order
from tensorwire.frontend.python.values.hashing import hash_of, identity
from tensorwire.frontend.python.values.instances import Class, new_instance, shared_class, unwrap
from tensorwire.frontend.python.values.items import length, make_dict, make_slice
from tensorwire.frontend.python.values.iteration import (
    Stream,
    as_tuple,
    backwards,
    collect,
    integer_bytes,
    iterate,
    polled,
    watched,
)
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    BUILTINS,
    CONSTRUCTORS,
    Builtin,
    ClassMethod,
    Missing,
    Property,
    StaticMethod,
    add_methods,
    add_properties,
    as_callable,
    builtin,
    call,
    constructor,
    is_foreign,
    type_name,
    type_of,
)

_OBJECT = shared_class("object")
_ITERATOR_BYTES = 8 * POINTER_BYTES
_WITHHELD = """__import__ aiter anext breakpoint compile dir eval exec exit globals help input
    locals memoryview open quit"""


def iterators_of(iterables: tuple[Any, ...]) -> list[Iterator[Any]]:
    nbytes = len(iterables) * _ITERATOR_BYTES
    return allocate(nbytes, lambda: [iterate(each) for each in polled(iterables)])


@builtin("zip")
def _zip(*iterables: Any, strict: Any = False) -> Stream:
    rows = zip(*iterators_of(iterables), strict=bool(strict))
    return Stream(rows, len(iterables) * POINTER_BYTES)


@builtin("enumerate")
def _enumerate(iterable: Any, start: Any = 0) -> Stream:
    start = operator.index(start)
    return Stream(enumerate(iterate(iterable), start), integer_bytes(start))


@builtin("map")
def _map(function: Any, iterable: Any, /, *others: Any) -> Stream:
    columns = iterators_of((iterable, *others))
    return Stream(map(as_callable(function), *columns), len(others) * POINTER_BYTES)


@builtin("filter")
def _filter(function: Any, iterable: Any, /) -> Stream:
    return Stream(filter(None if function is None else as_callable(function), watched(iterable)))


@builtin("iter")
def _iter(source: Any, sentinel: Any = ABSENT, /) -> Any:
    if sentinel is ABSENT:
        return watched(source)

    def calls() -> Iterator[Any]:
        while not equal(value := call(source, ()), sentinel):
            yield value

    return Stream(calls())


@builtin("next")
def _next(iterator: Any, default: Any = ABSENT, /) -> Any:
    try:
        return next(iterator)
    except Exception as error:
        if not is_caught_as(error, StopIteration) or default is ABSENT:
            raise
        return default


def _name(name: Any) -> str:
    if type(unwrap(name)) is not str:
        raise failure(TypeError, f"attribute name must be string, not '{type_name(name)}'")
    return unwrap(name)  # type: ignore[no-any-return]


@builtin("getattr")
def _getattr(holder: Any, name: Any, default: Any = ABSENT, /) -> Any:
    if default is ABSENT:
        return get_attribute(holder, _name(name))
    return attribute_or(holder, _name(name), default)


@builtin("vars")
def _vars(holder: Any = ABSENT, /) -> Any:
    if holder is ABSENT:
        raise invalid_program("`vars` needs an argument here.")
    if isinstance(holder, BaseException) and not hasattr(holder, "cls"):
        return (report := report_of(holder)) and report.fields
    if (fields := attribute_or(holder, "__dict__", ABSENT)) is ABSENT:
        raise failure(TypeError, "vars() argument must have __dict__ attribute")
    return fields


@constructor(type)
def _type(first: Any, /, *others: Any) -> Any:
    if not others:
        return type_of(first)
    bases, given = others
    members = {_name(name): member for name, member in polled(make_dict(given).items())}
    if (obstacle := classes.obstacle_to(_name(first), collect(bases), None)) is not None:
        return obstacle
    if isinstance(cls := classes.make_class(_name(first), collect(bases), members, {}), Class):
        classes.announce(cls, {})
    return cls


def _digits(native: Callable[[Any], str]) -> Callable[[Any], Any]:
    return lambda number, /: text.accounted(native(number))


def _replacing(place: int) -> Callable[[Property, Any], Property]:
    def replace(old: Property, function: Any, /) -> Property:
        accessors = list(old.accessors)
        accessors[place] = function
        return Property(*accessors)

    return replace


add_methods([Property], getter=_replacing(0), setter=_replacing(1), deleter=_replacing(2))
add_properties([Property], fget=lambda it: it.getter, fset=lambda it: it.setter)
CONSTRUCTORS.update(
    {
        list: collect,
        tuple: as_tuple,
        range: range,
        slice: make_slice,
        object: lambda: new_instance(_OBJECT),
        type(None): lambda: None,
        Property: Property,
        StaticMethod: StaticMethod,
        ClassMethod: ClassMethod,
        Super: Super,
    }
)


def _length(value: Any, /) -> Any:
    offered = offer("len", (value,), {}) if is_foreign(value) else NotImplemented
    return length(value) if offered is NotImplemented else offered


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ascii": text.as_ascii,
    "bin": _digits(bin),
    "callable": classes.is_callable,
    "chr": chr,
    "delattr": lambda holder, name, /: set_attribute(holder, _name(name), ABSENT),
    "format": text.formatted,
    "hasattr": lambda holder, name, /: attribute_or(holder, _name(name), ABSENT) is not ABSENT,
    "hash": hash_of,
    "hex": _digits(hex),
    "id": identity,
    "isinstance": classes.is_instance,
    "issubclass": classes.is_subclass,
    "len": _length,
    "oct": _digits(oct),
    "ord": ord,
    "repr": text.represent,
    "reversed": backwards,
    "setattr": lambda holder, name, value, /: set_attribute(holder, _name(name), value),
    "sorted": in_order,
}
_CLASSES = (
    bool, bytearray, bytes, complex, dict, float, frozenset, int, list, object, range, set, slice,
    str, tuple, type,
)  # fmt: skip
BUILTINS.update({name: Builtin(name, function) for name, function in _FUNCTIONS.items()})
BUILTINS.update({cls.__name__: cls for cls in _CLASSES})
BUILTINS.update({cls.kind_name: cls for cls in (Property, StaticMethod, ClassMethod, Super)})
BUILTINS.update(EXCEPTIONS | {"Ellipsis": ..., "NotImplemented": NotImplemented, "__debug__": True})
BUILTINS.update({name: Missing(f"`{name}` is not available here.") for name in _WITHHELD.split()})
