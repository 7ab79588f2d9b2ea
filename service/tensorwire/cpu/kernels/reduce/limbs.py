"""Exact sums of 64-bit integers: the two 32-bit halves are added apart, and joined at the end."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import misfits
from tensorwire.core.dtypes import INT64, DType

# With fewer terms than this, neither half can overflow int64.
MAX_TERMS = 2**31
# Floats have no halves; divided by this, no sum of finite float64 values can overflow.
HEADROOM = 2.0**64
_LOW = 0xFFFFFFFF


def split(values: Array) -> tuple[Array, Array]:
    """The high and low halves of int64 or uint64 values, as int64."""
    return (values >> 32).astype(INT64, copy=False), (values & _LOW).astype(INT64, copy=False)


def join(high: Array, low: Array, dtype: DType) -> tuple[Array, Array]:
    """The sums as int64 or uint64, and which of them do not fit."""
    high = high + (low >> 32)
    lost = misfits(high, np.dtype(f"{dtype.kind}4"))
    return (high << 32 | low & _LOW).astype(dtype), lost


def to_float(high: Array, low: Array) -> Array:
    return np.asarray((high + (low >> 32)) * 2.0**32 + (low & _LOW))
