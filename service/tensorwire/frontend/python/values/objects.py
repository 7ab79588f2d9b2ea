"""The interpreter's own kinds of value, how to tell them from foreign ones, and calls.

The tables here are the lists of allowed names. The library fills them as it is imported.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType, NoneType, NotImplementedType
from typing import Any, ClassVar, NoReturn, TypeVar

from tensorwire.errors import TensorwireError
from tensorwire.frontend.python.census import Counted
from tensorwire.frontend.python.exceptions import Report, ask, failure, for_host, with_report
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import invalid_program

Args = Sequence[Any]
Keywords = Mapping[str, Any] | None
Native = TypeVar("Native", bound=Callable[..., Any])

# No value: an unbound variable, or an argument left out. Programs never see it.
ABSENT: Any = object()
NUMBERS = frozenset({bool, int, float, complex})
TEXTS = frozenset({str, bytes, bytearray})
ATOMS = NUMBERS | {str, bytes, NoneType, EllipsisType, NotImplementedType}

# Real numbers that Python's own code compares and hashes as a program would. A host may add some.
COMPARABLES: set[type] = {bool, int, float}
# The exact types of the values that are not foreign, apart from classes and exceptions.
OWN_TYPES: set[type] = {*ATOMS, bytearray, tuple, list, dict, set, frozenset, range, slice}
# Real classes that programs may name, though no value has one as its exact type.
ABSTRACT_TYPES: set[type] = {object, type}
# What a call of a real class does.
CONSTRUCTORS: dict[type, Callable[..., Any]] = {}
# The attributes of each real class's values.
METHODS: dict[type, dict[str, Any]] = {}
BUILTINS: dict[str, Any] = {}


class Own(Counted):
    """A value that only the interpreter makes."""

    __slots__ = ()
    # What Python calls the type.
    kind_name: ClassVar[str] = "object"

    def __init_subclass__(cls) -> None:
        OWN_TYPES.add(cls)

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        raise failure(TypeError, f"'{type_name(self)}' object is not callable")

    def bind(self, instance: Any, owner: Any) -> Any:
        """What it gives as a member of a class. `instance` is ABSENT if the class is asked."""
        return self

    def attribute(self, name: str) -> Any:
        """One that `METHODS` does not list, or ABSENT."""
        return ABSENT

    def assign(self, name: str, value: Any) -> None:
        """Set an attribute or, with ABSENT, delete it."""
        raise invalid_program(f"The attributes of a {type_name(self)} cannot be changed here.")

    def own_type(self) -> Any:
        return type(self)

    def copied(self, deep: bool) -> Any:
        """What the `copy` module makes of it."""
        return self

    def __repr__(self) -> str:
        return f"<{self.kind_name} object>"


class Invocable(Own):
    """Native code can call it too."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return for_host(self.invoke, args, kwargs)


class Builtin(Invocable):
    """A function of the library. All runs share it, so it cannot be changed."""

    __slots__ = ("function", "members", "name")
    kind_name = "builtin_function_or_method"

    def __init__(self, name: str, function: Callable[..., Any], **members: Any) -> None:
        self.name = name
        self.function = function
        self.members = members

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        return self.function(*args, **kwargs) if kwargs else self.function(*args)

    def attribute(self, name: str) -> Any:
        return self.name if name in ("__name__", "__qualname__") else self.members.get(name, ABSENT)

    def __repr__(self) -> str:
        return f"<built-in function {self.name}>"


class NativeMethod(Builtin):
    __slots__ = ()

    def bind(self, instance: Any, owner: Any) -> Any:
        return self if instance is ABSENT else Method(self, instance)


class Method(Invocable):
    __slots__ = ("function", "receiver")
    kind_name = "method"

    def __init__(self, function: Any, receiver: Any) -> None:
        self.function = function
        self.receiver = receiver

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        return call(self.function, [self.receiver, *args], kwargs)

    def attribute(self, name: str) -> Any:
        if name in ("__self__", "__func__"):
            return self.receiver if name == "__self__" else self.function
        return self.function.attribute(name) if isinstance(self.function, Own) else ABSENT

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Method) and self.function is other.function
        return same and self.receiver is other.receiver  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((id(self.function), id(self.receiver)))


class Property(Own):
    __slots__ = ("deleter", "getter", "setter")
    kind_name = "property"

    def __init__(self, fget: Any = None, fset: Any = None, fdel: Any = None, doc: Any = None):
        self.getter, self.setter, self.deleter = fget, fset, fdel

    @property
    def accessors(self) -> tuple[Any, Any, Any]:
        return self.getter, self.setter, self.deleter

    def bind(self, instance: Any, owner: Any) -> Any:
        return self if instance is ABSENT else call(self.getter, [instance])


class StaticMethod(Invocable):
    __slots__ = ("function",)
    kind_name = "staticmethod"

    def __init__(self, function: Any) -> None:
        self.function = function

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        return call(self.function, args, kwargs)

    def bind(self, instance: Any, owner: Any) -> Any:
        return self.function

    def attribute(self, name: str) -> Any:
        return self.function if name == "__func__" else ABSENT


