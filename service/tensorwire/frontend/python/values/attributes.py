"""Getting, setting and deleting attributes. A real object shows only what `METHODS` lists."""

from collections.abc import Iterable
from typing import Any

from tensorwire.errors import quote, suggest
from tensorwire.frontend.python.exceptions import ask, catchable, failure, is_caught_as, report_of
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values.instances import (
    Class,
    Instance,
    ancestry,
    bound,
    members_of,
    unwrap,
)
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    METHODS,
    Missing,
    Own,
    Property,
    call,
    class_name,
    is_foreign,
    type_name,
    type_of,
)

# Python's objects have these, so to say that they are absent could give a wrong answer.
_INTERNALS = frozenset(
    [
        "__annotations__",
        "__base__",
        "__builtins__",
        "__closure__",
        "__code__",
        "__defaults__",
        "__dir__",
        "__doc__",
        "__get__",
        "__getattribute__",
        "__globals__",
        "__kwdefaults__",
        "__loader__",
        "__module__",
        "__reduce__",
        "__reduce_ex__",
        "__sizeof__",
        "__spec__",
        "__subclasses__",
        "__subclasshook__",
        "gi_code",
        "gi_frame",
    ]
)
FIXED_ATTRIBUTES = frozenset({"__class__", "__dict__"})
_MOST_SUGGESTED = 200


class Super(Own):
    __slots__ = ("cls", "receiver")
    kind_name = "super"

    def __init__(self, cls: Any, receiver: Any) -> None:
        self.cls = cls
        self.receiver = receiver

    def attribute(self, name: str) -> Any:
        on_class = isinstance(self.receiver, Class)
        owner = self.receiver if on_class else type_of(self.receiver)
        if not isinstance(owner, Class) or self.cls not in owner.mro:
            raise failure(TypeError, "super(type, obj): obj must be an instance or subtype of type")
        for cls in owner.mro[owner.mro.index(self.cls) + 1 :]:
            if name in members_of(cls):
                return bound(members_of(cls)[name], ABSENT if on_class else self.receiver, owner)
        return ABSENT


def is_data_descriptor(member: Any) -> bool:
    return type(member) is Property or (isinstance(member, Instance) and member.has("__set__"))


def _of_instance(instance: Instance, name: str) -> Any:
    member = instance.cls.merged.get(name, ABSENT)
    if name in instance.fields and not is_data_descriptor(member):
        return instance.fields[name]
    if name == "__dict__" and instance.cls.slots is None:
        return instance.fields
    return bound(member, instance, instance.cls)


def _of_instance_or_fallback(instance: Instance, name: str) -> Any:
    try:
        value = _of_instance(instance, name)
    except Exception as error:
        if not is_caught_as(error, AttributeError):
            raise
        value = ABSENT
    return instance.special("__getattr__", name) if value is ABSENT else value


def _of_class(cls: Any, name: str) -> Any:
    if name in ("__name__", "__qualname__"):
        return class_name(cls)
    if name == "__mro__":
        return tuple(ancestry(cls))
    if isinstance(cls, Class):
        if name in ("__bases__", "__dict__"):
            return cls.bases if name == "__bases__" else dict(cls.members)
        return cls.attribute(name)
    owner = next((each for each in ancestry(cls) if name in members_of(each)), None)
    return bound(members_of(owner)[name], ABSENT, cls) if owner else ABSENT


def _find(holder: Any, name: str) -> Any:
    if name == "__class__" and not isinstance(holder, Missing):
        return type_of(holder)
    if isinstance(holder, Instance):
        find = _of_instance_or_fallback if holder.has("__getattr__") else _of_instance
        return find(holder, name)
    if isinstance(holder, Class | type):
        return _of_class(holder, name)
    kind = type(holder)
    if isinstance(holder, BaseException):
        if (report := report_of(holder)) and name in report.fields:
            return report.fields[name]
        kind = kind if name in METHODS.get(kind, ()) else BaseException
    if member := METHODS.get(kind, {}).get(name):
        return member.bind(holder, kind)
    return holder.attribute(name) if isinstance(holder, Own) else ABSENT


def _is_withheld(holder: Any, name: str) -> bool:
    """Whether Python has the attribute, though it is not allowed here."""
    if name in _INTERNALS:
        return True
    if isinstance(holder, Instance | Class):
        mro = holder.mro if isinstance(holder, Class) else holder.cls.mro
        return any(name in vars(cls) for cls in mro if isinstance(cls, type))
    cls = holder if isinstance(holder, type) else type(holder)
    return hasattr(object if issubclass(cls, Own) else cls, name)


