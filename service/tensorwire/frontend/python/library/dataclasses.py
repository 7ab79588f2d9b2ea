"""`dataclasses`. The real module writes its methods as text, and runs that."""

import ast
import re
from collections.abc import Callable
from typing import Any

from tensorwire.errors import quote
from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.copying import deep_copy
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.values.attributes import get_attribute, set_attribute, store_field
from tensorwire.frontend.python.values.classes import settle
from tensorwire.frontend.python.values.containers import DICTS
from tensorwire.frontend.python.values.hashing import hash_of
from tensorwire.frontend.python.values.instances import Class, Instance, methods, shared_class
from tensorwire.frontend.python.values.items import make_dict
from tensorwire.frontend.python.values.iteration import as_tuple, polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    Alias,
    Builtin,
    Own,
    call,
    type_name,
    type_of,
)
from tensorwire.frontend.python.values.operators import COMPARISONS, binary
from tensorwire.frontend.python.values.signatures import simple_signature
from tensorwire.frontend.python.values.text import as_text, joined, once, represent

MISSING = Alias()
_FIELDS = "__dataclass_fields__"
_ROLE = re.compile(r"['\"]?(?:\w+\.)?(ClassVar|InitVar|KW_ONLY)\b")
_FROZEN_ERROR = shared_class("FrozenInstanceError", AttributeError)
_OPTIONS = {
    "default": MISSING, "default_factory": MISSING, "init": True, "repr": True, "hash": None,
    "compare": True, "metadata": None, "kw_only": MISSING,
}  # fmt: skip


class Field(Own):
    __slots__ = ("is_stored", "name", "options")
    kind_name = "Field"

    def __init__(self, options: dict[str, Any], name: str = "", is_stored: bool = True) -> None:
        if unknown := options.keys() - _OPTIONS.keys() - {"type"}:
            raise failure(TypeError, f"field() got an unexpected keyword {quote(min(unknown))}")
        self.options = _OPTIONS | options
        self.name = name
        # An `InitVar` only passes through to `__post_init__`.
        self.is_stored = is_stored

    def attribute(self, name: str) -> Any:
        return self.name if name == "name" else self.options.get(name, super().attribute(name))

    @property
    def has_default(self) -> bool:
        return any(self.options[key] is not MISSING for key in ("default", "default_factory"))


def _declared(cls: Any) -> list[Field]:
    fields = cls.merged.get(_FIELDS) if isinstance(cls, Class) else None
    if type(fields) is not dict:
        raise failure(TypeError, "must be called with a dataclass type or instance")
    return [field for field in polled(fields.values()) if type(field) is Field]


def _gather(cls: Class, kw_only: Any) -> dict[str, Field]:
    fields: dict[str, Field] = {}
    for base in reversed(cls.mro[1:]):
        if isinstance(base, Class) and _FIELDS in base.members:
            fields |= {field.name: field for field in _declared(base)}
    for name, annotation in polled(make_dict(cls.members.get("__annotations__", ())).items()):
        name, role = as_text(name), _ROLE.match(as_text(annotation)[:100])
        if role and role[1] != "InitVar":
            kw_only = kw_only or role[1] == "KW_ONLY"
            continue
        given = cls.merged.get(name, MISSING)
        options = dict(given.options) if type(given) is Field else {"default": given}
        if options.get("kw_only", MISSING) is MISSING:
            options["kw_only"] = kw_only
        field = fields[name] = Field(options | {"type": annotation}, name, not role)
        if type(default := field.options["default"]) in (list, set, *DICTS):
            raise failure(
                ValueError, f"mutable default for field {quote(name)}: use default_factory"
            )
        if type(given) is Field:
            cls.assign(name, ABSENT if default is MISSING else default)
    return fields


