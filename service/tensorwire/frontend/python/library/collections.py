"""`collections`, with named tuples."""

import collections.abc
import keyword
from typing import Any

from tensorwire.errors import quote
from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.values.classes import settle
from tensorwire.frontend.python.values.containers import Counter, DefaultDict, Deque, OrderedDict
from tensorwire.frontend.python.values.instances import INHERITED, Class, methods, unwrap
from tensorwire.frontend.python.values.items import get_item, make_dict
from tensorwire.frontend.python.values.iteration import collect, polled
from tensorwire.frontend.python.values.objects import (
    ABSTRACT_TYPES,
    Builtin,
    ClassMethod,
    Property,
    StaticMethod,
    call,
    type_name,
    type_of,
)
from tensorwire.frontend.python.values.signatures import simple_signature
from tensorwire.frontend.python.values.text import as_text, joined, represent

_ABSTRACT = """Callable Collection Container Generator Hashable ItemsView Iterable Iterator
    KeysView Mapping MutableMapping MutableSequence MutableSet Reversible Sequence Set Sized
    ValuesView"""


def _field(place: int) -> Property:
    return Property(Builtin("field", lambda row: get_item(unwrap(row), place)))


def _record_members(name: str, fields: list[str], defaults: dict[str, Any]) -> dict[str, Any]:
    signature = simple_signature(fields, len(fields))

    def make(cls: Any, values: Any) -> Any:
        if len(values := collect(values)) != len(fields):
            raise failure(TypeError, f"Expected {len(fields)} arguments, got {len(values)}")
        return call(INHERITED[object]["__new__"], [cls, values])

    def new(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        return make(cls, signature.bind(name, args, kwargs, defaults))

    def as_dict(row: Any, /) -> dict[str, Any]:
        return dict(zip(fields, polled(row), strict=False))

    def replace(row: Any, /, **changes: Any) -> Any:
        if unknown := changes.keys() - fields:
            raise failure(ValueError, f"Got unexpected field names: {quote(min(unknown))}")
        return make(type_of(row), (as_dict(row) | changes).values())

    def show(row: Any, /) -> str:
        parts = (f"{field}={represent(value)}" for field, value in as_dict(row).items())
        return f"{type_name(row)}({joined(', ', parts)})"

    return {
        **{field: _field(place) for place, field in enumerate(polled(fields))},
        **methods(_asdict=as_dict, _replace=replace, __repr__=show),
        "__new__": StaticMethod(Builtin("__new__", new)),
        "_make": ClassMethod(Builtin("_make", make)),
        "_fields": tuple(fields),
        "__match_args__": tuple(fields),
        "_field_defaults": dict(defaults),
        "__slots__": (),
    }


def _named_tuple(
    typename: Any,
    field_names: Any,
    *,
    rename: Any = False,
    defaults: Any = None,
    module: Any = None,
) -> Class:
    if isinstance(field_names, str):
        field_names = field_names[: 1 << 16].replace(",", " ").split()
    fields: dict[str, None] = {}
    for place, field in enumerate(map(as_text, polled(field_names))):
        if (
            not field.isidentifier()
            or keyword.iskeyword(field)
            or field[0] == "_"
            or field in fields
        ):
            if not rename:
                raise failure(ValueError, f"This cannot be a field's name: {quote(field)}")
            field = f"_{place}"
        fields[field] = None
    name, values = as_text(typename), collect(() if defaults is None else defaults)
    if len(values) > len(fields):
        raise failure(TypeError, "Got more default values than field names")
    by_name = dict(zip(list(fields)[len(fields) - len(values) :], values, strict=True))
    return settle(Class(name, (tuple,), _record_members(name, list(fields), by_name)))


class _NamedTuple(Class):
    """`typing.NamedTuple`, as a base or as a function."""

    def derive(self, name: str, bases: tuple[Any, ...], members: dict[str, Any]) -> Class:
        fields = list(map(as_text, polled(members.get("__annotations__", ()))))
        defaults = {field: members.pop(field) for field in fields if field in members}
        return Class(name, (tuple,), _record_members(name, fields, defaults) | members)

    def invoke(self, args: Any, kwargs: Any) -> Class:
        name, *fields = args
        return _named_tuple(name, make_dict(*fields, **kwargs or {}))


NAMED_TUPLE = _NamedTuple("NamedTuple", (), {}, is_shared=True)
ABSTRACT = {name: getattr(collections.abc, name) for name in _ABSTRACT.split()}
ABSTRACT_TYPES.update(ABSTRACT.values())
define_module(
    "collections",
    abc=define_module("collections.abc", **ABSTRACT),
    Counter=Counter,
    defaultdict=DefaultDict,
    deque=Deque,
    namedtuple=_named_tuple,
    OrderedDict=OrderedDict,
)
