"""Conversions between dtypes, which round once and know when a value does not fit.

A chain holds a half float as its 16 bits, and computes with it as a float32.
"""

import numpy as np

from tensorwire.core.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    UINT64,
    DType,
    is_float,
)
from tensorwire.cpu.chains.chain import Fault, refuse
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.native import processor
from tensorwire.cpu.codegen.values import (
    UINT16,
    UINT32,
    Elements,
    Nans,
    is_finite,
    is_nan,
    operation,
    uniform,
    where,
)

HALVES = (FLOAT16, BFLOAT16)
_INFINITY_BITS = {FLOAT16: 0x7C00, BFLOAT16: 0x7F80}
_WIDENS, _NARROWS = uniform([UINT16], 1, FLOAT32), uniform([FLOAT32], 1, UINT16)


def held_as(dtype: DType) -> DType:
    return UINT16 if dtype in HALVES else dtype


def _converts_float16() -> bool:
    return not processor().is_x86 or processor().has("f16c", 3)


def _shift_to_nearest_even(bits: Elements, distance: int) -> Elements:
    return (bits + ((bits >> distance) & 1) + ((1 << distance - 1) - 1)) >> distance


@operation(_WIDENS, Nans.SHOWS, cost=2)
def from_float16(bits: Elements) -> Elements:
    code: Assembler = bits.builder
    if _converts_float16():
        halves = f"<{code.lanes} x half>"
        given = code.let(f"bitcast {code.typed(bits)} to {halves}")
        return code.value(f"fpext {halves} {given} to {code.type_of(FLOAT32)}", FLOAT32)
    wide = bits.convert(UINT32)
    moved = (wide & 0x7FFF) << 13
    rebiased = (moved.view(FLOAT32) * 2.0**112).view(UINT32)
    size = where((wide & 0x7C00).equals(0x7C00), moved | 0x7F800000, rebiased)
    return (size | (wide & 0x8000) << 16).view(FLOAT32)


@operation(_NARROWS, Nans.SHOWS, cost=2)
def to_float16(x: Elements) -> Elements:
    code: Assembler = x.builder
    if _converts_float16():
        halves = f"<{code.lanes} x half>"
        rounded = code.let(f"fptrunc {code.typed(x)} to {halves}")
        bits = code.value(f"bitcast {halves} {rounded} to {code.type_of(UINT16)}", UINT16)
    else:
        size = abs(x)
        normal = _shift_to_nearest_even(size.view(UINT32) - (112 << 23), 13)
        # Beside 1/2, a float32's last place is that of a subnormal float16.
        subnormal = (size + 0.5).view(UINT32) & 0x7FF
        magnitude = where(size < 2.0**-14, subnormal, where(size < 65536, normal, 0x7C00))
        bits = (magnitude | (x.view(UINT32) >> 16) & 0x8000).convert(UINT16)
    # LLVM may drop a widening that is narrowed again, and a signalling NaN would then stay one.
    return where((bits & 0x7FFF) > 0x7C00 if _converts_float16() else is_nan(x), bits | 0x200, bits)


@operation(_WIDENS, Nans.SHOWS, cost=2)
def from_bfloat16(bits: Elements) -> Elements:
    return (bits.convert(UINT32) << 16).view(FLOAT32)


@operation(_NARROWS, Nans.SHOWS, cost=2)
def to_bfloat16(x: Elements) -> Elements:
    bits = x.view(UINT32)
    return where(is_nan(x), bits >> 16 | 0x40, _shift_to_nearest_even(bits, 16)).convert(UINT16)


@operation(uniform([FLOAT64], 1, FLOAT32))
def to_odd_float32(x: Elements) -> Elements:
    """Rounded to odd, from which a second rounding gives what a single one would."""
    nearest = x.convert(FLOAT32)
    size, rounded_size = abs(x), abs(nearest.convert(FLOAT64))
    toward_zero = nearest.view(UINT32) - (rounded_size > size).convert(UINT32)
    inexact = (rounded_size > size) | (rounded_size < size)
    return (toward_zero | inexact.convert(UINT32)).view(FLOAT32)


def _to_odd_float64(x: Elements) -> Elements:
    """The same, for 64-bit integers."""
    size = abs(x).view(UINT64) if x.dtype.kind == "i" else x
    low = size & 0x7FF
    sticky = (size - low) | where(low.equals(0), low, 0x800)
    real = where(size < 2**53, size, sticky).convert(FLOAT64)
    return where(x < 0, -real, real)


def widen(x: Elements, dtype: DType) -> Elements:
    """What a tensor of `dtype` holds, as a value that can be computed with."""
    if dtype not in HALVES:
        return x
    return from_float16(x) if dtype == FLOAT16 else from_bfloat16(x)


def round_to(x: Elements, dtype: DType) -> Elements:
    """To a float dtype, as IEEE 754 rounds: what is too large becomes infinite."""
    if dtype not in HALVES:
        return x.convert(dtype)
    if x.dtype != FLOAT32 and x.dtype.itemsize >= 4:
        wide_integers = x.dtype.kind in "iu" and x.dtype.itemsize == 8
        x = to_odd_float32(_to_odd_float64(x) if wide_integers else x.convert(FLOAT64))
    return (to_float16 if dtype == FLOAT16 else to_bfloat16)(x.convert(FLOAT32))


def _to_integer(x: Elements, dtype: DType) -> Elements:
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if x.dtype.kind == "f":
        has_fractions_at_low = -low < 2 ** np.finfo(x.dtype).nmant
        fits = (x > low - 1 if has_fractions_at_low else x >= low) & (x < high + 1)
        refuse(~fits, Fault.OVERFLOW)
        return where(fits, x, 0).convert(dtype)
    if x.dtype != BOOL and np.iinfo(x.dtype).max > high:
        too_low = np.iinfo(x.dtype).min < low
        refuse((x > high) | (x < low) if too_low else x > high, Fault.OVERFLOW)
    elif x.dtype != BOOL and np.iinfo(x.dtype).min < low:
        refuse(x < low, Fault.OVERFLOW)
    return x.convert(dtype)


def cast(x: Elements, dtype: DType) -> Elements:
    """Refuses a value that does not fit. Floats truncate toward 0, and only 0 is false."""
    if dtype in (BOOL, x.dtype):
        return x.convert(dtype)
    if not is_float(dtype):
        return _to_integer(x, dtype)
    rounded = round_to(x, dtype)
    if x.dtype.kind == "f" and dtype.itemsize < x.dtype.itemsize:
        refuse(_is_infinite(rounded, dtype) & is_finite(x), Fault.OVERFLOW)
    elif x.dtype.kind in "iu" and x.dtype.itemsize > 1 and dtype == FLOAT16:
        refuse(_is_infinite(rounded, dtype), Fault.OVERFLOW)
    return rounded


def _is_infinite(x: Elements, dtype: DType) -> Elements:
    return (x & 0x7FFF).equals(_INFINITY_BITS[dtype]) if dtype in HALVES else abs(x).equals(np.inf)
