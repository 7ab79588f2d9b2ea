"""Matches a call's arguments to a function's parameters."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from tensorwire.frontend.numpy.refusals import invalid_program


def bind(
    name: str, signature: inspect.Signature, positional: Sequence[Any], named: Mapping[str, Any]
) -> inspect.BoundArguments:
    """NumPy may take an argument that is not taken here, so a program cannot catch the refusal."""
    try:
        return signature.bind(*positional, **named)
    except TypeError as error:
        parameters = ", ".join(signature.parameters)[:300] or "nothing"
        detail = f"{name[:48]}(): {str(error)[:200]}. Here it takes {parameters}."
        raise invalid_program(detail) from None
