"""Floats as the whole numbers and powers of two that they are."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, INT64


def split_powers_of_two(values: Array) -> tuple[Array, Array]:
    """Integers and powers with `values == integers * 2**powers`, exactly.

    The integers are odd or 0, unless `values` are integers already.
    """
    if values.dtype.kind in "iu":
        return values, np.zeros(values.shape, INT64)
    fractions, exponents = np.frexp(values.astype(FLOAT64, copy=False))
    mantissas = (fractions * 2.0**53).astype(INT64)
    trailing_zeros = np.bitwise_count((mantissas & -mantissas) - 1).astype(INT64)
    return mantissas >> trailing_zeros, exponents - 53 + trailing_zeros
