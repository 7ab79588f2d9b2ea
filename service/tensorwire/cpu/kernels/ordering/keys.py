"""Stand-ins for elements, which NumPy compares and sorts faster than the elements themselves."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, DType, is_float


def native_dtype(dtype: DType) -> DType:
    """NumPy has no fast loops for half types, and float32 holds them exactly."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize == 2 else dtype


def native(values: Array) -> Array:
    return values.astype(native_dtype(values.dtype), copy=False)


def unsigned_keys(values: Array, descending: bool = False) -> Array:
    """Unsigned integers of the same width, in the wanted order. NaN is last, and -0.0 is 0.0."""
    unsigned, signed = np.dtype(f"u{values.itemsize}"), np.dtype(f"i{values.itemsize}")
    sign_bit = 1 << 8 * values.itemsize - 1
    if not is_float(values.dtype):
        flips = unsigned.type(sign_bit if values.dtype.kind == "i" else 0)
        return np.asarray(values.view(unsigned) ^ (~flips if descending else flips))
    bits = values.view(signed)
    keys: Array = bits & (sign_bit - 1)
    is_nan = keys > np.array(np.inf, values.dtype).view(signed)
    # All ones where the magnitude is to be negated, which the next two lines do.
    negate = (~bits if descending else bits) >> 8 * values.itemsize - 1
    keys ^= negate
    keys -= negate
    if is_nan.any():
        keys[is_nan] = sign_bit - 1
    keys ^= -sign_bit
    return keys.view(unsigned)
