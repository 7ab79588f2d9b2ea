"""Making classes, and asking what a value or a class is."""

import collections.abc
import numbers
from collections.abc import Iterator
from typing import Any

from tensorwire.frontend.python.exceptions import ask, failure
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.attributes import Super, attribute_or
from tensorwire.frontend.python.values.containers import DICTS, Deque
from tensorwire.frontend.python.values.instances import Class, Instance, unwrap
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    ABSTRACT_TYPES,
    Alias,
    Builtin,
    ClassMethod,
    Invocable,
    Missing,
    Own,
    Property,
    StaticMethod,
    call,
    class_name,
    is_foreign,
    type_of,
)

IMMUTABLE_BASES = (tuple, int, float, complex, str, bytes)
MUTABLE_BASES = (list, set, Deque, *DICTS)
# Each of these is any class that has certain methods.
_BY_METHODS: dict[type, tuple[str, ...]] = {
    collections.abc.Callable: ("__call__",),  # type: ignore[dict-item]
    collections.abc.Collection: ("__len__", "__iter__", "__contains__"),
    collections.abc.Container: ("__contains__",),
    collections.abc.Hashable: ("__hash__",),
    collections.abc.Iterable: ("__iter__",),
    collections.abc.Iterator: ("__iter__", "__next__"),
    collections.abc.Reversible: ("__iter__", "__reversed__"),
    collections.abc.Sized: ("__len__",),
}
_BASES = {object, *IMMUTABLE_BASES, *MUTABLE_BASES, *_BY_METHODS, numbers.Number}
ABSTRACT_TYPES.update(_BY_METHODS, [numbers.Number])

# A member of the classes that cannot be instantiated while they have abstract methods.
CHECKS_ABSTRACT = "_abc_impl"
ABC_META = Builtin("ABCMeta", Missing("ABCMeta can only be given as a metaclass here.").refuse)


def is_class(value: Any) -> bool:
    return isinstance(value, type | Class)


def _is_abstract(member: Any) -> bool:
    if type(member) is Property:
        member = member.getter
    elif isinstance(member, StaticMethod):
        member = member.function
    return isinstance(member, Invocable) and member.attribute("__isabstractmethod__") is True


def _slots_of(cls: Class) -> frozenset[str] | None:
    names: set[str] = set()
    for each in cls.mro:
        if isinstance(each, Class):
            own = each.members.get("__slots__", ["__dict__"])
            own = [name for name in polled([own] if type(own) is str else own) if type(name) is str]
            names.update(mangled(name, each.name) for name in own)
        elif issubclass(each, BaseException):
            return None
    return None if "__dict__" in names else frozenset(names)


def mangled(name: str, owner: str) -> str:
    """A private name, as the class `owner` spells it."""
    if name.startswith("__") and not name.endswith("__") and owner.strip("_"):
        return f"_{owner.lstrip('_')}{name}"
    return name


def settle(cls: Class) -> Class:
    """Work out what follows from a class's members."""
    cls.slots = _slots_of(cls)
    cls.stores_plainly = cls.slots is None and not cls.redefines("__setattr__")
    if cls.merged.get(CHECKS_ABSTRACT):
        cls.abstract = sorted(name for name, each in cls.merged.items() if _is_abstract(each))
    is_new_usual = all(isinstance(each, Class) for each in cls.mro[:-1]) and not cls.abstract
    cls.is_plain = is_new_usual and cls.redefines("__init__") and not cls.redefines("__new__")
    return cls


def _real_bases(bases: list[Any]) -> Iterator[Any]:
    for base in bases:
        if not isinstance(base, Alias):
            yield base
        elif len(base.classes) == 1:
            yield from _real_bases([*base.classes])


