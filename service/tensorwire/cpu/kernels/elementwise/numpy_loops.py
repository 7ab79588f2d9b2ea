"""Calls NumPy's own inner loops for `complex128`, which need no GIL, from generated code."""

import ctypes

import numpy as np

from tensorwire.core.dtypes import COMPLEX128
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.native import define_symbol
from tensorwire.cpu.codegen.values import Elements

_NAMES = """acos acosh asin asinh atan atanh cos cosh exp exp2 expm1 log log10 log1p log2 pow rint
    sign sin sinh sqrt tan tanh"""
UFUNCS: dict[str, np.ufunc] = {name: getattr(np, name) for name in _NAMES.split()}
_SYMBOL = "numpy_complex_loops"
_WORD = ctypes.sizeof(ctypes.c_void_p)


class _Ufunc(ctypes.Structure):
    """What follows the object's header in `PyUFuncObject`, of NumPy's binary interface."""

    _fields_ = (
        ("counts_and_identity", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


def _loop_and_data(ufunc: np.ufunc) -> tuple[int, int]:
    fields = _Ufunc.from_address(id(ufunc) + object.__basicsize__)
    position = ufunc.types.index("D" * ufunc.nin + "->D")
    return fields.functions[position], (fields.data[position] if fields.data else 0) or 0


_TABLE = np.array([*map(_loop_and_data, UFUNCS.values())], np.uintp)
define_symbol(_SYMBOL, _TABLE.ctypes.data)


def call(name: str, *operands: Elements) -> Elements:
    """One of `UFUNCS`, on all the lanes at once."""
    code: Assembler = operands[0].builder
    code.declarations[_SYMBOL] = f"@{_SYMBOL} = external global [{_TABLE.size} x ptr]"

    def on_stack(values: list[Elements]) -> tuple[str, str]:
        start = code.on_stack(len(values) * _WORD)
        for position, value in enumerate(values):
            code.store(code.advance(start, position, _WORD), value)
        return "ptr", start

    *copies, out = arrays = [
        code.pointer(code.on_stack(code.lanes * COMPLEX128.itemsize))
        for _ in range(len(operands) + 1)
    ]
    for copy, operand in zip(copies, operands, strict=True):
        code.store(copy, operand)
    lengths, strides = [code.integer(code.lanes)], [code.integer(COMPLEX128.itemsize)] * len(arrays)
    first = 2 * [*UFUNCS].index(name)
    loop, data = (code.pointer(code.word(f"@{_SYMBOL}", first + at, "ptr")) for at in (0, 1))
    code.call(loop, "void", on_stack(arrays), on_stack(lengths), on_stack(strides), data)
    return code.load(out, COMPLEX128)
