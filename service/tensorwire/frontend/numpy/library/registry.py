"""How the library's functions are declared.

A function has NumPy's signature. Each parameter's annotation says what a program's value is turned
into. A call with an argument that the signature lacks goes to NumPy's own function, in a helper
process, so none is ever ignored.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

from pydantic import ValidationError

from tensorwire.core.dtypes import INTEGERS, DType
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
Lengths: TypeAlias = Annotated[Ints, "of a new array"]
Tensors: TypeAlias = list[Tensor]
Implementation = TypeVar("Implementation", bound=Callable[..., Any])

# In positional arguments and the letters of keywords.
_LONGEST_REMEMBERED_FORM = 48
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


def _as_lengths(value: Any, what: str) -> Ints:
    """A plan can go on from one length that was computed, as in `np.zeros(ids.max() + 1)`."""
    is_length = isinstance(value, Tensor) and not value.ndim and value.dtype in INTEGERS
    if is_length and not (value.is_readable or session().tracer.notes):
        return (int(session().read(value.value)),)
    return conversions.as_integers(value, what)


_Converter: TypeAlias = Callable[[Any, str], Any]
_REQUIRED: dict[Any, _Converter] = {
    Tensor: lambda value, _: conversions.as_tensor(value),
    Operand: lambda value, _: conversions.as_operand(value),
    Tensors: _as_tensors,
    Ints: conversions.as_integers,
    Lengths: _as_lengths,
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


class _Argument(NamedTuple):
    # Its position among the positional ones, or else its name.
    place: int | str
    parameter: str
    convert: _Converter


@functools.lru_cache(2048)
def _arguments_of(
    implementation: Callable[..., Any], count: int, *names: str
) -> tuple[_Argument, ...] | None:
    """For a call of this form, in the order of the parameters. None if they do not take it."""
    signature, arguments = inspect.signature(implementation), []
    try:
        bound = signature.bind(*range(count), **{name: name for name in names})
    except TypeError:
        return None
    for key, given in bound.arguments.items():
        convert = _CONVERTERS[signature.parameters[key].annotation]
        places = given if isinstance(given, tuple | dict) else [given]
        arguments += [_Argument(place, key, convert) for place in places]
    return tuple(arguments)


def _match(
    implementation: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Any]
) -> tuple[_Argument, ...] | None:
    """Only a short form is remembered, so that no program can make the cache large."""
    is_short = len(positional) + sum(map(len, named)) <= _LONGEST_REMEMBERED_FORM
    find = _arguments_of if is_short else _arguments_of.__wrapped__
    return find(implementation, len(positional), *named)


def call_checked(
    name: str,
    implementation: Callable[..., Any],
    positional: Sequence[Any],
    named: Mapping[str, Any],
) -> Any:
    if (arguments := _match(implementation, positional, named)) is None:
        bind(name, inspect.signature(implementation), positional, named)
    return _call_matched(name, implementation, arguments or (), positional, named)


def _call_matched(
    name: str,
    implementation: Callable[..., Any],
    arguments: Sequence[_Argument],
    positional: Sequence[Any],
    named: Mapping[str, Any],
) -> Any:
    session().spend(2 + len(arguments))
    args, kwargs = [], {}
    for place, parameter, convert in arguments:
        if isinstance(place, int):
            args.append(convert(positional[place], f"{name}'s {parameter}"))
        else:
            kwargs[place] = convert(named[place], f"{name}'s {parameter}")
    try:
        return implementation(*args, **kwargs)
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
    if implementation is None or (arguments := _match(implementation, positional, named)) is None:
        return NotImplemented
    try:
        name = full_name.rpartition(".")[2]
        return _call_matched(name, implementation, arguments, positional, named)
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
