"""Conversions between dtypes that round once and know when a value does not fit."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BFLOAT16, FLOAT32, FLOAT64, UINT64, DType, is_complex, is_float


def _to_float32_sticky(values: Array) -> Array:
    """float32 rounded to odd, from which a second rounding gives what a single one would."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        magnitude = np.abs(values).view(UINT64)
        low = magnitude & np.uint64(0x7FF)
        sticky = magnitude - low | (low != 0) * np.uint64(0x800)
        values = np.where(magnitude >> 53 > 0, sticky, magnitude) * np.where(values < 0, -1.0, 1.0)
    exact = values.astype(FLOAT64, copy=False)
    rounded = exact.astype(FLOAT32)
    bits = rounded.view(np.uint32)
    inexact = (rounded != exact) & ~np.isnan(exact)
    bits -= np.abs(rounded) > np.abs(exact)
    bits |= inexact
    return rounded


def assign(out: Array, values: Array) -> None:
    """`out[...] = values`, except that bfloat16 is not rounded twice on its way through float32."""
    if is_complex(values.dtype) and out.dtype.kind not in "bc":
        raise TypeError("This would drop the imaginary parts.")
    if out.dtype == BFLOAT16 and values.itemsize >= 4 and values.dtype != FLOAT32:
        values = _to_float32_sticky(np.atleast_1d(values)).reshape(values.shape)
    out[...] = values


def misfits(values: Array, dtype: DType) -> Array:
    """Which values lie outside an integer dtype once truncated toward zero. NaN does too."""
    limits = np.iinfo(dtype)
    if is_float(values.dtype):
        whole = np.trunc(values.astype(FLOAT64))
        return np.asarray(~((whole >= float(limits.min)) & (whole < float(limits.max + 1))))
    if values.dtype.kind == "b":
        return np.zeros(values.shape, bool)
    return np.asarray((values < limits.min) | (values > limits.max))


def _always_fits(source: DType, target: DType) -> bool:
    if is_float(target):
        return target == FLOAT64 or (target == FLOAT32 and source != FLOAT64)
    return not is_float(source) and bool(np.can_cast(source, target))


def first_true(marks: Array) -> int | None:
    return int(np.argmax(marks)) if marks.any() else None


def _convert_parts(out: Array, values: Array) -> int | None:
    """`convert`, where either side is complex."""
    lost = [convert(out.real, values.real)]
    if not is_complex(out.dtype):
        lost.append(first_true(values.imag != 0))
    elif is_complex(values.dtype):
        lost.append(convert(out.imag, values.imag))
    else:
        out.imag = 0
    return min((position for position in lost if position is not None), default=None)


def convert(out: Array, values: Array) -> int | None:
    """Fill `out`; floats truncate toward 0 as integers, and only 0 is false.

    Returns the row-major position of the first value that does not fit, if there is one. No real
    dtype fits a value that has an imaginary part.
    """
    if out.dtype.kind != "b" and (is_complex(out.dtype) or is_complex(values.dtype)):
        return _convert_parts(out, values)
    assign(out, values)
    if out.dtype.kind == "b" or out.dtype == values.dtype or _always_fits(values.dtype, out.dtype):
        return None
    if is_float(out.dtype):
        lost = np.isinf(out)
        if lost.any():
            lost = lost & np.isfinite(values)
    else:
        lost = misfits(values, out.dtype)
    return first_true(lost)
