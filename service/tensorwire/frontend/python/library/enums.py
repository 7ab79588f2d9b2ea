"""`enum`."""

import ast
from collections.abc import Iterator
from typing import Any

from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.classes import IMMUTABLE_BASES, settle
from tensorwire.frontend.python.values.comparison import equal
from tensorwire.frontend.python.values.containers import DICTS
from tensorwire.frontend.python.values.functions import Function
from tensorwire.frontend.python.values.hashing import hash_of
from tensorwire.frontend.python.values.instances import INHERITED, Class, Instance, methods, unwrap
from tensorwire.frontend.python.values.items import pairs_of
from tensorwire.frontend.python.values.iteration import collect, polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    Args,
    Builtin,
    Keywords,
    Own,
    Property,
    StaticMethod,
    call,
    type_name,
)
from tensorwire.frontend.python.values.operators import binary
from tensorwire.frontend.python.values.text import as_text, formatted, represent


class _Auto(Own):
    __slots__ = ()
    kind_name = "auto"


def _is_member(name: str, value: Any) -> bool:
    # Such as `__doc__`, `_ignore_`, or a private name.
    is_reserved = name.startswith("_") and (name.endswith("_") or "__" in name)
    return not (is_reserved or isinstance(value, Function | Property | StaticMethod))


class EnumClass(Class):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # With aliases, and then without.
        self.by_name: dict[str, Instance] = {}
        self.distinct: list[Instance] = []

    def derive(self, name: str, bases: tuple[Any, ...], members: dict[str, Any]) -> Class:
        values = {key: each for key, each in members.items() if _is_member(key, each)}
        cls = EnumClass(name, bases, {k: each for k, each in members.items() if k not in values})
        # A mixed-in type's text gives way to the enumeration's.
        for special in ("__repr__", "__str__", "__format__"):
            owner = next(c for c in cls.mro if isinstance(c, Class) and special in c.members)
            cls.assign(special, owner.members[special])
        last: Any = 0
        for key, value in values.items():
            if type(value) is _Auto:
                value = key.lower() if _STR_ENUM in cls.mro else binary(ast.Add, last, 1)
            last = value if type(value) is int else last
            cls._add(key, value)
        return cls

    def _add(self, name: str, value: Any) -> None:
        args = value if type(value) is tuple else (value,)
        if self.redefines("__new__"):
            member = call(self.merged["__new__"], [self, *args])
        else:
            mixes = any(base in self.mro for base in IMMUTABLE_BASES)
            given = [value] if tuple in self.mro else args if mixes else ()
            member = call(INHERITED[object]["__new__"], [self, *given])
        if not isinstance(member, Instance):
            raise failure(TypeError, "__new__ must give a member")
        member.fields.setdefault("_value_", value if member.payload is ABSENT else member.payload)
        member.fields["_name_"] = name
        if self.redefines("__init__"):
            member.special("__init__", *args)
        if (same := self._with_value(member.fields.get("_value_"))) is None:
            self.distinct.append(same := member)
        self.by_name[name] = same
        if name not in ("name", "value"):
            super().assign(name, same)

    def _with_value(self, value: Any) -> Instance | None:
        for member in polled(self.distinct):
            if member is value or equal(member.fields.get("_value_"), value):
                return member  # type: ignore[no-any-return]
        return None

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        if not self.distinct and len(args) > 1:
            return self._from_names(*args, **kwargs or {})
        (value,) = [*args, *(kwargs or {}).values()]
        member = self._with_value(value)
        if member is None and "_missing_" in self.merged:
            member = call(self.attribute("_missing_"), [value])
        if member is None:
            raise failure(ValueError, f"{represent(value)[:200]} is not a valid {self.name}")
        return member

    def _from_names(self, name: Any, names: Any, /, *, start: Any = 1) -> Class:
        if isinstance(names, str):
            names = names[: 1 << 16].replace(",", " ").split()
        names = collect(names.items() if type(names) in DICTS else names)
        if all(type(each) is str for each in names):
            names = [(each, binary(ast.Add, start, place)) for place, each in enumerate(names)]
        members = {as_text(key): value for key, value in pairs_of(names)}
        return settle(self.derive(as_text(name), (self,), members))

    def attribute(self, name: str) -> Any:
        if name == "__members__":
            return dict(self.by_name)
        return self.by_name[name] if name in self.by_name else super().attribute(name)

    def assign(self, name: str, value: Any) -> None:
        if name in self.by_name:
            raise failure(AttributeError, f"cannot reassign member {name!r}")
        super().assign(name, value)

    def __iter__(self) -> Iterator[Instance]:
        return iter(self.distinct)

    def __reversed__(self) -> Iterator[Instance]:
        return reversed(self.distinct)

    def __len__(self) -> int:
        return len(self.distinct)

    def __getitem__(self, name: Any) -> Instance:
        if type(unwrap(name)) is not str:
            raise failure(KeyError, name)
        return self.by_name[unwrap(name)]


def _name(member: Any, /) -> Any:
    return get_attribute(member, "_name_")


def _value(member: Any, /) -> Any:
    return get_attribute(member, "_value_")


def _unique(cls: Any, /) -> Any:
    if not isinstance(cls, EnumClass):
        raise invalid_program("`unique` is for enumerations.")
    if len(cls.by_name) > len(cls.distinct):
        raise failure(ValueError, f"duplicate values found in <enum '{cls.name}'>")
    return cls


_ENUM = EnumClass(
    "Enum",
    (),
    methods(
        __repr__=lambda it, /: f"<{type_name(it)}.{as_text(_name(it))}: {represent(_value(it))}>",
        __str__=lambda it, /: f"{type_name(it)}.{as_text(_name(it))}",
        __format__=lambda it, spec, /: formatted(as_text(it), spec),
        __hash__=lambda it, /: hash_of(_name(it)),
        __copy__=lambda it, /: it,
        __deepcopy__=lambda it, memo, /: it,
    )
    | {"name": Property(Builtin("name", _name)), "value": Property(Builtin("value", _value))},
    is_shared=True,
)
_AS_VALUE = methods(
    __str__=lambda it, /: as_text(_value(it)),
    __format__=lambda it, spec, /: formatted(_value(it), spec),
)
_STR_ENUM = EnumClass("StrEnum", (str, _ENUM), _AS_VALUE, is_shared=True)
define_module(
    "enum",
    Enum=_ENUM,
    IntEnum=EnumClass("IntEnum", (int, _ENUM), _AS_VALUE, is_shared=True),
    StrEnum=_STR_ENUM,
    auto=lambda: _Auto(),
    unique=_unique,
)