def obstacle_to(name: str, bases: list[Any], metaclass: Any) -> Missing | None:
    """What stands for a class that cannot be made here, so that only its use is refused."""
    for base in _real_bases(bases):
        if isinstance(base, Missing):
            return base
        is_exception = isinstance(base, type) and issubclass(base, BaseException)
        if not (isinstance(base, Class) or is_exception or any(base is each for each in _BASES)):
            if not (is_class(base) or is_foreign(base)):
                raise failure(TypeError, "a base must be a class")
            return Missing(f"The class {name[:48]} cannot inherit from {class_name(base)} here.")
    if not any(metaclass is each for each in (None, type, ABC_META)):
        return Missing(f"The class {name[:48]} has a metaclass, which is not supported.")
    return None


def make_class(name: str, given: list[Any], members: dict[str, Any], options: Any) -> Any:
    """All but the last step, `announce`."""
    bases = tuple(_real_bases(given))
    for unsupported in ("__del__", "__getattribute__"):
        if unsupported in members:
            return Missing(f"The class {name[:48]} has {unsupported}, which is not supported.")
    if options.get("metaclass") is ABC_META:
        members[CHECKS_ABSTRACT] = True
    if "__eq__" in members:
        members.setdefault("__hash__", None)
    members.setdefault("__doc__", None)
    members.setdefault("__module__", "__main__")
    for special in ("__new__", "__init_subclass__", "__class_getitem__"):
        if special in members and not isinstance(members[special], StaticMethod):
            kind = StaticMethod if special == "__new__" else ClassMethod
            members[special] = kind(members[special])
    makers = [base for base in bases if isinstance(base, Class) and type(base) is not Class]
    return settle((makers[0].derive if makers else Class)(name, bases, members))


def announce(cls: Class, options: dict[str, Any]) -> None:
    for name, member in list(cls.members.items()):
        if isinstance(member, Instance) and member.has("__set_name__"):
            member.special("__set_name__", cls, name)
        elif isinstance(member, Own) and hasattr(member, "set_name"):
            member.set_name(name)
    options = {name: value for name, value in options.items() if name != "metaclass"}
    call(Super(cls, cls).attribute("__init_subclass__"), (), options)


def _alternatives(classes: Any) -> Iterator[Any]:
    pending = [classes]
    while pending:
        current().spend()
        cls = pending.pop()
        if isinstance(cls, Missing):
            raise cls.refusal()
        if type(cls) is tuple or (type(cls) is Alias and cls.classes):
            pending += reversed(cls.classes if isinstance(cls, Alias) else cls)
        elif is_class(cls) or is_foreign(cls):
            yield cls
        else:
            raise failure(TypeError, "arg 2 must be a type, a tuple of types, or a union")


def _derives(cls: Any, base: Any) -> bool:
    if base is object:
        return True
    if is_foreign(cls) or is_foreign(base):
        return bool(ask(current().host.is_subclass, cls, base))
    if not isinstance(cls, Class):
        return isinstance(base, type) and issubclass(cls, base)
    if base in _BY_METHODS and all(cls.merged.get(name) for name in _BY_METHODS[base]):
        return True
    natives = [each for each in cls.mro if isinstance(each, type) and each is not object]
    return base in cls.mro or any(_derives(each, base) for each in natives)


def is_subclass(cls: Any, classes: Any, /) -> bool:
    if not (is_class(cls) or is_foreign(cls)):
        raise failure(TypeError, "issubclass() arg 1 must be a class")
    return any(_derives(cls, base) for base in _alternatives(classes))


def _is_one(value: Any, cls: Any) -> bool:
    if cls is object:
        return True
    if is_foreign(value) or is_foreign(cls):
        mine = isinstance(cls, Class)
        return not mine and bool(ask(current().host.is_instance, unwrap(value), cls))
    if cls is collections.abc.Callable:
        return is_callable(value)
    return _derives(type_of(value), cls)


def is_instance(value: Any, classes: Any, /) -> bool:
    if type(value) is classes or (type(value) is Instance and value.cls is classes):
        return True
    return any(_is_one(value, cls) for cls in _alternatives(classes))


def is_callable(value: Any, /) -> bool:
    if isinstance(value, Instance | Missing):
        return attribute_or(type_of(value), "__call__", ABSENT) is not ABSENT
    if is_foreign(value):
        return bool(ask(current().host.is_callable, value))
    return isinstance(value, Invocable | type)
