"""How the library's functions are declared.

A function has NumPy's signature. Each parameter's annotation says what a program's value is turned
into. A call with an argument that the signature lacks goes to NumPy's own function, in a helper
process, so none is ever ignored.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from pydantic import ValidationError

from tensorwire.core.dtypes import DType
from tensorwire.frontend import libraries
from tensorwire.frontend.numpy import conversions
from tensorwire.frontend.numpy.binding import bind
from tensorwire.frontend.numpy.library.arguments import (
    NotTakenError,
    numpys_parameters,
    simplified,
    with_out,
)
from tensorwire.frontend.numpy.objects import Function, Namespace, Operand, describe
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor

Ints: TypeAlias = tuple[int, ...]
Tensors: TypeAlias = list[Tensor]
Implementation = TypeVar("Implementation", bound=Callable[..., Any])

# By the name under which a program imports each.
MODULES: dict[str, dict[str, Any]] = {
    name: {} for name in ("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks")
}


def namespace(module: str) -> Namespace:
    return Namespace(module, MODULES[module])


def _as_text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise invalid_program(f"{what} must be a string, not {describe(value)}.")
    return value


def _as_flag(value: Any, what: str) -> bool:
    if not isinstance(value, int | Tensor):
        raise invalid_program(f"{what} must be True or False, not {describe(value)}.")
    return bool(value)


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
    return _call_bound(
        name, implementation, bind(name, signature_of(implementation), positional, named)
    )


def _call_bound(
    name: str, implementation: Callable[..., Any], bound: inspect.BoundArguments
) -> Any:
    session().spend(2 + len(bound.args))
    for key, value in bound.arguments.items():
        parameter, what = bound.signature.parameters[key], f"{name}'s {key}"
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


def _try_ours(
    full_name: str,
    implementation: Callable[..., Any] | None,
    positional: Sequence[Any],
    named: Mapping[str, Any],
) -> Any:
    if implementation is None:
        return NotImplemented
    try:
        bound = signature_of(implementation).bind(*positional, **named)
    except TypeError:
        return NotImplemented
    try:
        return _call_bound(full_name.rpartition(".")[2], implementation, bound)
    except NotTakenError:
        return NotImplemented


def _ours_or_numpys(
    full_name: str,
    implementation: Callable[..., Any] | None,
    positional: Sequence[Any],
    named: Mapping[str, Any],
) -> Any:
    if (result := _try_ours(full_name, implementation, positional, named)) is not NotImplemented:
        return result
    name, parameters = full_name.rpartition(".")[2], numpys_parameters(full_name)
    if implementation and not (parameters and libraries.is_allowed(f"numpy.{full_name}")):
        return call_checked(name, implementation, positional, named)
    if parameters:
        try:
            inspect.Signature(list(parameters.values())).bind(*positional, **named)
        except TypeError as error:
            detail = f"{name}(): {str(error)[:200]}. It takes {', '.join(parameters)}."
            raise raises(TypeError, detail) from None
    return libraries.call(f"numpy.{full_name}", positional, named)


def serve_as_numpy(full_name: str, implementation: Callable[..., Any] | None = None) -> Function:
    """With every argument that NumPy's function of this name, such as `linalg.inv`, takes."""

    def call(positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        result = _try_ours(full_name, implementation, positional, named)
        if result is not NotImplemented:
            return result
        parameters = numpys_parameters(full_name)
        rest = functools.partial(_ours_or_numpys, full_name, implementation)
        return with_out(rest, parameters, *simplified(parameters, positional, named))

    return Function(full_name.rpartition(".")[2], call)


def add_member(full_name: str, member: Any) -> None:
    module, _, name = f"numpy.{full_name}".rpartition(".")
    assert name not in MODULES[module], full_name
    MODULES[module][name] = member


class Family:
    """Functions that belong together. The manual lists each op under that of its function."""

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
                add_member(full_name, serve_as_numpy(full_name, implementation))
            return implementation

        return register
