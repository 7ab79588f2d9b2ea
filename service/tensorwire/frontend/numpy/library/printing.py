"""Print options, and the functions that write arrays as text. They belong to one run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorwire.frontend import python
from tensorwire.frontend.numpy.conversions import as_real
from tensorwire.frontend.numpy.library.arguments import numpys_parameters
from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.frontend.numpy.objects import Namespace
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor

family = Family("Printing")
# Each is repeated for every element, or every line.
_LONGEST_TEXT, _MOST_DIGITS = 100, 100
_STYLES = ("1.13", "1.21", "1.25", "2.1", "2.2")


def _plain(name: str, value: Any) -> Any:
    if name == "formatter":
        if not isinstance(value, dict):
            raise raises(TypeError, "formatter must be a dict of functions.")
        return {key: each and _formatter(each) for key, each in value.items()}
    if name == "legacy" and not (value is False or (isinstance(value, str) and value in _STYLES)):
        raise invalid_program(f"legacy must be False, or one of {', '.join(map(repr, _STYLES))}.")
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and len(value) <= _LONGEST_TEXT:
        return value
    number = as_real(value, name)
    if name in ("precision", "edgeitems") and not 0 <= number <= _MOST_DIGITS:
        raise invalid_program(f"{name} must be from 0 to {_MOST_DIGITS}.")
    return number


def _formatter(function: Any) -> Any:
    callback = python.as_callable(function)

    def write(element: Any) -> str:
        if type(text := callback(element)) is not str or len(text) > _LONGEST_TEXT:
            raise invalid_program(f"A formatter must give up to {_LONGEST_TEXT} characters.")
        return text

    return write


def _arguments(function: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """All by name, and without those that are None."""
    names = [name for name in numpys_parameters(function) if name not in ("a", "arr")]
    if len(args) > len(names) or not kwargs.keys() <= set(names[len(args) :]):
        raise raises(TypeError, f"{function} takes {', '.join(names)}.")
    given = dict(zip(names, args, strict=False)) | dict(kwargs)
    return {name: _plain(name, value) for name, value in given.items() if value is not None}


def _options(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """As in NumPy, each call drops the formatters of the last."""
    options = {**session().print_options, "formatter": None}
    options |= _arguments("set_printoptions", args, kwargs)
    try:
        with np.printoptions(**options):
            np.array2string(np.zeros(0))
    except (TypeError, ValueError) as error:
        raise raises(type(error), f"{str(error)[:200]}.") from None
    return options


@family.add("set_printoptions")
def set_printoptions(*args: Any, **kwargs: Any) -> None:
    session().print_options = _options(args, kwargs)


@family.add("get_printoptions")
def get_printoptions() -> dict[str, Any]:
    with np.printoptions(**session().print_options) as options:
        return dict(options) | {"formatter": None}


class PrintOptions(Namespace):
    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__("printoptions", {})
        self._options = options

    def __enter__(self) -> dict[str, Any]:
        self._options, session().print_options = session().print_options, self._options
        return get_printoptions()

    def __exit__(self, *_: Any) -> None:
        self.__enter__()


@family.add("printoptions")
def printoptions(*args: Any, **kwargs: Any) -> PrintOptions:
    return PrintOptions(_options(args, kwargs))


def _add_writer(name: str) -> None:
    @family.add(name)
    def write(a: Tensor, *args: Any, **kwargs: Any) -> str:
        given = _arguments(name, args, kwargs)
        with PrintOptions(
            {
                **session().print_options,
                **{k: given[k] for k in given.keys() & {"threshold", "edgeitems"}},
            }
        ):
            if not a.is_printable:
                raise invalid_program("Too many elements would be written; lower the threshold.")
        array = np.asarray(a.as_python())
        try:
            with np.printoptions(**session().print_options):
                return str(getattr(np, name)(array, **given))
        except (TypeError, ValueError) as error:
            raise raises(type(error), f"{str(error)[:200]}.") from None


for _name in ("array2string", "array_repr", "array_str"):
    _add_writer(_name)
