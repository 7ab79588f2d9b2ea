"""The special methods of `object` and of the built-in types, which a program's classes inherit."""

import collections
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

from tensorwire.frontend.python.exceptions import failure

# These fill the tables that classes copy from.
from tensorwire.frontend.python.library import containers, methods, strings  # noqa: F401
from tensorwire.frontend.python.library.arithmetic import absolute, rounded
from tensorwire.frontend.python.values import items, text
from tensorwire.frontend.python.values.attributes import store_field
from tensorwire.frontend.python.values.classes import IMMUTABLE_BASES, MUTABLE_BASES
from tensorwire.frontend.python.values.containers import ITEM_VIEWS, KEY_VIEWS, VALUE_VIEWS, Counter
from tensorwire.frontend.python.values.functions import Function, Generator
from tensorwire.frontend.python.values.hashing import hash_by_identity, hash_of
from tensorwire.frontend.python.values.instances import (
    INHERITED,
    Class,
    Instance,
    instance_type,
    new_instance,
    unwrap,
)
from tensorwire.frontend.python.values.instances import methods as as_methods
from tensorwire.frontend.python.values.iteration import Stream, backwards, watched
from tensorwire.frontend.python.values.objects import (
    CONSTRUCTORS,
    METHODS,
    Builtin,
    ClassMethod,
    Method,
    StaticMethod,
    add_methods,
    call,
    new_exception,
    type_name,
)
from tensorwire.frontend.python.values.operators import (
    ARITHMETIC,
    BINARY,
    UNARY,
    by_rule,
    in_place_method,
    unary,
)

_SPECIAL: dict[str, Callable[..., Any]] = {
    "__abs__": absolute,
    "__bool__": bool,
    "__call__": lambda function, /, *args, **kwargs: call(function, args, kwargs),
    "__ceil__": math.ceil,
    "__contains__": items.contains,
    "__delitem__": items.delete_item,
    "__float__": float,
    "__floor__": math.floor,
    "__format__": text.formatted,
    "__getitem__": items.get_item,
    "__hash__": hash_of,
    "__index__": operator.index,
    "__int__": int,
    "__iter__": watched,
    "__len__": len,
    "__next__": next,
    "__repr__": text.represent,
    "__reversed__": backwards,
    "__round__": rounded,
    "__setitem__": items.set_item,
    "__str__": text.as_text,
    "__trunc__": math.trunc,
}


def _reflected(op: Any, right: Any, left: Any) -> Any:
    return by_rule(op, unwrap(left), right)


def _in_place(op: Any, left: Any, right: Any) -> Any:
    return by_rule(op, left, right, in_place=True)


for _op, _spelling in BINARY.items():
    _SPECIAL[_spelling.method] = functools.partial(by_rule, _op)
for _op, _spelling in ARITHMETIC.items():
    _SPECIAL[_spelling.reflected] = functools.partial(_reflected, _op)
    _SPECIAL[in_place_method(_op)] = functools.partial(_in_place, _op)
for _op, _spelling in UNARY.items():
    _SPECIAL[_spelling.method] = functools.partial(unary, _op)


def _positionally(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*args)


for _kind in (
    *IMMUTABLE_BASES, *MUTABLE_BASES, *KEY_VIEWS, *VALUE_VIEWS, *ITEM_VIEWS, bool, bytearray,
    frozenset, range, Stream, Generator, Function, Builtin, Method,
):  # fmt: skip
    _real = collections.Counter if _kind is Counter else _kind
    _has = {name for cls in _real.__mro__[:-1] for name, each in vars(cls).items() if each}
    add_methods([_kind], **{n: _positionally(f) for n, f in _SPECIAL.items() if n in _has})
    if _kind.__hash__ is None:
        METHODS[_kind]["__hash__"] = None


