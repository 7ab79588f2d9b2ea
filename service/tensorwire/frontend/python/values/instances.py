"""A program's classes and their instances.

They are not real classes, so a name such as `__array_interface__` means nothing to native code.
The few real special methods below pass on to the program's.
"""

import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from tensorwire.frontend.python.exceptions import failure, for_host, is_caught_as
from tensorwire.frontend.python.run import POINTER_BYTES, current
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    METHODS,
    Args,
    Builtin,
    Invocable,
    Keywords,
    NativeMethod,
    Own,
    Property,
    call,
    class_name,
    is_foreign,
    type_name,
)

# Members of real classes that take the instance of a subclass itself, and not its payload.
INHERITED: dict[type, dict[str, Any]] = {}
_BYTES_PER_MEMBER = 5 * POINTER_BYTES


def unwrap(value: Any) -> Any:
    """The list, tuple, number or the like within an instance of a subclass of one."""
    return value.payload if isinstance(value, Instance) and value.payload is not ABSENT else value


def _checked(kind: type, method: Builtin) -> NativeMethod:
    def on_payload(receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
        value = unwrap(receiver)
        if not isinstance(value, kind) or (is_foreign(value) and kind not in (float, str)):
            wanted = f"'{method.name}' needs a '{class_name(kind)}' object"
            raise failure(TypeError, f"{wanted}, not a '{type_name(receiver)}'")
        result = method.function(value, *args, **kwargs)
        is_in_place = result is value and kind.__hash__ is None and method.name.startswith("__i")
        return receiver if is_in_place else result

    return NativeMethod(method.name, on_payload)


@functools.cache
def native_members(kind: type) -> dict[str, Any]:
    """As the class itself and its subclasses show them: each checks what it is called on."""
    members = dict(METHODS.get(kind, {}))
    for name, member in members.items():
        if type(member) is NativeMethod:
            members[name] = _checked(kind, member)
        elif type(member) is Property:
            members[name] = Property(*(each and _checked(kind, each) for each in member.accessors))
    return members | INHERITED.get(kind, {})


def members_of(cls: Any) -> dict[str, Any]:
    return cls.members if isinstance(cls, Class) else native_members(cls)


def ancestry(cls: Any) -> list[Any]:
    if isinstance(cls, Class):
        return cls.mro
    return [each for each in cls.__mro__ if not (is_foreign(each) or each in (Own, Invocable))]


def _linearized(bases: tuple[Any, ...]) -> list[Any]:
    """Python's C3 order."""
    if len(bases) == 1:
        return ancestry(bases[0])
    lines, order = [*(list(ancestry(base)) for base in bases), list(bases)], []
    while lines := [line for line in lines if line]:
        for head, *_ in lines:
            # The library's classes are made outside any run.
            if run := current(None):
                run.spend(sum(map(len, lines)))
            if not any(head in line[1:] for line in lines):
                break
        else:
            raise failure(TypeError, "Cannot create a consistent method resolution order (MRO)")
        order.append(head)
        lines = [line[1:] if line[0] is head else line for line in lines]
    return order


def bound(member: Any, instance: Any, owner: Any) -> Any:
    return member.bind(instance, owner) if isinstance(member, Own) else member


class Class(Invocable):
    """A shared class belongs to the library, and no run can change it."""

    kind_name = "type"

    def __init__(
        self, name: str, bases: tuple[Any, ...], members: dict[str, Any], is_shared: bool = False
    ) -> None:
        self.name = name
        self.bases = bases or (object,)
        self.members = members
        self.is_shared = is_shared
        self.mro = [self, *_linearized(self.bases)]
        # Every member, its own or inherited.
        self.merged: dict[str, Any] = {}
        self.heirs: weakref.WeakSet[Class] = weakref.WeakSet()
        for cls in reversed(self.mro):
            self.merged |= members_of(cls)
            if not is_shared:
                current().charge(len(members_of(cls)) * _BYTES_PER_MEMBER)
            if isinstance(cls, Class) and not cls.is_shared:
                cls.heirs.add(self)
        # The only attributes that instances may have, if `__slots__` limits them.
        self.slots: frozenset[str] | None = None
        # Whether a plain store does all that an assignment to an instance's attribute must.
        self.stores_plainly = False
        # Whether an instance starts empty, and its own `__init__` does the rest.
        self.is_plain = False
        self.abstract: list[str] = []

    def derive(self, name: str, bases: tuple[Any, ...], members: dict[str, Any]) -> "Class":
        """Make a class that has this one among its bases."""
        return Class(name, bases, members)

    def redefines(self, name: str) -> bool:
        """Whether a class that is not one of Python's own has a member of this name."""
        return any(name in cls.members for cls in self.mro if isinstance(cls, Class))

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        if self.is_plain:
            instance = new_instance(self)
        else:
            instance = call(bound(self.merged["__new__"], ABSENT, self), [self, *args], kwargs)
        if isinstance(instance, Instance) and self in instance.cls.mro:
            start = bound(instance.cls.merged["__init__"], instance, instance.cls)
            if call(start, args, kwargs) is not None:
                raise failure(TypeError, "__init__() should return None")
        return instance

    def attribute(self, name: str) -> Any:
        if name in ("__name__", "__qualname__"):
            return self.name
        return bound(self.merged.get(name, ABSENT), ABSENT, self)

    def assign(self, name: str, value: Any) -> None:
        if self.is_shared:
            return super().assign(name, value)
        if value is not ABSENT:
            self.members[name] = value
        elif self.members.pop(name, ABSENT) is ABSENT:
            raise failure(AttributeError, f"type object '{self.name}' has no attribute '{name}'")
        for heir in list(self.heirs):
            current().spend(len(heir.mro))
            heir.merged.pop(name, None)
            if owner := next((cls for cls in heir.mro if name in members_of(cls)), None):
                heir.merged[name] = members_of(owner)[name]
            heir.stores_plainly &= name != "__setattr__"
            heir.is_plain &= name not in ("__new__", "__init__")

    def own_type(self) -> Any:
        return type

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<class '__main__.{self.name}'>"


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: "Instance", *args: Any) -> Any:
        return for_host(self.special, name, *args)

    return method


