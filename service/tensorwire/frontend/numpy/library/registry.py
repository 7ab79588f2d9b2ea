"""How the library's functions are declared.

A function has NumPy's signature. Each parameter's annotation says what a program's value is turned
into, and an argument that the signature lacks is refused, so none is ever ignored.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from pydantic import ValidationError

from tensorwire.core.dtypes import DType
from tensorwire.frontend.numpy import conversions
from tensorwire.frontend.numpy.objects import Function, Namespace, Operand, describe
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.scopes import bind
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor

Ints: TypeAlias = tuple[int, ...]
Tensors: TypeAlias = list[Tensor]
Implementation = TypeVar("Implementation", bound=Callable[..., Any])

# By the name under which a program imports each.
MODULES: dict[str, dict[str, Any]] = {
    name: {} for name in ("numpy", "numpy.linalg", "numpy.fft", "math", "builtins")
}
_PREFIXES = {"": "numpy", "linalg": "numpy.linalg", "fft": "numpy.fft"}


def namespace(module: str) -> Namespace:
    return Namespace(module, MODULES[module])


def _as_text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise invalid_program(f"{what} must be a string, not {describe(value)}.")
    return value


def _as_flag(value: Any, what: str) -> bool:
    if not isinstance(value, int | Tensor):
        raise invalid_program(f"{what} must be True or False, not {describe(value)}.")
    return conversions.truth(value)


def _as_tensors(value: Any, what: str) -> Tensors:
    if not (tensors := [*map(conversions.as_tensor, conversions.items_of(value))]):
        raise invalid_program(f"{what} is empty; give one tensor or more.")
    return tensors


_Converter: TypeAlias = Callable[[Any, str], Any]
_REQUIRED: dict[Any, _Converter] = {
    Tensor: lambda value, _: conversions.as_tensor(value),
    Operand: lambda value, _: conversions.as_operand(value),
    Tensors: _as_tensors,
    Ints: conversions.as_integers,
    DType: conversions.as_dtype,
    int: conversions.as_integer,
    float: conversions.as_real,
    bool: _as_flag,
    str: _as_text,
}


def _unless_none(convert: _Converter) -> _Converter:
    return lambda value, what: None if value is None else convert(value, what)


_CONVERTERS = _REQUIRED | {kind | None: _unless_none(each) for kind, each in _REQUIRED.items()}
_CONVERTERS[Any] = lambda value, _: value
signature_of = functools.lru_cache(1024)(inspect.signature)


def call_checked(
    name: str,
    implementation: Callable[..., Any],
    positional: Sequence[Any],
    named: Mapping[str, Any],
) -> Any:
    session().spend(2 + len(positional))
    signature = signature_of(implementation)
    bound = bind(name, signature, positional, named)
    for key, value in bound.arguments.items():
        parameter, what = signature.parameters[key], f"{name}'s {key}"
        convert = _CONVERTERS[parameter.annotation]
        if parameter.kind is parameter.VAR_POSITIONAL:
            bound.arguments[key] = tuple(convert(item, what) for item in value)
        else:
            bound.arguments[key] = convert(value, what)
    try:
        return implementation(*bound.args, **bound.kwargs)
    except ValidationError as error:
        problem = error.errors(include_url=False)[0]
        rule = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise invalid_program(f"{name}'s {problem['loc'][0]} {rule}.") from None


def serve(name: str, implementation: Callable[..., Any]) -> Function:
    return Function(name, functools.partial(call_checked, name, implementation))


class Family:
    """Functions that the manual lists together."""

    all: list["Family"] = []

    def __init__(self, title: str) -> None:
        self.title = title
        # Each function, and the names that it goes by, such as `linalg.inv`.
        self.functions: list[tuple[Callable[..., Any], list[str]]] = []
        Family.all.append(self)

    def add(self, names: str) -> Callable[[Implementation], Implementation]:
        """Serve a function under each of some names, which spaces separate."""

        def register(implementation: Implementation) -> Implementation:
            self.functions.append((implementation, names.split()))
            for full_name in names.split():
                prefix, _, name = full_name.rpartition(".")
                members = MODULES[_PREFIXES.get(prefix, prefix)]
                assert name not in members, full_name
                members[name] = serve(name, implementation)
            return implementation

        return register
