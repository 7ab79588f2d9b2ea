"""Where an array's elements lie."""

import ctypes

from tensorwire.core.arrays import Array

# In NumPy's binary interface, the address follows the object's header.
_HEADER_BYTES = object.__basicsize__
_word_at = ctypes.c_int64.from_address


def start_address(array: Array) -> int:
    """As `array.ctypes.data`, which takes four times as long."""
    return _word_at(id(array) + _HEADER_BYTES).value
