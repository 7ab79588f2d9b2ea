"""Where a generator keeps its state, so that native code and the interpreter share one stream."""

import ctypes
import functools
import struct
from typing import Any

import numpy as np

from tensorwire.core.random_states import bits_of
from tensorwire.frontend.random.twister import Spare, Twister

_MARK = 0.1234567890123


@functools.cache
def _spare_offset() -> int:
    """NumPy shows a `RandomState`'s spare only in a copy of its state, so it is looked for."""
    marked = np.random.RandomState(0)
    marked.set_state(marked.get_state(legacy=False) | {"has_gauss": 1, "gauss": _MARK})
    memory = ctypes.string_at(id(marked), type(marked).__basicsize__)
    offset = memory.index(struct.pack("d", _MARK)) - Spare.value.offset
    assert Spare.from_buffer_copy(memory, offset).is_kept == 1
    return offset


def bits_address(real: Any) -> int:
    bits = real.bits if isinstance(real, Twister) else bits_of(real)
    return int(bits.ctypes.bit_generator.value)


def spare_address(real: Any) -> int:
    """0 for a `Generator`, which keeps none."""
    if isinstance(real, Twister):
        return ctypes.addressof(real.spare)
    return id(real) + _spare_offset() if isinstance(real, np.random.RandomState) else 0
