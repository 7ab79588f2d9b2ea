"""Exact scaling by powers of two, for real and complex numbers alike."""

import numpy as np

from tensorwire.core.arrays import Array, as_pairs, from_pairs
from tensorwire.core.dtypes import is_complex

# Past this shift, any float64 is 0 or infinite.
_LONGEST_SHIFT = 2200


def largest_parts(values: Array) -> Array:
    """Each element's size, to within a factor that spares complex numbers an overflow."""
    if is_complex(values.dtype):
        return np.asarray(np.maximum(abs(values.real), abs(values.imag)))
    return np.asarray(abs(values))


def shifted(values: Array, exponents: Array) -> Array:
    """`values * 2**exponents`, for float64 or complex128."""
    shifts = np.clip(exponents, -_LONGEST_SHIFT, _LONGEST_SHIFT).astype(np.intc)
    if is_complex(values.dtype):
        return from_pairs(np.ldexp(as_pairs(values), shifts[..., None], order="C"))
    return np.asarray(np.ldexp(values, shifts))