class Instance(Invocable):
    """`payload` is the real value within an instance of a subclass of `list`, `int` and so on."""

    cls: Class
    fields: dict[str, Any]
    payload: Any = ABSENT

    def has(self, name: str) -> bool:
        return self.cls.merged.get(name) is not None

    def special(self, name: str, *args: Any) -> Any:
        """Call a special method, which is looked for in the class alone."""
        if (member := self.cls.merged.get(name)) is None:
            raise failure(TypeError, f"'{self.cls.name}' object does not support {name}")
        return call(bound(member, self, self.cls), args)

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        if not self.has("__call__"):
            return super().invoke(args, kwargs)
        return call(bound(self.cls.merged["__call__"], self, self.cls), args, kwargs)

    def bind(self, instance: Any, owner: Any) -> Any:
        if not self.has("__get__"):
            return self
        return self.special("__get__", None if instance is ABSENT else instance, owner)

    def own_type(self) -> Any:
        return object if self.cls.is_shared and self.cls.name == "object" else self.cls

    def __bool__(self) -> bool:
        if self.has("__bool__"):
            return for_host(self.special, "__bool__")  # type: ignore[no-any-return]
        return not self.has("__len__") or len(self) > 0

    def __hash__(self) -> int:
        if not self.has("__hash__"):
            raise failure(TypeError, f"unhashable type: '{self.cls.name}'")
        run = current()
        run.hashing += 1
        try:
            return for_host(self.special, "__hash__")  # type: ignore[no-any-return]
        finally:
            run.hashing -= 1

    def __iter__(self) -> Iterator[Any]:
        if self.has("__iter__"):
            return for_host(self.special, "__iter__")  # type: ignore[no-any-return]
        if not self.has("__getitem__"):
            raise failure(TypeError, f"'{self.cls.name}' object is not iterable")
        return self._by_index()

    def _by_index(self) -> Iterator[Any]:
        position = 0
        while True:
            current().spend()
            try:
                item = for_host(self.special, "__getitem__", position)
            except Exception as error:
                if is_caught_as(error, IndexError) or is_caught_as(error, StopIteration):
                    return
                raise
            yield item
            position += 1

    def __float__(self) -> float:
        if self.has("__index__") and not self.has("__float__"):
            return float(self.__index__())
        return for_host(self.special, "__float__")  # type: ignore[no-any-return]

    def __complex__(self) -> complex:
        has = self.has("__complex__")
        return for_host(self.special, "__complex__") if has else complex(float(self))

    __eq__ = _forwarded("__eq__")
    __format__ = _forwarded("__format__")
    __index__ = _forwarded("__index__")
    __len__ = _forwarded("__len__")
    __next__ = _forwarded("__next__")
    __repr__ = _forwarded("__repr__")
    __str__ = _forwarded("__str__")


@functools.cache
def instance_type(native: type) -> type[Instance]:
    """For instances that are also real tuples, numbers, strings or exceptions."""
    return type(native.__name__, (Instance, native), {})


def new_instance(cls: Class, /, **fields: Any) -> Instance:
    instance = Instance()
    instance.cls, instance.fields = cls, fields
    return instance


def methods(**functions: Callable[..., Any]) -> dict[str, Any]:
    return {name: NativeMethod(name, function) for name, function in functions.items()}


def shared_class(name: str, *bases: Any, **functions: Callable[..., Any]) -> Class:
    return Class(name, bases, methods(**functions), is_shared=True)
