"""The parameters of an op: declared once, for light values and for the model of a request.

A trace makes an op for each step, so making one only glances at each value. Pydantic sees a
request's fields, and any value that the glance does not pass, which it converts or refuses.
"""

import functools
import inspect
import typing
from collections.abc import Callable, Hashable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, NoReturn, Self

import pydantic

from tensorwire.errors import quote
from tensorwire.request.validation import Int, Ints, Number

_REQUIRED: Any = ...
_MOST_ITEMS_SHOWN = 8
_STRICT = pydantic.ConfigDict(extra="forbid", strict=True)


class Parameter(NamedTuple):
    # Without one, it is not for requests, and its value is taken on trust.
    description: str | None = None
    default: Any = _REQUIRED
    max_length: int | None = None
    annotation: Any = Any

    @property
    def is_required(self) -> bool:
        return self.default is _REQUIRED


def parameter(description: str, *, default: Any = _REQUIRED, max_length: int | None = None) -> Any:
    """Declare a parameter that a request may give."""
    return Parameter(description, default, max_length)


def _is_int(value: object) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


_GLANCES: dict[Any, Callable[[Any], bool]] = {
    Int: _is_int,
    Ints: lambda value: type(value) is tuple and all(map(_is_int, value)),
    Number: lambda value: type(value) in (int, float, bool),
    bool: lambda value: type(value) is bool,
    str: lambda value: type(value) is str and value.isascii(),
}


def _glance(annotation: Any) -> Callable[[Any], bool]:
    """A quick test that passes only values which pydantic would leave as they are."""
    if annotation in _GLANCES:
        return _GLANCES[annotation]
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return lambda value: type(value) is str and value in arguments
    if origin is Annotated and typing.get_origin(arguments[0]) is Literal:
        return _glance(arguments[0])
    if arguments[1:] == (type(None),):
        passes = _glance(arguments[0])
        return lambda value: value is None or passes(value)
    return lambda _: False


def _glance_at(declared: Parameter) -> Callable[[Any], bool]:
    if declared.description is None:
        return lambda _: True
    passes, longest = _glance(declared.annotation), declared.max_length
    return passes if longest is None else lambda value: passes(value) and len(value) <= longest


def exact(value: Any) -> Any:
    """Equal only for values that do the same, which 1 and True, or 0.0 and -0.0, do not."""
    kind = type(value)
    if kind is int or kind is str or value is None:
        return value
    if isinstance(value, tuple):
        return tuple(map(exact, value))
    if isinstance(value, float):
        return float, value.hex()
    if kind is slice:
        return slice, exact((value.start, value.stop, value.step))
    return kind, value


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        more = ["..."] if len(value) > _MOST_ITEMS_SHOWN else []
        return f"[{', '.join([*map(_shown, value[:_MOST_ITEMS_SHOWN]), *more])}]"
    if isinstance(value, slice):
        parts = value.start, value.stop, value.step
        return ":".join("" if part is None else _shown(part) for part in parts).removesuffix(":")
    if type(value) in (int, str):
        return quote(value)
    return value.__name__ if inspect.isroutine(value) else repr(value)


# Unless the metaclass is spelled out, mypy takes the classes themselves to be unhashable.
@typing.dataclass_transform(kw_only_default=True, field_specifiers=(parameter,))
class Parameterized(metaclass=type):  # noqa: UP050
    """An immutable value, whose fields are its class's annotations. Lists are kept as tuples."""

    parameters: ClassVar[Mapping[str, Parameter]] = {}
    _glances: ClassVar[Mapping[str, Callable[[Any], bool]]] = {}
    _required: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        own = {}
        for name, annotation in inspect.get_annotations(cls).items():
            origin: object = typing.get_origin(annotation)
            if origin is not ClassVar:
                given = vars(cls).get(name, _REQUIRED)
                declared = given if isinstance(given, Parameter) else Parameter(default=given)
                own[name] = declared._replace(annotation=annotation)
                # An instance holds only what it was given, and finds the rest here.
                setattr(cls, name, declared.default)
        cls.parameters = {**cls.parameters, **own}
        cls._glances = {**cls._glances, **{name: _glance_at(each) for name, each in own.items()}}
        cls._required = frozenset(name for name, each in cls.parameters.items() if each.is_required)

    def __init__(self, **given: Any) -> None:
        is_plain = given.keys() >= self._required
        for name, value in given.items():
            if type(value) is list:
                value = given[name] = tuple(value)
            is_plain = is_plain and name in self._glances and self._glances[name](value)
        self.__dict__.update(given if is_plain else self._validated(given))

    @classmethod
    def _validated(cls, given: dict[str, Any]) -> dict[str, Any]:
        model = cls.model().model_validate(given)
        return {name: tuple(value) if type(value) is list else value for name, value in model}

    @classmethod
    @functools.cache
    def model(cls) -> type[pydantic.BaseModel]:
        """What validates a request's parameters, and gives their schema. Most are never needed."""
        fields: dict[str, Any] = {
            name: (
                annotation if description else Any,
                pydantic.Field(default, description=description, max_length=max_length),
            )
            for name, (description, default, max_length, annotation) in cls.parameters.items()
        }
        return pydantic.create_model(cls.__name__, __config__=_STRICT, **fields)

    @classmethod
    def from_model(cls, validated: pydantic.BaseModel) -> Self:
        return cls(**vars(validated))

    @property
    def key(self) -> Hashable:
        """Equal for those that do the same."""
        if (key := self.__dict__.get("_key")) is None:
            values = [exact(getattr(self, name)) for name in self.parameters]
            key = self.__dict__["_key"] = (type(self), *values)
        return key

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parameterized) and self.key == other.key

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} cannot be changed")

    __delattr__ = __setattr__

    @classmethod
    def printed_name(cls) -> str:
        return cls.__name__

    def __repr__(self) -> str:
        """It leaves out the parameters that have their defaults."""
        shown = [
            f"{name}={_shown(value)}"
            for name, declared in self.parameters.items()
            if exact(value := getattr(self, name)) != exact(declared.default)
        ]
        return f"{self.printed_name()}({', '.join(shown)})"
