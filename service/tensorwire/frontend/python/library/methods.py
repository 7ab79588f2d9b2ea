"""The methods of numbers, lists, tuples, ranges, dicts and exceptions."""

import ast
import itertools
import operator
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.exceptions import failure, report_of
from tensorwire.frontend.python.run import allocate, current
from tensorwire.frontend.python.values.arithmetic import bounded, check_bits, make_text
from tensorwire.frontend.python.values.comparison import positions_of, sort
from tensorwire.frontend.python.values.containers import DICTS, DefaultDict, Deque
from tensorwire.frontend.python.values.hashing import checked_key
from tensorwire.frontend.python.values.items import make_dict, shift, update_dict
from tensorwire.frontend.python.values.iteration import Stream, collect, extend, polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    CONSTRUCTORS,
    METHODS,
    NUMBERS,
    Builtin,
    Property,
    add_methods,
    add_properties,
    add_static,
    allow,
)
from tensorwire.frontend.python.values.operators import add_rule

_BYTES_PER_ENTRY = 40


def _getters(names: str) -> dict[str, Callable[[Any], Any]]:
    return {name: operator.attrgetter(name) for name in names.split()}


def _to_bytes(
    number: int, /, length: Any = 1, byteorder: Any = "big", *, signed: Any = False
) -> Any:
    length = operator.index(length)
    return make_text(length, lambda: number.to_bytes(length, byteorder, signed=signed))


def _from_bytes(data: Any, /, byteorder: Any = "big", *, signed: Any = False) -> Any:
    data = data if isinstance(data, bytes) else collect(data)
    check_bits(len(data) * 8)
    return bounded(int.from_bytes(data, byteorder, signed=signed))


for _kind in NUMBERS:
    allow(_kind, "conjugate")
add_properties(NUMBERS, **_getters("real imag"))
for _kind in (bool, int):
    allow(_kind, "as_integer_ratio bit_count bit_length")
    add_methods([_kind], to_bytes=_to_bytes, is_integer=lambda number, /: True)
    add_properties([_kind], **_getters("numerator denominator"))
add_static(int, from_bytes=_from_bytes)
allow(float, "as_integer_ratio hex is_integer")
add_static(float, fromhex=float.fromhex)
add_properties([range, slice], **_getters("start stop step"))
allow(slice, "indices")


def _index(items: Any, item: Any, start: Any = 0, stop: Any = None, /) -> int:
    if type(items) is range and type(item) is int and item in items:
        return items.index(item)
    start, stop, _ = slice(start, stop).indices(len(items))
    shift(items)
    part = itertools.islice(polled(items), start, stop)
    if (place := next(positions_of(item, part), None)) is None:
        raise failure(ValueError, "the value is not in the sequence")
    return int(start) + place


def _remove(items: Any, item: Any, /) -> None:
    del items[_index(items, item)]


def _append(items: Any, item: Any, /) -> None:
    run = current()
    run.fuel -= 1
    items.append(item)


def _pop(items: list[Any], place: Any = ABSENT, /) -> Any:
    if place is ABSENT:
        return items.pop()
    shift(items)
    return items.pop(place)


def shifting(native: Callable[..., Any]) -> Callable[..., Any]:
    def method(items: Any, /, *args: Any) -> Any:
        shift(items)
        return native(items, *args)

    return method


add_methods(
    [list, tuple, range, Deque],
    index=_index,
    count=lambda items, item, /: sum(1 for _ in positions_of(item, items)),
)
add_methods([list, Deque], append=_append, remove=_remove)
add_methods([list], copy=collect, extend=extend, pop=_pop, sort=sort)
for _kind in (list, Deque):
    add_methods([_kind], **{n: shifting(getattr(_kind, n)) for n in ("clear", "insert", "reverse")})


def copy_dict(source: Any, /) -> Any:
    if type(source) is dict:
        return allocate(len(source) * _BYTES_PER_ENTRY, dict.copy, source)
    made = type(source)()
    if type(source) is DefaultDict:
        made.default_factory = source.default_factory
    update_dict(made, source)
    return made


def _keyed(native: Callable[..., Any]) -> Callable[..., Any]:
    return lambda mapping, key, /, *default: native(mapping, checked_key(key), *default)


def _from_keys(kind: type) -> Callable[..., Any]:
    return lambda keys, value=None, /: _updated(
        CONSTRUCTORS[kind](), Stream((key, value) for key in polled(keys))
    )


def _updated(mapping: Any, other: Any) -> Any:
    update_dict(mapping, other)
    return mapping


CONSTRUCTORS[dict] = make_dict
for _kind in DICTS:
    allow(_kind, "items keys popitem values")
    add_methods([_kind], **{n: _keyed(getattr(_kind, n)) for n in ("get", "pop", "setdefault")})
    add_methods([_kind], clear=shifting(_kind.clear), copy=copy_dict, update=update_dict)
    add_static(_kind, fromkeys=_from_keys(_kind))
add_rule(ast.BitOr, DICTS, DICTS, lambda left, right: _updated(copy_dict(left), right))
add_rule(ast.BitOr, DICTS, [object], _updated, in_place=True)


def _linked(name: str) -> Property:
    """Another exception, if it is one that the program may see."""

    def get(error: BaseException) -> Any:
        other = getattr(error, name)
        report = None if other is None else report_of(other)
        return other if report and not report.ends_run else None

    return Property(Builtin(name, get), Builtin(name, lambda error, to: setattr(error, name, to)))


def _set_args(error: BaseException, args: Any) -> None:
    error.args = tuple(collect(args))


add_methods(
    [BaseException],
    add_note=lambda error, note, /: None,
    with_traceback=lambda error, traceback, /: error,
)
add_properties([BaseException], __traceback__=lambda error: None)
add_properties([StopIteration], value=lambda error: error.args[0] if error.args else None)
METHODS[BaseException] |= {
    "args": Property(Builtin("args", lambda error: error.args), Builtin("args", _set_args)),
    "__cause__": _linked("__cause__"),
    "__context__": _linked("__context__"),
}
