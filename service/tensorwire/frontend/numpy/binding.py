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
        if "out" in named:
            detail += " In place of out=, assign the result."
        elif "where" in named:
            detail += " In place of where=, use np.where or a mask."
        raise invalid_program(detail) from None