def _initializer(cls: Class, fields: list[Field], is_frozen: bool) -> Callable[..., None]:
    given = [field for field in fields if field.options["init"]]
    positional = [field for field in given if not field.options["kw_only"]]
    if sorted(flags := [field.has_default for field in positional]) != flags:
        raise failure(TypeError, "non-default argument follows default argument")
    names = [field.name for field in (*positional, *(f for f in given if f.options["kw_only"]))]
    signature = simple_signature(names, len(positional))
    defaults = {field.name: field.options["default"] for field in given if field.has_default}
    if "__match_args__" not in cls.members:
        cls.assign("__match_args__", tuple(field.name for field in positional))

    def start(instance: Any, /, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(f"{cls.name}.__init__", args, kwargs, defaults)
        values, passing = dict(zip(names, bound, strict=True)), []
        for field in polled(fields):
            value = values.get(field.name, field.options["default"])
            if value is MISSING and field.options["default_factory"] is not MISSING:
                value = call(field.options["default_factory"], ())
            if not field.is_stored:
                passing.append(value)
            elif value is not MISSING:
                (store_field if is_frozen else set_attribute)(instance, field.name, value)
        if "__post_init__" in cls.merged:
            call(get_attribute(instance, "__post_init__"), passing)

    return start


def _values(instance: Any, names: list[str]) -> tuple[Any, ...]:
    return tuple(get_attribute(instance, name) for name in polled(names))


def _comparer(op: type[ast.AST], names: list[str]) -> Callable[[Any, Any], Any]:
    def compare(left: Any, right: Any, /) -> Any:
        if not isinstance(right, Instance) or type_of(left) is not right.cls:
            return NotImplemented
        return binary(op, _values(left, names), _values(right, names))

    return compare


def _shower(names: list[str]) -> Callable[[Any], str]:
    def show(instance: Any) -> str:
        pairs = zip(names, _values(instance, names), strict=True)
        parts = (f"{name}={represent(value)}" for name, value in pairs)
        return f"{type_name(instance)}({joined(', ', parts)})"

    return lambda instance, /: once(instance, show)


def _freezer(cls: Class, names: set[str]) -> Callable[..., None]:
    def change(instance: Any, name: Any, /, *value: Any) -> None:
        if type_of(instance) is cls or as_text(name) in names:
            raise call(_FROZEN_ERROR, [f"cannot assign to field {quote(name)}"])
        store_field(instance, name, *value[:1])

    return change


def _dataclass(
    cls: Any = None, /, *, init: Any = True, repr: Any = True, eq: Any = True, order: Any = False,
    unsafe_hash: Any = False, frozen: Any = False, match_args: Any = True, kw_only: Any = False,
    slots: Any = False, weakref_slot: Any = False,
) -> Any:  # fmt: skip
    def decorate(cls: Any, /) -> Class:
        if not isinstance(cls, Class):
            raise failure(TypeError, "dataclass() needs one of the program's classes")
        fields = _gather(cls, kw_only)
        cls.assign(_FIELDS, fields)
        stored = [field for field in fields.values() if field.is_stored]
        compared = [field.name for field in stored if field.options["compare"]]
        added: dict[str, Callable[..., Any]] = {}
        if init:
            added["__init__"] = _initializer(cls, list(fields.values()), bool(frozen))
        if repr:
            added["__repr__"] = _shower([field.name for field in stored if field.options["repr"]])
        for op in [ast.Eq] * bool(eq) + [ast.Lt, ast.LtE, ast.Gt, ast.GtE] * bool(order):
            added[COMPARISONS[op].method] = _comparer(op, compared)
        if frozen:
            added["__setattr__"] = added["__delattr__"] = _freezer(cls, set(fields))
        if cls.members.get("__hash__") is None and (eq or unsafe_hash):
            hashed = [
                field.name
                for field in stored
                if field.options["compare" if field.options["hash"] is None else "hash"]
            ]
            hasher = methods(__hash__=lambda instance, /: hash_of(_values(instance, hashed)))
            cls.assign("__hash__", hasher["__hash__"] if frozen or unsafe_hash else None)
        for name, method in methods(**added).items():
            if name not in cls.members:
                cls.assign(name, method)
        if slots:
            cls.assign("__slots__", tuple(field.name for field in stored))
        return settle(cls)

    return Builtin("dataclass", decorate) if cls is None else decorate(cls)


def _class_of(value: Any) -> Any:
    return value.cls if isinstance(value, Instance) else value


def _is_dataclass(value: Any, /) -> bool:
    return isinstance(_class_of(value), Class) and _FIELDS in _class_of(value).merged


def _fields(value: Any, /) -> tuple[Field, ...]:
    return tuple(field for field in _declared(_class_of(value)) if field.is_stored)


def _taken_apart(value: Any, assemble: Callable[[list[tuple[str, Any]]], Any]) -> Any:
    if isinstance(value, Instance) and _is_dataclass(value):
        names = [field.name for field in _fields(value)]
        parts = [_taken_apart(each, assemble) for each in _values(value, names)]
        return assemble(list(zip(names, parts, strict=True)))
    if type(value) in (list, tuple):
        return call(type(value), [(_taken_apart(each, assemble) for each in polled(value))])
    if type(value) is dict:
        return make_dict(_taken_apart(pair, assemble) for pair in polled(value.items()))
    return deep_copy(value)


def _as_dict(value: Any, /, *, dict_factory: Any = dict) -> Any:
    _fields(value)
    return _taken_apart(value, lambda pairs: call(dict_factory, [pairs]))


def _as_tuple(value: Any, /) -> Any:
    _fields(value)
    return _taken_apart(value, lambda pairs: as_tuple(part for _, part in pairs))


def _replace(value: Any, /, **changes: Any) -> Any:
    names = [each.name for each in _fields(value) if each.options["init"]]
    kept = {name: get_attribute(value, name) for name in polled(names) if name not in changes}
    return call(type_of(value), (), kept | changes)


define_module(
    "dataclasses",
    asdict=_as_dict,
    astuple=_as_tuple,
    dataclass=_dataclass,
    field=lambda **options: Field(options),
    fields=_fields,
    is_dataclass=_is_dataclass,
    replace=_replace,
    FrozenInstanceError=_FROZEN_ERROR,
    InitVar=Alias(),
    KW_ONLY=Alias(),
    MISSING=MISSING,
)
