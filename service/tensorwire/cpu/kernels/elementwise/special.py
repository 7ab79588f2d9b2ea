"""Calls SciPy's special functions, through a table that is filled as each is first needed.

So one compiled loop serves them all, and a start need not import SciPy.
"""

import ctypes
import functools
import importlib
import re

import numpy as np

from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.cpu.codegen.assembler import Assembler, element_type
from tensorwire.cpu.codegen.native import define_symbol
from tensorwire.cpu.codegen.values import Elements, operation, uniform

_SLOTS = 128
_SYMBOL = "tensorwire_special_functions"
# The last bits of this plus a slot's number are that number.
_SLOT_BASE = 2.0**52
_COST = 128
_C_TYPES = {FLOAT32: "float", FLOAT64: "double"}


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


# Any number names a slot, and any slot holds a function, so no operand can crash a loop.
_TABLE = np.full(_SLOTS, _address(ctypes.pythonapi.Py_IsInitialized), np.uintp)
define_symbol(_SYMBOL, _TABLE.ctypes.data)

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def link(slot: int, function: str, dtype: DType, arity: int) -> float:
    """Put one of the functions that SciPy exports to Cython in a slot. Returns what names that."""
    exported = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    kind = _C_TYPES[dtype]
    signature = f"{kind} ({f'{kind}, ' * arity}int __pyx_skip_dispatch)".encode()
    (capsule,) = (
        each
        for name, each in exported.items()
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{function}", name)
        and _capsule_name(each) == signature
    )
    _TABLE[slot] = _capsule_pointer(capsule, signature)
    return _SLOT_BASE + slot


def _call(dtype: DType, slot: Elements, *operands: Elements) -> Elements:
    """On each lane in turn. The first lane names the function for all."""
    code: Assembler = slot.builder
    code.declarations[_SYMBOL] = f"@{_SYMBOL} = external global [{_SLOTS} x ptr]"
    copies = [code.on_stack(code.lanes * FLOAT64.itemsize) for _ in (slot, *operands)]
    for copy, each in zip(copies, (slot, *operands), strict=True):
        code.store(copy, each)
    lanes = code.lanes
    with code.with_lanes(1):
        number = code.load(copies[0], INT64) & (_SLOTS - 1)
        function = code.pointer(code.word(f"@{_SYMBOL}", number, "ptr"))
        for lane in code.range(0, lanes):
            places = [code.advance(copy, lane, FLOAT64.itemsize) for copy in copies[1:]]
            given = [code.load(place, FLOAT64).convert(dtype) for place in places]
            result = code.call(function, element_type(dtype), *given, ("i32", 0))
            code.store(places[0], Elements(code, dtype, result, 1).convert(FLOAT64))
    return code.load(copies[1], FLOAT64)


@operation(uniform([FLOAT64], 2), cost=_COST)
def special_of_one(x: Elements, slot: Elements) -> Elements:
    return _call(FLOAT64, slot, x)


@operation(uniform([FLOAT64], 2), cost=_COST)
def special_of_float32(x: Elements, slot: Elements) -> Elements:
    return _call(FLOAT32, slot, x)


@operation(uniform([FLOAT64], 3), cost=_COST)
def special_of_two(a: Elements, b: Elements, slot: Elements) -> Elements:
    return _call(FLOAT64, slot, a, b)