class ClassMethod(StaticMethod):
    __slots__ = ()
    kind_name = "classmethod"

    def bind(self, instance: Any, owner: Any) -> Any:
        return Method(self.function, owner)


class Alias(Invocable):
    """A type expression that was evaluated: `list[int]`, `int | None`, or a name from `typing`."""

    __slots__ = ("classes",)
    kind_name = "GenericAlias"

    def __init__(self, *classes: Any) -> None:
        self.classes = classes

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        if len(self.classes) != 1:
            raise failure(TypeError, "this type cannot be instantiated")
        return call(self.classes[0], args, kwargs)


class Missing(Invocable):
    """Stands for something that is not here. It can be named and passed on, but not used."""

    __slots__ = ("detail",)
    kind_name = "module"
    # Whether it may be assigned into and unpacked, though never read.
    takes_changes = False

    def __init__(self, detail: str) -> None:
        self.detail = detail

    def refusal(self) -> TensorwireError:
        return invalid_program(self.detail)

    def refuse(self, *args: Any) -> NoReturn:
        raise self.refusal()

    def attribute(self, name: str) -> Any:
        return self

    invoke = assign = own_type = refuse  # type: ignore[assignment]
    __bool__ = __iter__ = __len__ = __index__ = __float__ = __repr__ = __format__ = refuse


def is_builtin(name: str) -> bool:
    """Whether a program can use this name without binding it."""
    return name.startswith("__") or (name in BUILTINS and type(BUILTINS[name]) is not Missing)


def is_foreign(value: Any) -> bool:
    if type(value) in OWN_TYPES:
        return False
    if isinstance(value, type):
        return not (
            value in OWN_TYPES or value in ABSTRACT_TYPES or issubclass(value, BaseException)
        )
    return not isinstance(value, BaseException)


def type_of(value: Any) -> Any:
    if isinstance(value, Own):
        return value.own_type()
    if is_foreign(value):
        return ask(current().host.type_of, value)
    return type if isinstance(value, type) else type(value)


def class_name(cls: Any) -> str:
    if isinstance(cls, Own):
        return str(cls.attribute("__name__"))
    # The host's classes have a `name`.
    names = (getattr(cls, key, None) for key in ("kind_name", "__name__", "name"))
    return str(next(filter(None, names), "object"))


def type_name(value: Any) -> str:
    return class_name(type_of(value))


def new_exception(kind: Any, args: Args) -> Any:
    """The real constructors are passed over, since some of them iterate over their arguments."""
    error = kind.__new__(kind)
    error.args = tuple(args)
    return with_report(error, Report(None, is_own=True))


def call(function: Any, args: Args, kwargs: Keywords = None) -> Any:
    if isinstance(function, Own):
        return function.invoke(args, kwargs)
    if type(function) is type and (make := CONSTRUCTORS.get(function)):
        return make(*args, **kwargs) if kwargs else make(*args)
    if is_foreign(function):
        return ask(current().host.call, function, args, kwargs or {})
    if not isinstance(function, type):
        raise failure(TypeError, f"'{type_name(function)}' object is not callable")
    if issubclass(function, BaseException):
        if kwargs:
            raise failure(TypeError, f"{function.__name__}() takes no keyword arguments")
        return new_exception(function, args)
    raise invalid_program(f"A {class_name(function)} cannot be made by calling its class here.")


class _Callback(Invocable):
    __slots__ = ("function",)

    def __init__(self, function: Any) -> None:
        self.function = function

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        return call(self.function, args, kwargs)


def as_callable(function: Any) -> Callable[..., Any]:
    """For native code. Called directly, a real class such as `list` would have no bounds."""
    return _Callback(function)


def builtin(name: str) -> Callable[[Native], Native]:
    def register(function: Native) -> Native:
        BUILTINS[name] = Builtin(name, function)
        return function

    return register


def constructor(kind: type) -> Callable[[Native], Native]:
    def register(function: Native) -> Native:
        CONSTRUCTORS[kind] = function
        return function

    return register


def add_methods(kinds: Iterable[type], **functions: Callable[..., Any]) -> None:
    methods = {name: NativeMethod(name, function) for name, function in functions.items()}
    for kind in kinds:
        METHODS.setdefault(kind, {}).update(methods)


def add_properties(kinds: Iterable[type], **getters: Callable[[Any], Any]) -> None:
    properties = {name: Property(Builtin(name, getter)) for name, getter in getters.items()}
    for kind in kinds:
        METHODS.setdefault(kind, {}).update(properties)


def add_static(kind: type, **functions: Callable[..., Any]) -> None:
    members = {name: StaticMethod(Builtin(name, each)) for name, each in functions.items()}
    METHODS.setdefault(kind, {}).update(members)


def allow(kind: type, names: str) -> None:
    """Methods that are safe as they are: quick, and with no eye for what a container holds."""
    add_methods([kind], **{name: getattr(kind, name) for name in names.split()})
