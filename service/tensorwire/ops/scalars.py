"""Numeric parameters, in the dtype of the tensor that they meet."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import convert
from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, DType, is_complex, is_float, real_dtype
from tensorwire.errors import quote
from tensorwire.request.fields import invalid_request


def as_float(value: float) -> float:
    """An integer too large for any float is infinite."""
    return (
        float(value)
        if abs(value) < 2**1024 - 2**970 or value != value
        else math.inf * (1 if value > 0 else -1)
    )


def is_fraction(value: float | None) -> bool:
    """NaN counts too, since no integer holds it."""
    return isinstance(value, float) and not (value.is_integer() or math.isinf(value))


def exact_scalar(value: float, dtype: DType, name: str) -> Array:
    """Floats round to the nearest, but never to 0. Other dtypes must hold the value exactly."""
    if is_complex(dtype):
        return exact_scalar(value, real_dtype(dtype), name).astype(dtype)
    scalar = np.zeros(1, dtype)
    if isinstance(value, bool) and dtype != BOOL:
        fits = False
    elif is_float(dtype):
        # An integer that went through float64 would be rounded twice.
        given = value if isinstance(value, int) and -(2**63) <= value < 2**64 else as_float(value)
        fits = convert(scalar, np.array([given])) is None and (
            math.isfinite(given) or isinstance(value, float)
        )
        fits &= bool(scalar[0]) or not value
    else:
        low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = low <= value <= high and value == int(value)
        scalar[0] = int(value) if fits else 0
    if not fits:
        detail = f"{name} is {quote(value)}, which {DTYPE_NAMES[dtype]} cannot hold."
        raise invalid_request(detail, f"/{name}")
    return scalar.reshape(())
