"""Values as text: `repr`, `str`, `format`, `%` and `str.format`, none of which may grow unseen."""

import ast
import operator
import re
import string
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tensorwire.frontend.python.exceptions import failure, report_of
from tensorwire.frontend.python.run import SMALL_BYTES, allocate, current
from tensorwire.frontend.python.values.arithmetic import check_length, make_text
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.containers import DICTS
from tensorwire.frontend.python.values.instances import Instance, unwrap
from tensorwire.frontend.python.values.items import get_item
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    NUMBERS,
    class_name,
    is_foreign,
    type_name,
)
from tensorwire.frontend.python.values.operators import add_rule

# How each container is shown. The library adds its own.
REPRESENTATIONS: dict[type, Callable[[Any], str]] = {}
_CYCLES: dict[type, str] = {list: "[...]", tuple: "(...)", dict: "{...}"}
_LONG_NUMBER = re.compile(r"\d{3,}")
_PERCENT = re.compile(r"%(?:\(([^()]*)\))?([-+ #0]*)(\*|[0-9]*)(?:\.(\*|[0-9]*))?[hlL]?(.?)", re.S)
_FIELD_PART = re.compile(r"\.([^.\[]+)|\[([^\]]+)\]")
_FIELD_START = re.compile(r"[^.\[]*")
_MOST_DIGITS = 12


def joined(separator: Any, parts: Iterable[Any]) -> Any:
    """`separator.join(parts)`, refused as soon as it would be too long."""
    kept, length = [], 0
    for part in parts:
        kept.append(part)
        length += len(separator) + (len(part) if isinstance(part, str | bytes | bytearray) else 0)
        check_length(length - len(separator))
    return accounted(separator.join(kept))


def accounted(text: Any) -> Any:
    """For a text that is only a few times as long as what it was made from."""
    if len(text) < SMALL_BYTES:
        return text
    check_length(len(text))
    return allocate(text.__sizeof__(), lambda: text)


def listed(items: Any) -> str:
    return joined(", ", map(represent, polled(items)))  # type: ignore[no-any-return]


def represent_dict(mapping: Any) -> str:
    pairs = (f"{represent(key)}: {represent(value)}" for key, value in polled(mapping.items()))
    return "{" + joined(", ", pairs) + "}"  # type: ignore[no-any-return]


class _BeingShown(set[int]):
    """The addresses of the containers whose text is being made."""


def once(value: Any, show: Callable[[Any], str]) -> str:
    """`show(value)`, unless the value is within itself."""
    under_way = current().state(_BeingShown)
    if id(value) in under_way:
        return _CYCLES.get(type(value), "...")
    under_way.add(id(value))
    try:
        return show(value)
    finally:
        under_way.discard(id(value))


def represent_exception(error: BaseException) -> str:
    return f"{type_name(error)}({listed(error.args)})"


def represent(value: Any, /) -> str:
    if show := REPRESENTATIONS.get(type(value)):
        return once(value, show)
    if isinstance(value, BaseException) and not isinstance(value, Instance):
        return represent_exception(value)
    if isinstance(value, type) and not is_foreign(value):
        return f"<class '{class_name(value)}'>"
    return accounted(repr(value))  # type: ignore[no-any-return]


def message_of(error: BaseException) -> str:
    report = report_of(error)
    if isinstance(error, UnicodeError) and not (report and report.is_own):
        return str(error)
    if len(error.args) != 1:
        return represent(error.args) if error.args else ""
    return represent(error.args[0]) if isinstance(error, KeyError) else as_text(error.args[0])


def as_text(value: Any) -> str:
    """`str`."""
    if type(value) is str:
        return value
    if isinstance(value, Instance) or is_foreign(value):
        return unwrap(str(value))  # type: ignore[no-any-return]
    return message_of(value) if isinstance(value, BaseException) else represent(value)


def as_ascii(value: Any, /) -> str:
    return accounted(represent(value).encode("ascii", "backslashreplace").decode())  # type: ignore[no-any-return]


CONVERSIONS: dict[str, Callable[[Any], str]] = {"s": as_text, "r": represent, "a": as_ascii}


def _widest(spec: str) -> int:
    """The most that a format's width and precision could add."""
    numbers = _LONG_NUMBER.findall(spec[:SMALL_BYTES]) if len(spec) > 2 else ()
    if len(spec) > SMALL_BYTES:
        raise failure(ValueError, "Too many decimal digits in format string")
    return sum(map(int, numbers))


