"""Emits calls of NumPy's own distributions."""

import ctypes
import functools

import numpy as np

from tensorwire.core.dtypes import FLOAT64, INT32
from tensorwire.cpu.codegen.assembler import POINTER
from tensorwire.cpu.codegen.native import define_symbol
from tensorwire.cpu.codegen.values import Elements, is_nan, where
from tensorwire.cpu.loops.emitter import RULES, Emitter
from tensorwire.ir.draws import Draw, SwapSpare
from tensorwire.ir.graph import Step

# More than NumPy's `binomial_t`, whose first word says whether the rest means anything.
_BINOMIAL_BYTES = 256
# What a draw costs, in rounds.
_FUEL = 4


@functools.cache
def _link(function: str) -> None:
    """NumPy exports them from this library for numba and CFFI."""
    library = ctypes.CDLL(np.random._generator.__file__)
    define_symbol(function, ctypes.cast(library[function], ctypes.c_void_p).value or 0)


@RULES.register(Draw)
def _draw(emitter: Emitter, step: Step, *operands: Elements) -> Elements:
    assert isinstance(step.op, Draw)
    code, function, dtype = emitter.code, step.op.function, step.results[0].spec.dtype
    _link(function)
    if function == "random_binomial":
        operands += (cache := code.pointer(code.on_stack(_BINOMIAL_BYTES)),)
        code.store(cache, code.integer(0))
    emitter.spend(_FUEL)
    return Elements(code, dtype, code.call(function, code.type_of(dtype), *operands), 1)


@RULES.register(SwapSpare)
def _swap_spare(emitter: Emitter, _: Step, address: Elements, new: Elements) -> Elements:
    code = emitter.code
    flag = address.convert(POINTER)
    place = code.word_at(flag, 1)
    old = where(code.load(flag, INT32).equals(0), np.nan, code.load(place, FLOAT64))
    code.store(flag, (~is_nan(new)).convert(INT32))
    code.store(place, where(is_nan(new), 0.0, new))
    return old
