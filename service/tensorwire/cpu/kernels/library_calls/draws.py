"""A long draw that cannot be made in parts, as a helper process makes it."""

import json
from typing import Any

import numpy as np

from tensorwire.core import random_states
from tensorwire.core.arrays import Array

# What NumPy raises about a draw's arguments.
ERRORS = (IndexError, OverflowError, TypeError, ValueError)


def draw(
    *arrays: Array, generator: Any, method: str, array_names: list[str], others: dict[str, Any]
) -> tuple[Array, ...]:
    """The result, and the bytes of JSON that has the generator afterwards, or else the error."""
    real = random_states.rebuild(generator)
    try:
        result = getattr(real, method)(**dict(zip(array_names, arrays, strict=True)), **others)
        outcome = {"generator": random_states.describe(real)}
    except ERRORS as error:
        kind = next(number for number, each in enumerate(ERRORS) if isinstance(error, each))
        result, outcome = 0, {"error": kind, "message": str(error)}  # type: ignore[dict-item]
    return np.asarray(result), np.frombuffer(json.dumps(outcome).encode(), np.uint8)