def _native_base(cls: Any) -> Any:
    if not isinstance(cls, Class):
        raise failure(TypeError, "__new__ needs one of the program's classes")
    if cls.abstract:
        wanted = ", ".join(cls.abstract)[:200]
        raise failure(TypeError, f"Can't instantiate abstract class {cls.name} without {wanted}")
    for base in cls.mro:
        if base in _WITH_PAYLOAD or (isinstance(base, type) and issubclass(base, BaseException)):
            return base
    return object


def _new(cls: Any, /, *args: Any, **kwargs: Any) -> Instance:
    base = _native_base(cls)
    if base is object:
        if (args or kwargs) and not (cls.redefines("__init__") or cls.redefines("__new__")):
            raise failure(TypeError, f"{cls.name}() takes no arguments")
        return new_instance(cls)
    instance: Instance
    if base in MUTABLE_BASES:
        instance = Instance()
        instance.payload = CONSTRUCTORS[base]()
    elif base in IMMUTABLE_BASES:
        payload = base(CONSTRUCTORS[base](*args, **kwargs))
        instance = base.__new__(instance_type(base), payload)
        instance.payload = payload
    else:
        instance = new_exception(instance_type(base), args)
    instance.cls, instance.fields = cls, {}
    return instance


def _start_object(instance: Any, /, *args: Any, **kwargs: Any) -> None:
    cls = instance.cls if isinstance(instance, Instance) else None
    if (args or kwargs) and cls and cls.redefines("__init__"):
        raise failure(TypeError, "object.__init__() takes exactly one argument")


def _start_container(instance: Any, /, *args: Any, **kwargs: Any) -> None:
    if not isinstance(instance, Instance) or type(instance.payload) not in MUTABLE_BASES:
        raise failure(TypeError, f"__init__ cannot start a {type_name(instance)} again")
    made = CONSTRUCTORS[type(instance.payload)](*args, **kwargs)
    if isinstance(made, dict):
        items.update_dict(instance.payload, made)
        items.update_dict(made, instance.payload)
    instance.payload = made


def _of_exception(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(error: Any, /, *args: Any) -> Any:
        if not isinstance(error, BaseException):
            raise failure(TypeError, f"this needs an exception, not a {type_name(error)}")
        return function(error, *args)

    return method


def _start_exception(error: BaseException, /, *args: Any) -> None:
    error.args = args


def _differs(left: Any, right: Any, /) -> Any:
    same = left.special("__eq__", right) if isinstance(left, Instance) else NotImplemented
    return same if same is NotImplemented else not same


def _format_object(value: Any, spec: Any, /) -> str:
    if spec:
        raise failure(
            TypeError, f"unsupported format string passed to {type_name(value)}.__format__"
        )
    return text.as_text(value)


def _format_payload(value: Any, spec: Any, /) -> str:
    return text.formatted(unwrap(value), spec) if spec else text.as_text(value)


_WITH_PAYLOAD = (*IMMUTABLE_BASES, *MUTABLE_BASES)
INHERITED[object] = as_methods(
    __init__=_start_object,
    __eq__=lambda left, right, /: left is right or NotImplemented,
    __ne__=_differs,
    __hash__=hash_by_identity,
    __repr__=lambda value, /: f"<__main__.{type_name(value)} object>",
    __str__=text.represent,
    __format__=_format_object,
    __setattr__=lambda instance, name, value, /: store_field(instance, name, value),
    __delattr__=lambda instance, name, /: store_field(instance, name),
) | {
    "__new__": StaticMethod(Builtin("__new__", _new)),
    "__init_subclass__": ClassMethod(Builtin("__init_subclass__", lambda cls, /: None)),
}
INHERITED[BaseException] = as_methods(
    __init__=_of_exception(_start_exception),
    __str__=_of_exception(text.message_of),
    __repr__=_of_exception(text.represent_exception),
)
INHERITED[Iterator] = as_methods(__iter__=lambda iterator, /: iterator)
for _kind in MUTABLE_BASES:
    INHERITED[_kind] = as_methods(__init__=_start_container)
for _kind in (int, float, complex, str):
    INHERITED[_kind] = as_methods(__format__=_format_payload)
