"""Exact scaling by powers of two, for real and complex numbers alike."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import is_complex

# Past this shift, any float64 is 0 or infinite.
_LONGEST_SHIFT = 2200


def largest_parts(values: Array) -> Array:
    """Each element's size, to within a factor that spares complex numbers an overflow."""
    if is_complex(values.dtype):
        return np.asarray(np.maximum(abs(values.real), abs(values.imag)))
    return np.asarray(abs(values))


def times_power_of_two(values: Array, powers: Array) -> Array:
    """`np.ldexp`, for complex numbers too, and for powers of any size."""
    if not np.any(powers):
        return np.broadcast_arrays(values, powers)[0].copy(order="K")
    shifts = np.clip(powers, -_LONGEST_SHIFT, _LONGEST_SHIFT).astype(np.intc)
    if not is_complex(values.dtype):
        return np.asarray(np.ldexp(values, shifts))
    scaled = np.empty(np.broadcast_shapes(values.shape, shifts.shape), values.dtype)
    scaled.real, scaled.imag = np.ldexp(values.real, shifts), np.ldexp(values.imag, shifts)
    return scaled