def formatted(value: Any, spec: Any = "", /) -> str:
    """`format`."""
    if not isinstance(spec, str):
        raise failure(TypeError, f"format() argument 2 must be str, not {type_name(spec)}")
    if isinstance(value, Instance):
        return format(value, spec)
    if type(value) in NUMBERS or type(value) is str or is_foreign(value):
        return accounted(make_text(_widest(spec), format, value, spec))  # type: ignore[no-any-return]
    if spec:
        kind = type_name(value)
        raise failure(TypeError, f"unsupported format string passed to {kind}.__format__")
    return as_text(value)


def _percent_parts(template: str, operand: Any) -> Iterator[str]:
    values = iter(unwrap(operand) if type(unwrap(operand)) is tuple else (operand,))

    def take() -> Any:
        if (value := next(values, ABSENT)) is ABSENT:
            raise failure(TypeError, "not enough arguments for format string")
        return value

    end, is_named = 0, type(unwrap(operand)) in (*DICTS, list, range, bytes, bytearray)
    for found in _PERCENT.finditer(template):
        current().spend()
        yield template[end : found.start()]
        end = found.end()
        if found[0] == "%%":
            yield "%"
            continue
        key, flags, *sizes, kind = found.groups()
        width, precision = [str(operator.index(take())) if each == "*" else each for each in sizes]
        value = take() if key is None else get_item(operand, key)
        is_named |= key is not None
        if kind in CONVERSIONS:
            value, kind = CONVERSIONS[kind](value), "s"
        elif kind in "diu" and isinstance(value, Instance) and value.has("__int__"):
            value = value.special("__int__")
        spec = f"%{flags}{width}{'' if precision is None else '.' + precision}{kind}"
        yield make_text(_widest(spec), operator.mod, spec, (value,))
    yield template[end:]
    if not is_named and next(values, ABSENT) is not ABSENT:
        raise failure(TypeError, "not all arguments converted during string formatting")


def percent(template: str, operand: Any) -> str:
    return joined("", _percent_parts(template, operand))  # type: ignore[no-any-return]


def _percent_bytes(template: bytes, operand: Any) -> bytes:
    values = operand if type(operand) is tuple else (operand,)
    texts = [each.decode("latin-1") if type(each) is bytes else each for each in polled(values)]
    return percent(template.decode("latin-1"), tuple(texts)).encode("latin-1")


class Template:
    """One call of `str.format`. Python's own would reach any attribute of a real object."""

    def __init__(self, positional: tuple[Any, ...], named: Any) -> None:
        self._positional = positional
        self._named = named
        self._taken = 0
        self._is_automatic: bool | None = None

    def fill(self, text: str, depth: int = 2) -> str:
        if not depth:
            raise failure(ValueError, "Max string recursion exceeded")
        return joined("", self._parts(text, depth))  # type: ignore[no-any-return]

    def _parts(self, text: str, depth: int) -> Iterator[str]:
        for literal, field, spec, conversion in string.Formatter().parse(text):
            current().spend()
            yield literal
            if field is None:
                continue
            value = self._value(field)
            if conversion:
                if conversion not in CONVERSIONS:
                    raise failure(ValueError, f"Unknown conversion specifier {conversion}")
                value = CONVERSIONS[conversion](value)
            yield formatted(value, self.fill(spec, depth - 1) if spec and "{" in spec else spec)

    def _argument(self, name: str) -> Any:
        if name and not name.isdecimal():
            return get_item(self._named, name)
        if self._is_automatic is bool(name):
            raise failure(ValueError, "cannot mix automatic and manual field numbering")
        self._is_automatic = not name
        place = int(name[:_MOST_DIGITS] or self._taken)
        self._taken += 1
        if place >= len(self._positional):
            detail = f"Replacement index {place} out of range for positional args tuple"
            raise failure(IndexError, detail)
        return self._positional[place]

    def _value(self, field: str) -> Any:
        start = _FIELD_START.match(field)
        assert start
        value, end = self._argument(start[0]), start.end()
        while end < len(field):
            current().spend()
            if not (part := _FIELD_PART.match(field, end)):
                raise failure(ValueError, "Empty attribute in format string")
            (name, key), end = part.groups(), part.end()
            if name:
                value = get_attribute(value, name)
            else:
                value = get_item(value, int(key) if key.isdecimal() else key)
        return value


def _represent_set(items: Any) -> str:
    if type(items) is set:
        return "{" + listed(items) + "}" if items else "set()"
    return "frozenset({" + listed(items) + "})" if items else "frozenset()"


REPRESENTATIONS |= {
    list: lambda items: f"[{listed(items)}]",
    tuple: lambda items: f"({listed(items)}{',' * (len(items) == 1)})",
    dict: represent_dict,
    set: _represent_set,
    frozenset: _represent_set,
    slice: lambda part: f"slice({listed((part.start, part.stop, part.step))})",
}
add_rule(ast.Mod, [str], [object], percent)
add_rule(ast.Mod, [bytes], [object], _percent_bytes)
