"""Serves the usual calls of a library's function in process, and leaves it all others."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorwire.frontend import libraries
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.session import session


def take_if(condition: Any) -> None:
    if not condition or session().raises_float_errors:
        raise NotTakenError


def override(name: str, function: Callable[..., Any]) -> None:
    """`function` gets the calls that fit its signature, and may raise `NotTakenError`."""
    signature = inspect.signature(function)

    def call(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            signature.bind(*args, **kwargs)
        except TypeError:
            return NotImplemented
        try:
            return function(*args, **kwargs)
        except NotTakenError:
            return NotImplemented

    libraries.override(name, call)