def _known_names(holder: Any) -> Iterable[Any]:
    if isinstance(holder, Instance):
        return [*holder.fields, *holder.cls.merged]
    return holder.merged if isinstance(holder, Class) else METHODS.get(type(holder), ())


def _absence(holder: Any, name: str) -> str:
    if isinstance(holder, Class | type):
        return f"type object '{class_name(holder)}' has no attribute {quote(name)}"
    return f"'{type_name(holder)}' object has no attribute {quote(name)}"


def advice_on(error: BaseException) -> str:
    """A near spelling, for an `AttributeError` that nothing caught."""
    if type(error) is not AttributeError or not isinstance(error.name, str):
        return ""
    known = [each for each in _known_names(error.obj) if type(each) is str and len(each) < 64]
    return suggest(error.name, known[:_MOST_SUGGESTED])


def find_attribute(holder: Any, name: str) -> Any:
    """The attribute of a value that is not foreign, or ABSENT."""
    value = _find(holder, name)
    if value is ABSENT and _is_withheld(holder, name):
        raise invalid_program(f"There is no {quote(name)} of a {type_name(holder)} here.")
    return value


def get_attribute(holder: Any, name: str) -> Any:
    if is_foreign(holder):
        return ask(current().host.get_attribute, holder, name)
    if (value := find_attribute(holder, name)) is not ABSENT:
        return value
    error = AttributeError(_absence(holder, name), name=name, obj=holder)
    raise catchable(error) or error


def attribute_or(holder: Any, name: str, default: Any) -> Any:
    if isinstance(holder, Missing):
        raise holder.refusal()
    try:
        value = get_attribute(holder, name)
    except Exception as error:
        if not is_caught_as(error, AttributeError):
            raise
        return default
    # Whether Python has it is not known.
    return value.refuse() if type(value) is Missing else value


def store_field(instance: Any, name: str, value: Any = ABSENT) -> None:
    """`object.__setattr__` and, with no value, `object.__delattr__`."""
    if not isinstance(instance, Instance) or type(name) is not str:
        raise failure(TypeError, "this needs an instance of a program's class, and a name")
    cls, deletes = instance.cls, value is ABSENT
    member = cls.merged.get(name)
    if name in FIXED_ATTRIBUTES:
        raise invalid_program(f"{name} cannot be assigned here.")
    if type(member) is Property:
        if (accessor := member.deleter if deletes else member.setter) is None:
            missing = "deleter" if deletes else "setter"
            raise failure(
                AttributeError, f"property '{name}' of '{cls.name}' object has no {missing}"
            )
        call(accessor, [instance] if deletes else [instance, value])
    elif isinstance(member, Instance) and member.has("__delete__" if deletes else "__set__"):
        member.special(*(("__delete__", instance) if deletes else ("__set__", instance, value)))
    elif name not in (instance.fields if deletes else (name,) if cls.slots is None else cls.slots):
        raise failure(AttributeError, _absence(instance, name))
    elif deletes:
        del instance.fields[name]
    else:
        instance.fields[name] = value


def _has_setter(holder: Any, name: str) -> bool:
    member = METHODS.get(type(holder), {}).get(name)
    return type(member) is Property and bool(member.setter) and type(holder) is not BaseException


def set_attribute(holder: Any, name: str, value: Any) -> None:
    """With ABSENT as the value, it deletes."""
    if isinstance(holder, Instance):
        if value is ABSENT:
            holder.special("__delattr__", name)
        else:
            holder.special("__setattr__", name, value)
    elif _has_setter(holder, name):
        call(METHODS[type(holder)][name].setter, [holder, None if value is ABSENT else value])
    elif isinstance(holder, Own):
        holder.assign(name, value)
    elif is_foreign(holder):
        if value is ABSENT:
            raise invalid_program(f"An attribute of a {type_name(holder)} cannot be deleted.")
        ask(current().host.set_attribute, holder, name, value)
    elif isinstance(holder, BaseException) and (report := report_of(holder)):
        member = METHODS[BaseException].get(name)
        if type(member) is Property and member.setter and value is not ABSENT:
            call(member.setter, [holder, value])
        else:
            assign_in(report.fields, name, value)
    elif isinstance(holder, type):
        raise failure(
            TypeError, f"cannot set {quote(name)} of immutable type '{class_name(holder)}'"
        )
    else:
        raise failure(AttributeError, _absence(unwrap(holder), name))


def assign_in(fields: dict[str, Any], name: str, value: Any) -> None:
    if value is not ABSENT:
        fields[name] = value
    elif fields.pop(name, ABSENT) is ABSENT:
        raise failure(AttributeError, name)
